//! Seeded random inputs for the parsers of replies: event streams, calls left in the text, and fenced blocks.

use crate::event_stream::list_events;
use crate::properties::pick;
use crate::server::{Api, Call, Turn};
use crate::support::Random;
use bashloop::message::Reply;
use bashloop::model::stream::events::{Framing, read_stream};
use bashloop::model::wire::leaked_calls::recover_leaked_calls;
use bashloop::model::wire::{fenced, find_wire_format, ollama};
use serde_json::{Value, json};
use std::io::BufReader;

const CASE_COUNT: usize = 500;
/// Text that has a meaning in JSON, in a stream's framing or in the shell.
const COMMAND_PIECES: &[&str] = &[
    "ls", " ", "\n", "\n\n", "\r\n", "\t", "\"", "'", "\\", "{", "}", "<", ">", "é", "日本", "🦀",
    "\u{2028}", "data: ", "[DONE]", "\\ud83d",
];
const MARKUP_PIECES: &[&str] = &[
    "```",
    "````",
    "`",
    "bash",
    "\n",
    "\n```bash\n",
    "\n```\n",
    " ",
    "é",
    "<",
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<function=bash>",
    "</function>",
    "<parameter=command>",
    "</parameter>",
    "<function=bash><parameter=command>ls</parameter></function>",
    r#"{"name": "bash", "arguments": {"command": "ls"}}"#,
];

fn generate_text(random: &mut Random, pieces: &[&str]) -> String {
    (0..=random.below(10)).map(|_| pick(random, pieces)).collect()
}

fn generate_commands(random: &mut Random) -> Vec<String> {
    (0..=random.below(3)).map(|_| generate_text(random, COMMAND_PIECES) + ";").collect()
}

fn list_commands(reply: &Reply) -> Vec<String> {
    reply.tool_calls.iter().map(|call| call.command.clone().unwrap()).collect()
}

struct StreamCase {
    api: Api,
    response: Value,
    commands: Vec<String>,
    events: Vec<String>,
}

fn generate_stream_case(random: &mut Random) -> StreamCase {
    let api = pick(random, &Api::WITH_TOOLS);
    let commands = generate_commands(random);
    let turn = Turn {
        text: generate_text(random, COMMAND_PIECES),
        thinks: random.below(2) == 0,
        calls: commands.iter().map(|command| Call::bash(command)).collect(),
        ..Turn::default()
    };
    let response = turn.render(api, "signature");
    StreamCase { api, events: list_events(api, &response), response, commands }
}

/// Uses each variation that the format of server-sent events allows.
fn frame_events(random: &mut Random, events: &[String]) -> String {
    let mut stream = String::from(pick(random, &["", "\u{feff}"]));
    for data in events {
        stream += pick(random, &["", ": comment\n", ":\n\n", "\n", "id: 7\n", "event: message\n"]);
        stream += pick(random, &["data:", "data: "]);
        // A line may end between any two JSON tokens.
        stream += &match data.strip_prefix('{') {
            Some(rest) if random.below(2) == 0 => format!("{{\ndata: {rest}\n\n"),
            _ => format!("{data}\n\n"),
        };
    }
    stream.replace('\n', pick(random, &["\n", "\r\n", "\r"]))
}

/// Reads `stream` in chunks of a random size, which may split a character or a CRLF.
fn assemble_stream(random: &mut Random, stream: &[u8], framing: Framing) -> Option<Value> {
    read_stream(BufReader::with_capacity(1 + random.below(40), stream), framing).ok()
}

fn decode_response(api: Api, response: Value) -> Reply {
    let format = find_wire_format(api.name()).unwrap();
    (format.decode_reply)(&(format.normalize_response)(response))
}

#[test]
fn a_stream_in_any_framing_gives_the_unstreamed_reply() {
    let random = &mut Random(1);
    for _ in 0..CASE_COUNT {
        let case = generate_stream_case(random);
        let stream = frame_events(random, &case.events);
        let response = assemble_stream(random, stream.as_bytes(), Framing::ServerSentEvents);
        let reply = decode_response(case.api, response.expect(&stream));
        let expected = decode_response(case.api, case.response);
        assert_eq!(list_commands(&reply), case.commands, "{stream}");
        assert_eq!(reply.text, expected.text, "{stream}");
        assert_eq!(reply.raw, expected.raw, "{stream}");
    }
}

