//! Chat Completions, the JSON format that most model servers speak.

use crate::message::{Message, Reply, ToolCall};
use serde_json::{Value, json};

pub const FORMAT_INSTRUCTION: &str = "Call the bash tool in every reply.";
/// The finish reasons of a reply that ended before the model had finished it.
const TRUNCATED: &[&str] = &["length", "content_filter", "error"];

/// A model has no memory, so each request holds every message.
pub fn encode_request(model_name: &str, messages: &[Message]) -> Value {
    let messages: Vec<Value> = messages.iter().flat_map(encode_message).collect();
    let tool = json!({"type": "function", "function": describe_bash_tool()});
    json!({"tools": [tool], "model": model_name, "messages": messages})
}

pub fn describe_bash_tool() -> Value {
    let description = "Run a bash command. Returns its exit code and output.";
    let properties = json!({"command": {"type": "string"}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["command"]});
    json!({"name": "bash", "description": description, "parameters": parameters})
}

pub fn encode_message(message: &Message) -> Vec<Value> {
    match message {
        Message::System(text) => vec![json!({"role": "system", "content": text})],
        Message::User(text) | Message::Feedback(text) | Message::Rejection(text) => {
            vec![json!({"role": "user", "content": text})]
        }
        Message::Assistant(reply) => reply.raw.clone(),
        Message::ToolResult(result) => {
            vec![json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text})]
        }
        Message::Elision(_) | Message::Summary(..) => Vec::new(),
    }
}

/// Indexing a `Value` gives null where a key is missing, so no response can make this panic.
pub fn decode_reply(response: &Value) -> Reply {
    let message = &response["choices"][0]["message"];
    let calls = message["tool_calls"].as_array().into_iter().flatten();
    let reply = Reply {
        text: message["content"].as_str().unwrap_or_default().into(),
        tool_calls: calls.map(|call| decode_call(&call["id"], &call["function"])).collect(),
        cost: response["usage"]["cost"].as_f64(),
        raw: vec![message.clone()],
        ..Reply::default()
    };
    let finish_reason = response["choices"][0]["finish_reason"].as_str();
    mark_errors(reply, finish_reason.filter(|it| TRUNCATED.contains(it)), FORMAT_INSTRUCTION)
}

/// `function` has a `name`, and `arguments` that are a string of JSON.
pub fn decode_call(id: &Value, function: &Value) -> ToolCall {
    let name = function["name"].as_str().unwrap_or_default();
    let arguments = function["arguments"].as_str().unwrap_or_default();
    // An unknown tool is reported first, whatever its arguments are.
    let command = match &arguments.parse::<Value>() {
        _ if name != "bash" => Err(format!("Not run: unknown tool {name:?}; use bash.")),
        Ok(arguments) if let Some(command) = arguments["command"].as_str() => Ok(command.into()),
        Ok(_) => Err(r#"Not run: give arguments like {"command": "ls"}."#.into()),
        Err(error) => Err(format!("Not run: cut off or not valid JSON ({error}).")),
    };
    ToolCall { id: id.as_str().unwrap_or_default().into(), command }
}

/// Sets the format error of a reply with no call, and invalidates the calls of a truncated reply:
/// half of a command can still be valid JSON, and must not run.
pub fn mark_errors(mut reply: Reply, truncation: Option<&str>, instruction: &str) -> Reply {
    let mut explanation =
        format!("No command was run from your reply. {instruction} If you are done, submit.");
    if let Some(cause) = truncation {
        explanation = format!("Not run: your reply was cut off ({cause}). If long, shorten it.");
        for call in &mut reply.tool_calls {
            call.command = Err(explanation.clone());
        }
    }
    reply.format_error = reply.tool_calls.is_empty().then_some(explanation);
    reply
}
