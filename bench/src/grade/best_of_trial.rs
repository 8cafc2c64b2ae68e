//! `best-of` for one task: checks the patch of each repeat, selects one, and saves it as a trial.

use super::hidden_tests::{Candidate, DEFAULT_TEST_TIMEOUT, apply_candidate};
use super::verdict::compute_environment_key;
use crate::dataset::task::{Task, export_task_id};
use crate::store::files::{get_file_name, list_directory, read_json};
use crate::store::files::{write_atomically, write_durably, write_json};
use crate::store::result::{TokenTotals, TrialResult};
use crate::store::trial::{PATCH_FILE, PROBLEM_FILE, RESULT_FILE, Trial};
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::git::{GitFunction, call_git};
use crate::workspace::handle::check_disk_space;
use anyhow::{Context, Result};
use bashloop::agent::Shell;
use bashloop::cli::advice::describe_error;
use bashloop::util::checksum::compute_checksum;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::fs;
use std::iter::Sum;
use std::path::Path;
use std::time::Duration;

const SELECTION_FILE: &str = "selection.json";
const MAX_CHECK_OUTPUT_BYTES: usize = 100_000;

pub struct SelectionJob<'a> {
    pub task: &'a Task,
    /// One for each repeat.
    pub trials: Vec<Trial>,
}

pub struct SelectedTrial {
    pub trial: Trial,
    /// Whether every patch failed the check.
    pub has_only_failures: bool,
}

/// `selection.json`. The field names are the stored keys.
#[derive(Serialize, Deserialize)]
struct Selection {
    /// The number of the selected repeat, from 1.
    repeat: usize,
    /// One for each repeat.
    checks: Vec<CheckResult>,
    /// The checksum of the check's timeout and isolation.
    checked_with: String,
}

/// All that the vote knows of a repeat.
#[derive(Serialize, Deserialize)]
struct CheckResult {
    patch_checksum: String,
    passed: bool,
}

pub struct PatchSelector<'a> {
    pub factory: WorkspaceFactory,
    pub output_directory: &'a Path,
    pub check_command: &'a str,
    /// Replaces each task's test timeout.
    pub timeout: Option<Duration>,
}

impl PatchSelector<'_> {
    /// `Err` means that not even an error could be saved.
    pub fn select_trial(&self, job: &SelectionJob) -> Result<SelectedTrial> {
        let id = &job.task.id;
        let mut trial = Trial::load_directory(id, self.output_directory.join(id))?;
        let has_only_failures = match self.update_selection(job, &mut trial) {
            Ok(selection) => selection.checks.iter().all(|check| !check.passed),
            Err(error) => {
                let result = TrialResult {
                    instance_id: id.clone(),
                    error: Some(self.factory.secrets.mask_text(&describe_error(&error))),
                    ..TrialResult::default()
                };
                if trial.is_finished() {
                    // The error is reported, and the earlier selection stays.
                    trial.result = Some(result);
                } else {
                    reset_trial(job.task, &mut trial)?;
                    trial.save_result(result)?;
                }
                false
            }
        };
        Ok(SelectedTrial { trial, has_only_failures })
    }

    /// Keeps an earlier selection among the same patches, with the same timeout and isolation.
    fn update_selection(&self, job: &SelectionJob, trial: &mut Trial) -> Result<Selection> {
        let mut results = Vec::new();
        let mut checksums = Vec::new();
        for (repeat, repeat_number) in job.trials.iter().zip(1..) {
            let advice = || format!("repeat {repeat_number} has not finished; complete the run");
            results.push(repeat.get_finished_result().with_context(advice)?);
            checksums.push(compute_checksum(repeat.read_patch()?));
        }
        let timeout_seconds = self.get_timeout(job.task).as_secs_f64();
        let checked_with =
            compute_environment_key(&timeout_seconds.to_string(), &self.factory.isolation);
        let selection_path = trial.directory.join(SELECTION_FILE);
        if trial.is_finished()
            && let Ok(selection) = read_json::<Selection>(&selection_path)
            && selection.checked_with == checked_with
            && selection.checks.iter().map(|check| &check.patch_checksum).eq(&checksums)
        {
            return Ok(selection);
        }
        reset_trial(job.task, trial)?;
        let checks = self.check_repeats(job, checksums, &trial.directory)?;
        let selected_index = find_majority_index(&checks);
        copy_trial_files(&job.trials[selected_index], &trial.directory)?;
        let selection = Selection { repeat: selected_index + 1, checks, checked_with };
        write_json(&selection_path, &selection)?;
        trial.save_result(sum_usage(results[selected_index], &results))?;
        Ok(selection)
    }

    fn get_timeout(&self, task: &Task) -> Duration {
        self.timeout.or(task.test_timeout).unwrap_or(DEFAULT_TEST_TIMEOUT)
    }

    /// Equal patches are checked once.
    fn check_repeats(
        &self,
        job: &SelectionJob,
        checksums: Vec<String>,
        trial_directory: &Path,
    ) -> Result<Vec<CheckResult>> {
        let mut checks: Vec<CheckResult> = Vec::new();
        for (repeat, patch_checksum) in job.trials.iter().zip(checksums) {
            let passed = match checks.iter().find(|it| it.patch_checksum == patch_checksum) {
                Some(earlier_check) => earlier_check.passed,
                None => {
                    let log_path = trial_directory.join(format!("check-{}.txt", checks.len() + 1));
                    self.check_patch(job.task, &Candidate::load_from(repeat)?, &log_path)?
                }
            };
            checks.push(CheckResult { patch_checksum, passed });
        }
        Ok(checks)
    }

    /// Returns whether the check passes in a fresh workspace with `candidate` applied.
    fn check_patch(&self, task: &Task, candidate: &Candidate, log_path: &Path) -> Result<bool> {
        let workspace = self.factory.open_workspace(task, log_path)?;
        // This removes future commits, as it did for the agent.
        call_git(&workspace, GitFunction::SaveStartingTree)?;
        let (has_passed, log) = match apply_candidate(&workspace, candidate) {
            Ok(()) => {
                let script = export_task_id(task, self.check_command);
                let timeout = self.get_timeout(task);
                let mut output = workspace.shell.clone().run_command(&script, timeout)?;
                self.factory.secrets.mask_bytes(&mut output.bytes);
                (output.is_success(), output.format_result(MAX_CHECK_OUTPUT_BYTES))
            }
            Err(error) => (false, format!("The patch does not apply: {error:#}\n")),
        };
        workspace.stop_jobs()?;
        if !has_passed {
            check_disk_space(&workspace.shell)?;
        }
        write_atomically(log_path, self.factory.secrets.mask_text(&log))?;
        Ok(has_passed)
    }
}

