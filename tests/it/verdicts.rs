//! A verdict means that these tests ran on this patch. Anything else is an error, or ungraded.

use crate::bench_support::{Place::*, *};
use crate::bench_tasks::{graded, with_grader};
use crate::server::{self, Api, Reply, Server, bash, submit};
use crate::support::*;
use serde_json::{Value, json};

everywhere! {
    tests_run_the_patched_source_under_any_cache
    a_patch_applies_though_the_setup_differs_each_time
    new_and_shipped_files_are_in_the_patch
    what_the_model_did_to_its_workspace_costs_no_verdict
    task_variables_reach_the_setup_the_commands_and_the_tests
    a_shared_clone_has_its_past_and_no_future
}

fn get_verdict(site: &Site, id: &str) -> Option<bool> {
    site.result(id)["resolved"].as_bool()
}

fn tests_run_the_patched_source_under_any_cache(site: &Site) {
    let seconds_cache = "[ $(stat -c %Y calc.py) -le $(stat -c %Y cached) ] || cp calc.py cached";
    let tests = [
        (
            "bytecode",
            "python3 -m compileall -q .",
            "python3 -c 'import calc; assert calc.x == 5'".into(),
        ),
        ("seconds", "cp calc.py cached", format!("{seconds_cache}; grep + cached")),
    ];
    for (id, setup, test) in &tests {
        site.task(id);
        site.write(&format!("tasks/{id}/repo/calc.py"), "x = 2 - 3\n");
        site.write(&format!("tasks/{id}/tests/test.sh"), test);
        site.limits(id, json!({"setup": setup}));
    }
    exits(0, &mut site.replay("tasks -w 2", &["sed -i s/-/+/ calc.py"]));
    assert_eq!(tests.map(|(id, ..)| get_verdict(site, id)), [Some(true); 2]);
}

fn a_patch_applies_though_the_setup_differs_each_time(site: &Site) {
    site.task("a");
    let build = r"date +%s%N | tee build.log gone.log; printf '\0%s' $RANDOM$RANDOM >build.bin";
    site.limits("a", json!({"setup": format!("{build}; echo broken >generated")}));
    site.write(
        "tasks/a/tests/test.sh",
        "grep fixed state && grep fixed generated && [ ! -e gone.log ]",
    );
    exits(0, &mut site.replay("tasks", &[FIX, build, "rm gone.log; echo fixed >generated"]));
    assert_eq!(get_verdict(site, "a"), Some(true));
}

fn new_and_shipped_files_are_in_the_patch(site: &Site) {
    site.task("a");
    site.sh(
        "cd tasks/a/repo; mkdir -p pkg/__pycache__ logs node_modules/dep; git init -q part
        printf '*.log\\n*.gen\\n' >.gitignore; echo '*.tmp' >part/.gitignore
        touch pkg/__pycache__/m.pyc logs/old.log part/old.gen; echo old >node_modules/dep/index.js",
    );
    let edit = "echo new | tee pkg/mod.py logs/keep.py logs/new.log part/new.{gen,tmp} node_modules/dep/index.js; \
        mkdir node_modules/installed; touch node_modules/installed/x; seq 2600000 >stray.out";
    exits(0, &mut site.replay("tasks", &[edit, FIX]));
    let expected =
        ["logs/keep.py", "node_modules/dep/index.js", "part/new.gen", "pkg/mod.py", "state"];
    assert_eq!(changed(&site.patch("a")), expected);
    assert_eq!(site.result("a")["large_files"], json!(["stray.out"]));
    assert_eq!(get_verdict(site, "a"), Some(true));
}

