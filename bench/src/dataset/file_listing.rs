//! Checksums of the files in a task directory.

use crate::store::files::list_directory;
use anyhow::{Context, Result, ensure};
use bashloop::util::checksum::compute_checksum;
use bashloop::util::text::quote_path;
use std::path::{Path, PathBuf};

/// If one of these is a symbolic link, what counts is its target's content.
const TASK_FILES: &[&str] = &["problem.md", "repo", "task.json", "solution.patch"];
const MAX_DEPTH: usize = 200;

pub fn compute_tests_checksum(task_directory: &Path) -> Result<String> {
    let mut listing = FileListing::default();
    listing.add_path(task_directory, &task_directory.join("tests"), false, 0)?;
    Ok(listing.compute_checksum())
}

/// Paths and the checksums of their contents, concatenated. Caches come and go, and do not count.
#[derive(Default)]
pub struct FileListing {
    pub regular_files: String,
    /// What is reached through symbolic links, and the links in `repo/`, which are copied as links.
    linked_files: String,
    pub link_paths: Vec<PathBuf>,
}

impl FileListing {
    pub fn read_from(directory: &Path) -> Result<Self> {
        let mut listing = Self::default();
        for path in list_directory(directory)? {
            listing.add_path(directory, &path, false, 0)?;
        }
        Ok(listing)
    }

    pub fn compute_checksum(&self) -> String {
        compute_checksum([self.regular_files.as_str(), &self.linked_files].concat())
    }

    fn add_path(
        &mut self,
        root: &Path,
        path: &Path,
        mut is_linked: bool,
        depth: usize,
    ) -> Result<()> {
        ensure!(depth < MAX_DEPTH, "{path:?} is nested too deeply, or is in a cycle of links");
        let relative_path = path.strip_prefix(root)?;
        if let Ok(target) = path.read_link() {
            let is_followed = relative_path.starts_with("tests")
                || TASK_FILES.iter().any(|name| relative_path == *name);
            if !is_followed {
                self.linked_files += &format!("{relative_path:?}{target:?}");
                return Ok(());
            }
            self.link_paths.push(path.into());
            is_linked = true;
        }
        let metadata = path.metadata().with_context(|| format!("cannot read {path:?}"))?;
        if metadata.is_file() {
            let content = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
            let description =
                if is_linked { &mut self.linked_files } else { &mut self.regular_files };
            *description += &quote_path(relative_path);
            *description += &compute_checksum(content);
        } else if metadata.is_dir() && !path.ends_with(".git") && !path.ends_with("__pycache__") {
            for child in list_directory(path)? {
                self.add_path(root, &child, is_linked, depth + 1)?;
            }
        }
        Ok(())
    }
}
