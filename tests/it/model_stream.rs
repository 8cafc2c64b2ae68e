//! Streams: the same replies as without them, and no command from a broken one.

use crate::event_stream::{build_stream_reply, encode_events, list_events};
use crate::server::{Api, Call, Reply, Server, Turn, bash, body, calls, submit};
use crate::support::{Folder, SUBMIT, assert_has};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";

fn list_call_events(api: Api, command: &str) -> Vec<String> {
    let turn =
        Turn { text: "é 日本".into(), calls: vec![Call::bash(command)], ..Turn::default() };
    list_events(api, &turn.render(api, ""))
}

#[test]
fn messages_and_responses_stream_by_default_and_chat_on_request() {
    for api in Api::ALL {
        let is_default = matches!(api, Api::Messages | Api::Responses);
        let cases = [
            (&[][..], is_default),
            (&["--param", "stream=true"], true),
            (&["--param", "stream=false"], false),
        ];
        for (flags, is_streamed) in cases {
            let server = Server::new(api, [submit("done")]);
            server.drive(&Folder::new(), flags).ended("Submitted");
            let request = server.last().body;
            assert_eq!(request["stream"] == true, is_streamed);
            assert_eq!(
                request["stream_options"]["include_usage"] == true,
                is_streamed && !is_default
            );
        }
    }
}

#[test]
fn a_streamed_reply_is_recorded_and_sent_back_as_an_unstreamed_one_is() {
    for api in Api::WITH_TOOLS {
        let reply = calls(["echo 日本", "echo \"b\""].map(Call::bash)).saying("Look é.").thinking();
        let [streamed, unstreamed] = ["stream=true", "stream=false"].map(|parameter| {
            let server = Server::new(api, [reply.clone(), submit("done")]);
            let run = server.drive(&Folder::new(), &["--param", parameter]).ended("Submitted");
            let keys = ["text", "calls", "tokens", "finish_reason"];
            (keys.map(|key| run.all("reply")[0][key].clone()), server.last().messages().to_vec())
        });
        assert_eq!(streamed, unstreamed);
    }
}

#[test]
fn an_unrequested_stream_is_decoded_whatever_its_line_ends_and_content_type() {
    for api in Api::ALL {
        let stream = format!(
            ": keep-alive\n\nevent: x\nid: 1\n{}",
            encode_events(&list_call_events(api, SUBMIT))
        );
        let replies = [
            build_stream_reply(&stream.replace('\n', "\r\n")),
            build_stream_reply(&stream.replace('\n', "\r")),
            build_stream_reply(&format!("\u{feff}{}", stream.trim_end())),
            build_stream_reply(&stream.replace("data: {", "data:{\ndata: ")),
            Reply::Http(200, "Content-Type: application/json\r\n".into(), stream.clone()),
            Reply::Stall(format!("{STREAM_HEAD}{stream}").into()),
        ];
        for reply in replies {
            let run = Server::new(api, [reply]).drive(&Folder::new(), &["--param", "stream=false"]);
            assert_eq!(run.ended("Submitted").all("reply")[0]["text"], "é 日本");
        }
    }
}

#[test]
fn a_broken_stream_runs_no_command_and_is_retried() {
    let mut cases = Vec::new();
    for api in Api::WITH_TOOLS {
        let events = list_call_events(api, "touch ran");
        let last_index = events.len() - 1;
        let error = json!({"type": "error", "error": {"type": "overloaded_error"}}).to_string();
        let mut streams =
            Vec::from_iter((1..=last_index).map(|count| encode_events(&events[..count])));
        for inserted in [error, "{\"damaged".into()] {
            streams.push(encode_events(
                &[&events[..last_index], &[inserted], &events[last_index..]].concat(),
            ));
        }
        cases.extend(streams.into_iter().map(|stream| (api, stream)));
    }
    crate::model_http::together(cases, |(api, stream)| {
        let server = Server::new(api, [build_stream_reply(&stream), submit("done")]);
        let folder = Folder::new();
        assert_eq!(server.drive(&folder, &[]).ended("Submitted").result["steps"], 1, "{stream}");
        assert!(!folder.has("work/ran"));
    });
}

#[test]
fn an_error_event_is_classified_as_an_error_response_is() {
    let encode = |event: Value| build_stream_reply(&encode_events(&[event.to_string()]));
    let full = encode(json!({"type": "error", "code": "context_length_exceeded", "message": "x"}));
    let server = Server::new(Api::Responses, [bash("seq 500"), full, submit("done")]);
    assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"], 1);

    let error =
        json!({"code": 500, "message": "Failed to parse input at pos 2", "type": "server_error"});
    let malformed = build_stream_reply(&format!("event: error\ndata: {error}\n\n"));
    let server = Server::new(Api::Messages, [malformed, submit("done")]);
    server.drive(&Folder::new(), &[]).ended("Submitted");
    assert_has(&server.last().last_told(), "at pos 2");

    let error = json!({"type": "invalid_request_error", "message": "bad block"});
    let server = Server::new(Api::Messages, [encode(json!({"type": "error", "error": error}))]);
    assert_has(&server.drive(&Folder::new(), &[]).ended("Error").stderr, "bad block");
}

