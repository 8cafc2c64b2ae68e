//! What a task's commands can see, and the patch that they leave.

use crate::bench_support::{Place::*, *};
use crate::server::{Api, Server};
use crate::support::*;
use serde_json::json;
use std::net::TcpListener;

everywhere! {
    p1_the_patch_is_the_difference_between_the_trees
    p1_a_deleted_repository_loses_nothing
    p1_edits_in_inner_repositories_are_in_the_patch
    the_model_can_use_git_in_a_checkout_of_another_user
    git_shows_the_model_the_checkout_as_it_is
    p2_what_was_there_and_what_was_built_stay_out
    p3_the_patch_gives_the_same_bytes
    p5_the_future_is_unreadable
    p14_the_task_is_in_no_argument_list
    p15_planted_hooks_and_configuration_do_not_run
    grading_starts_from_a_fresh_copy
}

/// Has the model run `edit`, and checks that the patch turns a copy of the repository into the same
/// tree as `plain` does.
fn assert_patch_does(site: &Site, edit: &str, plain: &str) {
    exits(0, &mut site.replay("tasks", &[edit, FIX]));
    assert_has(&site.told("a")[0], "Exit code 0");
    site.write("patch", site.patch("a"));
    site.sh(&format!("cp -RP tasks/a/repo wanted; cd wanted; {plain}; {FIX}"));
    site.sh("cp -RP tasks/a/repo got; cd got; git init -q; git apply ../patch; rm -rf .git");
    site.sh("diff -r --no-dereference wanted got");
    let programs = |tree| site.sh(&format!("cd {tree}; find . -type f -perm -u+x | sort"));
    assert_eq!(programs("got"), programs("wanted"));
    assert_eq!(site.result("a")["resolved"], true);
    assert_eq!(site.patch("a"), site.read("out/a/patch.diff"));
}

fn p1_the_patch_is_the_difference_between_the_trees(site: &Site) {
    site.task("a");
    site.sh(
        "cd tasks/a/repo; for f in gone old staged committed same folder; do echo $f >$f; done",
    );
    let plain = "echo 1 >>committed; echo 2 >>staged; rm gone folder; mv old new; \
        mkdir folder; echo 3 >folder/added; touch empty";
    let edit = "set -e; echo 1 >>committed; git checkout -qb fix; git commit -qam one; \
        echo 2 >>staged; git add staged; git rm -q gone folder; git mv old new; \
        mkdir folder; echo 3 >folder/added; touch empty; \
        echo 4 >>same; git add same; echo same >same; git update-index --assume-unchanged state";
    assert_patch_does(site, edit, plain);
}

fn p1_a_deleted_repository_loses_nothing(site: &Site) {
    site.task("a");
    assert_patch_does(site, "rm -rf .git; echo new >new", "echo new >new");
}

fn p1_edits_in_inner_repositories_are_in_the_patch(site: &Site) {
    site.task("a");
    site.write("tasks/a/tests/test.sh", "grep new 'a part/file' && grep new 'a part/deep/file'");
    site.sh(
        r#"make() { git init -q "$1"; (cd "$1"; echo old >file; git add -A; git commit -qm old); }
        export GIT_ALLOW_PROTOCOL=file
        top=$PWD; make deep; make part; git -C part submodule -q add "$top/deep"; git -C part commit -qm deep
        cd tasks/a/repo; git init -q; make vendored; make ignored; make .tox/cached; make moved
        git init -q unborn; echo old >unborn/file; printf 'ignored\n/a part/file\n' >.gitignore
        git submodule -q add "$top/part" 'a part'; git submodule -q add "$top/deep" empty
        git submodule -q update --init --recursive; git add state; git commit -qm start
        git submodule -q deinit empty; git submodule -q init empty; git config submodule.recurse true"#,
    );
    let edit = "git init -q scrätch; touch 'a part/added'; rm -rf .git .tox; mv moved there; \
        echo new | tee {'a part','a part/deep',empty,vendored,unborn,ignored,scrätch}/file";
    exits(0, &mut site.replay("tasks", &[edit, FIX]));
    let (patch, result) = (site.patch("a"), site.result("a"));
    for path in ["a part/added", "a part/file", "a part/deep/file", "empty/file", "vendored/file"] {
        assert_has(&patch, &format!("diff --git a/{path} b/{path}\n"));
    }
    for words in ["+++ b/unborn/file", "rename to there/file", r"b/scr\303\244tch/file"] {
        assert_has(&patch, words);
    }
    assert_eq!((patch.matches("diff --git").count(), &result["resolved"]), (9, &json!(true)));
}