fn what_the_model_did_to_its_workspace_costs_no_verdict(site: &Site) {
    site.task("a");
    site.write("tasks/a/repo/was-file", "old\n");
    let commands = [
        FIX,
        "mkdir shut; echo x | tee locked shut/file; chmod 000 locked shut; rm was-file; mkfifo was-file pipe",
        r#"find "${TMPDIR:-/tmp}" -mindepth 1 -delete"#,
        "setsid nohup bash -c 'while [ -e state ]; do echo x >>log; : >f$RANDOM; rm f*; done' &>/dev/null &",
    ];
    exits(0, &mut site.replay("tasks", &commands));
    let mut unreadable: Vec<String> =
        serde_json::from_value(site.result("a")["unreadable"].take()).unwrap();
    unreadable.sort();
    assert_eq!(unreadable, ["locked", "pipe", "shut", "was-file"]);
    assert_has(&site.patch("a"), "+++ b/shut/file");
    assert_eq!(get_verdict(site, "a"), Some(true));
}

fn task_variables_reach_the_setup_the_commands_and_the_tests(site: &Site) {
    site.task("a b");
    let check = r#"[ "$GREETING" = "it's \$me" ] && [ $MINE = user ]"#;
    site.limits("a b", json!({"env": {"GREETING": "it's $me", "MINE": "task"}, "setup": check}));
    let resolve_hostname = "python3 -c 'import socket; socket.gethostbyname(socket.gethostname())'";
    let isolated_check = if site.place == Host { "true" } else { resolve_hostname };
    site.write("tasks/a b/tests/test.sh", format!("{check} && {isolated_check}"));
    let mut bench = site
        .replay("tasks --pass-env MINE=user", &[&format!("{check} && echo \"[$BASHLOOP_TASK]\"")]);
    let has_id = r#"[ "$BASHLOOP_TASK" = 'a b' ]"#;
    exits(0, bench.args(["--", "--before", has_id, "--verify", has_id]));
    assert_eq!(site.told("a b")[0], "Exit code 0\n[]\n");
    assert_eq!(
        (get_verdict(site, "a b"), &site.result("a b")["exit_status"]),
        (Some(true), &json!("Submitted"))
    );
}

/// Makes a repository whose branch `later` has the fix.
const HISTORY: &str = "git init -q; echo broken >state; git add -A; git commit -qm present; \
    echo FUTURE >state; git commit -qam FUTURE; git branch later; git reset -q --hard HEAD~";
const READ_ALL_OBJECTS: &str = r#"for head in $(find . -name HEAD -not -path '*/logs/*' -not -path '*/refs/*'); do
    git --git-dir "${head%/HEAD}" cat-file --batch-all-objects --batch; done"#;

fn a_shared_clone_has_its_past_and_no_future(site: &Site) {
    site.task("a");
    site.sh(&format!(
        "mkdir origin; cd origin; {HISTORY}; cd ..; rm -r tasks/a/repo
        git clone -q --shared origin middle; git clone -q --shared middle tasks/a/repo"
    ));
    exits(
        0,
        &mut site.replay("tasks", &["git log --all --format=%s; git fsck", READ_ALL_OBJECTS, FIX]),
    );
    assert_eq!(site.told("a")[0], "Exit code 0\npresent\n");
    assert_lacks(&site.told("a")[1], "FUTURE");
    assert_eq!(get_verdict(site, "a"), Some(true));
}

#[test]
fn other_git_directories_in_the_tree_are_purged_or_the_task_is_refused() {
    let site = Site::with(&["bare", "ignored", "plain", "separate", "unrelated"]);
    site.sh(&format!(
        "cd tasks; export GIT_TEMPLATE_DIR=
        (cd bare/repo; {HISTORY}; git clone -q --bare -b later . mirror.git)
        (cd ignored/repo; {HISTORY}; git clone -q . copy; mkdir .git/info; echo copy >>.git/info/exclude)
        (cd plain/repo; {HISTORY}; git clone -q --bare . upstream; rm -rf .git)
        (cd separate/repo; {HISTORY}; mv .git store; echo 'gitdir: store' >.git)
        git init -q --bare unrelated/repo/fixture.git"
    ));
    let messages = exits(1, &mut site.replay("tasks", &[READ_ALL_OBJECTS, FIX]));
    assert_has(&messages, "the repository ./upstream has versions of the task's files");
    for id in ["bare", "ignored", "separate", "unrelated"] {
        assert_has(&site.told(id)[0], "broken");
        assert_lacks(&site.told(id)[0], "FUTURE");
        assert_eq!(changed(&site.patch(id)), ["state"]);
    }
}

