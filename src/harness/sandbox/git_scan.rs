//! Finds everything in a tree from which git could read a configuration or hooks.

use crate::util::text::read_text_file;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Default, PartialEq)]
pub struct GitScan {
    /// Whatever their names: git goes by the entries that a directory has.
    pub git_directories: BTreeSet<PathBuf>,
    /// Files and symbolic links named `.git`, which point to a git directory.
    pub git_links: BTreeSet<PathBuf>,
}

impl GitScan {
    pub fn subtract(&self, other: &Self) -> Self {
        Self {
            git_directories: &self.git_directories - &other.git_directories,
            git_links: &self.git_links - &other.git_links,
        }
    }
}

/// It follows no symbolic link.
pub fn scan_trees(roots: &[PathBuf]) -> GitScan {
    let mut scan = GitScan::default();
    let mut pending_directories = roots.to_vec();
    while let Some(directory) = pending_directories.pop() {
        let mut has_head = false;
        for entry in read_directory(&directory) {
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                pending_directories.push(entry.path());
            } else if name == ".git" {
                scan.git_links.insert(entry.path());
            }
            has_head |= name == "HEAD";
        }
        if has_head {
            // A git directory may borrow its objects, configuration and hooks from one with no HEAD.
            let common_directory =
                read_pointer_file(&directory.join("commondir")).map(|path| directory.join(path));
            if let Some(Ok(path)) = common_directory.map(|path| path.canonicalize()) {
                scan.git_directories.extend(
                    Some(path).filter(|path| roots.iter().any(|root| path.starts_with(root))),
                );
                scan.git_directories.insert(directory);
            } else if directory.join("objects").exists() && directory.join("refs").exists() {
                scan.git_directories.insert(directory);
            }
        }
    }
    scan
}

/// A directory that can be entered but not listed would hide a repository, so it is made listable.
fn read_directory(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let entries = fs::read_dir(directory).or_else(|error| {
        let mode = directory.symlink_metadata()?.permissions().mode();
        if mode & 0o500 != 0o100 {
            return Err(error);
        }
        fs::set_permissions(directory, Permissions::from_mode(mode | 0o400))?;
        fs::read_dir(directory)
    });
    entries.into_iter().flatten().flatten()
}

/// Returns the git directory to which a `.git` file or symbolic link points.
pub fn resolve_git_link(link: &Path) -> Option<PathBuf> {
    if !link.is_file() {
        return link.canonicalize().ok();
    }
    let text = read_pointer_file(link)?;
    link.with_file_name(text.strip_prefix("gitdir: ")?).canonicalize().ok()
}

/// Reads a file that holds a path. Anything but a regular file, such as a FIFO, could block.
pub fn read_pointer_file(path: &Path) -> Option<String> {
    path.is_file().then(|| read_text_file(path).ok())?
}
