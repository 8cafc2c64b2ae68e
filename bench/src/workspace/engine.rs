//! The container engine's command line: Docker's, or one that is compatible with it.

use crate::process::{build_program_command, run_program};
use anyhow::{Context, Result};
use bashloop::util::system::read_env_var;

pub fn get_engine_program() -> String {
    read_env_var("BASHLOOP_ENGINE").unwrap_or("docker".into())
}

/// Returns the stdout of an engine command that must succeed.
pub fn run_engine(arguments: &[&str]) -> Result<String> {
    run_program(build_program_command(get_engine_program()).args(arguments))
}

pub fn check_engine() -> Result<()> {
    let advice = "tasks with an image need a running Docker, or BASHLOOP_ENGINE=podman";
    run_engine(&["ps", "-q"]).context(advice)?;
    Ok(())
}

/// It uses force, since a command may have stopped the container's first process. The image's
/// anonymous volumes go too.
pub fn remove_container(name: &str) {
    run_engine(&["rm", "-f", "-v", name]).ok();
}

pub fn remove_labelled_containers(label: &str) {
    let ids = run_engine(&["ps", "-aq", "--filter", &format!("label={label}")]);
    ids.unwrap_or_default().lines().for_each(remove_container);
}
