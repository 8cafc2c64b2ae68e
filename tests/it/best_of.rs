//! `bashloop-bench best-of`.

use crate::bench_support::*;
use crate::server::{self, Api, Server};
use crate::support::*;
use serde_json::{Value, json};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

everywhere!(the_check_runs_in_a_fresh_patched_workspace);

/// Runs one repeat of the only task for each of `commands`, into `out/`.
fn run_repeats(site: &Site, tasks: &str, commands: &'static [&'static str]) {
    let repeat_index = AtomicUsize::new(0);
    let server = Server::with(Api::Chat, move |request| match step_of(request) {
        0 => server::bash(commands[repeat_index.fetch_add(1, Ordering::Relaxed)]),
        _ => server::submit("done"),
    });
    let arguments = format!("{tasks} --repeat {}", commands.len());
    exits(0, site.served(&arguments, &server).args(["--price", "1000,1000"]));
}

fn build_best_of(site: &Site, arguments: &str, check: &str) -> Command {
    let mut command = site.bench(&format!("best-of {arguments}"));
    command.args(["--check", check]);
    command
}

/// Returns the number of the repeat that `check` selects for the task `t`.
fn select_repeat(site: &Site, output_directory: &str, check: &str) -> Value {
    exits(0, &mut build_best_of(site, &format!("out -o {output_directory}"), check));
    site.json(&format!("{output_directory}/t/selection.json"))["repeat"].clone()
}

fn the_check_runs_in_a_fresh_patched_workspace(site: &Site) {
    site.task("t");
    site.limits("t", json!({"setup": "echo built >artifact", "env": {"MODE": "strict"}}));
    run_repeats(site, "tasks --pass-env GIVEN=1", &["echo wrong >state", FIX]);
    let mut check = String::from(
        "set -ex; test ! -e marker; touch marker; test -e artifact; test ! -e ../.bashloop/tests
        test $BASHLOOP_TASK,$MODE,$GIVEN = t,strict,1; grep fixed state",
    );
    if site.place != Place::Host {
        for path in ["tasks/t/tests/test.sh", "out/t/result.json", "best/run.json"] {
            check += &format!("; test ! -e {}", quote(&site.path(path)));
        }
    }
    assert_has(&exits(2, &mut build_best_of(site, "out -o best", &check)), "--pass-env GIVEN");
    exits(0, &mut build_best_of(site, "out -o best --pass-env GIVEN=1", &check));
    assert_eq!(site.json("best/t/selection.json")["repeat"], 2);
    assert_has(&site.read("best/t/check-1.txt"), "grep fixed state");
    assert_eq!(site.read("best/t/patch.diff"), site.read("out/repeats/2/t/patch.diff"));
    assert_eq!(site.figure("best", "Resolved"), "100.0%");
}

#[test]
fn the_vote_prefers_a_pass_then_frequency_then_the_earliest_and_ignores_verdicts() {
    let site = Site::with(&["t"]);
    let commands = &["echo a >state", FIX, "echo b >state", "echo c >state", "echo b >state"];
    run_repeats(&site, "tasks", commands);
    assert_eq!(select_repeat(&site, "all", "true"), 3);
    assert_eq!(site.json("all/t/result.json")["resolved"], false);
    assert!(site.has("all/t/check-3.txt") && !site.has("all/t/check-5.txt"));
    assert_eq!(select_repeat(&site, "tie", "grep -x -e c -e fixed state"), 2);
    assert_eq!(select_repeat(&site, "one", "grep -x c state"), 4);
    let messages = exits(0, &mut build_best_of(&site, "out -o none", "no-such-program"));
    assert_has(&messages, "no patch passed the check: 1");
    assert_eq!(site.json("none/t/selection.json")["repeat"], 3);
}

#[test]
fn the_output_is_a_run_with_the_usage_of_all_repeats() {
    let site = Site::with(&["t"]);
    run_repeats(&site, "tasks --name plain", &["true", FIX, "true"]);
    exits(0, &mut build_best_of(&site, "out -o best --name top", "grep fixed state # hunter2"));
    let (single, total) = (site.result("t"), site.json("best/t/result.json"));
    assert_eq!(total["steps"], 6);
    for pointer in ["/cost", "/tokens/input", "/tokens/output"] {
        let get_number = |result: &Value| result.pointer(pointer).unwrap().as_f64().unwrap();
        assert!(get_number(&single) > 0.0);
        assert!((get_number(&total) - 3.0 * get_number(&single)).abs() < 1e-9, "{pointer}");
    }
    assert_has(site.json("best/preds.json")["t"]["model_patch"].as_str().unwrap(), "+fixed");
    assert_eq!(site.read("best/t/record.jsonl"), site.read("out/repeats/2/t/record.jsonl"));
    assert_lacks(&site.read("best/run.json"), "hunter2");
    assert_eq!(site.json("best/run.json")["name"], "top");
    let report = run(&mut site.bench("report out best --json")).result;
    assert_eq!(report["differences"], json!(["best_of", "best_of_check"]));
    assert_eq!(report["runs"][1]["repeats"], 1);
    exits(0, &mut site.bench("grade best"));
    assert_eq!(site.json("best/t/result.json"), total);
}

