//! Replies of every kind, and what goes back to the server after them (M3 to M7).

use crate::server::{
    Api, Call, Reply, Request, Server, bash, body, calls, list, say, submission, submit,
};
use crate::support::{Folder, assert_has, assert_lacks, run};
use serde_json::{Value, json};

/// The request that follows a reply with exactly this body.
fn request_after(api: Api, answer: Value) -> Request {
    let server = Server::new(api, [body(answer), submit("done")]);
    server.drive(&Folder::new(), &[]).ended("Submitted");
    server.last()
}

#[test]
fn every_format_runs_a_command_and_submits() {
    for api in Api::ALL {
        let script = [bash("echo one; exit 7").saying("I will look.").thinking(), submit("done")];
        let server = Server::new(api, script);
        let run = server.drive(&Folder::new(), &[]).ended("Submitted");
        assert_eq!(run.result["submission"], "done\n");
        assert_has(&server.last().last_told(), "7\none\n");
        assert_has(&run.stderr, "I will look.");
    }
}

#[test]
fn m3_chat_messages_go_back_as_they_came() {
    let message = r#"{"role":"assistant","zeta":1.10,"big":123456789012345678901234567890,"content":null,"reasoning_content":"","reasoning_details":[{"type":"reasoning.encrypted","data":"b64=="}],"tool_calls":[{"id":"c__thought__Zm9v+/=","type":"function","function":{"name":"bash","arguments":" { \"command\" : \"true\", \"x\": 1 }"},"extra_content":{"google":{"thought_signature":"sig"}}}]}"#;
    let answer = json!({"choices": [{"message": message.parse::<Value>().unwrap()}]});
    assert_has(request_after(Api::Chat, answer).text(), message);
}

#[test]
fn m3_text_messages_go_back_as_they_came() {
    let message = r#"{"role":"assistant","reasoning":"hm","content":"So:\r\n```bash\ntrue\n```\n ","alpha":{}}"#;
    let answer = json!({"choices": [{"message": message.parse::<Value>().unwrap()}]});
    assert_has(request_after(Api::Text, answer).text(), message);
}

#[test]
fn m3_responses_items_go_back_as_they_came() {
    let items = r#"{"id":"rs_9","type":"reasoning","summary":[],"encrypted_content":"b64==","zeta":1.10},{"id":"msg_9","type":"message","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"So.","annotations":[]}]},{"id":"fc_9","type":"function_call","call_id":"c9","name":"bash","arguments":"{ \"command\": \"true\" }","status":"completed"}"#;
    let output = format!("[{items}]").parse::<Value>().unwrap();
    let answer = json!({"status": "completed", "error": null, "output": output});
    assert_has(request_after(Api::Responses, answer).text(), items);
}

#[test]
fn m3_messages_blocks_go_back_as_they_came() {
    let blocks = r#"[{"type":"thinking","thinking":"","signature":"b64=="},{"type":"redacted_thinking","data":"x"},{"type":"text","text":"So.","citations":null},{"type":"tool_use","id":"toolu_9","name":"bash","input":{"zeta":1.10,"command":"true"},"caller":{"type":"direct"}}]"#;
    let answer = json!({"stop_reason": "tool_use", "content": blocks.parse::<Value>().unwrap()});
    assert_has(request_after(Api::Messages, answer).text(), blocks);
}

#[test]
fn m3_signed_reasoning_stays_valid_from_step_to_step() {
    for api in Api::ALL {
        let script = [bash("echo 1"), bash("echo 2"), bash("echo 3"), submit("done")];
        let server = Server::new(api, script.map(|reply| reply.thinking()));
        server.drive(&Folder::new(), &["--after", "echo noted"]).ended("Submitted");
        assert_eq!(server.last().text().matches("sealed-").count(), 3);
    }
}

