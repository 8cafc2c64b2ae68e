//! The `run` subcommand.

use super::agent_options::AgentOptions;
use super::batch::{Batch, BatchOutcome};
use super::budget::Budget;
use super::metering::{MeteringRequest, prepare_metering};
use super::plan::plan_batch;
use super::settings_check::check_and_save_settings;
use super::task_text::TaskTemplate;
use super::trial_runner::{AgentKind, TrialRunner};
use crate::arguments::{parse_count, parse_text};
use crate::console::print_line;
use crate::dataset::load::{Dataset, DatasetArguments, RowArguments, TASKS_HELP, load_dataset};
use crate::dataset::selection::{SelectionArguments, select_tasks};
use crate::dataset::task::Task;
use crate::grade::swebench_grader::SwebenchGrader;
use crate::store::files::{find_enclosing_directory, write_privately};
use crate::store::inputs::{TEMPLATE_FILE, get_input_path, save_input};
use crate::store::locks::lock_tasks;
use crate::store::settings::{IsolationKind, OUTPUT_FORMAT, RunSettings};
use crate::store::settings::{list_active_environments, redact_agent_flags};
use crate::store::trial::{Trial, load_all_trials};
use crate::workers::WorkerArguments;
use crate::workspace::arguments::{EngineArguments, IsolationArguments};
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::images::ImageManager;
use anyhow::{Context, Result, ensure};
use bashloop::cli::options::Options;
use bashloop::cli::setup::{REPLAY_PREFIX, VERSION, collect_secrets, resolve_model_name};
use bashloop::harness::sandbox::host_view::list_toolchain_paths;
use bashloop::model::retry::BatchState;
use bashloop::util::checksum::compute_checksum;
use bashloop::util::text::quote_path;
use clap::Args;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Args)]
pub struct RunArguments {
    #[arg(help = TASKS_HELP)]
    tasks: PathBuf,
    /// As for bashloop; replay/DIR answers from an earlier run's records [default: $BASHLOOP_MODEL]
    #[arg(short, long, value_name = "PROVIDER/NAME", value_parser = parse_text)]
    model: Option<String>,
    /// The output directory. The same command continues where it stopped
    #[arg(short, long = "output", value_name = "DIR")]
    output_directory: PathBuf,
    /// The run's name in reports [default: its directory's]
    #[arg(long, value_name = "TEXT", value_parser = parse_text)]
    name: Option<String>,
    /// Run each task K times
    #[arg(long = "repeat", value_name = "K", default_value = "1", value_parser = parse_count)]
    repeat_count: usize,
    /// Run finished tasks again. An old result stays until its replacement has finished
    #[arg(long)]
    redo_existing: bool,
    /// Start no task once the whole output directory has cost this much
    #[arg(long, value_name = "USD", value_parser = parse_budget)]
    budget: Option<f64>,
    /// Grade each row as it ends. Task directories always are
    #[arg(long)]
    grade: bool,
    /// Remove an image that this command pulled, once nothing more needs it. Implies --grade
    #[arg(long)]
    remove_images: bool,
    /// What the model is told, with {task} for the problem
    #[arg(long, value_name = "FILE")]
    task_template: Option<PathBuf>,
    /// Run another harness in the task's workspace, with the task on stdin
    #[arg(long, value_name = "CMD", value_parser = parse_text)]
    agent: Option<String>,
    /// Flags for the agent; see `bashloop --help`
    #[arg(last = true)]
    agent_flags: Vec<String>,
    #[command(flatten)]
    dataset: DatasetArguments,
    #[command(flatten)]
    rows: RowArguments,
    #[command(flatten)]
    workers: WorkerArguments,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    isolation: IsolationArguments,
    #[command(flatten)]
    engine: EngineArguments,
}

fn parse_budget(text: &str) -> Result<f64> {
    text.parse().ok().filter(|&cost: &f64| cost > 0.0).context("it takes a number above 0")
}

