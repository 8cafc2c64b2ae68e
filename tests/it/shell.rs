//! How commands run. Each row is written once, and runs on the host, in a container and in the sandbox.

use crate::support::*;
use serde_json::json;
use std::os::unix::{fs::MetadataExt, process::CommandExt};
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Host,
    Docker,
    Sandbox,
}
use Place::*;

macro_rules! everywhere {
    ($($row:ident)*) => {
        mod host {
            $(#[test] fn $row() { super::$row(&super::Site::new(super::Host)) })*
        }
        mod docker {
            $(#[test] #[ignore = "needs Docker"] fn $row() { super::$row(&super::Site::new(super::Docker)) })*
        }
        mod sandbox {
            $(#[test] #[ignore = "needs bubblewrap"] fn $row() { super::$row(&super::Site::new(super::Sandbox)) })*
        }
    };
}

everywhere! {
    s1_a_silent_job_does_not_hold_the_step
    s1_a_job_keeps_printing
    s2_the_deadline_kills_the_group
    s2_the_deadline_spares_an_earlier_job
    s3_the_deadline_holds_though_the_pipe_is_open
    s4_the_command_dies_with_the_agent
    s5_memory_stays_flat
    s6_any_bytes_are_output
    s7_nothing_waits_for_input
    s8_commands_behave_as_under_bash_c
    s8_killing_its_group_ends_only_the_command
    s8_output_that_was_made_non_blocking_harms_no_later_command
    s9_a_command_is_whole_in_any_locale
    s9_a_large_command_runs_and_a_nul_is_refused
    s10_keys_stay_out
    s11_control_characters_are_shown_inert_and_run_unchanged
    s12_start_up_files_do_not_hide_the_marker
    s13_a_vanished_work_folder_stops_the_run
    s14_a_submission_arrives_whole_or_not_at_all
    s15_only_a_leading_marker_with_exit_0_submits
    commands_are_in_no_argument_list
    commands_leave_no_process_behind
    the_callers_variables_arrive_unchanged
    verify_runs_where_the_commands_run
}

/// A work folder, and the way into the place where commands run. A container sees it at the same path.
struct Site {
    place: Place,
    folder: Folder,
    container: String,
    /// `linger NAME` makes the file NAME, then lives for as long as the test's folder.
    linger: String,
}

impl Site {
    fn new(place: Place) -> Self {
        let folder = Folder::new();
        let linger =
            folder.program("work/linger", r#": >"$1"; while [ -e "$0" ]; do sleep 0.1; done"#);
        let mut container = String::new();
        if place == Docker {
            let (work, owner) = (folder.path("work"), std::fs::metadata(&linger).unwrap());
            let user = format!("{}:{}", owner.uid(), owner.gid());
            // No init, as in most task images: whatever is orphaned stays a zombie.
            let mut docker = Command::new("docker");
            docker.args(["run", "-d", "--rm", "--pull", "never", "--network", "none", "-u", &user]);
            docker.args(["-v", &format!("{work}:{work}"), "bashloop-test:base", "sleep", "900"]);
            let started = run(&mut docker);
            assert_eq!(started.code, Some(0), "{}", started.stderr);
            container = started.stdout.trim().into();
        }
        Self { place, folder, container, linger }
    }

    fn agent(&self, commands: &[&str]) -> Command {
        self.agent_with(commands, &[])
    }

    /// The agent, with `variables` set where the commands run.
    fn agent_with(&self, commands: &[&str], variables: &[(&str, &str)]) -> Command {
        let mut agent = self.folder.replay(commands);
        agent.envs(variables.iter().copied());
        if self.place == Sandbox {
            agent.arg("--sandbox");
            let names =
                variables.iter().map(|(name, _)| *name).filter(|name| !name.ends_with("_KEY"));
            agent.args(names.flat_map(|name| ["--pass-env", name]));
        }
        if self.place == Docker {
            let passed = String::from_iter(variables.iter().map(|(name, _)| format!("-e {name} ")));
            let (work, container) = (self.folder.path("work"), &self.container);
            agent.args(["--exec", &format!("docker exec -i -w {work} {passed}{container}")]);
            agent.envs(std::env::vars().filter(|(name, _)| name.starts_with("DOCKER_")));
        }
        agent
    }

    /// Runs `commands`, and then submits.
    fn run(&self, commands: &[&str], flags: &[&str]) -> Run {
        run(self.agent(&[commands, &[SUBMIT]].concat()).args(flags)).ended("Submitted")
    }

    /// A line for each process. The host can see into the sandbox.
    fn processes(&self) -> String {
        let ps = ["ps", "-A", "-ww", "-o", "args="];
        let words = match self.place {
            Docker => [&["docker", "exec", &self.container][..], &ps].concat(),
            _ => ps.into(),
        };
        let listing = run(Command::new(words[0]).args(&words[1..]));
        assert_eq!(listing.code, Some(0), "{}", listing.stderr);
        listing.stdout
    }

    fn alive(&self, name: &str) -> bool {
        self.processes().contains(&format!("{} {name}", self.linger))
    }

    fn await_file(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.folder.has(&format!("work/{name}")));
    }

    fn await_death(&self, name: &str) {
        wait_until(&format!("{name} is dead"), || !self.alive(name));
    }

    fn remove_container(&self) {
        run(Command::new("docker").args(["rm", "-f", &self.container]));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.place == Docker {
            self.remove_container();
        }
    }
}

/// A command that waits for a file, and gives up when the test's folder goes.
fn until(name: &str) -> String {
    format!("until [ -e {name} ]; do [ -e linger ] || exit; sleep 0.05; done")
}

/// The same command, started by a shell that first runs `setup`, such as a `ulimit`.
fn after(folder: &Folder, setup: &str, command: &Command) -> Command {
    let mut shell = folder.command("bash");
    shell.args(["-c", &format!("{setup} && exec \"$@\""), "bash"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

/// The agent with at most `mib` MiB of address space. Only the soft limit is set, and Docker's client lifts it.
fn with_memory(site: &Site, mib: usize, commands: &[&str]) -> Command {
    let agent = site.agent(commands);
    let mut lifted = site.folder.bashloop();
    let lift = |word: &str| word.replace("docker exec", "ulimit -Sv hard; exec docker exec");
    lifted.args(agent.get_args().map(|word| lift(word.to_str().unwrap())));
    lifted.envs(agent.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut limited = after(&site.folder, &format!("ulimit -Sv {}", mib << 10), &lifted);
    limited.args(["--timeout", "150"]);
    limited
}

fn s1_a_silent_job_does_not_hold_the_step(site: &Site) {
    let command = format!("{} job & {}; echo up", site.linger, until("job"));
    let run = site.run(&[&command], &["--timeout", "0"]);
    assert_eq!(run.told(0), "Exit code 0\nup\n");
    match site.place {
        Sandbox => site.await_death("job"),
        _ => assert!(site.alive("job")),
    }
}

fn s1_a_job_keeps_printing(site: &Site) {
    // Each burst is far more than all the pipes and sockets on the way can hold.
    let burst = |name: &str| {
        let print = "head -c 20000000 /dev/zero && echo out && echo error >&2";
        format!("{}; {print} && : >{name}.done", until(name))
    };
    let job = format!("{{ {}; {}; }} & echo up", burst("later"), burst("last"));
    let chatter = "while [ -e linger ] && [ ! -e last ]; do echo chatter || exit; sleep 0.01; done";
    let chatter = format!("{{ {chatter}; : >chatter.done; }} &");
    if site.place == Sandbox {
        let run = site.run(&[&job, &chatter, "echo quiet"], &[]);
        return assert_eq!([run.output(0), run.output(2)], ["up\n", "quiet\n"]);
    }
    let later = format!(": >later; {}; echo quiet", until("later.done"));
    let run = site.run(&[&job, &chatter, &later], &[]);
    assert_eq!([run.output(0), run.output(2)], ["up\n", "quiet\n"]);
    // Docker closes a finished command's streams after two seconds, and the jobs must outlast that too.
    std::thread::sleep(std::time::Duration::from_secs(if site.place == Docker { 3 } else { 0 }));
    site.folder.write("work/last", "");
    site.await_file("last.done");
    site.await_file("chatter.done");
}

/// Runs `command` until it is killed at the deadline. A busy machine may not get it as far as making
/// the file `ready` in time, and then it gets longer.
fn time_out(site: &Site, command: &str, ready: &str) -> Run {
    let attempt = |seconds| {
        let command = format!("{command}; : >{ready}.done; {} foreground", site.linger);
        let run = run(site.agent(&[&command, "echo next", SUBMIT]).args(["--timeout", seconds]));
        let in_time = site.folder.has(&format!("work/{ready}.done")) && run.code == Some(0);
        (in_time && run.output(1) == "next\n").then_some(run)
    };
    let run = ["2", "8", "30"].into_iter().find_map(attempt).expect("no run got past the deadline");
    assert_has(&run.told(0).to_lowercase(), "timed out");
    assert_eq!(run.all("result")[0]["exit_code"], json!(null));
    run
}

fn s2_the_deadline_kills_the_group(site: &Site) {
    let grandchild = format!("( ({} grandchild; :) & wait ) &", site.linger);
    let command =
        format!("trap '' TERM INT HUP; printf 'so far'; {grandchild} {}", until("grandchild"));
    assert_eq!(time_out(site, &command, "ready").output(0), "so far");
    site.await_death("grandchild");
    site.await_death("foreground");
}

fn s2_the_deadline_spares_an_earlier_job(site: &Site) {
    site.run(&[&format!("{} job & {}", site.linger, until("job"))], &[]);
    // Output that never pauses must not put the deadline off.
    assert_has(time_out(site, "yes flood & sleep 0.2", "ready").output(0), "flood\n");
    assert_eq!(site.alive("job"), site.place != Sandbox);
}

fn s3_the_deadline_holds_though_the_pipe_is_open(site: &Site) {
    let command = format!("echo begun; setsid {} escaped & {}", site.linger, until("escaped"));
    assert_eq!(time_out(site, &command, "ready").output(0), "begun\n");
    site.await_death("foreground");
    match site.place {
        Sandbox => site.await_death("escaped"),
        _ => assert!(site.alive("escaped")),
    }
}

fn s4_the_command_dies_with_the_agent(site: &Site) {
    // A terminal sends Ctrl-C to the agent's whole group, and so do some supervisors with KILL.
    for (signal, target) in [("INT", "-"), ("TERM", ""), ("KILL", ""), ("KILL", "-")] {
        let name = format!("{signal}{target}");
        let (child, shell) = (format!("child{name}."), format!("shell{name}."));
        let command = format!("trap '' TERM INT HUP; {0} {child} & {0} {shell}", site.linger);
        let record = site.folder.path(&format!("{name}.jsonl"));
        let mut agent = site.agent(&["echo first", &command, SUBMIT]);
        let mut agent = start(agent.args(["--timeout", "0", "-o", &record]).process_group(0));
        site.await_file(&child);
        site.await_file(&shell);
        assert!(site.alive(&child) && site.alive(&shell));
        let kill = format!("kill -{signal} -- {target}{}", agent.child.id());
        assert_eq!(run(Command::new("bash").args(["-c", &kill])).code, Some(0));
        // Tests that were started as a shell's background job pass on an ignored INT.
        if run(Command::new("bash").args(["-c", "trap -p INT"])).stdout.contains("INT") {
            eprintln!("skipped Ctrl-C, which is ignored here; sending KILL");
            agent.child.kill().unwrap();
        }
        assert_eq!(agent.finish().code, None);
        site.await_death(&child);
        site.await_death(&shell);
        let entries = entries(&record);
        let kinds = Vec::from_iter(entries.iter().map(|entry| entry["type"].as_str().unwrap()));
        assert_eq!(kinds, ["start", "user", "reply", "result", "reply"]);
    }
}

fn s5_memory_stays_flat(site: &Site) {
    let commands =
        ["yes | head -c 70000000", "printf a; head -c 70000000 /dev/zero; printf z", SUBMIT];
    let run = run(&mut with_memory(site, 64, &commands)).ended("Submitted");
    assert_has(run.output(0), "69990000 bytes");
    assert_has(run.output(1), "69990002 bytes");
    assert!(run.output(1).starts_with("a\0") && run.output(1).ends_with("\0z"));
    assert!(run.output(0).len() < 10_100 && run.output(1).len() < 10_100);
}

fn s6_any_bytes_are_output(site: &Site) {
    let euros = "for ((i = 0; i < 4000; i++)); do printf €; done";
    let shifted = ["", "a", "ab"].map(|pad| format!("printf '{pad}'; {euros}; printf '{pad}'"));
    let mut random = Random(6);
    site.folder.write("work/noise", Vec::from_iter((0..300_000).map(|_| random.below(256) as u8)));
    let [a, b, c] = shifted.each_ref().map(String::as_str);
    let run =
        site.run(&[r"printf 'a\xff\0b\xe2\x82'", "cat noise", r"printf '\036'", a, b, c], &[]);
    assert_eq!(run.output(0), "a\u{fffd}\0b\u{fffd}");
    assert_has(run.output(1), "290000 bytes");
    assert_eq!(run.output(2), "\x1e");
    for step in 3..6 {
        assert!((3330..=3334).contains(&run.output(step).matches('€').count()));
    }
}

fn s7_nothing_waits_for_input(site: &Site) {
    let git = "git -c user.name=test -c user.email=test@example.com";
    let commit = format!("git init -q . && git add linger && {git} commit");
    let log = format!("{git} commit -qm subject && git --paginate log");
    let commands =
        ["cat; cat <&3 || cat <&4; read -r; echo $?", &commit, &log, "seq 500 | $PAGER", SUBMIT];
    let waits = [("EDITOR", "sleep 600 #"), ("PAGER", "sleep 600"), ("GIT_PAGER", "sleep 600")];
    let mut agent = site.agent_with(&commands, &waits);
    // The agent's own stdin stays open, as a terminal would.
    let run = run(agent.stdin(std::process::Stdio::piped())).ended("Submitted");
    assert!(run.output(0).ends_with("\n1\n"));
    assert_eq!(run.output(0).matches("Bad file descriptor").count(), 2);
    assert_eq!(run.all("result")[1]["exit_code"], 1);
    assert_has(run.output(2), "subject");
    assert_has(run.output(3), "\n500\n");
}

fn s8_commands_behave_as_under_bash_c(site: &Site) {
    let commands = [
        "[[ ab == a* ]] && cat <(echo substituted)",
        "sleep 0.1 & (exit 3) & wait $!; echo $?; wait; jobs",
        "echo out; echo error >&2; echo out; exit 7",
        "exit 255",
        "exec echo replaced; echo unreached",
        "exec >&- 2>&-; sleep 0.1; exit 5",
        "echo $0 $# $- $?; set -e; false; echo unreached",
        "trap 'echo bye' EXIT; printf 'no newline'",
        "yes | head -1; echo ${PIPESTATUS[*]}",
        "echo to >/dev/stdout; echo both >/dev/stderr",
        "cd /; name=value; export name",
        "echo \"[$name]\"; ls linger",
        "cat <<'END'\n $a `b` \\ '\"\n\nEND\necho $LINENO",
        "  printf '%s|' 'a\x01b\x7f' é %s \\\n  end\\",
        "-x 2>/dev/null",
        "# only a comment",
    ];
    let run = site.run(&commands, &[]);
    for (step, command) in commands.iter().enumerate() {
        let mut bash = site.folder.command("bash");
        bash.args(["-c", r#"set -o pipefail; bash -c -- "$0" 2>&1 | cat"#, command]);
        let bare = crate::support::run(&mut bash);
        assert_eq!(run.output(step), bare.stdout, "{command}");
        assert_eq!(run.all("result")[step]["exit_code"], json!(bare.code), "{command}");
    }
}

fn s8_killing_its_group_ends_only_the_command(site: &Site) {
    let commands = [
        "echo a; kill 0; sleep 9",
        "kill -KILL 0",
        "kill -INT $$; sleep 9",
        "echo 'open",
        "echo b",
    ];
    let run = site.run(&commands, &[]);
    let codes = Vec::from_iter(run.all("result").into_iter().map(|result| &result["exit_code"]));
    assert_eq!([codes[0], codes[1]], [143, 137]);
    assert_ne!(codes[3], 0);
    assert_eq!([run.output(0), run.output(4)], ["a\n", "b\n"]);
    assert_has(run.output(3), "unexpected EOF");
}

fn s9_a_large_command_runs_and_a_nul_is_refused(site: &Site) {
    let text = "a line with $dollars, `ticks`, \\ and é in it\n".repeat(7000);
    assert!(text.len() > 300_000);
    let heredoc = format!("cat >large <<'END'\n{text}END");
    let run = site.run(&[&heredoc, "touch before\0; touch after"], &[]);
    assert!(site.folder.read("work/large") == text);
    assert!(!site.folder.has("work/before") && !site.folder.has("work/after"));
    assert_has(run.told(1), "NUL");
}

fn s8_output_that_was_made_non_blocking_harms_no_later_command(site: &Site) {
    let set = "perl -MFcntl -e 'fcntl STDOUT, F_SETFL, O_NONBLOCK or die'";
    let get = "perl -MFcntl -e 'print O_NONBLOCK & fcntl STDOUT, F_GETFL, 0'";
    let run = site.run(&[&format!("{set}; {get}"), get], &[]);
    assert_ne!(run.output(0), "0");
    assert_eq!(run.output(1), "0");
}

fn s9_a_command_is_whole_in_any_locale(site: &Site) {
    let commands = ["echo é€; echo $LC_ALL", "text=é€; echo ${#text}", "echo a\\\n", "", SUBMIT];
    for (locale, length) in [("C.UTF-8", "2\n"), ("C", "5\n")] {
        let run = run(&mut site.agent_with(&commands, &[("LC_ALL", locale)])).ended("Submitted");
        let outputs = [0, 1, 2, 3].map(|step| run.output(step));
        assert_eq!(outputs, [&format!("é€\n{locale}\n"), length, "a\n", ""]);
    }
}

fn s10_keys_stay_out(site: &Site) {
    let key = "sk-test-7Qw3Zr9Lk2Xv8Bn4Mj6Hp1Td";
    site.folder.write("work/key", key);
    let commands = [
        "env",
        // The agent's own entry in /proc shows the key too, where commands can see that entry.
        &format!("{}; tr '\\0' '\\n' </proc/$(cat agent)/environ | grep _API_KEY", until("agent")),
        "printf %4985s; cat key; printf %20000s; cat key; printf %4985s",
        "head -c 15 key; sleep 0.1; tail -c +16 key; echo ' EMPTY'",
        &format!("{SUBMIT}; cat key"),
        &format!("{SUBMIT}; echo EMPTY"),
    ];
    let mut agent =
        site.agent_with(&commands, &[("OPENAI_API_KEY", key), ("XAI_API_KEY", "EMPTY")]);
    let agent = start(agent.args(["--after", "env | grep _API_KEY; cat key"]));
    let pid = site.folder.write("pid", agent.child.id().to_string());
    std::fs::rename(pid, site.folder.path("work/agent")).unwrap();
    let run = agent.finish().ended("Submitted");
    assert_has(run.output(0), "PATH=");
    assert_lacks(run.output(0), "_API_KEY");
    assert_eq!(run.output(1).contains("OPENAI_API_KEY="), site.place == Host);
    assert_has(run.output(3), " EMPTY\n");
    assert_has(run.told(4), "Not submitted");
    assert_eq!(run.result["submission"], "EMPTY\n");
    let everything = format!("{}{}{}", json!(run.entries), run.stdout, run.stderr);
    assert_lacks(&everything, &key[..12]);
    assert_lacks(&everything, &key[key.len() - 12..]);
}

fn s11_control_characters_are_shown_inert_and_run_unchanged(site: &Site) {
    let text = "one\x1b[2K\rtwo\x08\u{9b}1m\u{202e}three";
    let run = site.run(&[&format!("printf %s '{text}' | tee written")], &[]);
    assert_eq!(site.folder.read("work/written"), text);
    assert_eq!(run.output(0), text);
    assert!(!run.stderr.contains(['\x1b', '\r', '\x08', '\u{9b}', '\u{202e}']), "{:?}", run.stderr);
    assert_eq!(run.stderr.matches("three").count(), 2);
}

fn s12_start_up_files_do_not_hide_the_marker(site: &Site) {
    let noise = "echo welcome; echo warning >&2; printf unfinished; greeting=hello";
    site.folder.write("home/.bashrc", "echo bashrc");
    for options in ["", "set -eu"] {
        let file = site.folder.write("work/start-up", format!("{options}\n{noise}\n"));
        let submit = format!("{SUBMIT}; echo $greeting");
        let run = run(&mut site.agent_with(&[&submit], &[("BASH_ENV", &file)])).ended("Submitted");
        assert_eq!(run.result["submission"], "hello\n");
    }
}

/// Calls `remove` while the second of three commands runs. No further reply may be paid for.
fn vanish(site: &Site, remove: impl FnOnce()) {
    let linger = format!("{} second", site.linger);
    let agent = start(site.agent(&["true", &linger, SUBMIT]).args(["--timeout", "0"]));
    site.await_file("second");
    remove();
    assert_eq!(agent.finish().ended("Error").result["steps"], 2);
}

fn s13_a_vanished_work_folder_stops_the_run(site: &Site) {
    // The command must outlast the folder itself, not only the files in it.
    let waits = r#": >"$1"; until [[ $(readlink /proc/$$/cwd) == *deleted* ]]; do sleep 0.1; done"#;
    site.folder.program("work/linger", waits);
    vanish(site, || std::fs::remove_dir_all(site.folder.path("work")).unwrap());
}

#[test]
#[ignore = "needs Docker"]
fn s13_a_vanished_container_stops_the_run() {
    let site = Site::new(Docker);
    vanish(&site, || site.remove_container());
    let refused = run(&mut site.agent(&[SUBMIT]));
    assert_eq!(refused.code, Some(2));
    assert_has(&refused.stderr, "No such container");
}

#[test]
fn s13_a_work_folder_that_is_made_again_is_no_error() {
    let run = Site::new(Host).run(&["rm -r \"$PWD\"; mkdir \"$PWD\"", "ls -A; echo empty"], &[]);
    assert_eq!([run.told(0), run.told(1)], ["Exit code 0\n", "Exit code 0\nempty\n"]);
}

fn s14_a_submission_arrives_whole_or_not_at_all(site: &Site) {
    let text = "a line\twith é \x1b and spaces  \r\n".repeat(35_000) + "\r\n\nlast";
    assert!(text.len() > 1_000_000);
    site.folder.write("work/answer", &text);
    let delivered = run(&mut site.agent(&[&format!("{SUBMIT}; cat answer")])).ended("Submitted");
    assert!(delivered.result["submission"] == text);

    let limit = 16 << 20;
    let sized = |size: usize| format!("{SUBMIT}; head -c {size} /dev/zero | tr '\\0' x");
    let commands = [&sized(limit + 1), &sized(200 << 20), &sized(limit)].map(String::clone);
    let run = run(&mut with_memory(site, 192, &commands.each_ref().map(String::as_str)));
    let run = run.ended("Submitted");
    assert_has(run.told(0), "16 MiB");
    assert_has(run.told(1), "16 MiB");
    assert!(run.result["submission"] == "x".repeat(limit));
}

fn s15_only_a_leading_marker_with_exit_0_submits(site: &Site) {
    let near_misses = [
        format!("echo first; {SUBMIT}"),
        format!("echo first >&2; {SUBMIT}"),
        format!("{SUBMIT}; exit 1"),
        format!("{SUBMIT}; kill -KILL $$"),
        format!("{SUBMIT} and more"),
        format!("{SUBMIT}_NOT"),
        format!(": {MARKER}"),
    ];
    let run = site.run(&near_misses.each_ref().map(String::as_str), &[]);
    assert_eq!(run.result["steps"], near_misses.len() + 1);
}

fn commands_are_in_no_argument_list(site: &Site) {
    let word = format!("word{:x}", generate_id());
    let run = site.run(&[&format!("pkill -f {word}; echo $?")], &[]);
    assert_eq!(run.told(0), "Exit code 0\n1\n");
}

/// Stands in for a container's first process, which adopts orphans and never reaps them. Prints their number.
const ADOPTER: &str = "
import ctypes, os, subprocess, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
orphans = 0
try:
    while os.wait():
        orphans += 1
except ChildProcessError:
    print(orphans)
";

fn commands_leave_no_process_behind(site: &Site) {
    let commands = [&["echo a | cat"; 20][..], &["exit 3", SUBMIT]].concat();
    let agent = site.agent(&commands);
    let mut adopter = site.folder.command("python3");
    adopter.args(["-c", ADOPTER, BASHLOOP]).args(agent.get_args());
    adopter.envs(agent.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // It returns only once every process that the agent left has ended.
    let adopted = run(&mut adopter);
    // The agent waits only a moment for a launcher to tidy up, which a busy machine can miss.
    let orphans: usize = adopted.stdout.trim().parse().expect(&adopted.stderr);
    assert!(orphans < commands.len() / 2, "{orphans} orphans");
    if site.place == Docker {
        wait_until("only sleep and ps are left", || site.processes().lines().count() == 2);
    }
}

fn the_callers_variables_arrive_unchanged(site: &Site) {
    let names = ["command", "input", "job", "relay", "status", "path", "binds"];
    let print = format!("{SUBMIT}; printenv {}", names.join(" "));
    let run = run(&mut site.agent_with(&[&print], &names.map(|name| (name, "mine"))));
    assert_eq!(run.ended("Submitted").result["submission"], "mine\n".repeat(names.len()));
}

fn verify_runs_where_the_commands_run(site: &Site) {
    let place = "readlink /proc/self/ns/net >>places";
    site.run(&[place], &["--verify", place, "--before", &format!("{place}.host")]);
    let (places, host) = (site.folder.read("work/places"), site.folder.read("work/places.host"));
    let on_host = Vec::from_iter(places.lines().map(|place| host.contains(place)));
    assert_eq!(on_host, [site.place == Host; 2]);
}

#[test]
fn a_start_up_file_that_exits_is_an_error_and_passes_no_gate() {
    for flags in [&[][..], &["--before", "true"]] {
        let folder = Folder::new();
        let file = folder.write("start-up", "echo leaving; exit 0");
        let mut agent = folder.replay(&["touch ran"]);
        let run = run(agent.env("BASH_ENV", file).args(["--timeout", "0"]).args(flags));
        assert_has(&run.stderr, if flags.is_empty() { "cannot run: leaving" } else { "refused" });
        run.ended("Error");
    }
}

#[test]
fn a_start_up_file_that_reads_stdin_gets_no_part_of_the_command() {
    let folder = Folder::new();
    let file = folder.write("start-up", "read -r line");
    let run = run(folder.replay(&["echo a\necho b", SUBMIT]).env("BASH_ENV", file));
    assert_eq!(run.ended("Submitted").output(0), "a\nb\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_is_kept_until_a_command_leaves_a_process_or_kills_the_relay() {
    // Process ids start anew with each sandbox.
    let (burn, id) = ("for n in {1..200}; do (:); done", "echo $(($$ > 200))");
    let leave = "setsid sleep 600 >/dev/null 2>&1 &";
    // The pause lets the relay forward the first sentinel before it is killed.
    let commands = [burn, id, leave, id, burn, "sleep 0.5; kill -KILL -1", id];
    let run = Site::new(Sandbox).run(&commands, &[]);
    assert_eq!([1, 3, 6].map(|step| run.output(step)), ["1\n", "0\n", "0\n"]);
    assert_lacks(run.told(5), "Timed out");
}

#[test]
#[ignore = "needs bubblewrap"]
fn stopping_a_development_server_by_name_spares_the_command() {
    let run = Site::new(Sandbox).run(&["pkill -f dev; echo $?"], &[]);
    assert_eq!(run.output(0), "1\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_follows_a_work_folder_that_was_replaced() {
    let site = Site::new(Sandbox);
    let replace = "if [ ! -e $PWD.old ]; then mv $PWD $PWD.old; mkdir $PWD; fi";
    site.run(&["true", "echo new >file"], &["--after", replace]);
    assert_eq!(site.folder.read("work/file"), "new\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_long_command_runs_where_nothing_can_be_written() {
    let folder = Folder::new();
    let long = format!("echo whole #{}", "x".repeat(200_000));
    let read_only = "bwrap --unshare-net --ro-bind / / --dev /dev";
    let run = run(folder.replay(&[&long, SUBMIT]).args(["--exec", read_only]));
    assert_eq!(run.ended("Submitted").output(0), "whole\n");
}

#[test]
fn a_gate_runs_though_its_idle_relay_was_killed() {
    let kill = "until relay=$(pgrep -P $(<launcher) -x tee); do sleep 0.01; done; kill $relay; \
        while kill -0 $relay; do sleep 0.01; done";
    let run = Site::new(Host).run(&[kill, "echo ran"], &["--before", "echo $PPID >launcher"]);
    assert_eq!(run.output(1), "ran\n");
}

#[test]
fn a_job_in_another_session_never_writes_into_a_later_output() {
    let site = Site::new(Host);
    let job = format!("{}; echo job; : >printed", until("later"));
    let leave_job = format!("(setsid bash -c {} &)", quote(&job));
    let later = format!(": >later; {}; echo quiet", until("printed"));
    assert_eq!(site.run(&["true", &leave_job, &later], &[]).output(2), "quiet\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_relay_is_kept_after_a_brief_command_that_leaves_no_process() {
    // In a PID namespace of its own, no other program's processes get ids meanwhile.
    let prefix = "bwrap --unshare-pid --dev-bind / / --proc /proc";
    let commands = [&["readlink /proc/$PPID/fd/5"; 20][..], &[SUBMIT]].concat();
    let run = run(Folder::new().replay(&commands).args(["--exec", prefix])).ended("Submitted");
    assert_has(run.output(0), "pipe:");
    // On a busy machine some of the commands are not brief.
    assert!((1..20).any(|step| run.output(step) == run.output(step - 1)));
}

#[test]
fn a_start_up_file_that_takes_the_commands_descriptor_is_an_error() {
    let folder = Folder::new();
    let start_up = folder.write("start-up", "exec 6>/dev/null");
    run(folder.replay(&["true", SUBMIT]).env("BASH_ENV", start_up)).ended("Error");
}

#[test]
fn an_exported_tmout_kills_no_command() {
    let folder = Folder::new();
    let run = run(folder.replay(&["sleep 2; echo $TMOUT", SUBMIT]).env("TMOUT", "1"));
    assert_eq!(run.ended("Submitted").told(0), "Exit code 0\n1\n");
}

#[test]
fn a_work_folder_that_is_made_again_between_commands_is_entered() {
    let renew = r#"rm -r "$PWD"; mkdir "$PWD"; echo new >"$PWD/file""#;
    assert_eq!(Site::new(Host).run(&["true", "cat file"], &["--after", renew]).output(1), "new\n");
}

#[test]
fn s11_invisible_characters_are_spelled_out() {
    let run = Site::new(Host).run(&[": a\u{61c}\u{feff}\u{e0041}"], &[]);
    assert_has(&run.stderr, r"a\u{61c}\u{feff}\u{e0041}");
}
