//! `bashloop-bench show`. `tests/test_show.py` gives its output to the programs that read it.

use crate::server::{Api, Server, bash, list, submit};
use crate::support::{Folder, Run, SUBMIT, assert_has, assert_lacks, run};
use serde_json::{Value, json};

const BENCH: &str = env!("CARGO_BIN_EXE_bashloop-bench");

fn show(entries: &[Value], format: &str) -> Run {
    let folder = Folder::new();
    let lines = String::from_iter(entries.iter().map(|entry| format!("{entry}\n")));
    let record = folder.write("record.jsonl", lines);
    run(folder.command(BENCH).args(["show", &record, "--format", format]))
}

/// A priced run that was killed during its last command.
fn killed() -> Vec<Value> {
    let tokens = json!({"input": 100, "cached": 40, "output": 7});
    let reply = |calls| json!({"type": "reply", "calls": calls, "tokens": tokens, "cost": 0.25});
    vec![
        json!({"type": "start", "format": 1, "version": "9", "model": "a/b", "system": "Work."}),
        json!({"type": "user", "text": "The task."}),
        reply(json!([{"id": "a", "command": "ls"}, {"id": "b", "fault": "no such tool"}])),
        json!({"type": "result", "id": "a", "text": "one\u{1b}[2J\nStep 9\n", "exit_code": 3}),
        json!({"type": "result", "id": "b", "text": "no such tool"}),
        json!({"type": "note", "text": "A remark."}),
        reply(json!([{"id": "c", "command": "sleep 9"}])),
    ]
}

#[test]
fn text_is_inert_and_no_output_passes_for_a_heading() {
    let shown = show(&killed(), "text").stdout;
    assert_has(&shown, "Step 1\n  $ ls\n  | one\\u{1b}[2J\n  | Step 9\n  | no such tool\n");
    assert_lacks(&shown, "\nStep 9");
    assert_has(&shown, "Step 2\n  $ sleep 9\n\nNot ended (steps: 2, cost: $0.5000)");
}

#[test]
fn mini_has_a_message_for_each_entry() {
    let trajectory = show(&killed(), "mini").result;
    let messages = trajectory["messages"].as_array().unwrap();
    let roles = Vec::from_iter(messages.iter().map(|message| message["role"].as_str().unwrap()));
    assert_eq!(roles.join(" "), "system user assistant tool tool user assistant exit");
    assert_eq!(messages[2]["tool_calls"][0]["function"]["arguments"], r#"{"command":"ls"}"#);
    assert_eq!(messages[3]["extra"]["returncode"], 3);
    assert_eq!(trajectory["info"]["model_stats"], json!({"instance_cost": 0.5, "api_calls": 2}));
}

#[test]
fn atif_totals_are_unknown_if_any_step_is() {
    let mut entries = killed();
    let totals = json!({"total_prompt_tokens": 200, "total_cached_tokens": 80,
        "total_completion_tokens": 14, "total_cost_usd": 0.5});
    assert_eq!(show(&entries, "atif").result["final_metrics"], totals);
    entries.push(json!({"type": "reply"}));
    let totals = &show(&entries, "atif").result["final_metrics"];
    assert!(totals.as_object().unwrap().values().all(Value::is_null), "{totals}");
}

#[test]
fn a_real_run_keeps_its_ending_and_submission() {
    let entries = run(&mut Folder::new().replay(&[&format!("{SUBMIT}; echo 42")])).entries;
    let info = &show(&entries, "mini").result["info"];
    assert_eq!(info["exit_status"], "Submitted");
    assert_eq!(info["submission"], "42\n");
    assert_eq!(show(&entries, "atif").result["extra"]["replayed"], true);
}

#[test]
fn bad_input_is_named() {
    for (entries, format, cause) in [
        (killed(), "yaml", "text, mini, atif"),
        (vec![], "atif", "holds no run"),
        (vec![json!([1])], "text", "line 1"),
    ] {
        let refused = show(&entries, format);
        assert_ne!(refused.code, Some(0));
        assert_has(&refused.stderr, cause);
    }
}

#[test]
fn chat_is_the_last_request_and_its_reply_with_the_example_and_elisions() {
    for api in [Api::Chat, Api::Text] {
        let steps = (0..8).map(|_| bash("seq 1000").thinking());
        let server = Server::new(api, steps.chain([submit("done").thinking()])).window(30_000);
        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/records/example.jsonl");
        let run = server.drive(&Folder::new(), &["--example", example]).ended("Submitted");
        assert!(!run.all("cut").is_empty());
        let chat = show(&run.entries, "chat");
        assert_eq!(chat.stdout.lines().count(), 1);
        let request: Value = server.last().text().parse().unwrap();
        let (reply, messages) = list(&chat.result["messages"]).split_last().unwrap();
        assert_eq!(messages, list(&request["messages"]));
        assert_eq!(reply["reasoning_content"], "Thinking it over.");
        assert_eq!(chat.result["tools"], request["tools"]);
    }
}

#[test]
fn chat_has_the_reasoning_of_every_api_in_one_form() {
    let parts = json!([{"text": "Why."}]);
    for (api, wire) in [
        ("messages", json!({"content": [{"type": "thinking", "thinking": "Why."}]})),
        ("responses", json!({"type": "reasoning", "summary": parts})),
        ("responses", json!({"type": "reasoning", "summary": [], "content": parts})),
        ("ollama", json!({"content": "", "thinking": "Why."})),
    ] {
        let mut entries = killed();
        for entry in entries.iter_mut().filter(|entry| entry["type"] == "reply") {
            entry["model"] = json!("a/b");
            entry["api"] = json!(api);
            entry["wire"] = json!([wire]);
        }
        let chat = show(&entries, "chat").result;
        let messages = list(&chat["messages"]);
        let roles: Vec<&Value> = messages.iter().map(|message| &message["role"]).collect();
        assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "assistant"]);
        assert_eq!(messages[2]["reasoning_content"], "Why.", "{api}");
        assert_eq!(messages[2]["tool_calls"][0]["function"]["arguments"], r#"{"command":"ls"}"#);
        assert_eq!(messages[2]["tool_calls"][0]["id"], messages[3]["tool_call_id"]);
    }
}
