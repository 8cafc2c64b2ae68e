//! Writes the files of a commit's task directory, except `problem.md`.

use super::arguments::{ConfigArguments, ImportArguments};
use super::candidates::{Candidate, Change};
use super::outcome::Rejection;
use super::repository::{Index, Repository};
use super::test_script::{FILES_DIRECTORY, build_test_script};
use crate::store::files::{write_atomically, write_json};
use anyhow::Result;
use bashloop::util::text::MAX_TEXT_BYTES;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// `task.json`.
#[derive(Serialize)]
pub struct ImportedConfig<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_timeout: Option<usize>,
}

impl<'a> From<&'a ConfigArguments> for ImportedConfig<'a> {
    fn from(arguments: &'a ConfigArguments) -> Self {
        let variables = arguments.variables.iter();
        Self {
            image: arguments.image.as_deref(),
            setup: arguments.setup_command.as_deref(),
            env: variables.map(|it| (it.name.as_str(), it.value.as_str())).collect(),
            test_timeout: arguments.test_timeout_seconds,
        }
    }
}

pub fn get_test_files_directory(task_directory: &Path) -> PathBuf {
    task_directory.join("tests").join(FILES_DIRECTORY)
}

/// Returns a reason if the commit cannot be a task, which leaves `directory` incomplete.
pub fn write_task_files(
    repository: &Repository,
    candidate: &Candidate,
    arguments: &ImportArguments,
    directory: &Path,
) -> Result<Option<Rejection>> {
    let files_directory = get_test_files_directory(directory);
    export_changes(repository, &candidate.test_changes, &files_directory)?;
    let script = build_test_script(candidate, &arguments.test_command, &files_directory)?;
    let Some(script) = script else { return Ok(Some(Rejection::NoTestToRun)) };
    let solution = build_solution(repository, candidate)?;
    if solution.len() > MAX_TEXT_BYTES {
        return Ok(Some(Rejection::SolutionTooLarge));
    }
    write_atomically(&directory.join("tests/test.sh"), script)?;
    write_atomically(&directory.join("solution.patch"), solution)?;
    write_json(&directory.join("task.json"), &ImportedConfig::from(&arguments.config))?;
    repository.export_tree(&candidate.commit.parent_hash, &directory.join("repo"))?;
    Ok(None)
}

/// Writes the new version of each changed file under `target`.
pub fn export_changes(repository: &Repository, changes: &[Change], target: &Path) -> Result<()> {
    let index = repository.create_index()?;
    stage_changes(&index, changes)?;
    index.export_files(target)
}

/// Returns the commit's diff without its tests.
fn build_solution(repository: &Repository, candidate: &Candidate) -> Result<Vec<u8>> {
    let parent_hash = &candidate.commit.parent_hash;
    let index = repository.create_index()?;
    index.run_git(&["read-tree", parent_hash], b"")?;
    stage_changes(&index, &candidate.solution_changes)?;
    index.run_git(&["diff-index", "--cached", "--patch", "--binary", "-M100%", parent_hash], b"")
}

fn stage_changes(index: &Index, changes: &[Change]) -> Result<()> {
    let entries: Vec<u8> = changes.iter().flat_map(Change::encode_entry).collect();
    index.run_git(&["update-index", "-z", "--index-info"], &entries).map(drop)
}
