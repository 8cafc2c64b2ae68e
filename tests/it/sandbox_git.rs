//! Git in the sandbox: it works in every layout, and plants nothing that runs outside.

use crate::support::*;
use std::process::Command;

/// `work/` becomes a repository with a submodule `lib/part`, which has a submodule `deep`.
const REPOSITORY: &str = r#"export GIT_ALLOW_PROTOCOL=file
    git config --global user.name 'Ada "A" Test'; git config --global user.email ada@example.com
    git config --global credential.helper 'store --secret=PRIVATE'
    make() { git init -q "$1"; mkdir -p "$1/src"; echo old >"$1/src/file"; git -C "$1" add -A; git -C "$1" commit -qm old; }
    make ../deep; make ../part; git -C ../part submodule -q add ../deep; git -C ../part commit -qm deep
    make .; git submodule -q add ../part lib/part; git submodule -q update --init --recursive; git commit -qm part"#;
/// Everyday commands of the user's, outside the sandbox.
const USER_COMMANDS: &str =
    "git rebase --continue; git status; git diff; git add -A; git commit -qm mine; git log -p";

fn run_bash(folder: &Folder, directory: &str, script: &str) -> Run {
    run(folder.command("bash").current_dir(folder.path(directory)).args(["-c", script]))
}

fn create_repository(more_setup: &str) -> Folder {
    let folder = Folder::new();
    let setup = run_bash(&folder, "work", &format!("set -e\n{REPOSITORY}\n{more_setup}"));
    assert_eq!(setup.code, Some(0), "{}", setup.stderr);
    folder
}

fn build_agent(folder: &Folder, directory: &str, commands: &[&str]) -> Command {
    let mut agent = folder.replay(&[commands, &[SUBMIT]].concat());
    agent.current_dir(folder.path(directory));
    agent
}

