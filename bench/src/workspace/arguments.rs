//! The flags that say how workspaces are isolated.

use anyhow::{Result, ensure};
use bashloop::harness::isolation::{Variable, parse_mount, parse_passed_variable};
use clap::Args;
use std::path::PathBuf;

/// They keep one task from failing its neighbours, and real test suites fit in them.
const DEFAULT_CONTAINER_LIMITS: [&str; 2] = ["--memory=8g", "--pids-limit=8192"];

#[derive(Args, Clone)]
#[command(next_help_heading = "Isolation")]
pub struct IsolationArguments {
    /// Let commands reach the network
    #[arg(long)]
    pub network: bool,
    /// Show this path to commands, read-only; repeats
    #[arg(long = "mount", value_name = "PATH", value_parser = parse_mount)]
    pub mounts: Vec<PathBuf>,
    /// Set this variable for commands; repeats
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = parse_passed_variable)]
    pub pass_env: Vec<Variable>,
    /// Run tasks that have no image directly on this machine
    #[arg(long)]
    pub no_sandbox: bool,
}

impl IsolationArguments {
    /// SWE-bench's grader starts its own containers, so these flags would have no effect on it.
    pub fn check_unused(&self) -> Result<()> {
        let is_unused = !self.network && self.mounts.is_empty() && self.pass_env.is_empty();
        ensure!(is_unused, "--network, --mount and --pass-env do not apply to the grader of rows");
        Ok(())
    }
}

#[derive(Args)]
pub struct EngineArguments {
    /// Pass this to the engine when it starts a container, after the default limits; repeats
    #[arg(long = "engine-arg", value_name = "ARG", allow_hyphen_values = true)]
    pub engine_arguments: Vec<String>,
}

impl EngineArguments {
    /// The engines let a later argument override an earlier one.
    pub fn list_with_defaults(&self) -> Vec<String> {
        DEFAULT_CONTAINER_LIMITS
            .into_iter()
            .map(String::from)
            .chain(self.engine_arguments.clone())
            .collect()
    }
}
