//! Writes the file of `--html` or `--csv`, and replaces no other kind of file.

use crate::store::files::{PRIVATE_MODE, replace_file};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write, stdout};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// An existing file may be replaced if it is empty, or has `prefix` or one of `extensions`.
pub struct OutputKind {
    pub description: &'static str,
    pub prefix: &'static str,
    pub extensions: &'static [&'static str],
}

pub fn is_stdout(path: &Path) -> bool {
    let get_identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let identity = get_identity(path);
    identity.is_some() && identity == get_identity(Path::new("/dev/stdout")) && path != "/dev/null"
}

/// Writes through a symbolic link, and into a FIFO or a device. A reader that closes the pipe
/// early is no error.
pub fn write_output(
    path: &Path,
    kind: &OutputKind,
    write: impl Fn(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let write_buffered = |target: &mut dyn Write| {
        let mut writer = BufWriter::new(target);
        write(&mut writer)?;
        Ok(writer.flush()?)
    };
    let written = if is_stdout(path) {
        write_buffered(&mut stdout())
    } else {
        write_file(path, kind, |file| write_buffered(file))
    };
    let is_broken_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match written {
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => Ok(()),
        _ => written
            .with_context(|| format!("cannot write {} to {}", kind.description, path.display())),
    }
}

fn write_file(
    path: &Path,
    kind: &OutputKind,
    write: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    if !path.is_file() {
        if path.symlink_metadata().is_err() {
            return replace_file(path, PRIVATE_MODE, write);
        }
        return write(
            &mut File::options().append(true).create(true).mode(PRIVATE_MODE).open(path)?,
        );
    }
    let path = path.canonicalize()?;
    let mut start = Vec::new();
    File::open(&path)?.take(kind.prefix.len() as u64).read_to_end(&mut start)?;
    let is_replaceable = start.is_empty()
        || start.eq_ignore_ascii_case(kind.prefix.as_bytes())
        || path.extension().is_some_and(|it| kind.extensions.iter().any(|other| it == *other));
    ensure!(is_replaceable, "the file exists and is not {}; give another name", kind.description);
    replace_file(&path, PRIVATE_MODE, write)
}
