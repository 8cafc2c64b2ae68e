//! Builds the bubblewrap command line that precedes the launcher.

use super::host_view::{build_host_search_path, contains_home};
use super::host_view::{list_visible_paths, list_withheld_variables};
use crate::harness::isolation::IsolationOptions;
use crate::harness::reusable_shell::{HOST_BASH, Isolation, ShellSettings};
use crate::util::system::read_env_var;
use crate::util::text::quote_path;
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const APPARMOR_SETTING: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// What bubblewrap prints when AppArmor denies it a user namespace.
const APPARMOR_PATTERNS: &[&str] = &["setting up uid map: Permission denied", "Failed RTM_NEWADDR"];

const PRIVATE_CACHES: [(&str, &str); 3] = [
    ("CARGO_HOME", "/tmp/.cache/cargo"),
    ("GOMODCACHE", "/tmp/.cache/go-modules"),
    ("npm_config_cache", "/tmp/.cache/npm"),
];

#[derive(Clone)]
pub enum Mount {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    ReadOnlyAt {
        source: PathBuf,
        target: PathBuf,
    },
    WritableAt {
        source: PathBuf,
        target: PathBuf,
    },
    /// An empty directory that covers whatever is there.
    Empty(PathBuf),
}

pub struct Sandbox<'a> {
    /// Canonical. Commands can write here, so the host must not run programs from here.
    pub host_directory: &'a Path,
    /// Where commands start. One of `mounts` must show it.
    pub working_directory: &'a Path,
    /// Canonical. It appears as `/tmp`.
    pub temp_directory: &'a Path,
    pub options: &'a IsolationOptions,
    /// Applied in order after all other mounts, so a later one covers an earlier one.
    pub mounts: &'a [Mount],
    /// Files that are renamed if the sandbox exits because the agent has been killed.
    pub forbidden_files: &'a [PathBuf],
}

/// Fails if making `directory` writable would defeat the sandbox.
pub fn check_writable_directory(directory: &Path, temp_directory: &Path) -> Result<()> {
    let advice = format!("the sandbox needs a narrower working directory than {directory:?}");
    ensure!(!contains_home(directory), "{advice}, which is or contains the home directory");
    // From inside, the temporary directory could be replaced by a link to anywhere.
    ensure!(!temp_directory.starts_with(directory), "{advice}, which contains its temporary files");
    Ok(())
}

/// Returns what to do about `error`, a sandbox's failure to start.
pub fn describe_sandbox_failure(error: &anyhow::Error) -> &'static str {
    let message = format!("{error:#}");
    let is_restricted = std::fs::read_to_string(APPARMOR_SETTING).is_ok_and(|it| it.trim() == "1");
    if APPARMOR_PATTERNS.iter().any(|pattern| message.contains(pattern))
        || is_restricted && !message.contains("not found")
    {
        return "AppArmor denies bubblewrap a user namespace, as it does by default on Ubuntu 24.04. \
            Give /usr/bin/bwrap an AppArmor profile with the rule `userns,`, or run `sudo sysctl \
            kernel.apparmor_restrict_unprivileged_userns=0`";
    }
    "the sandbox needs bubblewrap, and a kernel that allows user namespaces"
}

impl Sandbox<'_> {
    pub fn build_settings(&self) -> ShellSettings {
        let mut settings = ShellSettings::for_host(self.host_directory, &[]);
        settings.removed_variables = list_withheld_variables();
        settings.exported_variables = self.options.passed_variables.clone();
        let search_path = read_env_var("PATH").unwrap_or_default();
        // Setting PATH makes Rust start the process by fork, which is slower than posix_spawn.
        settings.host_search_path =
            Some(build_host_search_path(self.host_directory)).filter(|path| *path != search_path);
        let prefix = [self.build_supervisor(), self.build_arguments(&search_path)].concat();
        settings.with_prefix(prefix, Isolation::Sandbox { has_network: self.options.has_network })
    }

    /// The sandbox dies with its parent. If that were the agent, a Ctrl-C would kill a command at
    /// once. This parent outlives the agent, so that the launcher can end the command gracefully.
    fn build_supervisor(&self) -> Vec<OsString> {
        let mut script = String::from(r#""$@"; read -r _ _ _ parent _ </proc/$$/stat"#);
        for path in self.forbidden_files.iter().map(|path| quote_path(path)) {
            script += &format!("; [ $parent = $PPID ] || mv -- {path} {path}.disabled-$$");
        }
        HOST_BASH.into_iter().chain(["-c", &script, "bash"]).map(OsString::from).collect()
    }

    fn build_arguments(&self, search_path: &str) -> Vec<OsString> {
        let mut arguments = vec!["bwrap", "--unshare-all", "--cap-drop", "ALL", "--new-session"];
        // Without --as-pid-1, bubblewrap starts an init process of its own and never reaps it.
        arguments.extend(["--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]);
        arguments.extend(["--setenv", "PATH", search_path, "--setenv", "TMPDIR", "/tmp"]);
        arguments.extend(["--setenv", "XDG_CACHE_HOME", "/tmp/.cache"]);
        // Without a network, the host's own name might not resolve.
        arguments.extend(["--hostname", "localhost"]);
        if self.options.has_network {
            // The user's package caches are read-only, so downloads go to caches of their own.
            for (name, path) in PRIVATE_CACHES {
                arguments.extend(["--setenv", name, path]);
            }
            arguments.extend([
                "--share-net",
                "--ro-bind-try",
                "/etc/resolv.conf",
                "/etc/resolv.conf",
            ]);
        }
        let mut arguments: Vec<OsString> = arguments.into_iter().map(OsString::from).collect();
        for mount in self.list_mounts() {
            arguments.extend(format_mount(&mount).into_iter().map(OsString::from));
        }
        arguments.extend(["--remount-ro", "/", "--chdir"].map(OsString::from));
        arguments.push(self.working_directory.into());
        arguments
    }

    fn list_mounts(&self) -> Vec<Mount> {
        let mut mounts =
            vec![Mount::WritableAt { source: self.temp_directory.into(), target: "/tmp".into() }];
        let read_only_paths = list_visible_paths().into_iter().chain(self.options.mounts.clone());
        mounts.extend(read_only_paths.map(Mount::ReadOnly));
        mounts.extend_from_slice(self.mounts);
        // A path of the user's inside the working directory has just been covered by that.
        let inner_paths =
            self.options.mounts.iter().filter(|path| path.starts_with(self.working_directory));
        mounts.extend(inner_paths.cloned().map(Mount::ReadOnly));
        mounts
    }
}

fn format_mount(mount: &Mount) -> Vec<&OsStr> {
    let (option, paths) = match mount {
        Mount::ReadOnly(path) => ("--ro-bind", vec![path, path]),
        Mount::Writable(path) => ("--bind", vec![path, path]),
        Mount::ReadOnlyAt { source, target } => ("--ro-bind", vec![source, target]),
        Mount::WritableAt { source, target } => ("--bind", vec![source, target]),
        Mount::Empty(path) => ("--tmpfs", vec![path]),
    };
    [OsStr::new(option)].into_iter().chain(paths.into_iter().map(|path| path.as_os_str())).collect()
}
