//! Keeps an output directory to one set of settings and tasks, so that its figures describe one
//! experiment.

use crate::dataset::load::Dataset;
use crate::store::inputs::{TaskChecksums, load_task_checksums, save_task_checksums};
use crate::store::locks::{is_another_batch_running, lock_directory};
use crate::store::predictions::PREDICTIONS_FILE;
use crate::store::settings::{RunSettings, is_location_setting};
use crate::store::trial::{Trial, load_all_trials};
use anyhow::{Result, bail, ensure};
use std::path::Path;

/// These may change during a run. The tasks are checked one by one.
const MUTABLE_SETTINGS: &[&str] = &["version", "name", "dataset_checksum", "task_count"];
/// An older `run.json` lacks these, which does not make them differ.
const OPTIONAL_SETTINGS: &[&str] = &["engine_args", "environments"];

/// Saves `settings` and the tasks' checksums, unless that would mix two experiments.
pub fn check_and_save_settings(
    output_directory: &Path,
    settings: &RunSettings,
    dataset: &Dataset,
) -> Result<()> {
    let _directory_lock = lock_directory(output_directory)?;
    let checksums = dataset.list_task_checksums();
    if RunSettings::is_saved_in(output_directory) {
        let trials = load_all_trials(output_directory)?;
        let saved_checksums = load_task_checksums(output_directory)?;
        let is_shared = is_another_batch_running(output_directory)?;
        // Until the model has replied, nothing can be lost, and a mistake can be corrected.
        if is_shared || trials.iter().any(Trial::has_work) {
            check_settings(output_directory, settings, saved_checksums.is_none())?;
        }
        if let Some(saved_checksums) = &saved_checksums {
            check_tasks(&trials, saved_checksums, &checksums, is_shared)?;
        }
        for trial in trials.iter().filter(|trial| !checksums.contains_key(&trial.id)) {
            let Trial { directory, id, .. } = trial;
            let was_planned = saved_checksums.as_ref().is_none_or(|saved| saved.contains_key(id));
            ensure!(
                was_planned && !trial.has_work(),
                "{directory:?} belongs to none of the tasks; move it out of the output directory"
            );
            std::fs::remove_dir_all(directory)?;
        }
    } else {
        let is_foreign = output_directory.join(PREDICTIONS_FILE).exists();
        ensure!(!is_foreign, "{output_directory:?} holds another program's run");
        for path in checksums.keys().map(|id| output_directory.join(id)) {
            ensure!(!path.exists(), "{path:?} exists and is not from a run; give another -o");
        }
    }
    settings.save_in(output_directory)?;
    save_task_checksums(output_directory, &checksums)
}

/// `checks_dataset` is for a directory that has no checksums of single tasks.
fn check_settings(
    output_directory: &Path,
    settings: &RunSettings,
    checks_dataset: bool,
) -> Result<()> {
    let saved_fields = RunSettings::load_from(output_directory)?.to_fields();
    for (key, value) in settings.to_fields() {
        let saved_value = &saved_fields[&key];
        let is_mutable = MUTABLE_SETTINGS.contains(&key.as_str())
            && !(checks_dataset && key == "dataset_checksum");
        let is_unknown = OPTIONAL_SETTINGS.contains(&key.as_str()) && saved_value.is_null();
        if *saved_value != value && !is_mutable && !is_unknown && !is_location_setting(&key) {
            bail!(
                "{output_directory:?} has {key} {saved_value}, not {value}; give another -o, or the same settings"
            );
        }
    }
    Ok(())
}

fn check_tasks(
    trials: &[Trial],
    saved: &TaskChecksums,
    current: &TaskChecksums,
    is_shared: bool,
) -> Result<()> {
    for trial in trials {
        let id = &trial.id;
        if saved.get(id) != current.get(id) && (is_shared || trial.has_work()) {
            ensure!(
                current.contains_key(id),
                "the run has worked on the task {id}, which is missing now"
            );
            bail!(
                "the task {id} has changed since the run worked on it; undo that, give another -o, or \
                accept corrected tests with: grade DIR TASKS"
            );
        }
    }
    Ok(())
}