#[test]
fn a_stream_that_ends_before_its_terminal_event_gives_no_response() {
    let random = &mut Random(2);
    for _ in 0..CASE_COUNT {
        let case = generate_stream_case(random);
        let stream = frame_events(random, &case.events);
        let prefix = &stream.as_bytes()[..random.below(stream.trim_end().len())];
        let response = assemble_stream(random, prefix, Framing::ServerSentEvents);
        assert_eq!(response, None, "{} bytes of {stream}", prefix.len());
    }
}

#[test]
fn a_stream_with_a_truncated_event_gives_no_response() {
    let random = &mut Random(3);
    for _ in 0..CASE_COUNT {
        let mut events = generate_stream_case(random).events;
        let index = random.below(events.len());
        let data = &mut events[index];
        data.truncate(data.floor_char_boundary(1 + random.below(data.len() - 1)));
        let stream = frame_events(random, &events);
        let response = assemble_stream(random, stream.as_bytes(), Framing::ServerSentEvents);
        assert_eq!(response, None, "{stream}");
    }
}

/// Replaces one randomly chosen value inside `value` with one of an unexpected type.
fn replace_random_value(random: &mut Random, value: &mut Value) {
    let mut children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if !children.is_empty() && random.below(5) > 0 {
        let index = random.below(children.len());
        return replace_random_value(random, children.swap_remove(index));
    }
    let replacements = json!([null, true, -1, u64::MAX, "text", [], [1], [[]], {}, {"index": []}]);
    *value = pick(random, replacements.as_array().unwrap());
}

#[test]
fn values_of_any_type_in_events_cause_no_panic_and_no_call_without_an_id() {
    let random = &mut Random(4);
    let mut call_count = 0;
    for _ in 0..10 * CASE_COUNT {
        let StreamCase { api, mut events, .. } = generate_stream_case(random);
        for _ in 0..=random.below(3) {
            let index = random.below(events.len());
            let Ok(mut event) = events[index].parse() else { continue };
            replace_random_value(random, &mut event);
            events[index] = event.to_string();
        }
        let stream = frame_events(random, &events);
        let response = assemble_stream(random, stream.as_bytes(), Framing::ServerSentEvents);
        for call in response.map_or_default(|response| decode_response(api, response).tool_calls) {
            assert_ne!(call.id, "", "{stream}");
            call_count += 1;
        }
    }
    assert!(call_count > CASE_COUNT);
}

#[test]
fn json_lines_give_their_fragments_in_order() {
    let random = &mut Random(5);
    for _ in 0..CASE_COUNT {
        let fragments = generate_commands(random);
        let commands = generate_commands(random);
        let mut messages: Vec<Value> = fragments.iter().map(|it| json!({"content": it})).collect();
        for command in &commands {
            let function = json!({"name": "bash", "arguments": {"command": command}});
            messages.push(json!({"content": "", "tool_calls": [{"function": function}]}));
        }
        let mut stream = String::new();
        for message in messages {
            stream += &json!({"message": message, "done": false}).to_string();
            stream += pick(random, &["\n", "\r\n", "\n\n"]);
        }
        assert_eq!(assemble_stream(random, stream.as_bytes(), Framing::JsonLines), None);
        stream += r#"{"done": true, "done_reason": "stop"}"#;
        let response = assemble_stream(random, stream.as_bytes(), Framing::JsonLines).unwrap();
        let reply = (ollama::FORMAT.decode_reply)(&(ollama::FORMAT.normalize_response)(response));
        assert_eq!(reply.text, fragments.concat(), "{stream}");
        assert_eq!(list_commands(&reply), commands, "{stream}");
    }
}

fn recover_calls(text: &str) -> Reply {
    let mut reply = Reply { text: text.into(), ..Reply::default() };
    recover_leaked_calls(&mut reply);
    reply
}

