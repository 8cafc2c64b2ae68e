//! One task, from any source.

use anyhow::{Result, ensure};
use bashloop::harness::isolation::Variable;
use bashloop::util::text::quote_argument;
use std::path::PathBuf;
use std::time::Duration;

pub const DEFAULT_CHECKOUT_PATH: &str = "/testbed";
/// An id names a directory beside these entries of an output directory.
const RESERVED_IDS: &[&str] = &["run.json", "preds.json", "repeats", "grading"];
const MAX_ID_BYTES: usize = 200;

/// All that a run knows of a task. It has no field for a row's solution or hidden tests.
#[derive(Default)]
pub struct Task {
    pub id: String,
    pub problem: String,
    pub image: Option<String>,
    /// Where the checkout is in the image.
    pub checkout_path: String,
    /// A script that brings the checkout to its starting state.
    pub setup_script: Option<String>,
    pub setup_needs_network: bool,
    /// For the setup, the commands and the tests.
    pub variables: Vec<Variable>,
    /// Of all that defines the task, its hidden tests included.
    pub checksum: String,
    /// `None` for a row, for which the next two are unused.
    pub directory: Option<PathBuf>,
    pub tests_checksum: String,
    /// Whether `tests/` holds symbolic links.
    pub has_linked_tests: bool,
    /// Each of these replaces the default, if set.
    pub time_limit: Option<Duration>,
    pub command_timeout: Option<Duration>,
    pub test_timeout: Option<Duration>,
}

pub fn check_task_id(id: &str) -> Result<()> {
    let is_valid = id.chars().all(|c| c.is_alphanumeric() || "-_.+@ ".contains(c))
        && (1..=MAX_ID_BYTES).contains(&id.len())
        && !id.starts_with('.')
        && !RESERVED_IDS.contains(&id);
    ensure!(is_valid, "the id {id:?} cannot name a directory; use letters, digits, - and _");
    Ok(())
}

/// Returns `script` with the task's id in `BASHLOOP_TASK`, for a hook or a check of the user's.
pub fn export_task_id(task: &Task, script: &str) -> String {
    format!("export BASHLOOP_TASK={}; {script}", quote_argument(&task.id))
}
