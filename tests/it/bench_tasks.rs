//! Where tasks come from, and how they are graded and checked.

use crate::bench_support::{Place::*, *};
use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

everywhere! {
    the_sample_tasks_are_sound
    p12_a_changed_patch_is_tested_again
}

/// Like the official grader, it keeps an old report. It resolves a patch that has the word `fixed`,
/// blames the machine for one with `outage`, and only logs one with `crash`, `stale` or `endless`.
const GRADER: &str = r#"cat "$2" >>"$HOME/graded"; echo >>"$HOME/graded"
exec python3 - "$@" <<'END'
import json, pathlib, sys
for p in json.load(open(sys.argv[4])):
    name, patch = p["instance_id"], p["model_patch"]
    path = pathlib.Path("logs/run_evaluation", sys.argv[6], p["model_name_or_path"], name, "report.json")
    logged = {"crash": "Error in evaluating model", "stale": ">>>>> Patch Apply Failed:", "endless": "Test timed out after 9 seconds."}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("run_instance.log").write_text(log := "".join(line for word, line in logged.items() if word in patch))
    if not path.exists() and not log:
        path.write_text(json.dumps({name: {"resolved": "fixed" in patch, "infra_failure": "outage" in patch}}))
END"#;

pub fn with_grader(rows: &[Value]) -> Site {
    let site = Site::new(Host);
    site.folder.program("grader", GRADER);
    site.rows(rows);
    site
}

/// The rows that the grader was given, call by call.
pub fn graded(site: &Site) -> Vec<Value> {
    entries(&site.folder.path("home/graded"))
}

fn p12_a_changed_patch_is_tested_again(site: &Site) {
    site.task("a");
    exits(0, &mut site.replay("tasks", &[FIX]));
    site.write("out/a/patch.diff", site.patch("a").replace("+fixed", "+worse"));
    assert_eq!(site.figure("out", "ungraded"), "1");
    exits(0, &mut site.bench("grade out"));
    assert_eq!(site.result("a")["resolved"], false);
    assert_has(&site.patch("a"), "+worse");

    site.write("tasks/a/tests/test.sh", "grep worse state");
    site.write("out/a/patch.diff", site.patch("a").replace("+worse", "+worse still"));
    assert_has(&exits(2, &mut site.bench("grade out")), "has changed since the run");
    exits(0, &mut site.bench("grade out tasks"));
    assert_eq!(site.result("a")["resolved"], true);
}

#[test]
fn p12_a_changed_patch_goes_to_the_grader_again() {
    let site = with_grader(&[row("a", json!({})), row("b", json!({}))]);
    exits(0, &mut site.replay("rows.jsonl", &[FIX]));
    assert_eq!(site.result("a")["resolved"], json!(null));
    (0..2).for_each(|_| drop(exits(0, &mut site.bench("grade out"))));
    assert_eq!((graded(&site).len(), &site.result("a")["resolved"]), (1, &json!(true)));
    site.write("out/a/patch.diff", site.patch("a").replace("+fixed", "+worse"));
    exits(0, &mut site.bench("grade out"));
    assert_eq!(graded(&site)[1].as_array().unwrap().len(), 1);
    assert_eq!(["a", "b"].map(|id| site.result(id)["resolved"].clone()), [false, true]);
}

#[test]
fn what_the_grader_cannot_judge_stays_ungraded() {
    let ids = ["crash", "outage", "empty", "stale", "endless"];
    let site = with_grader(&ids.map(|id| row(id, json!({}))));
    exits(0, &mut site.bench("run rows.jsonl -o out -m a/b --agent cat>state"));
    site.write("out/empty/patch.diff", "");
    assert_has(&exits(1, &mut site.bench("grade out")), "No verdict for crash");
    let verdicts = ids.map(|id| site.result(id)["resolved"].as_bool());
    assert_eq!(verdicts, [None, None, Some(false), None, Some(false)]);
    site.folder.program("grader", "echo 'Cannot connect to Docker'; exit 1");
    assert_has(&exits(1, &mut site.bench("grade out")), "Cannot connect to Docker");
}

