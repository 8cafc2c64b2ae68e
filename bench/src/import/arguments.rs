//! The flags of `import-commits`.

use crate::arguments::{parse_count, parse_text};
use crate::workers::WorkerArguments;
use crate::workspace::arguments::{EngineArguments, IsolationArguments};
use anyhow::{Context, Result};
use bashloop::harness::isolation::Variable;
use bashloop::util::text::normalize_text;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct ImportArguments {
    /// A git repository, which is only read. It may be bare or shallow
    #[arg(value_name = "REPO")]
    pub repository: PathBuf,
    /// The directory that gets the tasks. The same command continues in it
    #[arg(short = 'o', long = "output", value_name = "TASKS")]
    pub output_directory: PathBuf,
    /// A bash command that exits with 0 if the tests pass. {tests} is the commit's test files, quoted
    #[arg(long = "test", value_name = "CMD", value_parser = parse_command)]
    pub test_command: String,
    /// A bash command that gets the message and the diff on stdin, and prints the problem. It runs on this machine
    #[arg(long = "describe", value_name = "CMD", value_parser = parse_command)]
    pub describe_command: Option<String>,
    #[command(flatten)]
    pub workers: WorkerArguments,
    #[command(flatten)]
    pub engine: EngineArguments,
    #[command(flatten)]
    pub commits: CommitArguments,
    #[command(flatten)]
    pub config: ConfigArguments,
    #[command(flatten)]
    pub isolation: IsolationArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Commits")]
pub struct CommitArguments {
    /// A branch, a commit or a range such as v1.0..main
    #[arg(long, value_name = "REVISIONS", default_value = "HEAD", value_parser = parse_text)]
    pub range: String,
    /// Read only the newest N first-parent commits of the range
    #[arg(long = "limit", value_name = "N", value_parser = parse_count)]
    pub max_commit_count: Option<usize>,
    /// A git pathspec for the tests and their data, in place of the usual names; repeats
    #[arg(long = "test-path", value_name = "PATHSPEC", value_parser = parse_text)]
    pub test_pathspecs: Vec<String>,
    /// A git pathspec for those of them that go into {tests} [default: all but data files]; repeats
    #[arg(long = "run-path", value_name = "PATHSPEC", value_parser = parse_text)]
    pub run_pathspecs: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Written to task.json")]
pub struct ConfigArguments {
    /// A bash command that runs in each copy, before the agent and before the tests
    #[arg(long = "setup", value_name = "CMD", value_parser = parse_command)]
    pub setup_command: Option<String>,
    /// Run in this image, and not in the sandbox
    #[arg(long, value_name = "NAME", value_parser = parse_text)]
    pub image: Option<String>,
    /// A variable for the setup, the commands and the tests; repeats
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = parse_assignment)]
    pub variables: Vec<Variable>,
    /// Seconds for one run of the tests [default: 600]
    #[arg(long = "test-timeout", value_name = "S", value_parser = parse_count)]
    pub test_timeout_seconds: Option<usize>,
}

/// A command may come from a file with a byte order mark or CRLF, as in `--test "$(cat FILE)"`.
fn parse_command(text: &str) -> Result<String> {
    parse_text(normalize_text(text).trim_suffix('\r'))
}

/// Unlike `--pass-env`, this takes no value from the environment, since the value is saved.
fn parse_assignment(text: &str) -> Result<Variable> {
    let (name, value) = text.split_once('=').context("it takes NAME=VALUE")?;
    Variable::new(name, value)
}
