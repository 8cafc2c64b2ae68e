//! Requests that a server refuses for what one task holds, as under a content policy. Such a task
//! would otherwise be an error at every retry, and its patch would never be graded.

use super::bashloop_agent::NoReply;
use crate::store::result::TrialStatus;
use bashloop::agent::StopReason;
use bashloop::model::error::ModelError;

/// Lowercase phrases of rejections that concern the account, and so every task.
const ACCOUNT_PATTERNS: &[&str] = &[
    "credit",
    "billing",
    "balance",
    "quota",
    "spend",
    "budget",
    "usage limit",
    "api key",
    "api_key",
    "expired",
];

/// Returns the status with which `error` would end a trial, if it may be particular to its task.
pub fn find_rejection_status(error: &anyhow::Error) -> Option<TrialStatus> {
    if let Some(NoReply(StopReason::ContextWindowExceeded)) = error.downcast_ref() {
        return Some(TrialStatus::ContextWindowExceeded);
    }
    let ModelError::Rejected { status, message } = error.downcast_ref()? else { return None };
    let message = message.to_lowercase();
    // A policy stop inside a 200 has no status of its own.
    let is_about_content = matches!(status, 400 | 403 | 413 | 422 | 451)
        || message.contains("policy")
        || message.contains("invalid_prompt");
    let is_about_account = ACCOUNT_PATTERNS.iter().any(|pattern| message.contains(pattern));
    (is_about_content && !is_about_account).then_some(TrialStatus::RequestRejected)
}
