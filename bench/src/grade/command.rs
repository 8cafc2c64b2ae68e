//! The `grade` subcommand.

use super::hidden_tests::grade_trial;
use super::row_trials::{Job, choose_control, grade_row_trials, was_suspect};
use super::saved_run::{is_dataset_unchanged, restore_dataset, restore_isolation};
use super::swebench_grader::SwebenchGrader;
use super::verdict::{compute_grading_key, has_failure_cause, has_stale_verdict, withdraw_verdict};
use crate::console::print_line;
use crate::dataset::load::{Dataset, DatasetArguments};
use crate::dataset::task::Task;
use crate::progress::Progress;
use crate::store::inputs::{TaskChecksums, load_task_checksums, save_task_checksums};
use crate::store::locks::{lock_directory, lock_tasks};
use crate::store::predictions::write_predictions;
use crate::store::settings::RunSettings;
use crate::store::trial::{Outcome, Trial, load_all_trials};
use crate::workers::{WorkerArguments, try_run_workers};
use crate::workspace::arguments::IsolationArguments;
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::images::ImageManager;
use anyhow::{Context, Result, ensure};
use bashloop::harness::isolation::IsolationOptions;
use bashloop::util::text::quote_path;
use clap::Args;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Args)]
pub struct GradeArguments {
    /// An output directory of `run`
    #[arg(value_name = "DIR")]
    output_directory: PathBuf,
    /// The tasks, if they have moved or changed since the run
    tasks: Option<PathBuf>,
    /// Remove an image that this command pulled, once nothing more needs it
    #[arg(long)]
    remove_images: bool,
    /// Flags for the official grader
    #[arg(last = true)]
    grader_flags: Vec<String>,
    #[command(flatten)]
    dataset: DatasetArguments,
    #[command(flatten)]
    workers: WorkerArguments,
    #[command(flatten)]
    isolation: IsolationArguments,
}

pub fn grade_run(arguments: &GradeArguments) -> Result<ExitCode> {
    let settings = RunSettings::load_from(&arguments.output_directory)?;
    let output_directory = &arguments.output_directory.canonicalize()?;
    let dataset = restore_dataset(&settings, arguments.tasks.as_deref(), &arguments.dataset)?;
    let is_unchanged = is_dataset_unchanged(output_directory, &settings, &dataset)?;
    ensure!(
        is_unchanged || arguments.tasks.is_some(),
        "{} has changed since the run; to use it anyway: grade DIR TASKS",
        dataset.source.display()
    );
    write_predictions(output_directory, &settings.model)?;

    let mut jobs = load_jobs(output_directory, &dataset)?;
    let grading = Grading {
        arguments,
        settings: &settings,
        dataset: &dataset,
        output_directory,
        saved_checksums: load_task_checksums(output_directory)?.unwrap_or_default(),
        is_unchanged,
    };
    if dataset.source.is_dir() {
        grading.grade_directories(&mut jobs)?;
    } else {
        grading.grade_rows(&mut jobs)?;
    }

    let trials = load_all_trials(output_directory)?;
    for trial in trials.iter().filter(|trial| trial.get_outcome() == Outcome::Ungraded) {
        let cause = trial.result.as_ref().and_then(|result| result.error.clone());
        print_line(&format!("No verdict for {}: {}", trial.id, cause.unwrap_or_default()));
    }
    let progress = Progress::new(trials.len(), &trials);
    progress.print_table();
    print_line(&format!("Next: bashloop-bench report {}", quote_path(output_directory)));
    Ok(if progress.ungraded_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns every finished trial with its task, repeat by repeat.
fn load_jobs<'a>(output_directory: &Path, dataset: &'a Dataset) -> Result<Vec<Job<'a>>> {
    let tasks_by_id: HashMap<&str, &Task> =
        dataset.tasks.iter().map(|task| (task.id.as_str(), task)).collect();
    let mut jobs = Vec::new();
    for trial in load_all_trials(output_directory)?.into_iter().filter(Trial::is_finished) {
        let task = tasks_by_id.get(trial.id.as_str());
        let task =
            task.with_context(|| format!("{} lacks {}", dataset.source.display(), trial.id))?;
        jobs.push(Job { task, trial });
    }
    Ok(jobs)
}

struct Grading<'a> {
    arguments: &'a GradeArguments,
    settings: &'a RunSettings,
    dataset: &'a Dataset,
    output_directory: &'a Path,
    saved_checksums: TaskChecksums,
    /// Whether the tasks are those of the run.
    is_unchanged: bool,
}

