//! `import-commits`, on small histories that each test builds, and `check --repeat`.

use crate::bench_support::{Place::*, *};
use crate::bench_tasks::{graded, with_grader};
use crate::server::{Api, Server, submit};
use crate::support::*;
use serde_json::json;
use std::path::Path;
use std::process::Command;

everywhere! {
    an_imported_task_is_valid_and_graded_by_the_hidden_tests
    odd_file_names_stay_text
}

const MANUAL: &str = include_str!("../../docs/import.md");
const TEST_COMMAND: &str = r#"for file in {tests}; do bash "$file" || exit; done"#;
/// `fix NAME` stages a fix with a test that needs it.
const HELPERS: &str = r#"commit() { git add -A; git commit -q --allow-empty --allow-empty-message -m "$1"; }
fix() { mkdir -p tests; echo fixed >"$1"; echo "grep -q fixed $1" >"tests/$1.sh"; }
"#;
/// Prints how often it has run, counted in the file `$HOME/$1`.
const COUNT_RUNS: &str = r#"count_runs() { echo >>"$HOME/$1"; wc -l <"$HOME/$1"; }; "#;

/// Creates `source/` with a first commit of the files that `start` writes, and then runs `history`.
fn create_history(site: &Site, start: &str, history: &str) {
    site.sh(&format!(
        "{HELPERS}git init -qb main source; cd source; mkdir tests; echo broken >state
        {start}\ncommit start\n{history}"
    ));
}

fn create_site(start: &str, history: &str) -> Site {
    let site = Site::new(Host);
    create_history(&site, start, history);
    site
}

fn build_import(site: &Site, flags: &str) -> Command {
    let mut command = site.bench("import-commits");
    command.args(["source", "-o", "tasks", "--test", TEST_COMMAND]);
    command.args((site.place == Docker).then_some(["--image", BASE]).into_iter().flatten());
    command.args(flags.split_whitespace());
    command
}

fn list_task_ids(site: &Site) -> Vec<String> {
    site.sh("ls tasks").lines().map(String::from).collect()
}

fn get_task_id(site: &Site, revision: &str) -> String {
    site.sh(&format!("git -C source log -1 --abbrev=12 --format=%cs-%h {revision}")).trim().into()
}

fn read_task_file(site: &Site, revision: &str, name: &str) -> String {
    site.read(&format!("tasks/{}/{name}", get_task_id(site, revision)))
}

/// Returns the count in the row of the closing table that ends with `label`.
#[track_caller]
fn get_commit_count(stderr: &str, label: &str) -> usize {
    let mut rows = stderr.lines().filter_map(|line| line.rsplit_once("  "));
    let row = rows.find(|(text, _)| text.trim_end().ends_with(label));
    row.unwrap_or_else(|| panic!("no row {label:?} in:\n{stderr}")).1.trim().parse().unwrap()
}

fn an_imported_task_is_valid_and_graded_by_the_hidden_tests(site: &Site) {
    let test =
        r#"echo '[ "$GREETING" = "a b" ] && [ -e built ] && grep -x fixed state' >tests/state.sh"#;
    create_history(
        site,
        "",
        &format!("fix state; {test}; commit 'Fix the state'; echo future >notes; commit later"),
    );
    let mut import = build_import(site, "--test-timeout 90");
    exits(0, import.args(["--env", "GREETING=a b", "--setup", "touch built"]));
    let id = get_task_id(site, "HEAD~");
    assert_eq!(list_task_ids(site), [id.as_str()]);
    assert_eq!(site.sh("cd tasks/*/repo; find . -mindepth 1; cat state"), "./state\nbroken\n");
    assert_eq!(changed(&read_task_file(site, "HEAD~", "solution.patch")), ["state"]);
    assert_eq!(site.json(&format!("tasks/{id}/task.json"))["test_timeout"], 90);
    assert!(read_task_file(site, "HEAD~", "problem.md").starts_with("Fix the state\n"));
    exits(0, &mut site.replay("tasks", &["mkdir tests; echo true >tests/state.sh"]));
    assert_eq!(site.result(&id)["resolved"], false);
    let obstruction = "mkdir -p tests/state.sh; touch tests/state.sh/file";
    exits(0, &mut site.replay("tasks -o solved", &[FIX, obstruction]));
    assert_eq!(site.json(&format!("solved/{id}/result.json"))["resolved"], true);
}

