//! The paired comparison of two runs. The field names are the keys of `report --json`.

use super::runs::Run;
use super::statistics::{compute_paired_interval, compute_sign_test, estimate_sample_size};
use crate::store::trial::{Outcome, Trial};
use serde::Serialize;
use std::cmp::Ordering;

#[derive(Default, Serialize)]
pub struct Comparison {
    /// The number of tasks with verdicts in both runs.
    pub paired: usize,
    /// The number of repeats that were compared.
    pub repeats: usize,
    /// The ids of the tasks that the second run resolved more often, and less often.
    pub better: Vec<String>,
    pub worse: Vec<String>,
    /// Each of these three is `None` if no task is paired.
    pub p: Option<f64>,
    /// The second run's resolve rate minus the first's, on the paired tasks.
    pub difference: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// For a power of 80%. `None` if `better` and `worse` are equally long.
    #[serde(rename = "tasks_needed")]
    pub required_task_count: Option<u64>,
    /// The numbers of tasks that were left out.
    pub no_verdict: usize,
    pub unshared: usize,
}

pub fn compare_runs(first: &Run, second: &Run) -> Comparison {
    // With more repeats, a run would win more tasks by that alone.
    let repeats = first.repeat_count.min(second.repeat_count);
    let mut comparison = Comparison { repeats, ..Comparison::default() };
    let mut differences = Vec::new();
    for (id, first_trials) in &first.trials_by_id {
        let Some(second_trials) = second.trials_by_id.get(id) else { continue };
        let scores =
            count_resolved(&first_trials[..repeats]).zip(count_resolved(&second_trials[..repeats]));
        let Some((first_score, second_score)) = scores else {
            comparison.no_verdict += 1;
            continue;
        };
        comparison.paired += 1;
        differences.push((second_score as f64 - first_score as f64) / repeats as f64);
        match second_score.cmp(&first_score) {
            Ordering::Greater => comparison.better.push(id.clone()),
            Ordering::Less => comparison.worse.push(id.clone()),
            Ordering::Equal => {}
        }
    }
    let shared_count = comparison.paired + comparison.no_verdict;
    comparison.unshared = first.trials_by_id.len() + second.trials_by_id.len() - 2 * shared_count;
    if comparison.paired > 0 {
        let win_count = comparison.better.len();
        let loss_count = comparison.worse.len();
        comparison.p = Some(compute_sign_test(win_count, loss_count));
        comparison.difference = Some(differences.iter().sum::<f64>() / comparison.paired as f64);
        comparison.interval = Some(compute_paired_interval(&differences));
        comparison.required_task_count =
            estimate_sample_size(win_count, loss_count, comparison.paired);
    }
    comparison
}

/// Returns `None` unless every trial has a verdict.
fn count_resolved(trials: &[Trial]) -> Option<usize> {
    let scores = trials.iter().map(|trial| match trial.get_outcome() {
        Outcome::Resolved => Some(1),
        Outcome::Unresolved => Some(0),
        Outcome::Ungraded | Outcome::Error | Outcome::NotRun => None,
    });
    scores.sum()
}
