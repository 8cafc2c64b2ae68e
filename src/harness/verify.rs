//! The verify command, which decides whether a submission stands.

use crate::agent::{Agent, StopReason};
use crate::message::{FEEDBACK_LABEL, Message};
use anyhow::Result;
use std::time::Instant;

pub const VERIFICATION_FAILED: StopReason = StopReason::Custom("VerificationFailed");
/// A test suite takes longer than the average command.
const TIMEOUT_MULTIPLIER: u32 = 10;

pub struct Verifier {
    pub command: String,
    /// Counted since this process started, so that a resume gets as many again.
    pub remaining_attempts: usize,
}

impl Verifier {
    /// Checks the agent's submission. Returns `None` if the agent should try again.
    pub fn verify_submission(&mut self, agent: &mut Agent) -> Result<Option<StopReason>> {
        let remaining_time = agent.limits.deadline.saturating_duration_since(Instant::now());
        let timeout = remaining_time.min(agent.limits.command_timeout * TIMEOUT_MULTIPLIER);
        let output = agent.shell.run_command(&self.command, timeout)?;
        if output.is_success() {
            return Ok(Some(StopReason::Submitted));
        }
        // A verify command that the deadline interrupted has rejected nothing. A resume reruns it.
        if Instant::now() >= agent.limits.deadline {
            return Ok(Some(StopReason::TimeExceeded));
        }
        let result = output.format_result(agent.limits.max_output_bytes);
        let text = format!("The check failed. Fix the cause, then submit again.\n{result}");
        agent.append_message(Message::Rejection(format!("{FEEDBACK_LABEL} {text}")))?;
        self.remaining_attempts -= 1;
        Ok((self.remaining_attempts == 0).then_some(VERIFICATION_FAILED))
    }
}
