//! No output path destroys the user's files, is destroyed by a command, or reveals a secret.

use crate::bench_support::*;
use crate::server::{self, Api, Reply, Server, bash, submit};
use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn a_record_in_the_working_directory_survives_any_command() {
    let git = "git -c user.name=test -c user.email=";
    let stash = format!("git init -q; {git} commit -q --allow-empty -m one; {git} stash -uq");
    let cases = [
        ["git init -q; git clean -fdq", "true"],
        ["rm -r logs", "true"],
        [": >logs/run.jsonl", "echo junk >>logs/run.jsonl"],
        ["sed -i s/reply/other/ logs/*", "mv logs/run.jsonl moved"],
        [&stash, "rm -r logs; git stash pop -q"],
    ];
    for [first, second] in cases {
        let folder = Folder::new();
        folder.write("work/logs/other", "");
        let record = folder.path("work/logs/run.jsonl");
        let run =
            run(folder.replay(&[first, second, SUBMIT]).args(["-o", &record])).ended("Submitted");
        assert_eq!((run.all("reply").len(), run.entries.len()), (3, 9), "{first}");
        assert_eq!(std::fs::read_dir(folder.path("state/bashloop/backups")).unwrap().count(), 0);
    }
}

#[test]
fn a_record_that_was_deleted_just_before_a_kill_is_resumed() {
    for resume_flags in [&["-c"][..], &["--resume", "run.jsonl"]] {
        let folder = Folder::new();
        let model = folder.script(&["rm run.jsonl; touch ready; sleep 600", SUBMIT]);
        let agent =
            start(folder.bashloop().args(["-m", &model, "-y", "-t", "task", "-o", "run.jsonl"]));
        wait_until("the record is deleted", || folder.has("work/ready"));
        drop(agent);
        assert_eq!(
            run(folder.bashloop().args(["-m", &model, "-y"]).args(resume_flags)).code,
            Some(0)
        );
        assert_has(&folder.read("work/run.jsonl"), "interrupted");
    }
}

#[test]
fn a_redo_keeps_the_old_files_until_its_attempt_has_finished() {
    let site = Site::with(&["a", "b"]);
    let is_key_valid = Arc::new(AtomicBool::new(true));
    let server = Server::with(Api::Chat, {
        let is_key_valid = is_key_valid.clone();
        move |request| match (
            is_key_valid.load(Ordering::Relaxed),
            &*task_of(request),
            step_of(request),
        ) {
            (true, ..) => solve(request),
            (false, "b", 0) => bash("echo worse >state"),
            _ => server::error(401, "expired"),
        }
    });
    exits(0, &mut site.served("tasks", &server));
    let old_files = site.sh("cat out/preds.json out/[ab]/*");
    is_key_valid.store(false, Ordering::Relaxed);
    assert_has(&exits(1, &mut site.served("tasks --redo-existing", &server)), "expired");
    assert_eq!(site.sh("cat out/preds.json out/[ab]/*"), old_files);

    is_key_valid.store(true, Ordering::Relaxed);
    let request_count = server.count();
    exits(0, &mut site.served("tasks", &server));
    assert_eq!(server.count() - request_count, 3, "the reply that b got is not requested again");
    assert_eq!([&site.result("a")["resolved"], &site.result("b")["resolved"]], [true, false]);
    assert_eq!(site.sh("ls out/[ab]/replaced/* | wc -l; find out/[ab] -name '.*'"), "2\n");
}

#[test]
fn a_replacement_that_a_kill_interrupted_is_finished() {
    let site = Site::with(&["a"]);
    let server = Server::new(Api::Chat, [bash(FIX), submit(""), Reply::Stall(vec![])]);
    exits(0, &mut site.served("tasks", &server));
    site.sh(
        "cd out/a; mkdir .replacing; mv result.json patch.diff .replacing; echo old >patch.diff",
    );
    exits(0, &mut site.served("tasks", &server));
    assert_has(&site.patch("a"), "+fixed");
    assert_eq!((server.count(), site.has("out/a/.replacing")), (2, false));
}

#[test]
fn an_output_directory_does_not_take_over_the_users_files() {
    let site = Site::with(&["a"]);
    site.write("mine/a/problem.md", "my notes");
    assert_has(&exits(2, &mut site.replay("tasks -o mine", &[FIX])), "is not from a run");
    assert_eq!(site.read("mine/a/problem.md"), "my notes");
}

#[test]
fn the_page_goes_through_links_and_pipes_and_replaces_only_a_page() {
    let site = Site::with(&["a"]);
    exits(0, &mut site.replay("tasks", &[FIX]));
    let report = format!("{} report out --html", quote(BENCH));
    site.sh(&format!(
        "echo old >target.html; ln -s target.html link; ln -s created dangling; mkfifo fifo
        {report} link; {report} dangling; {report} /dev/null | grep Resolved
        cat fifo >from-fifo & {report} fifo; wait
        {report} /dev/stdout | cat >piped; {report} /dev/stdout >redirected
        test -L link -a -L dangling -a -p fifo
        for copy in created from-fifo piped redirected; do cmp target.html $copy; done"
    ));
    assert!(site.read("target.html").starts_with("<!doctype html>"));
    let old_files = site.sh("cat out/a/* tasks/a/problem.md");
    for path in ["out/a/record.jsonl", "tasks/a/problem.md", "out"] {
        assert_has(&exits(2, &mut site.bench(&format!("report out --html {path}"))), path);
    }
    assert_eq!(site.sh("cat out/a/* tasks/a/problem.md; find . -name '.draft*'"), old_files);
}

#[test]
fn what_the_record_withholds_is_in_no_other_file_and_its_copies_are_private() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/tests/test.sh", "env");
    let server =
        Server::new(Api::Chat, [bash("env | tee listing"), server::error(400, "no"), submit("")]);
    let passed = "--pass-env DATABASE_URL=postgres://me:VALUE-1@db/x --pass-env A_TOKEN=VALUE-2";
    let mut bench = site.served(&format!("tasks {passed}"), &server);
    bench.args([
        "--base-url",
        &server.url().replace("//", "//me:VALUE-3@"),
        "--before",
        ": VALUE-4",
    ]);
    bench.args(["--after=: VALUE-5", "--verify", ": VALUE-6"]);
    let messages = exits(1, &mut bench) + &exits(0, &mut bench);
    let report = run(&mut site.bench("report out --html page.html")).stdout;
    assert_has(&site.read("out/a/test.txt"), "DATABASE_URL=[masked");
    assert_lacks(&(site.sh("cat page.html out/*.json out/a/*") + &messages + &report), "VALUE-");
    assert_eq!(
        site.sh("stat -c %a page.html out/a/{record.jsonl,log.txt,a.traj.json}"),
        "600\n".repeat(4)
    );
    // A checksum still tells one hook from another.
    assert_has(&exits(2, bench.args(["--verify", "false"])), "agent_flags");
}
