//! Asks the host's git about the user's repository and settings. These queries run no hook.

use super::host_view::{build_host_search_path, contains_home};
use crate::util::system::read_env_var;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Where [`HostGit::build_system_config`] expects the user's global ignore rules.
pub const EXCLUDES_PATH: &str = "/etc/gitignore";

pub struct HostGit {
    pub working_directory: PathBuf,
    search_path: String,
}

/// The repository around the working directory. All paths are canonical.
pub struct Repository {
    pub top_level: PathBuf,
    /// It is outside `top_level` for a linked worktree or a submodule.
    pub common_directory: PathBuf,
}

pub struct ConfigEntry {
    /// The file that sets it, if it comes from a file.
    pub origin: Option<PathBuf>,
    pub key: String,
    pub value: String,
}

impl HostGit {
    pub fn new(working_directory: &Path) -> Self {
        let search_path = build_host_search_path(working_directory);
        Self { working_directory: working_directory.into(), search_path }
    }

    /// Returns `None` if git fails or is not installed.
    fn run_git(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Option<String> {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(&self.working_directory).env("PATH", &self.search_path);
        let output = git.stdin(Stdio::null()).output().ok().filter(|it| it.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim_suffix('\n').into())
    }

    /// Ignores a repository that holds the home directory, since showing it would show secrets.
    pub fn find_repository(&self) -> Option<Repository> {
        let find_path = |option| {
            self.working_directory.join(self.run_git(["rev-parse", option])?).canonicalize().ok()
        };
        let top_level = find_path("--show-toplevel").filter(|path| !contains_home(path))?;
        Some(Repository { top_level, common_directory: find_path("--git-common-dir")? })
    }

    /// Returns the settings that apply in `git_directory`, with global and included ones.
    pub fn list_config(&self, git_directory: &Path) -> Vec<ConfigEntry> {
        let git_directory = git_directory.to_string_lossy();
        let listing =
            self.run_git(["--git-dir", &git_directory, "config", "-z", "--list", "--show-origin"]);
        parse_config_listing(&listing.unwrap_or_default())
    }

    /// Returns the settings in one file, without following its includes.
    pub fn list_config_file(&self, path: &Path) -> Option<Vec<ConfigEntry>> {
        let path = path.to_string_lossy();
        // `-C /` keeps git from first reading the configuration of a repository around us.
        let listing =
            self.run_git(["-C", "/", "config", "-z", "--list", "--show-origin", "--file", &path])?;
        Some(parse_config_listing(&listing))
    }

    pub fn add_config_entry(&self, path: &Path, entry: &ConfigEntry) {
        self.run_git([
            "-C",
            "/",
            "config",
            "--file",
            &path.to_string_lossy(),
            "--add",
            "--",
            &entry.key,
            &entry.value,
        ]);
    }

    /// Returns a configuration with the user's identity, but none of the user's other settings,
    /// which may hold credentials.
    pub fn build_system_config(&self) -> String {
        let get_quoted = |key, default: &str| {
            let value = self.run_git(["config", "--get", key]).unwrap_or(default.into());
            format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " "))
        };
        let name = get_quoted("user.name", "bashloop");
        let email = get_quoted("user.email", "bashloop@localhost");
        format!("[user]\nname = {name}\nemail = {email}\n[core]\nexcludesFile = {EXCLUDES_PATH}\n")
    }

    /// Returns the file with the user's global ignore rules, if there is one.
    pub fn find_excludes_file(&self) -> Option<PathBuf> {
        let path =
            match self.run_git(["config", "--global", "--path", "--get", "core.excludesFile"]) {
                Some(path) => PathBuf::from(path),
                None => match read_env_var("XDG_CONFIG_HOME") {
                    Some(directory) => Path::new(&directory).join("git/ignore"),
                    None => std::env::home_dir()?.join(".config/git/ignore"),
                },
            };
        path.is_file().then_some(path)
    }
}

/// Each entry is `ORIGIN NUL KEY NEWLINE VALUE NUL`.
fn parse_config_listing(listing: &str) -> Vec<ConfigEntry> {
    let fields: Vec<&str> = listing.split_terminator('\0').collect();
    let entries = fields.as_chunks().0.iter().map(|&[origin, setting]| {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        let origin = origin.strip_prefix("file:").map(PathBuf::from);
        ConfigEntry { origin, key: key.into(), value: value.into() }
    });
    entries.collect()
}