fn odd_file_names_stay_text(site: &Site) {
    let history = r#"
        for name in 'tests/a b.sh' "tests/it's.sh" 'tests/$(exit 1);*.sh' $'tests/line\r\nbreak.sh' \
            $'tests/latin\xe9.sh' tests/日本.sh ./-x_test.sh; do
            echo 'echo >>count; grep -q fixed "my state"' >"$name"
        done
        echo fixed >'my state'; echo new >$'"odd"\t\xff'; commit $'Fix \e[2J $(exit 1)'"#;
    create_history(site, "", history);
    let test_command = format!("{TEST_COMMAND}; [ $(wc -l <count) = 7 ]");
    let stderr = exits(0, build_import(site, "").args(["--test", &test_command]));
    assert_lacks(&stderr, "\x1b");
    assert_has(&exits(0, &mut site.bench("check tasks")), "1 of 1 tasks are valid");
}

#[test]
fn the_table_gives_the_reason_for_each_commit() {
    let history = "echo text >notes; commit 'no test'
        echo true >tests/alone.sh; commit 'only a test'
        fix a; echo true >tests/a.sh; commit 'passes before'
        fix b; echo 'echo the cause; false' >tests/b.sh; commit 'fails after'
        echo {} >tests/data.json; echo more >notes; commit 'only data'
        mkdir -p .github/workflows; touch .github/workflows/tests.yml testing.py; commit 'no test'
        fix c; commit valid";
    let site = create_site("", history);
    let stderr = exits(0, &mut build_import(&site, "-w 2"));
    for (label, expected_count) in [
        ("Task", 1),
        ("has no parent", 1),
        ("adds or edits no test", 2),
        ("changes only tests", 1),
        ("has no file for {tests}", 1),
        ("pass before the commit", 1),
        ("fail after the commit", 1),
        ("All", 8),
    ] {
        assert_eq!(get_commit_count(&stderr, label), expected_count, "{label}");
    }
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD")]);
    let log = site.read(&format!("tasks/.import/{}.txt", get_task_id(&site, "HEAD~3")));
    assert_has(&log, "the cause");
}

#[test]
fn a_merge_is_one_task_with_the_messages_of_its_commits() {
    let history = "git checkout -qb topic; fix a; commit $'Fix a\\n\\nIt was broken.\\n\\nSigned-off-by: A <a@b>'
        fix b; commit 'Fix b'; commit 'Fix a'; commit 'Fix b'
        git checkout -q main; echo main >notes; commit unrelated
        git merge -q topic -m $'Merge pull request #7 from a/topic\\n\\nFix both (#7)'";
    let site = create_site("", history);
    assert_eq!(get_commit_count(&exits(0, &mut build_import(&site, "")), "All"), 3);
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD")]);
    assert_eq!(changed(&read_task_file(&site, "HEAD", "solution.patch")), ["a", "b"]);
    assert_eq!(read_task_file(&site, "HEAD", "repo/notes"), "main\n");
    let problem = read_task_file(&site, "HEAD", "problem.md");
    assert!(
        problem.starts_with("Fix both\n\nFix a\n\nIt was broken.\n\nFix b\n\n## "),
        "{problem}"
    );
}

#[test]
fn renamed_and_deleted_tests_are_removed_before_the_tests_run() {
    let start = "echo 'grep -q fixed state' >tests/old.sh; echo false >tests/obsolete.sh
        echo false >tests/shape; echo true >tests/last.sh";
    let history = "git mv tests/old.sh tests/new.sh; git rm -q tests/obsolete.sh tests/shape
        mkdir tests/shape; echo true >tests/shape/a.sh; echo fixed >state; commit rename
        git rm -q tests/last.sh; echo text >notes; commit 'only deletes a test'";
    let site = create_site(start, history);
    let whole_suite =
        "for file in $(find tests -type f); do bash $file || exit; done; [ ! -e tests/old.sh ]";
    let stderr = exits(0, build_import(&site, "").args(["--test", whole_suite]));
    assert_eq!(get_commit_count(&stderr, "adds or edits no test"), 1);
    assert_eq!(changed(&read_task_file(&site, "HEAD~", "solution.patch")), ["state"]);
    site.sh("rm -r tasks");
    exits(0, &mut build_import(&site, ""));
    let script = read_task_file(&site, "HEAD~", "tests/test.sh");
    assert_has(&script, "for file in tests/new.sh tests/shape/a.sh;");
}

