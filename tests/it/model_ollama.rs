//! Ollama's own API.

use crate::server::{Api, Reply, Server, TASK, bash, body, say, submit, text};
use crate::support::{Folder, SUBMIT, assert_has, assert_lacks, run};
use serde_json::json;

#[test]
fn both_formats_use_api_chat_and_leave_the_sampling_to_the_model() {
    for api in [Api::Ollama, Api::OllamaText] {
        let server = Server::new(api, [bash("echo one"), say(""), submit("done")]);
        let run = server.drive(&Folder::new(), &[]).ended("Submitted");
        assert_eq!(run.result["tokens"], json!({"input": 3000, "cached": 0, "output": 300}));
        let request = server.last();
        assert_eq!(request.line, "POST /api/chat HTTP/1.1");
        assert_eq!(request.told()[..2], [TASK, "Exit code 0\none\n"]);
        assert_eq!(request.body.get("options"), None);
        assert_lacks(request.system(), TASK);
    }
}

#[test]
fn parameters_of_chat_completions_become_options() {
    let parameters = [
        "temperature=0",
        "max_tokens=500",
        "num_thread=2",
        r#"stop="END""#,
        r#"options={"num_ctx":8192}"#,
        r#"reasoning_effort="none""#,
    ];
    let flags: Vec<&str> = parameters.iter().flat_map(|it| ["--param", it]).collect();
    let server = Server::new(Api::Ollama, [submit("done")]);
    server.drive(&Folder::new(), &flags).ended("Submitted");
    let request = server.last().body;
    let expected = json!({"num_ctx": 8192, "num_predict": 500, "num_thread": 2,
        "temperature": 0, "stop": ["END"]});
    assert_eq!(request["options"], expected);
    assert_eq!((&request["think"], request.get("temperature")), (&json!(false), None));
}

#[test]
fn a_falling_token_count_is_no_full_context() {
    let replies = [2000, 900, 800].map(|count| {
        bash("seq 500").usage(json!({"prompt_tokens": count, "completion_tokens": 5}))
    });
    let server = Server::new(Api::Ollama, replies.into_iter().chain([submit("done")]));
    assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"], 0);
}

#[test]
fn a_full_window_causes_an_elision_and_the_task_stays() {
    let script = (0..6).map(|_| bash("seq 500")).chain([submit("done")]);
    let server = Server::new(Api::Ollama, script).window(9000);
    assert!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"].as_u64() > Some(0));
    assert_eq!(server.last().told()[0], TASK);
}

#[test]
fn an_aborted_or_truncated_reply_runs_nothing() {
    let call = json!({"function": {"name": "bash", "arguments": {"command": "touch ran"}}});
    let aborted = json!({"message": {"role": "assistant", "content": "", "tool_calls": [call]}, "done": false});
    let server = Server::new(Api::Ollama, [body(aborted), bash("touch ran").cut(), submit("done")]);
    let folder = Folder::new();
    let run = server.drive(&folder, &[]).ended("Submitted");
    assert_has(run.told(0), "repeating");
    assert_has(run.told(1), "cut off");
    assert!(!folder.has("work/ran"));
}

#[test]
fn a_stream_of_json_lines_is_assembled() {
    let call = json!({"function": {"index": 0, "name": "bash", "arguments": {"command": SUBMIT}}});
    let lines = [
        json!({"message": {"role": "assistant", "content": "All "}, "done": false}),
        json!({"message": {"role": "assistant", "content": "done.", "tool_calls": [call]}, "done": false}),
        json!({"message": {"content": ""}, "done": true, "prompt_eval_count": 7, "eval_count": 3}),
    ];
    let stream = lines.map(|line| format!("{line}\n")).concat();
    let reply = Reply::Http(200, "Content-Type: application/x-ndjson\r\n".into(), stream);
    let run = Server::new(Api::Ollama, [reply]).drive(&Folder::new(), &["--param", "stream=true"]);
    assert_eq!(run.result["tokens"]["input"], 7);
    assert_eq!(run.ended("Submitted").all("reply")[0]["text"], "All done.");
}

#[test]
fn a_record_that_was_made_over_chat_completions_resumes() {
    let folder = Folder::new();
    let first = Server::new(Api::Chat, [bash("echo one")]).drive(&folder, &["--step-limit", "1"]);
    let record = std::fs::read_to_string(text(&first.result["record"])).unwrap();
    let path = folder.write("record", record.replace("hosted_vllm/", "ollama/"));
    let server = Server::new(Api::Ollama, [submit("done")]);
    run(server.agent(&folder).args(["--resume", &path])).ended("Submitted");
    assert_eq!(
        server.last().messages()[2]["tool_calls"][0]["function"]["arguments"]["command"],
        "echo one"
    );
}

#[test]
fn a_reply_that_is_truncated_at_num_ctx_causes_an_elision() {
    let truncated = say("Hm").cut().usage(json!({"prompt_tokens": 5900, "completion_tokens": 100}));
    for (parameter, expected) in [("num_ctx=6000", 1), ("num_ctx=9000", 0)] {
        let server = Server::new(Api::Ollama, [bash("seq 500"), truncated.clone(), submit("done")]);
        assert_eq!(
            server.drive(&Folder::new(), &["--param", parameter]).ended("Submitted").result["cuts"],
            expected
        );
    }
}

#[test]
fn cached_prompt_tokens_are_counted() {
    let call = json!({"function": {"name": "bash", "arguments": {"command": SUBMIT}}});
    let response = json!({"message": {"content": "", "tool_calls": [call]}, "done": true,
        "prompt_eval_count": 70, "prompt_eval_cached_count": 60, "eval_count": 3});
    let run = Server::new(Api::Ollama, [body(response)]).drive(&Folder::new(), &[]);
    assert_eq!(run.result["tokens"], json!({"input": 70, "cached": 60, "output": 3}));
}
