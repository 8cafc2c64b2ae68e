//! A full context window (M10, M11).

use crate::server::{Api, Reply, Request, Server, TASK, bash, body, error, submit, text};
use crate::support::{Folder, assert_has, run};
use serde_json::json;

/// `count` replies that each print `bytes` of words and then `end-N`, and a submit.
fn chatter(count: usize, bytes: usize) -> Vec<Reply> {
    let step = |n| bash(&format!("yes ab | head -c {bytes} | tr '\\n' ' '; echo end-$(({n}))"));
    (0..count).map(step).chain([submit("done")]).map(Reply::thinking).collect()
}

fn shows(request: &Request, step: usize) -> bool {
    request.told().iter().any(|told| told.contains(&format!("end-{step}\n")))
}

#[test]
fn m10_a_history_of_ten_windows_finishes_with_the_task_in_every_request() {
    const WINDOW: usize = 60_000;
    for api in Api::ALL {
        let server = Server::new(api, chatter(64, 9600)).window(WINDOW);
        let run = server.drive(&Folder::new(), &[]).ended("Submitted");
        assert!(server.requests().iter().all(|request| request.told()[0] == TASK));
        for step in 0..64 {
            assert!(run.output(step).len() > 9600);
            assert!(run.output(step).ends_with(&format!("end-{step}\n")));
        }
        assert!((0..64).map(|step| run.output(step).len()).sum::<usize>() > 10 * WINDOW);
        assert_eq!(run.result["cuts"], run.all("cut").len());
        assert_eq!(run.result["steps"], 65);
    }
}

#[test]
fn m10_one_large_cut_takes_the_oldest_outputs_and_lets_the_cache_recover() {
    for api in Api::ALL {
        let server = Server::new(api, chatter(13, 4000)).window(48_000);
        let run = server.drive(&Folder::new(), &[]).ended("Submitted");
        let requests = server.requests();
        let breaks = Vec::from_iter(requests.windows(2).filter(|pair| !pair[1].extends(&pair[0])));
        assert_eq!((breaks.len(), &run.result["cuts"]), (1, &json!(1)));
        let (before, after) = (&breaks[0][0], &breaks[0][1]);
        assert!(before.raw.len() > 48_000 && after.raw.len() < 32_000);
        assert!(shows(before, 0) && !shows(after, 0) && shows(after, 8));
        assert_has(&after.told()[1], "left out");
        assert_has(after.text(), "end-$((0))");
    }
}

#[test]
fn m10_a_cut_drops_the_reasoning_that_it_voids_and_no_other() {
    let cases = [
        (Api::Messages, "anthropic/claude-opus-5-5", true),
        (Api::Chat, "openrouter/anthropic/claude-opus-5.5", true),
        (Api::Chat, "deepseek/deepseek-v4-pro", false),
        (Api::Responses, "openai/gpt-6.2-sol", false),
    ];
    for (api, model, voided) in cases {
        let server = Server::new(api, chatter(13, 4000)).window(48_000);
        server.drive(&Folder::new(), &["-m", model]).ended("Submitted");
        let kept = server.last().text().matches("sealed-").count();
        assert!(if voided { (1..13).contains(&kept) } else { kept == 13 }, "{model}: {kept}");
    }
}

#[test]
fn m10_a_cut_lasts_through_a_resume() {
    for api in Api::ALL {
        let (server, folder) = (Server::new(api, chatter(13, 4000)).window(48_000), Folder::new());
        let first = server.drive(&folder, &["--step-limit", "13"]).ended("LimitsExceeded");
        let (before, resume) = (server.last(), ["--resume", text(&first.result["record"])]);
        let second = run(server.agent(&folder).args(resume)).ended("Submitted");
        assert_eq!([&first.result["cuts"], &second.result["cuts"]], [1, 1]);
        assert!(server.last().extends(&before));
    }
}

#[test]
fn m10_with_nothing_left_to_cut_the_run_ends() {
    for api in Api::ALL {
        let server = Server::new(api, []).window(100);
        let run = server.drive(&Folder::new(), &[]).ended("ContextWindowExceeded");
        assert_eq!((server.count(), &run.result["cuts"]), (1, &json!(0)));

        let wordy = bash("seq 500").saying(&"word ".repeat(2000));
        let server = Server::new(api, [bash("seq 500"), wordy]).window(10_000);
        let run =
            server.drive(&Folder::new(), &["--context", "elide"]).ended("ContextWindowExceeded");
        assert!(run.result["cuts"].as_u64() > Some(0));
    }
}

#[test]
fn m10_each_servers_way_to_say_it_is_understood() {
    let raw = json!({"error": {"code": 400, "message": "Provider returned error",
        "metadata": {"raw": "prompt is too long: 9 tokens > 8 maximum"}}});
    let replies = [
        error(400, "context_length_exceeded"),
        error(413, "request_too_large"),
        error(400, "input length and `max_tokens` exceed context limit"),
        error(500, "the request exceeds the available context size, try increasing it"),
        error(400, "The input token count exceeds the maximum number of tokens allowed"),
        error(400, "litellm.ContextWindowExceededError"),
        error(400, "This model's maximum prompt length is 8"),
        error(400, "Please reduce the length of the messages or completion."),
        body(raw),
    ];
    for full in replies {
        let server = Server::new(Api::Chat, [bash("seq 500"), full, submit("done")]);
        assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"], 1);
    }
}

#[test]
fn m10_a_reply_that_only_talks_about_the_window_cuts_nothing() {
    let talk = bash("seq 500").saying("The log says: prompt is too long, maximum context length.");
    let server = Server::new(Api::Chat, [talk.clone(), talk, submit("done")]);
    assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"], 0);
}

#[test]
fn m10_a_reply_that_runs_into_the_end_of_the_window_is_charged_and_brings_a_cut() {
    let usage = json!({"input_tokens": 5, "output_tokens": 5});
    let full =
        json!({"content": [], "stop_reason": "model_context_window_exceeded", "usage": usage});
    let server = Server::new(Api::Messages, [bash("seq 500"), body(full), submit("done")]);
    let run = server.drive(&Folder::new(), &[]).ended("Submitted");
    assert_eq!([&run.result["cuts"], &run.result["tokens"]["input"]], [1, 2005]);
    assert_has(&server.last().told()[1], "left out");
}

#[test]
fn m10_a_broken_reply_that_talks_about_the_window_is_only_retried() {
    let start = r#"{"choices": [{"message": {"content": "The prompt is too long, and"#;
    let broken = Reply::Http(200, String::new(), start.into());
    let server = Server::new(Api::Chat, [bash("seq 500"), broken, submit("done")]);
    assert_eq!(server.drive(&Folder::new(), &[]).ended("Submitted").result["cuts"], 0);
}
