//! The patch: the difference between a task's starting tree and its final one.

use super::git::{GitFunction, call_git};
use super::handle::Workspace;
use anyhow::Result;
use bashloop::harness::secrets::Secrets;
use bashloop::output::find_bytes;
use bashloop::util::text::MAX_TEXT_BYTES;

#[derive(Default)]
pub struct Patch {
    /// Empty if `is_over_limit`.
    pub text: String,
    pub is_over_limit: bool,
    pub changed_paths: Vec<String>,
    /// New files that are left out.
    pub binary_paths: Vec<String>,
    pub large_paths: Vec<String>,
    /// Files without read permission, and special files.
    pub unreadable_paths: Vec<String>,
}

pub fn extract_patch(workspace: &Workspace) -> Result<Patch> {
    workspace.stop_jobs()?;
    let output = call_git(workspace, GitFunction::PrintPatch)?;
    let mut parts = output.splitn(3, |&byte| byte == 0);
    let mut patch = Patch {
        unreadable_paths: split_lines(parts.next().unwrap_or_default()),
        binary_paths: split_lines(parts.next().unwrap_or_default()),
        ..Patch::default()
    };
    if output.len() > MAX_TEXT_BYTES
        || !patch.read_staged(workspace, parts.next().unwrap_or_default())?
    {
        patch.large_paths = split_lines(&call_git(workspace, GitFunction::DropLargeFiles)?);
        let output = call_git(workspace, GitFunction::PrintStagedPatch)?;
        patch.is_over_limit = !patch.read_staged(workspace, &output)?;
    }
    Ok(patch)
}

impl Patch {
    /// Takes the output of `print_staged_patch`. Returns false if it is over the limit.
    fn read_staged(&mut self, workspace: &Workspace, output: &[u8]) -> Result<bool> {
        let mut parts = output.splitn(2, |&byte| byte == 0);
        self.changed_paths = split_lines(parts.next().unwrap_or_default());
        let mut sections = split_sections(parts.next().unwrap_or_default());
        if output.len() > MAX_TEXT_BYTES {
            return Ok(false);
        }
        // JSON cannot hold invalid UTF-8, nor a command's input a NUL, so such files go as binary hunks.
        let mut binary_patch = Vec::new();
        if !sections.iter().all(|section| is_text(section)) {
            binary_patch = call_git(workspace, GitFunction::PrintBinaryPatch)?;
        }
        if binary_patch.len() > MAX_TEXT_BYTES {
            return Ok(false);
        }
        for (section, binary_section) in sections.iter_mut().zip(split_sections(&binary_patch)) {
            if !is_text(section) {
                *section = binary_section;
            }
        }
        self.text = String::from_utf8(sections.concat())?;
        Ok(true)
    }

    /// Masks secrets that the patch brings into the tree, and returns whether there were any. A
    /// value that its other lines show was there already, and masking it would break the patch.
    pub fn mask_new_secrets(&mut self, secrets: &Secrets) -> bool {
        let is_added = |line: &str| line.starts_with('+') && !line.starts_with("+++ ");
        let old_text: String =
            self.text.split_inclusive('\n').filter(|line| !is_added(line)).collect();
        let new_secrets = secrets.exclude_values_in(&old_text);
        let masked_text = new_secrets.mask_text(&self.text);
        let has_secret = masked_text != self.text;
        self.text = masked_text;
        has_secret
    }
}

fn split_lines(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes).lines().map(|line| line.trim_prefix("./").into()).collect()
}

/// Splits `patch` into the section of each file.
fn split_sections(mut patch: &[u8]) -> Vec<&[u8]> {
    let mut sections = Vec::new();
    while !patch.is_empty() {
        let length = find_bytes(patch, b"\ndiff --git ").map_or(patch.len(), |index| index + 1);
        sections.extend(patch.split_off(..length));
    }
    sections
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| !text.contains('\0'))
}
