//! Disables single files through which the user's git would run a command's program. Each is
//! renamed or copied first, so that nothing is lost.

use super::git_layout::{ConfigEntry, HostGit};
use crate::util::system::generate_id;
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Settings that make git run no program. `*` matches any text.
const HARMLESS_KEYS: &[&str] = &[
    "advice.*",
    "branch.*.description",
    "branch.*.merge",
    "branch.*.rebase",
    "branch.*.remote",
    "color.*",
    "commit.gpgsign",
    "core.autocrlf",
    "core.bare",
    "core.compression",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.sparsecheckout*",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "gc.auto",
    "index.*",
    "init.defaultbranch",
    "maintenance.auto",
    "pull.ff",
    "pull.rebase",
    "push.autosetupremote",
    "push.default",
    "receive.deny*",
    "remote.*.fetch",
    "remote.*.url",
    "submodule.*.active",
    "submodule.*.url",
    "submodule.active",
    "tag.gpgsign",
    "user.email",
    "user.name",
];

fn is_harmless_key(key: &str) -> bool {
    HARMLESS_KEYS.iter().any(|pattern| match pattern.split_once('*') {
        Some((prefix, suffix)) => key.starts_with(prefix) && key.ends_with(suffix),
        None => key == *pattern,
    })
}

/// Renames `path`, and returns its new name. It does nothing if there is no such path.
pub fn rename_aside(path: &Path) -> Result<Option<PathBuf>> {
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    // A command could make the directory read-only to block the rename.
    if let Some(directory) = path.parent() {
        let mode = directory.metadata()?.permissions().mode();
        fs::set_permissions(directory, Permissions::from_mode(mode | 0o700)).ok();
    }
    let new_path = path.with_added_extension(format!("disabled-{:.8}", generate_id()));
    fs::rename(path, &new_path).with_context(|| format!("cannot rename {path:?}"))?;
    Ok(Some(new_path))
}

/// Removes the settings that are neither harmless nor among `trusted_entries`.
pub fn disable_settings(
    path: &Path,
    trusted_entries: &[ConfigEntry],
    git: &HostGit,
) -> Result<Option<PathBuf>> {
    if path.is_dir() && !path.is_symlink() || path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let entries =
        if path.is_file() && !path.is_symlink() { git.list_config_file(path) } else { None };
    let Some(entries) = entries else { return rename_aside(path) };
    let is_allowed = |entry: &&ConfigEntry| {
        is_harmless_key(&entry.key)
            || trusted_entries.iter().any(|it| it.key == entry.key && it.value == entry.value)
    };
    if entries.iter().all(|entry| is_allowed(&entry)) {
        return Ok(None);
    }
    let disabled_path = rename_aside(path)?;
    for entry in entries.iter().filter(is_allowed) {
        git.add_config_entry(path, entry);
    }
    Ok(disabled_path)
}

pub fn disable_hooks(directory: &Path) -> Result<Option<PathBuf>> {
    let mut paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
    let has_hook = paths.any(|path| path.extension().is_none_or(|extension| extension != "sample"));
    if has_hook || directory.is_symlink() { rename_aside(directory) } else { Ok(None) }
}

/// Returns the path and the text of the plan of a rebase that is in progress.
pub fn read_rebase_plan(git_directory: &Path) -> Option<(PathBuf, String)> {
    let path = git_directory.join("rebase-merge/git-rebase-todo");
    let bytes = path.is_file().then(|| fs::read(&path).ok())??;
    Some((path, String::from_utf8_lossy_owned(bytes)))
}

/// Comments out the `exec` lines of a rebase's plan that `earlier_plan` did not have.
pub fn disable_rebase_commands(
    git_directory: &Path,
    earlier_plan: &str,
) -> Result<Option<PathBuf>> {
    let Some((path, plan)) = read_rebase_plan(git_directory) else { return Ok(None) };
    let is_new_command = |line: &str| {
        matches!(line.split_whitespace().next(), Some("exec" | "x"))
            && earlier_plan.lines().all(|it| it != line)
    };
    if !plan.lines().any(is_new_command) {
        return Ok(None);
    }
    let disabled_path = rename_aside(&path)?;
    let lines = plan
        .lines()
        .map(|line| format!("{}{line}\n", if is_new_command(line) { "# " } else { "" }));
    fs::write(&path, lines.collect::<String>())?;
    Ok(disabled_path)
}
