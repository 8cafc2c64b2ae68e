//! Fits the number of workers to the system's limit on processes. At that limit a fork fails in
//! whichever task tries next, and that task's commands or tests fail through no fault of its own.

use crate::console::print_line;
use anyhow::{Result, ensure};
use std::fs::read_to_string;
use std::path::Path;

/// A worker's threads, its sandbox, the launcher with its helpers, and a short pipeline.
const PROCESSES_PER_WORKER: usize = 16;
const CGROUP_ROOT: &str = "/sys/fs/cgroup";

struct ProcessLimit {
    name: &'static str,
    max_processes: usize,
}

/// Returns `worker_count`, or as many workers as the limit allows. Fails if it allows none.
pub fn fit_worker_count(worker_count: usize) -> Result<usize> {
    let limits = [read_user_limit(), read_cgroup_limit()].into_iter().flatten();
    let Some(ProcessLimit { name, max_processes }) = limits.min_by_key(|it| it.max_processes)
    else {
        return Ok(worker_count);
    };
    let max_workers = max_processes / PROCESSES_PER_WORKER;
    if worker_count <= max_workers {
        return Ok(worker_count);
    }
    let cause = format!(
        "the process limit ({name}) is {max_processes}, and a worker needs {PROCESSES_PER_WORKER}"
    );
    ensure!(max_workers > 0, cause);
    print_line(&format!("Using {max_workers} of {worker_count} workers: {cause}."));
    Ok(max_workers)
}

fn read_user_limit() -> Option<ProcessLimit> {
    let limits = read_to_string("/proc/self/limits").ok()?;
    let values = limits.lines().find_map(|line| line.strip_prefix("Max processes"))?;
    let max_processes = values.split_whitespace().next()?.parse().ok()?;
    Some(ProcessLimit { name: "ulimit -u", max_processes })
}

/// Returns the lowest limit of our control group and those above it, such as a container's.
fn read_cgroup_limit() -> Option<ProcessLimit> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let read_limit = |group: &Path| {
        read_to_string(Path::new(CGROUP_ROOT).join(group).join("pids.max"))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    let max_processes = Path::new(group).ancestors().filter_map(read_limit).min()?;
    Some(ProcessLimit { name: "the control group's pids.max", max_processes })
}
