//! Has a model summarize the oldest steps, once no output is left to elide.

use super::context::{find_last_summary, find_step_start};
use crate::agent::{Model, Response, StopReason};
use crate::message::{Message, iter_replies};
use crate::output::Output;
use anyhow::Result;
use std::time::Instant;

const SYSTEM_PROMPT: &str = "You write notes for a coding agent that is about to lose its memory.";
const INSTRUCTION: &str = "Summarize the steps above, with any earlier summary, in at most 200 \
    words of plain text. Say what was learned, which files were changed, what failed, and what \
    remains to be done. Keep exact paths, names and values. Do not continue the task.";
/// Each text of a step is truncated to the first of these lengths at which the request fits.
const TEXT_BYTE_LIMITS: [usize; 4] = [2000, 600, 200, 60];

/// Returns a summary of the older half of the steps that are still sent, or else why to stop.
pub fn request_summary(
    model: &mut dyn Model,
    messages: &[Message],
    deadline: &mut Instant,
) -> Result<Result<Message, StopReason>> {
    let (summarized_count, _) = find_last_summary(messages);
    let remaining_count = iter_replies(messages).count().saturating_sub(summarized_count);
    if remaining_count == 0 {
        return Ok(Err(StopReason::ContextWindowExceeded));
    }
    let step_count = summarized_count + remaining_count.div_ceil(2);
    for max_bytes in TEXT_BYTE_LIMITS {
        let transcript = format_transcript(messages, step_count, max_bytes);
        let request =
            [Message::System(SYSTEM_PROMPT.into()), Message::User(transcript + INSTRUCTION)];
        match model.request_reply(&request, deadline)? {
            Response::Reply(reply) => return Ok(Ok(Message::Summary(step_count, reply))),
            Response::Stop(StopReason::ContextWindowExceeded) => {}
            Response::Stop(reason) => return Ok(Err(reason)),
        }
    }
    Ok(Err(StopReason::ContextWindowExceeded))
}

/// Describes the first `step_count` steps. It shows elided outputs too, since what they held is
/// what the summary should preserve.
fn format_transcript(messages: &[Message], step_count: usize, max_bytes: usize) -> String {
    let (summarized_count, earlier_summary) = find_last_summary(messages);
    let start = find_step_start(messages, summarized_count);
    let end = find_step_start(messages, step_count);
    let truncate =
        |text: &str| Output { bytes: text.into(), ..Output::default() }.truncate_text(max_bytes);
    let mut sections = Vec::new();
    for message in &messages[..start] {
        if let Message::User(text) = message {
            sections.push(("Task", text.clone()));
        }
    }
    sections.push(("Earlier summary", earlier_summary.into()));
    for message in &messages[start..end] {
        match message {
            Message::User(text) => sections.push(("Task", text.clone())),
            Message::Assistant(reply) => {
                sections.push(("Agent", truncate(&reply.text)));
                for command in reply.tool_calls.iter().flat_map(|call| &call.command) {
                    sections.push(("Command", truncate(command)));
                }
            }
            Message::ToolResult(result) => sections.push(("Result", truncate(&result.text))),
            Message::Feedback(text) | Message::Rejection(text) => {
                sections.push(("Feedback", truncate(text)));
            }
            Message::System(_) | Message::Elision(_) | Message::Summary(..) => {}
        }
    }
    sections.retain(|(_, text)| !text.trim().is_empty());
    sections.iter().map(|(heading, text)| format!("{heading}:\n{}\n\n", text.trim_end())).collect()
}