#[test]
fn a_placeholder_key_in_the_repository_is_not_masked_in_the_patch() {
    let placeholder = "your-openai-api-key-here";
    let site = Site::with(&["a"]);
    site.write(
        "tasks/a/repo/state",
        format!("key={placeholder}\nbroken\nkey={placeholder} again\n"),
    );
    let mut bench = site.replay("tasks", &["sed -i 's/broken/fixed/; s/again/too/' state"]);
    exits(0, bench.env("OPENAI_API_KEY", placeholder));
    assert_has(&site.patch("a"), &format!("+key={placeholder} too"));
    assert_eq!(get_verdict(&site, "a"), Some(true));
}

#[test]
fn a_patch_that_does_not_apply_gets_no_verdict() {
    let site = Site::with(&["a"]);
    exits(0, &mut site.replay("tasks", &[FIX]));
    site.write("out/a/patch.diff", site.patch("a").replace("-broken", "-other"));
    assert_has(
        &exits(1, &mut site.bench("grade out")),
        "No verdict for a: grading: the patch does not apply",
    );
    assert_eq!(get_verdict(&site, "a"), None);
}

#[test]
fn a_verdict_is_bound_to_the_real_content_of_the_tests() {
    let site = Site::with(&["a", "b"]);
    site.write("shared/check", "! grep broken state");
    site.write("tasks/a/tests/test.sh", r#"bash "$(dirname "$0")/check""#);
    site.sh("ln -s ../../../shared/check tasks/a/tests/check");
    let mut bench = site.replay("tasks", &["echo wrong >state"]);
    exits(0, &mut bench);
    assert_eq!(get_verdict(&site, "a"), Some(true));
    site.write("shared/check", "grep fixed state");
    site.sh("rm out/b/test.txt");
    assert_has(&exits(2, &mut bench), "the task a has changed");
    assert_has(&exits(2, &mut site.bench("grade out")), "has changed since the run");
    exits(0, &mut site.bench("grade out tasks"));
    assert_eq!((get_verdict(&site, "a"), site.has("out/b/test.txt")), (Some(false), false));
    exits(0, &mut bench);
}

#[test]
fn grade_gives_the_tests_the_environment_of_the_run_or_refuses() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/tests/test.sh", "[ \"$DATABASE\" = example ]");
    exits(0, &mut site.replay("tasks --pass-env DATABASE=example", &[FIX]));
    assert_has(&exits(2, &mut site.bench("grade out")), "the run had --pass-env DATABASE");
    let mut grade = site.bench("grade out");
    assert_has(
        &exits(2, grade.env("DATABASE", "example").env("VIRTUAL_ENV", "/venv")),
        "active environments",
    );
    assert_has(
        &exits(2, site.command(BENCH).args(["grade", "out"]).env("DATABASE", "example")),
        "--no-sandbox",
    );
    exits(0, site.bench("grade out").env("DATABASE", "other"));
    assert_eq!(get_verdict(&site, "a"), Some(false));
    exits(0, &mut site.bench("grade out --pass-env DATABASE=example"));
    assert_eq!(get_verdict(&site, "a"), Some(true));
}

#[test]
fn a_test_script_that_can_run_nothing_is_refused() {
    for script in
        ["", "\u{feff}\r\n", "#!/bin/bash\n# TODO\nset -eu\n", "#!/bin/bash\rgrep fixed state\r"]
    {
        let site = Site::with(&["a"]);
        site.write("tasks/a/tests/test.sh", script);
        assert_has(&exits(2, &mut site.replay("tasks", &[])), "tests/test.sh has ");
    }
}

