//! `--context`, and the summaries that follow when elision is not enough.

use crate::server::{Api, Reply, Request, Server, TASK, bash, error, say, submit, text};
use crate::support::{Folder, assert_has, assert_lacks, entries, run, start, wait_until};
use serde_json::json;

const STEP_COUNT: usize = 20;
const WINDOW_BYTES: usize = 12_000;

/// The model's own text fills the window. `summarize` gets the number of each summary request.
fn start_verbose_server(api: Api, summarize: impl Fn(usize) -> Reply + Send + 'static) -> Server {
    let mut step_index = 0;
    let mut summary_count = 0;
    let script = move |request: &Request| {
        if request.is_for_summary() {
            summary_count += 1;
            return summarize(summary_count);
        }
        step_index += 1;
        if step_index > STEP_COUNT {
            return submit("done");
        }
        let text = format!("thought-{step_index}. {}", "word ".repeat(300));
        bash(&format!("echo fact-$(({step_index} + 100)); seq 60")).saying(&text).thinking()
    };
    Server::with(api, script).window(WINDOW_BYTES)
}

fn write_summary(number: usize) -> Reply {
    say(&format!("<think>Private.</think>Summary number {number}.\n```bash\ntouch ran\n```"))
}

#[test]
fn summaries_follow_elision_and_are_recorded_charged_and_counted() {
    for api in Api::ALL.into_iter().chain([Api::Ollama, Api::OllamaText]) {
        let server = start_verbose_server(api, write_summary);
        let folder = Folder::new();
        let run = server.drive(&folder, &["--price", "10,0"]).ended("Submitted");
        let summary_count = run.all("summary").len();
        assert!(summary_count > 1);
        assert_eq!(
            [&run.result["summaries"], &run.result["steps"]],
            [summary_count, STEP_COUNT + 1]
        );
        let request_count = summary_count + STEP_COUNT + 1;
        assert_eq!(run.result["tokens"]["input"], 1000 * request_count);
        assert!((run.result["cost"].as_f64().unwrap() - 0.01 * request_count as f64).abs() < 1e-9);
        let find_index =
            |entry_type: &str| run.entries.iter().position(|it| it["type"] == entry_type).unwrap();
        assert!(find_index("cut") < find_index("summary"));
        assert!(!folder.has("work/ran"));

        let requests = server.requests();
        assert!(requests.iter().all(|request| request.told()[0].contains(TASK)));
        let summary_requests: Vec<&Request> =
            requests.iter().filter(|it| it.is_for_summary()).collect();
        assert_has(summary_requests[0].text(), "fact-101");
        assert_has(
            summary_requests.last().unwrap().text(),
            &format!("Summary number {}.", summary_count - 1),
        );
        let last_request = server.last();
        assert_has(
            last_request.text(),
            &format!("Summary number {summary_count}.\\n```bash\\ntouch ran"),
        );
        assert_has(last_request.text(), "thought-20.");
        for absent in ["Summary number 1.", "thought-1.", "Private."] {
            assert_lacks(last_request.text(), absent);
        }
    }
}

#[test]
fn elide_requests_no_summary_and_full_elides_nothing() {
    for (strategy, expects_elision) in [("elide", true), ("full", false)] {
        let server = start_verbose_server(Api::Chat, write_summary);
        let run =
            server.drive(&Folder::new(), &["--context", strategy]).ended("ContextWindowExceeded");
        assert_eq!(
            (run.result["cuts"] != 0, &run.result["summaries"]),
            (expects_elision, &json!(0))
        );
    }
}

#[test]
fn a_run_that_was_killed_after_a_summary_resumes_with_the_same_request() {
    for api in Api::ALL {
        let mut replies = (0..).map(|_| bash("true").saying(&"word ".repeat(600)));
        let script = move |request: &Request| match request.is_for_summary() {
            true => say("The notes."),
            false if request.text().contains("The notes.") => Reply::Stall(Vec::new()),
            false => replies.next().unwrap(),
        };
        let server = Server::with(api, script).window(WINDOW_BYTES);
        let folder = Folder::new();
        let path = folder.path("record");
        let agent = start(server.agent(&folder).args(["-t", TASK, "-o", &path]));
        wait_until("the summary is sent", || {
            server.requests().iter().any(|it| it.text().contains("The notes."))
        });
        drop(agent);
        assert_eq!(entries(&path).last().unwrap()["type"], "summary");

        let next_server = Server::new(api, [submit("done")]);
        let resumed = run(next_server.agent(&folder).args(["--resume", &path])).ended("Submitted");
        assert_eq!(next_server.last().text(), server.last().text());
        assert_eq!(resumed.result["summaries"], 1);
    }
}

#[test]
fn the_cost_of_a_summary_counts_against_the_limit() {
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 1, "cost": 5});
    let server = start_verbose_server(Api::Chat, move |_| say("Notes.").usage(usage.clone()));
    let run = server.drive(&Folder::new(), &["-m", "xai/grok-4.7"]).ended("LimitsExceeded");
    assert!(server.last().is_for_summary());
    assert_has(&run.stderr, "--cost-limit 11");
}

#[test]
fn an_empty_summary_keeps_the_one_before_and_an_oversized_request_is_shortened() {
    let server = start_verbose_server(Api::Chat, |number| match number {
        1 => error(400, "prompt is too long"),
        2 => say("The only notes."),
        _ => say(""),
    });
    let run = server.drive(&Folder::new(), &[]).ended("Submitted");
    assert!(run.all("summary").len() > 1);
    assert_has(server.last().text(), "The only notes.");
    let sizes: Vec<usize> =
        server.requests().iter().filter(|it| it.is_for_summary()).map(|it| it.raw.len()).collect();
    assert!(sizes[1] < sizes[0]);
}

#[test]
fn a_later_instruction_stays_verbatim_and_show_prints_the_summary() {
    let server = start_verbose_server(Api::Chat, write_summary);
    let folder = Folder::new();
    let first = server.drive(&folder, &["--step-limit", "1"]).ended("LimitsExceeded");
    let path = text(&first.result["record"]);
    run(server.agent(&folder).args(["--resume", path, "-t", "Spare the egrets."]))
        .ended("Submitted");
    assert_has(&server.last().told()[0], &format!("{TASK}\n\nSpare the egrets.\n\n"));
    let shown = run(folder.command(env!("CARGO_BIN_EXE_bashloop-bench")).args(["show", path]));
    assert_has(&shown.stdout, "Summary number 1.");
}
