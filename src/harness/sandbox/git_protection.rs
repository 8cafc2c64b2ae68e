//! The mounts that let git work in the sandbox, but keep commands from changing the configuration
//! and the hooks of the user's repositories, which the user's next git command would run outside.

use super::bubblewrap::Mount;
use super::git_layout::{ConfigEntry, HostGit};
use super::git_scan::{GitScan, read_pointer_file, resolve_git_link, scan_trees};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Default)]
pub struct GitProtection {
    /// The working directory, and the repository's git directory if that is outside it.
    pub writable_roots: Vec<PathBuf>,
    /// The repository's top level, if the working directory is only a part of it.
    pub outer_tree: Option<PathBuf>,
    /// The user's repositories in the writable roots.
    pub scan: GitScan,
    /// Each with the identity of the file that its mount covers.
    pub read_only_paths: BTreeMap<PathBuf, FileIdentity>,
    /// The settings in each repository's own configuration file.
    pub config_entries: BTreeMap<PathBuf, Vec<ConfigEntry>>,
    /// The `.git` files of other worktrees. If it could not see them, git would prune their data.
    other_worktree_links: Vec<PathBuf>,
    /// Paths that would redirect git if a command created them. No mount can reserve a path
    /// without creating it, so they are renamed after each command.
    pub forbidden_files: Vec<PathBuf>,
    /// No mount can cover a symbolic link either, so these are restored to their targets.
    pub symbolic_links: BTreeMap<PathBuf, PathBuf>,
}

impl GitProtection {
    /// `created` is what commands made themselves, which they may go on changing.
    pub fn plan_for(git: &HostGit, created: &GitScan) -> Result<Self> {
        let working_directory = git.working_directory.as_path();
        let mut protection =
            Self { writable_roots: vec![working_directory.into()], ..Self::default() };
        let mut work_trees = BTreeMap::new();
        if let Some(repository) = git.find_repository() {
            if !repository.common_directory.starts_with(working_directory) {
                protection.writable_roots.push(repository.common_directory.clone());
            }
            work_trees.insert(repository.common_directory, repository.top_level.clone());
            protection.outer_tree = Some(repository.top_level).filter(|it| it != working_directory);
        }
        let scan = scan_trees(&protection.writable_roots).subtract(created);
        for link in &scan.git_links {
            protection.protect_path(link);
            if let Some(git_directory) = resolve_git_link(link) {
                work_trees.insert(git_directory, link.with_file_name(""));
            }
        }
        for git_directory in &scan.git_directories {
            let work_tree = work_trees.get(git_directory).map(PathBuf::as_path);
            protection
                .protect_repository(git_directory, work_tree, git)
                .with_context(|| format!("cannot protect the repository {git_directory:?}"))?;
        }
        protection.scan = scan;
        Ok(protection)
    }

    fn protect_repository(
        &mut self,
        git_directory: &Path,
        work_tree: Option<&Path>,
        git: &HostGit,
    ) -> Result<()> {
        // Git would take its configuration and hooks from the directory that `commondir` names.
        for name in ["config", "config.worktree", "hooks", "commondir", "gitdir"] {
            self.protect_path(&git_directory.join(name));
        }
        let is_linked_worktree = git_directory.join("commondir").exists();
        if is_linked_worktree {
            let link = read_pointer_file(&git_directory.join("gitdir"))
                .map(|path| git_directory.join(path));
            let is_worktree_link =
                |link: &PathBuf| resolve_git_link(link).as_deref() == Some(git_directory);
            self.other_worktree_links.extend(link.filter(is_worktree_link));
        } else {
            let config_path = git_directory.join("config");
            self.config_entries
                .extend(git.list_config_file(&config_path).map(|entries| (config_path, entries)));
            self.protect_hooks(&git_directory.join("hooks"))?;
        }
        let default_work_tree = git_directory.parent().filter(|_| git_directory.ends_with(".git"));
        let work_tree = work_tree.or(default_work_tree).unwrap_or(git_directory);
        for ConfigEntry { origin, key, value } in git.list_config(git_directory) {
            let value = expand_home(&value);
            if key == "core.hookspath" {
                self.protect_hooks(&work_tree.join(value))?;
            } else if key == "core.fsmonitor" && work_tree.join(&value).is_file() {
                self.protect_path(&work_tree.join(value));
            } else if key.starts_with("include") && key.ends_with(".path") {
                self.protect_path(&origin.unwrap_or_default().with_file_name("").join(value));
            }
        }
        Ok(())
    }

