//! Batches: choosing tasks, errors, interruptions, other harnesses and the display.

use crate::bench_support::{Place::*, *};
use crate::server::{self, Api, Reply, Server, bash, submit};
use crate::support::*;
use serde_json::json;
use std::net::TcpListener;
use std::time::Instant;

everywhere! {
    p9_a_batch_killed_at_20_moments_goes_on
    p9_an_interrupted_task_goes_on_from_its_record
    task_json_sets_up_and_limits
    another_harness_gets_the_task_on_stdin
    another_harness_is_stopped_at_the_time_limit
}

fn kill(site: &Site, mut batch: Running) {
    batch.child.kill().unwrap();
    batch.finish();
    // Its agents and its engine's clients all name the site in their arguments.
    let mine = site.folder.path("");
    wait_until("its processes end", || !site.sh("ps -Aww -o args").contains(&mine));
    if site.place == Docker {
        wait_until("its containers stop", || site.containers("").is_empty());
    }
}

fn p9_a_batch_killed_at_20_moments_goes_on(site: &Site) {
    let ids = ["a", "b", "c"];
    ids.iter().for_each(|id| site.task(id));
    let began = Instant::now();
    exits(0, &mut site.served("tasks -w 2", &solver()));
    let (mut whole, mut random, mut kills) = (began.elapsed(), Random(9), 0);
    while kills < 20 {
        site.sh("rm -r out");
        let (server, moment) = (solver(), whole * random.below(1000) as u32 / 1000);
        let mut batch = start(&mut site.served("tasks -w 2", &server));
        std::thread::sleep(moment);
        if batch.child.try_wait().unwrap().is_some() {
            whole = moment;
            continue;
        }
        kill(site, batch);
        kills += 1;
        for name in site.sh("mkdir -p out; find out -name '*.json'").lines() {
            site.json(name);
        }
        let replies = ids.map(|id| {
            // No request at all is allowed for a finished task.
            if site.has(&format!("out/{id}/result.json")) {
                return usize::MAX;
            }
            let record = format!("out/{id}/record.jsonl");
            let entries = if site.has(&record) { entries(&site.path(&record)) } else { vec![] };
            entries.iter().filter(|entry| entry["type"] == "reply").count()
        });
        let asked = server.count();
        exits(0, &mut site.served("tasks -w 2", &server));
        for (id, replies) in ids.into_iter().zip(replies) {
            let again = server.requests().split_off(asked);
            let mut again = again.iter().filter(|request| task_of(request) == id);
            assert!(again.all(|request| step_of(request) >= replies), "{id} at {moment:?}");
            // The command that the kill interrupted is not run again.
            let fixed = site.told(id)[0].starts_with("Exit code 0");
            assert_eq!(site.result(id)["resolved"], fixed, "{id} at {moment:?}");
            assert_eq!(site.result(id)["exit_status"], "Submitted");
        }
        assert_eq!(site.predicted("out"), ids);
        if site.place == Docker {
            wait_until("its containers are gone", || site.containers("-a").is_empty());
        }
    }
}

fn p9_an_interrupted_task_goes_on_from_its_record(site: &Site) {
    site.task("a");
    site.write("prompt.md", "Be brief.");
    let replies = [bash(FIX), bash("echo once >>count"), Reply::Stall(vec![])];
    let server = Server::new(Api::Chat, [&replies[..], &[bash("cat count"), submit("")]].concat());
    let mut bench = site.served("tasks", &server);
    bench.args(["--system", "prompt.md", "--price", "1000,0", "-l", "0"]);
    let batch = start(&mut bench);
    wait_until("the third request", || server.count() == 3);
    kill(site, batch);
    exits(0, &mut bench);
    assert_eq!(Vec::from_iter(server.requests().iter().map(step_of)), [0, 1, 2, 2, 3]);
    assert_eq!(server.last().system(), "Be brief.");
    assert_eq!(server.last().last_told(), "Exit code 0\nonce\n");
    let result = site.result("a");
    assert_eq!((&result["resolved"], &result["resumed"]), (&json!(true), &json!(true)));
    assert_eq!((result["steps"].as_u64(), result["cost"].as_f64()), (Some(4), Some(4.0)));
}