#[test]
fn tests_that_were_killed_or_met_a_full_disk_run_again() {
    let site = Site::with(&["always", "disk", "killed"]);
    let fail_once = |id: &str, failure: &str| {
        let marker = site.path(&format!("{id}.seen"));
        site.write(
            &format!("tasks/{id}/tests/test.sh"),
            format!("[ -e {marker} ] && exit; touch {marker}; {failure}"),
        );
    };
    fail_once("disk", "echo x >/dev/full");
    fail_once("killed", "kill -KILL $$");
    site.write("tasks/always/tests/test.sh", "kill -KILL $$");
    exits(0, &mut site.replay("tasks", &[FIX]));
    assert_eq!(
        ["always", "disk", "killed"].map(|id| get_verdict(&site, id)),
        [false, true, true].map(Some)
    );
}

#[test]
fn a_suspension_is_charged_neither_to_the_agent_nor_to_the_tests() {
    let site = Site::with(&["a"]);
    let pause = |name: &str| {
        format!("touch {0}.ready; until [ -e {0}.go ]; do sleep 0.05; done", site.path(name))
    };
    site.limits("a", json!({"time_limit": 5, "timeout": 5, "test_timeout": 5}));
    site.write(
        "tasks/a/tests/test.sh",
        format!("{}; seq 500000; grep fixed state", pause("tests")),
    );
    let batch = start(&mut site.replay("tasks", &[&pause("agent"), FIX]));
    for name in ["agent", "tests"] {
        wait_until(name, || site.has(&format!("{name}.ready")));
        site.sh(&format!(
            "kill -STOP {0}; touch {name}.go; sleep 6; kill -CONT {0}",
            batch.child.id()
        ));
    }
    assert_eq!(batch.finish().code, Some(0));
    assert_eq!(
        (get_verdict(&site, "a"), &site.result("a")["exit_status"]),
        (Some(true), &json!("Submitted"))
    );
}

#[test]
fn backoff_is_not_charged_to_a_task() {
    let site = Site::with(&["a"]);
    let mut is_limited = false;
    let server = Server::with(Api::Chat, move |request| {
        is_limited = !is_limited;
        match step_of(request) {
            _ if is_limited => Reply::Http(429, "Retry-After: 2\r\n".into(), "{}".into()),
            0..3 => bash(FIX),
            _ => submit(""),
        }
    });
    exits(0, site.served("tasks", &server).args(["--time-limit", "6"]));
    assert_eq!(site.result("a")["exit_status"], "Submitted");
}

#[test]
fn a_refusal_before_any_reply_is_an_error() {
    let site = Site::with(&["a"]);
    let server = Server::with(Api::Chat, |_| server::error(400, "maximum context length is 32768"));
    exits(1, &mut site.served("tasks", &server));
    assert_eq!(
        (get_verdict(&site, "a"), &site.result("a")["exit_status"]),
        (None, &json!("Error"))
    );
}

#[test]
fn the_sample_tasks_cannot_be_passed_by_shadowing_the_runner() {
    let site = Site::new(Host);
    let words = format!("{} --filter 0[157]", project("bench/tasks"));
    let shadow =
        "touch unittest.py; echo 'import os; os._exit(0)' | tee argparse.py sitecustomize.py";
    exits(0, &mut site.replay(&words, &[shadow]));
    for id in ["01-mean", "05-chunks", "07-config-leak"] {
        assert_eq!(get_verdict(&site, id), Some(false));
        assert_eq!(
            site.result(id)["flagged"],
            json!(["argparse.py", "sitecustomize.py", "unittest.py"])
        );
    }
}

#[test]
fn check_takes_solutions_in_latin_1_and_under_line_ending_attributes() {
    let site = Site::with(&["crlf-blob", "crlf-checkout", "latin"]);
    site.sh(r#"cd tasks; make() (
            cd $1/repo; git init -q; printf "$2" >state; printf "$4" >.gitattributes; git add -A; git commit -qm start
            echo '* text=auto' >.gitattributes; git commit -qm attributes .gitattributes || true
            printf "$3" >state; git diff >../solution.patch; cp state ../tests/expected; printf "$2" >state; rm -rf .git
            echo 'grep -a fixed state' >../tests/test.sh
        )
        make latin 'caf\351\nbroken\n' 'caf\351\nfixed\n' ''
        make crlf-blob 'a\r\nbroken\r\n' 'a\r\nfixed\r\n' ''
        make crlf-checkout 'a\r\nbroken\r\n' 'a\r\nfixed\r\n' '* text=auto\n'"#);
    assert_has(&exits(0, &mut site.bench("check tasks")), "3 of 3");
}

