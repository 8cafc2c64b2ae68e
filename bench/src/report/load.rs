//! Loads the directories that the user named, and merges the shards of each run.

use super::harbor::job::{is_harbor_job, load_harbor_job};
use super::runs::Run;
use crate::store::trial::Trial;
use anyhow::{Result, ensure};
use std::path::PathBuf;

pub fn load_runs(directories: &[PathBuf]) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for directory in directories {
        let shards = if is_harbor_job(directory) {
            load_harbor_job(directory)?
        } else {
            vec![Run::load_from(directory)?]
        };
        for shard in shards {
            match runs.iter_mut().find(|run| run.can_merge_shard(&shard)) {
                Some(run) => run.merge_shard(shard),
                None => runs.push(shard),
            }
        }
    }
    for run in &mut runs {
        ensure!(!run.trials_by_id.is_empty(), "{} holds no tasks", run.directories[0]);
        for trials in run.trials_by_id.values_mut() {
            trials.resize(run.repeat_count, Trial::default());
        }
    }
    Ok(runs)
}