#[test]
#[ignore = "needs Docker"]
fn p9_the_next_run_removes_a_leftover() {
    let site = Site::new(Docker);
    site.task("a");
    let server = Server::new(Api::Chat, [Reply::Stall(vec![]), submit("")]);
    let batch = start(&mut site.served("tasks", &server));
    wait_until("the first request", || server.count() == 1);
    let running = site.containers("");
    let label = site.sh(&format!("docker inspect -f '{{{{.Config.Labels.bashloop}}}}' {running}"));
    kill(&site, batch);
    site.sh(&format!("../engine run --network none --label bashloop={} {BASE} true", label.trim()));
    assert_ne!(site.containers("-a"), "");
    exits(0, &mut site.served("tasks", &server));
    wait_until("it is gone", || site.containers("-a").is_empty());
}

#[test]
fn p10_an_outage_is_an_error_that_the_next_run_retries() {
    let (site, mut down) = (Site::with(&["a", "b", "c"]), true);
    let server = Server::with(Api::Chat, move |request| {
        if task_of(request) == "b" && step_of(request) == 1 && std::mem::take(&mut down) {
            return Reply::Http(503, "x-should-retry: false\r\n".into(), "We are down.".into());
        }
        solve(request)
    });
    let said = exits(1, &mut site.served("tasks", &server));
    assert_has(&said, "We are down.");
    assert_has(&said, "the same command");
    let result = site.result("b");
    assert_eq!((&result["exit_status"], &result["resolved"]), (&json!("Error"), &json!(null)));
    assert_eq!(site.predicted("out"), ["a", "c"]);
    exits(0, &mut site.served("tasks", &server));
    assert_eq!((server.count(), &site.result("b")["resolved"]), (7, &json!(true)));
    assert_eq!(site.result("b")["error"], json!(null));
}

#[test]
fn p10_an_outage_that_outlasts_the_time_limit_is_an_error_but_a_slow_model_is_not() {
    let site = Site::with(&["down", "silent", "slow"]);
    let server = Server::with(Api::Chat, |request| match &*task_of(request) {
        "down" => server::error(503, "We are down."),
        "slow" if step_of(request) == 0 => bash("true"),
        _ => Reply::Stall(Vec::new()),
    });
    let said = exits(1, site.served("tasks -w 3", &server).args(["--time-limit", "5"]));
    assert_has(&said, "down: Error, 0 steps");
    assert_has(&said, "We are down.");
    assert_has(&said, "slow: TimeExceeded, unresolved");
    assert_has(&said, "silent: Error, 0 steps");
}

#[test]
fn p10_a_missing_image_is_an_error_that_the_next_run_retries() {
    let (site, server) = (Site::new(Host), solver());
    site.rows(&[row("a", json!({"image": "missing"})), row("b", json!({"image": "here"}))]);
    assert_has(&exits(1, &mut site.served("rows.jsonl", &server)), "manifest unknown");
    assert_eq!(site.folder.read("engine.log").matches("pull -q").count(), 3);
    assert_eq!((site.result("a")["exit_status"].as_str(), server.count()), (Some("Error"), 2));
    site.folder.write("pullable", "");
    assert_has(&exits(0, &mut site.served("rows.jsonl", &server)), "bashloop-bench grade");
    assert_eq!(begun(&server), ["b", "a"]);
}

#[test]
fn p10_a_wrong_key_stops_the_batch_and_settings_can_then_be_mended() {
    let site = Site::with(&["a", "b", "c", "d", "e", "f", "g", "h"]);
    let refuser = Server::with(Api::Chat, |_| server::error(401, "Wrong key."));
    let said = exits(1, &mut site.served("tasks", &refuser));
    assert_has(&said, "Wrong key.");
    assert_has(&said, "Not run");
    assert!(!site.has("out/h/result.json") && site.predicted("out").is_empty());

    site.write("tasks/a/problem.md", "mended");
    let server = solver();
    exits(0, &mut site.served("tasks -m hosted_vllm/other", &server));
    assert!(begun(&server).contains(&"mended".into()));
    assert_eq!(site.predicted("out").len(), 8);
}

#[test]
fn p10_broken_tasks_do_not_starve_the_rest() {
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let site = Site::with(&ids);
    ids[..7].iter().for_each(|id| site.limits(id, json!({"setup": "echo no such tool; false"})));
    site.limits("h", json!({"setup": format!("test -e {}", site.path("up"))}));
    let mut bench = site.replay("tasks", &[FIX]);
    (0..3).for_each(|_| assert_has(&exits(1, &mut bench), "no such tool"));
    assert_eq!(site.result("h")["exit_status"], "Error");
    site.write("up", "");
    (0..3).for_each(|_| drop(exits(1, &mut bench)));
    assert_eq!(site.predicted("out"), ["h"]);
}