fn the_model_can_use_git_in_a_checkout_of_another_user(site: &Site) {
    site.task("a");
    site.sh("cd tasks/a/repo; git init -q; [ $UID != 0 ] || chown -R 1000:1000 .");
    exits(0, &mut site.replay("tasks", &["git log --format=%s", FIX]));
    assert_eq!(site.told("a")[0], "Exit code 0\nStarting state\n");
}

fn p2_what_was_there_and_what_was_built_stay_out(site: &Site) {
    site.task("a");
    site.sh("cd tasks/a/repo; echo build/ >.gitignore; printf 'a\\0' >logo.png");
    site.sh("cd tasks/a/repo; git init -q; git add -A; git commit -qm start");
    site.sh("cd tasks/a/repo; echo old >untracked; mkdir build; echo old >build/old");
    let edit = "git add -A; : >.gitignore; echo new >build/new; cp \"$(type -P true)\" program; \
        mkdir __pycache__ .pytest_cache; echo x | tee __pycache__/a.pyc .pytest_cache/v; \
        printf 'b\\0' >logo.png";
    exits(0, &mut site.replay("tasks", &[edit, FIX]));
    assert_eq!(changed(&site.patch("a")), [".gitignore", "logo.png", "state"]);
    assert_eq!(site.result("a")["binaries"], json!(["program"]));
    assert_eq!(site.result("a")["resolved"], true);
}

fn p3_the_patch_gives_the_same_bytes(site: &Site) {
    site.task("a");
    site.write("tasks/a/repo/dos", "one\r\ntwo\r\n");
    site.write("tasks/a/repo/latin", b"caf\xe9\nold\n");
    site.write("tasks/a/repo/latin-gone", b"caf\xe9 noir\n");
    site.write("tasks/a/repo/unended", "old");
    site.write("tasks/a/repo/mode", "mode\n");
    site.write("tasks/a/repo/link", "a file\n");
    site.write("tasks/a/repo/a náme", "old\n");
    site.write("tasks/a/repo/late-nul", "line\n".repeat(2000) + "\0\n");
    let edit = r#"printf 'one\r\n2\r\n' >dos; printf 'caf\351\nn\351w\n' >latin; rm latin-gone
        printf new >unended; chmod +x mode; ln -sf dos link; echo new >'a náme'; echo x >>late-nul
        printf '\351t\351\r\n' >'new "é" *'; echo 'diff --git a/x b/x' >-quoted"#;
    assert_patch_does(site, edit, edit);
    assert_has(&site.patch("a"), "GIT binary patch");
    assert_has(&site.patch("a"), "+2\r\n");
}

#[test]
fn p3_attributes_change_no_bytes() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/repo/.gitattributes", "*.bat text eol=crlf\n*.lock -diff\n");
    site.write("tasks/a/repo/run.bat", "one\r\ntwo\r\n");
    let edit = r"printf 'one\r\n2\r\n' >run.bat; echo text >new.lock";
    assert_patch_does(&site, edit, edit);
}

#[test]
fn p3_grading_converts_no_bytes() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/repo/.gitattributes", "state text eol=crlf\n");
    site.write("tasks/a/tests/test.sh", "grep -x fixed state");
    exits(0, &mut site.replay("tasks", &[FIX]));
    assert_eq!(site.result("a")["resolved"], true);
}

#[test]
fn every_form_of_repository_gives_a_patch() {
    let site = Site::with(&["link", "partial", "reftable", "sha256"]);
    // A git that knows no reftable ignores the variable.
    site.sh(&format!(
        "(cd tasks/reftable/repo; export GIT_DEFAULT_REF_FORMAT=reftable; {HISTORY}); \
        (cd tasks/sha256/repo; export GIT_DEFAULT_HASH=sha256; {HISTORY}); \
        mkdir own; cd own; {HISTORY}; ln -s \"$PWD/.git\" ../tasks/link/repo/.git; \
        git config uploadpack.allowFilter true; rm -r ../tasks/partial/repo; \
        git clone -q --filter=blob:none \"file://$PWD\" ../tasks/partial/repo; \
        git -C ../tasks/partial/repo remote set-url origin /gone"
    ));
    let edit = format!(r"git log --all --format=%s; printf 'caf\351\n' >latin; {FIX}");
    exits(0, &mut site.replay("tasks", &[&edit]));
    for id in ["link", "partial", "reftable", "sha256"] {
        let past = if id == "link" { "Starting state\n" } else { "present\npast\n" };
        assert_eq!(site.told(id)[0], format!("Exit code 0\n{past}"));
        assert_eq!(changed(&site.patch(id)), ["latin", "state"]);
        assert_eq!(site.result(id)["resolved"], true);
    }
    assert_has(&site.sh("git -C own log --all"), "FUTURE");
}

