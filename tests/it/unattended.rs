//! What a long batch needs to run without supervision: resumes, budgets, inputs and limits.

use crate::bench_support::{Place::*, *};
use crate::bench_tasks::{graded, page, rows_api, with_grader};
use crate::server::{self, Api, Reply, Server, bash, submit};
use crate::support::*;
use serde_json::{Value, json};

/// The second command names a path that the first printed, so running both again loses the fix.
fn start_unrepeatable_model(interruption: Reply) -> Server {
    let mut interruption = Some(interruption);
    Server::with(Api::Chat, move |request| match step_of(request) {
        0 => bash("file=$(mktemp); echo fixed >$file; echo $file"),
        1 => {
            let path = request.last_told().lines().nth(1).unwrap().to_string();
            bash(&format!(r"cp {path} state && printf '\0\377' >binary"))
        }
        _ if let Some(reply) = interruption.take() => reply,
        _ if request.last_told().contains("may be missing") => bash(FIX),
        2 => bash("ls; cat state"),
        _ => submit(""),
    })
}

#[test]
fn a_resume_after_an_error_gets_the_saved_tree() {
    let site = Site::with(&["a"]);
    let server = start_unrepeatable_model(server::error(401, "expired"));
    exits(1, &mut site.served("tasks", &server));
    exits(0, &mut site.served("tasks", &server));
    assert_eq!(site.told("a")[2], "Exit code 0\nbinary\nstate\nfixed\n");
    assert_has(server.last().text(), "as you left them");
    assert_eq!(
        (&site.result("a")["resolved"], site.has("out/a/snapshot.json")),
        (&json!(true), false)
    );
}

#[test]
fn drift_after_a_kill_is_told_to_the_model_and_shown() {
    let site = Site::with(&["a"]);
    let server = start_unrepeatable_model(Reply::Stall(vec![]));
    let batch = start(&mut site.served("tasks", &server));
    wait_until("the third request", || server.count() == 3);
    drop(batch);
    exits(0, &mut site.served("tasks", &server));
    let result = site.result("a");
    assert_eq!((&result["drifted_steps"], &result["resolved"]), (&json!([1, 2]), &json!(true)));
    assert_has(&run(&mut site.bench("report out")).stdout, "resumed with drift");
}

#[test]
fn a_submission_for_a_tree_that_drifted_is_withdrawn() {
    let site = Site::with(&["a"]);
    let server = start_unrepeatable_model(bash("true"));
    exits(0, &mut site.served("tasks", &server));
    site.sh("rm out/a/result.json");
    exits(0, &mut site.served("tasks", &server));
    assert_eq!(
        (&site.result("a")["steps"], &site.result("a")["resolved"]),
        (&json!(6), &json!(true))
    );
}

#[test]
fn the_seconds_of_a_resumed_task_cover_every_attempt() {
    let site = Site::with(&["a"]);
    let server = Server::new(Api::Chat, [bash(FIX), server::error(401, "no"), submit("")]);
    exits(1, &mut site.served("tasks", &server));
    let mut entries = entries(&site.path("out/a/record.jsonl"));
    for (entry, time) in entries.iter_mut().zip([0, 0, 100, 1000, 1000]) {
        entry["time"] = json!(time);
    }
    site.write(
        "out/a/record.jsonl",
        entries.iter().map(|entry| format!("{entry}\n")).collect::<String>(),
    );
    exits(0, &mut site.served("tasks", &server));
    assert!((1000.0..2000.0).contains(&site.result("a")["seconds"].as_f64().unwrap()));
}

#[test]
fn a_power_cut_costs_no_reply_and_blocks_no_command() {
    for damage in [
        ": >result.json",
        "head -c 300 /dev/zero >result.json",
        "rm patch.diff",
        "rm result.json; sed -i '$d' record.jsonl; head -c 4096 /dev/zero >>record.jsonl",
        "rm result.json; truncate -s -20 record.jsonl; head -c 20 /dev/zero >>record.jsonl",
    ] {
        let (site, server) = (Site::with(&["a", "b"]), solver());
        exits(0, &mut site.served("tasks", &server));
        site.sh(&format!("cd out/a; {damage}"));
        assert_eq!(site.figure("out", "not run"), "1", "{damage}");
        exits(0, &mut site.bench("grade out"));
        exits(0, &mut site.served("tasks", &server));
        assert_eq!((server.count(), site.figure("out", "resolved")), (4, "2".into()), "{damage}");
    }
}

