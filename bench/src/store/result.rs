//! `result.json`: how one trial ended.

use super::request_settings::RequestSettings;
use bashloop::harness::totals::Totals;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The field names are the stored keys. `None` is unknown.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialResult {
    pub instance_id: String,
    pub exit_status: TrialStatus,
    pub submission: String,
    pub steps: Option<usize>,
    /// In USD.
    pub cost: Option<f64>,
    pub tokens: Option<TokenTotals>,
    /// The number of elisions.
    pub cuts: Option<usize>,
    pub summaries: Option<usize>,
    pub request_settings: Option<RequestSettings>,
    /// The record's file name.
    pub record: Option<String>,
    pub error: Option<String>,
    /// Whether that error is a request which the server refused, perhaps for this task alone.
    #[serde(skip)]
    pub is_rejected: bool,
    /// The agent's time in all its attempts.
    pub seconds: Option<f64>,
    pub resumed: bool,
    /// The steps whose commands gave another result when a resume ran them again.
    pub drifted_steps: Vec<usize>,
    /// Changed tests and test configuration.
    pub flagged: Vec<String>,
    /// New binary files, which the patch leaves out.
    pub binaries: Vec<String>,
    /// New files that are left out because the patch would be too large.
    pub large_files: Vec<String>,
    /// Files without read permission, and special files.
    pub unreadable: Vec<String>,
    pub resolved: Option<bool>,
    /// The checksum of the patch that got the verdict in `resolved`.
    pub graded_patch: Option<String>,
    /// The checksum of the tests that gave it, and of their environment.
    pub graded_with: Option<String>,
    /// The checksum of a patch whose tests failed in a way that the machine may have caused.
    pub suspect_patch: Option<String>,
}

impl TrialResult {
    pub fn set_totals(&mut self, totals: &Totals) {
        let tokens = totals.get_tokens();
        self.steps = Some(totals.step_count);
        self.cost = totals.get_cost();
        self.cuts = Some(totals.elision_count);
        self.summaries = Some(totals.summary_count);
        self.tokens = Some(TokenTotals {
            input: tokens.map(|tokens| tokens.input),
            cached: tokens.map(|tokens| tokens.cached),
            output: tokens.map(|tokens| tokens.output),
        });
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TokenTotals {
    pub input: Option<u64>,
    pub cached: Option<u64>,
    pub output: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum TrialStatus {
    Submitted,
    LimitsExceeded,
    TimeExceeded,
    RepeatedFormatError,
    ContextWindowExceeded,
    VerificationFailed,
    /// The server keeps refusing this task's request, while it serves others.
    RequestRejected,
    /// An external agent exited with a code other than 0.
    AgentFailed,
    /// The infrastructure failed. The trial gets no verdict, and the next batch tries it again.
    #[default]
    Error,
    /// The name of a stopping rule that was added to the agent.
    #[serde(untagged)]
    Custom(String),
}

impl fmt::Display for TrialStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Custom(name) => formatter.write_str(name),
            _ => fmt::Debug::fmt(self, formatter),
        }
    }
}
