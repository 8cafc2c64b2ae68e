//! `--assist`: what a small local model gets by default.

use crate::bench_support::{FIX, Site, exits};
use crate::server::{Api, Reply, Server, bash, body, say, submit};
use crate::support::*;
use serde_json::json;

/// The built-in example has three steps.
const EXAMPLE_MESSAGE_COUNT: usize = 6;

fn run_local_model(folder: &Folder, server: &Server, flags: &[&str]) -> Run {
    let model_flags = ["-m", "ollama/scripted", "--base-url", &server.url(), "-y", "--json"];
    run(folder.bashloop().args(model_flags).args(flags))
}

fn run_replies(folder: &Folder, replies: Vec<Reply>) -> (Run, Server) {
    let server = Server::new(Api::OllamaText, replies).accept_any_request();
    (run_local_model(folder, &server, &["-t", "Do it."]), server)
}

#[test]
fn test_a_local_model_gets_an_example_and_the_small_files_that_the_task_names() {
    let folder = Folder::new();
    let outside = folder.write("outside/private.txt", "is outside");
    for (name, content) in [("src/a.py", "is named"), ("b.py", "is unnamed"), (".env", "is hidden")]
    {
        folder.write(&format!("work/{name}"), content);
    }
    folder.write("work/large.txt", "is large ".repeat(500));
    folder.write("work/binary", "is binary\0");
    std::os::unix::fs::symlink(folder.path("outside"), folder.path("work/link")).unwrap();
    let task = format!(
        "See `./src/a.py`, .env, large.txt, binary, link/private.txt, ../outside/private.txt, {outside} and $(touch made)."
    );
    let server = Server::new(Api::OllamaText, [submit("done")]);
    let run = run_local_model(&folder, &server, &["-t", &task]).ended("Submitted");

    let request = server.last();
    assert_eq!(request.messages().len(), 2 + EXAMPLE_MESSAGE_COUNT);
    assert!(request.last_told().ends_with("names these files.\n\n==> src/a.py <==\nis named"));
    assert!(!folder.has("work/made"));
    assert_eq!(run.all("start")[0]["assisted"], true);
    assert!(run.all("start")[0]["example"].is_array());
    assert_eq!(run.all("reply").len(), 1);
}

#[test]
fn test_a_before_hook_can_refuse_the_preview() {
    let folder = Folder::new();
    folder.write("work/a.py", "is named");
    let server = Server::new(Api::OllamaText, [submit("done")]);
    run_local_model(&folder, &server, &["-t", "Fix a.py", "--before", "! grep a.py"])
        .ended("Submitted");
    assert_lacks(server.last().text(), "is named");
}

#[test]
fn test_assistance_is_off_by_flag_and_stays_off_at_a_resume() {
    for flags in [["--assist", "off"], ["--api", "chat"]] {
        let folder = Folder::new();
        folder.write("work/a.py", "is named");
        let server = Server::new(Api::Ollama, [submit("first"), submit("second")]);
        run_local_model(&folder, &server, &[&flags[..], &["-t", "Fix a.py"]].concat())
            .ended("Submitted");
        assert_eq!(server.last().messages().len(), 2);
        run_local_model(&folder, &server, &["-c", "-t", "Fix a.py again"]).ended("Submitted");
        assert!(server.last().body["tools"].is_array());
        assert_lacks(server.last().text(), "is named");
    }
}

#[test]
fn test_only_the_first_block_runs_even_if_the_rest_is_truncated() {
    let folder = Folder::new();
    let text = "<think>\n```bash\ntouch draft\n```\n</think>Go.\n```bash\ntouch first\n```\n\
        It printed ok.\n```bash\ntouch second\n```\n```bash\ntouch thi";
    let (run, server) = run_replies(&folder, vec![say(text).cut(), submit("done")]);
    run.ended("Submitted");
    assert!(folder.has("work/first") && !folder.has("work/second") && !folder.has("work/draft"));
    assert_lacks(server.last().text(), "It printed ok");
}

#[test]
fn test_a_fence_inside_a_here_document_does_not_end_the_command() {
    let folder = Folder::new();
    let command = "cat >notes.md <<EOF\n```\ncode\n```\nEOF";
    let replies = [
        format!("```bash\n{command}\n```"),
        format!("````bash\n{}\n````", command.replace("notes.md <<EOF", "b.md <<'EOF'")),
    ];
    let (run, _) = run_replies(&folder, vec![say(&replies[0]), say(&replies[1]), submit("done")]);
    run.ended("Submitted");
    assert!(!folder.has("work/notes.md"));
    assert_eq!(folder.read("work/b.md"), "```\ncode\n```\n");
}

#[test]
fn test_a_block_that_lacks_its_delimiter_still_ends_before_the_next_block() {
    let text = "```bash\ncat <<EOF\nfirst\n```\nNo, rather:\n```bash\ncat <<EOF\nsec";
    let (run, _) = run_replies(&Folder::new(), vec![say(text).cut(), submit("done")]);
    let run = run.ended("Submitted");
    assert_has(run.told(0), "delimited by end-of-file");
    assert_lacks(run.told(0), "rather");
}

#[test]
fn test_a_tool_call_runs_though_no_tool_was_offered() {
    let folder = Folder::new();
    let call = json!({"function": {"name": "bash", "arguments": {"command": "touch native"}}});
    let native = body(
        json!({"message": {"content": "", "tool_calls": [call]}, "done": true, "prompt_eval_count": 9}),
    );
    let leaked = say("<function=bash><parameter=command>touch leaked</parameter></function>");
    let (run, server) = run_replies(&folder, vec![native, leaked, submit("done")]);
    run.ended("Submitted");
    assert!(folder.has("work/native") && folder.has("work/leaked"));
    assert_has(server.last().text(), r"```bash\ntouch native\n```");
}

#[test]
fn test_repetitions_get_feedback_and_then_stop_the_run() {
    let replies = (0..5).map(|index| bash(&format!("echo {index} >attempt; echo same; false")));
    let (run, server) = run_replies(&Folder::new(), replies.collect());
    assert_eq!(run.ended("NoProgress").code, Some(3));
    let requests = server.requests();
    assert_lacks(&requests[1].last_told(), "same result before");
    assert_has(&requests[2].last_told(), "same result before");
}

#[test]
fn test_different_failures_and_searches_that_find_nothing_are_progress() {
    let failures = (0..5).map(|index| bash(&format!("echo {index}; false")));
    let searches = (0..5).map(|index| bash(&format!("grep {index} /dev/null")));
    let replies = failures.chain(searches).chain([submit("done")]).collect();
    let (run, server) = run_replies(&Folder::new(), replies);
    run.ended("Submitted");
    assert_lacks(server.last().text(), "same result before");
}

#[test]
fn test_the_report_lists_assistance_among_the_differences() {
    let site = Site::with(&["a"]);
    for (name, api, flag) in [("on", Api::OllamaText, ""), ("off", Api::Ollama, "--assist off")] {
        let server = Server::new(api, [bash(FIX), submit("done")]);
        let words =
            format!("run tasks -m ollama/scripted -o {name} -- --base-url {} {flag}", server.url());
        exits(0, &mut site.bench(&words));
    }
    let report = run(&mut site.bench("report on off")).stdout;
    assert_has(&report, "assisted: true");
    assert_has(&report, "assisted: false");
}
