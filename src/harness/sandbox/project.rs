//! The sandbox for a user's own project, as opposed to a task's disposable copy.

use super::bubblewrap::{Mount, Sandbox};
use super::git_layout::{EXCLUDES_PATH, HostGit};
use super::git_protection::GitProtection;
use crate::harness::isolation::{IsolationOptions, Variable};
use crate::harness::reusable_shell::ShellSettings;
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};

const GIT_CONFIG_PATH: &str = "/etc/gitconfig";
/// These tools write at a project's top level, which is read-only from a subdirectory.
const REDIRECTED_OUTPUTS: [(&str, &str); 2] = [
    ("CARGO_TARGET_DIR", "/tmp/.cache/target"),
    ("PYTEST_ADDOPTS", "-o cache_dir=/tmp/.cache/pytest"),
];

/// All of the sandbox's settings but its protection of git, which may change during a run.
pub struct SandboxTemplate {
    working_directory: PathBuf,
    temp_directory: PathBuf,
    options: IsolationOptions,
    git_mounts: Vec<Mount>,
}

impl SandboxTemplate {
    /// Puts the sandbox's temporary files in `root`.
    pub fn create_in(root: &Path, git: &HostGit, options: IsolationOptions) -> Result<Self> {
        let temp_directory = root.join("tmp");
        fs::create_dir(&temp_directory)?;
        let config_path = root.join("gitconfig");
        fs::write(&config_path, git.build_system_config())?;
        let mut git_mounts =
            vec![Mount::ReadOnlyAt { source: config_path, target: GIT_CONFIG_PATH.into() }];
        if let Some(source) = git.find_excludes_file() {
            git_mounts.push(Mount::ReadOnlyAt { source, target: EXCLUDES_PATH.into() });
        }
        Ok(Self {
            working_directory: git.working_directory.clone(),
            temp_directory,
            options,
            git_mounts,
        })
    }

    pub fn build_settings(&self, protection: &GitProtection) -> ShellSettings {
        let sandbox = Sandbox {
            host_directory: &self.working_directory,
            working_directory: &self.working_directory,
            temp_directory: &self.temp_directory,
            options: &self.options,
            mounts: &[protection.list_mounts(), self.git_mounts.clone()].concat(),
            forbidden_files: &protection.forbidden_files,
        };
        let pre_commit_home = std::env::home_dir().unwrap_or_default().join(".cache/pre-commit");
        let pre_commit_text = pre_commit_home.to_string_lossy();
        // Git's own default for this path depends on where it was installed.
        let mut variables = vec![("GIT_CONFIG_SYSTEM", GIT_CONFIG_PATH)];
        // The repository's hooks may need the environments that `pre-commit` has installed.
        if pre_commit_home.is_dir() {
            variables.push(("PRE_COMMIT_HOME", &pre_commit_text));
        }
        if protection.outer_tree.is_some() {
            variables.extend(REDIRECTED_OUTPUTS);
        }
        let mut settings = sandbox.build_settings();
        let variables = variables
            .into_iter()
            .map(|(name, value)| Variable { name: name.into(), value: value.into() });
        // The user's variables come last, and so override these.
        settings.exported_variables.splice(..0, variables);
        settings
    }
}
