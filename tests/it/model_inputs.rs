//! What the model is shown: a worked example, a limited output, and hints.

use crate::server::{Api, Reply, Server, TASK, bash, submit, text};
use crate::support::{Folder, MARKER, SUBMIT, assert_has, assert_lacks, run, wait_until};
use crate::terminal::Terminal;

/// Returns the path of a record whose first command would create the file `example-ran`.
fn record_example(api: Api, folder: &Folder) -> String {
    let script = [bash("touch example-ran; echo shown-9182736450").thinking(), submit("example")];
    let path = folder.path("example.jsonl");
    Server::new(api, script)
        .drive(&Folder::new(), &["-t", "An earlier task.", "-o", &path])
        .ended("Submitted");
    path
}

#[test]
fn an_example_precedes_the_task_and_is_neither_run_nor_counted() {
    for api in Api::ALL.into_iter().chain([Api::Ollama]) {
        let folder = Folder::new();
        let path = record_example(Api::Messages, &folder);
        let server = Server::new(api, [bash("true").thinking(), submit("done")]);
        let run =
            server.drive(&folder, &["--example", &path, "--step-limit", "2"]).ended("Submitted");
        assert_eq!([&run.result["steps"], &run.result["tokens"]["input"]], [2, 2000]);
        assert!(!folder.has("work/example-ran"));
        let requests = server.requests();
        assert_eq!(
            requests[0].told()[..2],
            ["An earlier task.", "Exit code 0\nshown-9182736450\n"]
        );
        assert!(requests[0].last_told().ends_with(TASK));
        assert!(requests[1].extends(&requests[0]));
    }
}

#[test]
fn a_resume_keeps_the_example_until_none_is_given() {
    let folder = Folder::new();
    let path = record_example(Api::Chat, &folder);
    let server = Server::new(Api::Chat, [bash("true"), bash("true"), submit("done")]);
    let mut agent = server.agent(&folder);
    let first = run(agent
        .args(["-t", TASK, "--example", &path, "--step-limit", "1"])
        .env("SOME_TOKEN", "shown-9182736450"));
    assert_lacks(server.last().text(), "shown-9182736450");
    std::fs::remove_file(path).unwrap();
    let resume = ["--resume", text(&first.result["record"])];
    run(server.agent(&folder).args(resume).args(["--step-limit", "2"])).ended("LimitsExceeded");
    assert!(server.last().extends(&server.requests()[0]));
    run(server.agent(&folder).args(resume).args(["--example", "none"])).ended("Submitted");
    assert_eq!(server.last().told()[0], TASK);
}

#[test]
fn an_example_without_a_task_is_wrong_usage() {
    let folder = Folder::new();
    let script = folder.script(&["ls"]);
    let run =
        Server::new(Api::Chat, []).drive(&folder, &["--example", script.trim_prefix("replay/")]);
    assert_eq!(run.code, Some(2));
    assert_has(&run.stderr, "must have a task");
}

#[test]
fn the_output_limit_keeps_half_from_each_end() {
    let folder = Folder::new();
    for (limit, byte_count) in [(10, 26), (100_000, 1_000_000)] {
        let command =
            format!("printf A; head -c {} /dev/zero | tr '\\0' x; printf Z", byte_count - 2);
        let run =
            run(folder.replay(&[&command, SUBMIT]).args(["--output-limit", &limit.to_string()]));
        let filler = "x".repeat(limit / 2 - 1);
        let expected =
            format!("A{filler}\n[... {} bytes left out ...]\n{filler}Z", byte_count - limit);
        assert_eq!(run.output(0), expected);
    }
}

#[test]
fn whitespace_around_the_marker_is_ignored() {
    for prefix in ["echo; echo ", "printf ' \\t\\r\\n'; echo ' '"] {
        let command = format!("{prefix}{MARKER}' '; echo answer");
        let run = run(&mut Folder::new().replay(&[&command])).ended("Submitted");
        assert_eq!(run.result["submission"], "answer\n");
    }
}

#[test]
fn a_misplaced_marker_and_a_timeout_get_their_cause_and_remedy() {
    let cases = [
        (format!("echo ok && {SUBMIT}"), Some("on its own")),
        (format!("{SUBMIT}; false"), Some("exit code 0")),
        ("sleep 600".into(), Some("may run for 2s. Do less")),
        ("cat marker".into(), None),
    ];
    for (command, expected) in cases {
        let folder = Folder::new();
        folder.write("work/marker", format!("Some text.\n{MARKER}\n"));
        let timeout = if command.starts_with("sleep") { "2" } else { "600" };
        let run = run(folder.replay(&[&command]).args(["--timeout", timeout]));
        assert_eq!(run.all("note").len(), usize::from(expected.is_some()));
        if let Some(expected) = expected {
            assert_has(text(&run.all("note")[0]["text"]), expected);
        }
    }
}

#[test]
fn a_slow_reply_shows_its_elapsed_time_on_a_terminal() {
    let server = Server::new(Api::Chat, [Reply::Stall(Vec::new())]);
    let folder = Folder::new();
    let flags = format!("-y -t Go --base-url {}", server.url());
    let mut terminal = Terminal::open(&folder, "hosted_vllm/scripted", &flags, &[]);
    wait_until("the time is shown twice", || terminal.screen().matches(" s\r").count() >= 2);
    terminal.press("\x03");
    terminal.finish(130);
}
