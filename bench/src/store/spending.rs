//! What a trial has cost in all: with errors, unfinished attempts and attempts that were replaced.

use super::redo::list_other_records;
use super::trial::{RECORD_FILE, Trial};
use bashloop::harness::entry::collect_messages;
use bashloop::harness::record::read_entries;
use bashloop::harness::totals::Totals;
use std::path::Path;

/// In USD; `None` if a part of it is unknown.
pub fn compute_trial_cost(trial: &Trial) -> Option<f64> {
    let record_path = trial.directory.join(RECORD_FILE);
    let own_cost = match &trial.result {
        Some(result) if trial.is_finished() => result.cost,
        // A result from an error is out of date once the next attempt has begun.
        _ if record_path.exists() => read_record_cost(&record_path),
        result => Some(result.as_ref().and_then(|result| result.cost).unwrap_or_default()),
    };
    let other_costs =
        list_other_records(&trial.directory).into_iter().map(|path| read_record_cost(&path));
    other_costs.chain([own_cost]).sum()
}

fn read_record_cost(path: &Path) -> Option<f64> {
    Totals::from_messages(&collect_messages(read_entries(path).ok()?)).get_cost()
}
