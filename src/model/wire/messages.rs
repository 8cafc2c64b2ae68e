//! Anthropic's Messages API.

use super::format::{WireFormat, decode_content, encode_arguments, get_input_text, is_empty_reply};
use super::repair::{CallIds, collect_objects, parse_arguments};
use super::repair::{repair_name, sanitize_id, stringify_arguments};
use crate::chat::{FORMAT_INSTRUCTION, decode_call, describe_bash_tool, mark_errors};
use crate::message::{Message, Reply};
use crate::util::json::{get_optional_string, get_str};
use serde_json::{Value, json};

/// The API requires a cap. This one is for a model whose own is not known.
const DEFAULT_MAX_TOKENS: u64 = 20_000;

pub const FORMAT: WireFormat = WireFormat {
    name: "messages",
    path: "messages",
    format_instruction: FORMAT_INSTRUCTION,
    system_key: Some("system"),
    messages_key: "messages",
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
        "name": bash["name"],
        "description": bash["description"],
        "input_schema": bash["parameters"],
    });
    json!({"max_tokens": DEFAULT_MAX_TOKENS, "stream": true, "cache_control": {"type": "ephemeral"}, "tools": [tool]})
}

fn decode_reply(response: &Value) -> Reply {
    let mut reply = Reply { text: decode_content(&response["content"]), ..Reply::default() };
    let mut blocks = collect_objects(&response["content"]);
    let mut ids = CallIds::default();
    for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
        block["id"] = ids.make_unique(&sanitize_id(get_str(&block["id"])));
        let arguments = stringify_arguments(&block["input"]);
        let function = json!({"name": block["name"], "arguments": arguments});
        reply.tool_calls.push(decode_call(&block["id"], &function));
        repair_name(&mut block["name"]);
        block["input"] = parse_arguments(&arguments).unwrap_or(json!({}));
    }
    reply.raw = encode_assistant_message(&reply, blocks);
    reply.text += get_str(&response["stop_details"]["explanation"]);
    reply.finish_reason = get_optional_string(&response["stop_reason"]);
    mark_errors(reply, None, FORMAT_INSTRUCTION)
}

fn encode_foreign_reply(reply: &Reply) -> Vec<Value> {
    let mut blocks = vec![json!({"type": "text", "text": reply.text})];
    for call in &reply.tool_calls {
        let input = encode_arguments(call);
        blocks.push(json!({"type": "tool_use", "name": "bash", "input": input, "id": call.id}));
    }
    encode_assistant_message(reply, blocks)
}

fn encode_assistant_message(reply: &Reply, mut blocks: Vec<Value>) -> Vec<Value> {
    if is_empty_reply(reply) {
        return Vec::new();
    }
    // The API produces blank text blocks, but refuses them in a request.
    blocks.retain(|block| block["type"] != "text" || !get_str(&block["text"]).trim().is_empty());
    vec![json!({"role": "assistant", "content": blocks})]
}

fn encode_inputs(inputs: &[Message]) -> Vec<Value> {
    let blocks = inputs.iter().map(|input| match input {
        Message::ToolResult(result) => {
            json!({"type": "tool_result", "tool_use_id": result.call_id, "content": result.text})
        }
        _ => json!({"type": "text", "text": get_input_text(input)}),
    });
    vec![json!({"role": "user", "content": blocks.collect::<Value>()})]
}
