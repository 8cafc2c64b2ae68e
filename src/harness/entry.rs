//! One line of a record (docs/record.md), to and from JSON.

use crate::message::{ExitStatus, Message, Reply, TokenCounts, ToolCall, ToolResult};
use crate::util::json::{get_array, get_optional_string, get_str};
use serde_json::{Value, json};

pub const RECORD_FORMAT: u64 = 1;

pub enum Entry {
    Start(Start),
    Message(Message),
    End(End),
}

/// Written when a run starts, and again at each resume.
#[derive(Clone, Default)]
pub struct Start {
    pub version: Option<String>,
    /// Each flag that was given, with its value if it has one that may be stored.
    pub flags: Vec<(String, Option<String>)>,
    pub model_name: Option<String>,
    pub wire_format: Option<String>,
    pub is_isolated: bool,
    pub is_assisted: bool,
    /// Canonical. Older records do not have it.
    pub working_directory: Option<String>,
    /// `None` if a resume keeps the earlier one.
    pub system_prompt: Option<String>,
    /// The worked example's messages. `None` if a resume keeps the earlier one, or there is none.
    pub example: Option<Vec<Message>>,
}

/// Written when the process ends by itself.
#[derive(Clone)]
pub struct End {
    pub exit_status: String,
    pub error: Option<String>,
}

pub fn collect_messages(entries: Vec<Entry>) -> Vec<Message> {
    let messages = entries.into_iter().filter_map(|entry| match entry {
        Entry::Start(start) => start.system_prompt.map(Message::System),
        Entry::Message(message) => Some(message),
        Entry::End(_) => None,
    });
    messages.collect()
}

pub fn encode_start(start: &Start) -> Value {
    let mut entry = json!({
        "type": "start",
        "format": RECORD_FORMAT,
        "version": start.version,
        "flags": start.flags,
        "model": start.model_name,
        "api": start.wire_format,
        "confined": start.is_isolated,
        "assisted": start.is_assisted,
        "directory": start.working_directory,
        "system": start.system_prompt,
    });
    if let Some(example) = &start.example {
        entry["example"] = example.iter().filter_map(encode_message).collect();
    }
    entry
}

pub fn encode_end(end: &End) -> Value {
    json!({"type": "end", "exit_status": end.exit_status, "error": end.error})
}

/// Returns `None` for the system prompt, which is stored in the start entry.
pub fn encode_message(message: &Message) -> Option<Value> {
    Some(match message {
        Message::System(_) => return None,
        Message::User(text) => json!({"type": "user", "text": text}),
        Message::Assistant(reply) => encode_reply(reply),
        Message::ToolResult(result) => encode_result(result),
        Message::Feedback(text) => json!({"type": "note", "text": text, "denied": false}),
        Message::Rejection(text) => json!({"type": "note", "text": text, "denied": true}),
        Message::Elision(output_count) => json!({"type": "cut", "outputs": output_count}),
        Message::Summary(step_count, reply) => encode_summary(*step_count, reply),
    })
}

fn encode_summary(step_count: usize, reply: &Reply) -> Value {
    let reply_entry = encode_reply(reply);
    let mut entry = json!({"type": "summary", "steps": step_count});
    for key in ["text", "model", "served_model", "finish_reason", "tokens", "cost"] {
        entry[key] = reply_entry[key].clone();
    }
    entry
}

fn encode_reply(reply: &Reply) -> Value {
    let calls = reply.tool_calls.iter().map(|call| match &call.command {
        Ok(command) => json!({"id": call.id, "command": command}),
        Err(explanation) => json!({"id": call.id, "fault": explanation}),
    });
    let tokens = reply.tokens.map(
        |tokens| json!({"input": tokens.input, "cached": tokens.cached, "output": tokens.output}),
    );
    let mut entry = json!({
        "type": "reply",
        "text": reply.text,
        "calls": calls.collect::<Value>(),
        "fault": reply.format_error,
        "api": reply.wire_format,
        "wire": reply.raw,
        "model": reply.model_name,
        "served_model": reply.served_model_name,
        "finish_reason": reply.finish_reason,
        "tokens": tokens,
        "cost": reply.cost,
    });
    if reply.is_replayed {
        entry["replayed"] = json!(true);
    }
    entry
}

