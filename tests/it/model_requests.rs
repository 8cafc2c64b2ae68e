//! The bytes that are sent. A change to them moves the baseline of every experiment, so they are pinned.

use crate::server::{Api, Call, Server, TASK, bash, calls, say, submit};
use crate::support::{Folder, MARKER, assert_has};
use serde_json::json;

#[test]
fn the_first_request_is_at_most_1679_bytes_plus_the_task() {
    for api in Api::ALL {
        let server = Server::new(api, [submit("done")]);
        server.drive(&Folder::new(), &["-m", "anthropic/claude-sonnet-5-5"]).ended("Submitted");
        let request = server.last();
        assert!(request.raw.len() <= 1679 + TASK.len(), "{api:?}: {}", request.raw.len());
        assert_has(request.system(), MARKER);
    }
}

#[test]
fn each_request_extends_the_one_before_byte_for_byte() {
    for api in Api::ALL {
        let both = calls(["echo é", r"printf '\0\377'"].map(Call::bash));
        let script = [bash("seq 9999").thinking(), say("Hm."), both, bash("true"), bash("x").cut()];
        let server = Server::new(api, script.into_iter().chain([submit("done")]));
        server.drive(&Folder::new(), &["--after", "echo noted"]).ended("Submitted");
        assert!(server.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
    }
}

/// The first request without its closing `]}`, and what the second adds there.
fn golden(api: Api) -> (&'static str, &'static str) {
    match api {
        Api::Ollama | Api::OllamaText => unreachable!("not in Api::ALL"),
        Api::Chat => (
            r#"{"tools":[{"type":"function","function":{"name":"bash","description":"Run a bash command. Returns its exit code and output.","parameters":{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}}}],"model":"scripted","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Count the herons."}"#,
            r#",{"role":"assistant","content":"Look.","tool_calls":[{"id":"a","type":"function","function":{"name":"bash","arguments":"{\"command\":\"echo é\"}"}}]},{"role":"tool","tool_call_id":"a","content":"Exit code 0\né\n"}"#,
        ),
        Api::Responses => (
            r#"{"store":false,"stream":true,"include":["reasoning.encrypted_content"],"tools":[{"type":"function","name":"bash","description":"Run a bash command. Returns its exit code and output.","strict":false,"parameters":{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}}],"model":"scripted","instructions":"Be brief.","input":[{"role":"user","content":"Count the herons."}"#,
            r#",{"type":"message","id":"msg_1","role":"assistant","status":"completed","phase":"commentary","content":[{"type":"output_text","text":"Look."}]},{"type":"function_call","id":"fc_1","call_id":"a","name":"bash","arguments":"{\"command\":\"echo é\"}","status":"completed"},{"type":"function_call_output","call_id":"a","output":"Exit code 0\né\n"}"#,
        ),
        Api::Messages => (
            r#"{"max_tokens":20000,"stream":true,"cache_control":{"type":"ephemeral"},"tools":[{"name":"bash","description":"Run a bash command. Returns its exit code and output.","input_schema":{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}}],"model":"scripted","system":"Be brief.","messages":[{"role":"user","content":[{"type":"text","text":"Count the herons."}]}"#,
            r#",{"role":"assistant","content":[{"type":"text","text":"Look."},{"type":"tool_use","id":"a","name":"bash","input":{"command":"echo é"}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"Exit code 0\né\n"}]}"#,
        ),
        Api::Text => (
            r#"{"model":"scripted","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Count the herons."}"#,
            r#",{"role":"assistant","content":"Look.\n```bash\necho é\n```"},{"role":"user","content":"Exit code 0\né\n"}"#,
        ),
    }
}

#[test]
fn a_two_step_run_sends_these_bytes_whichever_silent_flags_are_on() {
    let hooks = ["--before", "echo allowed", "--after", "true", "--verify", "echo passed"];
    let others = ["--exec", "env", "--price", "1,2", "--time-limit", "900", "--step-limit", "2"];
    for api in Api::ALL {
        for flags in [&[][..], &hooks, &others] {
            let first = calls([Call { id: json!("a"), ..Call::bash("echo é") }]).saying("Look.");
            let (server, folder) = (Server::new(api, [first, submit("done")]), Folder::new());
            let system = ["--system", &folder.write("system", "Be brief.")];
            server.drive(&folder, &[&system, flags].concat()).ended("Submitted");
            let (requests, (head, more)) = (server.requests(), golden(api));
            assert_eq!(requests[0].text(), format!("{head}]}}"));
            assert_eq!(requests[1].text(), format!("{head}{more}]}}"));
        }
    }
}