pub fn run_batch(arguments: &RunArguments) -> Result<ExitCode> {
    let model_name = resolve_model_name(arguments.model.as_deref())?;
    let mut agent_options = AgentOptions::new(model_name, &arguments.agent_flags)?;
    // A run keeps the defaults that it began with, so that its trials stay comparable.
    let earlier_settings = load_settings_in_use(&arguments.output_directory)?;
    agent_options.assistance = earlier_settings.as_ref().map(|settings| settings.assisted);
    let began_unmetered = earlier_settings.is_some_and(|it| it.agent.is_some() && !it.metered);
    let agent_kind = choose_agent_kind(arguments, &agent_options, began_unmetered)?;
    let dataset = load_dataset(&arguments.tasks, &arguments.dataset, &arguments.rows)?;
    let task_template = choose_task_template(arguments, &dataset)?;
    let is_among_tasks =
        find_enclosing_directory(&arguments.output_directory, &[&dataset.source])?.is_some();
    ensure!(!is_among_tasks, "give a -o outside the tasks' directory");
    let tasks = select_tasks(&dataset.tasks, &arguments.selection)?;
    let grades_rows = (arguments.grade || arguments.remove_images) && !dataset.source.is_dir();
    let grader =
        grades_rows.then(|| SwebenchGrader::new(dataset.load_rows(&tasks)?, &[])).transpose()?;

    let _task_lock =
        lock_tasks(&arguments.output_directory, tasks.iter().map(|task| task.id.as_str()))?;
    let output_directory = &arguments.output_directory.canonicalize()?;
    let factory =
        build_factory(arguments, &agent_options, &tasks, &[&dataset.source, output_directory])?;
    let batch = BatchState::default();
    let mut runner =
        TrialRunner { factory, agent_kind, agent_options, task_template, batch, grader };
    check_and_save_settings(
        output_directory,
        &build_settings(arguments, &runner, &dataset),
        &dataset,
    )?;
    save_inputs(output_directory, &mut runner)?;

    let mut plan = plan_batch(
        &runner,
        output_directory,
        &tasks,
        arguments.repeat_count,
        arguments.redo_existing,
    )?;
    if arguments.remove_images {
        plan.group_by_image();
        let images = plan.jobs.iter().filter_map(|job| job.task.image.as_ref());
        runner.factory.images = ImageManager::with_removal(output_directory, images)?;
    }
    let batch = Batch {
        runner: &runner,
        output_directory,
        worker_count: arguments.workers.worker_count,
        budget: arguments.budget.map(|max_cost| Budget::new(max_cost, output_directory)),
    };
    let grades_all = grades_rows || dataset.source.is_dir();
    Ok(print_next_step(&batch.run_plan(plan)?, output_directory, grades_all))
}

/// Returns the saved settings, if a trial has work that was done under them.
fn load_settings_in_use(output_directory: &Path) -> Result<Option<RunSettings>> {
    let Ok(settings) = RunSettings::load_from(output_directory) else { return Ok(None) };
    Ok(load_all_trials(output_directory)?.iter().any(Trial::has_work).then_some(settings))
}

fn choose_agent_kind(
    arguments: &RunArguments,
    agent_options: &AgentOptions,
    began_unmetered: bool,
) -> Result<AgentKind> {
    let Some(command) = arguments.agent.clone() else {
        return Ok(AgentKind::Bashloop { system_prompt: agent_options.load_system_prompt()? });
    };
    let metering = prepare_metering(&MeteringRequest {
        agent_options,
        isolation: &arguments.isolation,
        has_budget: arguments.budget.is_some(),
        began_unmetered,
    })?;
    Ok(AgentKind::External { command, metering: metering.map(Box::new) })
}

fn choose_task_template(arguments: &RunArguments, dataset: &Dataset) -> Result<TaskTemplate> {
    if let Some(path) = &arguments.task_template {
        return TaskTemplate::read_from(path);
    }
    // A run that began with the problem alone keeps to that, so that its tasks stay comparable.
    let saved_settings = RunSettings::load_from(&arguments.output_directory);
    let began_without =
        saved_settings.is_ok_and(|saved| saved.task_template.is_none() && saved.source.is_file());
    Ok(if dataset.source.is_dir() || began_without {
        TaskTemplate(None)
    } else {
        TaskTemplate::for_rows()
    })
}

fn build_factory(
    arguments: &RunArguments,
    agent_options: &AgentOptions,
    tasks: &[&Task],
    private_paths: &[&Path],
) -> Result<WorkspaceFactory> {
    let has_image = tasks.iter().any(|task| task.image.is_some());
    ensure!(
        has_image || arguments.engine.engine_arguments.is_empty(),
        "--engine-arg is for tasks with an image"
    );
    let engine_arguments = arguments.engine.list_with_defaults();
    let mut factory =
        WorkspaceFactory::new(&arguments.isolation, engine_arguments, tasks, private_paths)?;
    let options = agent_options.build_for_task(&Task::default())?;
    factory.secrets = collect_secrets(&Options { isolation: factory.isolation.clone(), ..options });
    Ok(factory)
}