#[test]
fn a_server_that_restarts_does_not_end_the_batch() {
    let site = Site::with(&["a", "b", "c", "d", "e"]);
    let server = solver();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start_relay = || {
        let relay = start(site.command("python3").args([
            "-c",
            RELAY,
            &port.to_string(),
            &server.address.port().to_string(),
        ]));
        wait_until("the relay listens", || relay.printed("stdout").contains("ready"));
        relay
    };
    let relay = start_relay();
    site.limits(
        "b",
        json!({"setup": format!("until [ -e {} ]; do sleep 0.05; done", site.path("down"))}),
    );
    let batch = start(
        site.served("tasks", &server).args(["--base-url", &format!("http://127.0.0.1:{port}/v1")]),
    );
    wait_until("the first task ends", || site.has("out/a/result.json"));
    drop(relay);
    site.write("down", "");
    wait_until("a connection is refused", || {
        site.has("out/b/log.txt") && site.read("out/b/log.txt").contains("Retrying")
    });
    let _relay = start_relay();
    assert_eq!(batch.finish().code, Some(0));
    assert_eq!(site.figure("out", "resolved"), "5");
}

/// Forwards the loopback port in its first argument to that in its second.
const RELAY: &str = "
import socket, sys, threading
def copy_bytes(source, target):
    while chunk := source.recv(65536):
        target.sendall(chunk)
listener = socket.create_server(('127.0.0.1', int(sys.argv[1])))
print('ready', flush=True)
while True:
    pair = listener.accept()[0], socket.create_connection(('127.0.0.1', int(sys.argv[2])))
    for ends in pair, pair[::-1]:
        threading.Thread(target=copy_bytes, args=ends).start()
";

/// Solves each task, but refuses the second request of those in `ids`.
fn start_refusing_server(ids: &'static [&str], message: &'static str) -> Server {
    Server::with(Api::Chat, move |request| match step_of(request) {
        1 if ids.contains(&task_of(request).as_str()) => server::error(400, message),
        _ => solve(request),
    })
}

#[test]
fn a_refusal_that_other_tasks_do_not_share_ends_the_task_with_its_patch_graded() {
    for ids in [&["a", "c"][..], &["d"], &["c", "d"]] {
        let site = Site::with(&["a", "b", "c", "d"]);
        let messages = exits(
            0,
            &mut site.served("tasks", &start_refusing_server(ids, "Flagged by our policy.")),
        );
        assert_has(&messages, "[4/4]");
        for id in ids {
            let result = site.result(id);
            assert_eq!(
                (&result["exit_status"], &result["resolved"]),
                (&json!("RequestRejected"), &json!(true))
            );
            assert_has(server::text(&result["error"]), "our policy");
        }
    }
}

#[test]
fn a_refusal_that_may_be_shared_stays_an_error() {
    for (ids, message) in
        [(&["a", "b", "c"][..], "Unknown parameter."), (&["c"], "Your credit balance is too low.")]
    {
        let site = Site::with(&["a", "b", "c"]);
        exits(1, &mut site.served("tasks", &start_refusing_server(ids, message)));
        assert_eq!(site.figure("out", "error"), ids.len().to_string());
    }
}

#[test]
fn a_refusal_of_every_request_stays_an_error_after_a_task_has_finished() {
    let site = Site::with(&["a", "b", "c"]);
    let server = Server::with(Api::Chat, |request| match task_of(request).as_str() {
        "a" => solve(request),
        _ => server::error(403, "Forbidden"),
    });
    exits(1, &mut site.served("tasks", &server));
    assert_eq!(site.figure("out", "error"), "2");
}

