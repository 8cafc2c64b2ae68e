//! Feedback for a result that does not itself say what the model should do differently.

use crate::message::{ExitStatus, ToolCall, ToolResult};
use crate::output::SUBMIT_MARKER;

pub fn find_hint(call: &ToolCall, result: &ToolResult) -> Option<String> {
    // A command that only displays or searches a file with the marker in it was no attempt.
    let is_failed_submission = result.submission.is_none()
        && call.command.as_ref().is_ok_and(|command| command.contains(SUBMIT_MARKER))
        && result.text.lines().any(|line| line.trim_start().starts_with(SUBMIT_MARKER));
    match result.status? {
        ExitStatus::TimedOut(timeout) => Some(format!(
            "A command may run for {timeout:.0?}. Do less in one command, and do not wait for \
            input or for a server to exit."
        )),
        _ if is_failed_submission => Some(format!(
            "Not submitted: the marker must be the whole first line of the output, and the exit \
            code 0. Run this on its own: echo {SUBMIT_MARKER}"
        )),
        _ => None,
    }
}
