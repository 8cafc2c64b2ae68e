//! A second copy of a record that lies in the working directory, where the model's `git clean`,
//! `git stash -u` or `rm` can reach it. The record is restored from this copy.

use crate::util::checksum::compute_checksum;
use crate::util::system::{find_state_directory, generate_id};
use anyhow::{Context, Result, ensure};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct RecordBackup {
    /// Canonical.
    record_path: PathBuf,
    path: PathBuf,
    file: File,
}

/// Creates a file that only its owner can read. It never replaces a file, nor follows a link.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create_new(true).mode(0o600).open(path)
}

/// `record_path` is canonical.
fn get_backup_path(record_path: &Path) -> Result<PathBuf> {
    let name = compute_checksum(record_path.as_os_str().as_encoded_bytes());
    Ok(find_state_directory()?.join(format!("backups/{name}.jsonl")))
}

/// Restores a record that a command deleted just before its run was killed, if that happened.
pub fn restore_deleted_record(path: &Path) -> Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.with_file_name("");
    let path =
        directory.canonicalize().unwrap_or(directory).join(path.file_name().unwrap_or_default());
    if !path.exists()
        && let Ok(backup_path) = get_backup_path(&path)
        && backup_path.exists()
    {
        copy_to_new_file(&backup_path, &path)?;
    }
    Ok(())
}

fn copy_to_new_file(source: &Path, target: &Path) -> Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(target.with_file_name(""))?;
    let mut file =
        create_private_file(target).with_context(|| format!("cannot create {target:?}"))?;
    io::copy(&mut File::open(source)?, &mut file)?;
    Ok(file)
}

impl RecordBackup {
    pub fn create_for(record_path: &Path) -> Result<Self> {
        let record_path = record_path.canonicalize()?;
        let path = get_backup_path(&record_path)?;
        fs::remove_file(&path).ok();
        let file = copy_to_new_file(&record_path, &path)?;
        Ok(Self { record_path, path, file })
    }

    pub fn append_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    /// Returns whether the record's path still leads to `record_file`, and that is whole.
    pub fn is_record_intact(&self, record_file: &File) -> Result<bool> {
        let Ok(metadata) = self.record_path.symlink_metadata() else { return Ok(false) };
        Ok(metadata.ino() == record_file.metadata()?.ino()
            && metadata.len() == self.file.metadata()?.len())
    }

    /// Writes the record again, and returns it. Another file at its path is renamed, not replaced.
    pub fn restore_record(&self) -> Result<File> {
        let path = &self.record_path;
        // A command could otherwise send the write anywhere, by replacing a directory with a link.
        let is_redirected = path.ancestors().skip(1).any(Path::is_symlink);
        ensure!(!is_redirected, "a link replaced its directory; its copy is {:?}", self.path);
        if let Ok(metadata) = path.symlink_metadata() {
            let is_older_copy = metadata.is_file()
                && metadata.len() <= self.file.metadata()?.len()
                && fs::read(&self.path)?.starts_with(&fs::read(path)?);
            if is_older_copy {
                fs::remove_file(path)?;
            } else {
                fs::rename(path, path.with_added_extension(format!("{:.8}", generate_id())))?;
            }
        }
        copy_to_new_file(&self.path, path)
    }

    pub fn remove_copy(self) {
        fs::remove_file(self.path).ok();
    }
}