#[test]
#[ignore = "needs Docker"]
fn p9_a_killed_grade_leaves_no_container() {
    let mut site = with_grader(&[row("a", json!({}))]);
    exits(0, &mut site.replay("rows.jsonl", &[FIX]));
    site.use_place(Docker);
    let container = format!("-d --pull never --network none --name sweb.eval.a.$6 {BASE}");
    site.folder
        .program("grader", &format!("$BASHLOOP_ENGINE run {container} sleep 900; sleep 900"));
    let mut grade = start(&mut site.bench("grade out"));
    wait_until("the grader's container runs", || !site.containers("").is_empty());
    grade.child.kill().unwrap();
    wait_until("it is gone", || site.containers("-a").is_empty());
}

#[test]
fn a_missing_grader_and_rows_that_need_another_are_named() {
    let site = Site::new(Host);
    site.rows(&[row("a", json!({}))]);
    exits(0, &mut site.replay("rows.jsonl", &[FIX]));
    assert_has(&exits(2, &mut site.bench("grade out")), "pip install 'swebench>=5'");
    for (more, advice) in [
        (json!({"dockerhub_tag": "tag", "base_commit": "abc"}), "SWE-bench_Pro-os"),
        (json!({"image_name": "swebench/swesmith.x86_64.a"}), "SWE-smith"),
        (json!({"install_config": {}}), "SWE-bench-fork"),
        (json!({"eval_script": null}), "swebench 4"),
    ] {
        site.rows(&[row("a", more)]);
        assert_has(&exits(2, &mut site.bench("grade out rows.jsonl")), advice);
    }
    assert_eq!(site.result("a")["resolved"], json!(null));
    assert_has(&exits(2, &mut site.bench("grade .")), "not an output directory");
}

#[test]
fn p13_each_form_of_rows_gives_the_same_result() {
    let form = |column: &str, tests: Value| {
        let rows = ["a", "b"].map(|id| row(id, json!({column: "mine:1", "FAIL_TO_PASS": tests})));
        rows.map(|row| row.to_string())
    };
    let (plain, listed) =
        (form("image", json!(["t"])), |[a, b]: [String; 2]| format!("[{a},\n{b}]"));
    for (name, content) in [
        ("rows.jsonl", plain.join("\n")),
        ("rows.jsonl", form("image_name", json!("[\"t\"]")).join("\n\n  \n") + "\n\n"),
        ("rows.jsonl", format!("\u{feff}{}\r\n", form("docker_image", json!(["t"])).join("\r\n"))),
        ("rows.json", format!("\u{feff}{}", listed(plain.clone()))),
        ("rows.json", plain.join("\n")),
        ("ROWS.JSON", listed(plain.clone())),
    ] {
        let (site, server) = (with_grader(&[]), solver());
        site.write(name, &content);
        exits(0, &mut site.served(name, &server));
        exits(0, &mut site.bench("grade out"));
        assert_eq!(begun(&server), ["a", "b"], "{content}");
        assert_eq!(site.folder.read("engine.log").matches("-- mine:1 -p").count(), 2);
        let row = &graded(&site)[0][1];
        assert_eq!((&row["image"], &row["FAIL_TO_PASS"]), (&json!("mine:1"), &json!(["t"])));
    }
}

#[test]
fn p13_a_bad_row_is_refused_by_line() {
    let (site, server) = (Site::new(Host), solver());
    let id = |id| row(id, json!({})).to_string();
    for (line, refusal) in [
        (id("a"), "duplicate"),
        (id("A"), "duplicate"),
        (id("../x"), "cannot name a directory"),
        (id("preds.json"), "cannot name a directory"),
        (id(""), "instance_id is missing"),
        (json!({"instance_id": "b"}).to_string(), "problem_statement is missing"),
        (row("b", json!({"dockerhub_tag": "tag"})).to_string(), "base_commit is missing"),
        ("[1]".into(), "instance_id is missing"),
        ("{\"instance_id\": ".into(), "EOF"),
    ] {
        site.write("rows.jsonl", format!("{}\n\n{line}\n", id("a")));
        let said = exits(2, &mut site.served("rows.jsonl", &server));
        assert_has(&said, "line 3");
        assert_has(&said, refusal);
    }
    site.write("rows.jsonl", "\n");
    assert_has(&exits(2, &mut site.served("rows.jsonl", &server)), "holds no tasks");
    assert_eq!((server.count(), site.has("out")), (0, false));
}

