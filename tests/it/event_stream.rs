//! Encodes a response as the events with which its API would stream it.

use crate::server::{Api, Reply, list, text};
use serde_json::{Value, json};

/// Returns the data of each event.
pub fn list_events(api: Api, response: &Value) -> Vec<String> {
    let events = match api {
        Api::Chat | Api::Text => list_chat_chunks(response),
        Api::Messages => list_messages_events(response),
        Api::Responses => {
            let event_type = format!("response.{}", text(&response["status"]));
            let start = json!({"type": "response.created", "response": {"output": []}});
            vec![start, json!({"type": event_type, "response": response})]
        }
        Api::Ollama | Api::OllamaText => unreachable!("Ollama sends no server-sent events"),
    };
    let terminal_event = matches!(api, Api::Chat | Api::Text).then(|| "[DONE]".into());
    events.iter().map(Value::to_string).chain(terminal_event).collect()
}

pub fn encode_events(events: &[String]) -> String {
    events.iter().map(|data| format!("data: {data}\n\n")).collect()
}

pub fn build_stream_reply(stream: &str) -> Reply {
    Reply::Http(200, "Content-Type: text/event-stream\r\n".into(), stream.into())
}

fn split_in_half(value: &Value) -> [&str; 2] {
    let whole = text(value);
    whole.split_at(whole.floor_char_boundary(whole.len() / 2)).into()
}

fn list_chat_chunks(response: &Value) -> Vec<Value> {
    let choice = &response["choices"][0];
    let mut first_delta = choice["message"].clone();
    let mut deltas = Vec::new();
    if first_delta["content"].is_string() {
        first_delta["content"] = json!("");
        deltas
            .extend(split_in_half(&choice["message"]["content"]).map(|it| json!({"content": it})));
    }
    let calls = first_delta.as_object_mut().unwrap().shift_remove("tool_calls");
    for (index, call) in list(&calls.unwrap_or_default()).iter().enumerate() {
        let [head, tail] = split_in_half(&call["function"]["arguments"]);
        let mut start = call.clone();
        start["index"] = json!(index);
        start["function"]["arguments"] = json!(head);
        let end = json!({"index": index, "function": {"arguments": tail}});
        deltas.extend([start, end].map(|fragment| json!({"tool_calls": [fragment]})));
    }
    deltas.insert(0, first_delta);
    let mut chunks: Vec<Value> =
        deltas.iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})).collect();
    let last_choice = json!({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]});
    chunks.push(json!({"choices": [last_choice]}));
    chunks.push(json!({"choices": [], "usage": response["usage"]}));
    chunks
}

fn list_messages_events(response: &Value) -> Vec<Value> {
    let message = json!({"role": "assistant", "content": [], "usage": response["usage"]});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in list(&response["content"]).iter().enumerate() {
        let (key, delta_type, delta_key, whole) = match text(&block["type"]) {
            "text" => ("text", "text_delta", "text", block["text"].clone()),
            "thinking" => ("thinking", "thinking_delta", "thinking", block["thinking"].clone()),
            _ => ("input", "input_json_delta", "partial_json", json!(block["input"].to_string())),
        };
        let mut start = block.clone();
        start[key] = if key == "input" { json!({}) } else { json!("") };
        let mut deltas: Vec<Value> =
            split_in_half(&whole).map(|half| json!({"type": delta_type, delta_key: half})).into();
        if key == "thinking" {
            deltas.push(json!({"type": "signature_delta", "signature": start["signature"].take()}));
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
        events.push(json!({"type": "ping"}));
    }
    let delta = json!({"stop_reason": response["stop_reason"]});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": {"input_tokens": null}}));
    events.push(json!({"type": "message_stop"}));
    events
}
