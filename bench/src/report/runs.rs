//! One run of a report: its shards merged, and each task's repeats together.

use crate::store::files::get_file_name;
use crate::store::inputs::TaskChecksums;
use crate::store::settings::{RunSettings, is_location_setting};
use crate::store::trial::{Trial, list_repeat_directories, load_trials_by_id};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Default)]
pub struct Run {
    pub directories: Vec<String>,
    pub settings: RunSettings,
    pub repeat_count: usize,
    /// One trial for each repeat. If a repeat never planned the task, its trial has not run.
    pub trials_by_id: BTreeMap<String, Vec<Trial>>,
    /// Whether the directories are Harbor jobs.
    pub is_harbor: bool,
    /// Only for Harbor, which has no checksum of a whole data set.
    pub task_checksums: TaskChecksums,
}

impl Run {
    pub fn load_from(directory: &Path) -> Result<Self> {
        let settings = RunSettings::load_from(directory)?;
        let repeat_count = list_repeat_directories(directory).len();
        let trials_by_id = load_trials_by_id(directory)?;
        let directories = vec![directory.to_string_lossy().into()];
        Ok(Self { directories, settings, repeat_count, trials_by_id, ..Self::default() })
    }

    /// Shards on several machines may keep one data set at different paths.
    pub fn can_merge_shard(&self, shard: &Self) -> bool {
        self.settings.list_differences(&shard.settings).iter().all(|key| is_location_setting(key))
            && !shard.trials_by_id.keys().any(|id| self.trials_by_id.contains_key(id))
    }

    pub fn merge_shard(&mut self, shard: Self) {
        self.directories.extend(shard.directories);
        self.settings.name = self.settings.name.take().or(shard.settings.name);
        self.task_checksums.extend(shard.task_checksums);
        self.trials_by_id.extend(shard.trials_by_id);
        self.repeat_count = self.repeat_count.max(shard.repeat_count);
    }

    /// Returns the keys of the settings in which `other` differs.
    pub fn list_differences(&self, other: &Self) -> Vec<String> {
        let mut keys = self.settings.list_differences(&other.settings);
        let has_changed_task = self.task_checksums.iter().any(|(id, checksum)| {
            other.task_checksums.get(id).is_some_and(|other_checksum| other_checksum != checksum)
        });
        if has_changed_task {
            keys.push("dataset_checksum".into());
        }
        keys
    }

    /// Returns the name from `--name`, or else that of the first directory, on one line.
    pub fn get_name(&self) -> String {
        let name = self.settings.name.clone().unwrap_or_else(|| {
            let directory = Path::new(&self.directories[0]);
            match directory.file_name() {
                Some(_) => get_file_name(directory),
                None => get_file_name(&directory.canonicalize().unwrap_or_default()),
            }
        });
        name.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn iter_trials(&self) -> impl Iterator<Item = &Trial> {
        self.trials_by_id.values().flatten()
    }
}
