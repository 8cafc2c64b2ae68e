//! Private temporary directories.

use crate::util::system::generate_id;
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

const NAME_PREFIX: &str = "bashloop-";
/// Locked for as long as the directory is in use.
const LOCK_FILE: &str = ".bashloop-lock";

/// A directory with mode 0700 that is removed when this value is dropped.
pub struct TempDirectory {
    pub path: PathBuf,
    _lock: File,
}

impl TempDirectory {
    pub fn create_unique() -> Result<Self> {
        Self::create_named(&generate_id())
    }

    /// The same `name` gives the same path. What a killed process left there is removed first.
    pub fn create_named(name: &str) -> Result<Self> {
        let path = std::env::temp_dir().join(format!("{NAME_PREFIX}{name}"));
        remove_tree(&path).ok();
        Self::create_at(&path).with_context(|| format!("cannot create {path:?}"))
    }

    fn create_at(path: &Path) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(path)?;
        // The file gets its name only once it is locked, or another process could take it for stale.
        let unnamed_path = path.join(generate_id());
        let lock = File::create(&unnamed_path)?;
        lock.lock()?;
        fs::rename(unnamed_path, path.join(LOCK_FILE))?;
        Ok(Self { path: path.canonicalize()?, _lock: lock })
    }
}

/// Removes the temporary directories of processes that were killed.
pub fn remove_stale_directories() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let lock_path = entry.path().join(LOCK_FILE);
        if entry.file_name().to_string_lossy().starts_with(NAME_PREFIX)
            && entry.file_type().is_ok_and(|file_type| file_type.is_dir())
            && lock_path.is_file()
            && let Ok(lock) = File::open(lock_path)
            && lock.try_lock().is_ok()
        {
            // Renaming frees the name at once, for a process that creates it again meanwhile.
            let path = entry.path().with_file_name(format!("{NAME_PREFIX}{}", generate_id()));
            fs::rename(entry.path(), &path).and_then(|()| remove_tree(&path)).ok();
        }
    }
}

impl Drop for TempDirectory {
    fn drop(&mut self) {
        remove_tree(&self.path).ok();
    }
}

/// Removes a tree even if a command left read-only directories in it, as Go's module cache does.
fn remove_tree(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path).or_else(|_| {
        make_directories_writable(path)?;
        fs::remove_dir_all(path)
    })
}

fn make_directories_writable(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(path)? {
            make_directories_writable(&entry?.path())?;
        }
    }
    Ok(())
}
