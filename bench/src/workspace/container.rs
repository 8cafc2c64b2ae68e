//! A container that lives only as long as the bench's process.

use super::engine::{get_engine_program, run_engine};
use super::engine::{remove_container, remove_labelled_containers};
use crate::process::{SCRIPT_TIMEOUT, build_program_command, run_checked_script};
use anyhow::{Context, Result, bail};
use bashloop::cli::setup::build_host_settings;
use bashloop::harness::isolation::IsolationOptions;
use bashloop::harness::reusable_shell::{Isolation, ReusableShell, ShellSettings};
use bashloop::util::system::generate_id;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

/// The container's first process. It exits when its stdin closes, which happens even if the bench
/// is killed. Podman, unlike Docker, does not create a missing working directory.
const MAIN_SCRIPT: &str = r#"mkdir -p "$0"; echo started; read -r"#;
/// Prints the variables of an interactive shell, which is where images activate conda. First it
/// makes git trust a checkout that another user owns, as a copied directory often is.
const ENVIRONMENT_SCRIPT: &str = r#"git config --global --add safe.directory '*' &>/dev/null
    bash -ic 'for name in $(compgen -e); do
    printf "%s=%s\0" "$name" "${!name}"; done >&3' 3>&1 >/dev/null 2>&1"#;
/// Variables that each shell sets or reads for itself.
const PER_SHELL_VARIABLES: &[&str] = &["PWD", "OLDPWD", "SHLVL", "_", "BASH_ENV", "PS1"];

pub struct ContainerSpec<'a> {
    pub image: &'a str,
    /// The same each time that a trial is tried, so that what a crash left can be removed.
    pub label: &'a str,
    pub checkout_path: &'a str,
    pub has_network: bool,
    pub isolation: &'a IsolationOptions,
    pub engine_arguments: &'a [String],
}

pub struct Container {
    name: String,
    client: Child,
}

impl Container {
    pub fn start_from(spec: &ContainerSpec) -> Result<Self> {
        let label = format!("bashloop={}", spec.label);
        remove_labelled_containers(&label);
        let name = format!("bashloop-{}", generate_id());
        let (socket, peer) = UnixStream::pair()?;
        socket.set_read_timeout(Some(SCRIPT_TIMEOUT))?;
        let client = spawn_client(spec, &name, &label, peer.into())?;
        let container = Self { name, client };
        let mut messages = String::new();
        for line in BufReader::new(socket).lines() {
            match line?.as_str() {
                "started" => return Ok(container),
                message => messages += &format!("{message}\n"),
            }
        }
        bail!("cannot start {}: {}", spec.image, messages.trim())
    }

    /// Describes a shell inside. The image's environment is computed once, not for each command.
    pub fn build_shell_settings(&self, spec: &ContainerSpec) -> Result<ShellSettings> {
        let plain_shell = ReusableShell::new(self.build_exec_settings(spec, &[]));
        let listing = run_checked_script(&plain_shell, ENVIRONMENT_SCRIPT, "")
            .context("cannot read the image's environment")?;
        let listing = String::from_utf8_lossy_owned(listing);
        let mut assignments: Vec<&str> = listing.split_terminator('\0').collect();
        assignments.retain(|it| !PER_SHELL_VARIABLES.contains(&it.split('=').next().unwrap_or(it)));
        assignments.push("BASH_ENV=");
        let mut settings = self.build_exec_settings(spec, &assignments);
        settings.exported_variables = spec.isolation.passed_variables.clone();
        Ok(settings)
    }

    fn build_exec_settings(&self, spec: &ContainerSpec, assignments: &[&str]) -> ShellSettings {
        let engine = get_engine_program();
        let mut prefix = vec![&engine, "exec", "-i", "-w", spec.checkout_path];
        prefix.extend(assignments.iter().flat_map(|assignment| ["-e", assignment]));
        prefix.push(&self.name);
        let isolation = Isolation::Container { has_network: spec.isolation.has_network };
        build_host_settings(Path::new("."))
            .with_prefix(prefix.iter().map(OsString::from).collect(), isolation)
    }

    pub fn copy_directory_in(&self, source: &Path, target: &str) -> Result<()> {
        run_engine(&[
            "cp",
            &format!("{}/.", source.display()),
            &format!("{}:{target}", self.name),
        ])?;
        Ok(())
    }

    pub fn disconnect_network(&self) -> Result<()> {
        let template = "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}";
        for network in run_engine(&["inspect", "-f", template, &self.name])?.split_whitespace() {
            run_engine(&["network", "disconnect", network, &self.name])?;
        }
        Ok(())
    }
}

fn spawn_client(spec: &ContainerSpec, name: &str, label: &str, output: OwnedFd) -> Result<Child> {
    let mut command = build_program_command(get_engine_program());
    command.args(["run", "-i", "--rm", "--pull", "never", "--name", name, "--label", label]);
    // Podman's `rm -f` would wait 10 s for the first process to obey a SIGTERM.
    command.args(["--user", "0", "--stop-signal", "KILL"]);
    if !spec.has_network {
        command.args(["--network", "none"]);
    }
    for path in &spec.isolation.mounts {
        command.args(["-v", &format!("{0}:{0}:ro", path.display())]);
    }
    // Without a network, no other name would resolve.
    command.args(["--hostname", "localhost"]).args(spec.engine_arguments);
    command.args(["--entrypoint", "bash", "--", spec.image]);
    command.args(["-p", "-c", MAIN_SCRIPT, spec.checkout_path]);
    command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output).process_group(0);
    command.spawn().context("cannot start the container engine")
}

impl Drop for Container {
    fn drop(&mut self) {
        remove_container(&self.name);
        self.client.kill().ok();
        self.client.wait().ok();
    }
}
