//! The figures of a report. The field names are the keys of `report --json`.

use super::comparison::{Comparison, compare_runs};
use super::requests::collect_request_fields;
use super::runs::Run;
use super::statistics::compute_wilson_interval;
use crate::store::result::{TrialResult, TrialStatus};
use crate::store::settings::RunSettings;
use crate::store::spending::compute_trial_cost;
use crate::store::trial::{Outcome, Trial};
use serde::Serialize;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize)]
pub struct Report {
    pub runs: Vec<RunSummary>,
    /// One for each run after the first.
    pub comparisons: Vec<Comparison>,
    /// The keys of the settings that are not the same in all runs.
    pub differences: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct RunSummary {
    pub name: String,
    #[serde(rename = "folders")]
    pub directories: Vec<String>,
    #[serde(rename = "harbor")]
    pub is_harbor: bool,
    pub settings: RunSettings,
    #[serde(rename = "requests")]
    pub request_fields: Map<String, Value>,
    #[serde(rename = "tasks")]
    pub task_count: usize,
    #[serde(rename = "repeats")]
    pub repeat_count: usize,
    /// Each of these three is `None` if no trial has a verdict.
    pub resolved: Option<Proportion>,
    pub resolved_and_submitted: Option<Proportion>,
    pub pass_at_k: Option<Proportion>,
    pub outcomes: OutcomeCounts,
    /// How many finished trials have each status.
    #[serde(rename = "endings")]
    pub status_counts: BTreeMap<String, usize>,
    /// Flagged paths, by task id.
    pub flagged: BTreeMap<String, BTreeSet<String>>,
    /// The ids of the tasks whose workspace differed when a resume rebuilt it.
    pub drifted: BTreeSet<String>,
    pub spent: UsageSummary,
}

impl RunSummary {
    /// Returns whether the run is known to cover only a part of its data set.
    pub fn is_partial(&self) -> bool {
        self.settings.task_count.is_some_and(|count| count > self.task_count)
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Proportion {
    pub count: usize,
    pub rate: f64,
    pub interval: [f64; 2],
}

#[derive(Serialize)]
pub struct OutcomeCounts {
    pub resolved: usize,
    pub unresolved: usize,
    pub ungraded: usize,
    pub error: usize,
    pub not_run: usize,
}

/// Over the finished trials, except for `total_cost`. A figure is `None` if any of them lacks it, or if its divisor is 0.
#[derive(Serialize)]
pub struct UsageSummary {
    /// With errors, running trials and replaced attempts.
    pub total_cost: Option<f64>,
    pub cost: Option<f64>,
    pub cost_per_task: Option<f64>,
    pub cost_per_resolved: Option<f64>,
    pub steps_per_task: Option<f64>,
    pub elisions_per_task: Option<f64>,
    pub summaries_per_task: Option<f64>,
    pub seconds_per_task: Option<f64>,
    pub input_per_task: Option<f64>,
    pub output_per_task: Option<f64>,
    pub cache_share: Option<f64>,
}

/// `runs` must not be empty.
pub fn build_report(runs: &[Run]) -> Report {
    let first = &runs[0];
    let summaries: Vec<RunSummary> = runs.iter().map(summarize_run).collect();
    let mut differences: BTreeSet<String> =
        runs.iter().flat_map(|run| run.list_differences(first)).collect();
    for (key, value) in &summaries[0].request_fields {
        if summaries.iter().any(|summary| summary.request_fields[key] != *value) {
            differences.insert(key.clone());
        }
    }
    let comparisons = runs[1..].iter().map(|run| compare_runs(first, run)).collect();
    Report { runs: summaries, comparisons, differences }
}

fn summarize_run(run: &Run) -> RunSummary {
    let outcomes = count_outcomes(run);
    let task_count = run.trials_by_id.len();
    let trial_count = task_count * run.repeat_count;
    let compute_proportion = |count: usize, total_count: usize| {
        let rate = count as f64 / total_count as f64;
        // The sample size is the task count: repeats of one task are no evidence about others.
        let interval = compute_wilson_interval(rate, task_count);
        (outcomes.resolved + outcomes.unresolved > 0).then_some(Proportion {
            count,
            rate,
            interval,
        })
    };
    let mut status_counts = BTreeMap::new();
    let mut flagged: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut drifted = BTreeSet::new();
    let mut submitted_resolved_count = 0;
    for trial in run.iter_trials() {
        let Some(result) = trial.get_finished_result() else { continue };
        *status_counts.entry(result.exit_status.to_string()).or_default() += 1;
        if !result.flagged.is_empty() {
            flagged.entry(trial.id.clone()).or_default().extend(result.flagged.clone());
        }
        if !result.drifted_steps.is_empty() {
            drifted.insert(trial.id.clone());
        }
        if is_resolved(trial) && result.exit_status == TrialStatus::Submitted {
            submitted_resolved_count += 1;
        }
    }
    let ever_resolved = run.trials_by_id.values().filter(|trials| trials.iter().any(is_resolved));
    RunSummary {
        name: run.get_name(),
        directories: run.directories.clone(),
        is_harbor: run.is_harbor,
        settings: run.settings.clone(),
        request_fields: collect_request_fields(run),
        task_count,
        repeat_count: run.repeat_count,
        resolved: compute_proportion(outcomes.resolved, trial_count),
        resolved_and_submitted: compute_proportion(submitted_resolved_count, trial_count),
        pass_at_k: compute_proportion(ever_resolved.count(), task_count),
        spent: summarize_usage(run, outcomes.resolved),
        outcomes,
        status_counts,
        flagged,
        drifted,
    }
}

fn is_resolved(trial: &Trial) -> bool {
    trial.get_outcome() == Outcome::Resolved
}

fn count_outcomes(run: &Run) -> OutcomeCounts {
    let count_trials =
        |outcome| run.iter_trials().filter(|trial| trial.get_outcome() == outcome).count();
    OutcomeCounts {
        resolved: count_trials(Outcome::Resolved),
        unresolved: count_trials(Outcome::Unresolved),
        ungraded: count_trials(Outcome::Ungraded),
        error: count_trials(Outcome::Error),
        not_run: count_trials(Outcome::NotRun),
    }
}

fn summarize_usage(run: &Run, resolved_count: usize) -> UsageSummary {
    let results: Vec<&TrialResult> =
        run.iter_trials().filter_map(Trial::get_finished_result).collect();
    let sum_metric = |get_metric: fn(&TrialResult) -> Option<f64>| -> Option<f64> {
        results.iter().map(|result| get_metric(result)).sum()
    };
    let cost = sum_metric(|result| result.cost).filter(|_| !results.is_empty());
    let input_tokens = sum_metric(|result| Some(result.tokens?.input? as f64));
    let finished_count = Some(results.len() as f64);
    let compute_mean = |get_metric| compute_ratio(sum_metric(get_metric), finished_count);
    UsageSummary {
        total_cost: run
            .iter_trials()
            .filter(|trial| !trial.id.is_empty())
            .map(compute_trial_cost)
            .sum(),
        cost,
        cost_per_task: compute_ratio(cost, finished_count),
        cost_per_resolved: compute_ratio(cost, Some(resolved_count as f64)),
        steps_per_task: compute_mean(|result| Some(result.steps? as f64)),
        elisions_per_task: compute_mean(|result| Some(result.cuts? as f64)),
        // A result that counts elisions but not summaries is from a build that made none.
        summaries_per_task: compute_mean(|result| {
            result.cuts.map(|_| result.summaries.unwrap_or(0) as f64)
        }),
        seconds_per_task: compute_mean(|result| result.seconds),
        input_per_task: compute_ratio(input_tokens, finished_count),
        output_per_task: compute_mean(|result| Some(result.tokens?.output? as f64)),
        cache_share: compute_ratio(
            sum_metric(|result| Some(result.tokens?.cached? as f64)),
            input_tokens,
        ),
    }
}

fn compute_ratio(dividend: Option<f64>, divisor: Option<f64>) -> Option<f64> {
    Some(dividend? / divisor.filter(|&divisor| divisor > 0.0)?)
}
