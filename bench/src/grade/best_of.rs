//! The `best-of` subcommand: one run out of the repeats of another.

use super::best_of_trial::{PatchSelector, SelectionJob};
use super::saved_run::{is_dataset_unchanged, restore_dataset, restore_isolation};
use crate::arguments::{parse_count, parse_text};
use crate::console::print_line;
use crate::dataset::load::{Dataset, DatasetArguments};
use crate::dataset::task::Task;
use crate::progress::Progress;
use crate::store::files::{find_enclosing_directory, get_file_name, list_directory};
use crate::store::inputs::{copy_inputs, save_task_checksums};
use crate::store::locks::{lock_directory, lock_tasks};
use crate::store::predictions::write_predictions;
use crate::store::settings::{RunSettings, is_location_setting, redact_value};
use crate::store::trial::{list_repeat_directories, load_trials_by_id};
use crate::workers::{WorkerArguments, run_workers};
use crate::workspace::arguments::IsolationArguments;
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::images::ImageManager;
use anyhow::{Result, bail, ensure};
use bashloop::util::text::quote_path;
use clap::Args;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

#[derive(Args)]
pub struct BestOfArguments {
    /// An output directory of `run --repeat K`
    #[arg(value_name = "DIR")]
    run_directory: PathBuf,
    /// The tasks, if they have moved since the run
    tasks: Option<PathBuf>,
    /// A bash command for the root of each patched workspace. The patch passes if it exits with 0
    #[arg(long = "check", value_name = "CMD", value_parser = parse_text)]
    check_command: String,
    /// The new output directory. The same command continues where it stopped
    #[arg(short, long = "output", value_name = "OUT")]
    output_directory: PathBuf,
    /// The new run's name in reports [default: its directory's]
    #[arg(long, value_name = "TEXT", value_parser = parse_text)]
    name: Option<String>,
    /// A check that takes longer fails [default: the task's test_timeout, or 600]
    #[arg(long = "timeout", value_name = "SECONDS", value_parser = parse_count)]
    timeout_seconds: Option<usize>,
    /// Remove an image that this command pulled, once nothing more needs it
    #[arg(long)]
    remove_images: bool,
    #[command(flatten)]
    dataset: DatasetArguments,
    #[command(flatten)]
    workers: WorkerArguments,
    #[command(flatten)]
    isolation: IsolationArguments,
}

pub fn select_best_patches(arguments: &BestOfArguments) -> Result<ExitCode> {
    let settings = RunSettings::load_from(&arguments.run_directory)?;
    let run_directory = &arguments.run_directory.canonicalize()?;
    let repeat_count = list_repeat_directories(run_directory).len();
    ensure!(repeat_count > 1, "{run_directory:?} has one repeat; best-of needs run --repeat K");
    let dataset = restore_dataset(&settings, arguments.tasks.as_deref(), &arguments.dataset)?;
    ensure!(
        is_dataset_unchanged(run_directory, &settings, &dataset)?,
        "{:?} has changed since the run; to accept that first: grade DIR TASKS",
        dataset.source
    );
    let isolation = restore_isolation(&settings, &arguments.isolation)?;
    check_output_path(&arguments.output_directory, &[run_directory, &dataset.source])?;

    let mut trials_by_id = load_trials_by_id(run_directory)?;
    let mut jobs = Vec::new();
    for task in &dataset.tasks {
        if let Some(mut trials) = trials_by_id.remove(&task.id) {
            trials.resize_with(repeat_count, Default::default);
            jobs.push(SelectionJob { task, trials });
        }
    }
    if let Some(id) = trials_by_id.keys().next() {
        bail!("{:?} lacks {id}", dataset.source);
    }
    ensure!(!jobs.is_empty(), "{run_directory:?} holds no tasks");

    let tasks: Vec<&Task> = jobs.iter().map(|job| job.task).collect();
    let _task_lock =
        lock_tasks(&arguments.output_directory, tasks.iter().map(|task| task.id.as_str()))?;
    let output_directory = &arguments.output_directory.canonicalize()?;
    let engine_arguments = settings.engine_args.clone().unwrap_or_default();
    let private_paths = [dataset.source.as_path(), run_directory, output_directory];
    let mut factory = WorkspaceFactory::new(&isolation, engine_arguments, &tasks, &private_paths)?;
    let settings = RunSettings {
        name: arguments.name.clone(),
        best_of: Some(repeat_count),
        best_of_check: Some(redact_value(&arguments.check_command)),
        source: dataset.source.clone(),
        ..settings
    };
    save_settings(run_directory, output_directory, settings.clone(), &dataset)?;
    if arguments.remove_images {
        jobs.sort_by_key(|job| &job.task.image);
        let images = tasks.iter().filter_map(|task| task.image.as_ref());
        factory.images = ImageManager::with_removal(output_directory, images)?;
    }
    let selector = PatchSelector {
        factory,
        output_directory,
        check_command: &arguments.check_command,
        timeout: arguments.timeout_seconds.map(|seconds| Duration::from_secs(seconds as u64)),
    };
    let progress = run_jobs(&selector, jobs, arguments.workers.worker_count)?;
    write_predictions(output_directory, &settings.model)?;
    if progress.error_count > 0 {
        print_line("Next: fix the cause, and give the same command.");
        return Ok(ExitCode::FAILURE);
    }
    let subcommand = if progress.ungraded_count > 0 { "grade" } else { "report" };
    print_line(&format!("Next: bashloop-bench {subcommand} {}", quote_path(output_directory)));
    Ok(ExitCode::SUCCESS)
}