#[test]
fn the_budget_counts_errors_and_redone_attempts_and_a_rerun_may_raise_it() {
    let site = Site::with(&["a", "b", "c", "d"]);
    let mut has_failed = false;
    let server = Server::with(Api::Chat, move |request| {
        let fails = task_of(request) == "b"
            && step_of(request) == 1
            && !std::mem::replace(&mut has_failed, true);
        if fails { server::error(401, "no") } else { solve(request) }
    });
    // Each reply costs a dollar.
    let run_with = |code, flags: &str| {
        exits(code, site.served(&format!("tasks {flags}"), &server).args(["--price", "1000,0"]))
    };
    assert_has(&run_with(1, "--budget 3"), "The budget is spent");
    assert_eq!(begun(&server), ["a", "b"]);
    assert_eq!(
        [site.figure("out", "Cost"), site.figure("out", "Spent in all")],
        ["$2.00", "$3.00"]
    );
    run_with(0, "--budget 100");
    run_with(1, "--budget 9 --redo-existing");
    assert_eq!(site.figure("out", "Spent in all"), "$10.00");
}

#[test]
fn a_budget_that_cannot_hold_stops_the_batch() {
    let (site, server) = (Site::with(&["a", "b"]), solver());
    assert_has(&exits(2, &mut site.served("tasks --budget 5", &server)), "--budget cannot hold");
    assert_eq!(begun(&server), ["a"]);
    assert_has(&exits(2, &mut site.other("true", "--budget 5")), "needs the metering proxy");
}

#[test]
fn inputs_are_read_once_and_kept() {
    let (site, server) = (Site::with(&["a", "b"]), solver());
    let command = format!("{} run tasks --no-sandbox -o out -m hosted_vllm/m", quote(BENCH));
    let agent_flags = format!("-- --base-url {} --system", server.url());
    site.sh(&format!("{command} --task-template <(printf '\\xef\\xbb\\xbfDo {{task}}.\\r\\n') {agent_flags} <(echo Be brief.)"));
    assert!(server.requests().iter().all(|request| request.system() == "Be brief."));
    assert_eq!(begun(&server), ["Do a.", "Do b."]);
    assert_eq!(site.sh("cat out/.inputs/*.md out/a/problem.md"), "Be brief.Do {task}.Do a.");
    site.write("blank", " \n");
    assert_has(
        &exits(2, site.served("tasks -o new", &server).args(["--system", "blank"])),
        "is empty",
    );
    assert_has(
        &exits(2, &mut site.served("tasks -o new --task-template blank", &server)),
        "has no {task}",
    );
}

#[test]
fn rows_are_told_to_leave_the_tests_alone_unless_their_run_began_without_that() {
    let (site, server) = (Site::new(Host), solver());
    site.rows(&["a", "b"].map(|id| row(id, json!({}))));
    exits(0, &mut site.served("rows.jsonl --slice :1", &server));
    assert_has(
        &server.last().told()[0],
        "Leave the existing tests and their configuration unchanged.",
    );
    // This is how format 1 began.
    let mut settings = site.json("out/run.json");
    let new_keys = ["task_template", "task_count", "engine_args"];
    settings.as_object_mut().unwrap().retain(|key, _| !new_keys.contains(&key.as_str()));
    site.write("out/run.json", settings.to_string());
    site.sh("rm -r out/.inputs");
    exits(0, &mut site.served("rows.jsonl", &server));
    assert_eq!(server.last().told()[0], "b");
}

#[test]
fn a_task_with_no_reply_may_change_and_the_report_covers_the_current_set() {
    let (site, server) = (Site::with(&["a", "b", "c"]), solver());
    for id in ["b", "c"] {
        site.limits(id, json!({"setup": "ture"}));
    }
    exits(1, &mut site.served("tasks", &server));
    site.limits("b", json!({}));
    site.sh("rm -r tasks/c");
    exits(0, &mut site.served("tasks", &server));
    assert_eq!([site.figure("out", "Tasks"), site.figure("out", "Resolved")], ["2", "100.0%"]);
    site.sh("mv tasks/a moved");
    assert_has(&exits(2, &mut site.served("tasks", &server)), "the task a, which is missing now");
    assert_eq!((server.count(), site.predicted("out").len()), (4, 2));
}

#[test]
fn a_report_says_how_much_of_the_data_set_it_covers() {
    let site = Site::with(&["a", "b", "c", "d", "e"]);
    exits(0, &mut site.served("tasks --shard 0/3", &solver()));
    assert_has(&run(&mut site.bench("report out")).stdout, "covers 2 of the data set's 5 tasks");
}

