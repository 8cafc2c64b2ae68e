//! The command line: flags, limits, endings and what is printed.

use crate::server::{Api, Server, TASK, bash, error, say, submit, text};
use crate::support::{Folder, assert_has, assert_lacks, run};
use serde_json::json;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

#[test]
fn help_has_examples_and_version_has_the_version() {
    let folder = Folder::new();
    for (flag, words) in
        [("--help", "Examples"), ("-h", "--resume"), ("-V", env!("CARGO_PKG_VERSION"))]
    {
        let run = run(folder.bashloop().arg(flag));
        assert_eq!((run.code, &*run.stderr), (Some(0), ""));
        assert_has(&run.stdout, words);
    }
}

#[test]
fn wrong_usage_names_the_fix_before_anything_is_spent_or_written() {
    let (server, folder) = (Server::new(Api::Chat, []), Folder::new());
    folder.write("work/file", "Kept.");
    let cases: &[(&[&str], &str)] = &[
        (&["--yollo"], "--yollo"),
        (&["stray"], "stray"),
        (&["--timeout"], "--timeout"),
        (&["--json=no"], "--json"),
        (&["-t", " \n"], "task"),
        (&["--task-file", "file"], "--task-file"),
        (&["-m", "gpt-6"], "PROVIDER/NAME"),
        (&["-m", "openai/"], "PROVIDER/NAME"),
        (&["-m", "opnai/gpt-6"], "openai"),
        (&["-m", "replay/absent"], "absent"),
        (&["--api", "soap"], "responses"),
        (&["--base-url", "127.0.0.1"], "URL"),
        (&["--base-url", ""], "--base-url"),
        (&["--param", "seed"], "KEY=JSON"),
        (&["--param", "effort=low"], "KEY=JSON"),
        (&["--param", "messages=[]"], "messages"),
        (&["--header", "no colon"], "NAME: VALUE"),
        (&["--header", "X-Key:"], "NAME: VALUE"),
        (&["--header", "X-Key: a\nb"], "NAME: VALUE"),
        (&["--context", "trim"], "summarize"),
        (&["--output-limit", "0"], "--output-limit"),
        (&["--output-limit", "100001"], "100000"),
        (&["--example", "absent"], "absent"),
        (&["--price", "1"], "--price"),
        (&["--price", "1,-2"], "--price"),
        (&["--price", "1,NaN"], "--price"),
        (&["--price", "1,2,3,4,5"], "--price"),
        (&["--timeout", "soon"], "--timeout"),
        (&["--step-limit", "-1"], "--step-limit"),
        (&["-l", "NaN"], "number"),
        (&["--time-limit", ""], "--time-limit"),
        (&["--system", "absent"], "absent"),
        (&["--resume", "absent"], "absent"),
        (&["-C", "absent"], "absent"),
        (&["-C", "file"], "directory"),
        (&["-o", "file"], "file"),
        (&["-o", "absent/record"], "absent/record"),
        (&["--exec", "env", "--sandbox"], "--sandbox"),
        (&["--verify", ""], "--verify"),
    ];
    for (flags, words) in cases {
        let run = server.drive(&folder, flags);
        assert_eq!((run.code, &*run.stdout), (Some(2), ""), "{flags:?}");
        assert_has(&run.stderr, words);
    }
    assert_eq!(fs::read_dir(folder.path("state/bashloop")).into_iter().flatten().count(), 0);
    assert_eq!(folder.read("work/file"), "Kept.");
}

#[test]
fn a_missing_model_task_or_terminal_is_wrong_usage() {
    let (server, folder) = (Server::new(Api::Chat, []), Folder::new());
    let cases = [
        (run(folder.bashloop().args(["-y", "-t", TASK])), "BASHLOOP_MODEL"),
        (run(&mut server.agent(&folder)), "--task-file"),
        (run(folder.bashloop().args(server.flags()).args(["-t", TASK])), "-y"),
    ];
    for (run, words) in cases {
        assert_eq!(run.code, Some(2));
        assert_has(&run.stderr, words);
    }
}

