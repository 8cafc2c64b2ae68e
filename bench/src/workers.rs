//! Runs jobs on several threads.

use crate::arguments::parse_count;
use crate::process_limit::fit_worker_count;
use anyhow::{Context, Result};
use clap::Args;
use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

const TICK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct WorkerArguments {
    /// Tasks at a time
    #[arg(short = 'w', long = "workers", value_name = "N", default_value = "1")]
    #[arg(value_parser = parse_count)]
    pub worker_count: usize,
}

pub struct WorkerEvent<T> {
    /// The output of a job that has just ended, or `None` after a second in which none did.
    pub output: Option<T>,
    pub running_count: usize,
}

/// Passes each job, in order, to `run_job` on a worker, and each event to `on_progress` on this
/// thread. Once that returns `Break`, no more jobs start.
pub fn run_workers<Job: Send, T: Send>(
    worker_count: usize,
    jobs: Vec<Job>,
    run_job: impl Fn(Job) -> T + Sync,
    mut on_progress: impl FnMut(WorkerEvent<T>) -> ControlFlow<()>,
) -> Result<()> {
    let mut remaining_count = jobs.len();
    let worker_count = fit_worker_count(worker_count.min(remaining_count))?;
    let queue = Mutex::new(jobs.into_iter());
    let lock_queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let take_job = || lock_queue().next();
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let mut spawned = Ok(());
        // No job starts until every worker has, since at the process limit it could not fork.
        let mut locked_queue = lock_queue();
        for _ in 0..worker_count {
            let sender = sender.clone();
            let run_job = &run_job;
            let work = move || {
                while let Some(job) = take_job() {
                    sender.send(run_job(job)).ok();
                }
            };
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
                remaining_count -= locked_queue.by_ref().count();
                spawned = Err(error);
                break;
            }
        }
        drop(locked_queue);
        drop(sender);
        loop {
            let output = match receiver.recv_timeout(TICK_INTERVAL) {
                Ok(output) => Some(output),
                Err(mpsc::RecvTimeoutError::Timeout) => None,
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            };
            remaining_count -= usize::from(output.is_some());
            let running_count = worker_count.min(remaining_count);
            if on_progress(WorkerEvent { output, running_count }).is_break() {
                remaining_count -= lock_queue().by_ref().count();
            }
        }
        spawned.with_context(|| {
            format!("cannot start {worker_count} workers; lower -w, or raise the process limit (ulimit -u)")
        })
    })
}

/// Runs every job, and returns the first error.
pub fn try_run_workers<Job: Send>(
    worker_count: usize,
    jobs: Vec<Job>,
    run_job: impl Fn(Job) -> Result<()> + Sync,
) -> Result<()> {
    let mut first_error = None;
    run_workers(worker_count, jobs, run_job, |event| {
        if let Some(Err(error)) = event.output {
            first_error.get_or_insert(error);
        }
        ControlFlow::Continue(())
    })?;
    first_error.map_or(Ok(()), Err)
}
