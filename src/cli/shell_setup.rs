//! Builds the shell in which the `bashloop` program runs the model's commands.

use super::options::Options;
use super::setup::build_host_settings;
use super::terminal::Terminal;
use crate::agent::Shell;
use crate::harness::reusable_shell::{ReusableShell, ShellSettings};
use crate::harness::sandbox::bubblewrap::{check_writable_directory, describe_sandbox_failure};
use crate::harness::sandbox::git_guard::GitGuard;
use crate::harness::sandbox::git_layout::HostGit;
use crate::harness::sandbox::host_view::describe_hidden_programs;
use crate::harness::sandbox::project::SandboxTemplate;
use crate::harness::temp_directory::{TempDirectory, remove_stale_directories};
use anyhow::{Context, Result};
use std::path::Path;
use std::rc::Rc;

pub struct CommandShell {
    pub shell: Box<dyn Shell>,
    pub settings: ShellSettings,
    /// The sandbox's temporary files, which must last as long as `shell`.
    pub temp_directory: Option<TempDirectory>,
}

/// `working_directory` is canonical.
pub fn build_shell(
    options: &Options,
    working_directory: &Path,
    terminal: &Rc<Terminal>,
) -> Result<CommandShell> {
    if options.uses_sandbox {
        return build_sandbox_shell(options, working_directory, terminal);
    }
    let mut settings = build_host_settings(working_directory);
    if let Some(prefix) = &options.exec_prefix {
        settings = settings.with_prefix_text(prefix);
    }
    let shell = Rc::new(ReusableShell::new(settings.clone()));
    if options.exec_prefix.is_some() {
        shell.check_usable().context("--exec must pass stdin on, as `docker exec -i` does")?;
    }
    Ok(CommandShell { shell: Box::new(shell), settings, temp_directory: None })
}

fn build_sandbox_shell(
    options: &Options,
    working_directory: &Path,
    terminal: &Rc<Terminal>,
) -> Result<CommandShell> {
    remove_stale_directories();
    let root = TempDirectory::create_unique()?;
    check_writable_directory(working_directory, &root.path)?;
    let git = HostGit::new(working_directory);
    let template = SandboxTemplate::create_in(&root.path, &git, options.isolation.clone())?;
    let on_notice = {
        let terminal = terminal.clone();
        Box::new(move |text: &str| terminal.print_notice(text))
    };
    if let Some(repository) = git.find_repository().filter(|it| it.top_level != working_directory) {
        let top_level = repository.top_level.display();
        terminal.print_notice(&format!(
            "The rest of {top_level} is read-only; give it as -C to change that."
        ));
    }
    let guard = GitGuard::new(
        git,
        Box::new(move |protection| template.build_settings(protection)),
        on_notice,
    )?;
    if let Err(error) = guard.shell.check_usable() {
        let remedy = describe_sandbox_failure(&error);
        return Err(error.context(remedy));
    }
    let visible_paths = [&options.isolation.mounts[..], &[working_directory.into()]].concat();
    if let Some(notice) = describe_hidden_programs(&visible_paths) {
        terminal.print_notice(&format!("{notice} --mount PATH adds one."));
    }
    let settings = guard.shell.settings.clone();
    Ok(CommandShell { shell: Box::new(guard), settings, temp_directory: Some(root) })
}
