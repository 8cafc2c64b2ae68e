//! A batch of known right and wrong patches, under a seeded mix of faults, repeated until it ends.
//! `BASHLOOP_FAULT_TRIALS` and `BASHLOOP_FAULT_SEED` change its size and its seed.

use crate::bench_support::*;
use crate::server::{self, Api, Reply, Request, Server, bash, body, submit};
use crate::support::*;
use serde_json::json;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::mem::DropGuard;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

/// How often each fault was injected.
type FaultCounts = Arc<Mutex<BTreeMap<&'static str, usize>>>;

fn count_fault(counts: &FaultCounts, name: &'static str) {
    *counts.lock().unwrap().entry(name).or_default() += 1;
}

fn read_setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Like a real model, it repeats its edit if that failed, or if it is told of an interruption.
fn choose_reply(request: &Request) -> Reply {
    let state = if task_of(request).starts_with("right") { "fixed" } else { "worse" };
    match step_of(request) {
        0 => bash("cat state"),
        _ if request.last_told() == "Exit code 0\nedited\n" => submit(""),
        _ => bash(&format!("seq 3000 >data && echo {state} >state && echo edited")),
    }
}

fn start_faulty_server(output_directory: String, seed: u64, counts: FaultCounts) -> Server {
    let mut random = Random(seed);
    Server::with(Api::Chat, move |request| {
        let record =
            fs::read_to_string(format!("{output_directory}/{}/record.jsonl", task_of(request)));
        let record = record.unwrap_or_default();
        let is_reply = |line: &&str| line.starts_with(r#"{"type":"reply""#) && line.ends_with('\n');
        if record.split_inclusive('\n').filter(is_reply).count() > step_of(request) {
            count_fault(&counts, "RECORDED REPLY REQUESTED AGAIN");
        }
        let (name, reply) = match random.below(40) {
            0 | 1 => ("outage", server::error(503, "down")),
            2 => ("dropped connection", Reply::Raw(Vec::new())),
            3 => ("empty reply", body(json!({"choices": []}))),
            4 => ("empty reply", body(json!({"choices": [{"message": {"content": ""}}]}))),
            5 => (
                "outage with no retry",
                Reply::Http(503, "x-should-retry: false\r\n".into(), "down".into()),
            ),
            _ => return choose_reply(request),
        };
        count_fault(&counts, name);
        reply
    })
}

fn fill_disk(path: &str) {
    let Ok(mut ballast) = File::create(path) else { return };
    let block = vec![0; 1 << 20];
    while ballast.write_all(&block).is_ok() {}
}

/// Injects faults until the batch exits or is killed. Returns its exit code.
fn disturb_batch(
    site: &Site,
    mut batch: Running,
    random: &mut Random,
    counts: &FaultCounts,
) -> Option<i32> {
    loop {
        sleep(Duration::from_millis(random.below(2500) as u64));
        if batch.child.try_wait().unwrap().is_some() {
            return batch.finish().code;
        }
        let duration = Duration::from_millis(random.below(400) as u64);
        match random.below(4) {
            0 => {
                count_fault(counts, "kill -9");
                return None;
            }
            1 => {
                count_fault(counts, "suspension");
                site.sh(&format!("kill -STOP {0}; sleep 1.2; kill -CONT {0}", batch.child.id()));
            }
            _ => {
                count_fault(counts, "full disk");
                fill_disk(&site.path("disk/ballast"));
                sleep(duration);
                fs::remove_file(site.path("disk/ballast")).ok();
            }
        }
    }
}

#[test]
#[ignore = "needs bubblewrap, and root to mount a small file system"]
fn no_verdict_is_wrong_and_no_recorded_reply_is_requested_twice() {
    let trial_count = read_setting("BASHLOOP_FAULT_TRIALS", 40);
    let seed = read_setting("BASHLOOP_FAULT_SEED", 1) as u64;
    let site = Site::new(Place::Sandbox);
    let ids: Vec<String> = (0..trial_count)
        .map(|index| format!("{}-{index}", ["right", "wrong"][index % 2]))
        .collect();
    for id in &ids {
        site.task(id);
        site.write(
            &format!("tasks/{id}/tests/test.sh"),
            "cp data copy && cmp data copy && grep -x fixed state",
        );
    }
    // The output directory and the workspaces are both on the disk that fills.
    site.sh(&format!(
        "mkdir disk; mount -t tmpfs -o size={}k tmpfs disk; mkdir disk/tmp",
        16_000 + 100 * trial_count
    ));
    let _mount = DropGuard::new(&site, |site| drop(site.sh("umount -l disk")));
    let counts = FaultCounts::default();
    let server = start_faulty_server(site.path("disk/out"), seed, counts.clone());
    let mut random = Random(seed + 1);
    let mut command_count = 0;
    let mut exit_code = None;
    while exit_code != Some(0) {
        command_count += 1;
        assert!(command_count < 20 + 2 * trial_count, "the batch does not end: {counts:?}");
        let batch = start(
            site.served("tasks -w 3 -o disk/out", &server).env("TMPDIR", site.path("disk/tmp")),
        );
        exit_code = disturb_batch(&site, batch, &mut random, &counts);
        for id in ids.iter().filter(|id| site.has(&format!("disk/out/{id}/result.json"))) {
            let result = site.json(&format!("disk/out/{id}/result.json"));
            assert_ne!(result["resolved"], !id.starts_with("right"), "a wrong verdict: {result}");
        }
    }
    let counts = counts.lock().unwrap();
    println!(
        "{trial_count} trials, {command_count} commands, {} requests, faults: {counts:?}",
        server.count()
    );
    assert_eq!(counts.get("RECORDED REPLY REQUESTED AGAIN"), None);
    assert!(counts.len() >= 4, "too few kinds of fault were injected");
    let verdict_counts = ["resolved", "unresolved"].map(|name| site.figure("disk/out", name));
    assert_eq!(
        verdict_counts,
        [trial_count.div_ceil(2), trial_count / 2].map(|count| count.to_string())
    );
}