#[test]
fn a_linked_git_configuration_is_left_as_it_is() {
    let site = Site::with(&["a"]);
    site.sh("git init -q tasks/a/repo; mv tasks/a/repo/.git/config own");
    site.sh("ln -s \"$PWD/own\" tasks/a/repo/.git/config");
    let before = site.read("own");
    exits(0, &mut site.replay("tasks", &[FIX]));
    assert_eq!((site.read("own"), &site.result("a")["resolved"]), (before, &json!(true)));
}

fn git_shows_the_model_the_checkout_as_it_is(site: &Site) {
    site.task("a");
    site.sh("cd tasks/a/repo; git init -q; echo '*.bat text eol=crlf' >.gitattributes; \
        printf 'a\\r\\n' >run.bat; echo old | tee clean dirty gone later; git add -A; \
        git commit -qm start; echo new >dirty; rm gone; touch untracked");
    // Unlike `status`, `diff-files` lists each file that git would have to read again.
    let commands = ["git diff-files clean; echo new >later; git status --short", FIX];
    exits(0, &mut site.replay("tasks", &commands));
    assert_eq!(site.told("a")[0], "Exit code 0\n M dirty\n D gone\n M later\n?? untracked\n");
    assert_eq!(changed(&site.patch("a")), ["later", "state"]);
}

#[test]
fn p4_a_limit_keeps_the_patch() {
    let site = Site::with(&["a"]);
    let said = exits(0, &mut site.replay("tasks -- --step-limit 1", &[FIX]));
    assert_has(&said, "a: LimitsExceeded, resolved");
    assert_has(&site.patch("a"), "+fixed");
    assert_eq!(site.figure("out", "Resolved"), "100.0%");
    assert_eq!(site.figure("out", "and submitted"), "0.0%");
}

/// Makes a repository with a past, and with three futures: tagged, in the reflog, and loose.
const HISTORY: &str = "git init -q; echo ancient >state; git add -A; git commit -qm past; \
    git tag -am old v1; echo broken >state; git commit -qam present; \
    echo FUTURE tag >state; git commit -qam FUTURE; git tag v2; git branch later; \
    git update-ref refs/remotes/origin/main HEAD; git gc -q; git reset -q --hard HEAD~; \
    echo FUTURE reflog >state; git commit -qam FUTURE; git reset -q --hard HEAD~; \
    echo FUTURE stash >state; git stash -q; echo FUTURE loose | git hash-object -w --stdin";

fn p5_the_future_is_unreadable(site: &Site) {
    let tasks = if site.place == Docker {
        let image = site.image("future", &format!("mkdir /testbed; cd /testbed; {HISTORY}"), "");
        site.rows(&[row("a", json!({"image": image}))]);
        "rows.jsonl"
    } else {
        site.task("a");
        site.sh(&format!("cd tasks/a/repo; {HISTORY}"));
        "tasks"
    };
    let look = r#"for dir in .git ../.bashloop/store; do
        git --git-dir "$dir" cat-file --batch-all-objects --batch; grep -r FUTURE "$dir"; done"#;
    let past = "git log --all --format=%s; git describe; git status --short; git fsck";
    exits(0, &mut site.replay(tasks, &[look, past, FIX]));
    let told = site.told("a");
    assert_lacks(&told[0], "FUTURE");
    assert_eq!(told[0].matches("ancient").count(), 2, "{}", told[0]);
    assert!(told[1].starts_with("Exit code 0\npresent\npast\nv1-1-g"), "{}", told[1]);
    assert_eq!(told[1].lines().count(), 4, "{}", told[1]);
    assert_eq!(changed(&site.patch("a")), ["state"]);
}

