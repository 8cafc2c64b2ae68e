//! Finish reasons, and errors that say something about the reply or the window.

use crate::server::{Api, Call, Reply, Server, Turn, bash, body, error, say, submit, text};
use crate::support::{Folder, assert_has, assert_lacks, run};
use serde_json::{Value, json};

const HALF_COMMAND: &str = "cat > ran <<'END'\ndef half_of_a_funct";

fn encode_usage(input_count: u64, output_count: u64) -> Value {
    json!({"input_tokens": input_count, "output_tokens": output_count})
}

/// A reply that would create the file `ran`, with `finish_reason`.
fn build_finished_reply(api: Api, finish_reason: &str) -> Reply {
    let mut response =
        Turn { calls: vec![Call::bash("touch ran")], ..Turn::default() }.render(api, "");
    match api {
        Api::Messages => response["stop_reason"] = json!(finish_reason),
        Api::Responses => response["incomplete_details"] = json!({"reason": finish_reason}),
        _ => response["choices"][0]["finish_reason"] = json!(finish_reason),
    }
    response["model"] = json!("served-2027");
    body(response)
}

fn count_elisions(replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Value {
    let script = [bash("seq 500")].into_iter().chain(replies).chain([submit("done")]);
    Server::new(Api::Chat, script).drive(&Folder::new(), flags).ended("Submitted").result["cuts"]
        .take()
}

#[test]
fn each_incomplete_finish_reason_is_recorded_and_explained_and_runs_nothing() {
    let cases = [
        (Api::Chat, "abort", "interrupted"),
        (Api::Text, "repetition", "repeating"),
        (Api::Chat, "content_filter", "content filter"),
        (Api::Chat, "function_call_filter: MALFORMED_FUNCTION_CALL", "malformed tool call"),
        (Api::Messages, "schema_enforcement_failed", "malformed tool call"),
        (Api::Messages, "a_future_reason", "interrupted"),
        (Api::Responses, "max_output_tokens", "cut off"),
        (Api::Responses, "reasoning_deadline_exceeded", "interrupted"),
    ];
    for (api, finish_reason, expected) in cases {
        let folder = Folder::new();
        let server = Server::new(api, [build_finished_reply(api, finish_reason), submit("done")]);
        let run = server.drive(&folder, &[]).ended("Submitted");
        assert!(!folder.has("work/ran"), "{finish_reason}");
        assert_has(run.told(0), expected);
        let reply = run.all("reply")[0];
        assert_eq!(
            [&reply["finish_reason"], &reply["served_model"]],
            [finish_reason, "served-2027"]
        );
    }
}

#[test]
fn a_call_that_ends_at_the_output_cap_does_not_run_though_it_is_reported_complete() {
    for (api, parameter) in [
        (Api::Chat, "max_tokens=64"),
        (Api::Chat, "max_completion_tokens=64"),
        (Api::Responses, "max_output_tokens=64"),
    ] {
        for (output_count, expects_run) in [(64, false), (63, true)] {
            let script = [bash("touch ran").usage(encode_usage(900, output_count)), submit("done")];
            let folder = Folder::new();
            Server::new(api, script).drive(&folder, &["--param", parameter]).ended("Submitted");
            assert_eq!(folder.has("work/ran"), expects_run);
        }
    }
}

#[test]
fn an_open_here_document_at_the_end_of_a_window_does_not_run() {
    let whole_command = format!("{HALF_COMMAND}\nEND");
    for (command, expects_run) in [(HALF_COMMAND, false), (&whole_command, true)] {
        let script = [bash(command).usage(encode_usage(32_000, 768)), submit("done")];
        let folder = Folder::new();
        Server::new(Api::Chat, script).drive(&folder, &[]).ended("Submitted");
        assert_eq!(folder.has("work/ran"), expects_run);
    }
}

#[test]
fn a_refusal_ends_the_run_and_is_left_out_of_a_resume() {
    let words = "I will not do that.";
    let content = json!([{"type": "refusal", "refusal": words}]);
    let responses = [
        json!({"choices": [{"message": {"content": null, "refusal": words}}]}),
        json!({"output": [{"type": "message", "role": "assistant", "content": content}]}),
        json!({"content": [], "stop_reason": "refusal", "stop_details": {"explanation": words}}),
    ];
    for (api, response) in Api::WITH_TOOLS.into_iter().zip(responses) {
        for format_error_count in [0, 2] {
            let script = vec![say("Hm."); format_error_count]
                .into_iter()
                .chain([body(response.clone()), submit("done")]);
            let server = Server::new(api, script);
            let folder = Folder::new();
            let first = server.drive(&folder, &[]).ended("Refusal");
            assert_has(&first.stderr, words);
            assert_eq!(first.all("reply")[format_error_count]["text"], words);
            let flags = ["--resume", text(&first.result["record"]), "-t", "Only list them."];
            run(server.agent(&folder).args(flags)).ended("Submitted");
            assert_lacks(server.last().text(), words);
        }
    }
    let folder = Folder::new();
    Server::new(Api::Messages, [build_finished_reply(Api::Messages, "refusal")])
        .drive(&folder, &[])
        .ended("Refusal");
    assert!(!folder.has("work/ran"));
}

#[test]
fn the_output_cap_of_messages_is_the_models_own() {
    let cases = [
        ("anthropic/claude-haiku-4-5", 64_000),
        ("anthropic/claude-opus-5-6", 128_000),
        ("hosted_vllm/anthropic/claude-opus-5.5", 128_000),
        ("hosted_vllm/unlisted", 20_000),
    ];
    for (model, expected) in cases {
        let server = Server::new(Api::Messages, [submit("done")]);
        server.drive(&Folder::new(), &["-m", model]).ended("Submitted");
        assert_eq!(server.last().body["max_tokens"], expected);
    }
}

#[test]
fn a_call_that_the_server_cannot_parse_is_a_format_error() {
    let groq = json!({"error": {"code": "tool_use_failed", "failed_generation": "echo prompt is too long"}});
    let cases = [
        (Api::Chat, Reply::Http(400, String::new(), groq.to_string()), "tool_use_failed"),
        (Api::Chat, error(500, "Failed to parse tool call arguments as JSON"), "as JSON"),
        (Api::Messages, error(500, "Failed to parse input at pos 12"), "pos 12"),
        (Api::Ollama, error(500, "XML syntax error on line 4"), "line 4"),
    ];
    for (api, reply, cause) in cases {
        let server = Server::new(api, [bash("seq 500"), reply.clone(), submit("done")]);
        assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"], 0);
        assert_has(&server.last().last_told(), cause);
        Server::new(api, vec![reply; 3]).drive(&Folder::new(), &[]).ended("RepeatedFormatError");
    }
}

#[test]
fn a_truncated_reply_is_a_full_context_only_at_the_end_of_the_window() {
    let truncate_at =
        |input_count, output_count| say("Hm").cut().usage(encode_usage(input_count, output_count));
    assert_eq!(count_elisions([truncate_at(4000, 96)], &[]), 1);
    assert_eq!(count_elisions([truncate_at(5000, 777), truncate_at(5050, 727)], &[]), 1);
    assert_eq!(
        count_elisions([truncate_at(921_990, 10)], &["-m", "openai/gpt-6.2-sol", "-l", "0"]),
        1
    );
    assert_eq!(count_elisions([truncate_at(5000, 300), truncate_at(5350, 300)], &[]), 0);
    assert_eq!(count_elisions([truncate_at(96, 4000)], &[]), 0);
    assert_eq!(count_elisions([truncate_at(4000, 96)], &["--param", "max_tokens=96"]), 0);
}

#[test]
fn the_phrases_of_lm_studio_z_ai_and_vllm_are_a_full_context() {
    let messages = [
        "The model is loaded with context length of only 4000 tokens.",
        "Reached context length of 4096 tokens",
        "Context size has been exceeded.",
        "Prompt exceeds max length",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    ];
    for message in messages {
        assert_eq!(count_elisions([error(400, message)], &[]), 1, "{message}");
    }
}

#[test]
fn a_full_shared_cache_is_retried_before_it_is_a_full_context() {
    for (failure_count, expected) in [(2, 0), (3, 1)] {
        assert_eq!(
            count_elisions(vec![error(500, "Context size has been exceeded."); failure_count], &[]),
            expected
        );
    }
}

#[test]
fn an_error_that_echoes_a_phrase_of_the_request_is_no_full_context() {
    let log = "app.log: the prompt is too long for the parser";
    let read_log = bash(&format!("seq 500; echo '{log}'"));
    let validation = json!({"detail": [{"msg": "Field required", "input": {"content": log}}]});
    let echoes = [
        Reply::Http(422, String::new(), validation.to_string()),
        error(400, &format!("Invalid message content: 499\n500\n{log}")),
        error(400, "Blocked term: 'prompt is too long'"),
    ];
    for echo in echoes {
        let run = Server::new(Api::Chat, [read_log.clone(), echo]).drive(&Folder::new(), &[]);
        assert_eq!(run.ended("Error").result["cuts"], 0);
    }
    let message = "This model's maximum context length is 8192 tokens.";
    for output in [message, "maximum context length"] {
        assert_eq!(
            count_elisions([bash(&format!("echo \"{output}\"")), error(400, message)], &[]),
            1
        );
    }
}

#[test]
fn an_incomplete_call_in_a_completed_response_does_not_run() {
    let turn = Turn { calls: vec![Call::bash("touch ran")], ..Turn::default() };
    let mut response = turn.render(Api::Responses, "");
    response["output"].as_array_mut().unwrap().last_mut().unwrap()["status"] = json!("incomplete");
    let folder = Folder::new();
    let run = Server::new(Api::Responses, [body(response), submit("done")]).drive(&folder, &[]);
    assert_has(run.ended("Submitted").told(0), "interrupted");
    assert!(!folder.has("work/ran"));
}