    fn protect_hooks(&mut self, directory: &Path) -> Result<()> {
        if self.is_writable(directory) && directory.symlink_metadata().is_err() {
            // A mount needs a directory to cover. Git makes no difference between empty and absent.
            fs::create_dir_all(directory)?;
        }
        // Husky's directory `_` only forwards to the scripts beside it.
        let parent = directory.parent().filter(|_| directory.ends_with("_"));
        self.protect_path(parent.unwrap_or(directory));
        for hook in fs::read_dir(directory).into_iter().flatten().flatten() {
            if hook.path().is_symlink()
                && let Ok(target) = hook.path().canonicalize()
            {
                self.protect_path(&target);
            }
        }
        Ok(())
    }

    /// Keeps commands from changing what `path` leads to, whether or not it exists.
    fn protect_path(&mut self, path: &Path) {
        for ancestor in path.ancestors() {
            if let Ok(target) = ancestor.read_link()
                && let Some(link) = resolve_parent(ancestor).filter(|link| self.is_writable(link))
            {
                self.symbolic_links.insert(link, target);
            }
        }
        match path.canonicalize() {
            // A `.git` symbolic link leads to a git directory, which must stay writable.
            Ok(_) if path.is_dir() && path.ends_with(".git") => {}
            Ok(target) if self.is_writable(&target) => {
                self.read_only_paths.insert(target.clone(), get_file_identity(&target));
            }
            Ok(_) => {}
            Err(_) => {
                let missing_path =
                    resolve_parent(path).filter(|it| self.is_writable(it) && !it.is_symlink());
                self.forbidden_files.extend(missing_path);
            }
        }
    }

    /// Returns whether a protected path has been created or replaced since this was planned.
    pub fn is_out_of_date(&self) -> bool {
        self.read_only_paths.iter().any(|(path, identity)| get_file_identity(path) != *identity)
            || self.forbidden_files.iter().any(|path| path.symlink_metadata().is_ok())
            || self
                .symbolic_links
                .iter()
                .any(|(link, target)| link.read_link().ok().as_ref() != Some(target))
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable_roots.iter().any(|root| path.starts_with(root) && path != root)
    }

    pub fn list_mounts(&self) -> Vec<Mount> {
        let mut mounts: Vec<Mount> = self
            .other_worktree_links
            .iter()
            .chain(&self.outer_tree)
            .cloned()
            .map(Mount::ReadOnly)
            .collect();
        mounts.extend(self.writable_roots.iter().cloned().map(Mount::Writable));
        // A mount point cannot be renamed. Any other directory above a protected path could be
        // moved aside and replaced. Sorted, each directory precedes those in it.
        let protected_paths = self
            .read_only_paths
            .keys()
            .chain(&self.forbidden_files)
            .chain(self.symbolic_links.keys());
        let parents = protected_paths.flat_map(|path| path.ancestors().skip(1));
        let parents: BTreeSet<&Path> = parents.filter(|path| self.is_writable(path)).collect();
        mounts.extend(parents.into_iter().map(|path| Mount::Writable(path.into())));
        mounts.extend(self.read_only_paths.keys().cloned().map(Mount::ReadOnly));
        mounts
    }
}

/// An inode number, and a time that tells two files apart when that number is reused.
pub type FileIdentity = Option<(u64, Option<SystemTime>)>;

pub fn get_file_identity(path: &Path) -> FileIdentity {
    let metadata = path.symlink_metadata().ok()?;
    Some((metadata.ino(), metadata.modified().ok()))
}

/// Returns `path` with its parent made canonical.
fn resolve_parent(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

fn expand_home(value: &str) -> PathBuf {
    match (value.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => value.into(),
    }
}