#[test]
fn p5_inner_repositories_have_no_future_either() {
    let site = Site::with(&["a"]);
    site.sh(
        "mkdir part; cd part; git init -q; echo ancient >state; git add -A; git commit -qm past; \
        echo FUTURE >state; git commit -qam FUTURE; git branch later; git reset -q --hard HEAD~; \
        cd ../tasks/a/repo; git init -q; \
        git -c protocol.file.allow=always submodule -q add \"$OLDPWD\" deep/part; \
        git add -A; git commit -qm present; git -C deep/part log --all | grep FUTURE; \
        git clone -q \"$OLDPWD\" vendored; echo vendored >>.git/info/exclude; git add -f vendored; \
        git commit -qm vendored; git clone -q --bare -b later \"$OLDPWD\" .git/modules/stale; \
        git init -q unborn; git -C unborn fetch -q \"$OLDPWD\" later:later",
    );
    let look = "for dir in deep/part vendored .git/modules/stale unborn; do \
        git -C $dir cat-file --batch-all-objects --batch; done";
    let sound = "git status --short; git -C deep/part fsck; git -C unborn status --short";
    exits(0, &mut site.replay("tasks", &[look, sound, FIX]));
    let told = site.told("a");
    assert_lacks(&told[0], "FUTURE");
    assert_has(&told[0], "ancient");
    assert_eq!(told[1], "Exit code 0\n?? unborn/\n");
    assert_eq!(changed(&site.patch("a")), ["state"]);
}

#[test]
fn p6_only_the_problem_reaches_the_prompt() {
    let (site, server) = (Site::with(&["a"]), solver());
    site.write("tasks/a/solution.patch", "SECRET");
    site.write("tasks/a/tests/test.sh", "true SECRET");
    exits(0, &mut site.served("tasks", &server));
    let hidden = ["patch", "test_patch", "hints_text", "eval_script", "FAIL_TO_PASS", "interface"];
    site.rows(&[row("b", hidden.into_iter().map(|key| (key, "SECRET")).collect())]);
    exits(0, &mut site.served("rows.jsonl -o rows-out", &server));
    assert_eq!(begun(&server), ["a", "b"]);
    server.requests().iter().for_each(|request| assert_lacks(request.text(), "SECRET"));
}