#[test]
fn p11_other_settings_are_refused_by_name() {
    let (site, server) = (Site::with(&["a", "b"]), solver());
    exits(0, &mut site.served("tasks --slice :1", &server));
    let refusal = |words| exits(2, &mut site.served(words, &server));
    assert_has(
        &refusal("tasks -m hosted_vllm/new"),
        r#"model "hosted_vllm/scripted", not "hosted"#,
    );
    assert_has(&refusal("tasks --network"), "network false, not true");
    assert_has(&exits(2, site.served("tasks", &server).arg("--step-limit=5")), "--step-limit");
    site.write("tasks/a/tests/test.sh", "true");
    assert_has(&refusal("tasks"), "the task a has changed");
    site.write("theirs/preds.json", "{\"mine\": 1}");
    assert_has(&refusal("tasks -o theirs"), "another program's run");
    assert_eq!((site.read("theirs/preds.json").as_str(), server.count()), ("{\"mine\": 1}", 2));
}

#[test]
fn p11_two_batches_cannot_share_a_task() {
    let site = Site::with(&["a", "b"]);
    let stall =
        |request: &_| if task_of(request) == "a" { Reply::Stall(vec![]) } else { solve(request) };
    let server = Server::with(Api::Chat, stall);
    let _first = start(&mut site.served("tasks --shard 0/2", &server));
    wait_until("the first request", || server.count() == 1);
    assert_has(&exits(2, &mut site.served("tasks", &server)), "already working on a");
    let other_model = "tasks --shard 1/2 -m hosted_vllm/new";
    assert_has(&exits(2, &mut site.served(other_model, &server)), "has model");
    exits(0, &mut site.served("tasks --shard 1/2", &server));
    assert_eq!(begun(&server), ["a", "b"]);
}

#[test]
fn wrong_usage_is_refused_before_anything_is_asked() {
    let (site, server) = (Site::with(&["a"]), solver());
    for (words, refusal) in [
        ("tasks -w 0", "'--workers <N>': it takes a whole number"),
        ("tasks --repeat 1.5", "'--repeat <K>': it takes a whole number"),
        ("tasks --slice 5", "A:B"),
        ("tasks --shard 2/2", "I/N"),
        ("tasks --filter a[", "not a regular expression"),
        ("tasks --filter (?!a)", "look-around"),
        ("tasks --filter=", "it is blank"),
        ("tasks --filter z", "leave no task"),
        ("tasks --mount nowhere", "there is no nowhere"),
        ("tasks --pass-env UNSET", "UNSET is not set"),
        ("tasks -o tasks/out", "outside the tasks' directory"),
        ("tasks -m nobody/model", "unknown provider"),
        ("tasks --agent true", "--agent takes no --api"),
        ("tasks -- --sandbox", "in the agent's flags"),
        ("rows.jsonl", "is not a file, a directory"),
    ] {
        assert_has(&exits(2, &mut site.served(words, &server)), refusal);
    }
    assert_has(&exits(2, site.served("tasks", &server).arg("--sandbox")), "sets --sandbox itself");
    assert_eq!((server.count(), site.has("tasks/out")), (0, false));
}

#[test]
fn tasks_are_shuffled_then_filtered_sliced_and_sharded() {
    let site = Site::with(&["t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7", "t8", "t9"]);
    for (flags, ids) in [
        // Python's random.shuffle of ten items, after random.seed(42).
        ("--shuffle", "t7 t3 t2 t8 t5 t6 t9 t4 t0 t1"),
        ("--slice 1:3 --filter t[2-6] --shuffle", "t2 t5"),
        (r"--filter t1|3|.\d5|t4$", "t1 t4"),
        (r"--filter t\d --slice=-2:", "t8 t9"),
        (r"--filter (?i)T[\w-]+ --slice -1:", "t9"),
        ("--slice :-8", "t0 t1"),
        ("--slice 2:99 --shard 1/4", "t3 t7"),
    ] {
        let server = Server::with(Api::Chat, |_| submit(""));
        exits(0, &mut site.served(&format!("tasks {flags}"), &server));
        assert_eq!(begun(&server).join(" "), ids, "{flags}");
        site.sh("rm -r out");
    }
}