#[test]
fn rows_without_an_image_get_their_familys() {
    let site = Site::new(Host);
    let pro = json!({"dockerhub_tag": "o.r-1", "base_commit": "abc"});
    site.rows(&[
        row("O__R-1", json!({})),
        row("o__r-2", json!({"install_config": {}})),
        row("p", pro),
    ]);
    // It notes the images that are asked for, and starts none.
    site.folder.program("engine", r#"[[ $1 != image ]] || echo "$4" >>images"#);
    exits(1, &mut site.replay("rows.jsonl", &[]));
    let images = [
        "swebench/sweb.eval.x86_64.o_1776_r-1:latest",
        "swerebench/sweb.eval.x86_64.o_1776_r-2:latest",
        "jefzda/sweap-images:o.r-1",
    ];
    assert_eq!(Vec::from_iter(site.read("images").lines()), images);
}

#[test]
#[ignore = "needs Docker"]
fn pro_smith_and_rebench_rows_start_in_the_right_state() {
    let site = Site::new(Docker);
    let script = "commit() { echo $1 >state; git add -A; git commit -qm $1; }
        git init -q /app; cd /app; commit pro; git tag base; commit FUTURE
        git init -q /origin; cd /origin; commit clean; git clone -q /origin /testbed
        git checkout -qb smith; echo state >.gitignore; commit buggy";
    let image = site.image("swesmith", script, "ENTRYPOINT [\"/bin/bash\"]");
    let pro = json!({"image": image, "dockerhub_tag": "unused", "base_commit": "base",
        "requirements": "Be right.", "interface": "f()", "before_repo_set_cmd": "echo FUTURE >state"});
    let rebench = json!({"docker_image": "bashloop-test:conda", "install_config": {}});
    site.rows(&[row("pro", pro), row("smith", json!({"image_name": image})), row("re", rebench)]);
    let look = "pwd; ls; cat state; git log --all --format=%s; grep -c eth /proc/net/route";
    exits(0, &mut site.replay("rows.jsonl -w 2", &[look, FIX]));
    assert_eq!(site.told("pro")[0], "Exit code 1\n/app\nstate\npro\npro\n0\n");
    assert_eq!(site.told("smith")[0], "Exit code 1\n/testbed\nstate\nbuggy\nStarting state\n0\n");
    assert_has(&site.told("re")[0], "/testbed\ncalc.py\n");
    assert_has(&site.patch("smith"), "-buggy\n+fixed");
    let problem = "pro\n\nRequirements:\nBe right.\n\nInterface:\nf()\n\nHidden tests";
    assert!(site.read("out/pro/problem.md").starts_with(problem));
}

/// A mock of the rows API. `page` gets an offset and a length. Each request's head is passed on.
pub fn rows_api(page: fn(usize, usize) -> Value) -> (String, Receiver<String>) {
    let (listener, (send, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let number =
                |name| head.split(['&', ' ']).find_map(|p| p.strip_prefix(name)?.parse().ok());
            let body = page(number("offset=").unwrap(), number("length=").unwrap());
            let default_status = if body["error"].is_null() { 200 } else { 404 };
            let status = body["status"].as_u64().unwrap_or(default_status);
            send.send(head).ok();
            write!(stream, "HTTP/1.1 {status} Mock\r\nConnection: close\r\n\r\n{body}").ok();
        }
    });
    (url, heads)
}

