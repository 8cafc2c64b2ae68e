//! A shell that keeps its launcher between commands, because entering a container or a sandbox
//! takes longer than most commands do.

use super::detach::build_detached_command;
use super::isolation::Variable;
use crate::agent::Shell;
use crate::message::ExitStatus;
use crate::output::Output;
use crate::shell::Launcher;
use crate::util::text::quote_argument;
use anyhow::{Context, Result, ensure};
use std::cell::Cell;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
/// Too short for the system to allocate every process id, of which there are 32,768 or more.
const BRIEF_DURATION: Duration = Duration::from_millis(100);
/// Bash with flags that keep start-up files out of it. Each command's own shell reads `BASH_ENV`.
pub const HOST_BASH: [&str; 3] = ["bash", "--norc", "-p"];
/// What follows a prefix such as `docker exec -i ID`.
pub const REMOTE_BASH: [&str; 2] = ["bash", "-p"];

/// How to start the bash that runs the launcher.
#[derive(Clone)]
pub struct ShellSettings {
    /// The program and its arguments.
    pub command_line: Vec<OsString>,
    pub working_directory: PathBuf,
    /// The variables of ours that `command_line` does not get, and the `PATH` it gets instead.
    pub removed_variables: Vec<OsString>,
    pub host_search_path: Option<String>,
    /// The launcher exports these itself. So they are in no argument list, and cannot affect a
    /// program on the host, such as the container's client.
    pub exported_variables: Vec<Variable>,
    pub isolation: Isolation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Isolation {
    /// Commands run directly on this machine.
    None,
    /// They run behind a prefix of the user's, about which nothing is known.
    Custom,
    Container {
        has_network: bool,
    },
    Sandbox {
        has_network: bool,
    },
}

impl ShellSettings {
    /// Returns the settings for commands that run on this machine, without `removed_variables`.
    pub fn for_host(working_directory: &Path, removed_variables: &[&str]) -> Self {
        Self {
            command_line: HOST_BASH.map(OsString::from).into(),
            working_directory: working_directory.into(),
            removed_variables: removed_variables.iter().map(OsString::from).collect(),
            host_search_path: None,
            exported_variables: Vec::new(),
            isolation: Isolation::None,
        }
    }

    /// Runs commands through `prefix`, such as `["docker", "exec", "-i", "ID"]`.
    pub fn with_prefix(mut self, prefix: Vec<OsString>, isolation: Isolation) -> Self {
        self.command_line = prefix;
        self.command_line.extend(REMOTE_BASH.map(OsString::from));
        self.isolation = isolation;
        self
    }

    /// Runs commands through a prefix that the user wrote as shell text.
    pub fn with_prefix_text(mut self, prefix: &str) -> Self {
        self.command_line.push("-c".into());
        self.command_line.push(format!("{prefix} {}", REMOTE_BASH.join(" ")).into());
        self.isolation = Isolation::Custom;
        self
    }

    fn spawn_launcher(&self) -> Result<Launcher> {
        let mut command = build_detached_command(&self.command_line);
        command.current_dir(&self.working_directory);
        for name in &self.removed_variables {
            command.env_remove(name);
        }
        if let Some(search_path) = &self.host_search_path {
            command.env("PATH", search_path);
        }
        let mut preamble = String::new();
        for Variable { name, value } in &self.exported_variables {
            preamble += &format!("export {name}={}\n", quote_argument(value));
        }
        Launcher::spawn_process(command, &preamble)
    }
}

/// A command with what the `Shell` trait does not offer.
#[derive(Default)]
pub struct Script<'a> {
    pub text: &'a str,
    pub input: &'a str,
    pub timeout: Duration,
    /// See [`Output::extra_head_bytes`].
    pub extra_head_bytes: usize,
    /// Gets the control socket. Shutting it down for writing ends the script, from any thread.
    pub on_start: Option<&'a dyn Fn(&UnixStream)>,
}

pub struct ReusableShell {
    pub settings: ShellSettings,
    idle: Cell<Option<IdleLauncher>>,
}

struct IdleLauncher {
    launcher: Launcher,
    /// If the working directory is replaced, a running sandbox goes on showing the old one.
    directory_inode: u64,
}

impl ReusableShell {
    pub fn new(settings: ShellSettings) -> Self {
        Self { settings, idle: Cell::new(None) }
    }

    /// `Err` means that `script` could not start.
    pub fn run_script(&self, script: &Script) -> Result<Output> {
        let has_nul = script.text.contains('\0') || script.input.contains('\0');
        ensure!(!has_nul, "bash cannot take a NUL byte");
        let directory = &self.settings.working_directory;
        let metadata = directory.metadata();
        let directory_inode =
            metadata.with_context(|| format!("cannot run commands in {directory:?}"))?.ino();
        let start_time = Instant::now();
        let mut launcher = self.start_script(script, directory_inode)?;
        if let Some(on_start) = script.on_start {
            on_start(&launcher.socket);
        }
        let output = Output { extra_head_bytes: script.extra_head_bytes, ..Output::default() };
        let output = launcher.collect_output(output, script.timeout);
        if matches!(output.status, ExitStatus::Exited(_))
            && launcher.request_reuse(&build_reuse_check(start_time.elapsed()))
        {
            self.idle.set(Some(IdleLauncher { launcher, directory_inode }));
        }
        Ok(output)
    }

    fn start_script(&self, script: &Script, directory_inode: u64) -> Result<Launcher> {
        // An idle launcher may have been killed. Then nothing has run, and a new one can try.
        if let Some(mut idle) = self.idle.take()
            && idle.directory_inode == directory_inode
            && idle.launcher.start_command(script.text, script.input).is_ok()
        {
            return Ok(idle.launcher);
        }
        let mut launcher = self.settings.spawn_launcher()?;
        launcher.start_command(script.text, script.input)?;
        Ok(launcher)
    }

    /// Fails unless commands can run.
    pub fn check_usable(&self) -> Result<()> {
        let script = Script { text: "true", timeout: PROBE_TIMEOUT, ..Script::default() };
        let output = self.run_script(&script)?;
        ensure!(output.is_success(), "commands cannot run: {}", output.truncate_text(2000).trim());
        Ok(())
    }
}

fn build_reuse_check(command_duration: Duration) -> String {
    let is_brief = command_duration < BRIEF_DURATION;
    format!("_is_brief={is_brief}\n{}", include_str!("reuse_check.sh"))
}

/// Shared, so that the bench can prepare a workspace and take its patch through the same launcher.
impl Shell for Rc<ReusableShell> {
    fn run_command(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        let output = self.run_script(&Script { text: command, timeout, ..Script::default() })?;
        // If the container or the directory is gone, the run must stop before it pays for a reply.
        if output.status == ExitStatus::Killed || !self.settings.working_directory.is_dir() {
            self.check_usable()?;
        }
        Ok(output)
    }
}
