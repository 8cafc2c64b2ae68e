//! Copies what a trial's record says into its result.

use crate::export::trajectory::Trajectory;
use crate::store::result::TrialResult;
use crate::store::trial::RECORD_FILE;
use bashloop::harness::record::read_entries;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use std::path::Path;

#[derive(Deserialize)]
struct TimedEntry {
    #[serde(rename = "type")]
    entry_type: String,
    time: f64,
    /// Present, though perhaps null, in the result of a command that ran.
    #[serde(default, deserialize_with = "detect_presence")]
    exit_code: Option<IgnoredAny>,
}

fn detect_presence<'de, D: Deserializer<'de>>(field: D) -> Result<Option<IgnoredAny>, D::Error> {
    IgnoredAny::deserialize(field).map(Some)
}

/// Does nothing if there is no record. Returns its trajectory.
pub fn add_record_to_result(trial_directory: &Path, result: &mut TrialResult) -> Trajectory {
    let path = trial_directory.join(RECORD_FILE);
    let Ok(entries) = read_entries(&path) else { return Trajectory::default() };
    let trajectory = Trajectory::from_entries(entries);
    result.record = Some(RECORD_FILE.into());
    result.set_totals(&trajectory.totals);
    result.submission = trajectory.submission.clone();
    result.exit_status =
        serde_json::from_value(trajectory.get_exit_status().into()).unwrap_or_default();
    if result.resumed {
        result.seconds = sum_attempt_seconds(&path);
    }
    trajectory
}

/// Each attempt lasts from its start entry to its last one before the next start.
fn sum_attempt_seconds(record_path: &Path) -> Option<f64> {
    let record = std::fs::read(record_path).ok()?;
    let lines = record.split(|&byte| byte == b'\n');
    let entries: Vec<TimedEntry> =
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let mut total_seconds = 0.0;
    for [earlier, later] in entries.array_windows() {
        // A resume gives interrupted calls their results just before it writes its start entry.
        let is_from_resume = later.entry_type == "result" && later.exit_code.is_none();
        if later.entry_type != "start" && !is_from_resume {
            total_seconds += (later.time - earlier.time).max(0.0);
        }
    }
    Some((total_seconds * 1e3).round() / 1e3)
}