/// A page of 230 rows, in which row 150 is cut if `cut` says so.
pub fn page(offset: usize, length: usize, cut: bool) -> Value {
    assert!(length <= 100);
    let entry = |n: usize| {
        let cut = cut && n == 150;
        let row =
            row(&format!("r{n}"), if cut { json!({"problem_statement": "r"}) } else { json!({}) });
        json!({"row_idx": n, "row": row, "truncated_cells": Vec::from_iter(cut.then_some("problem_statement"))})
    };
    let rows = Value::from_iter((offset..230.min(offset + length)).map(entry));
    json!({"rows": rows, "num_rows_total": 230, "num_rows_per_page": 100, "partial": false})
}

#[test]
fn a_data_set_is_fetched_whole_and_once() {
    let (site, server) = (Site::new(Host), solver());
    let (url, heads) = rows_api(|offset, length| page(offset, length, length > 1));
    let mut bench = site.served("verified --split dev --filter r150|r229", &server);
    bench.env("BASHLOOP_ROWS_API", url).env("HF_TOKEN", "hf_secret");
    exits(0, &mut bench);
    assert_eq!(begun(&server), ["r150", "r229"]);
    let cache = site.folder.path("home/.cache/bashloop/SWE-bench/SWE-bench_Verified/dev.jsonl");
    let rows = std::fs::read_to_string(cache).unwrap();
    let wanted = (0..230).map(|n| row(&format!("r{n}"), json!({})).to_string());
    assert!(rows.lines().eq(wanted));
    let first = heads.recv().unwrap();
    assert_has(&first, "GET /rows?dataset=SWE-bench/SWE-bench_Verified&config=default&split=dev&");
    assert_has(&first, "Bearer hf_secret");
    assert_eq!(heads.try_iter().count(), 4);
    exits(0, &mut bench);
    assert_eq!(heads.try_iter().count(), 0);
}

#[test]
fn a_data_set_that_comes_in_part_is_refused_and_not_cached() {
    let site = Site::new(Host);
    let mocks = [
        (rows_api(|offset, length| page(offset, length, true)), "row 150 comes truncated"),
        (rows_api(|_, _| json!({"rows": [], "num_rows_total": 9, "partial": true})), "only part"),
        (rows_api(|_, _| json!({"error": "The split does not exist."})), "does not exist"),
    ];
    for ((url, _), refusal) in mocks {
        let said = exits(2, site.replay("owner/set", &[]).env("BASHLOOP_ROWS_API", url));
        assert_has(&said, refusal);
        assert_lacks(&said, "--base-url");
        assert_eq!(site.sh("find ../home -type f"), "");
    }
}

#[test]
fn oversized_input_is_refused_in_little_memory() {
    let site = Site::with(&["a"]);
    site.rows(&[row("a", json!({"problem_statement": "x".repeat((16 << 20) + 1)}))]);
    for (file, size, tasks, limit) in [
        ("huge.jsonl", 9 << 30, "huge.jsonl", "8192 MiB"),
        ("huge.json", 1 << 30, "huge.json", "256 MiB"),
        ("line.jsonl", 4 << 30, "line.jsonl", "64 MiB"),
        ("unused", 0, "rows.jsonl", "16 MiB"),
        ("tasks/a/task.json", 4 << 30, "tasks", "16 MiB"),
        ("tasks/a/problem.md", 4_u64 << 30, "tasks", "16 MiB"),
    ] {
        std::fs::File::create(site.path(file)).unwrap().set_len(size).unwrap();
        let script = r#"ulimit -v 400000; exec "$0" check "$1" --no-sandbox"#;
        let said = exits(2, site.command("bash").args(["-c", script, BENCH, tasks]));
        assert_has(&said, &format!("over the limit of {limit}"));
    }
}