#[test]
fn binary_files_links_and_modes_are_kept() {
    let history = r"printf 'new\0' | tee image.bin >tests/expected.bin; ln -s ../image.bin tests/link
        echo 'cmp tests/link tests/expected.bin && [ -x tests/a.sh -a -x tool ]' >tests/a.sh
        chmod +x tests/a.sh; commit 'edits a binary'
        printf 'x\0' >added.bin; echo '[ -e added.bin ]' >tests/b.sh; commit 'needs a new binary'";
    let site = create_site(r"printf 'old\0' >image.bin; touch tool; chmod +x tool", history);
    let stderr = exits(0, &mut build_import(&site, ""));
    assert_eq!(get_commit_count(&stderr, "fail after the commit"), 1);
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD~")]);
    assert_has(&read_task_file(&site, "HEAD~", "tests/test.sh"), "for file in tests/a.sh;");
}

#[test]
fn attributes_and_configuration_change_no_byte() {
    let start = r"printf '* export-ignore ident filter=mark\nnotes eol=crlf\n' >.gitattributes
        printf '$Id$\n' >notes; printf 'broken\r\n' >state";
    let history = r"fix state; printf 'fixed\r\n' >state; commit fix
        git config filter.mark.smudge 'touch ~/filtered; cat'";
    let site = create_site(start, history);
    site.folder.write("home/.gitconfig", "[core]\nautocrlf = true\n[diff]\nnoprefix = true\n");
    exits(0, &mut build_import(&site, ""));
    assert_eq!(read_task_file(&site, "HEAD", "repo/notes"), "$Id$\n");
    assert_has(&read_task_file(&site, "HEAD", "solution.patch"), "-broken\r\n+fixed\r\n");
    assert!(!site.folder.has("home/filtered"));
}

#[test]
fn a_submodule_has_the_files_of_its_recorded_commit() {
    let start = "git init -q library; (cd library; echo old >version; commit old)";
    let history =
        "fix a; echo 'grep -q old library/version' >>tests/a.sh; sed -i '1s/$/ || exit/' tests/a.sh
        commit 'needs the library'
        (cd library; echo new >version; commit new); fix b; commit 'moves the library'";
    let site = create_site(start, history);
    exits(0, &mut build_import(&site, ""));
    assert_eq!(list_task_ids(&site).len(), 2);
    assert_eq!(read_task_file(&site, "HEAD", "repo/library/version"), "old\n");
    assert_eq!(changed(&read_task_file(&site, "HEAD", "solution.patch")), ["b"]);
    assert_eq!(site.sh("find tasks -name .git"), "");
    site.sh("rm -rf tasks source/library");
    assert_eq!(
        get_commit_count(&exits(0, &mut build_import(&site, "")), "fail after the commit"),
        1
    );
    assert_eq!(site.sh("find tasks/*/repo/library -mindepth 1"), "");
}

#[test]
fn a_flaky_test_is_rejected_on_either_side() {
    let site = Site::new(Host);
    site.folder.write("home/a.sh", format!("{COUNT_RUNS}[ $(count_runs a) = 2 ]"));
    site.folder.write("home/b.sh", format!("{COUNT_RUNS}[ $(count_runs b) != 1 ]"));
    create_history(
        &site,
        "",
        "for name in a b; do fix $name; cp ~/$name.sh tests; commit $name; done",
    );
    assert_eq!(get_commit_count(&exits(1, &mut build_import(&site, "")), "are flaky"), 2);
    assert_eq!(list_task_ids(&site).len(), 0);
}

#[test]
fn a_test_may_hang_before_the_commit_but_not_after_it() {
    let history = "fix a; echo '[ -e a ] || sleep 1000' >tests/a.sh; commit 'fixes a hang'
        fix b; echo '[ -e b ] && sleep 1000' >tests/b.sh; commit hangs";
    let site = create_site("", history);
    let stderr = exits(0, &mut build_import(&site, "--test-timeout 5 -w 2"));
    assert_eq!(get_commit_count(&stderr, "time out after the commit"), 1);
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD~")]);
}

