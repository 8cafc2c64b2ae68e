//! What a verdict depends on, and the one place that turns a test run into a verdict or an error.

use crate::dataset::task::Task;
use crate::store::result::TrialResult;
use crate::store::trial::{Outcome, Trial};
use anyhow::Result;
use bashloop::harness::isolation::IsolationOptions;
use bashloop::util::checksum::compute_checksum;
use std::collections::{BTreeMap, BTreeSet};

/// Marks an `error` in a result as one that the next grading replaces.
const ERROR_PREFIX: &str = "grading: ";
pub const MASKED_PATCH_ERROR: &str = "the patch adds a secret to the tree, which is masked in it";

/// What one attempt to test a patch showed.
pub enum TestOutcome {
    Passed,
    /// The tests had their fair chance. `cause` explains a failure that is not the code's.
    Failed {
        cause: Option<String>,
    },
    /// They failed in a way that either the patch or the machine may have caused, such as by
    /// running out of memory. Only a repetition on a working machine makes this a verdict.
    Suspect {
        cause: String,
    },
    /// The patch was not tested.
    NotTested {
        cause: String,
    },
}

/// Returns the checksum of all that decides a verdict, besides the patch.
pub fn compute_grading_key(task: &Task, isolation: &IsolationOptions) -> String {
    // The official grader of rows takes nothing from the run's isolation.
    if task.directory.is_none() {
        return compute_checksum(&task.checksum);
    }
    compute_environment_key(&task.checksum, isolation)
}

/// Returns the checksum of `subject` together with what `isolation` lets in.
pub fn compute_environment_key(subject: &str, isolation: &IsolationOptions) -> String {
    let mounts: BTreeSet<String> =
        isolation.mounts.iter().map(|it| it.to_string_lossy().into()).collect();
    let variables: BTreeMap<&str, &str> =
        isolation.passed_variables.iter().map(|it| (it.name.as_str(), it.value.as_str())).collect();
    compute_checksum(
        serde_json::json!([subject, isolation.has_network, mounts, variables]).to_string(),
    )
}

/// Returns whether `trial` has a verdict from other tests or another environment. A verdict without
/// a key holds if `is_dataset_unchanged`.
pub fn has_stale_verdict(trial: &Trial, grading_key: &str, is_dataset_unchanged: bool) -> bool {
    let saved_key = trial.result.as_ref().and_then(|result| result.graded_with.as_ref());
    trial.has_verdict() && !saved_key.map_or(is_dataset_unchanged, |key| key == grading_key)
}

/// Returns whether `trial` is unresolved for a cause such as a timeout, and not for a failed test.
pub fn has_failure_cause(trial: &Trial) -> bool {
    let error = trial.result.as_ref().and_then(|result| result.error.as_ref());
    trial.get_outcome() == Outcome::Unresolved
        && error.is_some_and(|error| error.starts_with(ERROR_PREFIX))
}

pub fn withdraw_verdict(trial: &mut Trial) -> Result<()> {
    match trial.result.clone() {
        Some(result) if result.resolved.is_some() => {
            trial.save_result(TrialResult { resolved: None, ..result })
        }
        _ => Ok(()),
    }
}

/// Saves `outcome` in the result of `trial`. Only `Passed` and `Failed` are verdicts.
pub fn save_outcome(
    trial: &mut Trial,
    patch: &str,
    grading_key: &str,
    outcome: TestOutcome,
) -> Result<()> {
    let Some(mut result) = trial.result.clone() else { return Ok(()) };
    let patch_checksum = compute_checksum(patch);
    let cause = match outcome {
        TestOutcome::Passed => {
            result.resolved = Some(true);
            None
        }
        // The mask, and not the model's change, may be what failed.
        TestOutcome::Failed { .. } if result.error.as_deref() == Some(MASKED_PATCH_ERROR) => {
            result.resolved = None;
            None
        }
        TestOutcome::Failed { cause } => {
            result.resolved = Some(false);
            cause
        }
        TestOutcome::Suspect { cause } => {
            result.suspect_patch = Some(patch_checksum.clone());
            result.resolved = None;
            Some(cause)
        }
        TestOutcome::NotTested { cause } => {
            result.resolved = None;
            Some(cause)
        }
    };
    result.graded_patch = result.resolved.map(|_| patch_checksum);
    result.graded_with = result.resolved.map(|_| grading_key.into());
    let earlier_error = result.error.filter(|error| !error.starts_with(ERROR_PREFIX));
    result.error = earlier_error.or(cause.map(|cause| format!("{ERROR_PREFIX}{cause}")));
    trial.save_result(result)
}
