//! `--budget`: a limit on what a whole output directory may cost.

use crate::store::redo::load_pending_attempt;
use crate::store::spending::compute_trial_cost;
use crate::store::trial::{Trial, list_repeat_directories, list_trial_directories};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub struct Budget {
    /// In USD.
    pub max_cost: f64,
    output_directory: PathBuf,
    /// The costs that can no longer change, by trial directory.
    final_costs: Mutex<HashMap<PathBuf, f64>>,
}

impl Budget {
    pub fn new(max_cost: f64, output_directory: &Path) -> Self {
        Self { max_cost, output_directory: output_directory.into(), final_costs: Mutex::default() }
    }

    /// It reads the files, and so counts running trials and other shards too.
    pub fn is_spent(&self) -> Result<bool> {
        let mut final_costs =
            self.final_costs.lock().ok().context("the budget's lock is poisoned")?;
        let mut total_cost = 0.0;
        for repeat_directory in list_repeat_directories(&self.output_directory) {
            for directory in list_trial_directories(&repeat_directory)? {
                if let Some(cost) = final_costs.get(&directory) {
                    total_cost += cost;
                    continue;
                }
                let trial = Trial::load_directory("", directory.clone())?;
                let advice = || {
                    format!(
                        "--budget cannot hold: the cost of {directory:?} is unknown; give -- --price IN,OUT"
                    )
                };
                let cost = compute_trial_cost(&trial).with_context(advice)?;
                if trial.is_finished() && load_pending_attempt(&trial)?.is_none() {
                    final_costs.insert(directory, cost);
                }
                total_cost += cost;
            }
        }
        Ok(total_cost >= self.max_cost)
    }
}
