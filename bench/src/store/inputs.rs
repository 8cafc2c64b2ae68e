//! `.inputs/`: what a run read at its start, kept so that its results can be traced to it.

use super::files::{get_file_name, list_directory, read_json, write_durably};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const INPUTS_DIRECTORY: &str = ".inputs";
pub const TEMPLATE_FILE: &str = "task-template.md";
const TASKS_FILE: &str = "tasks.json";

/// The checksum of each task in the data set, by id.
pub type TaskChecksums = BTreeMap<String, String>;

pub fn get_input_path(output_directory: &Path, name: &str) -> PathBuf {
    output_directory.join(INPUTS_DIRECTORY).join(name)
}

pub fn save_input(output_directory: &Path, name: &str, content: &str) -> Result<()> {
    fs::create_dir_all(output_directory.join(INPUTS_DIRECTORY))?;
    write_durably(&get_input_path(output_directory, name), content)
}

/// Copies the inputs of the run in `source_directory`, except for the task checksums.
pub fn copy_inputs(source_directory: &Path, output_directory: &Path) -> Result<()> {
    let inputs_directory = source_directory.join(INPUTS_DIRECTORY);
    if !inputs_directory.exists() {
        return Ok(());
    }
    fs::create_dir_all(output_directory.join(INPUTS_DIRECTORY))?;
    for path in list_directory(&inputs_directory)? {
        let name = get_file_name(&path);
        if name != TASKS_FILE {
            // This keeps the file's mode, which is 0600 for the example.
            fs::copy(&path, get_input_path(output_directory, &name))
                .with_context(|| format!("cannot copy {path:?}"))?;
        }
    }
    Ok(())
}

pub fn save_task_checksums(output_directory: &Path, checksums: &TaskChecksums) -> Result<()> {
    save_input(output_directory, TASKS_FILE, &serde_json::to_string_pretty(checksums)?)
}

/// Returns `None` for an output directory that has only the checksum of its whole data set.
pub fn load_task_checksums(output_directory: &Path) -> Result<Option<TaskChecksums>> {
    let path = get_input_path(output_directory, TASKS_FILE);
    path.exists().then(|| read_json(&path)).transpose()
}