#[test]
fn the_problem_lists_the_names_that_only_the_solution_has() {
    let site = Site::new(Host);
    site.folder.write(
        "home/shapes.py",
        r#"
def compute_area(width, rounding=None):
    """Returns the surface_size."""
    local_total = old_helper(width)
    # a comment_word
    return unused_by_tests(local_total)
class Polygon: pass
"#,
    );
    site.folder.write(
        "home/test_shapes.py",
        r#"
from package.shapes import Polygon, compute_area
def test_area(
    width,
):
    local_total = compute_area(width, rounding=2) + old_helper(1)
    assert local_total, "surface_size comment_word"
"#,
    );
    let start = "mkdir package; echo 'x = old_helper(0)' >package/old.py; echo 'rounding = 1' >tests/old.py";
    let history = "cp ~/shapes.py package; cp ~/test_shapes.py tests; echo compute_area >NEWS.md; commit shapes";
    create_history(&site, start, history);
    exits(0, build_import(&site, "").args(["--test", "[ -e package/shapes.py ]"]));
    let problem = read_task_file(&site, "HEAD", "problem.md");
    let entries: Vec<&str> = problem.lines().filter(|line| line.starts_with("- ")).collect();
    let names = ["Polygon", "compute_area", "rounding", "shapes"];
    assert_eq!(entries, names.map(|name| format!("- `{name}`, in `package/shapes.py`")));
}

#[test]
fn short_problems_are_listed_and_messages_are_normalized() {
    let history = r#"fix a; commit ''
        fix b; commit "$(seq -s ' ' 15)"
        fix c; commit '修复了当输入为空列表时平均值函数会崩溃的问题'
        fix d; git add -A; printf '\xef\xbb\xbf\r\n\r\nFix d\r\n\r\nNow.\r\nAcked-by: A\r\n\r\n' |
            git commit -q --cleanup=verbatim -F -"#;
    let site = create_site("", history);
    let stderr = exits(0, &mut build_import(&site, ""));
    let listing = stderr.split_once("2 of 4 problems have fewer than 15 words").unwrap().1;
    assert_has(listing, &get_task_id(&site, "HEAD"));
    assert_has(listing, &get_task_id(&site, "HEAD~3"));
    assert!(read_task_file(&site, "HEAD", "problem.md").starts_with("Fix d\n\nNow.\n\n## "));
}

#[test]
fn describe_writes_the_problem_of_valid_commits_only() {
    let site =
        create_site("", "fix a; commit 'Fix $(a)'; fix b; echo false >tests/b.sh; commit invalid");
    for (command, expected_message) in
        [("echo no key >&2; false", "no key"), ("echo", "it printed nothing")]
    {
        let stderr = exits(1, build_import(&site, "").args(["--describe", command]));
        assert_has(&stderr, &format!("--describe failed: {expected_message}"));
        assert_eq!(list_task_ids(&site).len(), 0);
    }
    let command = r"cat >>input; echo noise >&2; printf '\xef\xbb\xbfThe problem.\r\n'";
    exits(0, build_import(&site, "").args(["--describe", command]));
    assert!(site.read("input").starts_with("Fix $(a)\n\ndiff --git a/a b/a\n"));
    assert_eq!(changed(&site.read("input")), ["a", "tests/a.sh"]);
    assert!(read_task_file(&site, "HEAD~", "problem.md").starts_with("The problem.\n\n## "));
}

#[test]
fn range_limit_and_paths_narrow_the_commits() {
    let history = "fix a; commit a; fix b; commit b; fix c; commit c
        mkdir checks; echo fixed >d; echo 'grep -q fixed d' >checks/d.txt; echo false >checks/helper; commit d";
    let site = create_site("", history);
    exits(0, &mut build_import(&site, "--range HEAD~4..HEAD~2 --limit 1"));
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD~2")]);
    let stderr = exits(0, &mut build_import(&site, "--test-path checks --run-path *.txt"));
    assert_eq!(get_commit_count(&stderr, "adds or edits no test"), 3);
    assert_eq!(changed(&read_task_file(&site, "HEAD", "solution.patch")), ["d"]);
}

#[test]
fn a_bare_shallow_source_is_only_read() {
    let site = create_site("", "fix a; commit a; fix b; commit b");
    site.sh("mv source full; git clone -q --bare --depth 2 file://$PWD/full source");
    let list_files = || site.sh("find source -printf '%p %s %T@\n' | sort");
    let expected_files = list_files();
    let stderr = exits(0, &mut build_import(&site, ""));
    assert_eq!(get_commit_count(&stderr, "has no parent"), 1);
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD")]);
    assert_eq!(list_files(), expected_files);
}