impl Grading<'_> {
    fn is_stale(&self, job: &Job, isolation: &IsolationOptions) -> bool {
        has_stale_verdict(&job.trial, &compute_grading_key(job.task, isolation), self.is_unchanged)
    }

    /// Removes and returns the jobs that have no verdict for these tests and this environment, and
    /// those whose failure the grader's flags may remedy.
    fn take_ungraded<'a>(
        &self,
        jobs: &mut Vec<Job<'a>>,
        isolation: &IsolationOptions,
    ) -> Vec<Job<'a>> {
        let has_flags = !self.arguments.grader_flags.is_empty();
        let needs_grading = |job: &mut Job| {
            job.trial.get_outcome() == Outcome::Ungraded
                || self.is_stale(job, isolation)
                || has_flags && has_failure_cause(&job.trial)
        };
        jobs.extract_if(.., needs_grading).collect()
    }

    /// A value that this shell happens to have must not replace a verdict.
    fn check_inherited_variables(&self, jobs: &[Job], isolation: &IsolationOptions) -> Result<()> {
        let given_variables = &self.arguments.isolation.pass_env;
        let mut names = self.settings.passed_env.clone();
        names.retain(|name| given_variables.iter().all(|variable| variable.name != *name));
        let has_other_environment = jobs.iter().any(|job| {
            self.saved_checksums.get(&job.task.id) == Some(&job.task.checksum)
                && job.trial.result.as_ref().is_some_and(|result| result.graded_with.is_some())
                && self.is_stale(job, isolation)
        });
        ensure!(
            names.is_empty() || !has_other_environment,
            "the verdicts are from another environment; give --pass-env NAME=VALUE for {}",
            names.join(", ")
        );
        Ok(())
    }

    fn build_image_manager<'a>(
        &self,
        jobs: impl Iterator<Item = &'a Job<'a>>,
    ) -> Result<ImageManager> {
        if !self.arguments.remove_images {
            return Ok(ImageManager::default());
        }
        ImageManager::with_removal(
            self.output_directory,
            jobs.filter_map(|job| job.task.image.as_ref()),
        )
    }

    fn grade_directories(&self, all_jobs: &mut Vec<Job>) -> Result<()> {
        ensure!(
            self.arguments.grader_flags.is_empty(),
            "flags after -- are for the grader of rows"
        );
        let tasks: Vec<&Task> = all_jobs.iter().map(|job| job.task).collect();
        let engine_arguments = self.settings.engine_args.clone().unwrap_or_default();
        let private_paths = [&self.dataset.source, self.output_directory];
        let mut factory = WorkspaceFactory::new(
            &restore_isolation(self.settings, &self.arguments.isolation)?,
            engine_arguments,
            &tasks,
            &private_paths,
        )?;
        self.check_inherited_variables(all_jobs, &factory.isolation)?;
        let mut jobs = self.take_ungraded(all_jobs, &factory.isolation);
        let _task_lock =
            lock_tasks(self.output_directory, jobs.iter().map(|job| job.task.id.as_str()))?;
        self.withdraw_and_accept(&mut jobs)?;
        jobs.sort_by_key(|job| &job.task.image);
        factory.images = self.build_image_manager(jobs.iter())?;
        try_run_workers(self.arguments.workers.worker_count, jobs, |Job { task, mut trial }| {
            let graded = grade_trial(task, &factory, &mut trial);
            task.image.iter().for_each(|image| factory.images.release_image(image));
            graded
        })
    }

    /// Withdraws the old verdicts of `jobs`, after which corrected tasks become the run's own.
    fn withdraw_and_accept(&self, jobs: &mut [Job]) -> Result<()> {
        jobs.iter_mut().try_for_each(|job| withdraw_verdict(&mut job.trial))?;
        if self.is_unchanged {
            return Ok(());
        }
        let _directory_lock = lock_directory(self.output_directory)?;
        save_task_checksums(self.output_directory, &self.dataset.list_task_checksums())?;
        let settings = RunSettings {
            dataset_checksum: self.dataset.checksum.clone(),
            source: self.dataset.source.clone(),
            task_count: Some(self.dataset.tasks.len()),
            ..self.settings.clone()
        };
        settings.save_in(self.output_directory)
    }

    fn grade_rows(&self, graded_jobs: &mut Vec<Job>) -> Result<()> {
        self.arguments.isolation.check_unused()?;
        let mut jobs = self.take_ungraded(graded_jobs, &IsolationOptions::default());
        if !self.arguments.grader_flags.is_empty() && !graded_jobs.is_empty() {
            print_line(&format!(
                "The flags do not apply to {} existing verdicts.",
                graded_jobs.len()
            ));
        }
        if jobs.is_empty() {
            return self.withdraw_and_accept(&mut jobs);
        }
        let _task_lock =
            lock_tasks(self.output_directory, jobs.iter().map(|job| job.task.id.as_str()))?;
        // A control of the same task would share its id with a job.
        let other_jobs =
            graded_jobs.iter().filter(|other| jobs.iter().all(|job| job.task.id != other.task.id));
        let has_suspect = jobs.iter().any(|job| was_suspect(&job.trial));
        let control = if has_suspect { choose_control(other_jobs) } else { None };
        let tasks: Vec<&Task> = jobs.iter().chain(control).map(|job| job.task).collect();
        let grader =
            SwebenchGrader::new(self.dataset.load_rows(&tasks)?, &self.arguments.grader_flags)?;
        self.withdraw_and_accept(&mut jobs)?;
        let worker_count = self.arguments.workers.worker_count;
        if !self.arguments.remove_images {
            let is_same_repeat =
                |a: &Job, b: &Job| a.trial.directory.parent() == b.trial.directory.parent();
            let mut repeats = jobs.chunk_by_mut(is_same_repeat);
            return repeats
                .try_for_each(|jobs| grade_row_trials(&grader, jobs, control, worker_count));
        }
        // With a call for each patch, an image is on disk only while a worker uses it.
        jobs.sort_by_key(|job| &job.task.image);
        let images = self.build_image_manager(jobs.iter().chain(control))?;
        let control_image = control.and_then(|job| job.task.image.as_deref());
        control_image.map(|image| images.ensure_image(image)).transpose()?;
        let graded = try_run_workers(worker_count, jobs, |job| {
            let image = job.task.image.as_deref().unwrap_or_default();
            let graded = images
                .ensure_image(image)
                .and_then(|()| grade_row_trials(&grader, &mut [job], control, 1));
            images.release_image(image);
            graded
        });
        control_image.inspect(|image| images.release_image(image));
        graded
    }
}