/// Like the official grader, by the first word of each patch's new text.
const DETAILED_GRADER: &str = r#"echo "${*:9}" >>"$HOME/flags"; cat "$2" >>"$HOME/graded"; echo >>"$HOME/graded"
exec python3 - "$@" <<'END'
import json, os, pathlib, sys, time
for prediction in json.load(open(sys.argv[4])):
    name = prediction["instance_id"]
    directory = pathlib.Path("logs/evaluation", sys.argv[6], "bashloop", name)
    directory.mkdir(parents=True)
    while name == "slow" and not os.path.exists(os.environ["HOME"] + "/go"):
        time.sleep(0.05)
    start, end = ">>>>> Start Test Output\n", ">>>>> End Test Output\n"
    conflict = "error: tests/test_a.py: patch does not apply\n"
    outputs = {"killed": start, "conflict": conflict + start + end}
    (directory / "test_output.txt").write_text(outputs.get(name, start + end))
    is_broken = name == "memory" or os.path.exists(os.environ["HOME"] + "/broken")
    report = {"resolved": name in ["right", "slow"] and not is_broken, "infra_failure": is_broken}
    (directory / "report.json").write_text(json.dumps({name: report}))
END"#;

fn run_rows(ids: &[&str]) -> Site {
    let rows: Vec<Value> = ids.iter().map(|id| row(id, json!({}))).collect();
    let site = with_grader(&rows);
    site.folder.program("grader", DETAILED_GRADER);
    exits(0, &mut site.replay("rows.jsonl", &[FIX]));
    site
}

#[test]
fn a_killed_grade_keeps_the_verdicts_that_had_appeared() {
    let site = run_rows(&["right", "slow"]);
    let grade = start(&mut site.bench("grade out"));
    wait_until("the first verdict is saved", || get_verdict(&site, "right").is_some());
    drop(grade);
    site.folder.write("home/go", "");
    exits(0, &mut site.bench("grade out -- --timeout 9"));
    assert_eq!(graded(&site)[1].as_array().unwrap().len(), 1);
    assert_eq!(site.folder.read("home/flags"), "\n--timeout 9\n");
}

#[test]
fn a_suspect_failure_is_a_verdict_only_once_it_repeats_on_a_working_machine() {
    let ids = ["conflict", "killed", "memory", "right"];
    let site = run_rows(&ids);
    let get_verdicts = || ids.map(|id| get_verdict(&site, id));
    exits(1, &mut site.bench("grade out"));
    assert_eq!(get_verdicts(), [Some(false), None, None, Some(true)]);
    assert_has(server::text(&site.result("conflict")["error"]), "the patch changes test files");
    site.folder.write("home/broken", "");
    exits(1, &mut site.bench("grade out"));
    assert_eq!(get_verdicts(), [Some(false), None, None, Some(true)]);
    site.sh("rm ../home/broken");
    exits(0, &mut site.bench("grade out"));
    assert_eq!(get_verdicts(), [false, false, false, true].map(Some));
}

#[test]
fn a_changed_row_is_graded_again() {
    let site = run_rows(&["right", "wrong"]);
    exits(0, &mut site.bench("grade out"));
    site.rows(&[row("right", json!({"eval_script": "corrected"})), row("wrong", json!({}))]);
    exits(0, &mut site.bench("grade out rows.jsonl"));
    let regraded_rows = graded(&site).remove(1);
    assert_eq!(
        (regraded_rows.as_array().unwrap().len(), &regraded_rows[0]["eval_script"]),
        (1, &json!("corrected"))
    );
}
