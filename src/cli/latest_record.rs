//! Remembers the latest record of each working directory, for `--continue`.

use crate::util::checksum::compute_checksum;
use crate::util::system::{find_state_directory, generate_id};
use anyhow::{Context, Result};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Returns the path of the symbolic link to that record.
fn get_link_path(working_directory: &Path) -> Result<PathBuf> {
    let name = compute_checksum(working_directory.as_os_str().as_encoded_bytes());
    Ok(find_state_directory()?.join("latest").join(name))
}

pub fn save_latest_record(working_directory: &Path, record_path: &Path) -> Result<()> {
    let link_path = get_link_path(working_directory)?;
    fs::create_dir_all(link_path.with_file_name(""))?;
    let temporary_path = link_path.with_extension(generate_id());
    symlink(record_path.canonicalize()?, &temporary_path)?;
    Ok(fs::rename(temporary_path, link_path)?)
}

pub fn find_latest_record(working_directory: &Path) -> Result<PathBuf> {
    let record_path = get_link_path(working_directory)?.read_link().ok();
    record_path.with_context(|| {
        format!("no run was made in {working_directory:?}; --resume takes a record")
    })
}
