//! What every sandbox sees of the host: system paths, toolchains and a few variables.

use crate::util::system::read_env_var;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Visible read-only. A trailing `*` matches any suffix. A read-only `/` would not do: it would
/// show the user's secrets, and Unix sockets in it would still connect.
const SYSTEM_PATHS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib*",
    "/opt",
    "/nix/store",
    "/home/linuxbrew/.linuxbrew",
    "/etc/alternatives",
    "/etc/ld.so.*",
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/services",
    "/etc/protocols",
    "/etc/mime.types",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/certs",
    "/etc/java*",
    "/etc/perl",
    "/etc/python3*",
];
/// Visible read-only, under the home directory. None of them is where its tool keeps credentials.
const TOOLCHAIN_PATHS: &[&str] = &[
    ".asdf/installs",
    ".bun/bin",
    ".cache/pre-commit",
    ".cargo/bin",
    ".cargo/git",
    ".cargo/registry",
    ".deno/bin",
    ".local/bin",
    ".local/lib",
    ".local/share/mise/installs",
    ".local/share/pipx/venvs",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman/candidates",
    ".volta",
    "go/bin",
    "go/pkg",
    "miniconda3",
    "miniforge3",
];
/// Each of these variables names a directory that is visible read-only.
const TOOLCHAIN_VARIABLES: &[&str] =
    &["VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "PYENV_ROOT", "RUSTUP_HOME"];
/// The other variables that a sandbox keeps. Any further one may be a secret.
const ENVIRONMENT_ALLOWLIST: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TERM",
    "TZ",
    "PYENV_VERSION",
    "CARGO_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
];

/// Returns the names of our variables that a sandbox must not get.
pub fn list_withheld_variables() -> Vec<OsString> {
    let allowed_names = [ENVIRONMENT_ALLOWLIST, TOOLCHAIN_VARIABLES].concat();
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| allowed_names.iter().all(|allowed| name != allowed)).collect()
}

pub fn list_visible_paths() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = SYSTEM_PATHS.iter().flat_map(|path| expand_glob(path)).collect();
    paths.retain(|path| path.exists());
    paths.extend(list_toolchain_paths());
    paths
}

/// Returns the visible paths that depend on the user and on the active environments.
pub fn list_toolchain_paths() -> Vec<PathBuf> {
    let home = std::env::home_dir();
    let mut paths = Vec::new();
    if let Some(home) = &home {
        paths.extend(TOOLCHAIN_PATHS.iter().map(|path| home.join(path)));
    }
    if let Some(cargo_home) = read_env_var("CARGO_HOME") {
        paths.extend(["bin", "git", "registry"].map(|name| Path::new(&cargo_home).join(name)));
    }
    paths.extend(TOOLCHAIN_VARIABLES.iter().filter_map(|name| read_env_var(name)).map(Into::into));
    paths.retain(|path| path.is_absolute() && path.exists() && !contains_home(path));
    paths.sort();
    paths.dedup();
    paths
}

/// Returns whether `directory` is the home directory or lies above it.
pub fn contains_home(directory: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    home.zip(directory.canonicalize().ok())
        .is_some_and(|(home, directory)| home.starts_with(directory))
}

/// Returns a notice if `PATH` has directories that are neither visible by default nor under
/// `other_paths`. Commands would silently get other programs than the user does.
pub fn describe_hidden_programs(other_paths: &[PathBuf]) -> Option<String> {
    let visible_paths = [&list_visible_paths(), other_paths].concat();
    let is_hidden = |entry: &&str| {
        let path = Path::new(entry);
        path.is_absolute() && path.is_dir() && !visible_paths.iter().any(|it| path.starts_with(it))
    };
    let search_path = read_env_var("PATH").unwrap_or_default();
    let mut entries: Vec<&str> = search_path.split(':').filter(is_hidden).collect();
    entries.sort();
    entries.dedup();
    (!entries.is_empty())
        .then(|| format!("On PATH, but not in the sandbox: {}.", entries.join(", ")))
}

/// Returns `PATH` without the entries in `writable_directory`. A `bash`, `bwrap` or `git` that a
/// command plants there, for example in an active virtual environment, must not run outside.
pub fn build_host_search_path(writable_directory: &Path) -> String {
    let is_writable =
        |path: &Path| path.canonicalize().is_ok_and(|path| path.starts_with(writable_directory));
    let search_path = read_env_var("PATH").unwrap_or_default();
    let entries: Vec<&str> = search_path
        .split(':')
        .filter(|entry| entry.starts_with('/') && !Path::new(entry).ancestors().any(is_writable))
        .collect();
    entries.join(":")
}

fn expand_glob(pattern: &str) -> Vec<PathBuf> {
    let Some(prefix) = pattern.strip_suffix('*') else { return vec![pattern.into()] };
    let parent = Path::new(prefix).parent().unwrap_or(Path::new("/"));
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.filter(|path| path.to_string_lossy().starts_with(prefix)).collect()
}
