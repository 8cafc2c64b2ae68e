//! Turns an agent's requests and the server's responses into the messages of a record.
//!
//! Each request repeats the history, and sub-agents' histories overlap. Only what is new in a
//! request is recorded, so that the record grows linearly.

use bashloop::message::{Message, Reply, ToolCall, ToolResult};
use bashloop::model::wire::format::{WireFormat, decode_content};
use bashloop::output::Output;
use bashloop::util::json::{get_array, get_optional_string, get_str};
use bashloop::util::text::quote_argument;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

/// An agent may send its whole history as one text that grows, so each text is truncated.
const MAX_INPUT_BYTES: usize = 20_000;

#[derive(Default)]
pub struct Transcript {
    hasher: RandomState,
    /// For the hash of each recorded input, the most times that one request has held it.
    input_counts: HashMap<u64, usize>,
    unanswered_call_ids: HashSet<String>,
}

/// A text in the role of the system, the user or a tool.
struct Input<'a> {
    call_id: Option<&'a str>,
    content: &'a Value,
}

impl Transcript {
    /// Returns the results and the other texts in `request` that no earlier request had.
    pub fn find_new_inputs(&mut self, request: &Value, format: &WireFormat) -> Vec<Message> {
        let mut messages = Vec::new();
        let mut counts: HashMap<u64, usize> = HashMap::new();
        for Input { call_id, content } in list_inputs(request, format) {
            if let Some(call_id) = call_id {
                if self.unanswered_call_ids.remove(call_id) {
                    let text = truncate_input(decode_content(content));
                    let result = ToolResult { call_id: call_id.into(), text, ..Default::default() };
                    messages.push(Message::ToolResult(result));
                }
                continue;
            }
            let text = decode_content(content);
            let hash = self.hasher.hash_one(&text);
            let count = counts.entry(hash).or_default();
            *count += 1;
            let recorded_count = self.input_counts.entry(hash).or_default();
            if *count > *recorded_count && !text.is_empty() {
                *recorded_count = *count;
                messages.push(Message::Feedback(truncate_input(text)));
            }
        }
        messages
    }

    /// Leaves the usage and the model's name to the caller. A call to any tool counts as valid.
    pub fn decode_reply(&mut self, response: &Value, format: &WireFormat) -> Reply {
        let decoded = (format.decode_reply)(response);
        let chat_message = &response["choices"][0]["message"];
        let raw = match response {
            _ if chat_message.is_object() => vec![chat_message.clone()],
            _ if response["output"].is_array() => get_array(&response["output"]).to_vec(),
            _ => vec![json!({"role": "assistant", "content": response["content"]})],
        };
        let lists = [&chat_message["tool_calls"], &response["output"], &response["content"]];
        let tool_calls: Vec<ToolCall> =
            lists.into_iter().flat_map(get_array).filter_map(decode_call).collect();
        self.unanswered_call_ids.extend(tool_calls.iter().map(|call| call.id.clone()));
        Reply {
            text: decoded.text,
            finish_reason: decoded.finish_reason,
            served_model_name: get_optional_string(&response["model"]),
            tool_calls,
            raw,
            ..Reply::default()
        }
    }
}

fn list_inputs<'a>(request: &'a Value, format: &WireFormat) -> Vec<Input<'a>> {
    let mut inputs = Vec::new();
    if let Some(key) = format.system_key {
        inputs.push(Input { call_id: None, content: &request[key] });
    }
    let history = &request[format.messages_key];
    if history.is_string() {
        inputs.push(Input { call_id: None, content: history });
    }
    for item in get_array(history).iter().filter(|item| item["role"] != "assistant") {
        if item["role"].is_null() {
            let call_id = item["call_id"].as_str().filter(|_| !item["output"].is_null());
            inputs.extend(call_id.map(|_| Input { call_id, content: &item["output"] }));
            continue;
        }
        for block in get_array(&item["content"]).iter().filter(|it| it["type"] == "tool_result") {
            let call_id = Some(get_str(&block["tool_use_id"]));
            inputs.push(Input { call_id, content: &block["content"] });
        }
        inputs.push(Input { call_id: item["tool_call_id"].as_str(), content: &item["content"] });
    }
    inputs
}

fn truncate_input(text: String) -> String {
    Output { bytes: text.into(), ..Output::default() }.truncate_text(MAX_INPUT_BYTES)
}

/// A call that is not a shell command is written as its tool's name and its quoted arguments.
fn decode_call(item: &Value) -> Option<ToolCall> {
    let function = item.get("function").or(item.get("custom")).unwrap_or(item);
    let id = match item["call_id"].as_str() {
        Some(call_id) => call_id,
        None if function["name"].is_string() => get_str(&item["id"]),
        None => return None,
    };
    let keys = ["arguments", "input", "action", "operation"];
    let arguments = keys.into_iter().find_map(|key| function.get(key)).unwrap_or_default();
    let text = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
    let arguments: Value = text.parse().unwrap_or_default();
    let name = function["name"].as_str().unwrap_or(get_str(&item["type"]));
    let is_shell = ["bash", "shell", "exec"].iter().any(|it| name.to_lowercase().contains(it));
    let command = match arguments["command"].as_str().or(arguments["cmd"].as_str()) {
        Some(command) if is_shell => command.into(),
        _ => format!("{} {}", quote_argument(name), quote_argument(&text)),
    };
    Some(ToolCall { id: id.into(), command: Ok(command) })
}