#[test]
fn a_faulty_task_folder_is_refused_by_name() {
    for (damage, refusal) in [
        ("rm problem.md", "problem.md"),
        ("echo >problem.md", "problem.md is empty"),
        ("rm -r repo", "no repo/"),
        ("rm tests/test.sh", "test.sh"),
        ("echo '{,}' >task.json", "task.json is not JSON"),
        ("echo [] >task.json", "must hold an object"),
        (r#"echo '{"time-limit": 5}' >task.json"#, "expected one of `image`"),
        (r#"echo '{"timeout": "5"}' >task.json"#, r#"timeout: invalid type: string "5""#),
    ] {
        let site = Site::with(&["a", "b"]);
        site.sh(&format!("cd tasks/b; {damage}"));
        let said = exits(2, &mut site.replay("tasks", &[]));
        assert_has(&said, "tasks/b");
        assert_has(&said, refusal);
    }
}

#[test]
fn a_task_folder_may_stand_alone_or_be_linked() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/problem.md", "\u{feff}One.\r\nTwo.\r\n");
    site.write("tasks/a/task.json", "\u{feff}{\"setup\": null}\r\n");
    site.sh("mkdir -p links/.hidden; ln -s ../tasks/a links/x; ln -s ../tasks/a links/y");
    let server = solver();
    exits(0, &mut site.served("tasks/a/", &server));
    exits(0, &mut site.served("links -o linked", &server));
    assert_eq!([site.predicted("out"), site.predicted("linked")].concat(), ["a", "x", "y"]);
    assert_eq!(begun(&server), ["One.\nTwo."; 3]);
}

fn the_sample_tasks_are_sound(site: &Site) {
    site.sh(&format!("cp -R {} tasks", quote(&project("bench/tasks"))));
    site.sh("cd tasks; ls -d */").lines().for_each(|id| site.limits(id, json!({})));
    let said = exits(0, &mut site.bench("check tasks -w 2"));
    assert_eq!(said.matches("fails unpatched, passes with its solution").count(), 10, "{said}");
}

const SOLUTION: &str =
    "diff --git a/state b/state\n--- a/state\n+++ b/state\n@@ -1 +1 @@\n-broken\n+fixed\n";

#[test]
fn check_names_each_unsound_task() {
    let site = Site::with(&["easy", "ignored", "open", "sound", "stale", "wrong"]);
    site.write("tasks/ignored/repo/.gitignore", "state\n");
    site.write("tasks/ignored/solution.patch", SOLUTION);
    site.write("tasks/easy/repo/state", "fixed\n");
    site.write("tasks/sound/solution.patch", SOLUTION);
    site.write("tasks/stale/solution.patch", SOLUTION.replace("broken", "other"));
    site.write("tasks/wrong/solution.patch", SOLUTION.replace("fixed", "worse"));
    let said = exits(1, &mut site.bench("check tasks"));
    assert_has(&said, "easy: FAILED: it passes with no patch");
    assert_has(&said, "open: fails unpatched; it has no solution.patch");
    assert_has(&said, "patch does not apply");
    assert_has(&said, "wrong: FAILED: it fails with its solution");
    assert_has(&said, "ignored: FAILED: it fails with its solution");
    assert_has(&said, "2 of 6 tasks are valid");
}

#[test]
fn check_reads_a_solution_as_editors_save_it() {
    let site = Site::with(&["bom", "crlf", "dos", "unended"]);
    site.write(
        "tasks/bom/solution.patch",
        format!("\u{feff}{}", SOLUTION.split_once('\n').unwrap().1),
    );
    site.write("tasks/crlf/solution.patch", SOLUTION.replace('\n', "\r\n"));
    site.write("tasks/dos/solution.patch", SOLUTION.replace('\n', "\r\n"));
    site.write("tasks/dos/repo/state", "broken\r\n");
    site.write("tasks/dos/tests/test.sh", r"grep -x $'fixed\r' state");
    site.write("tasks/unended/solution.patch", SOLUTION.trim_end());
    assert_has(&exits(0, &mut site.bench("check tasks")), "4 of 4");
}

#[test]
fn check_gives_rows_to_the_grader_with_and_without_their_patch() {
    let solved = |id, patch| row(id, json!({"patch": patch}));
    let site = with_grader(&[solved("a", "fixed"), solved("b", "worse"), solved("c", "crash")]);
    let said = exits(1, &mut site.bench("check rows.jsonl"));
    assert_has(&said, "a: fails unpatched, passes");
    assert_has(&said, "b: FAILED: it fails with its solution");
    assert_has(&said, "c: FAILED: the grader gave no verdict");
}
