//! Real rows, a real model's recorded replies, the official grader and mini-swe-agent's own tools.

use crate::bench_support::{Place::*, *};
use crate::server::{self, Api, Server, list, text};
use crate::support::*;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::process::{Command, Stdio};

/// Replayed unless `BASHLOOP_REPLAY_ALL` is set.
const FEW: [&str; 3] = ["pallets__flask-5014", "sympy__sympy-24539", "django__django-16667"];

fn data(name: &str) -> String {
    project(&format!("../shared/data/{name}"))
}

/// Like `exits(0, ..)`, for what may take longer than a test's usual patience.
#[track_caller]
fn succeeds(bench: &mut Command) {
    let done = bench.stdout(Stdio::null()).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

/// The 500 rows of SWE-bench Verified. The site gets them without the column that names the image.
fn verified(site: &Site) -> Vec<Value> {
    site.sh(&format!("gzip -dc {} >all", quote(&data("verified-test.jsonl.gz"))));
    let (rows, mut bare) = (entries(&site.path("all")), entries(&site.path("all")));
    bare.iter_mut().for_each(|row| drop(row["image"].take()));
    site.rows(&bare);
    rows
}

#[test]
#[ignore = "needs ../shared"]
fn verified_rows_get_their_images_and_give_nothing_away() {
    let (site, server) = (Site::new(Host), Server::with(Api::Chat, |_| server::submit("")));
    let rows = verified(&site);
    succeeds(&mut site.served("rows.jsonl -w 2", &server));
    let (log, requests) = (site.folder.read("engine.log"), server.requests());
    assert_eq!((rows.len(), requests.len(), site.predicted("out").len()), (500, 500, 500));
    for row in &rows {
        assert_has(&log, &format!("-- {} -p", text(&row["image"])));
    }
    // A request is its problem statement, in a frame that is the same for every task.
    let frame = |request: &server::Request| {
        let mut body = request.body.clone();
        body["messages"][1]["content"].take();
        body
    };
    assert!(requests.iter().all(|request| frame(request) == frame(&requests[0])));
    let mut told = Vec::from_iter(requests.iter().map(task_of));
    let problem = |row: &Value| as_read(text(&row["problem_statement"]));
    let mut problems = Vec::from_iter(rows.iter().map(problem));
    [&mut told, &mut problems].into_iter().for_each(|texts| texts.sort());
    assert!(told == problems);
}

/// A problem as the agent reads it from a file.
fn as_read(problem: &str) -> String {
    problem.replace("\r\n", "\n").trim_start_matches('\n').into()
}

#[test]
#[ignore = "needs ../shared and `.ci/tools mini`"]
fn a_shuffled_slice_is_mini_swe_agents() {
    let (site, server) = (Site::new(Host), Server::with(Api::Chat, |_| server::submit("")));
    verified(&site);
    let script = "import json
from minisweagent.run.benchmarks.swebench import filter_instances
rows = filter_instances([json.loads(line) for line in open('all')], filter_spec='django|sympy', slice_spec='5:15', shuffle=True)
print(*(row['instance_id'] for row in rows))";
    let theirs = run(mini(&site, "python").args(["-c", script])).stdout;
    let flags = "rows.jsonl --shuffle --filter django|sympy --slice 5:15";
    let said = exits(0, &mut site.served(flags, &server));
    let ours = said.lines().filter_map(|line| Some(line.split_once("] ")?.1.split_once(':')?.0));
    assert_eq!(Some(&*Vec::from_iter(ours).join(" ")), theirs.lines().last());
}

fn mini(site: &Site, program: &str) -> Command {
    let mut command = site.command(&installed(&format!("mini/bin/{program}")));
    command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    command
}

#[test]
#[ignore = "needs `.ci/tools mini`"]
fn mini_swe_agents_inspector_opens_an_output_folder() {
    let site = Site::with(&["count-herons", "count-storks"]);
    exits(0, &mut site.served("tasks", &solver()));
    let program = quote(&installed("mini/bin/mini-extra"));
    let line = format!("stty cols 120 rows 40; exec {program} inspect out");
    let mut script = site.command("script");
    script.args(["-qefc", &line, "/dev/null"]).stdin(Stdio::piped()).env("TERM", "xterm");
    let mut inspector = start(script.env("LITELLM_LOCAL_MODEL_COST_MAP", "True"));
    for (shown, key) in [("count-herons", "l"), (FIX, "L"), ("count-storks", "q")] {
        wait_until(shown, || inspector.printed("stdout").contains(shown));
        std::io::Write::write_all(inspector.child.stdin.as_mut().unwrap(), key.as_bytes()).unwrap();
    }
    assert_eq!(inspector.finish().code, Some(0));
}

#[test]
#[ignore = "needs ../shared, Docker, `.ci/tools swebench` and tests/real/prepare.py"]
fn recorded_runs_get_their_verdicts() {
    let (site, all) = (Site::new(Docker), std::env::var_os("BASHLOOP_REPLAY_ALL").is_some());
    let mut recorded = entries(&data("recorded-replies.jsonl"));
    recorded.retain(|run| all || FEW.contains(&text(&run["instance_id"])));
    assert_eq!(recorded.len(), if all { 11 } else { 3 });
    let (prepared, mut rows, mut replies) =
        (entries(&installed("real/rows.jsonl")), vec![], HashMap::new());
    for run in recorded {
        let row = prepared.iter().find(|row| row["instance_id"] == run["instance_id"]);
        let row = row.unwrap_or_else(|| panic!("{} is not prepared", run["instance_id"]));
        // The grader would pull an image that is missing.
        site.sh(&format!("docker image inspect {}", row["image"]));
        replies.insert(as_read(text(&row["problem_statement"])), run["replies"].clone());
        rows.push(row.clone());
    }
    site.rows(&rows);
    let server = Server::with(Api::Text, move |request| {
        server::say(text(&list(&replies[&task_of(request)])[step_of(request)]))
    });
    let mut bench = site.served("rows.jsonl -w 4 --grade", &server);
    succeeds(bench.env("BASHLOOP_GRADER", installed("swebench/bin/swebench")));
    let (mut got, mut wanted) = (json!({}), json!({}));
    for row in &rows {
        let (id, verdict) = (text(&row["instance_id"]), &row["checked"]["replay"]);
        let result = site.result(id);
        eprintln!("{id}: {} steps, changed {:?}", result["steps"], changed(&site.patch(id)));
        got[id] = json!([result["exit_status"], result["resolved"]]);
        wanted[id] = json!(["Submitted", *verdict == true]);
    }
    assert_eq!(got, wanted);
}
