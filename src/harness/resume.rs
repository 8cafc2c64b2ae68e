//! Completes a message list that a crash interrupted in the middle of a step.

use crate::message::{FEEDBACK_LABEL, Message, ToolResult};

const INTERRUPTION_NOTICE: &str =
    "The run was interrupted: this command ran in full, in part or never.";

/// Returns the messages that the last step still lacks. An unanswered call may have had effects,
/// so it is not run again: the model is told, and decides.
pub fn complete_last_step(messages: &[Message]) -> Vec<Message> {
    let mut recorded_count = 0;
    for message in messages.iter().rev() {
        match message {
            Message::Assistant(reply) => {
                let mut required_messages = Vec::new();
                for call in &reply.tool_calls {
                    required_messages.push(Message::ToolResult(ToolResult {
                        call_id: call.id.clone(),
                        text: INTERRUPTION_NOTICE.into(),
                        ..ToolResult::default()
                    }));
                }
                if let Some(text) = &reply.format_error {
                    required_messages.push(Message::Feedback(format!("{FEEDBACK_LABEL} {text}")));
                }
                return required_messages.into_iter().skip(recorded_count).collect();
            }
            Message::System(_) | Message::Elision(_) | Message::Summary(..) => {}
            _ => recorded_count += 1,
        }
    }
    Vec::new()
}
