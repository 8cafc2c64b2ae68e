//! Undoes, after each command, what no mount can prevent. Above all, a command can create a new
//! repository and add it as a submodule, and the user's `git status` would obey its configuration.
//!
//! What changes between two commands is the user's doing. It is kept, and protected in turn.

use super::git_hazards::{
    disable_hooks, disable_rebase_commands, disable_settings, read_rebase_plan, rename_aside,
};
use super::git_layout::HostGit;
use super::git_protection::{GitProtection, get_file_identity};
use super::git_scan::{GitScan, resolve_git_link, scan_trees};
use crate::agent::Shell;
use crate::harness::reusable_shell::{ReusableShell, ShellSettings};
use crate::output::Output;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

pub struct GitGuard {
    pub shell: Rc<ReusableShell>,
    protection: GitProtection,
    /// The repositories and links that commands have created.
    created: GitScan,
    git: HostGit,
    build_settings: Box<dyn Fn(&GitProtection) -> ShellSettings>,
    on_notice: Box<dyn Fn(&str)>,
}

impl Shell for GitGuard {
    fn run_command(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        self.adopt_user_changes()?;
        let directories =
            self.protection.scan.git_directories.iter().chain(&self.created.git_directories);
        let rebase_plans = directories
            .filter_map(|path| Some((path.clone(), read_rebase_plan(path)?.1)))
            .collect();
        let output = self.shell.run_command(command, timeout);
        let disabled_paths =
            self.disable_hazards(&rebase_plans).context("cannot protect the repository")?;
        let mut output = output?;
        for path in disabled_paths {
            let notice = format!(
                "The sandbox moved a file to {path:?}: git outside could run a program through it."
            );
            (self.on_notice)(&notice);
            // Text after a submission would become a part of it.
            if output.strip_submit_marker().is_none() {
                output.push_bytes(format!("\n[{notice}]\n").as_bytes());
            }
        }
        Ok(output)
    }
}

impl GitGuard {
    /// `build_settings` returns the settings of a sandbox with the given protection.
    pub fn new(
        git: HostGit,
        build_settings: Box<dyn Fn(&GitProtection) -> ShellSettings>,
        on_notice: Box<dyn Fn(&str)>,
    ) -> Result<Self> {
        let created = GitScan::default();
        let protection = GitProtection::plan_for(&git, &created)?;
        let shell = Rc::new(ReusableShell::new(build_settings(&protection)));
        Ok(Self { shell, protection, created, git, build_settings, on_notice })
    }

    /// Starts a new sandbox if the mounts are out of date. Even `git config` does that to them: it
    /// replaces the file, which removes the mount on it.
    fn adopt_user_changes(&mut self) -> Result<()> {
        let scan = scan_trees(&self.protection.writable_roots).subtract(&self.created);
        if scan != self.protection.scan || self.protection.is_out_of_date() {
            self.protection = GitProtection::plan_for(&self.git, &self.created)?;
            self.shell = Rc::new(ReusableShell::new((self.build_settings)(&self.protection)));
        }
        Ok(())
    }

    /// Returns the new paths of the files that it disabled.
    fn disable_hazards(
        &mut self,
        earlier_rebase_plans: &BTreeMap<PathBuf, String>,
    ) -> Result<Vec<PathBuf>> {
        let protection = &self.protection;
        let scan = scan_trees(&protection.writable_roots);
        self.created = scan.subtract(&protection.scan);
        let mut disabled_paths = Vec::new();
        for path in &protection.forbidden_files {
            disabled_paths.extend(rename_aside(path)?);
        }
        for (link, target) in &protection.symbolic_links {
            if link.read_link().ok().as_ref() != Some(target) {
                disabled_paths.extend(rename_aside(link)?);
                symlink(target, link)?;
            }
        }
        for (path, entries) in &protection.config_entries {
            // The user replaced this file during the command, which could then write to it too.
            if protection.read_only_paths.get(path) != Some(&get_file_identity(path)) {
                disabled_paths.extend(disable_settings(path, entries, &self.git)?);
            }
        }
        for link in &self.created.git_links {
            // The next sandbox would be given the repository that this leads to.
            let is_inside =
                |path: PathBuf| protection.writable_roots.iter().any(|root| path.starts_with(root));
            if !resolve_git_link(link).is_some_and(is_inside) {
                disabled_paths.extend(rename_aside(link)?);
            }
        }
        for directory in &self.created.git_directories {
            for name in ["config", "config.worktree"] {
                disabled_paths.extend(disable_settings(&directory.join(name), &[], &self.git)?);
            }
            disabled_paths.extend(disable_hooks(&directory.join("hooks"))?);
        }
        for directory in &scan.git_directories {
            let earlier_plan = earlier_rebase_plans.get(directory).map_or("", String::as_str);
            disabled_paths.extend(disable_rebase_commands(directory, earlier_plan)?);
        }
        Ok(disabled_paths)
    }
}
