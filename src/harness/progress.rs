//! Notices a model that makes no progress. A local model costs nothing, so no cost limit stops one
//! that repeats a failing command for hours.

use crate::agent::StopReason;
use crate::message::{ExitStatus, ToolCall, ToolResult};
use crate::util::checksum::compute_checksum;
use std::collections::HashSet;

const NO_PROGRESS: StopReason = StopReason::Custom("NoProgress");
/// The run stops after this many consecutive commands that show the model nothing new.
const MAX_REPETITIONS: usize = 4;
const REPETITION_HINT: &str = "You got this same result before. \
    Find another cause, and change something else.";

/// It counts from the start of the process, so that a resume gets as many commands again.
#[derive(Default)]
pub struct ProgressMonitor {
    checksums: HashSet<String>,
    repetition_count: usize,
}

impl ProgressMonitor {
    /// Returns feedback if the call is a repetition: an earlier command with its earlier result, or
    /// any command that fails with an earlier failure's output.
    pub fn add_call(&mut self, call: &ToolCall, result: &ToolResult) -> Option<String> {
        let command = call.command.as_ref().ok().filter(|_| result.status.is_some())?;
        let has_failed = result.status != Some(ExitStatus::Exited(0));
        // The first line says how the command ended. Searches that find nothing all look alike.
        let has_output = result.text.lines().nth(1).is_some();
        let command = if has_failed && has_output { "" } else { command };
        let is_new =
            self.checksums.insert(compute_checksum([command, "\0", &result.text].concat()));
        let is_repetition = !is_new && result.submission.is_none();
        self.repetition_count = if is_repetition { self.repetition_count + 1 } else { 0 };
        // To succeed again, as a test does after each edit, is no mistake unless it goes on.
        (is_repetition && (has_failed || self.repetition_count > 1)).then(|| REPETITION_HINT.into())
    }

    pub fn find_stop_reason(&self) -> Option<StopReason> {
        (self.repetition_count >= MAX_REPETITIONS).then_some(NO_PROGRESS)
    }
}
