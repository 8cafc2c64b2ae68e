//! Grades trials of rows with the official grader, and saves each verdict as it appears.

use super::swebench_grader::{Submission, SwebenchGrader};
use super::verdict::{TestOutcome, compute_grading_key, save_outcome};
use crate::dataset::task::Task;
use crate::store::trial::{Outcome, Trial};
use anyhow::Result;
use bashloop::harness::isolation::IsolationOptions;
use bashloop::util::checksum::compute_checksum;

/// A trial with its task.
pub struct Job<'a> {
    pub task: &'a Task,
    pub trial: Trial,
}

/// Returns a graded patch with which to test the machine itself, preferring a resolved one.
pub fn choose_control<'a, 'b>(jobs: impl Iterator<Item = &'b Job<'a>>) -> Option<&'b Job<'a>> {
    let candidates = jobs.filter(|job| {
        job.trial.has_verdict()
            && job.trial.result.as_ref().is_some_and(|result| result.suspect_patch.is_none())
            && job.trial.read_patch().is_ok_and(|patch| !patch.is_empty())
    });
    candidates.min_by_key(|job| job.trial.get_outcome() != Outcome::Resolved)
}

pub fn was_suspect(trial: &Trial) -> bool {
    let suspect_patch = trial.result.as_ref().and_then(|result| result.suspect_patch.as_ref());
    suspect_patch.is_some_and(|checksum| {
        trial.read_patch().is_ok_and(|patch| compute_checksum(patch) == *checksum)
    })
}

/// All of `jobs` are from one repeat. A suspect failure becomes the official verdict, unresolved,
/// if the patch had one before and another patch is graded cleanly in the same call. `control`
/// serves as that other patch, and keeps its own verdict.
pub fn grade_row_trials(
    grader: &SwebenchGrader,
    jobs: &mut [Job],
    control: Option<&Job>,
    worker_count: usize,
) -> Result<()> {
    let Some(first_job) = jobs.first() else { return Ok(()) };
    let grading_directory = first_job.trial.directory.with_file_name("grading");
    let control = control.filter(|_| jobs.iter().any(|job| was_suspect(&job.trial)));
    let mut submissions = Vec::new();
    for job in jobs.iter().chain(control) {
        submissions.push(Submission { task: job.task, patch: job.trial.read_patch()? });
    }
    let save = |job: &mut Job, index: usize, outcome| {
        let grading_key = compute_grading_key(job.task, &IsolationOptions::default());
        save_outcome(&mut job.trial, &submissions[index].patch, &grading_key, outcome)
    };
    let mut is_machine_working = false;
    let mut repeated_failures = Vec::new();
    grader.grade_patches(&submissions, &grading_directory, worker_count, |index, outcome| {
        let is_verdict = matches!(outcome, TestOutcome::Passed | TestOutcome::Failed { .. });
        is_machine_working |= is_verdict && !submissions[index].patch.is_empty();
        let Some(job) = jobs.get_mut(index) else { return Ok(()) };
        if let TestOutcome::Suspect { cause } = &outcome
            && was_suspect(&job.trial)
        {
            repeated_failures
                .push((index, format!("{cause}, twice, while another patch was graded")));
        }
        save(job, index, outcome)
    })?;
    if is_machine_working {
        for (index, cause) in repeated_failures {
            save(&mut jobs[index], index, TestOutcome::Failed { cause: Some(cause) })?;
        }
    }
    Ok(())
}