/// Writes a call in one of the notations that models use.
fn format_leaked_call(random: &mut Random, command: &str) -> String {
    let arguments = json!({"command": command});
    let parameters = format!("<parameter=command>\n{command}\n</parameter>");
    let call = match random.below(4) {
        0 => json!({"name": "bash", "arguments": arguments}).to_string(),
        1 => json!({"name": "bash", "arguments": arguments.to_string()}).to_string(),
        2 => format!("{:#}", json!({"parameters": arguments, "name": "bash"})),
        _ => format!("<function=bash>\n{parameters}\n</function>"),
    };
    let space = pick(random, &["", " ", "\n"]);
    format!("<tool_call>{space}{call}{space}</tool_call>{space}")
}

#[test]
fn leaked_calls_give_their_commands_unchanged_and_leave_the_text_before_them() {
    let random = &mut Random(6);
    for _ in 0..CASE_COUNT {
        let draft = format!("<think>{}</think>", format_leaked_call(random, "draft"));
        let quotation = format!("```\n{}\n```", format_leaked_call(random, "quoted"));
        let prose = pick(random, &["", "So é.", "Use `<tool_call>`.", &draft, &quotation]);
        let commands = generate_commands(random);
        let calls: String = commands.iter().map(|it| format_leaked_call(random, it)).collect();
        let text = format!("{prose}\n{calls}");
        let reply = recover_calls(&text);
        assert_eq!(list_commands(&reply), commands, "{text}");
        assert_eq!(reply.text, prose);
    }
}

#[test]
fn a_leaked_call_that_is_incomplete_quoted_or_followed_by_text_is_left_as_text() {
    let random = &mut Random(7);
    for _ in 0..CASE_COUNT {
        let command = generate_text(random, COMMAND_PIECES);
        let call = format_leaked_call(random, &command);
        let content_length = call.trim_end().trim_suffix("</tool_call>").trim_end().len();
        let texts = [
            call[..call.floor_char_boundary(random.below(content_length))].into(),
            format!("```\n{call}"),
            format!("As in `{}", call.replace('\n', " ")),
            format!("<think>{call}"),
            format!("{call}</think>"),
            format!("{call} is an example."),
            call.replace("bash", "python"),
        ];
        for text in texts {
            let reply = recover_calls(&text);
            assert!(reply.tool_calls.is_empty(), "{text}");
            assert_eq!(reply.text, text);
        }
    }
}

fn decode_fenced(text: &str) -> Reply {
    (fenced::FORMAT.decode_reply)(&json!({"choices": [{"message": {"content": text}}]}))
}

#[test]
fn a_command_survives_being_encoded_as_a_fenced_block() {
    let random = &mut Random(8);
    let pieces = ["ls", " ", "\n", "'", "<<E", "é", "`", "\n```\n", "\n```bash\n", "\n````\n"];
    for _ in 0..CASE_COUNT {
        let command = generate_text(random, &pieces) + ";";
        let reply = recover_calls(&format_leaked_call(random, &command));
        let message = (fenced::FORMAT.encode_foreign_reply)(&reply).remove(0);
        let text = message["content"].as_str().unwrap();
        assert_eq!(list_commands(&decode_fenced(text)), [command], "{text}");
    }
}

#[test]
fn any_markup_gives_only_commands_that_it_contains_or_stays_text() {
    let random = &mut Random(9);
    let mut command_counts = [0; 2];
    for _ in 0..20 * CASE_COUNT {
        let text = generate_text(random, MARKUP_PIECES);
        let replies = [recover_calls(&text), decode_fenced(&text)];
        for (reply, command_count) in replies.iter().zip(&mut command_counts) {
            let commands = list_commands(reply);
            assert!(commands.iter().all(|it| it.lines().all(|line| text.contains(line))), "{text}");
            assert!(!commands.is_empty() || reply.text == text, "{text}");
            *command_count += commands.len();
        }
    }
    assert!(command_counts.iter().all(|&count| count > 100), "{command_counts:?}");
}
