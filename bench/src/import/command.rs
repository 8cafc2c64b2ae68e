//! The `import-commits` subcommand: tests the candidates on workers, and stops early if it must.

use super::arguments::ImportArguments;
use super::candidates::{Candidate, find_candidates};
use super::importer::Importer;
use super::outcome::Outcome;
use super::repository::Repository;
use super::state::ImportState;
use super::summary::ImportSummary;
use crate::console::print_line;
use crate::dataset::task::Task;
use crate::workers::run_workers;
use crate::workspace::factory::WorkspaceFactory;
use anyhow::{Result, bail, ensure};
use bashloop::harness::sandbox::host_view::list_visible_paths;
use bashloop::output::Output;
use std::ops::ControlFlow;
use std::process::ExitCode;

/// The import stops if the test command fails on this many commits before it passes on one.
const MAX_INITIAL_FAILURE_COUNT: usize = 10;
const MAX_CONSECUTIVE_ERROR_COUNT: usize = 3;
const MAX_SHOWN_LOG_BYTES: usize = 3000;

/// What the outcomes so far say about the test command and the machine.
#[derive(Default)]
struct Health {
    has_passing_run: bool,
    /// The commits on which the setup or the test command failed.
    failed_task_ids: Vec<String>,
    consecutive_error_count: usize,
}

impl Health {
    fn add_outcome(&mut self, task_id: &str, outcome: &Outcome) {
        self.has_passing_run |= outcome.has_passing_run();
        if matches!(outcome, Outcome::Rejected(rejection) if rejection.is_command_failure()) {
            self.failed_task_ids.push(task_id.into());
        }
        match outcome {
            Outcome::Error(_) => self.consecutive_error_count += 1,
            // A failing --describe shows only on valid commits, between which others are rejected.
            Outcome::Rejected(_) => {}
            Outcome::Task { .. } => self.consecutive_error_count = 0,
        }
    }

    fn should_stop(&self) -> bool {
        self.consecutive_error_count >= MAX_CONSECUTIVE_ERROR_COUNT
            || !self.has_passing_run && self.failed_task_ids.len() >= MAX_INITIAL_FAILURE_COUNT
    }
}

pub fn import_commits(arguments: &ImportArguments) -> Result<ExitCode> {
    let repository = Repository::open_at(&arguments.repository)?;
    let mut summary = ImportSummary::default();
    let candidates = find_candidates(&repository, &arguments.commits, |rejection| {
        summary.add_rejection(rejection);
    })?;
    summary.candidate_count = candidates.len();
    if candidates.is_empty() {
        summary.print_table();
        bail!("no commit changes both tests and other files; --test-path says where the tests are");
    }
    let state = ImportState::open_in(&arguments.output_directory)?;
    let factory = WorkspaceFactory::new(
        &arguments.isolation,
        arguments.engine.list_with_defaults(),
        &[&Task { image: arguments.config.image.clone(), ..Task::default() }],
        &[&state.output_directory],
    )?;
    warn_if_visible(&repository, arguments);
    let importer =
        Importer { arguments, repository: &repository, state: &state, factory: &factory };
    let mut health = Health::default();
    let pending_candidates = load_outcomes(&importer, &candidates, &mut summary, &mut health);
    print_line(&format!(
        "{} commits change both tests and other files; {} are left to test.",
        candidates.len(),
        pending_candidates.len()
    ));
    import_candidates(&importer, pending_candidates, &mut summary, &mut health)?;
    summary.print_table();
    check_health(&health, &state)?;
    if summary.task_count < candidates.len() {
        let directory = state.state_directory.display();
        print_line(&format!("\nThe test output of each rejected commit is in {directory}."));
    }
    let is_success = summary.task_count > 0 && summary.error_count == 0;
    Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Counts the outcomes of earlier imports, and returns the candidates that have none.
fn load_outcomes<'a>(
    importer: &Importer,
    candidates: &'a [Candidate],
    summary: &mut ImportSummary,
    health: &mut Health,
) -> Vec<&'a Candidate> {
    let outcomes: Vec<Option<Outcome>> =
        candidates.iter().map(|candidate| importer.load_outcome(candidate)).collect();
    health.has_passing_run = outcomes.iter().flatten().any(Outcome::has_passing_run);
    let mut pending_candidates = Vec::new();
    for (candidate, outcome) in candidates.iter().zip(outcomes) {
        match outcome {
            // If the command has never passed, the user may since have installed what it lacked.
            Some(Outcome::Rejected(_)) if !health.has_passing_run => {
                pending_candidates.push(candidate);
            }
            Some(outcome) => summary.add_outcome(&candidate.commit.task_id, &outcome),
            None => pending_candidates.push(candidate),
        }
    }
    pending_candidates
}

/// Imports all of `pending_candidates`, unless `health` ends with a reason to stop.
fn import_candidates(
    importer: &Importer,
    mut pending_candidates: Vec<&Candidate>,
    summary: &mut ImportSummary,
    health: &mut Health,
) -> Result<()> {
    let worker_count = importer.arguments.workers.worker_count;
    // A job that is still running at a stop may pass, which removes the reason for the stop.
    while !pending_candidates.is_empty() && !health.should_stop() {
        let mut finished_count = 0;
        let run_job = |candidate| (candidate, importer.import_commit(candidate));
        run_workers(worker_count, pending_candidates.clone(), run_job, |event| {
            if let Some((candidate, outcome)) = event.output {
                let task_id = &candidate.commit.task_id;
                finished_count += 1;
                health.add_outcome(task_id, &outcome);
                summary.add_outcome(task_id, &outcome);
                summary.print_outcome(task_id, &outcome);
            }
            summary.print_status(event.running_count);
            if health.should_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        // Jobs start in order, and each one that starts also finishes.
        pending_candidates.drain(..finished_count);
    }
    Ok(())
}

fn check_health(health: &Health, state: &ImportState) -> Result<()> {
    ensure!(
        health.consecutive_error_count < MAX_CONSECUTIVE_ERROR_COUNT,
        "stopped after {MAX_CONSECUTIVE_ERROR_COUNT} errors with no task between them; \
        the same command tries those commits again"
    );
    if !health.has_passing_run
        && let Some(task_id) = health.failed_task_ids.first()
    {
        let log_path = state.get_log_path(task_id);
        let log = Output { bytes: std::fs::read(&log_path)?, ..Output::default() };
        bail!(
            "the test command passed on none of {} commits. Check --test, --setup, --env and \
            --mount, or give another --range. From {}:\n{}",
            health.failed_task_ids.len(),
            log_path.display(),
            log.truncate_text(MAX_SHOWN_LOG_BYTES).trim_end()
        );
    }
    Ok(())
}

/// The source holds every solution, and `run` does not know where it is.
fn warn_if_visible(repository: &Repository, arguments: &ImportArguments) {
    let mut visible_paths = arguments.isolation.mounts.clone();
    if arguments.config.image.is_none() {
        visible_paths.extend(list_visible_paths());
    }
    let mut visible_paths = visible_paths.iter().flat_map(|path| path.canonicalize());
    if let Some(path) = visible_paths.find(|path| repository.objects_directory.starts_with(path)) {
        print_line(&format!(
            "Warning: commands can read {path:?}, and so the solutions in {:?}. Move it before a run.",
            arguments.repository
        ));
    }
}