#[test]
fn the_model_can_come_from_the_environment_and_a_value_can_follow_an_equals_sign() {
    let (server, folder) = (Server::new(Api::Chat, [submit("done")]), Folder::new());
    let flags = ["-y", "--task=-a=b", &format!("--base-url={}", server.url())];
    let run = run(folder.bashloop().env("BASHLOOP_MODEL", "hosted_vllm/named").args(flags));
    assert_eq!((run.code, &*run.stdout), (Some(0), "done\n"));
    assert_eq!(server.last().body["model"], "named");
    assert_eq!(server.last().told(), ["-a=b"]);
}

#[test]
fn every_ending_has_its_status_its_exit_code_and_one_json_object() {
    let cases = [
        (vec![submit("done")], &[][..], "Submitted", 0),
        (vec![error(400, "no")], &[], "Error", 1),
        (vec![bash("true")], &["--step-limit", "1"], "LimitsExceeded", 3),
        (vec![bash("sleep 600")], &["--time-limit", "0.3"], "TimeExceeded", 3),
        (vec![say("a"); 3], &[], "RepeatedFormatError", 3),
        (vec![error(400, "prompt is too long")], &[], "ContextWindowExceeded", 3),
        (vec![submit("done"); 3], &["--verify", "false"], "VerificationFailed", 4),
    ];
    for (script, flags, status, code) in cases {
        let folder = Folder::new();
        let submission = if code == 0 { "done\n" } else { "" };
        let json = Server::new(Api::Chat, script.clone()).drive(&folder, flags).ended(status);
        assert_eq!(json.stdout.lines().count(), 1);
        assert_eq!(json.result["submission"], submission);
        assert_eq!(json.result["steps"], json.all("reply").len());
        assert_eq!(json.result["tokens"]["output"], 100 * json.all("reply").len());
        assert!(json.result.get("cost").is_some());
        assert_eq!(json.entries.last().unwrap()["exit_status"], status);

        let server = Server::new(Api::Chat, script);
        let plain =
            run(folder.bashloop().args(server.flags()).args(["-y", "-t", TASK]).args(flags));
        assert_eq!((plain.code, &*plain.stdout), (Some(code), submission));
        assert_has(&plain.stderr, status);
        assert_eq!(plain.stderr.contains("To go on"), code != 0);
        assert_lacks(&plain.stderr, "\x1b");
    }
}

#[test]
fn the_default_limits_are_250_steps_and_3_dollars_and_0_lifts_them() {
    let cases = [
        (&[][..], "LimitsExceeded", 250),
        (&["--price", "1000,0"], "LimitsExceeded", 3),
        (&["--price", "1000,0", "-l", "0", "--step-limit", "0"], "Submitted", 253),
    ];
    for (flags, status, steps) in cases {
        // Two replies in three run nothing, which keeps the test quick.
        let step = |n| if n % 3 == 0 { bash(":") } else { say("a") };
        let server = Server::new(Api::Text, (0..252).map(step).chain([submit("done")]));
        assert_eq!(server.drive(&Folder::new(), flags).ended(status).result["steps"], steps);
        assert_eq!(server.count(), steps);
    }
}

#[test]
fn a_submit_on_the_last_allowed_step_counts() {
    let flags = ["--step-limit", "1", "-l", "0.001", "--price", "1000,0"];
    Server::new(Api::Chat, [submit("done")]).drive(&Folder::new(), &flags).ended("Submitted");
}