fn encode_result(result: &ToolResult) -> Value {
    let mut entry = json!({"type": "result", "id": result.call_id, "text": result.text});
    match result.status {
        Some(ExitStatus::Exited(code)) => entry["exit_code"] = json!(code),
        Some(ExitStatus::TimedOut(_) | ExitStatus::Killed) => entry["exit_code"] = Value::Null,
        None => {}
    }
    if let Some(submission) = &result.submission {
        entry["submission"] = json!(submission);
    }
    entry
}

/// Returns `None` for an unknown type. A missing field gets its default, so that a script for
/// replay can be short.
pub fn decode_entry(entry: &Value) -> Option<Entry> {
    let text = get_str(&entry["text"]).to_string();
    let message = match get_str(&entry["type"]) {
        "start" => return Some(Entry::Start(decode_start(entry))),
        "end" => return Some(Entry::End(decode_end(entry))),
        "user" => Message::User(text),
        "reply" => Message::Assistant(decode_reply(entry, text)),
        "result" => Message::ToolResult(decode_result(entry, text)),
        "note" if entry["denied"] == true => Message::Rejection(text),
        "note" => Message::Feedback(text),
        "cut" => Message::Elision(entry["outputs"].as_u64().unwrap_or_default() as usize),
        "summary" => {
            let step_count = entry["steps"].as_u64().unwrap_or_default() as usize;
            Message::Summary(step_count, decode_reply(entry, text))
        }
        _ => return None,
    };
    Some(Entry::Message(message))
}

fn decode_start(entry: &Value) -> Start {
    let decode_flag = |pair: &Value| (get_str(&pair[0]).into(), get_optional_string(&pair[1]));
    Start {
        version: get_optional_string(&entry["version"]),
        flags: get_array(&entry["flags"]).iter().map(decode_flag).collect(),
        model_name: get_optional_string(&entry["model"]),
        wire_format: get_optional_string(&entry["api"]),
        is_isolated: entry["confined"] == true,
        is_assisted: entry["assisted"] == true,
        working_directory: get_optional_string(&entry["directory"]),
        system_prompt: get_optional_string(&entry["system"]),
        example: entry["example"]
            .as_array()
            .map(|entries| collect_messages(entries.iter().filter_map(decode_entry).collect())),
    }
}

fn decode_end(entry: &Value) -> End {
    End {
        exit_status: get_str(&entry["exit_status"]).into(),
        error: get_optional_string(&entry["error"]),
    }
}

fn decode_reply(entry: &Value, text: String) -> Reply {
    let decode_call = |call: &Value| ToolCall {
        id: get_str(&call["id"]).into(),
        command: get_optional_string(&call["command"])
            .ok_or_else(|| get_str(&call["fault"]).into()),
    };
    Reply {
        text,
        tool_calls: get_array(&entry["calls"]).iter().map(decode_call).collect(),
        format_error: get_optional_string(&entry["fault"]),
        tokens: decode_tokens(&entry["tokens"]),
        cost: entry["cost"].as_f64(),
        raw: get_array(&entry["wire"]).to_vec(),
        model_name: get_optional_string(&entry["model"]),
        wire_format: get_optional_string(&entry["api"]),
        finish_reason: get_optional_string(&entry["finish_reason"]),
        served_model_name: get_optional_string(&entry["served_model"]),
        is_replayed: entry["replayed"] == true,
    }
}

fn decode_tokens(tokens: &Value) -> Option<TokenCounts> {
    Some(TokenCounts {
        input: tokens["input"].as_u64()?,
        cached: tokens["cached"].as_u64().unwrap_or_default(),
        output: tokens["output"].as_u64()?,
    })
}

fn decode_result(entry: &Value, text: String) -> ToolResult {
    let decode_status = |exit_code: &Value| match exit_code.as_i64() {
        Some(code) => ExitStatus::Exited(code as i32),
        None => ExitStatus::Killed,
    };
    ToolResult {
        call_id: get_str(&entry["id"]).into(),
        text,
        status: entry.get("exit_code").map(decode_status),
        submission: get_optional_string(&entry["submission"]),
    }
}
