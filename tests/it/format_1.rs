//! What users stored with a released build opens whole. `tests/format-1/` holds the samples.

use crate::bench_support::*;
use crate::server::{Api, Server, submit};
use crate::support::*;
use serde_json::json;

fn copy_samples() -> Site {
    let site = Site::new(Place::Host);
    site.sh(&format!("cp -R {}/. .", quote(&project("tests/format-1"))));
    site
}

#[test]
fn an_old_record_is_shown_in_every_format() {
    let site = copy_samples();
    let show = |format: &str| run(&mut site.bench(&format!("show record.jsonl --format {format}")));
    let transcript = show("text").stdout;
    for expected in ["Count the herons.", "  | 100\n", "No call here.", "The check failed."] {
        assert_has(&transcript, expected);
    }
    assert_has(&transcript, "Not ended (steps: 4, cost: $0.0001)");
    assert_eq!(show("mini").result["info"]["model_stats"]["api_calls"], 4);
    assert_eq!(show("atif").result["final_metrics"]["total_prompt_tokens"], 40);
}

#[test]
fn an_old_interrupted_record_resumes_with_its_elision_and_its_rejection() {
    let site = copy_samples();
    let old_record = site.read("record.jsonl");
    let server = Server::new(Api::Chat, [submit("done")]);
    let flags = ["--resume", &site.path("record.jsonl"), "--verify", "true", "--price", "1,2"];
    let resumed = run(server.agent(&site.folder).args(flags)).ended("Submitted");
    assert_eq!([&resumed.result["steps"], &resumed.result["cuts"]], [5, 1]);
    assert!(site.read("record.jsonl").starts_with(&old_record));
    let inputs = server.last().told();
    assert_has(&inputs[1], "left out");
    assert_has(&inputs[3], "The check failed.");
    assert_has(&inputs[4], "interrupted");
    // The provider's own call ids go back as they were stored.
    assert_has(server.last().text(), "cc5339d33");
}

#[test]
fn an_old_output_directory_is_reported_and_goes_on_with_its_verdicts() {
    let site = copy_samples();
    let get_outcomes =
        || run(&mut site.bench("report out --json")).result["runs"][0]["outcomes"].clone();
    let mut expected =
        json!({"resolved": 1, "unresolved": 1, "ungraded": 0, "error": 0, "not_run": 1});
    assert_eq!(get_outcomes(), expected);
    exits(0, &mut site.bench("report out --html page.html"));
    assert_has(&site.read("page.html"), "echo worse >state");

    let server = solver();
    let mut bench =
        site.bench("run tasks -m hosted_vllm/scripted -o out -- --price 1,2 --verify true");
    exits(0, bench.env("HOSTED_VLLM_API_BASE", server.url()));
    assert_eq!((server.count(), step_of(&server.last())), (1, 1));
    expected["resolved"] = json!(2);
    expected["not_run"] = json!(0);
    assert_eq!(get_outcomes(), expected);
    assert_eq!(site.result("interrupted")["resumed"], true);
    assert_eq!(site.predicted("out"), ["interrupted", "resolved", "unresolved"]);
}