#[test]
fn no_flag_is_ignored() {
    let site = Site::with(&["a"]);
    site.rows(&[row("a", json!({}))]);
    exits(0, &mut site.replay("tasks", &[FIX]));
    for (words, cause) in [
        ("grade out --filter a", "--filter"),
        ("report out --filter a", "--filter"),
        ("report out -w 2", "-w"),
        ("check tasks --json", "--json"),
        ("show out/a/record.jsonl --html page", "--html"),
        ("check tasks --split dev", "--split is for"),
        ("check tasks --image x", "are for rows"),
        ("check rows.jsonl --network", "do not apply"),
        ("grade out -- --timeout 5", "for the grader of rows"),
        (
            "run tasks -m a/b --agent true -o new --engine-arg --memory=1g",
            "for tasks with an image",
        ),
    ] {
        assert_has(&exits(2, &mut site.bench(words)), cause);
    }
    assert_lacks(&run(site.command(BENCH).args(["report", "--help"])).stdout, "--workers");
}

#[test]
fn rows_load_as_python_and_gzip_write_them_or_the_message_names_the_cause() {
    let (site, server) = (Site::new(Host), solver());
    let lines = [
        r#"{"instance_id": "a", "problem_statement": "cut \ud83d"}"#,
        r#"{"instance_id": "b", "problem_statement": " "}"#,
    ];
    site.write("rows.jsonl", lines.join("\n"));
    site.write("rows.json", format!("[{}]", lines.join(",")));
    site.sh("gzip rows.jsonl rows.json");
    for name in ["rows.jsonl.gz", "rows.json.gz"] {
        assert_has(
            &exits(0, &mut site.served(&format!("{name} -o {name}.out"), &server)),
            "Skipped 1 rows",
        );
    }
    assert_eq!(begun(&server), ["cut \u{fffd}"; 2]);
    for (line, cause) in [
        (
            r#"{"instance_id": 17, "problem_statement": "p"}"#,
            "instance_id must be a string, not 17",
        ),
        (r#"{"instance_id": "a", "hints": NaN}"#, "NaN is not JSON"),
        (r#"{"instance_id": "a", "hints": -Infinity}"#, "Infinity is not JSON"),
    ] {
        site.write("bad.jsonl", line);
        assert_has(&exits(2, &mut site.served("bad.jsonl", &server)), cause);
    }
    site.sh("mkfifo pipe; head -c 30 rows.jsonl.gz >partial.jsonl.gz");
    assert_has(&exits(2, &mut site.served("pipe", &server)), "is a pipe");
    assert_has(&exits(2, &mut site.served("partial.jsonl.gz", &server)), "cannot read");
}

#[test]
fn an_image_template_names_the_image_for_the_run_and_the_grader() {
    let site = with_grader(&[row("Acme__Widget-7", json!({"image": "unused"}))]);
    let messages =
        exits(0, &mut site.replay("rows.jsonl --grade --image set/{id:_s_}:{id}", &[FIX]));
    assert_has(&messages, "Submitted, resolved");
    let image = "set/acme_s_widget-7:acme__widget-7";
    assert_has(&site.folder.read("engine.log"), &format!("-- {image} -p"));
    assert_eq!(graded(&site)[0][0]["image"], image);
    assert_has(
        &exits(1, &mut site.replay("rows.jsonl -o new --image missing/{id}", &[])),
        "give --image",
    );
    assert_has(&site.folder.read("engine.log"), "pull -q -- docker.io/missing/acme__widget-7");
}

#[test]
fn grading_as_rows_end_needs_the_grader_before_anything_is_spent() {
    let (site, server) = (Site::new(Host), solver());
    site.rows(&[row("a", json!({}))]);
    assert_has(
        &exits(2, &mut site.served("rows.jsonl --remove-images", &server)),
        "the grader is missing",
    );
    assert_eq!(server.count(), 0);
}

#[test]
fn a_page_of_rows_that_is_too_large_is_halved() {
    let (site, server) = (Site::new(Host), solver());
    fn refuse_page() -> Value {
        json!({"status": 500, "error": "Scan size limit exceeded"})
    }
    let apis = [
        rows_api(
            |offset, length| if length > 25 { refuse_page() } else { page(offset, length, false) },
        ),
        rows_api(|offset, length| {
            if length > 50 {
                json!({"pad": " ".repeat(17 << 20)})
            } else {
                page(offset, length, false)
            }
        }),
    ];
    for (index, (url, _)) in apis.into_iter().enumerate() {
        let mut bench =
            site.served(&format!("owner/set{index} -o out{index} --slice -1:"), &server);
        exits(0, bench.env("BASHLOOP_ROWS_API", url));
    }
    assert_eq!(begun(&server), ["r229"; 2]);
    let (url, heads) = rows_api(|_, _| refuse_page());
    assert_has(
        &exits(2, site.served("owner/huge", &server).env("BASHLOOP_ROWS_API", url)),
        "export it",
    );
    assert_eq!(heads.try_iter().count(), 7);
}

#[test]
#[ignore = "needs Docker"]
fn a_checkout_elsewhere_is_refused_before_any_request_or_named() {
    let (site, server) = (Site::new(Docker), solver());
    let image = site.image("elsewhere", "mkdir -p /src/widget; echo broken >/src/widget/state", "");
    site.rows(&[
        row("a", json!({"image": image})),
        row("b", json!({"image": image, "workdir": "/src/widget"})),
    ]);
    assert_has(
        &exits(1, &mut site.served("rows.jsonl", &server)),
        "no checkout in /testbed; give its path as --workdir",
    );
    assert_eq!(begun(&server), ["b"]);
    exits(0, &mut site.served("rows.jsonl -o named --workdir /src/widget/", &server));
    assert_has(&site.read("named/a/patch.diff"), "-broken\n+fixed");
}

#[test]
#[ignore = "needs Docker"]
fn containers_have_recorded_limits_and_leave_no_volume() {
    let site = Site::new(Docker);
    site.task("a");
    site.limits("a", json!({"image": site.image("volume", "true", "VOLUME /data")}));
    let look = "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes pids.max pids/pids.max 2>/dev/null; \
        grep -oE 'volumes/[0-9a-f]{64}' /proc/self/mountinfo";
    exits(0, &mut site.replay("tasks --engine-arg --pids-limit=500", &[look]));
    let output = site.told("a").remove(0);
    let volume =
        output.strip_prefix("Exit code 0\n8589934592\n500\nvolumes/").expect(&output).trim();
    assert_lacks(&site.sh("docker volume ls -q"), volume);
    assert_eq!(
        site.json("out/run.json")["engine_args"],
        json!(["--memory=8g", "--pids-limit=8192", "--pids-limit=500"])
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn other_runs_and_tasks_in_a_visible_tree_are_hidden() {
    let site = Site::new(Sandbox);
    site.task("a");
    site.sh("mkdir -p lib other; cp -R tasks other/set; touch visible");
    let run_in_environment = |words: &str, commands: &[&str]| {
        exits(0, site.replay(words, commands).env("VIRTUAL_ENV", site.path("")));
    };
    run_in_environment("tasks -o old/runs/first", &[FIX]);
    run_in_environment("tasks", &["find $VIRTUAL_ENV -type f -printf '%P\\n'"]);
    assert_eq!(site.told("a")[0], "Exit code 0\nvisible\n");
    assert_eq!(site.json("out/run.json")["environments"], json!([site.path("")]));

    site.rows(&[row("a", json!({}))]);
    assert_has(
        &exits(2, &mut site.replay("rows.jsonl -o new --mount old", &[])),
        "would show the task or the run",
    );
}

#[test]
fn an_example_is_read_once_and_is_a_setting_of_the_run() {
    let site = Site::with(&["a", "b"]);
    let example = std::fs::read_to_string(project("bench/records/example.jsonl")).unwrap();
    let path = site.write("example.jsonl", &example);
    let server = Server::with(Api::Chat, {
        let path = path.clone();
        move |_| {
            std::fs::write(&path, "damaged").unwrap();
            server::submit("")
        }
    });
    let mut bench = site.served("tasks", &server);
    exits(0, bench.args(["--example", &path]));
    assert!(server.requests().iter().all(|request| task_of(request).contains("shapes.py")));
    assert_eq!((server.count(), &site.result("b")["summaries"]), (2, &json!(0)));
    site.write("example.jsonl", example.replace("shapes.py", "forms.py"));
    assert_has(&exits(2, &mut bench), "has example");
}
