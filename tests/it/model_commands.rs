//! Where in a reply a command is found, and where none is.

use crate::server::{Api, Call, Server, Turn, body, list, say, submit, text};
use crate::support::{Folder, assert_has};
use serde_json::json;

const JSON_CALL: &str = r#"{"name": "bash", "arguments": {"command": ": one"}}"#;
const XML_CALL: &str =
    "<function=bash>\n<parameter=command>\n: <<'E'\n  <a>\nE\n</parameter>\n</function>";
const XML_COMMAND: &str = ": <<'E'\n  <a>\nE";

/// Returns the commands of a reply with `content`, and the last thing that the model was told.
fn extract_commands(api: Api, content: &str) -> (Vec<String>, String) {
    let server = Server::new(api, [say(content), submit("done")]);
    let run = server.drive(&Folder::new(), &[]).ended("Submitted");
    let calls = list(&run.all("reply")[0]["calls"]).iter();
    (calls.map(|call| text(&call["command"]).into()).collect(), server.last().last_told())
}

#[test]
fn a_call_that_the_server_left_in_the_text_runs() {
    let cases = [
        (format!("<tool_call>\n{JSON_CALL}\n</tool_call>"), &[": one"][..]),
        (format!("I will look.<tool_call>{JSON_CALL}"), &[": one"]),
        (JSON_CALL.into(), &[": one"]),
        (format!("So.\n\n{XML_CALL}\n</tool_call>\n"), &[XML_COMMAND]),
        (
            format!("<tool_call>{XML_CALL}</tool_call>\n<tool_call>{JSON_CALL}</tool_call>"),
            &[XML_COMMAND, ": one"],
        ),
        (format!("<think>{XML_CALL}</think><tool_call>{JSON_CALL}</tool_call>"), &[": one"]),
    ];
    for api in [Api::Chat, Api::Ollama, Api::Messages, Api::Responses] {
        for (content, expected) in &cases {
            let (commands, result) = extract_commands(api, content);
            assert_eq!(commands, *expected, "{content}");
            assert_has(&result, "Exit code 0");
        }
    }
}

#[test]
fn text_that_only_resembles_a_call_does_not_run() {
    let call = format!("<tool_call>{JSON_CALL}</tool_call>");
    let contents = [
        format!("I could send {call} but I will not."),
        format!("The notation is:\n```\n{call}\n```"),
        format!("The notation is:\n```\n{call}"),
        format!("Write `{call}"),
        format!("<think>{call}"),
        format!("{call}</think>No."),
        format!("The file holds {JSON_CALL}"),
        call.replace("bash", "python"),
        call.replace("}}", "}"),
        XML_CALL.replace("</function>", ""),
    ];
    for content in contents {
        assert_eq!(extract_commands(Api::Chat, &content).0, [""; 0], "{content}");
    }
    let folder = Folder::new();
    let truncated = say(&call.replace(": one", "touch ran")).cut();
    Server::new(Api::Chat, [truncated, submit("done")]).drive(&folder, &[]).ended("Submitted");
    assert!(!folder.has("work/ran"));
}

#[test]
fn a_fenced_command_is_found_after_reasoning_under_any_shell_label_and_indentation() {
    let cases = [
        ("<think>\n```bash\n: draft\n```\nNo.</think>```bash\n: final\n```", Some(": final")),
        ("```bash\n: draft\n```\n</think>\n```bash\n: final\n```", Some(": final")),
        ("<think>\n```bash\n: draft\n```\n</think>\nDone.", None),
        ("<think>\n```bash\n: draft\n```", None),
        ("```bash\n: '<think>' '</think>'\n```", Some(": '<think>' '</think>'")),
        ("```sh\n: a\n```", Some(": a")),
        ("```Shell\n: a\n```", Some(": a")),
        ("1. Write:\n   ```bash\n   : <<'E'\n     x\n\n   E\n   ```", Some(": <<'E'\n  x\n\nE")),
        ("````markdown\n```bash\n: quoted\n```\n````\n```bash\n: final\n```", Some(": final")),
        ("```bash\n: a\n```\"\nProse.\n```python\nx\n```", None),
    ];
    for (content, expected) in cases {
        assert_eq!(extract_commands(Api::Text, content).0, expected.as_slice(), "{content}");
    }
}

#[test]
fn several_fenced_commands_are_counted_and_none_runs() {
    let cases = [
        ("```bash\n: a\n```\nOr:\n```sh\n: b\n```\n```bash\n: c\n```", "3 command blocks"),
        ("\"So.\n```bash\n: old\n```\"\nProse.\n```bash\n: new\n```", "2 command blocks"),
    ];
    for (content, expected) in cases {
        let (commands, feedback) = extract_commands(Api::Text, content);
        assert_eq!(commands, [""; 0]);
        assert_has(&feedback, expected);
    }
}

#[test]
fn calls_in_later_choices_run_unless_the_choices_are_alternatives() {
    let render = |text: &str, calls: Vec<Call>| {
        Turn { text: text.into(), calls, ..Turn::default() }.render(Api::Chat, "")
    };
    let mut response = render("Looking.", Vec::new());
    for command in ["echo 1 >> log", "echo 2 >> log"] {
        let choice = render("", vec![Call::bash(command)])["choices"][0].take();
        response["choices"].as_array_mut().unwrap().push(choice);
    }
    let mut truncated = response.clone();
    truncated["choices"][2]["finish_reason"] = json!("length");
    let cases = [
        (&response, &[][..], "1\n2\n"),
        (&response, &["--param", "n=3"], ""),
        (&truncated, &[], ""),
    ];
    for (response, flags, expected) in cases {
        let folder = Folder::new();
        folder.write("work/log", "");
        let run =
            Server::new(Api::Chat, [body(response.clone()), submit("done")]).drive(&folder, flags);
        assert_eq!(run.ended("Submitted").all("reply")[0]["text"], "Looking.");
        assert_eq!(folder.read("work/log"), expected);
    }
}
