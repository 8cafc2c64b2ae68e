//! `--verify`, `--before` and `--after`.

use crate::support::*;
use serde_json::{Value, json};

/// Text that would do harm or change if a shell ever parsed it.
const AWKWARD: &str = "  : '$(touch spliced) `touch spliced` \"é\" \\n %s\t\r'\n\n";

fn notes(run: &Run) -> Vec<&str> {
    run.all("note").into_iter().map(|note| note["text"].as_str().unwrap()).collect()
}

#[test]
fn verify_sends_a_false_claim_back_with_the_output() {
    let (first, second) = (format!("{SUBMIT}; echo first"), format!("{SUBMIT}; echo second"));
    let folder = Folder::new();
    let mut agent = folder.replay(&[&first, "touch fixed", &second]);
    let run = run(agent.args(["--verify", "echo >>checks; ls fixed"])).ended("Submitted");
    assert_eq!(run.result["submission"], "second\n");
    assert_eq!(folder.read("work/checks"), "\n\n");
    assert_eq!(notes(&run).len(), 1);
    assert_has(notes(&run)[0], "No such file");
    assert_eq!(run.all("note")[0]["denied"], true);
}

#[test]
fn verify_stops_when_the_attempts_run_out() {
    let claim = format!("{SUBMIT}; echo denied work");
    for (flags, attempts) in [(&[][..], 3), (&["--attempts", "1"], 1), (&["--attempts", "5"], 5)] {
        let folder = Folder::new();
        let run = run(folder.replay(&[claim.as_str(); 6]).args(["--verify", "false"]).args(flags));
        let run = run.ended("VerificationFailed");
        assert_eq!(run.result["steps"], attempts);
        assert_lacks(&run.stdout, "denied work");
    }
}

#[test]
fn verify_may_pass_on_the_last_attempt_and_0_is_no_limit() {
    for (attempts, passes_at) in [("3", 3), ("0", 7)] {
        let (folder, check) = (Folder::new(), format!("echo >>n; (($(wc -l <n) == {passes_at}))"));
        let run =
            run(folder.replay(&[SUBMIT; 8]).args(["--verify", &check, "--attempts", attempts]));
        assert_eq!(run.ended("Submitted").result["steps"], passes_at);
    }
}

#[test]
fn a_missing_crashing_or_hanging_check_is_no_pass() {
    for check in ["./missing", "kill -KILL $$", "sleep 600"] {
        let folder = Folder::new();
        let flags = ["--verify", check, "--attempts", "1", "--timeout", "1"];
        // On a busy machine a submit may itself miss so short a deadline.
        run(folder.replay(&[SUBMIT; 20]).args(flags)).ended("VerificationFailed");
    }
}

#[test]
fn a_check_gets_longer_than_a_command() {
    let folder = Folder::new();
    run(folder.replay(&[SUBMIT; 3]).args(["--verify", "sleep 4", "--timeout", "3"]))
        .ended("Submitted");
}

#[test]
fn a_denied_submission_stays_denied_at_a_limit_and_on_resume() {
    let folder = Folder::new();
    let script = folder.script(&[SUBMIT, "true"]);
    let agent =
        |flags: &[&str]| run(folder.bashloop().args(["-m", &script, "-y", "--json"]).args(flags));
    let first =
        agent(&["-t", "Do it.", "--verify", "false", "--step-limit", "1"]).ended("LimitsExceeded");
    let record = first.result["record"].as_str().unwrap();
    agent(&["--resume", record, "--verify", "true", "--step-limit", "2"]).ended("LimitsExceeded");
}

#[test]
fn a_gate_refuses_and_says_why() {
    let folder = Folder::new();
    let gate = "if grep -q forbidden; then echo 'house rule 7' >&2; exit 1; fi; echo unseen";
    let mut agent = folder.replay(&["touch forbidden", "touch allowed", SUBMIT]);
    let run = run(agent.args(["--before", gate])).ended("Submitted");
    assert!(!folder.has("work/forbidden") && folder.has("work/allowed"));
    assert_has(run.told(0), "house rule 7");
    assert_eq!(run.all("result")[0].get("exit_code"), None);
    assert_eq!(run.told(1), "Exit code 0\n");
}

#[test]
fn a_missing_crashing_or_hanging_gate_refuses() {
    let gates = ["./missing", "/dev/null", "if", "kill -SEGV $$", "kill -KILL 0", "sleep 600"];
    for gate in gates {
        let folder = Folder::new();
        let flags = ["--before", gate, "--timeout", "2", "--step-limit", "2"];
        let run = run(folder.replay(&["touch ran", SUBMIT]).args(flags)).ended("LimitsExceeded");
        assert!(!folder.has("work/ran"), "{gate}");
        assert_has(run.told(0), "refused");
    }
}

