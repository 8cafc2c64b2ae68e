//! Copies a directory tree on this machine.

use crate::process::run_program;
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder, File, FileTimes, FileType, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;
use std::process::Command;

const PERMISSION_BITS: u32 = 0o777;
const OWNER_WRITE_BIT: u32 = 0o200;

/// Copies the content of `source` into `target`, which may exist. Symbolic links stay links, and
/// the owner may write to each copy. Modification times are kept, so that build outputs in
/// `source` are older than any later edit.
pub fn copy_tree(source: &Path, target: &Path) -> Result<()> {
    // Another thread's child holds our descriptors from its fork to its exec, and executing a file
    // that is still open for writing fails with ETXTBSY. Such a child holds this pipe for as long.
    let (mut reader, writer) = io::pipe()?;
    copy_directory(source, target)?;
    drop(writer);
    reader.read_to_end(&mut Vec::new())?;
    Ok(())
}

fn copy_directory(source: &Path, target: &Path) -> Result<()> {
    let describe_failure = || format!("cannot read {source:?}");
    let metadata = source.metadata().with_context(describe_failure)?;
    DirBuilder::new()
        .recursive(true)
        .mode(compute_mode(&metadata))
        .create(target)
        .with_context(|| format!("cannot create {target:?}"))?;
    for entry in source.read_dir().with_context(describe_failure)? {
        let entry = entry?;
        let entry_source = entry.path();
        let entry_target = target.join(entry.file_name());
        match entry.file_type()? {
            file_type if file_type.is_dir() => copy_directory(&entry_source, &entry_target)?,
            file_type => copy_file(&entry_source, &entry_target, file_type)
                .with_context(|| format!("cannot copy {entry_source:?}"))?,
        }
    }
    Ok(fs::set_times(target, extract_times(&metadata)?)?)
}

fn copy_file(source: &Path, target: &Path, file_type: FileType) -> Result<()> {
    if file_type.is_file() {
        let mut reader = File::open(source)?;
        let metadata = reader.metadata()?;
        let mode = compute_mode(&metadata);
        let mut writer =
            File::options().write(true).create(true).truncate(true).mode(mode).open(target)?;
        io::copy(&mut reader, &mut writer)?;
        writer.set_times(extract_times(&metadata)?)?;
    } else if file_type.is_symlink() {
        fs::remove_file(target).ok();
        symlink(source.read_link()?, target)?;
        fs::set_times_nofollow(target, extract_times(&source.symlink_metadata()?)?)?;
    } else {
        // The standard library cannot create a special file, such as a FIFO.
        run_program(Command::new("cp").arg("-RP").arg(source).arg(target))?;
    }
    Ok(())
}

fn compute_mode(metadata: &Metadata) -> u32 {
    metadata.mode() & PERMISSION_BITS | OWNER_WRITE_BIT
}

fn extract_times(metadata: &Metadata) -> io::Result<FileTimes> {
    Ok(FileTimes::new().set_accessed(metadata.accessed()?).set_modified(metadata.modified()?))
}
