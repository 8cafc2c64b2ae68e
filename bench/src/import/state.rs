//! `TASKS/.import/`: a record and a log for each commit that was tested, so that an import can
//! continue after a kill. A task is built there, and moved into `TASKS` once it is complete.

use super::outcome::Rejection;
use crate::store::files::{read_json, write_atomically, write_json};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct CommitRecord {
    /// Of the settings that gave this result.
    pub settings_checksum: String,
    /// `None` if a task was written.
    pub rejection: Option<Rejection>,
}

pub struct ImportState {
    /// The canonical path of `TASKS`.
    pub output_directory: PathBuf,
    pub state_directory: PathBuf,
    pub drafts_directory: PathBuf,
    _lock: File,
}

impl ImportState {
    /// Locks `output_directory` against other imports, and removes the drafts that a kill left.
    pub fn open_in(output_directory: &Path) -> Result<Self> {
        let state_directory = output_directory.join(".import");
        fs::create_dir_all(&state_directory)
            .with_context(|| format!("cannot create {output_directory:?}"))?;
        let lock_path = state_directory.join("lock");
        let lock =
            File::create(&lock_path).with_context(|| format!("cannot write {lock_path:?}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another import is already writing to {output_directory:?}")
            }
            result => result.with_context(|| format!("cannot lock {lock_path:?}"))?,
        }
        let drafts_directory = state_directory.canonicalize()?.join("drafts");
        if drafts_directory.exists() {
            fs::remove_dir_all(&drafts_directory)
                .with_context(|| format!("cannot remove {drafts_directory:?}"))?;
        }
        fs::create_dir(&drafts_directory)?;
        let output_directory = output_directory.canonicalize()?;
        Ok(Self { output_directory, state_directory, drafts_directory, _lock: lock })
    }

    /// Returns the directory of a task that exists, or that the user has set aside as `_ID`.
    pub fn find_task(&self, task_id: &str) -> Option<PathBuf> {
        let paths =
            ["", "_"].map(|prefix| self.output_directory.join(format!("{prefix}{task_id}")));
        paths.into_iter().find(|path| path.symlink_metadata().is_ok())
    }

    /// A damaged record counts as none, so its commit is tested again.
    pub fn load_record(&self, task_id: &str) -> Option<CommitRecord> {
        read_json(&self.get_record_path(task_id)).ok()
    }

    pub fn save_record(&self, task_id: &str, record: &CommitRecord, log: &str) -> Result<()> {
        let log_path = self.get_log_path(task_id);
        if log.is_empty() {
            fs::remove_file(log_path).ok();
        } else {
            write_atomically(&log_path, log)?;
        }
        write_json(&self.get_record_path(task_id), record)
    }

    pub fn get_log_path(&self, task_id: &str) -> PathBuf {
        self.state_directory.join(format!("{task_id}.txt"))
    }

    fn get_record_path(&self, task_id: &str) -> PathBuf {
        self.state_directory.join(format!("{task_id}.json"))
    }
}
