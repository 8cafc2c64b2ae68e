//! `bashloop-bench report`, on made-up output folders. `tests/test_statistics.py` checks its formulas.

use crate::support::{Folder, Run, assert_has, assert_lacks, run};
use serde_json::{Value, json};

const BENCH: &str = env!("CARGO_BIN_EXE_bashloop-bench");
const EMPTY_PATCH: &str = "cbf29ce484222325";

pub fn changed(mut base: Value, changes: Value) -> String {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base.to_string()
}

fn settings(folder: &Folder, dir: &str, changes: Value) {
    let base = json!({"format": 1, "model": "a/b", "agent": null, "agent_flags": [], "prompt": "p1",
        "dataset": "set", "dataset_checksum": "d1", "replayed": false, "source": "set"});
    folder.write(&format!("work/{dir}/run.json"), changed(base, changes));
}

fn trial(folder: &Folder, path: &str, changes: Value) {
    let base = json!({"exit_status": "Submitted", "steps": 4, "cost": 0.5, "seconds": 10,
        "tokens": {"input": 100, "cached": 75, "output": 9}, "graded_patch": EMPTY_PATCH});
    folder.write(&format!("work/{path}/problem.md"), "Fix it.");
    folder.write(&format!("work/{path}/patch.diff"), "");
    folder.write(&format!("work/{path}/result.json"), changed(base, changes));
}

/// Tasks t0, t1 and so on: resolved (`+`), unresolved (`-`), ungraded (`?`), an error (`!`), not run
/// (`.`) or absent (a space).
fn tasks(folder: &Folder, dir: &str, marks: &str) {
    for (number, mark) in marks.chars().enumerate() {
        let path = format!("{dir}/t{number}");
        match mark {
            '+' | '-' => trial(folder, &path, json!({"resolved": mark == '+'})),
            '?' => trial(folder, &path, json!({})),
            '!' => trial(folder, &path, json!({"exit_status": "Error", "cost": null})),
            '.' => drop(folder.write(&format!("work/{path}/problem.md"), "Fix it.")),
            _ => {}
        }
    }
}

fn runs(all: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (dir, marks) in all {
        settings(&folder, dir, json!({}));
        tasks(&folder, dir, marks);
    }
    folder
}

pub fn report(folder: &Folder, arguments: &str) -> Run {
    run(folder.command(BENCH).arg("report").args(arguments.split_whitespace()))
}

/// The text with its spacing and wrapping taken out.
pub fn words(folder: &Folder, arguments: &str) -> String {
    Vec::from_iter(report(folder, arguments).stdout.split_whitespace()).join(" ")
}

#[test]
fn the_published_example() {
    let folder = runs(&[("a", &("+".repeat(371) + &"-".repeat(129)))]);
    let shown = words(&folder, "a");
    assert_has(&shown, "Tasks 500 Resolved 74.2% 95% interval 70.2%-77.8%");
    assert_has(&shown, "Cost $250.00 per task $0.50 per resolved task $0.67");
    assert_has(&shown, "from the cache 75.0%");
    assert_has(&shown, "model: a/b agent: bashloop agent flags: none prompt: p1");
    assert_has(&shown, "dataset checksum: d1");
    assert_lacks(&shown, "Cautions");
}

#[test]
fn tasks_with_no_verdict_are_counted_apart_and_stay_in_the_denominator() {
    let folder = runs(&[("a", "++-?!.+")]);
    folder.write("work/a/t6/patch.diff", "changed after grading");
    let changes =
        json!({"resolved": true, "exit_status": "LimitsExceeded", "flagged": ["test.py"]});
    trial(&folder, "a/t7", changes);
    let shown = words(&folder, "a");
    assert_has(&shown, "Tasks 8 Resolved 37.5%");
    assert_has(&shown, "and submitted 25.0%");
    assert_has(&shown, "resolved 3 unresolved 1 ungraded 2 error 1 not run 1");
    assert_has(&shown, "Stop reasons LimitsExceeded 1 Submitted 5 Flagged tasks 1");
    assert_has(&shown, "lower bounds");
    assert_has(&shown, "configuration in: t7");
    assert_lacks(&shown, "outage");
    trial(&folder, "a/t8", json!({"resolved": false, "exit_status": "AgentFailed"}));
    assert_has(&words(&folder, "a"), "Rule out an outage");
}

