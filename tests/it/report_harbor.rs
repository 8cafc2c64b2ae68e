//! `report` on made-up Harbor jobs. `tests/test_harbor.py` gives it a real one.

use crate::report::{changed, report, words};
use crate::support::{Folder, assert_has, assert_lacks};
use serde_json::{Value, json};

fn build_config(task: &str, agent: Value) -> Value {
    json!({"task": {"path": format!("tasks/{task}"), "source": "tb"}, "agent": agent})
}

/// `path` is `JOB/TASK__SUFFIX`. The suffix is the agent's name, and any digit after it.
fn write_trial(folder: &Folder, path: &str, reward: f64, changes: Value) {
    let (job, name) = path.split_once('/').unwrap();
    let (task, suffix) = name.split_once("__").unwrap();
    let agent = suffix.trim_end_matches(char::is_numeric);
    let config = build_config(task, json!({"name": agent, "model_name": "lab/model"}));
    let result = json!({
        "task_name": format!("org/{task}"),
        "task_checksum": task,
        "config": config,
        "agent_info": {"name": agent, "version": "1.0"},
        "agent_result":
            {"n_input_tokens": 100, "n_cache_tokens": 40, "n_output_tokens": 7, "cost_usd": 0.5},
        "agent_execution":
            {"started_at": "2026-01-31T23:59:30Z", "finished_at": "2026-02-01T00:00:42.5Z"},
        "verifier_result": {"rewards": {"reward": reward}},
    });
    folder.write(&format!("work/{job}/config.json"), "{}");
    folder.write(&format!("work/{path}/config.json"), config.to_string());
    folder.write(&format!("work/{path}/result.json"), changed(result, changes));
}

fn build_exception(name: &str) -> Value {
    json!({"exception_type": name, "exception_message": "the cause"})
}

#[test]
fn a_job_has_a_run_for_each_agent_and_jobs_merge_as_shards() {
    let folder = Folder::new();
    for (path, reward) in [("j/a__x", 0.0), ("j/a__y", 1.0), ("k/b__x", 1.0), ("k/b__y", 1.0)] {
        write_trial(&folder, path, reward, json!({}));
    }
    let text = words(&folder, "j k");
    assert_has(&text, "Run 1: x model (j, k) agent: x Run 2: y model (j, k) agent: y");
    assert_has(&text, "Tasks 2 2 Resolved 50.0% 100.0%");
    assert_has(&text, "Cost $1.00 $1.00");
    assert_has(&text, "seconds 72.5 72.5 input tokens 100.0 100.0 from the cache 40.0% 40.0%");
    assert_has(&text, "Resolved only by run 2 (1): org/a.");
    assert_lacks(&text, "network");
    assert_lacks(&text, "data sets differ");
    write_trial(&folder, "l/a__x", 1.0, json!({"task_checksum": "edited"}));
    assert_has(&words(&folder, "j l"), "data sets differ");
}

#[test]
fn harbor_decides_which_exceptions_void_a_reward() {
    let folder = Folder::new();
    let timeout = build_exception("AgentTimeoutError");
    let outage = build_exception("ApiRateLimitError");
    let step = json!({"agent_result": {"cost_usd": 2}});
    for (task, reward, changes) in [
        ("a", 1.0, json!({"exception_info": timeout, "reward_valid": true})),
        ("b", 0.0, json!({"exception_info": outage, "reward_valid": false})),
        ("c", 0.0, json!({"exception_info": outage, "verifier_result": null})),
        ("d", 0.0, json!({"verifier_result": null})),
        ("e", 0.5, json!({"agent_result": {"metadata": {"exit_status": "LimitsExceeded"}}})),
        ("f", 0.0, json!({"verifier_result": {"rewards": {"score": 1}}})),
        ("g", 0.0, json!({"verifier_result": {"rewards": {"one": 1, "two": 1}}})),
        ("h", 1.0, json!({"agent_result": null, "step_results": [step, step]})),
    ] {
        write_trial(&folder, &format!("j/{task}__x"), reward, changes);
    }
    let output = report(&folder, "j --csv /dev/stdout");
    for row in [
        r#""org/a",1,"resolved","TimeExceeded""#,
        r#""org/b",1,"error""#,
        r#""org/c",1,"error""#,
        r#""org/d",1,"ungraded""#,
        r#""org/e",1,"unresolved","LimitsExceeded""#,
        r#""org/f",1,"resolved""#,
        r#""org/g",1,"ungraded""#,
        r#""org/h",1,"resolved","Submitted","",4.0,"#,
    ] {
        assert_has(&output.stdout, row);
    }
    assert_has(&output.stdout, "ApiRateLimitError: the cause");
    assert_has(&output.stderr, "between 0 and 1 count as unresolved (1)");
}

