//! Decides which trials a batch has to work on.

use super::trial_runner::TrialRunner;
use crate::dataset::task::Task;
use crate::grade::row_trials::Job;
use crate::grade::verdict::{compute_grading_key, discard_stale_verdict};
use crate::store::files::write_atomically;
use crate::store::redo::{finish_replacement, load_pending_attempt, request_redo};
use crate::store::trial::{self, Outcome, Trial, get_repeat_directory};
use anyhow::Result;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

#[derive(Default)]
pub struct Plan<'a> {
    pub jobs: Vec<Job<'a>>,
    /// The selected trials that need nothing more.
    pub complete_trials: Vec<Trial>,
}

/// Creates the directory of each trial that has not run.
pub fn plan_batch<'a>(
    runner: &TrialRunner,
    output_directory: &Path,
    tasks: &[&'a Task],
    repeat_count: usize,
    redoes_existing: bool,
) -> Result<Plan<'a>> {
    let mut plan = Plan::default();
    for repeat_number in 1..=repeat_count {
        let repeat_directory = get_repeat_directory(output_directory, repeat_number);
        for &task in tasks {
            let trial_directory = repeat_directory.join(&task.id);
            finish_replacement(&trial_directory)?;
            if redoes_existing {
                request_redo(&trial_directory)?;
            }
            let mut trial = Trial::load_directory(&task.id, trial_directory)?;
            if !trial.is_finished() {
                fs::create_dir_all(&trial.directory)?;
                let task_text = runner.task_template.render_for(task);
                write_atomically(&trial.directory.join(trial::PROBLEM_FILE), task_text)?;
            }
            let is_graded_here = task.directory.is_some() || runner.grader.is_some();
            if task.directory.is_some() {
                discard_stale_verdict(
                    &mut trial,
                    &compute_grading_key(task, &runner.factory.isolation),
                    true,
                )?;
            }
            let needs_grading = is_graded_here && trial.get_outcome() == Outcome::Ungraded;
            if trial.is_finished() && !needs_grading && load_pending_attempt(&trial)?.is_none() {
                plan.complete_trials.push(trial);
            } else {
                plan.jobs.push(Job { task, trial });
            }
        }
    }
    // The trial that failed last goes last, so that a few broken tasks cannot stop every batch early.
    plan.jobs.sort_by_cached_key(|job| {
        job.trial.directory.join(trial::RESULT_FILE).metadata().and_then(|it| it.modified()).ok()
    });
    Ok(plan)
}

impl Plan<'_> {
    /// Moves the jobs of each image together, so that it can be removed soon after it is pulled.
    pub fn group_by_image(&mut self) {
        let mut first_indices = HashMap::new();
        for (index, job) in self.jobs.iter().enumerate() {
            first_indices.entry(&job.task.image).or_insert(index);
        }
        self.jobs.sort_by_key(|job| first_indices[&job.task.image]);
    }
}
