//! `preds.json`: the patches of a repeat, in the form that SWE-bench's grader reads.

use super::files::write_json;
use super::locks::lock_directory;
use super::trial::{list_repeat_directories, load_trials};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

pub const PREDICTIONS_FILE: &str = "preds.json";

#[derive(Serialize)]
pub struct Prediction<'a> {
    pub instance_id: String,
    pub model_name_or_path: &'a str,
    pub model_patch: String,
}

/// Rebuilds each repeat's file. A trial that met an error has no prediction.
pub fn write_predictions(output_directory: &Path, model_name: &str) -> Result<()> {
    let _directory_lock = lock_directory(output_directory)?;
    for repeat_directory in list_repeat_directories(output_directory) {
        let mut predictions = BTreeMap::new();
        for trial in load_trials(&repeat_directory)? {
            if trial.is_finished() {
                let prediction = Prediction {
                    instance_id: trial.id.clone(),
                    model_name_or_path: model_name,
                    model_patch: trial.read_patch()?,
                };
                predictions.insert(trial.id, prediction);
            }
        }
        write_json(&repeat_directory.join(PREDICTIONS_FILE), &predictions)?;
    }
    Ok(())
}