#[test]
fn a_killed_import_continues_and_repeats_nothing() {
    let history = r#"fix a; echo '[ -e ~/resumed ] || { touch ~/blocked; sleep 1000; }; [ -e a ]' >tests/a.sh; commit a
        fix b; echo 'echo b >>~/runs' >tests/b.sh; commit b
        fix c; echo 'echo c >>~/runs; [ -e c ]' >tests/c.sh; commit c"#;
    let site = create_site("", history);
    let running = start(&mut build_import(&site, ""));
    wait_until("the last commit's test blocks", || site.folder.has("home/blocked"));
    assert_has(&exits(2, &mut build_import(&site, "")), "another import is already writing");
    drop(running);
    assert_eq!(list_task_ids(&site), [get_task_id(&site, "HEAD")]);
    site.folder.write("home/resumed", "");
    let stderr = exits(0, &mut build_import(&site, ""));
    assert_eq!(get_commit_count(&stderr, "Task"), 2);
    assert_eq!(get_commit_count(&stderr, "pass before the commit"), 1);
    assert_eq!(site.folder.read("home/runs"), "c\nc\nc\nc\nb\n");
}

#[test]
fn other_flags_retry_rejections_and_replace_no_task() {
    let history = r#"fix a; commit a; fix b; commit b
        fix c; echo '[ -e c -a -n "$FEATURE" ]' >tests/c.sh; commit c"#;
    let site = create_site("", history);
    exits(0, &mut build_import(&site, ""));
    let [edited_id, excluded_id] = ["HEAD~2", "HEAD~"].map(|revision| get_task_id(&site, revision));
    site.write(&format!("tasks/{edited_id}/problem.md"), "Edited.");
    site.sh(&format!("cd tasks; mv {excluded_id} _{excluded_id}"));
    let stderr = exits(0, &mut build_import(&site, "--env FEATURE=on"));
    assert_has(&stderr, "2 of 3 tasks were written with other settings");
    assert_eq!(read_task_file(&site, "HEAD~2", "problem.md"), "Edited.");
    assert!(!site.has(&format!("tasks/{excluded_id}")));
}

#[test]
fn a_command_that_never_passes_stops_the_import() {
    let site = create_site("", "for name in $(seq 14); do fix $name; commit $name; done");
    let mut import = build_import(&site, "");
    import.args(["--test", r"[ -e ~/installed ] || { printf 'no runner\e[2J'; exit 127; }"]);
    let stderr = exits(2, &mut import);
    assert_has(&stderr, "the test command passed on none");
    assert_has(&stderr, "Exit code 127\nno runner\\u{1b}");
    assert!(get_commit_count(&stderr, "Not tested") > 0);
    site.folder.write("home/installed", "");
    assert_eq!(
        get_commit_count(&exits(1, import.args(["--limit", "2"])), "pass before the commit"),
        2
    );
    let stderr =
        exits(2, build_import(&site, "--limit 1").args(["--setup", "echo no compiler; false"]));
    assert_eq!(get_commit_count(&stderr, "the setup fails"), 1);
    assert_has(&stderr, "no compiler");
}

#[test]
fn a_late_pass_on_another_worker_resumes_a_stopped_import() {
    let history = r#"for name in $(seq 13); do fix $name; echo false >tests/$name.sh; commit $name; done
        fix slow; echo 'until [ -e ~/released ]; do sleep 0.1; done' >tests/slow.sh; commit slow"#;
    let site = create_site("", history);
    let running = start(&mut build_import(&site, "-w 2"));
    let record_path = format!("tasks/.import/{}.json", get_task_id(&site, "HEAD~10"));
    wait_until("the tenth commit is rejected", || site.has(&record_path));
    site.folder.write("home/released", "");
    let stderr = running.finish().stderr;
    assert_eq!(get_commit_count(&stderr, "pass before the commit"), 1);
    assert_eq!(get_commit_count(&stderr, "fail after the commit"), 13);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let site = create_site("", "fix a; commit a");
    site.sh("mkdir plain; git init -q empty; touch file");
    for (arguments, expected_message) in [
        ("missing", "cannot read the repository \"missing\""),
        ("plain", "not a git repository"),
        ("source/tests", "is a subdirectory of a repository"),
        ("empty", "cannot list the commits of \"HEAD\""),
        ("source --range=--output=leak", "cannot list the commits"),
        ("source --range HEAD..HEAD", "holds no commit"),
        ("source --limit 0", "a whole number from 1"),
        ("source --env HOME", "it takes NAME=VALUE"),
        ("source --test-path ../a", "--test-path is invalid"),
        ("source --test-path absent", "no commit changes both tests and other files"),
        ("source --test=", "it is blank"),
        ("source -o file", "cannot create \"file\""),
    ] {
        let mut import = site.bench(&format!("import-commits -o tasks --test true {arguments}"));
        assert_has(&exits(2, &mut import), expected_message);
    }
    assert!(!site.has("tasks") && !site.has("source/leak"));
}

