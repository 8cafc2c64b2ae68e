//! Reading and atomically writing files, with errors that name the path.

use anyhow::{Context, Result};
use bashloop::util::system::generate_id;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub const PRIVATE_MODE: u32 = 0o600;

/// Returns the paths in `directory`, sorted.
pub fn list_directory(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths: std::io::Result<Vec<PathBuf>> = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths = paths.with_context(|| format!("cannot read {directory:?}"))?;
    paths.sort();
    Ok(paths)
}

/// Returns the one of the canonical `directories` that is or contains `path`, which need not exist.
pub fn find_enclosing_directory(path: &Path, directories: &[&Path]) -> Result<Option<PathBuf>> {
    let path = std::path::absolute(path)?;
    let mut ancestors = path.ancestors().flat_map(Path::canonicalize);
    Ok(ancestors.find(|ancestor| directories.contains(&ancestor.as_path())))
}

pub fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&bytes).with_context(|| format!("{} is not valid", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, serde_json::to_string_pretty(value)? + "\n")
}

/// Replaces `path` in one step, so that a kill cannot leave it partly written.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace_file(path, 0o666, |file| Ok(file.write_all(content.as_ref())?))
}

/// The same, for a copy of what a record holds: it gets the record's mode.
pub fn write_privately(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace_file(path, PRIVATE_MODE, |file| Ok(file.write_all(content.as_ref())?))
}

/// The same as [`write_atomically`], for a file that other files rely on: it also survives a power cut.
pub fn write_durably(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace_file(path, 0o666, |file| {
        file.write_all(content.as_ref())?;
        Ok(file.sync_data()?)
    })
}

/// `path` stays as it is unless `write` succeeds. The umask applies to `mode`.
pub fn replace_file(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let temporary_path = path.with_file_name(format!(".draft-{}", generate_id()));
    let write_and_rename = || {
        write(&mut File::options().write(true).create_new(true).mode(mode).open(&temporary_path)?)?;
        anyhow::Ok(fs::rename(&temporary_path, path)?)
    };
    write_and_rename()
        .inspect_err(|_| drop(fs::remove_file(&temporary_path)))
        .with_context(|| format!("cannot write {}", path.display()))
}
