//! What a wire format must provide, and helpers that several of them need.

use crate::message::{Message, Reply, ToolCall};
use crate::util::json::get_array;
use serde_json::{Map, Value, json};

pub struct WireFormat {
    pub name: &'static str,
    /// Follows the base URL.
    pub path: &'static str,
    /// The sentence of the system prompt that says how to give a command.
    pub format_instruction: &'static str,
    /// The request's key for the system prompt. `None` if that is the first message.
    pub system_key: Option<&'static str>,
    pub messages_key: &'static str,
    /// Returns an object with the fields that every request has, such as the tool.
    pub build_fields: fn() -> Value,
    /// Runs once the user's parameters are among the fields.
    pub adapt_fields: fn(fields: &mut Map<String, Value>),
    /// Runs before anything is read from a response.
    pub normalize_response: fn(response: Value) -> Value,
    /// Leaves the finish reason to `finish.rs`.
    pub decode_reply: fn(response: &Value) -> Reply,
    /// Encodes a reply from its text and calls, for when its `raw` messages cannot be sent.
    pub encode_foreign_reply: fn(reply: &Reply) -> Vec<Value>,
    /// Encodes the messages between two replies. Each has a [`get_input_text`].
    pub encode_inputs: fn(inputs: &[Message]) -> Vec<Value>,
}

/// Returns the text of a message that the model is sent in the role of the user or of a tool.
pub fn get_input_text(message: &Message) -> Option<&str> {
    match message {
        Message::User(text) | Message::Feedback(text) | Message::Rejection(text) => Some(text),
        Message::ToolResult(result) => Some(&result.text),
        Message::System(_) | Message::Assistant(_) | Message::Elision(_) | Message::Summary(..) => {
            None
        }
    }
}

/// Returns the text of a message's `content`, which is a string or a list of blocks.
pub fn decode_content(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.into();
    }
    let blocks = get_array(content).iter();
    let texts: Vec<&str> =
        blocks.filter_map(|block| block["text"].as_str().or(block["refusal"].as_str())).collect();
    texts.join("\n")
}

/// An invalid call gets empty arguments.
pub fn encode_arguments(call: &ToolCall) -> Value {
    call.command.as_ref().map_or(json!({}), |command| json!({"command": command}))
}

/// The APIs produce messages with nothing in them, but refuse them in a request.
pub fn is_empty_reply(reply: &Reply) -> bool {
    reply.tool_calls.is_empty() && reply.text.trim().is_empty()
}
