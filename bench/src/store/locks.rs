//! Keeps two batches off the same task, while the shards of a run may share an output directory.
//! The locks are file locks, so the kernel releases them when a batch dies.

use super::files::list_directory;
use anyhow::{Context, Result, bail};
use bashloop::util::system::generate_id;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// Holds a locked file for each running batch, which lists the ids of its tasks.
const TASK_LOCKS_DIRECTORY: &str = ".claims";

/// Waits for exclusive access to the files that batches share. It lasts until the file is dropped.
pub fn lock_directory(output_directory: &Path) -> Result<File> {
    fs::create_dir_all(output_directory.join(TASK_LOCKS_DIRECTORY))
        .with_context(|| format!("cannot create {output_directory:?}"))?;
    let file = File::options().append(true).create(true).open(output_directory.join(".lock"))?;
    file.lock().with_context(|| format!("cannot lock {output_directory:?}"))?;
    Ok(file)
}

/// Locks tasks until the file is dropped. Fails if another batch holds one of them.
pub fn lock_tasks<'a>(output_directory: &Path, ids: impl Iterator<Item = &'a str>) -> Result<File> {
    let _directory_lock = lock_directory(output_directory)?;
    let ids: HashSet<&str> = ids.collect();
    let locks_directory = output_directory.join(TASK_LOCKS_DIRECTORY);
    for path in list_directory(&locks_directory)? {
        let is_stale = File::options().append(true).open(&path)?.try_lock().is_ok();
        if is_stale {
            fs::remove_file(path)?;
        } else if let Some(id) = fs::read_to_string(path)?.lines().find(|id| ids.contains(id)) {
            bail!("another batch is already working on {id} in {output_directory:?}");
        }
    }
    let mut file = File::create_new(locks_directory.join(generate_id()))?;
    file.lock()?;
    let lines: String = ids.iter().map(|id| format!("{id}\n")).collect();
    file.write_all(lines.as_bytes())?;
    Ok(file)
}

/// The caller must hold a lock from [`lock_tasks`], which is not counted.
pub fn is_another_batch_running(output_directory: &Path) -> Result<bool> {
    Ok(list_directory(&output_directory.join(TASK_LOCKS_DIRECTORY))?.len() > 1)
}