/// Prefers a patch that passed, then the most frequent, then the earliest.
fn find_majority_index(checks: &[CheckResult]) -> usize {
    let compute_rank = |&index: &usize| {
        let CheckResult { patch_checksum, passed } = &checks[index];
        let vote_count = checks.iter().filter(|it| it.patch_checksum == *patch_checksum).count();
        (*passed, vote_count, Reverse(index))
    };
    (0..checks.len()).max_by_key(compute_rank).unwrap_or_default()
}

/// Leaves `trial` as one that has not run.
fn reset_trial(task: &Task, trial: &mut Trial) -> Result<()> {
    trial.result = None;
    let directory = &trial.directory;
    // The result goes first, so that a kill cannot leave it beside another patch.
    fs::remove_file(directory.join(RESULT_FILE)).ok();
    if directory.exists() {
        fs::remove_dir_all(directory).with_context(|| format!("cannot remove {directory:?}"))?;
    }
    fs::create_dir(directory).with_context(|| format!("cannot create {directory:?}"))?;
    write_atomically(&directory.join(PROBLEM_FILE), &task.problem)
}

fn copy_trial_files(source: &Trial, target_directory: &Path) -> Result<()> {
    for path in list_directory(&source.directory)?.into_iter().filter(|path| path.is_file()) {
        let name = get_file_name(&path);
        if name != RESULT_FILE && name != PATCH_FILE {
            fs::copy(&path, target_directory.join(name))
                .with_context(|| format!("cannot copy {path:?}"))?;
        }
    }
    write_durably(&target_directory.join(PATCH_FILE), source.read_patch()?)
}

/// Returns `selected` with the steps, tokens, cost and time of all `results`.
fn sum_usage(selected: &TrialResult, results: &[&TrialResult]) -> TrialResult {
    TrialResult {
        steps: sum_field(results, |result| result.steps),
        cost: sum_field(results, |result| result.cost),
        tokens: Some(TokenTotals {
            input: sum_field(results, |result| result.tokens?.input),
            cached: sum_field(results, |result| result.tokens?.cached),
            output: sum_field(results, |result| result.tokens?.output),
        }),
        cuts: sum_field(results, |result| result.cuts),
        summaries: sum_field(results, |result| result.summaries),
        seconds: sum_field(results, |result| result.seconds),
        ..selected.clone()
    }
}

fn sum_field<T: Sum>(
    results: &[&TrialResult],
    get_field: fn(&TrialResult) -> Option<T>,
) -> Option<T> {
    results.iter().copied().map(get_field).sum()
}