#[test]
fn unknown_is_never_zero() {
    let folder = runs(&[("other", "+"), ("uncounted", "+"), ("waiting", "..")]);
    trial(&folder, "other/t1", json!({"steps": null, "cost": null, "tokens": null}));
    trial(
        &folder,
        "uncounted/t1",
        json!({"tokens": {"input": null, "cached": null, "output": null}}),
    );
    let shown = words(&folder, "other uncounted waiting");
    assert_has(&shown, "Resolved 50.0% 50.0% unknown");
    assert_has(&shown, "Cost unknown $1.00 unknown");
    assert_has(&shown, "steps unknown 4.0 unknown");
    assert_has(&shown, "input tokens unknown unknown unknown");
    assert_has(&shown, "nothing to test");
}

#[test]
fn shards_merge_and_other_folders_do_not() {
    let folder = runs(&[("a", "+-"), ("b", "  ++"), ("again", "--"), ("c", "    +")]);
    settings(&folder, "b", json!({"dataset": "elsewhere", "source": "elsewhere"}));
    settings(&folder, "c", json!({"model": "a/c"}));
    let all = report(&folder, "a again b c --json").result;
    let folders = all["runs"].as_array().unwrap().iter().map(|run| run["folders"].clone());
    assert_eq!(Value::from_iter(folders), json!([["a", "b"], ["again"], ["c"]]));
    assert_eq!(all["runs"][0]["resolved"]["rate"], 0.75);
    assert_eq!(all["differences"], json!(["model"]));
}

#[test]
fn a_comparison_says_what_it_leaves_out() {
    let folder = runs(&[("a", "------+++++"), ("b", "+++++++!?. +")]);
    let shown = words(&folder, "a b");
    assert_has(&shown, "Run 2 did better, and chance is unlikely (exact McNemar test, p = 0.031)");
    assert_has(&shown, "paired: 7. Left out: 3 with no verdict in a run, 2 that only one run has");
    assert_has(&shown, "only by run 2 (6): t0, t1, t2, t3, t4 and 1 more.");
    assert_has(&shown, "Difference: +85.7 percentage points (95% interval +23.1 to +100.0)");
    assert_has(&shown, "80% of the time takes about 9 tasks");
    assert_has(&words(&folder, "a a"), "+0.0 percentage points (95% interval -21.3 to +21.3)");
    assert_lacks(&words(&folder, "a a"), "To detect");
    assert_has(&words(&folder, "b a"), "Run 2 did worse");
    assert_has(&words(&folder, "a a"), "could be chance (exact McNemar test, p = 1.000)");
}

#[test]
fn repeats_are_compared_in_equal_numbers() {
    let folder = runs(&[("a", "+---"), ("b", "+---")]);
    tasks(&folder, "b/repeats/2", "+++");
    let shown = words(&folder, "a b");
    assert_has(&shown, "Tasks 4 4 Resolved (pass@1) 25.0% 50.0%");
    assert_has(&shown, "Repeats (k) 1 2 Ever resolved (pass@k) 25.0% 75.0%");
    assert_has(&shown, "not run 0 1");
    assert_has(&shown, "only by run 2 (0)");
    assert_has(&shown, "the first that both runs have");
}

#[test]
fn many_runs_fit_a_terminal_and_show_what_sets_them_apart() {
    let all = "+".repeat(30);
    let folder = runs(&["a", "b", "c", "d", "e"].map(|dir| (dir, all.as_str())));
    tasks(&folder, "b", &"-".repeat(30));
    settings(&folder, "b", json!({"agent_flags": ["--param", "make \u{1b}[2J"]}));
    settings(&folder, "e", json!({"replayed": true, "dataset_checksum": "d2"}));
    let printed = report(&folder, "a b c d e").stdout;
    assert!(printed.lines().all(|line| line.len() <= 80), "{printed}");
    assert_has(&printed, "Run 2: b\n  agent flags: --param 'make \\u{1b}[2J'\n");
    for expected in ["Run 5 against run 1", "Run 5 is a replay", "REPLAYED", "data sets differ"] {
        assert_has(&printed, expected);
    }
}

#[test]
fn bad_input_is_named() {
    let folder = runs(&[("a", "+"), ("empty", ""), ("damaged", "+")]);
    folder.write("work/damaged/t0/result.json", "{");
    for (arguments, cause) in [
        ("", "<DIR>..."),
        ("a absent", "absent/run.json"),
        ("empty", "holds no tasks"),
        ("a --html absent/page.html", "absent/page.html"),
    ] {
        let refused = report(&folder, arguments);
        assert_ne!(refused.code, Some(0));
        assert_has(&refused.stderr, cause);
    }
    let damaged = report(&folder, "damaged --json");
    assert_has(&damaged.stderr, "t0/result.json counts as not run");
    assert_eq!(damaged.result["runs"][0]["outcomes"]["not_run"], 1);
}

