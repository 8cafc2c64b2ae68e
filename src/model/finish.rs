//! Why a reply ended, and what follows from that. Only the commands of a complete reply may run.

use super::wire::markup::has_open_here_document;
use crate::agent::StopReason;
use crate::message::{Message, Reply, TokenCounts, iter_replies};

pub const REFUSED: StopReason = StopReason::Custom("Refusal");
/// The finish reason that is recorded for a refusal, however the API marks one.
pub const REFUSAL_REASON: &str = "refusal";
/// Servers differ by a few tokens in how much of a window they let a reply fill.
const WINDOW_TOLERANCE: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum FinishReason {
    Complete,
    /// By the output cap, or by the end of the context window.
    Truncated,
    ContextFull,
    Refused,
    Filtered,
    MalformedCall,
    Repetition,
    /// The server ended the reply for a reason of its own.
    Interrupted,
}

/// Returns `None` for a reason that no known server sends.
pub fn parse_finish_reason(reason: &str) -> Option<FinishReason> {
    Some(match reason.to_lowercase().as_str() {
        "" | "stop" | "tool_calls" | "function_call" | "completed" => FinishReason::Complete,
        "end_turn" | "tool_use" | "stop_sequence" | "pause_turn" => FinishReason::Complete,
        "length" | "max_tokens" | "max_output_tokens" => FinishReason::Truncated,
        "model_context_window_exceeded" | "model_length" => FinishReason::ContextFull,
        REFUSAL_REASON => FinishReason::Refused,
        "content_filter" | "safety" | "recitation" | "sensitive" => FinishReason::Filtered,
        "schema_enforcement_failed" => FinishReason::MalformedCall,
        other if other.contains("malformed_function_call") => FinishReason::MalformedCall,
        other if other.starts_with("content_filter") => FinishReason::Filtered,
        "repetition" => FinishReason::Repetition,
        "abort" | "aborted" | "cancelled" | "network_error" => FinishReason::Interrupted,
        _ => return None,
    })
}

pub fn is_refusal(reply: &Reply) -> bool {
    reply.finish_reason.as_deref() == Some(REFUSAL_REASON)
}

/// The token limits of a request, where they are known.
#[derive(Clone, Copy)]
pub struct TokenLimits {
    pub output_cap: Option<u64>,
    pub max_input_tokens: Option<u64>,
}

/// Corrects the `reported` reason from the token counts. vLLM reports a truncated call as
/// complete, and most servers report the end of the window as they do the output cap.
pub fn infer_finish_reason(
    reported: FinishReason,
    reply: &Reply,
    history: &[Message],
    limits: TokenLimits,
) -> FinishReason {
    let Some(tokens) = reply.tokens else { return reported };
    let total = tokens.input + tokens.output;
    let is_at_cap = limits.output_cap.is_some_and(|cap| (cap..=cap + 1).contains(&tokens.output));
    let is_at_window = || has_same_total_as_truncated_reply(tokens, history);
    // Windows are multiples of 1,024 or of 1,000 tokens, and servers count one more or one fewer.
    let is_multiple_of = |size: u64| (total + 1) % size <= 2;
    match reported {
        FinishReason::Complete | FinishReason::Truncated if is_at_cap => FinishReason::Truncated,
        FinishReason::Truncated => {
            let is_full =
                limits.max_input_tokens.is_some_and(|limit| total + WINDOW_TOLERANCE >= limit)
                    || tokens.output == 0
                    || is_multiple_of(1024)
                    || is_at_window();
            // If the reply itself took most of the window, a shorter history would not help.
            if is_full && tokens.input > tokens.output {
                FinishReason::ContextFull
            } else {
                reported
            }
        }
        FinishReason::Complete
            if (is_multiple_of(1024) || is_multiple_of(1000) || is_at_window())
                && reply
                    .tool_calls
                    .iter()
                    .flat_map(|call| &call.command)
                    .any(|it| has_open_here_document(it)) =>
        {
            FinishReason::Truncated
        }
        _ => reported,
    }
}

/// Two prompts of different lengths that were truncated at the same total show the window's size.
fn has_same_total_as_truncated_reply(tokens: TokenCounts, history: &[Message]) -> bool {
    let is_truncated = |reply: &&Reply| {
        reply.finish_reason.as_deref().and_then(parse_finish_reason)
            == Some(FinishReason::Truncated)
    };
    iter_replies(history).filter(is_truncated).filter_map(|reply| reply.tokens).any(|earlier| {
        earlier.input.abs_diff(tokens.input) > WINDOW_TOLERANCE
            && (earlier.input + earlier.output).abs_diff(tokens.input + tokens.output)
                <= WINDOW_TOLERANCE
    })
}

/// Keeps the commands of an incomplete reply from running, and tells the model the cause.
pub fn apply_finish_reason(reply: &mut Reply, reason: FinishReason) {
    let (cause, remedy) = match reason {
        FinishReason::Complete => return,
        FinishReason::Refused => {
            // The run ends, so there is nothing to answer.
            reply.tool_calls.clear();
            reply.format_error = None;
            return;
        }
        FinishReason::Truncated => ("was cut off at the token limit", "Send a shorter one."),
        FinishReason::ContextFull => ("was cut off by a full context window", "Send it again."),
        FinishReason::Filtered => ("was stopped by the provider's content filter", "Rephrase it."),
        FinishReason::MalformedCall => (
            "had a malformed tool call",
            r#"Call bash with valid JSON arguments, like {"command": "ls"}."#,
        ),
        FinishReason::Repetition => ("was stopped for repeating itself", "Do not repeat text."),
        FinishReason::Interrupted => ("was interrupted by the server", "Send it again."),
    };
    let reported = reply.finish_reason.as_deref();
    let reported = reported.filter(|it| parse_finish_reason(it) != Some(FinishReason::Complete));
    let detail = reported.map_or_default(|reported| format!(" ({reported})"));
    let explanation = format!("Not run: your reply {cause}{detail}. {remedy}");
    for call in &mut reply.tool_calls {
        call.command = Err(explanation.clone());
    }
    reply.format_error = reply.tool_calls.is_empty().then_some(explanation);
}
