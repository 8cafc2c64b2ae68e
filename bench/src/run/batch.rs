//! Works through the jobs of a plan.

use super::budget::Budget;
use super::plan::Plan;
use super::trial_runner::TrialRunner;
use crate::grade::row_trials::Job;
use crate::progress::Progress;
use crate::store::predictions::write_predictions;
use crate::store::redo::load_pending_attempt;
use crate::workers::run_workers;
use anyhow::Result;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

/// This many infrastructure errors in a row mean that the remaining trials would fail too.
const MAX_CONSECUTIVE_ERRORS: usize = 3;
const PREDICTIONS_INTERVAL: Duration = Duration::from_secs(30);

pub struct Batch<'a> {
    pub runner: &'a TrialRunner,
    pub output_directory: &'a Path,
    pub worker_count: usize,
    pub budget: Option<Budget>,
}

pub struct BatchOutcome {
    pub progress: Progress,
    pub is_budget_spent: bool,
}

struct Tally<'a> {
    outcome: BatchOutcome,
    consecutive_error_count: usize,
    last_write_time: Instant,
    /// The trials whose requests were refused.
    rejected_jobs: Vec<Job<'a>>,
}

impl Batch<'_> {
    pub fn run_plan(&self, plan: Plan) -> Result<BatchOutcome> {
        let progress =
            Progress::new(plan.jobs.len() + plan.complete_trials.len(), &plan.complete_trials);
        let mut tally = Tally {
            outcome: BatchOutcome { progress, is_budget_spent: false },
            consecutive_error_count: 0,
            last_write_time: Instant::now(),
            rejected_jobs: Vec::new(),
        };
        let jobs_outcome = self.run_jobs(plan.jobs, &mut tally, false).and_then(|()| {
            let jobs = tally.take_rejected_jobs();
            self.run_jobs(jobs, &mut tally, true)
        });
        write_predictions(self.output_directory, &self.runner.agent_options.model_name)?;
        tally.outcome.progress.print_table();
        jobs_outcome.map(|()| tally.outcome)
    }

    fn run_jobs<'a>(
        &self,
        jobs: Vec<Job<'a>>,
        tally: &mut Tally<'a>,
        is_rejection_final: bool,
    ) -> Result<()> {
        let mut store_outcome = Ok(());
        let run_job = |job| self.run_job(job, is_rejection_final);
        run_workers(self.worker_count, jobs, run_job, |event| {
            match event.output {
                Some(Ok(Some(job))) => self.add_job(job, tally),
                Some(Ok(None)) => tally.outcome.is_budget_spent = true,
                Some(Err(error)) => store_outcome = Err(error),
                None => {}
            }
            tally.outcome.progress.print_status(event.running_count);
            if tally.consecutive_error_count >= MAX_CONSECUTIVE_ERRORS || store_outcome.is_err() {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })?;
        store_outcome
    }

    /// Returns `None` if the budget did not let it start.
    fn run_job<'a>(&self, mut job: Job<'a>, is_rejection_final: bool) -> Result<Option<Job<'a>>> {
        let needs_model = !job.trial.is_finished() || load_pending_attempt(&job.trial)?.is_some();
        let is_budget_spent =
            needs_model && self.budget.as_ref().map_or(Ok(false), Budget::is_spent)?;
        let trial_outcome = if is_budget_spent {
            Ok(())
        } else {
            self.runner.run_trial(&mut job, is_rejection_final)
        };
        if let Some(image) = &job.task.image {
            self.runner.factory.images.release_image(image);
        }
        trial_outcome.map(|()| (!is_budget_spent).then_some(job))
    }

    fn add_job<'a>(&self, job: Job<'a>, tally: &mut Tally<'a>) {
        tally.outcome.progress.add_trial(&job.trial);
        if job.trial.is_finished() {
            tally.consecutive_error_count = 0;
        } else {
            tally.consecutive_error_count += 1;
            if job.trial.result.as_ref().is_some_and(|result| result.is_rejected) {
                tally.rejected_jobs.push(job);
            }
        }
        if tally.last_write_time.elapsed() > PREDICTIONS_INTERVAL {
            // A failure here is reported by the last write.
            write_predictions(self.output_directory, &self.runner.agent_options.model_name).ok();
            tally.last_write_time = Instant::now();
        }
    }
}

impl<'a> Tally<'a> {
    /// Each of these gets a final try. Until some trial has finished, a refusal may be one that
    /// every task would meet at the same step.
    fn take_rejected_jobs(&mut self) -> Vec<Job<'a>> {
        if !self.outcome.progress.has_finished_trial() {
            return Vec::new();
        }
        self.consecutive_error_count = 0;
        let jobs = std::mem::take(&mut self.rejected_jobs);
        for job in &jobs {
            self.outcome.progress.remove_error(&job.trial);
        }
        jobs
    }
}
