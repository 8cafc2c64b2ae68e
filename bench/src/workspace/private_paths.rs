//! Finds the tasks and the runs that a task's commands could otherwise read, and copy from.

use crate::store::settings::RunSettings;
use bashloop::harness::sandbox::host_view::list_visible_paths;
use std::path::{Path, PathBuf};

/// Directories that are large, and are not where users keep tasks or runs.
const SKIPPED_NAMES: &[&str] = &["lib", "lib64", "include", "node_modules", ".git"];

/// Returns the task directories and output directories under `root`.
pub fn find_tasks_and_runs(root: &Path) -> Vec<PathBuf> {
    let mut found_paths = Vec::new();
    let mut pending_directories = vec![root.to_path_buf()];
    while let Some(directory) = pending_directories.pop() {
        if is_run(&directory)
            || directory.join("problem.md").exists() && directory.join("tests").is_dir()
        {
            found_paths.push(directory);
            continue;
        }
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let is_directory = entry.file_type().is_ok_and(|file_type| file_type.is_dir());
            if is_directory && SKIPPED_NAMES.iter().all(|name| entry.file_name() != *name) {
                pending_directories.push(entry.path());
            }
        }
    }
    found_paths
}

fn is_run(directory: &Path) -> bool {
    directory.join(".claims").is_dir()
        || RunSettings::is_saved_in(directory) && RunSettings::load_from(directory).is_ok()
}

/// Returns the directories that a sandbox must hide, given this batch's own canonical
/// `private_paths`. It searches `mounts`, and each visible tree in which the user evidently works.
pub fn list_hidden_paths(private_paths: &[PathBuf], mounts: &[PathBuf]) -> Vec<PathBuf> {
    let mut work_paths = private_paths.to_vec();
    work_paths.extend(std::env::current_dir());
    let mut hidden_paths = Vec::new();
    for root in list_visible_paths().iter().chain(mounts) {
        let Ok(real_root) = root.canonicalize() else { continue };
        if !mounts.contains(root) && !work_paths.iter().any(|path| path.starts_with(&real_root)) {
            continue;
        }
        let mut paths = find_tasks_and_runs(&real_root);
        paths.extend_from_slice(private_paths);
        // A run that starts later will probably be beside these.
        let mut candidate_parents: Vec<PathBuf> =
            paths.iter().filter_map(|path| Some(path.parent()?.into())).collect();

        candidate_parents.sort();
        candidate_parents.dedup();
        candidate_parents.retain(|parent| *parent != real_root && holds_only(parent, &paths));
        paths.extend(candidate_parents);
        // The history of a repository around them holds them too.
        let git_directories: Vec<PathBuf> =
            paths.iter().flat_map(|path| path.ancestors()).map(|it| it.join(".git")).collect();
        paths.extend(git_directories);
        paths.retain(|path| path.is_dir());
        hidden_paths.extend(
            paths.iter().filter_map(|path| Some(root.join(path.strip_prefix(&real_root).ok()?))),
        );
    }
    // Sorted, a directory precedes those in it, which it hides too.
    hidden_paths.sort();
    hidden_paths.dedup_by(|path, earlier_path| path.starts_with(earlier_path));
    hidden_paths
}

fn holds_only(directory: &Path, paths: &[PathBuf]) -> bool {
    directory.read_dir().into_iter().flatten().flatten().all(|entry| paths.contains(&entry.path()))
}
