//! An open workspace. Dropping it removes it.

use super::container::Container;
use super::tree_copy::copy_tree;
use crate::process::run_checked_script;
use anyhow::{Context, Result};
use bashloop::harness::reusable_shell::{Isolation, ReusableShell};
use bashloop::harness::temp_directory::TempDirectory;
use bashloop::output::find_bytes;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The subdirectories of a local workspace: the checkout, and what commands know as `$TMPDIR`.
pub const LOCAL_CHECKOUT: &str = "work";
pub const LOCAL_TEMP: &str = "tmp";
/// The bench's own files, beside the checkout. `git.sh` names it too.
pub const STATE_DIRECTORY: &str = ".bashloop";
/// Every command inherits this variable, and `stop_jobs.sh` looks for it.
pub const MARKER_VARIABLE: &str = "BASHLOOP_WORKSPACE";
const FULL_DISK_PATTERNS: &[&str] = &["No space left on device", "Disk quota exceeded", "ENOSPC"];

pub struct Workspace {
    pub shell: Rc<ReusableShell>,
    pub backend: Backend,
}

pub enum Backend {
    Container { container: Container, checkout_path: PathBuf },
    Local(TempDirectory),
}

pub fn mentions_full_disk(output: &[u8]) -> bool {
    FULL_DISK_PATTERNS.iter().any(|pattern| find_bytes(output, pattern.as_bytes()).is_some())
}

/// Fails unless a MiB can be written beside the checkout and in the temporary directory.
pub fn check_disk_space(shell: &ReusableShell) -> Result<()> {
    let script = r#"for directory in "${PWD%/*}/.bashloop" "${TMPDIR:-/tmp}"; do
        [ ! -w "$directory" ] || { printf %1048576s >"$directory/.probe" && : >"$directory/.probe"; } || exit
    done"#;
    run_checked_script(shell, script, "").context("the workspace's disk is full")?;
    Ok(())
}

impl Workspace {
    /// Copies the content of `source` to `relative_path` in the checkout.
    pub fn copy_to_checkout(&self, source: &Path, relative_path: &str) -> Result<()> {
        self.copy_in(source, &self.get_checkout_path().join(relative_path))
    }

    /// Copies `source` to `name` in the state directory, which must exist.
    pub fn copy_to_state(&self, source: &Path, name: &str) -> Result<()> {
        self.copy_in(source, &self.get_checkout_path().with_file_name(STATE_DIRECTORY).join(name))
    }

    fn get_checkout_path(&self) -> PathBuf {
        match &self.backend {
            Backend::Container { checkout_path, .. } => checkout_path.clone(),
            Backend::Local(root) => root.path.join(LOCAL_CHECKOUT),
        }
    }

    fn copy_in(&self, source: &Path, target: &Path) -> Result<()> {
        match &self.backend {
            Backend::Container { container, .. } => {
                container.copy_directory_in(source, &target.to_string_lossy())
            }
            Backend::Local(_) => copy_tree(source, target),
        }
    }

    /// A job that keeps writing would make the patch a matter of timing.
    pub fn stop_jobs(&self) -> Result<()> {
        // In a sandbox, each job has ended with its command.
        if !matches!(self.shell.settings.isolation, Isolation::Sandbox { .. }) {
            run_checked_script(&self.shell, include_str!("stop_jobs.sh"), "")?;
        }
        Ok(())
    }
}