#[test]
fn a_name_labels_a_run_and_is_no_setting() {
    let folder = runs(&[("a", "+"), ("b", " +"), ("c", "  +"), ("runs/d", "---"), ("e", "+--")]);
    settings(&folder, "b", json!({"name": "first\nshard"}));
    settings(&folder, "c", json!({"name": "second shard"}));
    settings(&folder, "e", json!({"name": "long ".repeat(20)}));
    let json = report(&folder, "a b c runs/d/ e --json").result;
    assert_eq!(json["runs"][0]["folders"], json!(["a", "b", "c"]));
    assert_eq!(json["differences"], json!([]));
    let text = words(&folder, "a b c runs/d/ e");
    assert_has(&text, "Run 1: first shard (a, b, c) Run 2: runs/d/ Run 3");
    assert_has(&text, "Run 3 first shard d long long long long long... Tasks 3 3 3");
    assert_lacks(&text, "name:");
    assert!(report(&folder, "e e e").stdout.lines().all(|line| line.len() <= 80));
}

#[test]
fn csv_has_a_row_for_each_trial_and_keeps_text_as_text() {
    let folder = runs(&[("a", "+."), ("b", "")]);
    tasks(&folder, "a/repeats/2", "-");
    settings(&folder, "b", json!({"name": "=1+1", "model": "@a/b"}));
    let error = " +cmd|\"x\",\n=2\u{1b}";
    trial(&folder, "b/007", json!({"exit_status": "-x", "error": error, "cost": null}));
    let expected = r#""run","name","task","repeat","outcome","exit_status","steps","cost","seconds","input_tokens","cached_tokens","output_tokens","flagged","error","model","directory"
1,"a","t0",1,"resolved","Submitted",4,0.5,10.0,100,75,9,"","","a/b","a/t0"
1,"a","t0",2,"unresolved","Submitted",4,0.5,10.0,100,75,9,"","","a/b","a/repeats/2/t0"
1,"a","t1",1,"not_run","","","","","","","","","","a/b","a/t1"
1,"a","t1",2,"not_run","","","","","","","","","","a/b",""
2,"'=1+1","'007",1,"ungraded","'-x",4,"",10.0,100,75,9,"","' +cmd|""x"", =2\u{1b}","'@a/b","b/007"
"#;
    assert_eq!(report(&folder, "a b --csv /dev/stdout").stdout, expected);
    report(&folder, "a --csv trials.csv");
    assert_has(&words(&folder, "a b --csv trials.csv"), "Run 2 against run 1");
    assert_eq!(folder.read("work/trials.csv"), expected);

    folder.write("work/notes.csv", "my,data\n");
    assert_has(&report(&folder, "a --csv notes.csv").stderr, "notes.csv: the file exists");
    assert_eq!(folder.read("work/notes.csv"), "my,data\n");
    assert_has(&report(&folder, "a --csv both --html both").stderr, "the same file");
}

#[test]
fn a_page_may_be_larger_than_the_memory_limit() {
    const LIMIT_KIB: u64 = 16 << 10;
    let folder = runs(&[("a", &"+".repeat(100))]);
    for index in 0..100 {
        folder.write(&format!("work/a/t{index}/log.txt"), "x".repeat(200_000));
    }
    let script = format!("ulimit -d {LIMIT_KIB}; exec \"$0\" report a --html page.html");
    let output = run(folder.command("bash").args(["-c", &script, BENCH]));
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    assert!(std::fs::metadata(folder.path("work/page.html")).unwrap().len() > LIMIT_KIB << 10);
}

#[test]
fn what_the_requests_held_is_among_the_settings() {
    let folder = runs(&[("a", ""), ("b", ""), ("c", "+")]);
    settings(&folder, "b", json!({"agent": "other", "metered": true}));
    settings(&folder, "c", json!({"agent": "other"}));
    for (path, effort) in [("a/t0", "default"), ("b/t0", "low"), ("b/t1", "high")] {
        trial(&folder, path, json!({"request_settings": {"models": ["m"], "efforts": [effort]}}));
    }
    let text = words(&folder, "a b");
    assert_has(&text, "Run 1: a agent: bashloop sent efforts: default Run 2");
    assert_has(&text, "metered: true sent efforts: high low Settings of every run");
    assert_has(&text, "sent models: m");
    assert_lacks(&text, "unmetered");
    let text = words(&folder, "a c");
    assert_has(&text, "sent efforts: unknown");
    assert_has(&text, "Run 2 is unmetered");
}