#[test]
fn the_record_is_private_and_starts_with_settings_that_hold_no_secret() {
    let (server, folder) = (Server::new(Api::Chat, [submit("done")]), Folder::new());
    let url = server.url().replace("//", "//user:hunter2@");
    let flags = ["--base-url", &url, "--verify", ": hunter2", "--timeout", "77"];
    let run = server.drive(&folder, &flags).ended("Submitted");
    let (record, start) = (text(&run.result["record"]), &run.entries[0]);
    assert!(record.starts_with(&folder.path("state/bashloop/")));
    assert_eq!(fs::metadata(record).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!((&start["format"], text(&start["version"])), (&json!(1), env!("CARGO_PKG_VERSION")));
    assert_has(&start["flags"].to_string(), r#"["--timeout","77"]"#);
    assert_lacks(&fs::read_to_string(record).unwrap(), "hunter2");
    let kinds = Vec::from_iter(run.entries.iter().map(|entry| text(&entry["type"])));
    assert_eq!(kinds, ["start", "user", "reply", "result", "end"]);
    assert!(run.entries.iter().all(|entry| entry["time"].is_number()));
}

#[test]
fn params_are_merged_into_every_request_and_null_removes_a_key() {
    let params =
        ["seed=1", r#"reasoning={"effort":"a=b"}"#, "max_tokens=5", "seed=2", "cache_control=null"];
    for api in Api::ALL {
        let server = Server::new(api, [bash("true"), submit("done")]);
        let flags = params.map(|param| ["--param", param]);
        server.drive(&Folder::new(), flags.as_flattened()).ended("Submitted");
        for body in server.requests().iter().map(|request| &request.body) {
            assert_eq!([&body["seed"], &body["max_tokens"]], [2, 5]);
            assert_eq!(body["reasoning"], json!({"effort": "a=b"}));
            assert_eq!(body.get("cache_control"), None);
        }
    }
}

#[test]
fn a_system_file_replaces_the_prompt() {
    for api in Api::ALL {
        let (server, folder) = (Server::new(api, [submit("done")]), Folder::new());
        let system = folder.write("system", "\u{feff}Be {{brief}}.\r\nBe $kind.");
        server.drive(&folder, &["--system", &system]).ended("Submitted");
        assert_eq!(server.last().system(), "Be {{brief}}.\nBe $kind.");
    }
}

#[test]
fn a_task_file_reads_the_same_with_a_bom_with_crlf_or_from_stdin() {
    let task = "  Fix \"é\" in {{x}}.\n\n\t$(touch ran) \\u0041";
    for content in [format!("{task}\n"), format!("\u{feff}{task}\n").replace('\n', "\r\n")] {
        for source in ["task", "-", "/dev/stdin"] {
            let (server, folder) = (Server::new(Api::Chat, [submit("done")]), Folder::new());
            let file = File::open(folder.write("work/task", &content)).unwrap();
            run(server.agent(&folder).args(["--task-file", source]).stdin(file)).ended("Submitted");
            assert_eq!(server.last().told(), [task]);
            assert!(!folder.has("work/ran"));
        }
    }
}

#[test]
fn a_task_file_that_is_not_text_is_refused() {
    let (server, folder) = (Server::new(Api::Chat, []), Folder::new());
    for (content, words) in [(&b"caf\xe9"[..], "UTF-8"), (b"\xef\xbb\xbf\r\n", "task")] {
        let run = run(server.agent(&folder).args(["--task-file", &folder.write("file", content)]));
        assert_eq!(run.code, Some(2));
        assert_has(&run.stderr, words);
    }
}

#[test]
fn a_real_record_replays_with_no_server_and_no_cost() {
    for api in Api::ALL {
        let script = [bash("echo x >> log").thinking(), say("Hm."), submit("done")];
        let folder = Folder::new();
        let first = Server::new(api, script).drive(&folder, &["--price", "1,1"]);
        let model = format!("replay/{}", text(&first.result["record"]));
        let again = run(folder.bashloop().args(["-m", &model, "-t", TASK, "-y", "--json"]));
        assert!(again.all("reply").iter().all(|reply| reply["replayed"] == true));
        assert!(again.ended("Submitted").result["cost"].is_null());
        assert_eq!(folder.read("work/log"), "x\nx\n");
    }
}