#[test]
fn m4_a_bad_call_gets_one_result_that_names_the_fault() {
    let bad = |name: Value, arguments: &str| Call {
        name,
        arguments: json!(arguments),
        ..Call::bash("unused")
    };
    let good = r#"{"command": "touch ran"}"#;
    for api in Api::WITH_TOOLS {
        let cases = [
            (bad(json!("bash"), r#"{"command": "touch ran"#), "JSON"),
            (bad(json!("bash"), "{\"command\": \"touch ran\n\"}"), "JSON"),
            (bad(json!("bash"), ""), "JSON"),
            (bad(json!("bash"), "{}"), "command"),
            (bad(json!("bash"), "[]"), "command"),
            (bad(json!("bash"), r#"{"command": ["touch", "ran"]}"#), "command"),
            (bad(json!("python"), good), "python"),
            (bad(json!("bash<|channel|>x y"), good), "tool"),
            (bad(Value::Null, good), "tool"),
        ];
        let reply = calls(cases.iter().map(|case| case.0.clone()));
        let (server, folder) = (Server::new(api, [reply, submit("done")]), Folder::new());
        let run = server.drive(&folder, &[]).ended("Submitted");
        assert_eq!(run.all("result").len(), cases.len() + 1);
        for (index, (_, word)) in cases.iter().enumerate() {
            assert_has(&server.last().told()[index + 1], word);
        }
        assert!(!folder.has("work/ran"));
    }
}

#[test]
fn m4_a_call_runs_despite_object_arguments_or_a_bad_id() {
    for api in Api::WITH_TOOLS {
        let ids = [json!(""), Value::Null, json!(7), json!("same"), json!("same"), json!("a.b:0")];
        let numbered = |(n, id)| Call { id, ..Call::bash(&format!("echo {n} >> log")) };
        let object = Call { arguments: json!({"command": "echo 6 >> log"}), ..Call::bash("") };
        let reply = calls(ids.into_iter().enumerate().map(numbered).chain([object]));
        let (server, folder) = (Server::new(api, [reply, submit("done")]), Folder::new());
        server.drive(&folder, &[]).ended("Submitted");
        assert_eq!(folder.read("work/log"), "0\n1\n2\n3\n4\n5\n6\n");
    }
}

#[test]
fn m4_a_call_with_no_type_is_mended() {
    let call = json!({"id": "a", "function": {"name": "bash", "arguments": r#"{"command":"id"}"#}});
    let answer = json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "stop"}]});
    assert_has(&request_after(Api::Chat, answer).last_told(), "uid=");
}

#[test]
fn m4_half_a_surrogate_pair_does_not_lose_the_reply() {
    let answer = r#"{"choices":[{"message":{"role":"assistant","content":"\ud83d","tool_calls":[{"id":"a","type":"function","function":{"name":"bash","arguments":"{\"command\":\"echo \\ude00 \\ud83d\\ude00\"}"}}]}}]}"#;
    let reply = Reply::Http(200, String::new(), format!("\n\n{answer}"));
    let server = Server::new(Api::Chat, [reply, submit("done")]);
    server.drive(&Folder::new(), &[]).ended("Submitted");
    assert_has(&server.last().last_told(), "\u{fffd} \u{1f600}");
}

#[test]
fn m5_a_reply_cut_by_the_output_cap_is_not_run() {
    for api in Api::ALL {
        let script = [bash("touch ran").thinking().cut(), say("").thinking().cut(), submit("done")];
        let (server, folder) = (Server::new(api, script), Folder::new());
        server.drive(&folder, &[]).ended("Submitted");
        assert!(!folder.has("work/ran"));
        for request in &server.requests()[1..] {
            assert_has(&request.last_told(), "cut");
        }
    }
}

/// Replies that hold no call, each in the least helpful form that its API allows.
pub fn empty_answers(api: Api) -> Vec<Value> {
    let chat = |message| json!({"choices": [{"message": message, "finish_reason": "stop"}]});
    match api {
        Api::Ollama | Api::OllamaText => unreachable!("not in Api::ALL"),
        Api::Chat | Api::Text => vec![
            chat(json!({"role": "assistant", "content": null})),
            chat(json!({"role": "assistant", "content": "", "reasoning_content": "hm"})),
            chat(json!({"role": "assistant", "content": "Done.", "tool_calls": []})),
            chat(json!({"role": "assistant", "content": null, "tool_calls": []})),
            chat(json!({"role": "assistant", "content": [{"type": "text", "text": "Done."}]})),
            chat(Value::Null),
        ],
        Api::Responses => {
            let reasoning = json!({"type": "reasoning", "summary": [], "encrypted_content": "x"});
            let content = json!([{"type": "output_text", "text": "Done."}]);
            let message = json!({"type": "message", "role": "assistant", "content": content});
            let outputs = [json!([]), json!([reasoning]), json!([message, reasoning]), Value::Null];
            outputs.map(|output| json!({"status": "completed", "output": output})).into()
        }
        Api::Messages => {
            let thinking = json!({"type": "thinking", "thinking": "", "signature": "x"});
            let blank = json!({"type": "text", "text": " \n"});
            let contents = [json!([]), json!([blank]), json!([thinking, blank]), Value::Null];
            contents.map(|content| json!({"stop_reason": "end_turn", "content": content})).into()
        }
    }
}

#[test]
fn m6_a_reply_with_no_call_is_recorded_and_charged() {
    for api in Api::ALL {
        for mut answer in empty_answers(api) {
            answer["usage"] = match api {
                Api::Chat | Api::Text => json!({"prompt_tokens": 1000, "completion_tokens": 100}),
                _ => json!({"input_tokens": 1000, "output_tokens": 100}),
            };
            let server = Server::new(api, [body(answer.clone()), submit("done")]);
            let run = server.drive(&Folder::new(), &["--price", "500,0"]).ended("Submitted");
            assert_eq!(run.result["cost"].as_f64(), Some(1.0), "{answer}");
            assert_eq!((run.all("reply").len(), run.all("note").len()), (2, 1), "{answer}");
            assert_has(&server.last().last_told(), "bash");
        }
    }
}

#[test]
fn m6_three_replies_in_a_row_with_no_call_end_the_run() {
    for api in Api::ALL {
        let script = [say("a"), say("b"), bash("true"), say("c"), say("d"), say("e")];
        let run = Server::new(api, script).drive(&Folder::new(), &[]).ended("RepeatedFormatError");
        assert_eq!(run.result["steps"], 6);
    }
}

#[test]
fn m7_calls_run_in_order_and_none_after_a_submit() {
    for api in Api::WITH_TOOLS {
        let commands = ["echo 1 >> log", "echo 2 >> log", &submission("done"), "echo 3 >> log"];
        let (server, folder) = (Server::new(api, [calls(commands.map(Call::bash))]), Folder::new());
        let run = server.drive(&folder, &[]).ended("Submitted");
        assert_eq!(folder.read("work/log"), "1\n2\n");
        assert_eq!(run.result["submission"], "done\n");
        let asked = list(&run.all("reply")[0]["calls"]).iter().map(|call| &call["id"]);
        assert!(asked.eq(run.all("result").iter().map(|result| &result["id"])));
    }
}

#[test]
fn m7_every_id_is_answered_when_the_check_denies_a_submit() {
    for api in Api::WITH_TOOLS {
        let first = calls([&submission("early"), "touch ready"].map(Call::bash));
        let server = Server::new(api, [first, bash("touch ready"), submit("late")]);
        let flags = ["--verify", "test -e ready", "--after", "echo noted"];
        let run = server.drive(&Folder::new(), &flags).ended("Submitted");
        assert_eq!(run.result["submission"], "late\n");
    }
}

#[test]
fn m7_two_fenced_blocks_run_neither() {
    let script = [calls(["touch ran", "touch ran"].map(Call::bash)), submit("done")];
    let (server, folder) = (Server::new(Api::Text, script), Folder::new());
    server.drive(&folder, &[]).ended("Submitted");
    assert!(!folder.has("work/ran"));
    assert_has(&server.last().last_told(), "exactly one");
    assert_lacks(server.last().text(), r#""tools""#);
}

#[test]
fn a_param_that_the_system_prompt_would_overwrite_is_refused() {
    let run = Server::new(Api::Messages, []).drive(&Folder::new(), &["--param", r#"system="a""#]);
    assert_eq!(run.code, Some(2));
    assert_has(&run.stderr, "cannot set system");
}

#[test]
fn feedback_empty_replies_and_instructions_keep_the_role_order_of_strict_templates() {
    for api in [Api::Chat, Api::Ollama, Api::Text] {
        let script = [say(""), submit("early"), say(""), bash("touch ready"), submit("late")];
        let server = Server::new(api, script.into_iter().chain([submit("again")]));
        let folder = Folder::new();
        let flags = ["--verify", "test -e ready", "--after", "echo noted"];
        let first = server.drive(&folder, &flags).ended("Submitted");
        assert_has(&server.requests()[2].last_told(), "The check failed");
        let resume = ["--resume", first.result["record"].as_str().unwrap(), "-t", "Once more."];
        run(server.agent(&folder).args(flags).args(resume)).ended("Submitted");
        let last_message = server.last().messages().last().cloned().unwrap();
        assert_eq!(last_message["role"], "user");
        assert_has(&last_message.to_string(), "Once more.");
    }
}

#[test]
fn a_fork_carries_the_reasoning_placeholder_that_its_model_requires_and_no_other() {
    let folder = Folder::new();
    let script = [say("Hm."), calls(["true", "true"].map(Call::bash))];
    let origin = Server::new(Api::Messages, script).drive(&folder, &["--step-limit", "2"]);
    let cases = [
        ("gemini/gemini-4-carbon", 1, 0),
        ("deepseek/deepseek-v4-pro", 0, 3),
        ("xai/grok-4.7", 0, 0),
    ];
    for (model, signature_count, reasoning_count) in cases {
        let server = Server::new(Api::Chat, [submit("done")]);
        let output_path = folder.path(&model.replace('/', "-"));
        let flags = ["-m", model, "-t", "Go on.", "-o", &output_path, "--resume"];
        run(server.agent(&folder).args(flags).arg(origin.result["record"].as_str().unwrap()))
            .ended("Submitted");
        let request = server.last();
        let signature = r#""extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;
        assert_eq!(request.text().matches(signature).count(), signature_count);
        assert_eq!(request.text().matches(r#""reasoning_content":" ""#).count(), reasoning_count);
    }
}
