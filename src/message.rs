//! The linear message list. The step count, the cost and the submission are derived from it.

use serde_json::Value;
use std::time::Duration;

/// Feedback is sent in the user's role, so it starts with this label.
pub const FEEDBACK_LABEL: &str = "[From the harness]";

#[derive(Clone, Debug)]
pub enum Message {
    System(String),
    /// The task, or a later instruction.
    User(String),
    /// One reply is one step.
    Assistant(Reply),
    ToolResult(ToolResult),
    /// Text from the harness (the program around the model), such as a format error.
    Feedback(String),
    /// Feedback that withdraws a submission. Only code outside the core appends it.
    Rejection(String),
    /// Later requests omit this many more of the oldest outputs. Unused inside the core.
    Elision(usize),
    /// Later requests have the reply's text in place of the first N steps. Unused there too.
    Summary(usize, Reply),
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    /// What to tell the model if the reply has no tool call.
    pub format_error: Option<String>,
    /// `None` if unknown.
    pub tokens: Option<TokenCounts>,
    /// In USD; `None` if unknown.
    pub cost: Option<f64>,
    /// The provider's own messages, sent back unchanged so that its prompt cache stays valid.
    pub raw: Vec<Value>,
    /// `raw` is valid only for this model and this wire format.
    pub model_name: Option<String>,
    pub wire_format: Option<String>,
    /// As the server reported them. A gateway may serve another model than the one requested.
    pub finish_reason: Option<String>,
    pub served_model_name: Option<String>,
    /// Whether it was read from a file instead of requested from a model.
    pub is_replayed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TokenCounts {
    /// Includes `cached`.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub id: String,
    /// The command, or the text that tells the model why the call is invalid.
    pub command: Result<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct ToolResult {
    pub call_id: String,
    /// What the model is told.
    pub text: String,
    /// `None` if the command did not run.
    pub status: Option<ExitStatus>,
    /// The model's final answer, if this command submitted one.
    pub submission: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ExitStatus {
    Exited(i32),
    TimedOut(Duration),
    /// The shell ended without reporting an exit code.
    #[default]
    Killed,
}

pub fn iter_replies(messages: &[Message]) -> impl DoubleEndedIterator<Item = &Reply> {
    messages.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    })
}

/// Returns the submission of the last step, unless a rejection or a user message follows it.
pub fn find_submission(messages: &[Message]) -> Option<&str> {
    for message in messages.iter().rev() {
        match message {
            Message::ToolResult(result) if let Some(text) = &result.submission => {
                return Some(text);
            }
            Message::Assistant(_) | Message::User(_) | Message::Rejection(_) => return None,
            _ => {}
        }
    }
    None
}
