//! Finds tool calls that a server left in a reply's text, because it has no parser for the model's
//! notation. Only unmistakable calls to bash count: complete, not quoted, and with no text after.

use super::markup::{find_tag, split_reasoning};
use super::repair::{generate_call_id, parse_arguments, stringify_arguments};
use crate::message::{Reply, ToolCall};
use serde_json::{Deserializer, Value};

const CALL_OPENING: &str = "<tool_call>";
const CALL_CLOSING: &str = "</tool_call>";
const FUNCTION_OPENING: &str = "<function=bash>";

/// Moves any such calls from the text of `reply` to its `tool_calls`.
pub fn recover_leaked_calls(reply: &mut Reply) {
    let (reasoning, answer) = split_reasoning(&reply.text);
    let is_bare_json = answer.trim_start().starts_with('{');
    let start =
        if is_bare_json { Some(0) } else { find_tag(answer, &[CALL_OPENING, FUNCTION_OPENING]) };
    let Some(start) = start else { return };
    let Some(commands) = parse_calls(&answer[start..]) else { return };
    reply.text = reply.text[..reasoning.len() + start].trim_end().into();
    let calls = commands.into_iter().map(|it| ToolCall { id: generate_call_id(), command: Ok(it) });
    reply.tool_calls = calls.collect();
    reply.format_error = None;
    // The provider's message has no call that a result could answer, so the reply is re-encoded.
    reply.raw.clear();
}

/// Returns `None` unless all of `text` is calls.
fn parse_calls(mut text: &str) -> Option<Vec<String>> {
    let mut commands = Vec::new();
    while !text.is_empty() {
        let call = text.trim_prefix(CALL_OPENING).trim_start();
        let (command, rest) = match call.strip_prefix(FUNCTION_OPENING) {
            Some(parameters) => parse_parameters(parameters)?,
            None => parse_json_call(call)?,
        };
        commands.push(command);
        text = rest.trim_start().trim_prefix(CALL_CLOSING).trim_start();
    }
    Some(commands)
}

/// Parses `{"name": "bash", "arguments": {...}}`. Returns the command and the remaining text.
fn parse_json_call(text: &str) -> Option<(String, &str)> {
    let mut values = Deserializer::from_str(text).into_iter::<Value>();
    let call = values.next()?.ok().filter(|call| call["name"] == "bash")?;
    let arguments = call.get("arguments").or(call.get("parameters"))?;
    let arguments = parse_arguments(&stringify_arguments(arguments))?;
    Some((arguments["command"].as_str()?.into(), &text[values.byte_offset()..]))
}

/// Parses `<parameter=NAME>` elements up to `</function>`. Returns the same.
fn parse_parameters(mut text: &str) -> Option<(String, &str)> {
    let mut command = None;
    while let Some(element) = text.trim_start().strip_prefix("<parameter=") {
        let (name, content) = element.split_once('>')?;
        let (value, rest) = content.split_once("</parameter>")?;
        if name == "command" {
            command = Some(value.trim_prefix('\n').trim_suffix('\n'));
        }
        text = rest;
    }
    Some((command?.into(), text.trim_start().strip_prefix("</function>")?))
}
