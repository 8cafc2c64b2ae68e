//! The `check` subcommand: a valid task fails as it stands, and passes with its solution.

use super::swebench_grader::{Submission, SwebenchGrader};
use super::validation::{Side, TestRun, Validity, find_defect, validate_task};
use super::verdict::TestOutcome;
use crate::arguments::parse_count;
use crate::console::print_line;
use crate::dataset::load::{DatasetArguments, RowArguments, TASKS_HELP, load_dataset};
use crate::dataset::selection::{SelectionArguments, select_tasks};
use crate::dataset::task::Task;
use crate::workers::{WorkerArguments, run_workers};
use crate::workspace::arguments::{EngineArguments, IsolationArguments};
use crate::workspace::factory::WorkspaceFactory;
use anyhow::{Result, bail};
use bashloop::harness::temp_directory::TempDirectory;
use clap::Args;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// A patch that changes no code, since the official grader does not run an empty one.
const NO_OP_PATCH: &str = "diff --git a/.unsolved b/.unsolved\nnew file mode 100644\n\
    --- /dev/null\n+++ b/.unsolved\n@@ -0,0 +1 @@\n+unsolved\n";

#[derive(Args)]
pub struct CheckArguments {
    #[arg(help = TASKS_HELP)]
    tasks: PathBuf,
    /// Run the tests K times with no patch and K times with the solution, and fail a flaky task
    #[arg(long = "repeat", value_name = "K", default_value = "1", value_parser = parse_count)]
    repeat_count: usize,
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

pub fn check_tasks(arguments: &CheckArguments) -> Result<ExitCode> {
    let dataset = load_dataset(&arguments.tasks, &arguments.dataset, &arguments.rows)?;
    let tasks = select_tasks(&dataset.tasks, &arguments.selection)?;
    let factory = WorkspaceFactory::new(
        &arguments.isolation,
        arguments.engine.list_with_defaults(),
        &tasks,
        &[&dataset.source],
    )?;
    let worker_count = arguments.workers.worker_count;
    let repeat_count = arguments.repeat_count;
    let temp_directory = TempDirectory::create_unique()?;
    let task_count = tasks.len();
    let mut valid_count = 0;
    let mut report_validity = |id: &str, validity: Result<Validity>| {
        valid_count += usize::from(matches!(validity, Ok(Validity::Proven | Validity::NoSolution)));
        print_line(&match validity {
            Ok(Validity::Proven) => format!("{id}: fails unpatched, passes with its solution"),
            Ok(Validity::NoSolution) => {
                format!("{id}: fails unpatched; it has no solution.patch to try")
            }
            Ok(Validity::Invalid(defect)) => format!("{id}: FAILED: {}", defect.format_message()),
            Err(error) => format!("{id}: FAILED: {error:#}"),
        });
    };
    if dataset.source.is_dir() {
        let run_job = |task| {
            (task, validate_task(task, &factory, &temp_directory.path.join(&task.id), repeat_count))
        };
        run_workers(worker_count, tasks, run_job, |event| {
            if let Some((task, validity)) = event.output {
                report_validity(&task.id, validity);
            }
            ControlFlow::Continue(())
        })?;
    } else {
        arguments.isolation.check_unused()?;
        let grader = SwebenchGrader::new(dataset.load_rows(&tasks)?, &[])?;
        let grade_all = |get_patch: &dyn Fn(&Task) -> String| {
            grade_rows(&grader, &tasks, &temp_directory.path, worker_count, get_patch)
        };
        let get_solution = |task: &Task| {
            let row = grader.get_row(&task.id);
            row.and_then(|row| row.get_text("patch")).unwrap_or_default().into()
        };
        // Both are indexed by repetition, and then by task.
        let mut unpatched_outcomes = Vec::new();
        let mut solved_outcomes = Vec::new();
        for _ in 0..repeat_count {
            unpatched_outcomes.push(grade_all(&|_| NO_OP_PATCH.into())?);
            solved_outcomes.push(grade_all(&get_solution)?);
        }
        // The grader takes neither of these, so they are tried on the workspace that `run` would open.
        let checks_workspace =
            arguments.rows.workdir.is_some() || !arguments.engine.engine_arguments.is_empty();
        for (task_index, task) in tasks.iter().enumerate() {
            let opened = checks_workspace
                .then(|| factory.open_workspace(task, &temp_directory.path))
                .transpose();
            let get_outcome = |side, repeat_index: usize| match side {
                Side::Unpatched => &unpatched_outcomes[repeat_index][task_index],
                Side::Solved => &solved_outcomes[repeat_index][task_index],
            };
            report_validity(&task.id, opened.and_then(|_| validate_row(repeat_count, get_outcome)));
        }
    }
    print_line(&format!("{valid_count} of {task_count} tasks are valid."));
    Ok(if valid_count == task_count { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns the outcome of each task's patch, in the order of `tasks`.
fn grade_rows(
    grader: &SwebenchGrader,
    tasks: &[&Task],
    grading_directory: &Path,
    worker_count: usize,
    get_patch: &dyn Fn(&Task) -> String,
) -> Result<Vec<TestOutcome>> {
    let submissions: Vec<Submission> =
        tasks.iter().map(|task| Submission { task, patch: get_patch(task) }).collect();
    let mut outcomes = Vec::new();
    grader.grade_patches(&submissions, grading_directory, worker_count, |index, outcome| {
        outcomes.push((index, outcome));
        Ok(())
    })?;
    outcomes.sort_by_key(|(index, _)| *index);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

fn validate_row<'a>(
    repeat_count: usize,
    get_outcome: impl Fn(Side, usize) -> &'a TestOutcome,
) -> Result<Validity> {
    let defect = find_defect(&Side::BOTH, repeat_count, |side, repeat_index| {
        match get_outcome(side, repeat_index) {
            TestOutcome::Passed => Ok(TestRun { has_passed: true, output: None }),
            TestOutcome::Failed { .. } => Ok(TestRun { has_passed: false, output: None }),
            TestOutcome::Suspect { cause } | TestOutcome::NotTested { cause } => bail!("{cause}"),
        }
    })?;
    Ok(defect.map_or(Validity::Proven, Validity::Invalid))
}