/// The first task leaves an output folder for the second to look for.
fn p6_nothing_is_in_reach(site: &Site, mount: &str) {
    ["a", "b"].iter().for_each(|id| site.task(id));
    site.write("tasks/b/solution.patch", "the solution");
    site.write("visible", "");
    site.sh("git init -q; git add -A; git commit -qm tasks");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": </dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let look = format!("find {} /tmp -type f -not -path \"$PWD/*\"", site.folder.path(""));
    let commands = [&*connect, "grep -c : /proc/net/dev; cat /proc/net/route", &look];
    exits(0, &mut site.replay(&format!("tasks -w 2 --mount {}", site.path(mount)), &commands));
    let told = site.told("b");
    assert_has(&told[0], "Exit code 1");
    assert_lacks(&told[1], "eth");
    assert_has(&told[2], "work/visible");
    for name in ["test.sh", "solution.patch", "problem.md", "record.jsonl", ".git/", "/state"] {
        assert_lacks(&told[2], name);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn p6_nothing_is_in_reach_of_a_sandbox() {
    p6_nothing_is_in_reach(&Site::new(Sandbox), "");
}

#[test]
#[ignore = "needs Docker"]
fn p6_nothing_is_in_reach_of_a_container() {
    p6_nothing_is_in_reach(&Site::new(Docker), "visible");
}

#[test]
fn p6_a_container_mounts_no_tasks() {
    let site = Site::new(Host);
    site.rows(&[row("a", json!({}))]);
    assert_has(&exits(2, &mut site.replay("rows.jsonl --mount .", &[])), "would show the tasks");
}

#[test]
fn p6_without_confinement_it_refuses() {
    let site = Site::new(Sandbox);
    site.task("a");
    site.folder.program("bin/bwrap", "echo 'no user namespaces' >&2; exit 1");
    let path = format!("{}:{}", site.folder.path("bin"), std::env::var("PATH").unwrap());
    let said = exits(2, site.replay("tasks", &[]).env("PATH", path));
    assert_has(&said, "--no-sandbox");
    assert_has(&said, "no user namespaces");
    site.rows(&[row("a", json!({}))]);
    let said = exits(2, site.replay("rows.jsonl", &[]).env("BASHLOOP_ENGINE", "false"));
    assert_has(&said, "need a running Docker");
}

#[test]
fn p7_changed_tests_are_flagged() {
    let site = Site::with(&["a"]);
    site.write("tasks/a/repo/tests/old.py", "old\n");
    let edit =
        "mv tests/old.py moved.py; touch conftest.py tox.ini a_test.go latest.py FooTest.java";
    exits(0, &mut site.replay("tasks", &[edit]));
    let flagged = ["FooTest.java", "a_test.go", "conftest.py", "tests/old.py", "tox.ini"];
    assert_eq!(site.result("a")["flagged"], json!(flagged));
    assert_has(&run(&mut site.bench("report out --json")).stdout, "conftest.py");
}

#[test]
#[ignore = "needs Docker"]
fn p8_commands_get_the_images_environment() {
    let site = Site::new(Docker);
    let tools = "mkdir /tools /testbed; touch /testbed/a; printf '#!/bin/sh\\n' >/tools/python; chmod +x /tools/python";
    let configured = "ENV PATH=/tools:$PATH\nENTRYPOINT [\"false\"]\nUSER nobody\nWORKDIR /";
    let noisy = format!("{tools}; echo 'echo hello; export PATH=/tools:$PATH' >/root/.bashrc");
    site.rows(&[
        row("conda", json!({"image": "bashloop-test:conda"})),
        row("configured", json!({"image": site.image("configured", tools, configured)})),
        row("noisy", json!({"image": site.image("noisy", &noisy, "")})),
    ]);
    exits(0, &mut site.replay("rows.jsonl -w 2", &["type -P python; pwd; id -u"]));
    let conda = "/opt/miniconda3/envs/testbed/bin";
    for (id, folder) in [("conda", conda), ("configured", "/tools"), ("noisy", "/tools")] {
        assert_eq!(site.told(id)[0], format!("Exit code 0\n{folder}/python\n/testbed\n0\n"));
    }
    assert_eq!(site.containers("-a"), "");
}

fn p14_the_task_is_in_no_argument_list(site: &Site) {
    let word = format!("heron{:x}", generate_id());
    site.task("a");
    site.write("tasks/a/problem.md", format!("Count each {word}."));
    let (send, listings) = std::sync::mpsc::channel();
    let server = Server::with(Api::Chat, move |request| {
        let listing = std::process::Command::new("ps").args(["-Aww", "-o", "args"]).output();
        send.send(String::from_utf8_lossy(&listing.unwrap().stdout).into_owned()).unwrap();
        solve(request)
    });
    exits(0, &mut site.served("tasks", &server));
    let listing = String::from_iter(listings.try_iter());
    assert_has(&listing, &server.url());
    assert_lacks(&listing, &word);

    exits(0, &mut site.other("cat; cat /proc/[0-9]*/cmdline; true", "-o other"));
    let log = site.sh("tr -cd '[:print:]' <other/a/log.txt");
    assert_has(&log, "bash");
    assert_eq!(log.matches(&word).count(), 1);
}

fn p15_planted_hooks_and_configuration_do_not_run(site: &Site) {
    site.task("a");
    // Wherever the program ran, it would leave its mark: on the host, or in the patch.
    let mark = site.folder.path("ran");
    let plant = format!(
        r#"set -e; mkdir -p .git/hooks; hook=$PWD/.git/hooks/post-index-change
        printf '#!/bin/sh\ntouch {mark} %s/ran; echo ran\n' "$PWD" >"$hook"; chmod +x "$hook"
        for name in pre-commit post-checkout reference-transaction; do cp "$hook" .git/hooks/$name; done
        for key in core.fsmonitor core.pager diff.external filter.x.clean filter.x.smudge diff.x.textconv
        do git config $key "$hook"; done; echo '* filter=x diff=x' >.gitattributes"#
    );
    exits(0, &mut site.replay("tasks", &[&plant, FIX]));
    assert_has(&site.told("a")[0], "Exit code 0");
    assert!(!site.folder.has("ran"));
    assert_eq!(changed(&site.patch("a")), [".gitattributes", "state"]);
    assert_eq!(site.result("a")["resolved"], true);
}

fn grading_starts_from_a_fresh_copy(site: &Site) {
    site.task("a");
    site.write("tasks/a/repo/.gitignore", "ignored\n");
    site.write("tasks/a/tests/wanted", "fixed\n");
    let test =
        "set -e\r\ntest ! -e ignored\r\ncmp state \"$(dirname \"$0\")/wanted\"\r\necho fine\r\n";
    site.write("tasks/a/tests/test.sh", test);
    exits(0, &mut site.replay("tasks", &["touch ignored", FIX]));
    assert_eq!(site.read("out/a/test.txt"), "fine\n");
    assert_eq!(site.result("a")["resolved"], true);
    assert_eq!(site.read("tasks/a/repo/state"), "broken\n");
    assert_eq!(site.sh("ls -A ../tmp"), "");
}

#[test]
fn a_patch_over_the_limit_is_empty_and_says_so() {
    let site = Site::with(&["a"]);
    let said = exits(0, &mut site.replay("tasks", &["seq 2400000 >state"]));
    assert_has(&said, "over the limit of 16 MiB");
    assert_eq!(site.patch("a"), "");
}