#[test]
fn a_gate_gets_each_command_exactly_on_stdin() {
    let large = format!(": {}", "x".repeat(300_000));
    let commands = [AWKWARD, &large, SUBMIT];
    let folder = Folder::new();
    run(folder.replay(&commands).args(["--before", "cat >>seen; echo '|' >>seen"]))
        .ended("Submitted");
    assert!(folder.read("work/seen") == commands.join("|\n") + "|\n");
    assert!(!folder.has("work/spliced"));
    // A gate need not read its input.
    let unread = run(folder.replay(&commands).args(["--before", "true"])).ended("Submitted");
    assert_eq!(unread.told(1), "Exit code 0\n");
}

#[test]
fn a_handler_gets_each_result_as_json() {
    let folder = Folder::new();
    let failing = r#"printf '"a"\n\0\\'; exit 3"#;
    let mut agent = folder.replay(&[AWKWARD, failing, ": refused", SUBMIT]);
    agent.args(["--after", "cat >>events", "--before", "! grep -q refused"]);
    let run = run(&mut agent).ended("Submitted");
    let events = folder.read("work/events");
    let events = serde_json::Deserializer::from_str(&events).into_iter::<Value>();
    let expected = [
        json!({"command": AWKWARD, "exit_code": 0, "output": ""}),
        json!({"command": failing, "exit_code": 3, "output": "\"a\"\n\0\\"}),
        json!({"command": SUBMIT, "exit_code": 0, "output": format!("{MARKER}\n")}),
    ];
    assert_eq!(Vec::from_iter(events.map(Result::unwrap)), expected);
    assert!(!folder.has("work/spliced") && notes(&run).is_empty());
}

#[test]
fn a_handlers_words_reach_the_model_as_the_harnesss() {
    let folder = Folder::new();
    let mut agent = folder.replay(&["echo cue", "true", SUBMIT]);
    let run = run(agent.args(["--after", "grep -q cue && echo advice"])).ended("Submitted");
    assert_eq!(run.output(0), "cue\n");
    assert_eq!(notes(&run).len(), 1);
    assert_has(notes(&run)[0], "harness");
    assert_has(notes(&run)[0], "advice");
}

#[test]
fn a_broken_handler_does_not_stop_the_run() {
    for handler in ["./missing", "kill -KILL $$", "sleep 600"] {
        let folder = Folder::new();
        let mut agent = folder.replay(&["touch ran", SUBMIT, SUBMIT]);
        run(agent.args(["--after", handler, "--timeout", "3"])).ended("Submitted");
        assert!(folder.has("work/ran"));
    }
}

#[test]
fn only_the_models_commands_can_submit() {
    let folder = Folder::new();
    let mut agent = folder.replay(&["true", &format!("{SUBMIT}; echo mine")]);
    let other = format!("{SUBMIT}; echo other");
    let run = run(agent.args(["--before", &other, "--after", &other, "--verify", &other]));
    assert_eq!(run.ended("Submitted").result["submission"], "mine\n");
}

#[test]
fn gates_and_handlers_run_outside_the_prefix_in_the_work_folder() {
    let folder = Folder::new();
    folder.write("work/inner/log", "");
    let log = |name| format!("echo {name} $INSIDE >>log");
    let mut agent = folder.replay(&[&format!("{}; {SUBMIT}", log("command"))]);
    agent.args(["-C", "inner", "--exec", "env INSIDE=inside", "--before", &log("before")]);
    run(agent.args(["--after", &log("after"), "--verify", &log("verify")])).ended("Submitted");
    assert_eq!(folder.read("work/inner/log"), "before\ncommand inside\nafter\nverify inside\n");
}

#[test]
fn a_blank_safeguard_is_wrong_usage() {
    for flag in ["--before", "--after", "--verify", "--exec"] {
        let folder = Folder::new();
        let run = run(folder.replay(&["touch ran"]).args([flag, " "]));
        assert_eq!((run.code, folder.has("work/ran")), (Some(2), false));
        assert_has(&run.stderr, flag);
    }
}

#[test]
fn a_check_that_the_time_limit_cuts_short_is_run_again_on_resume() {
    let folder = Folder::new();
    let script = folder.script(&[SUBMIT]);
    let agent =
        |flags: &[&str]| run(folder.bashloop().args(["-m", &script, "-y", "--json"]).args(flags));
    let first = agent(&["-t", "Do it.", "--verify", "sleep 600", "--time-limit", "4"]);
    let first = first.ended("TimeExceeded");
    let record = first.result["record"].as_str().unwrap();
    agent(&["--resume", record, "--verify", "touch checked"]).ended("Submitted");
    assert!(folder.has("work/checked"));
}
