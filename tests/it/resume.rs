//! Going on from a record (M13, M14).

use crate::server::{
    Api, Call, Reply, Request, Server, TASK, bash, calls, error, list, say, submit, text,
};
use crate::support::{BASHLOOP, Folder, Random, Run, assert_has, assert_lacks, entries};
use crate::support::{run, start, wait_until};
use serde_json::json;
use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

fn record(run: &Run) -> &str {
    text(&run.result["record"])
}

pub fn resume(server: &Server, folder: &Folder, record: &str, flags: &[&str]) -> Run {
    run(server.agent(folder).args(["--resume", record]).args(flags))
}

/// Runs, word for word, the command that a stopped run printed.
fn go_on(folder: &Folder, stopped: &Run) -> Run {
    let command = &stopped.stderr[stopped.stderr.rfind(BASHLOOP).expect("a command is printed")..];
    run(folder.command("bash").args(["-c", command]))
}

/// A process that the agent had just forked holds the record's lock until it starts its program.
fn wait_for_lock(record: &str) {
    if let Ok(file) = File::open(record) {
        file.lock().and_then(|()| file.unlock()).unwrap();
    }
}

#[test]
fn the_printed_command_continues_a_run_that_reached_a_limit() {
    let limits = [&["--step-limit", "2"][..], &["-l", "1", "--price", "600,0"]];
    for (api, limit) in Api::ALL.into_iter().flat_map(|api| limits.map(|limit| (api, limit))) {
        let script = [bash("echo 1 >> log"), bash("echo 2 >> log"), submit("done")];
        let (server, folder) = (Server::new(api, script.map(Reply::thinking)), Folder::new());
        let (system, record) = (folder.write("system", "Be brief."), folder.path("it's a $record"));
        let flags = ["--system", &system, "-o", &record, "--param", r#"user="a 'b' $c""#];
        let first = server.drive(&folder, &[&flags, limit].concat()).ended("LimitsExceeded");
        let before = server.last();
        let second = go_on(&folder, &first).ended("Submitted");
        assert_eq!([&first.result["steps"], &second.result["steps"]], [2, 3]);
        assert_eq!(second.result["tokens"]["input"], 3000);
        assert!(server.last().extends(&before) && second.entries.starts_with(&first.entries));
        assert_eq!(folder.read("work/log"), "1\n2\n");
    }
}

#[test]
fn the_printed_command_continues_after_an_error_bad_replies_or_a_failed_check() {
    let cases = [
        (vec![error(401, "no")], "Error"),
        (vec![say("a"), say("b"), say("c")], "RepeatedFormatError"),
        (vec![submit("early")], "VerificationFailed"),
    ];
    for api in Api::ALL {
        for (script, status) in cases.clone() {
            let script = script.into_iter().chain([bash("touch ready"), submit("late")]);
            let (server, folder) = (Server::new(api, script), Folder::new());
            let flags = ["--verify", "test -e ready", "--attempts", "1"];
            let first = server.drive(&folder, &flags).ended(status);
            assert_eq!(go_on(&folder, &first).ended("Submitted").result["submission"], "late\n");
        }
    }
}

#[test]
fn steps_and_cost_count_across_resumes() {
    for limit in [&["--step-limit", "1"][..], &["-l", "1", "--price", "1000,0"]] {
        let (server, folder) = (Server::new(Api::Chat, [bash("true")]), Folder::new());
        let first = server.drive(&folder, limit).ended("LimitsExceeded");
        let second = resume(&server, &folder, record(&first), limit).ended("LimitsExceeded");
        assert_eq!(first.result, second.result);
    }
}

#[test]
fn a_submitted_run_goes_on_only_with_a_new_instruction() {
    for api in Api::ALL {
        let script = [submit("first").thinking(), submit("second")];
        let (server, folder) = (Server::new(api, script), Folder::new());
        let first = server.drive(&folder, &[]).ended("Submitted");
        let again = resume(&server, &folder, record(&first), &[]).ended("Submitted");
        assert_eq!((server.count(), &again.result["submission"]), (1, &json!("first\n")));
        let second = resume(&server, &folder, record(&first), &["-t", "Now the egrets."]);
        assert_eq!(second.ended("Submitted").result["submission"], "second\n");
        assert!(server.last().last_told().ends_with("Now the egrets."));
        assert!(server.last().extends(&server.requests()[0]));
    }
}

#[test]
fn a_fork_leaves_its_origin_alone() {
    let script = [bash("echo one"), submit("a"), submit("b")];
    let (server, folder) = (Server::new(Api::Chat, script), Folder::new());
    let first = server.drive(&folder, &["--step-limit", "1"]).ended("LimitsExceeded");
    let origin = fs::read(record(&first)).unwrap();
    for name in ["a", "b"] {
        let fork = resume(&server, &folder, record(&first), &["-o", &folder.path(name)]);
        assert_eq!(fork.result["submission"], format!("{name}\n"));
        assert!(fork.entries.starts_with(&first.entries));
        assert_eq!(fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(server.requests()[1].raw, server.requests()[2].raw);
    assert_eq!(resume(&server, &folder, record(&first), &["-o", record(&first)]).code, Some(2));
    assert_eq!(fs::read(record(&first)).unwrap(), origin);
}

#[test]
fn a_run_goes_on_under_another_api_or_model_without_foreign_reasoning() {
    for from in Api::ALL {
        let odd = Call { id: json!("functions.bash:0"), ..Call::bash("echo $((6 * 7))") };
        let script = [calls([odd]).saying("Look."), say("Hm."), bash("never").cut()];
        let (server, folder) = (Server::new(from, script.map(Reply::thinking)), Folder::new());
        let first = server.drive(&folder, &["--step-limit", "3"]).ended("LimitsExceeded");
        for to in Api::ALL {
            let next = Server::new(to, [bash("true").thinking(), submit("done")]);
            let model = if to == from { "hosted_vllm/other" } else { "hosted_vllm/scripted" };
            let flags = ["-m", model, "-o", &folder.path(to.name())];
            resume(&next, &folder, record(&first), &flags).ended("Submitted");
            let request = &next.requests()[0];
            for words in [TASK, "Look.", "echo $((6 * 7))", "42", "Hm."] {
                assert_has(request.text(), words);
            }
            assert_lacks(request.text(), "sealed-");
        }
    }
}

#[test]
fn under_another_api_the_built_in_prompt_says_how_to_give_a_command_there() {
    for (from, to) in [(Api::Chat, Api::Text), (Api::Text, Api::Chat)] {
        let folder = Folder::new();
        let first = Server::new(from, [bash("true")]).drive(&folder, &["--step-limit", "1"]);
        let next = Server::new(to, [submit("done")]);
        resume(&next, &folder, record(&first), &[]).ended("Submitted");
        assert_eq!(next.last().system().contains("```bash"), to == Api::Text, "{to:?}");
    }
}

#[test]
fn ids_that_another_server_reused_are_made_acceptable_to_messages() {
    let call = |id: &str| Call { id: json!(id), ..Call::bash("true") };
    let script =
        [calls([call("call_0")]), calls([call("call_0")]), calls([call("a.0"), call("a:0")])];
    let folder = Folder::new();
    let first = Server::new(Api::Chat, script).drive(&folder, &["--step-limit", "3"]);
    let next = Server::new(Api::Messages, [submit("done")]);
    resume(&next, &folder, record(&first), &[]).ended("Submitted");
}

#[test]
fn a_confined_run_does_not_go_on_unconfined() {
    let (server, folder) = (Server::new(Api::Chat, [bash("true"), submit("done")]), Folder::new());
    let first = server.drive(&folder, &["--exec", "env", "--step-limit", "1"]);
    for flags in [&[][..], &["-o", &folder.path("fork")]] {
        let refused = resume(&server, &folder, record(&first), flags);
        assert_eq!(refused.code, Some(2));
        assert_has(&refused.stderr, "--sandbox");
    }
    assert!(entries(record(&first)) == first.entries && !folder.has("fork"));
    resume(&server, &folder, record(&first), &["--exec", "env"]).ended("Submitted");
}

#[test]
fn a_resume_takes_no_setting_from_the_record() {
    let (server, folder) = (Server::new(Api::Chat, [bash("true"), submit("done")]), Folder::new());
    let flags = ["--after", "echo x >> log", "--verify", "false", "--param", "seed=1"];
    let first = server.drive(&folder, &[&flags[..], &["--step-limit", "1"]].concat());
    assert_eq!(run(folder.bashloop().args(["-y", "--resume", record(&first)])).code, Some(2));
    resume(&server, &folder, record(&first), &["--after", "true", "--verify", "true"])
        .ended("Submitted");
    assert_eq!(folder.read("work/log"), "x\n");
    assert_eq!(server.last().body.get("seed"), None);
}

#[test]
fn a_damaged_or_foreign_record_is_refused_and_left_alone() {
    let (server, folder) = (Server::new(Api::Chat, []), Folder::new());
    let task = r#"{"type": "user", "text": "Do it."}"#;
    let cases = [
        (format!("{{\"type\": \"start\", \"format\": 1}}\n{{\"type\": \"us\n{task}\n"), "line 2"),
        (format!("{{\"type\": \"start\", \"format\": 2}}\n{task}\n"), "format"),
        ("Notes that are not a record".into(), "record"),
        ("{\n  \"messages\": []\n}".into(), "record"),
        ("{\"messages\": []}".into(), "record"),
    ];
    for (content, words) in cases {
        let refused = resume(&server, &folder, &folder.write("file", &content), &["-t", TASK]);
        assert_eq!((refused.code, folder.read("file")), (Some(2), content));
        assert_has(&refused.stderr, words);
    }
}

#[test]
fn m13_an_interrupted_command_is_not_run_again_and_the_model_is_told() {
    for api in Api::ALL {
        let mut open = vec![Call::bash("echo once >> log; sleep 600"), Call::bash("touch second")];
        open.truncate(if api == Api::Text { 1 } else { 2 });
        let server = Server::new(api, [calls(open).thinking(), submit("done")]);
        let folder = Folder::new();
        let record = folder.path("record");
        let agent = start(server.agent(&folder).args(["-t", TASK, "-o", &record]));
        wait_until("the command runs", || {
            folder.has("work/log") && !folder.read("work/log").is_empty()
        });
        drop(agent);
        wait_for_lock(&record);
        folder.write("record", folder.read("record") + r#"{"type":"result","id":"ca"#);
        resume(&server, &folder, &record, &[]).ended("Submitted");
        assert_has(&server.last().told()[1], "interrupted");
        assert!(folder.read("work/log") == "once\n" && !folder.has("work/second"));
    }
}

/// A model that takes the first step of which it sees no trace, so it never repeats a recorded command.
pub fn forgetful(api: Api) -> Server {
    let log = |name: &str| Call::bash(&format!("echo {name} >> log; echo '日本語'"));
    Server::with(api, move |request: &Request| {
        let reply = match ["step-a", "step-b", "step-c"].map(|it| request.text().contains(it)) {
            [false, ..] => calls([log("step-a")]),
            [_, false, _] => say("No command in step-b."),
            [.., false] if api == Api::Text => calls([log("step-c")]),
            [.., false] => calls([log("step-c"), log("step-d")]),
            _ => submit("done"),
        };
        reply.thinking()
    })
}

/// Resumes a record that may have been stopped before it held the task, or before it was made.
pub fn recover(server: &Server, folder: &Folder, record: &str) -> Run {
    let Ok(bytes) = fs::read(record) else { return server.drive(folder, &["-o", record]) };
    let resumed = resume(server, folder, record, &[]);
    let whole_lines = bytes.iter().filter(|&&byte| byte == b'\n').count();
    if resumed.code == Some(2) && whole_lines < 2 {
        return resume(server, folder, record, &["-t", TASK]);
    }
    resumed
}

fn survives_a_hundred_kills(api: Api) {
    let (mut random, mut kills, mut lengths) = (Random(api as u64), 0, HashSet::new());
    let mut span = Duration::from_millis(10);
    while kills < 100 {
        let (server, folder) = (forgetful(api), Folder::new());
        let record = folder.path("record");
        let mut agent = start(server.agent(&folder).args(["-t", TASK, "-o", &record]));
        // A moment is a number of requests and a share of a step, so that load does not bunch them.
        let (requests, began) = (random.below(5), Instant::now());
        while server.count() < requests && agent.child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        if requests == 4 {
            span = (began.elapsed() / 2).min(Duration::from_millis(50));
        }
        std::thread::sleep(span * random.below(1000) as u32 / 1000);
        agent.child.kill().unwrap();
        if let Some(code) = agent.child.wait().unwrap().code() {
            assert_eq!(code, 0, "{}", agent.printed("stderr"));
            continue;
        }
        kills += 1;
        wait_for_lock(&record);
        lengths.insert(fs::read(&record).unwrap_or_default().split(|&byte| byte == b'\n').count());
        let run = recover(&server, &folder, &record).ended("Submitted");
        assert_each_command_ran_at_most_once(&run, &folder);
    }
    assert!(lengths.len() >= 4, "the kills fell on too few points of the run: {lengths:?}");
}

fn assert_each_command_ran_at_most_once(run: &Run, folder: &Folder) {
    let log = fs::read_to_string(folder.path("work/log")).unwrap_or_default();
    let asked = Vec::from_iter(run.all("reply").into_iter().flat_map(|it| list(&it["calls"])));
    assert_eq!(asked.len(), run.all("result").len());
    for name in ["step-a", "step-c", "step-d"] {
        let at = asked.iter().position(|call| text(&call["command"]).contains(name));
        let finished = at.is_some_and(|at| run.all("result")[at]["exit_code"] == 0);
        let allowed = usize::from(finished)..=usize::from(at.is_some());
        assert!(allowed.contains(&log.matches(name).count()), "{name} in {log:?}");
    }
}

#[test]
fn m13_chat_survives_a_hundred_kills() {
    survives_a_hundred_kills(Api::Chat);
}

#[test]
fn m13_responses_survives_a_hundred_kills() {
    survives_a_hundred_kills(Api::Responses);
}

#[test]
fn m13_messages_survives_a_hundred_kills() {
    survives_a_hundred_kills(Api::Messages);
}

#[test]
fn m13_text_survives_a_hundred_kills() {
    survives_a_hundred_kills(Api::Text);
}

#[test]
fn m14_a_full_disk_stops_the_run_before_an_unrecorded_command() {
    let large = bash("touch ran").saying(&"word ".repeat(8000));
    let (server, folder) =
        (Server::new(Api::Chat, [bash("true"), large, submit("")]), Folder::new());
    // With the signal ignored, a write past the size limit fails as it does on a full disk.
    let mut agent = folder.command("bash");
    agent.args(["-c", r#"trap '' XFSZ; ulimit -f 32; exec "$@""#, "bash", BASHLOOP]);
    let full = run(agent.args(server.flags()).args(["-t", TASK, "-y"]));
    assert_has(&full.stderr, "write");
    assert_eq!((full.code, server.count()), (Some(1), 2));
    assert_eq!(go_on(&folder, &full).code, Some(0));
    assert!(!folder.has("work/ran"));
}

#[test]
fn m14_a_second_run_on_one_record_is_refused() {
    let script = [bash("touch waiting; until [ -e go ]; do sleep 0.02; done"), submit("done")];
    let (server, folder) = (Server::new(Api::Chat, script), Folder::new());
    let record = folder.path("record");
    let first = start(server.agent(&folder).args(["-t", TASK, "-o", &record]));
    wait_until("the first run is in its command", || folder.has("work/waiting"));
    let before = folder.read("record");
    let second = resume(&server, &folder, &record, &[]);
    assert_has(&second.stderr, "another run");
    assert_eq!((second.code, folder.read("record")), (Some(2), before));
    folder.write("work/go", "");
    assert_eq!(first.finish().ended("Submitted").all("start").len(), 1);
}
