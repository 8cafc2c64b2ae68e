//! Gemini 3 and DeepSeek V4 refuse an assistant message without their own reasoning. Each accepts
//! a placeholder, for a message that another model wrote.

use super::chat;
use super::format::WireFormat;
use serde_json::{Value, json};

/// `model_name` is `PROVIDER/NAME`. Other servers refuse these keys, so they get none.
pub fn add_reasoning_placeholder(message: &mut Value, format: &WireFormat, model_name: &str) {
    if format.name != chat::FORMAT.name || message["role"] != "assistant" {
        return;
    }
    let model_name = model_name.to_lowercase();
    if model_name.starts_with("deepseek/") || model_name.contains("deepseek-v") {
        message["reasoning_content"] = json!(" ");
    } else if model_name.contains("gemini")
        && let Some(first_call) = message.pointer_mut("/tool_calls/0")
    {
        let signature = json!({"thought_signature": "skip_thought_signature_validator"});
        first_call["extra_content"] = json!({"google": signature});
    }
}
