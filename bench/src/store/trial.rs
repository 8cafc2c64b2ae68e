//! The directory of one trial: one attempt at one task.

use super::files::{get_file_name, list_directory, write_json};
use super::result::{TrialResult, TrialStatus};
use crate::console::print_line;
use anyhow::{Context, Result, ensure};
use bashloop::harness::entry::Entry;
use bashloop::harness::record::read_entries;
use bashloop::message::Message;
use bashloop::util::checksum::compute_checksum;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub const PROBLEM_FILE: &str = "problem.md";
pub const RECORD_FILE: &str = "record.jsonl";
pub const LOG_FILE: &str = "log.txt";
pub const PATCH_FILE: &str = "patch.diff";
/// For a task with a setup: a patch that creates the starting versions of the changed files.
pub const PREIMAGE_FILE: &str = "preimage.diff";
pub const RESULT_FILE: &str = "result.json";
pub const TEST_OUTPUT_FILE: &str = "test.txt";

/// Its directory exists from the moment that a batch plans it.
#[derive(Clone, Default)]
pub struct Trial {
    pub id: String,
    pub directory: PathBuf,
    /// `None` until the trial has run.
    pub result: Option<TrialResult>,
}

/// Only the first two are verdicts.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Resolved,
    Unresolved,
    Ungraded,
    Error,
    NotRun,
}

impl Trial {
    /// A trial whose files are damaged, as by a power cut, counts as not run. Its record restores it.
    pub fn load_directory(id: &str, directory: PathBuf) -> Result<Self> {
        let mut trial = Self { id: id.into(), directory, result: None };
        let result_path = trial.directory.join(RESULT_FILE);
        if result_path.exists() {
            let bytes =
                fs::read(&result_path).with_context(|| format!("cannot read {result_path:?}"))?;
            match trial.parse_result(&bytes) {
                Ok(result) => trial.result = Some(result),
                Err(error) => {
                    print_line(&format!("{} counts as not run: {error:#}", result_path.display()))
                }
            }
        }
        Ok(trial)
    }

    fn parse_result(&self, bytes: &[u8]) -> Result<TrialResult> {
        let mut result: TrialResult = serde_json::from_slice(bytes)?;
        if result.exit_status != TrialStatus::Error {
            let patch = self.read_patch()?;
            ensure!(!patch.contains('\0'), "its patch holds NUL bytes");
            // A verdict holds only for the patch that was graded.
            if result.graded_patch != Some(compute_checksum(patch)) {
                result.resolved = None;
            }
        }
        Ok(result)
    }

    /// Returns whether an agent has finished it, or the model has replied in it.
    pub fn has_work(&self) -> bool {
        self.is_finished()
            || read_entries(&self.directory.join(RECORD_FILE)).is_ok_and(|it| has_reply(&it))
    }

    pub fn get_outcome(&self) -> Outcome {
        let Some(result) = &self.result else { return Outcome::NotRun };
        match result.resolved {
            _ if result.exit_status == TrialStatus::Error => Outcome::Error,
            Some(true) => Outcome::Resolved,
            Some(false) => Outcome::Unresolved,
            None => Outcome::Ungraded,
        }
    }

    /// Returns whether the agent has ended and left a patch.
    pub fn is_finished(&self) -> bool {
        !matches!(self.get_outcome(), Outcome::NotRun | Outcome::Error)
    }

    pub fn has_verdict(&self) -> bool {
        matches!(self.get_outcome(), Outcome::Resolved | Outcome::Unresolved)
    }

    pub fn get_finished_result(&self) -> Option<&TrialResult> {
        self.result.as_ref().filter(|_| self.is_finished())
    }

    pub fn read_patch(&self) -> Result<String> {
        let path = self.directory.join(PATCH_FILE);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn save_result(&mut self, result: TrialResult) -> Result<()> {
        write_json(&self.directory.join(RESULT_FILE), &result)?;
        self.result = Some(result);
        Ok(())
    }
}

pub fn has_reply(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| matches!(entry, Entry::Message(Message::Assistant(_))))
}

/// Returns the directory of a repeat's trials and its `preds.json`. The first repeat is number 1.
pub fn get_repeat_directory(output_directory: &Path, repeat_number: usize) -> PathBuf {
    match repeat_number {
        1 => output_directory.into(),
        _ => output_directory.join(format!("repeats/{repeat_number}")),
    }
}

pub fn list_repeat_directories(output_directory: &Path) -> Vec<PathBuf> {
    let directories = (1..).map(|number| get_repeat_directory(output_directory, number));
    directories.take_while(|directory| directory.is_dir()).collect()
}

pub fn list_trial_directories(repeat_directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = list_directory(repeat_directory)?;
    paths.retain(|path| path.join(PROBLEM_FILE).exists());
    Ok(paths)
}

/// Returns the trials of one repeat, sorted by id.
pub fn load_trials(repeat_directory: &Path) -> Result<Vec<Trial>> {
    let paths = list_trial_directories(repeat_directory)?.into_iter();
    paths.map(|path| Trial::load_directory(&get_file_name(&path), path)).collect()
}

/// Returns the trials of an output directory, repeat by repeat.
pub fn load_all_trials(output_directory: &Path) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for repeat_directory in list_repeat_directories(output_directory) {
        trials.extend(load_trials(&repeat_directory)?);
    }
    Ok(trials)
}

/// Returns each task's trials, indexed by repeat, up to the last repeat that planned the task. A
/// trial that an earlier repeat never planned has not run.
pub fn load_trials_by_id(output_directory: &Path) -> Result<BTreeMap<String, Vec<Trial>>> {
    let mut trials_by_id: BTreeMap<String, Vec<Trial>> = BTreeMap::new();
    for (repeat_index, directory) in list_repeat_directories(output_directory).iter().enumerate() {
        for trial in load_trials(directory)? {
            let trials = trials_by_id.entry(trial.id.clone()).or_default();
            trials.resize(repeat_index, Trial::default());
            trials.push(trial);
        }
    }
    Ok(trials_by_id)
}