#[test]
fn shards_share_a_folder_or_are_merged_by_the_report() {
    let (site, server) = (Site::with(&["a", "b", "c", "d", "e"]), solver());
    let shard = |words: &str| start(&mut site.served(&format!("tasks --shard {words}"), &server));
    for batch in ["0/2", "1/2", "0/2 -o even", "1/2 -o odd"].map(shard) {
        let done = batch.finish();
        assert_eq!(done.code, Some(0), "{}", done.stderr);
    }
    assert_eq!(site.predicted("out"), ["a", "b", "c", "d", "e"]);
    assert_eq!(site.predicted("even"), ["a", "c", "e"]);
    assert_eq!((site.predicted("odd"), server.count()), (vec!["b".into(), "d".into()], 20));
    for folders in ["out", "even odd"] {
        assert_eq!(site.figure(folders, "resolved"), "5");
    }
}

#[test]
fn repeats_are_added_and_finished_tasks_redone_only_on_request() {
    let (site, server) = (Site::with(&["a", "b"]), solver());
    for (flags, tasks) in [("", 2), ("", 2), ("--repeat 3", 6), ("--redo-existing --filter b", 7)] {
        exits(0, &mut site.served(&format!("tasks {flags}"), &server));
        assert_eq!(begun(&server).len(), tasks, "{flags}");
    }
    for folder in ["out", "out/repeats/2", "out/repeats/3"] {
        assert_eq!(site.predicted(folder), ["a", "b"]);
        let result = site.json(&format!("{folder}/b/result.json"));
        assert_eq!((&result["resolved"], &result["steps"]), (&json!(true), &json!(2)));
    }
}

#[test]
fn a_run_is_replayed_from_its_folder() {
    let site = Site::with(&["a"]);
    exits(0, &mut site.served("tasks", &solver()));
    exits(0, &mut site.bench("run tasks -m replay/out -o again"));
    assert_eq!(site.read("again/a/patch.diff"), site.patch("a"));
    assert_eq!(site.json("again/run.json")["replayed"], true);
}

#[test]
fn the_key_reaches_the_server_and_nothing_else() {
    let (site, key) = (Site::with(&["a"]), "sk-0123456789abcdefghijklmnop");
    let server = Server::new(Api::Chat, [bash("env | rev >env"), submit("")]);
    let url = server.url().replace("//", "//me:hunter2@");
    let mut bench = site.served("tasks", &server);
    exits(0, bench.args(["--base-url", &url]).env("HOSTED_VLLM_API_KEY", key));
    assert_eq!(server.last().header("authorization"), Some(&*format!("Bearer {key}")));
    let everything = site.sh("cat out/*.json out/a/*; rev out/a/patch.diff");
    assert_has(&everything, "PATH=");
    assert_lacks(&everything, key);
    assert_lacks(&everything, "hunter2");
}

fn task_json_sets_up_and_limits(site: &Site) {
    ["setup", "slow-agent", "slow-command", "slow-test"].iter().for_each(|id| site.task(id));
    site.limits("setup", json!({"setup": "touch made"}));
    site.write("tasks/setup/tests/test.sh", "test -e made");
    site.limits("slow-agent", json!({"time_limit": 1}));
    site.limits("slow-command", json!({"timeout": 0.5}));
    site.limits("slow-test", json!({"test_timeout": 0.5}));
    site.write("tasks/slow-test/tests/test.sh", "sleep 600");
    let server = Server::with(Api::Chat, |request| match (&*task_of(request), step_of(request)) {
        ("slow-agent" | "slow-command", 0) => bash("sleep 600"),
        _ => submit(""),
    });
    exits(0, &mut site.served("tasks -w 4", &server));
    assert_eq!((&*site.patch("setup"), &site.result("setup")["resolved"]), ("", &json!(true)));
    assert_eq!(site.result("slow-agent")["exit_status"], "TimeExceeded");
    assert_has(&site.told("slow-command")[0], "Timed out");
    assert_eq!(site.result("slow-test")["resolved"], false);
    assert_has(&site.read("out/slow-test/test.txt"), "killed after 0.5 s");
}