#[test]
fn attempts_are_repeats_and_unfinished_trials_have_not_run() {
    let folder = Folder::new();
    write_trial(&folder, "j/a__x1", 0.0, json!({"started_at": "2026-01-02T00:00:00Z"}));
    write_trial(&folder, "j/a__x2", 1.0, json!({"started_at": "2026-01-01T00:00:00Z"}));
    for path in ["j/b__x1", "j/b__x2", "j/c__x"] {
        write_trial(&folder, path, 1.0, json!({}));
    }
    std::fs::remove_file(folder.path("work/j/b__x1/result.json")).unwrap();
    folder.write("work/j/c__x/result.json", "{");
    folder.write("work/j/result.json", r#"{"n_total_trials": 6}"#);
    assert_has(&words(&folder, "j"), "Tasks 3 Resolved (pass@1) 33.3%");
    let output = report(&folder, "j --csv /dev/stdout");
    assert_has(&output.stdout, r#""org/a",1,"resolved""#);
    assert_has(&output.stdout, r#""org/b",2,"not_run""#);
    assert_has(&output.stderr, "c__x counts as not run");
    assert_has(&output.stderr, "1 of 6 trials have not started");
}

#[test]
fn options_set_runs_apart_and_secrets_are_withheld() {
    let folder = Folder::new();
    write_trial(&folder, "j/a__x1", 1.0, json!({}));
    let kwargs = json!({"effort": "high", "api_key": "hunter2", "flags": "--header=a:hunter2"});
    let agent = json!({"name": "x", "model_name": "lab/model", "kwargs": kwargs});
    write_trial(&folder, "j/a__x2", 1.0, json!({"config": build_config("a", agent)}));
    let text = words(&folder, "j --html page.html");
    assert_has(&text, "Run 2 against run 1");
    assert_has(&text, "effort=high");
    assert_lacks(&(text + &folder.read("work/page.html")), "hunter2");
}

#[test]
fn a_trajectory_supplies_the_steps_and_the_problem() {
    let folder = Folder::new();
    write_trial(&folder, "j/a__x", 1.0, json!({}));
    let call = json!({"tool_call_id": "1", "function_name": "read", "arguments": {"path": "f"}});
    let observation = json!({"results": [{"source_call_id": "1", "content": "the text"}]});
    let trajectory = json!({"steps": [
        {"source": "user", "message": [{"type": "text", "text": "The title\nThe rest"}]},
        {"source": "agent", "message": "", "tool_calls": [call], "observation": observation},
        {"source": "agent", "message": "Done."},
    ]});
    let text = format!("\u{feff}{trajectory:#}\n\n").replace('\n', "\r\n");
    folder.write("work/j/a__x/agent/trajectory.json", text);
    assert_has(&words(&folder, "j --html page.html"), "steps 2.0");
    let page = folder.read("work/page.html");
    assert_has(&page, r#""titles":{"org/a":"The title"}"#);
    assert_has(&page, r#""command":"read {\"path\":\"f\"}","output":"the text""#);

    let path = folder.path("work/j/a__x/agent/trajectory.json");
    std::fs::File::create(path).unwrap().set_len(1 << 30).unwrap();
    assert_has(&words(&folder, "j --html page.html"), "steps unknown");
    assert_has(&folder.read("work/page.html"), "over the limit of 16 MiB");
}

#[test]
fn bad_input_is_named() {
    let folder = Folder::new();
    write_trial(&folder, "newer/a__x", 1.0, json!({"schema_version": 2}));
    write_trial(&folder, "clash/a__x1", 1.0, json!({}));
    write_trial(&folder, "clash/a__x2", 1.0, json!({"task_checksum": "other"}));
    for (directory, cause) in [
        ("newer", "needs a newer"),
        ("newer/a__x", "holds no Harbor trials"),
        ("clash", "two different tasks named org/a"),
    ] {
        let refused = report(&folder, directory);
        assert_eq!(refused.code, Some(2));
        assert_has(&refused.stderr, cause);
    }
}