#[test]
fn calls_that_share_an_index_or_have_none_stay_apart() {
    for index in [json!(0), Value::Null] {
        let chunks = ["echo 1 >> log", "echo 2 >> log"].map(|command| {
            let Call { id, name, arguments } = Call::bash(command);
            let call = json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
            json!({"type": "message", "choices": [{"delta": {"role": "assistant", "tool_calls": [call]}}]}).to_string()
        });
        let stream = encode_events(&[&chunks[..], &["[DONE]".into()]].concat());
        let folder = Folder::new();
        Server::new(Api::Chat, [build_stream_reply(&stream), submit("done")])
            .drive(&folder, &[])
            .ended("Submitted");
        assert_eq!(folder.read("work/log"), "1\n2\n");
    }
}

#[test]
fn the_model_timeout_limits_a_pause_in_a_stream_and_not_its_duration() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).read_line(&mut String::new()).unwrap();
        socket.write_all(STREAM_HEAD.as_bytes()).unwrap();
        for _ in 0..70 {
            socket.write_all(b": keep-alive\n\n").unwrap();
            std::thread::sleep(Duration::from_millis(50));
        }
        socket
            .write_all(encode_events(&list_call_events(Api::Messages, SUBMIT)).as_bytes())
            .unwrap();
        std::io::copy(&mut socket, &mut std::io::sink()).ok();
    });
    let flags = ["--base-url", &url, "--model-timeout", "3", "--time-limit", "60"];
    Server::new(Api::Messages, []).drive(&Folder::new(), &flags).ended("Submitted");

    let stall = Reply::Stall(format!("{STREAM_HEAD}: keep-alive\n\n").into());
    let server = Server::with(Api::Messages, move |_| stall.clone());
    let run = server.drive(&Folder::new(), &["--model-timeout", "0.3"]).ended("Error");
    assert_has(&run.stderr, "timed out 3 times");
}

#[test]
fn a_json_response_to_a_request_for_a_stream_is_decoded() {
    let response =
        Turn { calls: vec![Call::bash(SUBMIT)], ..Turn::default() }.render(Api::Messages, "");
    for reply in [build_stream_reply(&response.to_string()), body(response)] {
        Server::new(Api::Messages, [reply]).drive(&Folder::new(), &[]).ended("Submitted");
    }
}

#[test]
fn a_messages_stream_keeps_a_compaction_drops_an_incomplete_call_and_names_a_fallback_model() {
    fn start_block(index: u64, block: &Value) -> Value {
        json!({"type": "content_block_start", "index": index, "content_block": block})
    }
    fn build_call(command: &str) -> Value {
        json!({"type": "tool_use", "id": "a", "name": "bash", "input": {"command": command}})
    }
    let fallback =
        json!({"type": "fallback", "from": {"model": "first"}, "to": {"model": "second"}});
    let delta = json!({"type": "compaction_delta", "content": "notes", "encrypted_content": "xyz"});
    let events = [
        json!({"type": "message_start", "message": {"model": "first"}}),
        start_block(0, &json!({"type": "compaction", "content": null})),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        start_block(1, &fallback),
        start_block(2, &build_call("true")),
        json!({"type": "content_block_stop", "index": 2, "incomplete": false}),
        start_block(3, &build_call("touch ran")),
        json!({"type": "content_block_stop", "index": 3, "incomplete": true}),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ];
    let stream = encode_events(&events.map(|event| event.to_string()));
    let server = Server::new(Api::Messages, [build_stream_reply(&stream)]);
    let folder = Folder::new();
    let run = server.drive(&folder, &["--step-limit", "1"]).ended("LimitsExceeded");
    assert!(!folder.has("work/ran"));
    assert_eq!(run.all("reply")[0]["served_model"], "second");
    let compaction = json!({"type": "compaction", "content": "notes", "encrypted_content": "xyz"});
    let expected = json!([compaction, fallback, build_call("true")]);
    assert_eq!(run.all("reply")[0]["wire"][0]["content"], expected);
}

#[test]
fn an_empty_error_field_in_a_chunk_is_no_error() {
    for error in [json!({}), json!(""), json!(false)] {
        let mut events = list_call_events(Api::Chat, SUBMIT);
        events.insert(0, json!({"choices": [], "error": error}).to_string());
        let server = Server::new(Api::Chat, [build_stream_reply(&encode_events(&events))]);
        assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["steps"], 1);
    }
}

#[test]
fn a_permanent_error_event_is_not_retried_and_a_rate_limit_event_is_no_full_context() {
    let message = "Wait, or reduce the length of the messages.";
    let cases = [
        (json!({"code": "cyber_policy"}), "Error"),
        (json!({"code": "organization_usage_limit_exceeded"}), "Error"),
        (json!({"type": "not_found_error"}), "Error"),
        (json!({"type": "rate_limit_error", "message": message}), "Submitted"),
        (json!({"code": "rate_limit_exceeded", "message": message}), "Submitted"),
    ];
    for (error, expected) in cases {
        let stream = encode_events(&[json!({"type": "error", "error": error}).to_string()]);
        let server = Server::new(Api::Responses, [build_stream_reply(&stream), submit("done")]);
        assert_eq!(server.drive(&Folder::new(), &[]).result["exit_status"], expected, "{error}");
    }
}
