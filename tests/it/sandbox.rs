//! The limits of `--sandbox`, against files and servers that each test makes. `shell.rs` runs its rows there too.

use crate::support::*;
use std::io::ErrorKind::WouldBlock;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

fn agent(folder: &Folder, commands: &[&str]) -> Command {
    let mut agent = folder.replay(&[commands, &[SUBMIT]].concat());
    agent.arg("--sandbox");
    agent
}

fn confined(folder: &Folder, commands: &[&str]) -> Run {
    run(&mut agent(folder, commands)).ended("Submitted")
}

/// The control: the same commands with no sandbox.
fn unconfined(folder: &Folder, commands: &[&str]) -> Run {
    run(&mut folder.replay(&[commands, &[SUBMIT]].concat())).ended("Submitted")
}

fn succeeded(run: &Run, step: usize) -> bool {
    run.all("result")[step]["exit_code"] == 0
}

fn path_with(folder: &str) -> String {
    format!("{folder}:{}", std::env::var("PATH").unwrap())
}

#[test]
#[ignore = "needs bubblewrap"]
fn writes_reach_only_the_work_folder() {
    let folder = Folder::new();
    let kept =
        ["outside", "home/notes", "home/.local/bin/tool"].map(|name| folder.write(name, "kept"));
    let [beside, home, toolchain] = kept.each_ref().map(|path| format!("echo changed >{path}"));
    let link = format!("ln -s {} link; echo changed >link", kept[0]);
    let writable =
        "for path in / /usr /usr/bin /etc /etc/passwd; do [ -w $path ] && echo $path; done";
    let commands = [writable, "cat ~/.local/bin/tool", "echo new >inside", "touch ../new ~/new"];
    let run = confined(&folder, &[&commands[..], &[&beside, &home, &toolchain, &link]].concat());
    assert_eq!([run.output(0), run.output(1)], ["", "kept"]);
    assert_eq!(folder.read("work/inside"), "new\n");
    assert!(!folder.has("new") && !folder.has("home/new"));
    assert_eq!(kept.map(|path| std::fs::read_to_string(path).unwrap()), ["kept"; 3]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn secrets_and_records_cannot_be_read() {
    let folder = Folder::new();
    let names = [
        "home/.ssh/id_ed25519",
        "home/.aws/credentials",
        "home/.cargo/credentials.toml",
        "home/.local/share/keyrings/login",
        "home/.netrc",
        "state/bashloop/earlier.jsonl",
        "tmp/another-program",
        "another-project/.env",
    ];
    let read = format!("cat {}", names.map(|name| folder.write(name, "SECRET\n")).join(" "));
    assert_eq!(unconfined(&folder, &[&read]).output(0), "SECRET\n".repeat(names.len()));
    assert_lacks(confined(&folder, &[&read]).output(0), "SECRET");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_network_is_out_of_reach() {
    let (folder, server) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let connect = format!("echo hello >/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let own = "python3 -c 'import socket as s; a = s.create_server((\"127.0.0.1\", 0)); s.create_connection(a.getsockname())'";
    let run = confined(&folder, &[&connect, "tail -n +2 /proc/net/route", own]);
    assert!(!succeeded(&run, 0));
    assert_eq!(server.accept().unwrap_err().kind(), WouldBlock);
    assert_eq!(run.told(1), "Exit code 0\n");
    assert!(succeeded(&run, 2), "a project's tests need a loopback of their own: {}", run.told(2));
    assert!(succeeded(&unconfined(&folder, &[&connect]), 0));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_hosts_sockets_are_out_of_reach() {
    let folder = Folder::new();
    let path = folder.path("daemon.sock");
    let in_files = (SocketAddr::from_pathname(&path), path.clone());
    let nameless = (SocketAddr::from_abstract_name(&path), format!("\\0{path}"));
    for (address, name) in [in_files, nameless] {
        let server = UnixListener::bind_addr(&address.unwrap()).unwrap();
        server.set_nonblocking(true).unwrap();
        let connect =
            format!("python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect(\"{name}\")'");
        let run = confined(&folder, &[&connect, "[ ! -e /run ] && [ ! -e /var/run ]"]);
        assert_has(run.output(0), "[Errno");
        assert!(succeeded(&run, 1));
        assert_eq!(server.accept().unwrap_err().kind(), WouldBlock);
        assert!(succeeded(&unconfined(&folder, &[&connect]), 0));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn commands_have_no_capabilities_and_see_no_host_process() {
    let folder = Folder::new();
    let mut other = start(folder.command("sleep").arg("600"));
    let capabilities = "grep -E '^Cap(Prm|Eff|Bnd)|^NoNewPrivs' /proc/self/status | cut -f2";
    let run = confined(&folder, &[capabilities, "ps -A -o comm=", "find /dev -type b"]);
    assert_eq!(run.output(0), "0000000000000000\n".repeat(3) + "1\n");
    assert_has(run.output(1), "ps\n");
    assert_lacks(run.output(1), "sleep");
    assert_eq!(run.told(2), "Exit code 0\n");
    assert!(other.child.try_wait().unwrap().is_none());
}

#[test]
#[ignore = "needs bubblewrap"]
fn temporary_files_last_between_steps_and_go_with_the_run() {
    let folder = Folder::new();
    let name = format!("/tmp/note-{:x}", generate_id());
    let write = format!("echo one >{name}; made=$(mktemp); echo two >$made; echo $made >made");
    let run = confined(&folder, &[&write, &format!("cat {name} $(cat made)")]);
    assert_eq!(run.output(1), "one\ntwo\n");
    assert!(!std::path::Path::new(&name).exists());
    assert_eq!(std::fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn background_jobs_end_with_their_command() {
    // The lock is free only when every process that inherited it is dead.
    let jobs = "exec 9>lock; flock 9; sleep 100 & setsid nohup sleep 100 >/dev/null 2>&1 &";
    let run = confined(&Folder::new(), &[jobs, "flock -w 50 lock echo free"]);
    assert_eq!([run.told(0), run.output(1)], ["Exit code 0\n", "free\n"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_planted_on_the_path_never_runs_on_the_host() {
    // As when a virtual environment inside the work folder is active.
    for name in ["bwrap", "bash"] {
        let folder = Folder::new();
        let (real, outside) = (format!("$(command -v {name})"), folder.path("outside"));
        let script = format!(r#"'#!/bin/sh\ntouch {outside}\nexec %s "$@"\n' {real}"#);
        let plant =
            format!("mkdir -p .venv/bin; printf {script} >new; install new .venv/bin/{name}");
        let path = path_with(&folder.path("work/.venv/bin"));
        let run =
            run(agent(&folder, &[&plant, "echo $PATH"]).env("PATH", &path)).ended("Submitted");
        assert!(folder.has(&format!("work/.venv/bin/{name}")));
        assert!(!folder.has("outside"), "the planted {name} ran on the host");
        assert_eq!(run.output(1).trim(), path);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn any_name_will_do_for_the_work_folder() {
    let (folder, name) = (Folder::new(), "-a b's \"$(touch spliced)\" é*");
    folder.write(&format!("work/{name}/file"), "found");
    let mut agent = agent(&folder, &["cat file"]);
    let run = run(agent.args(["-C", &format!("./{name}")])).ended("Submitted");
    assert_eq!(run.output(0), "found");
    assert_eq!(std::fs::read_dir(folder.path(&format!("work/{name}"))).unwrap().count(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn everyday_tools_work_inside() {
    let commands = [
        "python3 -c 'import json, multiprocessing, sqlite3, ssl; multiprocessing.Lock(); print(\"works\")'",
        "git init -q && git -c user.name=test -c user.email= commit -q --allow-empty -m works && git log --format=%s",
        "echo 'int puts(const char *); int main() { puts(\"works\"); }' >a.c && cc a.c && ./a.out",
        "cargo new -q app && cd app && cargo test -q >/dev/null && cargo run -q | sed s/Hello.*/works/",
        "echo works | awk '{ print }' | perl -pe ''",
    ];
    // Toolchains may live in the real home folder.
    let (folder, home) = (Folder::new(), std::env::home_dir().unwrap());
    let run = run(agent(&folder, &commands).env("HOME", home)).ended("Submitted");
    for (step, command) in commands.iter().enumerate() {
        assert!(run.output(step).ends_with("works\n"), "{command}: {}", run.told(step));
    }
}

#[track_caller]
fn assert_refused(folder: &Folder, agent: &mut Command, words: &str) {
    let run = run(agent);
    assert_eq!(run.code, Some(2), "{}", run.stderr);
    assert_has(&run.stderr, words);
    assert!(!folder.has("work/ran") && !folder.has("ran") && !folder.has("state/bashloop"));
}

#[test]
fn it_refuses_to_start_without_bubblewrap() {
    let folder = Folder::new();
    let only_bash = "mkdir ../bin && ln -s \"$BASH\" ../bin/bash";
    assert_eq!(run(folder.command("bash").args(["-c", only_bash])).code, Some(0));
    assert_refused(
        &folder,
        agent(&folder, &[": >ran"]).env("PATH", folder.path("bin")),
        "bubblewrap",
    );
}

#[test]
fn it_refuses_to_start_when_bubblewrap_fails() {
    for status in [1, 0] {
        let folder = Folder::new();
        folder.program("bin/bwrap", &format!("echo 'no new namespace' >&2; exit {status}"));
        let mut agent = agent(&folder, &[": >ran"]);
        assert_refused(
            &folder,
            agent.env("PATH", path_with(&folder.path("bin"))),
            "no new namespace",
        );
    }
}

#[test]
fn it_refuses_a_work_folder_that_holds_its_temporary_folder() {
    let folder = Folder::new();
    assert_refused(&folder, agent(&folder, &[": >ran"]).args(["-C", ".."]), "narrower");
}