fn save_inputs(output_directory: &Path, runner: &mut TrialRunner) -> Result<()> {
    let secrets = &runner.factory.secrets;
    if let AgentKind::Bashloop { system_prompt } = &runner.agent_kind
        && let Some(text) = &system_prompt.custom_text
    {
        save_input(output_directory, "system.md", &secrets.mask_text(text))?;
    }
    if let Some(text) = &runner.task_template.0 {
        save_input(output_directory, TEMPLATE_FILE, &secrets.mask_text(text))?;
    }
    if let Some(text) = &runner.agent_options.example_text {
        let path = get_input_path(output_directory, "example.jsonl");
        write_privately(&path, secrets.mask_text(text))?;
        runner.agent_options.example_path = Some(path);
    }
    Ok(())
}

/// `grades_all` says whether a trial without a verdict means that grading failed.
fn print_next_step(outcome: &BatchOutcome, output_directory: &Path, grades_all: bool) -> ExitCode {
    let progress = &outcome.progress;
    if outcome.is_budget_spent {
        print_line("The budget is spent. Next: give the same command with a higher --budget.");
        return ExitCode::FAILURE;
    }
    if progress.error_count > 0 {
        print_line("Next: fix the cause, and give the same command (but no --redo-existing).");
        return ExitCode::FAILURE;
    }
    if progress.get_remaining_count() > 0 {
        print_line("Some tasks have not run. Next: give the same command.");
        return ExitCode::FAILURE;
    }
    let subcommand = if progress.ungraded_count > 0 { "grade" } else { "report" };
    print_line(&format!("Next: bashloop-bench {subcommand} {}", quote_path(output_directory)));
    if grades_all && progress.ungraded_count > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn find_saved_name(output_directory: &Path) -> Option<String> {
    RunSettings::load_from(output_directory).ok()?.name
}

fn build_settings(
    arguments: &RunArguments,
    runner: &TrialRunner,
    dataset: &Dataset,
) -> RunSettings {
    let factory = &runner.factory;
    let has_container = dataset.tasks.iter().any(|task| task.image.is_some());
    let has_local = dataset.tasks.iter().any(|task| task.image.is_none());
    let isolation_kind = match (has_local, factory.uses_sandbox) {
        (false, _) => IsolationKind::Container,
        (true, true) => IsolationKind::Sandbox,
        (true, false) => IsolationKind::None,
    };
    let system_prompt = match &runner.agent_kind {
        AgentKind::Bashloop { system_prompt } => Some(system_prompt),
        AgentKind::External { .. } => None,
    };
    let mask_all =
        |texts: &[String]| texts.iter().map(|text| factory.secrets.mask_text(text)).collect();
    let model_name = &runner.agent_options.model_name;
    RunSettings {
        format: OUTPUT_FORMAT,
        version: Some(VERSION.into()),
        name: arguments.name.clone().or_else(|| find_saved_name(&arguments.output_directory)),
        model: model_name.clone(),
        agent: arguments.agent.as_ref().map(|command| factory.secrets.mask_text(command)),
        metered: runner.agent_kind.get_metering().is_some(),
        agent_flags: mask_all(&redact_agent_flags(&arguments.agent_flags)),
        prompt: system_prompt.map(|prompt| prompt.checksum.clone()),
        assisted: system_prompt.is_some_and(|prompt| prompt.is_assisted),
        task_template: runner.task_template.0.as_ref().map(compute_checksum),
        example: runner.agent_options.example_text.as_ref().map(compute_checksum),
        dataset: arguments.tasks.to_string_lossy().into(),
        dataset_checksum: dataset.checksum.clone(),
        task_count: Some(dataset.tasks.len()),
        image: arguments.rows.image.clone(),
        workdir: arguments.rows.workdir.clone(),
        confinement: Some(isolation_kind),
        network: factory.isolation.has_network,
        passed_env: factory.isolation.passed_variables.iter().map(|it| it.name.clone()).collect(),
        mounts: factory.isolation.mounts.clone(),
        engine_args: has_container.then(|| mask_all(&factory.engine_arguments)),
        environments: has_local.then(list_active_environments),
        toolchains: (has_local && factory.uses_sandbox).then(list_toolchain_paths),
        replayed: model_name.starts_with(REPLAY_PREFIX),
        best_of: None,
        best_of_check: None,
        source: dataset.source.clone(),
    }
}
