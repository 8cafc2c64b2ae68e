//! Chat Completions: the core's codec, with repairs for servers that stray from the format.

use super::format::{WireFormat, decode_content, encode_arguments, get_input_text, is_empty_reply};
use super::repair::{CallIds, collect_objects, repair_function, stringify_arguments};
use crate::chat::{self, FORMAT_INSTRUCTION};
use crate::message::{Message, Reply};
use crate::model::finish::REFUSAL_REASON;
use crate::util::json::{get_array, get_str, take_array};
use serde_json::{Map, Value, json};

/// Stands where a chat template requires an assistant message, and the model wrote none.
const EMPTY_REPLY_TEXT: &str = "(no reply)";

pub const FORMAT: WireFormat = WireFormat {
    name: "chat",
    path: "chat/completions",
    format_instruction: FORMAT_INSTRUCTION,
    system_key: None,
    messages_key: "messages",
    build_fields: || json!({"tools": [{"type": "function", "function": chat::describe_bash_tool()}]}),
    adapt_fields,
    normalize_response: merge_choices,
    decode_reply,
    encode_foreign_reply,
    encode_inputs,
};

/// A stream has no token counts unless they are asked for.
fn adapt_fields(fields: &mut Map<String, Value>) {
    if fields.get("stream").is_some_and(|stream| stream == true) {
        fields.entry("stream_options").or_insert(json!({"include_usage": true}));
    }
}

/// Some gateways put a reply's text in the first choice, and its calls in later ones.
fn merge_choices(mut response: Value) -> Value {
    let choices = get_array(&response["choices"]);
    let has_calls = |choice: &Value| !get_array(&choice["message"]["tool_calls"]).is_empty();
    if !choices.iter().skip(1).any(has_calls) || !choices[0]["message"].is_object() {
        return response;
    }
    let mut choices = take_array(&mut response["choices"]);
    let mut merged = choices.remove(0);
    let mut calls = take_array(&mut merged["message"]["tool_calls"]);
    for choice in choices.iter().filter(|choice| has_calls(choice)) {
        for call in get_array(&choice["message"]["tool_calls"]) {
            if !calls.contains(call) {
                calls.push(call.clone());
            }
        }
        // One truncated part makes the whole reply truncated.
        if matches!(get_str(&merged["finish_reason"]), "" | "stop" | "tool_calls") {
            merged["finish_reason"] = choice["finish_reason"].clone();
        }
    }
    merged["message"]["tool_calls"] = calls.into();
    response["choices"] = json!([merged]);
    response
}

pub fn decode_reply(response: &Value) -> Reply {
    let choice = &response["choices"][0];
    let message = normalize_message(&choice["message"]);
    let mut reply = chat::decode_reply(&json!({"choices": [{"message": message}]}));
    reply.text = decode_content(&message["content"]);
    if is_empty_reply(&reply) {
        reply.raw.clear();
    }
    let calls = reply.raw.iter_mut().filter_map(|raw| raw.get_mut("tool_calls")?.as_array_mut());
    for call in calls.flatten() {
        repair_function(&mut call["function"]);
    }
    let refusal = get_str(&message["refusal"]);
    reply.text += refusal;
    // OpenRouter passes on Claude's own reason beside a generic one.
    let is_refusal = !refusal.is_empty() || choice["native_finish_reason"] == REFUSAL_REASON;
    let finish_reason =
        if is_refusal { Some(REFUSAL_REASON) } else { choice["finish_reason"].as_str() };
    reply.finish_reason = finish_reason.map(String::from);
    reply
}

/// Returns `message` with the role, ids and types that the format requires.
fn normalize_message(message: &Value) -> Value {
    let mut calls = collect_objects(&message["tool_calls"]);
    let mut ids = CallIds::default();
    for call in &mut calls {
        call["id"] = ids.make_unique(get_str(&call["id"]));
        call["type"] = json!("function");
        if !call["function"].is_object() {
            call["function"] = json!({});
        }
        call["function"]["arguments"] = stringify_arguments(&call["function"]["arguments"]);
    }
    let mut fields = message.as_object().cloned().unwrap_or_default();
    fields.insert("role".into(), json!("assistant"));
    // An empty list of calls would be refused in the next request.
    if calls.is_empty() {
        fields.shift_remove("tool_calls");
    } else {
        fields.insert("tool_calls".into(), calls.into());
    }
    fields.into()
}

pub fn encode_foreign_reply(reply: &Reply) -> Vec<Value> {
    if is_empty_reply(reply) {
        return vec![encode_empty_reply()];
    }
    let calls = reply.tool_calls.iter().map(|call| {
        json!({"id": call.id, "function": {"name": "bash", "arguments": encode_arguments(call)}})
    });
    let message = json!({"content": reply.text, "tool_calls": calls.collect::<Value>()});
    vec![normalize_message(&message)]
}

fn encode_empty_reply() -> Value {
    json!({"role": "assistant", "content": EMPTY_REPLY_TEXT})
}

/// Mistral's templates refuse a user message after a result or after another user message. So
/// feedback is appended to the message before it, and a user's instruction follows an empty reply.
pub fn encode_inputs(inputs: &[Message]) -> Vec<Value> {
    let mut messages: Vec<Value> = Vec::new();
    for input in inputs {
        match (messages.last_mut(), input) {
            (None, _) | (_, Message::ToolResult(_)) => {}
            (Some(last), Message::User(_)) if last["role"] == "tool" => {
                messages.push(encode_empty_reply());
            }
            (Some(last), _) => {
                let texts = [get_str(&last["content"]), get_input_text(input).unwrap_or_default()];
                last["content"] = texts.join("\n\n").into();
                continue;
            }
        }
        messages.extend(chat::encode_message(input));
    }
    messages
}