/// `input_paths` are canonical.
fn check_output_path(output_directory: &Path, input_paths: &[&Path]) -> Result<()> {
    if let Some(directory) = find_enclosing_directory(output_directory, input_paths)? {
        bail!("give a -o outside {directory:?}");
    }
    if output_directory.exists() && !RunSettings::is_saved_in(output_directory) {
        // A command that was killed before it saved its settings leaves only hidden files.
        let paths = list_directory(output_directory)?;
        let is_empty = paths.iter().all(|path| get_file_name(path).starts_with('.'));
        ensure!(is_empty, "{output_directory:?} is not empty; give another -o");
    }
    Ok(())
}

/// Fails if `output_directory` holds any other run.
fn save_settings(
    run_directory: &Path,
    output_directory: &Path,
    mut settings: RunSettings,
    dataset: &Dataset,
) -> Result<()> {
    let _directory_lock = lock_directory(output_directory)?;
    if RunSettings::is_saved_in(output_directory) {
        let saved_settings = RunSettings::load_from(output_directory)?;
        let mut keys = saved_settings.list_differences(&settings);
        keys.retain(|key| !is_location_setting(key));
        ensure!(
            keys.is_empty(),
            "{output_directory:?} holds a run with another {}; give another -o",
            keys.join(", ")
        );
        settings.name = settings.name.or(saved_settings.name);
    }
    settings.save_in(output_directory)?;
    copy_inputs(run_directory, output_directory)?;
    save_task_checksums(output_directory, &dataset.list_task_checksums())
}

fn run_jobs(
    selector: &PatchSelector,
    jobs: Vec<SelectionJob>,
    worker_count: usize,
) -> Result<Progress> {
    let mut progress = Progress::new(jobs.len(), &[]);
    let mut failed_task_count = 0;
    let mut store_error = None;
    let run_job = |job: SelectionJob| {
        let selected = selector.select_trial(&job);
        job.task.image.iter().for_each(|image| selector.factory.images.release_image(image));
        selected
    };
    run_workers(worker_count, jobs, run_job, |event| {
        match event.output {
            Some(Ok(selected)) => {
                progress.add_trial(&selected.trial);
                failed_task_count += usize::from(selected.has_only_failures);
            }
            Some(Err(error)) => store_error = Some(error),
            None => {}
        }
        progress.print_status(event.running_count);
        if store_error.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    progress.print_table();
    if failed_task_count > 0 {
        print_line(&format!(
            "Tasks in which no patch passed the check: {failed_task_count}. ID/check-1.txt has its output."
        ));
    }
    store_error.map_or(Ok(progress), Err)
}