fn another_harness_gets_the_task_on_stdin(site: &Site) {
    ["0", "7", "127"].iter().for_each(|id| site.task(id));
    let harness = format!("{FIX}; echo $BASHLOOP_MODEL >&2; exit $(cat)");
    assert_has(&exits(1, &mut site.other(&harness, "")), "cost unknown");
    for (id, status) in [("0", "Submitted"), ("7", "AgentFailed"), ("127", "Error")] {
        let result = site.result(id);
        assert_eq!(result["exit_status"], status);
        assert_eq!(result["resolved"], json!((status != "Error").then_some(true)));
        assert!(result["cost"].is_null() && result["steps"].is_null());
        assert_eq!(site.read(&format!("out/{id}/log.txt")), "some/model\n");
    }
}

fn another_harness_is_stopped_at_the_time_limit(site: &Site) {
    site.task("a");
    exits(0, &mut site.other(&format!("{FIX}; sleep 600"), "-- --time-limit 3"));
    let result = site.result("a");
    assert_eq!(result["exit_status"], "TimeExceeded");
    assert_eq!(result["resolved"], true);
}

/// `online` is a command that succeeds only with a network.
fn network_and_variables_come_on_request(site: &Site, online: &str) {
    site.task("a");
    let harness = format!("env; {online} && echo ONLINE; true");
    let variables = ["OPENAI_API_KEY", "LANGSMITH_API_KEY", "HOMEBREW_TOKEN", "odd-token"];
    let log = |out: &str, flags: &str| {
        let mut bench = site.other(&harness, &format!("-o {out} {flags}"));
        exits(0, bench.envs(variables.map(|name| (name, "hunter2"))));
        site.read(&format!("{out}/a/log.txt"))
    };
    let closed = log("closed", "");
    assert_lacks(&closed, "hunter2");
    assert_lacks(&closed, "ONLINE");
    let open = log("open", "--network --pass-env OPENAI_API_KEY");
    assert_has(&open, "ONLINE");
    assert_lacks(&open, "hunter2");
    assert_eq!(open.matches("[masked").count(), 1);
    let settings = site.json("open/run.json");
    assert_eq!(settings["passed_env"], json!(["OPENAI_API_KEY"]));
    assert_eq!(settings["network"], true);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_sandbox_gets_network_and_variables_on_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("true </dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    network_and_variables_come_on_request(&Site::new(Sandbox), &connect);
}

#[test]
#[ignore = "needs Docker"]
fn a_container_gets_network_and_variables_on_request() {
    network_and_variables_come_on_request(&Site::new(Docker), "grep -q eth /proc/net/route");
}

#[test]
fn a_log_gets_a_line_a_task_and_a_table() {
    let site = Site::with(&["a", "b"]);
    site.write("tasks/b/tests/test.sh", "false");
    let said = exits(0, site.served("tasks", &solver()).args(["--price", "100,0"]));
    let lines =
        Vec::from_iter(said.lines().map(|l| Vec::from_iter(l.split_whitespace()).join(" ")));
    let wanted = [
        "[1/2] a: Submitted, resolved, 2 steps, $0.20",
        "[2/2] b: Submitted, unresolved, 2 steps, $0.20",
        "",
        "Status Tasks Resolved",
        "Submitted 2 1",
        "All 2 1",
        "0 not graded yet; $0.40",
        &format!("Next: bashloop-bench report {}", site.path("out")),
    ];
    assert_eq!(lines, wanted);
}

#[test]
fn a_terminal_gets_a_status_line_and_inert_errors() {
    let (site, server) = (Site::with(&["a", "b"]), solver());
    site.limits("b", json!({"setup": r"printf '\033]0;title\007'; false"}));
    let mut bench = site.served("tasks", &server);
    let words = bench.args(["--price", "100,0"]).get_args().map(|word| word.to_str().unwrap());
    let line = Vec::from_iter([BENCH].into_iter().chain(words).map(quote)).join(" ");
    let screen = run(site.command("script").args(["-qefc", &line, "/dev/null"])).stdout;
    assert_has(&screen, "\r\x1b[K1/2 done, 1 running, 1 resolved, 0 errors, $0.20, 0m");
    assert_has(&screen, "2/2 done, 0 running, 1 resolved, 1 errors, $0.20, 0m00s left");
    assert_has(&screen, "0;title");
    assert_lacks(&screen, "\x1b]");
}
