//! The phrases by which servers name the cause of an error. All are in lower case.

use serde_json::Value;

pub const CONTEXT_FULL_PATTERNS: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "input tokens exceed the configured limit",
    "prompt is too long",
    "exceed context limit",
    "request_too_large",
    "maximum allowed input length",
    "context length is only",
    "maximum input length",
    "longer than the maximum model length",
    "exceed_context_size_error",
    "exceeds the available context size",
    "exceeds the maximum number of tokens allowed",
    "longer than the context length",
    "exceeds the context length",
    "prompt too long",
    "prompt exceeds max length",
    "contextwindowexceedederror",
    "maximum prompt length",
    "reduce the length of the messages",
    "input is too long",
    "longer than the model's context length",
    "greater than the context length",
    "context length of only",
    "reached context length",
    "exceeded model token limit",
    "context window exceeds limit",
    "range of input length",
    "while limit is",
];
/// LM Studio means a full context window. llama.cpp may mean a cache that other requests filled.
pub const CACHE_FULL_PATTERNS: &[&str] = &["context size has been exceeded"];
/// The server could not parse the tool call that the model generated.
pub const MALFORMED_CALL_PATTERNS: &[&str] = &[
    "tool_use_failed",
    "failed to parse tool call",
    "failed to parse input at pos",
    "error parsing tool call",
    "invalid tool call arguments",
    "xml syntax error",
    "expected element type",
];
pub const NO_TOOL_SUPPORT_PATTERNS: &[&str] = &[
    "does not support tools",
    "does not support function calling",
    "no endpoints found that support tool use",
    "tool calling is not supported",
    "tools are not supported",
    "function tools with reasoning_effort are not supported",
    "enable-auto-tool-choice",
    "requires --jinja",
];
/// Waiting cannot fix these errors, though their status says to retry.
pub const PERMANENT_ERROR_PATTERNS: &[&str] = &[
    "insufficient_quota",
    "billing_not_active",
    "credit_balance_exhausted",
    "spend_limit",
    "spend limit",
    "usage_limit_exceeded",
    "request too large for",
    "perday",
    "limit: 0",
    "budget has been exceeded",
    "invalid_prompt",
    "bio_policy",
    "cyber_policy",
    "misalignment_policy_violation",
    "data_residency_mismatch",
];

/// The keys under which a server describes an error. Others, such as `input` and
/// `failed_generation`, copy the request or the model's output.
const MESSAGE_KEYS: &[&str] =
    &["error", "errors", "message", "msg", "detail", "details", "code", "type", "metadata", "raw"];
/// A phrase is an echo if this many bytes beside it are in the request too.
const ECHO_CONTEXT_BYTES: usize = 16;

/// What a server says in an error's body.
pub struct ErrorStatements<'a> {
    messages: Vec<String>,
    request_body: &'a [u8],
}

impl<'a> ErrorStatements<'a> {
    pub fn new(error_body: &str, request_body: &'a [u8]) -> Self {
        let mut statements = Self { messages: Vec::new(), request_body };
        statements.add_messages(&error_body.into());
        statements
    }

    fn add_messages(&mut self, value: &Value) {
        match value {
            // A gateway passes on its upstream's body as a string.
            Value::String(text) => match text.parse() {
                Ok(nested @ (Value::Object(_) | Value::Array(_))) => self.add_messages(&nested),
                _ => self.messages.push(text.to_lowercase()),
            },
            Value::Array(items) => items.iter().for_each(|item| self.add_messages(item)),
            Value::Object(_) => MESSAGE_KEYS.iter().for_each(|key| self.add_messages(&value[key])),
            _ => {}
        }
    }

    /// Returns whether the server itself uses one of `patterns`, as opposed to quoting the request.
    pub fn contains_any(&self, patterns: &[&str]) -> bool {
        self.messages.iter().any(|message| {
            let mut matches = patterns.iter().filter_map(|it| Some((message.find(it)?, it.len())));
            matches.any(|(start, length)| !self.is_echo(message, start, start + length))
        })
    }

    /// An echo follows words of the server's own, so a message that is in the request from its
    /// start is none: a command may well have printed the same error.
    fn is_echo(&self, message: &str, start: usize, end: usize) -> bool {
        let request = reduce_to_alphanumerics(&String::from_utf8_lossy(self.request_body));
        let is_in_request = |text: &str| request.contains(&reduce_to_alphanumerics(text));
        if is_in_request(&message[..end]) || !is_in_request(&message[start..end]) {
            return false;
        }
        let context_start = message.floor_char_boundary(start.saturating_sub(ECHO_CONTEXT_BYTES));
        let context_end = message.floor_char_boundary(end + ECHO_CONTEXT_BYTES);
        message[..start].ends_with(['"', '\'', '`'])
            || is_in_request(&message[context_start..end])
            || context_end > end && is_in_request(&message[start..context_end])
    }
}

/// Makes texts comparable however they were quoted and escaped.
fn reduce_to_alphanumerics(text: &str) -> String {
    let text = text.replace("\\n", "").replace("\\t", "").to_lowercase();
    text.chars().filter(char::is_ascii_alphanumeric).collect()
}
