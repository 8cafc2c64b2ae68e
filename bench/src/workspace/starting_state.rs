//! Brings a new workspace's checkout to the task's starting state.

use super::handle::Workspace;
use crate::dataset::task::Task;
use crate::process::run_checked_script;
use anyhow::{Context, Result};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// The context of the error for a setup that fails.
pub const SETUP_FAILURE: &str = "the task's setup failed";
/// Git's own limit on a chain of alternate object directories.
const MAX_ALTERNATE_DEPTH: usize = 5;
/// File times come from a clock that lags by a scheduler tick.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

pub fn prepare_checkout(workspace: &Workspace, task: &Task) -> Result<()> {
    match &task.directory {
        Some(directory) => copy_repository(workspace, &directory.join("repo"))?,
        None => {
            let path = &task.checkout_path;
            run_checked_script(&workspace.shell, "shopt -s nullglob dotglob; set -- *; (($#))", "")
                .with_context(|| {
                    format!("the image has no checkout in {path}; give its path as --workdir")
                })?;
        }
    }
    if let Some(script) = &task.setup_script {
        run_checked_script(&workspace.shell, script, "").context(SETUP_FAILURE)?;
        wait_for_next_second()?;
    }
    Ok(())
}

fn copy_repository(workspace: &Workspace, source: &Path) -> Result<()> {
    workspace.copy_to_checkout(source, "")?;
    let git_directory = source.join(".git");
    if !git_directory.is_symlink()
        && copy_alternates(workspace, &git_directory.join("objects"), MAX_ALTERNATE_DEPTH)?
    {
        run_checked_script(&workspace.shell, "rm -f .git/objects/info/alternates", "")?;
    }
    Ok(())
}

/// `git clone --shared` borrows objects from directories that the workspace cannot see. Returns
/// whether there were any.
fn copy_alternates(
    workspace: &Workspace,
    objects_directory: &Path,
    max_depth: usize,
) -> Result<bool> {
    let Ok(alternates) = std::fs::read_to_string(objects_directory.join("info/alternates")) else {
        return Ok(false);
    };
    for line in alternates
        .lines()
        .filter(|line| max_depth > 0 && !line.is_empty() && !line.starts_with('#'))
    {
        let alternate = objects_directory.join(line);
        workspace.copy_to_checkout(&alternate, ".git/objects")?;
        copy_alternates(workspace, &alternate, max_depth - 1)?;
    }
    Ok(true)
}

/// Caches such as Python's bytecode compare modification times in whole seconds. An edit in the
/// same second as the setup would go unnoticed, and the tests would run the old code.
fn wait_for_next_second() -> Result<()> {
    let into_second = Duration::from_nanos(UNIX_EPOCH.elapsed()?.subsec_nanos().into());
    std::thread::sleep(Duration::from_secs(1) - into_second + FILE_CLOCK_LAG);
    Ok(())
}
