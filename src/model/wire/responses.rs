//! OpenAI's Responses API, used statelessly: nothing is stored, and reasoning comes encrypted.

use super::format::{WireFormat, decode_content, encode_arguments, get_input_text};
use super::repair::{CallIds, collect_objects, repair_function, stringify_arguments};
use crate::chat::{FORMAT_INSTRUCTION, decode_call, describe_bash_tool, mark_errors};
use crate::message::{Message, Reply};
use crate::model::finish::REFUSAL_REASON;
use crate::util::json::{get_array, get_str};
use serde_json::{Value, json};

pub const FORMAT: WireFormat = WireFormat {
    name: "responses",
    path: "responses",
    format_instruction: FORMAT_INSTRUCTION,
    system_key: Some("instructions"),
    messages_key: "input",
    build_fields,
    adapt_fields: |_| {},
    normalize_response: |response| response,
    decode_reply,
    encode_foreign_reply,
    encode_inputs,
};

fn build_fields() -> Value {
    let bash = describe_bash_tool();
    let tool = json!({
        "type": "function",
        "name": bash["name"],
        "description": bash["description"],
        "strict": false,
        "parameters": bash["parameters"],
    });
    let include = ["reasoning.encrypted_content"];
    json!({"store": false, "stream": true, "include": include, "tools": [tool]})
}

fn decode_reply(response: &Value) -> Reply {
    let mut reply = Reply { raw: collect_objects(&response["output"]), ..Reply::default() };
    // The API refuses a reasoning item without the item that it led to.
    while reply.raw.pop_if(|item| item["type"] == "reasoning").is_some() {}
    let mut ids = CallIds::default();
    for item in &mut reply.raw {
        if item["type"] == "message" {
            reply.text += &decode_content(&item["content"]);
        } else if item["type"] == "function_call" {
            item["call_id"] = ids.make_unique(get_str(&item["call_id"]));
            item["arguments"] = stringify_arguments(&item["arguments"]);
            reply.tool_calls.push(decode_call(&item["call_id"], item));
            repair_function(item);
        }
    }
    let mut parts = reply.raw.iter().flat_map(|item| get_array(&item["content"]));
    let refusal = parts.any(|part| part["type"] == "refusal").then_some(REFUSAL_REASON);
    // A call has a status of its own, and its arguments may parse though it is incomplete.
    let has_incomplete_call =
        reply.raw.iter().any(|it| it["type"] == "function_call" && it["status"] == "incomplete");
    let status = if has_incomplete_call { Some("incomplete") } else { response["status"].as_str() };
    let status = response["incomplete_details"]["reason"].as_str().or(status);
    reply.finish_reason = refusal.or(status).map(String::from);
    mark_errors(reply, None, FORMAT_INSTRUCTION)
}

fn encode_foreign_reply(reply: &Reply) -> Vec<Value> {
    let mut items = Vec::new();
    if !reply.text.trim().is_empty() {
        items.push(json!({"type": "message", "role": "assistant", "content": reply.text}));
    }
    for call in &reply.tool_calls {
        items.push(json!({
            "type": "function_call",
            "call_id": call.id,
            "name": "bash",
            "arguments": encode_arguments(call).to_string(),
        }));
    }
    items
}

fn encode_inputs(inputs: &[Message]) -> Vec<Value> {
    let items = inputs.iter().map(|input| match input {
        Message::ToolResult(result) => {
            json!({"type": "function_call_output", "call_id": result.call_id, "output": result.text})
        }
        _ => json!({"role": "user", "content": get_input_text(input)}),
    });
    items.collect()
}
