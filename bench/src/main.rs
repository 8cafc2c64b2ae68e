//! `bashloop-bench`: runs an agent on tasks, grades the patches and compares runs.
//! docs/architecture.md has the map.

mod arguments;
mod console;
mod dataset;
mod export;
mod grade;
mod import;
mod process;
mod process_limit;
mod progress;
mod proxy;
mod report;
mod run;
mod store;
mod workers;
mod workspace;

use bashloop::cli::advice::describe_error;
use clap::Parser;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  bashloop-bench run verified -m anthropic/claude-sonnet-5-5 -o runs/plain -w 8 --slice 0:50
  bashloop-bench run bench/tasks -m ollama/qwen3-coder -o runs/checked -- --verify \"bash check.sh\"
  bashloop-bench report runs/plain runs/checked --html report.html

Environment: BASHLOOP_ENGINE (docker or podman), BASHLOOP_GRADER (the swebench program), HF_TOKEN.
Exit codes: 0 done, 1 some task met an error or failed its check, 2 could not start or go on.";

/// Runs a coding agent on SWE-bench-style tasks, grades the patches and compares runs
#[derive(Parser)]
#[command(name = "bashloop-bench", version, propagate_version = true)]
#[command(args_override_self = true, after_help = EXAMPLES)]
enum Subcommand {
    /// Run an agent on each task, and keep the patch that it leaves
    Run(Box<run::command::RunArguments>),
    /// Give a verdict to each patch that has none
    Grade(grade::command::GradeArguments),
    /// Prove that each task fails as it stands, and passes with its solution
    Check(grade::check::CheckArguments),
    /// Select one patch for each task of a run with repeats
    BestOf(grade::best_of::BestOfArguments),
    /// Write task directories from the commits of a git history
    ImportCommits(import::arguments::ImportArguments),
    /// Print the figures of one run, or compare several
    Report(report::command::ReportArguments),
    /// Print one record, for reading or for another program
    Show(export::command::ShowArguments),
    /// The metering proxy's helper, which runs inside a workspace
    #[command(hide = true)]
    Listen(proxy::bridge::ListenArguments),
}

fn main() -> ExitCode {
    let outcome = match Subcommand::parse() {
        Subcommand::Run(arguments) => run::command::run_batch(&arguments),
        Subcommand::Grade(arguments) => grade::command::grade_run(&arguments),
        Subcommand::Check(arguments) => grade::check::check_tasks(&arguments),
        Subcommand::BestOf(arguments) => grade::best_of::select_best_patches(&arguments),
        Subcommand::ImportCommits(arguments) => import::command::import_commits(&arguments),
        Subcommand::Report(arguments) => report::command::print_report(&arguments),
        Subcommand::Show(arguments) => export::command::show_record(&arguments),
        Subcommand::Listen(arguments) => proxy::bridge::send_listener(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        console::print_line(&format!("bashloop-bench: {}", describe_error(&error)));
        ExitCode::from(2)
    })
}
