//! `--redo-existing`. A new attempt is made in a subdirectory of the trial, and replaces the old
//! files only once it has finished. Each step here survives a kill.

use super::files::{get_file_name, list_directory};
use super::trial::{RECORD_FILE, RESULT_FILE, TEST_OUTPUT_FILE, Trial};
use anyhow::Result;
use bashloop::util::system::generate_id;
use std::fs;
use std::path::{Path, PathBuf};

/// Holds the new attempt. Until it is gone, every batch goes on with that attempt.
const PENDING_DIRECTORY: &str = ".redo";
/// The same directory, once its files have begun to replace the old ones.
const REPLACING_DIRECTORY: &str = ".replacing";

/// Keeps the records of replaced attempts, which were paid for.
const REPLACED_DIRECTORY: &str = "replaced";

/// Returns the records of a trial's pending attempt and of its replaced ones.
pub fn list_other_records(trial_directory: &Path) -> Vec<PathBuf> {
    let mut paths = list_directory(&trial_directory.join(REPLACED_DIRECTORY)).unwrap_or_default();
    let pending_directory = trial_directory.join(PENDING_DIRECTORY);
    if pending_directory.exists() {
        paths.extend(list_other_records(&pending_directory));
        paths.extend(Some(pending_directory.join(RECORD_FILE)).filter(|it| it.exists()));
    }
    paths
}

pub fn request_redo(trial_directory: &Path) -> Result<()> {
    if [RESULT_FILE, RECORD_FILE].iter().any(|name| trial_directory.join(name).exists()) {
        fs::create_dir_all(trial_directory.join(PENDING_DIRECTORY))?;
    }
    Ok(())
}

/// Returns the new attempt of `trial`, if one was requested.
pub fn load_pending_attempt(trial: &Trial) -> Result<Option<Trial>> {
    let directory = trial.directory.join(PENDING_DIRECTORY);
    directory.exists().then(|| Trial::load_directory(&trial.id, directory)).transpose()
}

/// Replaces the files of `trial` with those of its finished new attempt.
pub fn replace_with_attempt(trial: &mut Trial, attempt: Trial) -> Result<()> {
    fs::rename(attempt.directory, trial.directory.join(REPLACING_DIRECTORY))?;
    finish_replacement(&trial.directory)?;
    trial.result = attempt.result;
    Ok(())
}

/// Moves the trial's record, if it has one, among those of its replaced attempts.
pub fn retire_record(trial_directory: &Path) -> Result<()> {
    let record_path = trial_directory.join(RECORD_FILE);
    if record_path.exists() { retire_file(&record_path, trial_directory) } else { Ok(()) }
}

fn retire_file(record_path: &Path, trial_directory: &Path) -> Result<()> {
    let replaced_directory = trial_directory.join(REPLACED_DIRECTORY);
    fs::create_dir_all(&replaced_directory)?;
    Ok(fs::rename(record_path, replaced_directory.join(format!("{}.jsonl", generate_id())))?)
}

/// Does nothing unless a replacement has begun.
pub fn finish_replacement(trial_directory: &Path) -> Result<()> {
    let source_directory = trial_directory.join(REPLACING_DIRECTORY);
    if !source_directory.exists() {
        return Ok(());
    }
    // The old result goes first and the new one comes last, so no result is beside another's patch.
    let new_result = source_directory.join(RESULT_FILE);
    if new_result.exists() {
        for name in [RESULT_FILE, TEST_OUTPUT_FILE] {
            fs::remove_file(trial_directory.join(name)).ok();
        }
        if source_directory.join(RECORD_FILE).exists() {
            retire_record(trial_directory)?;
        }
        let replaced_directory = source_directory.join(REPLACED_DIRECTORY);
        for path in list_directory(&replaced_directory).unwrap_or_default() {
            retire_file(&path, trial_directory)?;
        }
        let paths = list_directory(&source_directory)?;
        for path in paths.iter().filter(|path| ![&new_result, &replaced_directory].contains(path)) {
            fs::rename(path, trial_directory.join(get_file_name(path)))?;
        }
        fs::rename(new_result, trial_directory.join(RESULT_FILE))?;
    }
    Ok(fs::remove_dir_all(source_directory)?)
}