#[test]
fn a_source_that_commands_can_read_gets_a_warning() {
    let site = create_site("", "fix a; commit a");
    assert_has(&exits(0, &mut build_import(&site, "--mount source")), "Warning: commands can read");
}

#[test]
fn check_repeat_fails_a_flaky_task() {
    let site = Site::with(&["solved", "stable", "unpatched"]);
    let solution = "--- a/state\n+++ b/state\n@@ -1 +1 @@\n-broken\n+fixed\n";
    for (id, condition) in
        [("solved", "&& [ $runs != 6 ]"), ("stable", ""), ("unpatched", "|| [ $runs = 3 ]")]
    {
        let script =
            format!("{COUNT_RUNS}runs=$(count_runs {id}); grep -x fixed state {condition}");
        site.write(&format!("tasks/{id}/tests/test.sh"), script);
        site.write(&format!("tasks/{id}/solution.patch"), solution);
    }
    let stderr = exits(1, &mut site.bench("check tasks --repeat 3"));
    assert_has(&stderr, "solved: FAILED: it is flaky: it fails with its solution in run 3");
    assert_has(&stderr, "unpatched: FAILED: it is flaky: it passes with no patch in run 2");
    assert_has(&stderr, "1 of 3 tasks are valid");
    assert_eq!(site.folder.read("home/stable").len(), 6);
}

#[test]
fn check_repeat_grades_each_side_of_a_row_again() {
    let site = with_grader(&[row("a", json!({"patch": "fixed"}))]);
    exits(0, &mut site.bench("check rows.jsonl --repeat 2"));
    assert_eq!(graded(&site).len(), 4);
}

/// Returns a site whose `~/click` has one valid commit, and a command that runs a code block of the
/// manual there. Its `python` runs test files with bash.
fn prepare_manual_block(block_index: usize) -> (Site, Command) {
    let site = create_site("", "fix state; commit 'Fix the state'");
    site.sh("mv source ~/click; mkdir -p ~/.local/bin");
    site.folder.program("home/.local/bin/python", r#"bash "${@: -1}""#);
    let block =
        MANUAL.split("```bash\n").nth(block_index + 1).unwrap().split("```").next().unwrap();
    let script = block
        .replace("anthropic/claude-sonnet-5-5", &site.folder.script(&[FIX, SUBMIT]))
        .replace("ollama/qwen3-coder", &site.folder.script(&[SUBMIT]));
    let search_path = format!(
        "{}:{}:{}",
        site.folder.path("home/.local/bin"),
        Path::new(BENCH).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut bash = site.command("bash");
    bash.args(["-ec", &script]).env("PATH", search_path);
    (site, bash)
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_manual_leads_to_a_paired_report() {
    let (site, mut bash) = prepare_manual_block(0);
    exits(0, &mut bash);
    let id = &list_task_ids(&site)[0];
    assert_eq!(site.json(&format!("runs/a/{id}/result.json"))["resolved"], true);
    assert_eq!(site.json(&format!("runs/b/{id}/result.json"))["resolved"], false);
    assert_has(&site.read("report.html"), id);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_describe_recipe_has_a_model_write_the_problem() {
    let (site, mut bash) = prepare_manual_block(1);
    let server = Server::new(Api::Chat, [submit("The state should be fixed.")]);
    bash.env("BASHLOOP_MODEL", "hosted_vllm/scripted").env("HOSTED_VLLM_API_BASE", server.url());
    exits(0, &mut bash);
    assert_has(&server.last().last_told(), "Fix the state\n\ndiff --git");
    assert!(site.sh("cat tasks/*/problem.md").starts_with("The state should be fixed.\n\n## "));
}