#[test]
fn rows_are_checked_in_their_image_and_left_for_the_grader() {
    let site = Site::new(Place::Host);
    site.rows(&[row("t", json!({}))]);
    run_repeats(&site, "rows.jsonl", &["echo a >state", FIX]);
    let messages = exits(0, &mut build_best_of(&site, "out -o best", "grep fixed state"));
    assert_has(&messages, "Next: bashloop-bench grade");
    assert_has(site.json("best/preds.json")["t"]["model_patch"].as_str().unwrap(), "+fixed");
}

#[test]
fn a_timeout_or_a_patch_that_does_not_apply_fails_the_check() {
    let site = Site::with(&["t"]);
    run_repeats(&site, "tasks", &["true", "echo a >state", FIX]);
    site.write("out/t/patch.diff", "not a patch\n");
    exits(0, &mut build_best_of(&site, "out -o best --timeout 2", "grep fixed state || sleep 600"));
    assert_eq!(site.json("best/t/selection.json")["repeat"], 3);
    assert_has(&site.read("best/t/check-1.txt"), "does not apply");
}

#[test]
fn the_same_command_continues_and_follows_a_changed_run() {
    let site = Site::with(&["t"]);
    run_repeats(&site, "tasks", &["true", FIX]);
    let check = format!("echo >>{}; grep fixed state", quote(&site.path("calls")));
    let result = site.read("out/repeats/2/t/result.json");
    site.sh("rm out/repeats/2/t/result.json");
    let messages = exits(1, &mut build_best_of(&site, "out -o best", &check));
    assert_has(&messages, "repeat 2 has not finished");
    assert_eq!(site.figure("best", "error"), "1");

    site.write("out/repeats/2/t/result.json", result);
    for _ in 0..2 {
        assert_eq!(select_repeat(&site, "best", &check), 2);
        assert_eq!(site.read("calls").len(), 2);
    }
    site.sh("cp out/repeats/2/t/patch.diff out/t");
    assert_eq!(select_repeat(&site, "best", &check), 1);

    site.sh("rm -r out/t");
    exits(1, &mut build_best_of(&site, "out -o best", &check));
    assert!(site.has("best/t/record.jsonl"));
}

#[test]
fn another_timeout_or_isolation_runs_the_check_again() {
    let site = Site::with(&["t"]);
    run_repeats(&site, "tasks", &["true", FIX]);
    let check = r#"[ -n "$TOOL" ] && grep fixed state && sleep 2"#;
    for (flags, expected_repeat) in
        [("", 1), ("--pass-env TOOL=1", 2), ("--pass-env TOOL=1 --timeout 1", 1)]
    {
        exits(0, &mut build_best_of(&site, &format!("out -o best {flags}"), check));
        assert_eq!(site.json("best/t/selection.json")["repeat"], expected_repeat, "{flags}");
    }
}

#[test]
fn the_page_of_the_output_skips_the_template_in_titles() {
    let site = Site::with(&["t"]);
    site.write("tasks/t/problem.md", "Fix the state.\n");
    site.write("template.md", "Read this first.\n{task}\n");
    run_repeats(&site, "tasks --task-template template.md", &["true", FIX]);
    select_repeat(&site, "best", "true");
    exits(0, &mut site.bench("report best --html page.html"));
    assert_has(&site.read("page.html"), r#""titles":{"t":"Fix the state."}"#);
}

#[test]
fn bad_input_is_named_and_nothing_is_overwritten() {
    let site = Site::with(&["t"]);
    run_repeats(&site, "tasks", &["true", FIX]);
    select_repeat(&site, "best", "true");
    site.write("notes/t/todo", "keep");
    site.sh("cp -r out other");
    for (arguments, check, cause) in [
        ("absent -o new", "true", "absent/run.json"),
        ("best -o new", "true", "one repeat"),
        ("out -o new", " ", "blank"),
        ("out -o out", "true", "outside"),
        ("out -o tasks/new", "true", "outside"),
        ("out -o notes", "true", "not empty"),
        ("out -o other", "true", "another best_of"),
        ("out -o best", "false", "another best_of_check"),
    ] {
        assert_has(&exits(2, &mut build_best_of(&site, arguments, check)), cause);
    }
    assert_eq!(site.read("notes/t/todo"), "keep");
    assert_eq!(site.read("other/run.json"), site.read("out/run.json"));
    site.sh("mv tasks moved");
    exits(0, &mut build_best_of(&site, "out moved -o best", "true"));
    site.write("moved/t/repo/state", "changed\n");
    assert_has(&exits(2, &mut build_best_of(&site, "out moved -o new", "true")), "has changed");
    assert!(!site.has("new"));
}
