//! Passes the repositories that `git.sh` made for a plain directory from the agent's workspace to
//! the grading copy, so that git hashes each file once for a task.

use super::handle::{Backend, LOCAL_CHECKOUT, STATE_DIRECTORY, Workspace};
use super::tree_copy::copy_tree;
use crate::dataset::task::Task;
use anyhow::Result;
use bashloop::harness::temp_directory::TempDirectory;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

/// A file's second copy has the same size and modification time, but another inode and change
/// time. With this configuration git accepts the first copy's index without reading the files.
const INDEX_CONFIGURATION: &str = "[core]\ncheckStat = minimal\ntrustCtime = false\n";

/// A worker grades the task that it has just run, so it needs only its latest entry.
#[derive(Default)]
pub struct RepositoryCache(Mutex<HashMap<ThreadId, CacheEntry>>);

struct CacheEntry {
    task_id: String,
    /// Laid out like a local workspace.
    root: TempDirectory,
}

impl RepositoryCache {
    /// Must be called before the agent starts, since it can write to both repositories.
    pub fn save_repositories(&self, task: &Task, workspace: &Workspace) -> Result<()> {
        let Backend::Local(workspace_root) = &workspace.backend else { return Ok(()) };
        let root = TempDirectory::create_unique()?;
        for path in list_repository_paths() {
            copy_tree(&workspace_root.path.join(&path), &root.path.join(&path))?;
        }
        let configuration_path = root.path.join(LOCAL_CHECKOUT).join(".git/config");
        let mut configuration_file = File::options().append(true).open(configuration_path)?;
        configuration_file.write_all(INDEX_CONFIGURATION.as_bytes())?;
        let entry = CacheEntry { task_id: task.id.clone(), root };
        // The variable delays the removal of its directory until the lock is released.
        let _replaced_entry = self.lock_entries().insert(thread::current().id(), entry);
        Ok(())
    }

    /// Moves the repositories of `task` into a fresh `workspace`. Returns false if none are saved.
    pub fn restore_repositories(&self, task: &Task, workspace: &Workspace) -> Result<bool> {
        let Backend::Local(workspace_root) = &workspace.backend else { return Ok(false) };
        let entry = self.lock_entries().remove(&thread::current().id());
        let Some(entry) = entry.filter(|entry| entry.task_id == task.id) else { return Ok(false) };
        for path in list_repository_paths() {
            fs::rename(entry.root.path.join(&path), workspace_root.path.join(&path))?;
        }
        Ok(true)
    }

    fn lock_entries(&self) -> MutexGuard<'_, HashMap<ThreadId, CacheEntry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the paths of the checkout's repository and of the store, in a local workspace.
fn list_repository_paths() -> [PathBuf; 2] {
    [Path::new(LOCAL_CHECKOUT).join(".git"), Path::new(STATE_DIRECTORY).join("store")]
}
