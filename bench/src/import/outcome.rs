//! What becomes of a commit.

use serde::{Deserialize, Serialize};

/// The context of the error for a valid commit that `--describe` gave no problem.
pub const DESCRIBE_FAILURE: &str = "--describe failed";

pub enum Outcome {
    /// The commit has a task directory, from this command or an earlier one.
    Task {
        is_problem_short: bool,
        has_other_settings: bool,
    },
    Rejected(Rejection),
    /// Nothing is known about the commit, and the same command tries it again.
    Error(anyhow::Error),
}

impl Outcome {
    /// Returns whether the test command passed on either side of the commit.
    pub fn has_passing_run(&self) -> bool {
        match self {
            Self::Task { has_other_settings, .. } => !has_other_settings,
            Self::Rejected(rejection) => {
                matches!(rejection, Rejection::PassesBefore | Rejection::Flaky)
            }
            Self::Error(error) => error.downcast_ref() == Some(&DESCRIBE_FAILURE),
        }
    }
}

/// Why a commit gives no task, in the order of the closing table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    NoParent,
    NoTestChange,
    OnlyTestChanges,
    NoTestToRun,
    SolutionTooLarge,
    SetupFails,
    SolutionConflicts,
    PassesBefore,
    FailsAfter,
    TimesOutAfter,
    Flaky,
}

impl Rejection {
    pub fn get_description(self) -> &'static str {
        match self {
            Self::NoParent => "has no parent",
            Self::NoTestChange => "adds or edits no test",
            Self::OnlyTestChanges => "changes only tests",
            Self::NoTestToRun => "has no file for {tests}",
            Self::SolutionTooLarge => "the solution is over 16 MiB",
            Self::SetupFails => "the setup fails",
            Self::SolutionConflicts => "the solution conflicts with the setup",
            Self::PassesBefore => "the tests pass before the commit",
            Self::FailsAfter => "the tests fail after the commit",
            Self::TimesOutAfter => "the tests time out after the commit",
            Self::Flaky => "the tests are flaky",
        }
    }

    /// Returns whether a command ran and failed, so that the commit's log says why.
    pub fn is_command_failure(self) -> bool {
        matches!(self, Self::SetupFails | Self::FailsAfter | Self::TimesOutAfter)
    }
}
