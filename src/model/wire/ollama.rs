//! Ollama's own API. Its Chat Completions endpoint overrides the model's sampling settings, and
//! makes room in a full context window by silently dropping the oldest messages.

use super::format::WireFormat;
use super::repair::parse_arguments;
use super::{chat, fenced};
use crate::message::{Message, Reply};
use crate::util::json::{get_str, take_object};
use serde_json::{Map, Value, json};

/// Parameters that Ollama reads only inside `options`, each with its name there.
const OPTION_NAMES: &[(&str, &str)] = &[
    ("max_tokens", "num_predict"),
    ("max_completion_tokens", "num_predict"),
    ("num_predict", "num_predict"),
    ("num_ctx", "num_ctx"),
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("min_p", "min_p"),
    ("seed", "seed"),
    ("stop", "stop"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("repeat_penalty", "repeat_penalty"),
    ("repeat_last_n", "repeat_last_n"),
    ("typical_p", "typical_p"),
    ("num_keep", "num_keep"),
    ("num_batch", "num_batch"),
    ("num_gpu", "num_gpu"),
    ("main_gpu", "main_gpu"),
    ("num_thread", "num_thread"),
    ("use_mmap", "use_mmap"),
    ("draft_num_predict", "draft_num_predict"),
];

pub const PATH: &str = "api/chat";

pub const FORMAT: WireFormat = WireFormat {
    name: "ollama",
    path: PATH,
    adapt_fields,
    normalize_response,
    decode_reply,
    encode_foreign_reply: |reply| convert_messages(chat::encode_foreign_reply(reply)),
    encode_inputs,
    ..chat::FORMAT
};

pub const TEXT_FORMAT: WireFormat =
    WireFormat { path: PATH, adapt_fields, normalize_response, ..fenced::FORMAT };

fn adapt_fields(fields: &mut Map<String, Value>) {
    // Each defaults to true. With the last two off, a full context window is an error or `length`.
    for key in ["stream", "truncate", "shift"] {
        fields.entry(key).or_insert(false.into());
    }
    let mut options = fields.get_mut("options").map_or_default(take_object);
    for (name, option_name) in OPTION_NAMES {
        match fields.shift_remove(*name) {
            None | Some(Value::Null) => None,
            Some(Value::String(text)) if *name == "stop" => {
                options.insert("stop".into(), json!([text]))
            }
            Some(value) => options.insert((*option_name).into(), value),
        };
    }
    if !options.is_empty() {
        fields.insert("options".into(), options.into());
    }
    if let Some(effort) = fields.shift_remove("reasoning_effort") {
        fields.insert("think".into(), if effort == "none" { false.into() } else { effort });
    }
}

/// Returns the response in the shape of Chat Completions.
fn normalize_response(response: Value) -> Value {
    if !response["message"].is_object() {
        return response;
    }
    // Ollama aborts a run of identical tokens, and says only that the reply is not done.
    let finish_reason =
        if response["done"] == false { "repetition" } else { get_str(&response["done_reason"]) };
    json!({
        "model": response["model"],
        "choices": [{"message": response["message"], "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": response["prompt_eval_count"],
            "prompt_tokens_details": {"cached_tokens": response["prompt_eval_cached_count"]},
            // A count of zero is omitted.
            "completion_tokens": response["eval_count"].as_u64().unwrap_or_default(),
        },
    })
}

fn decode_reply(response: &Value) -> Reply {
    let reply = chat::decode_reply(response);
    Reply { raw: convert_messages(reply.raw), ..reply }
}

/// Converts assistant messages from Chat Completions, where `arguments` is a string.
fn convert_messages(mut messages: Vec<Value>) -> Vec<Value> {
    let calls = messages.iter_mut().filter_map(|it| it.get_mut("tool_calls")?.as_array_mut());
    for call in calls.flatten() {
        let arguments = &mut call["function"]["arguments"];
        *arguments = parse_arguments(arguments).unwrap_or(json!({}));
    }
    messages
}

fn encode_inputs(inputs: &[Message]) -> Vec<Value> {
    let mut messages = chat::encode_inputs(inputs);
    for message in messages.iter_mut().filter(|message| message["role"] == "tool") {
        message["tool_name"] = json!("bash");
    }
    messages
}
