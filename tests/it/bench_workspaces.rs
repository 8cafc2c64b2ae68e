//! How a workspace is built: the copy of a task's files, its repository, and the processes that this takes.

use crate::bench_support::{Place::*, *};
use crate::support::*;
use std::process::Command;

everywhere! {
    tests_can_use_git_in_a_plain_directory
    attributes_apply_to_the_starting_commit_and_not_to_the_patch
}

fn tests_can_use_git_in_a_plain_directory(site: &Site) {
    site.task("a");
    site.write("tasks/a/repo/unchanged", "old\n");
    // Unlike `status`, `diff-files` lists each file whose cached status git does not accept.
    let test_script =
        "git diff-files --name-only; git log --format=%s; git show HEAD:state; git fsck";
    site.write("tasks/a/tests/test.sh", test_script);
    let expected = "state\nStarting state\nbroken\n";
    // The file keeps its size, and nothing that the model does to its repository reaches the tests.
    let commands = ["echo mended >state; git commit -qam model", "rm -rf .git"];
    exits(0, &mut site.replay("tasks", &commands));
    assert_eq!(site.read("out/a/test.txt"), expected);

    // `grade` has no repository from a run to start from.
    site.write("tasks/a/tests/test.sh", format!("echo again; {test_script}"));
    exits(0, &mut site.bench("grade out tasks"));
    assert_eq!(site.read("out/a/test.txt"), format!("again\n{expected}"));
}

fn attributes_apply_to_the_starting_commit_and_not_to_the_patch(site: &Site) {
    site.task("a");
    site.write("tasks/a/repo/part/.gitattributes", "* text=auto\n");
    site.write("tasks/a/repo/part/dos", "one\r\ntwo\r\n");
    site.write("tasks/a/tests/test.sh", r"printf 'one\r\n2\r\n' | cmp - part/dos");
    let commands = ["git show HEAD:part/dos; git status --short", "sed -i s/two/2/ part/dos"];
    exits(0, &mut site.replay("tasks", &commands));
    assert_eq!(site.told("a")[0], "Exit code 0\none\ntwo\n");
    assert_has(&site.patch("a"), " one\r\n-two\r\n+2\r\n");
    assert_eq!(site.result("a")["resolved"], true);
}

#[test]
fn each_task_is_graded_with_its_own_repository() {
    let site = Site::with(&["a", "b", "c"]);
    for id in ["a", "b", "c"] {
        site.write(&format!("tasks/{id}/repo/id"), id);
        site.write(&format!("tasks/{id}/tests/test.sh"), "git show HEAD:id");
    }
    exits(0, &mut site.replay("tasks -w 2", &[FIX]));
    for id in ["a", "b", "c"] {
        assert_eq!(site.read(&format!("out/{id}/test.txt")), id);
    }
}

#[test]
fn a_path_that_git_refuses_is_skipped() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/repo/git~1", "reserved on Windows\n");
    exits(0, &mut site.replay("tasks", &[FIX]));
    assert_eq!(changed(&site.patch("a")), ["state"]);
    assert_eq!(site.result("a")["resolved"], true);
}

#[test]
fn a_copy_keeps_file_types_modes_and_times_and_is_writable() {
    let site = Site::with(&["a"]);
    site.sh("cd tasks/a/repo; mkdir -p part/empty; cd part; touch program; ln -s /absent link; mkfifo pipe
        chmod 500 program; chmod 700 empty; touch -hd @1000000000 program link empty .");
    let command = "cd part; stat -c '%n %a %Y' program empty link; readlink link; test -p pipe";
    exits(0, &mut site.replay("tasks", &[command]));
    let listing = "program 700 1000000000\nempty 700 1000000000\nlink 777 1000000000\n/absent\n";
    assert_eq!(site.told("a")[0], format!("Exit code 0\n{listing}"));
}

#[test]
fn a_plain_directory_is_staged_once_and_into_a_pack() {
    let site = Site::with(&["a"]);
    site.sh("cd tasks/a/repo; for index in {1..300}; do echo $index >$index; done");
    let trace_flag = format!("--pass-env GIT_TRACE={}", site.path("trace"));
    exits(0, &mut site.replay(&format!("tasks {trace_flag}"), &["git count-objects -v", FIX]));
    assert_has(&site.told("a")[0], "in-pack: 301\n");
    assert_eq!(site.result("a")["resolved"], true);
    let trace = site.read("trace");
    assert_eq!(trace.matches("built-in: git add -A").count(), 1, "{trace}");
    assert_lacks(&trace, "update-index");
}

/// Returns `command`, started by `prefix`.
fn add_prefix(site: &Site, prefix: &[&str], command: &Command) -> Command {
    let mut wrapper = site.command(prefix[0]);
    wrapper.args(&prefix[1..]).arg(command.get_program()).args(command.get_args());
    wrapper
}

#[test]
#[ignore = "needs bubblewrap and strace"]
fn a_task_of_two_steps_starts_at_most_40_programs() {
    let site = Site::new(Sandbox);
    let count_programs = || {
        let strace = ["strace", "-f", "-qq", "-z", "-e", "trace=execve", "-o", "trace"];
        exits(0, &mut add_prefix(&site, &strace, &site.replay("tasks", &[FIX])));
        assert_eq!(site.result("a")["resolved"], true);
        site.sh("rm -r out");
        site.read("trace").matches("execve(").count()
    };
    site.task("a");
    let base_count = count_programs();
    site.task("b");
    let program_count = count_programs() - base_count;
    assert!(program_count <= 40, "{program_count} programs for one task");
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_limit_that_allows_no_worker_is_named_before_any_task_starts() {
    let site = Site::with(&["a", "b"]);
    let prefix = ["bash", "-c", r#"ulimit -u 12; exec "$@""#, "bash"];
    let messages = exits(2, &mut add_prefix(&site, &prefix, &site.replay("tasks -w 16", &[FIX])));
    assert_has(&messages, "the process limit (ulimit -u) is 12");
    assert!(!site.has("out/a/record.jsonl"));
}

#[test]
#[ignore = "needs root, whose other processes do not count against the limit"]
fn a_process_limit_lowers_the_worker_count() {
    let site = Site::with(&["a", "b", "c"]);
    let prefix = ["bash", "-c", r#"ulimit -u 40; exec "$@""#, "bash"];
    let messages = exits(0, &mut add_prefix(&site, &prefix, &site.replay("tasks -w 3", &[FIX])));
    assert_has(&messages, "Using 2 of 3 workers: the process limit (ulimit -u) is 40");
    assert_eq!(site.figure("out", "Resolved"), "100.0%");
}

#[test]
fn tests_that_could_not_fork_run_again() {
    let site = Site::with(&["a"]);
    let marker_path = site.path("failed");
    let failure = "echo 'bash: fork: Resource temporarily unavailable'; exit 254";
    let test_script = format!("[ -e {marker_path} ] || {{ : >{marker_path}; {failure}; }}");
    site.write("tasks/a/tests/test.sh", test_script);
    exits(0, &mut site.replay("tasks", &[FIX]));
    assert!(site.has("failed"));
    assert_eq!(site.result("a")["resolved"], true);
}
