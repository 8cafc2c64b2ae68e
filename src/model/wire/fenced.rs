//! Chat Completions without tools: the command is the reply's one fenced `bash` block.

use super::chat;
use super::format::{WireFormat, get_input_text};
use super::markup::{Fence, has_open_here_document, parse_fence, split_reasoning};
use super::repair::generate_call_id;
use crate::chat::mark_errors;
use crate::message::{Message, Reply, ToolCall};
use serde_json::{Value, json};

const FORMAT_INSTRUCTION: &str = "End every reply with exactly one command, in a fenced block \
    like this:\n```bash\nls\n```\nIf the command itself holds a fence, use a longer one around it.";

const SHELL_LABELS: &[&str] = &["bash", "sh", "shell"];

pub const FORMAT: WireFormat = WireFormat {
    name: "text",
    format_instruction: FORMAT_INSTRUCTION,
    build_fields: || json!({}),
    decode_reply,
    encode_foreign_reply,
    encode_inputs,
    ..chat::FORMAT
};

fn decode_reply(response: &Value) -> Reply {
    // No tool was offered, so a tool call could not be answered.
    let mut response = response.clone();
    if let Some(calls) = response.pointer_mut("/choices/0/message/tool_calls") {
        *calls = Value::Null;
    }
    let mut reply = chat::decode_reply(&response);
    let (reasoning, answer) = split_reasoning(&reply.text);
    let lines: Vec<&str> = answer.lines().collect();
    match find_opening_fences(&lines)[..] {
        [start] if let Some(end) = find_closing_fence(&lines, start) => {
            let command = remove_indentation(&lines[start + 1..end], lines[start]);
            reply.tool_calls.push(ToolCall { id: generate_call_id(), command: Ok(command) });
            reply.text =
                reasoning.to_string() + &[&lines[..start], &lines[end + 1..]].concat().join("\n");
        }
        [] | [_] => {}
        // Any of them may be a draft, a quotation, or a step that depends on another.
        ref starts => {
            let cause = format!("Not run: your reply has {} command blocks", starts.len());
            reply.format_error = Some(format!("{cause}. {FORMAT_INSTRUCTION}"));
            return reply;
        }
    }
    mark_errors(reply, None, FORMAT_INSTRUCTION)
}

/// Removes whatever follows the first command block, and returns whether there was anything. A small
/// model goes on to imagine the output and its next steps. A stop sequence would end the reply there
/// too, but also at a fence in the model's reasoning or in a here-document.
pub fn keep_first_block(response: &mut Value) -> bool {
    let Some(Value::String(text)) = response.pointer_mut("/choices/0/message/content") else {
        return false;
    };
    let (reasoning, answer) = split_reasoning(text);
    let lines: Vec<&str> = answer.lines().collect();
    let Some(&start) = find_opening_fences(&lines).first() else { return false };
    let Some(end) = find_block_end(&lines, start) else { return false };
    // A fence in a here-document opens a block there, so the next fence has no label.
    let next_fence =
        find_next_fence(&lines, start, end + 1).and_then(|index| parse_fence(lines[index]));
    let is_inside_command = has_open_here_document(&lines[start + 1..end].join("\n"))
        && next_fence.is_none_or(|fence| fence.label.is_empty());
    let has_surplus =
        !is_inside_command && lines[end + 1..].iter().any(|line| !line.trim().is_empty());
    if has_surplus {
        *text = reasoning.to_string() + &lines[..=end].join("\n");
    }
    has_surplus
}

/// Gives `reply` the tool calls in `response`. Some models make them though no tool was offered.
pub fn adopt_tool_calls(reply: &mut Reply, response: &Value) {
    let Reply { text, tool_calls, .. } = chat::decode_reply(response);
    if !tool_calls.is_empty() {
        // Without its raw message, the reply goes back with its commands as fenced blocks.
        *reply = Reply { text, tool_calls, format_error: None, raw: Vec::new(), ..reply.clone() };
    }
}

/// Returns the index of each line that opens a shell block, unless a longer fence encloses it.
fn find_opening_fences(lines: &[&str]) -> Vec<usize> {
    let mut indices = Vec::new();
    let mut open_length = 0;
    for (index, line) in lines.iter().enumerate() {
        let Some(fence) = parse_fence(line).filter(|it| it.length >= open_length) else { continue };
        if SHELL_LABELS.iter().any(|label| fence.label.eq_ignore_ascii_case(label)) {
            indices.push(index);
        }
        let is_closing = open_length > 0 && fence.label.is_empty();
        open_length = if is_closing { 0 } else { fence.length };
    }
    indices
}

/// Returns `None` unless the end of the block that opens at `start` is unambiguous.
fn find_closing_fence(lines: &[&str], start: usize) -> Option<usize> {
    let end = find_block_end(lines, start)?;

    // A fence inside a here-document or a string looks like the end of the block, and half of a
    // command must not run.
    let command = lines[start + 1..end].join("\n");
    let has_unpaired = |quote: char| command.matches(quote).count() % 2 == 1;
    let may_be_unclosed = command.contains("<<") || has_unpaired('"') || has_unpaired('\'');
    (!may_be_unclosed || find_next_fence(lines, start, end + 1).is_none()).then_some(end)
}

/// If the next fence has a label, prose may lie between it and a later one, so there is no end.
fn find_block_end(lines: &[&str], start: usize) -> Option<usize> {
    let end = find_next_fence(lines, start, start + 1)?;
    parse_fence(lines[end])?.label.is_empty().then_some(end)
}

/// Returns the first fence from `first_index` on that is as long as the one at `start`.
fn find_next_fence(lines: &[&str], start: usize, first_index: usize) -> Option<usize> {
    let opening_length = parse_fence(lines[start])?.length;
    let is_long_enough = |fence: Fence| fence.length >= opening_length;
    (first_index..lines.len()).find(|&index| parse_fence(lines[index]).is_some_and(is_long_enough))
}

/// Removes the indentation of `fence_line`, with which a here-document's delimiter would not match.
fn remove_indentation(lines: &[&str], fence_line: &str) -> String {
    let indentation = fence_line.trim_suffix(fence_line.trim_start());
    // If the block is not indented as a whole, the indentation of its lines is their own.
    if !lines.iter().all(|line| line.starts_with(indentation) || line.trim().is_empty()) {
        return lines.join("\n");
    }
    let lines: Vec<&str> = lines.iter().map(|line| line.trim_prefix(indentation)).collect();
    lines.join("\n")
}

fn encode_foreign_reply(reply: &Reply) -> Vec<Value> {
    let mut text = reply.text.clone();
    for command in reply.tool_calls.iter().flat_map(|call| &call.command) {
        let max_backtick_count = command.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(3.max(max_backtick_count + 1));
        text += &format!("\n{fence}bash\n{command}\n{fence}");
    }
    chat::encode_foreign_reply(&Reply { text: text.trim().into(), ..Reply::default() })
}

/// One message holds all the inputs, since some chat templates require the roles to alternate.
fn encode_inputs(inputs: &[Message]) -> Vec<Value> {
    let texts: Vec<&str> = inputs.iter().filter_map(get_input_text).collect();
    vec![json!({"role": "user", "content": texts.join("\n\n")})]
}