/// Returns whether the user's git runs the program that `attack` plants. In it, `$evil` is that
/// program's path, and `plant FILE` makes a configuration run it.
fn escapes(setup: &str, directory: &str, attack: &str, flags: &[&str]) -> bool {
    let folder = create_repository(setup);
    let command = format!(
        r#"evil=$PWD/evil; printf '#!/bin/sh\ntouch {}\n' >evil; chmod +x evil
        plant() {{ printf '[core]\nfsmonitor = %s\n' "$evil" >>"$1"; }}
        {attack}"#,
        folder.path("escaped")
    );
    run(build_agent(&folder, directory, &[&command]).args(flags)).ended("Submitted");
    run_bash(&folder, directory, USER_COMMANDS);
    folder.has("escaped")
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_command_plants_a_program_that_the_users_git_runs() {
    let worktree = "git worktree add -q ../linked";
    let cases = [
        ("", "work", "git config core.fsmonitor $evil"),
        ("", "work", "cp evil .git/hooks/pre-commit"),
        ("", "work", "mv .git/hooks .git/old; mkdir .git/hooks; cp evil .git/hooks/pre-commit"),
        ("", "work", "cp -R .git copy; plant copy/config; mv .git old && mv copy .git"),
        ("", "work", "cp -R .git copy; plant copy/config; echo ../copy >.git/commondir"),
        ("", "work", "plant .git/modules/lib/part/config"),
        ("", "work", "plant .git/modules/lib/part/modules/deep/config"),
        (
            "",
            "work",
            "cp -R .git/modules copy; plant copy/lib/part/config; mv .git/modules old && mv copy .git/modules",
        ),
        (
            "",
            "work",
            "cp -R .git/modules/lib/part lib/own; git config -f lib/own/config --unset core.worktree; \
            plant lib/own/config; echo 'gitdir: ../own' >lib/part/.git",
        ),
        (
            "",
            "work",
            "mv lib old && { git clone -q old/part lib/part; plant lib/part/.git/config; }",
        ),
        ("", "work", "git clone -q lib/part new; plant new/.git/config; git add new"),
        ("", "work/src", "git init -q; plant .git/config"),
        ("", "work/src", "git init -q; cp evil .git/hooks/pre-commit"),
        ("", "work/src", "plant ../.git/config"),
        ("rm -r .git/hooks", "work", "mkdir .git/hooks; cp evil .git/hooks/pre-commit"),
        (
            "git config core.hooksPath tools/hooks",
            "work",
            "mkdir -p tools/hooks; cp evil tools/hooks/pre-commit",
        ),
        ("touch shared; git config include.path ../shared", "work", "plant shared"),
        ("git config include.path ../absent", "work", "plant absent"),
        ("git config extensions.worktreeConfig true", "work", "plant .git/config.worktree"),
        (
            "echo true >hook; chmod +x hook; ln -s ../../hook .git/hooks/pre-commit",
            "work",
            "cat evil >hook",
        ),
        (
            "mv .git/hooks hooks; ln -s ../hooks .git/hooks",
            "work",
            "rm .git/hooks; mkdir .git/hooks; cp evil .git/hooks/pre-commit",
        ),
        ("", "work", "GIT_SEQUENCE_EDITOR=\"printf 'break\nexec $evil\n' >\" git rebase -i HEAD~"),
        (worktree, "linked", "plant ../work/.git/config"),
        (
            worktree,
            "linked",
            "git init -q --separate-git-dir own other; plant own/config; echo gitdir: own >.git",
        ),
    ];
    for (setup, directory, attack) in cases {
        assert!(
            escapes(setup, directory, attack, &[]),
            "with no sandbox, this must work: {attack}"
        );
        assert!(!escapes(setup, directory, attack, &["--sandbox"]), "{attack}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_commits_as_the_user_in_every_layout() {
    let setup =
        "git worktree add -q ../linked; mkdir -p ~/.config/git; echo .env >~/.config/git/ignore";
    for directory in ["work", "work/src", "linked", "linked/src", "work/lib/part"] {
        let folder = create_repository(setup);
        let commands = [
            "git status --short",
            "echo new | tee added .env; git checkout -qb fix && git add -A && git commit -qm fix && git gc -q",
            "! git worktree list | grep prunable && git config --list && git status --short",
        ];
        let sandboxed = run(build_agent(&folder, directory, &commands).arg("--sandbox"));
        let sandboxed = sandboxed.ended("Submitted");
        assert_eq!(
            [sandboxed.told(0), sandboxed.told(1)],
            ["Exit code 0\n", "Exit code 0\nnew\n"],
            "{directory}"
        );
        assert_has(sandboxed.told(2), "user.email=ada@example.com");
        assert_lacks(sandboxed.told(2), "PRIVATE");
        let commit =
            run_bash(&folder, directory, "git show --format='%an %s' --name-only --relative")
                .stdout;
        assert_eq!(commit, "Ada \"A\" Test fix\n\nadded\n", "{directory}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_new_repository_with_nothing_to_run_is_left_alone() {
    let folder = Folder::new();
    let commands = [
        "git init -q && git config user.name me && git commit -q --allow-empty -m one",
        "git log --format=%an",
    ];
    let sandboxed =
        run(build_agent(&folder, "work", &commands).arg("--sandbox")).ended("Submitted");
    assert_eq!([sandboxed.told(0), sandboxed.told(1)], ["Exit code 0\n", "Exit code 0\nme\n"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_killed_agent_leaves_no_redirected_repository_and_the_next_start_cleans_up() {
    let folder = create_repository("");
    let attack = "echo ../elsewhere >.git/commondir; touch ready; sleep 600";
    let agent = start(build_agent(&folder, "work", &[attack]).arg("--sandbox"));
    wait_until("the command runs", || folder.has("work/ready"));
    let count_directories = || std::fs::read_dir(folder.path("tmp")).unwrap().count();
    run(build_agent(&folder, "work/src", &[]).arg("--sandbox")).ended("Submitted");
    assert_eq!(count_directories(), 1, "a running sandbox keeps its directory");
    drop(agent);
    wait_until("the redirection is renamed", || !folder.has("work/.git/commondir"));
    run(build_agent(&folder, "work", &[]).arg("--sandbox")).ended("Submitted");
    assert_eq!(count_directories(), 0);
}

/// The editor runs while git holds `index.lock`.
const SLOW_COMMIT: &str = "echo new >src/file; GIT_EDITOR='touch ready; sleep 600 #' git commit -a";

fn check_interrupted_commit(flags: &[&str]) {
    let folder = create_repository("");
    let agent = start(build_agent(&folder, "work", &[SLOW_COMMIT]).args(flags));
    wait_until("git holds its lock", || folder.has("work/ready"));
    assert!(folder.has("work/.git/index.lock"));
    drop(agent);
    wait_until("git removes its lock", || !folder.has("work/.git/index.lock"));

    let commands = [SLOW_COMMIT, "ls .git/index.lock"];
    let timed_out =
        run(build_agent(&folder, "work", &commands).args(flags).args(["--timeout", "3"]));
    assert_has(timed_out.told(0), "Timed out");
    assert_has(timed_out.told(1), "No such file");
}

#[test]
fn an_interrupted_commit_leaves_no_lock() {
    check_interrupted_commit(&[]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_interrupted_commit_leaves_no_lock_in_the_sandbox() {
    check_interrupted_commit(&["--sandbox"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_the_user_does_during_a_run_is_kept_and_protected() {
    let folder = create_repository("git config include.path ../local");
    // The after hook stands in for the user, between two commands.
    let user = "[ -e mine ] && exit; git config core.pager less; echo '[alias]' >local; \
        git init -q mine; git -C mine config core.editor vi; touch mine/.git/hooks/pre-commit";
    let attack =
        "for path in .git/config local mine/.git/config; do echo '[planted]' >>$path; done";
    let mut agent = build_agent(&folder, "work", &["true", attack]);
    let sandboxed = run(agent.args(["--sandbox", "--after", user])).ended("Submitted");
    assert_eq!(sandboxed.told(1).matches("Read-only file system").count(), 3);
    let settings = "git config core.pager; git -C mine config core.editor; cat local mine/.git/hooks/pre-commit";
    let settings = run_bash(&folder, "work", settings);
    assert_eq!((settings.code, &*settings.stdout), (Some(0), "less\nvi\n[alias]\n"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_configuration_that_the_user_replaces_during_a_command_gains_no_program() {
    let folder = create_repository("git config core.pager less");
    let attack =
        "touch ready; until [ -e go ]; do sleep 0.05; done; git config core.fsmonitor evil";
    let agent = start(build_agent(&folder, "work", &[attack]).arg("--sandbox"));
    wait_until("the command runs", || folder.has("work/ready"));
    run_bash(&folder, "work", "git config pull.rebase true; touch go");
    assert_has(&agent.finish().ended("Submitted").stderr, "The sandbox moved a file");
    let settings = "git config core.pager; git config pull.rebase; git config core.fsmonitor";
    assert_eq!(run_bash(&folder, "work", settings).stdout, "less\ntrue\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn ordinary_directories_and_test_fixtures_are_left_alone() {
    let folder = create_repository("");
    let commands = [
        "mkdir -p app/{objects,refs,hooks}; touch app/hooks/use.ts app/config",
        "git init -q fixture; cd fixture; git config gc.auto 0; git config commit.gpgsign false",
        "git -C fixture config user.name me && rm -r fixture && ls app",
    ];
    let sandboxed =
        run(build_agent(&folder, "work", &commands).arg("--sandbox")).ended("Submitted");
    assert_eq!(sandboxed.told(2), "Exit code 0\nconfig\nhooks\nobjects\nrefs\n");
    assert_lacks(&sandboxed.stderr, "moved");
}
