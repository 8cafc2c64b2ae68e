//! Says how a batch is going: a line for each trial, a status line, and a closing table.

use crate::console::{print_line, print_status_line};
use crate::store::result::TrialResult;
use crate::store::trial::{Outcome, Trial};
use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Clone, Copy, Default)]
struct StatusCounts {
    trial_count: usize,
    resolved_count: usize,
}

pub struct Progress {
    total_count: usize,
    start_time: Instant,
    /// The trials that have ended since `start_time`.
    completed_count: u32,
    counts_by_status: BTreeMap<String, StatusCounts>,
    /// The sum of `counts_by_status`.
    ended: StatusCounts,
    /// `None` if the cost of a finished trial is unknown.
    total_cost: Option<f64>,
    pub error_count: usize,
    pub ungraded_count: usize,
}

impl Progress {
    pub fn new(total_count: usize, earlier_trials: &[Trial]) -> Self {
        let mut progress = Self {
            total_count,
            start_time: Instant::now(),
            completed_count: 0,
            counts_by_status: BTreeMap::new(),
            ended: StatusCounts::default(),
            total_cost: Some(0.0),
            error_count: 0,
            ungraded_count: 0,
        };
        for trial in earlier_trials {
            progress.count_trial(trial);
        }
        progress
    }

    fn count_trial(&mut self, trial: &Trial) {
        let Some(result) = &trial.result else { return };
        let outcome = trial.get_outcome();
        let status_counts =
            self.counts_by_status.entry(result.exit_status.to_string()).or_default();
        for counts in [status_counts, &mut self.ended] {
            counts.trial_count += 1;
            counts.resolved_count += usize::from(outcome == Outcome::Resolved);
        }
        self.error_count += usize::from(outcome == Outcome::Error);
        self.ungraded_count += usize::from(outcome == Outcome::Ungraded);
        if trial.is_finished() || result.cost.is_some() {
            self.total_cost = self.total_cost.zip(result.cost).map(|(total, cost)| total + cost);
        }
    }

    /// Counts a trial that has just ended, and prints its line.
    pub fn add_trial(&mut self, trial: &Trial) {
        self.count_trial(trial);
        self.completed_count += 1;
        let description = trial.result.as_ref().map_or_default(describe_result);
        let position = format!("{}/{}", self.ended.trial_count, self.total_count);
        print_line(&format!("[{position}] {}: {description}", trial.id));
    }

    /// Takes back a trial that was counted as an error, and is about to be tried again.
    pub fn remove_error(&mut self, trial: &Trial) {
        let Some(result) = &trial.result else { return };
        let status_counts =
            self.counts_by_status.entry(result.exit_status.to_string()).or_default();
        status_counts.trial_count -= 1;
        self.counts_by_status.retain(|_, counts| counts.trial_count > 0);
        self.ended.trial_count -= 1;
        self.error_count -= 1;
        self.total_cost = self.total_cost.map(|total| total - result.cost.unwrap_or_default());
    }

    pub fn print_status(&self, running_count: usize) {
        let mut line = format!(
            "{}/{} done, {running_count} running, {} resolved, {} errors, {}",
            self.ended.trial_count,
            self.total_count,
            self.ended.resolved_count,
            self.error_count,
            self.format_cost()
        );
        if let Some(time_per_trial) = self.start_time.elapsed().checked_div(self.completed_count) {
            let seconds = (time_per_trial * self.get_remaining_count() as u32).as_secs();
            line += &format!(", {}m{:02}s left", seconds / 60, seconds % 60);
        }
        print_status_line(&line);
    }

    pub fn print_table(&self) {
        let print_row = |label: &str, trial_count: usize, resolved_count: usize| {
            print_line(&format!("{label:<24}{trial_count:>8}{resolved_count:>10}"));
        };
        print_line(&format!("\n{:<24}{:>8}{:>10}", "Status", "Tasks", "Resolved"));
        for (status, counts) in &self.counts_by_status {
            print_row(status, counts.trial_count, counts.resolved_count);
        }
        if self.get_remaining_count() > 0 {
            print_row("Not run", self.get_remaining_count(), 0);
        }
        print_row("All", self.total_count, self.ended.resolved_count);
        print_line(&format!("{} not graded yet; {}", self.ungraded_count, self.format_cost()));
    }

    pub fn has_finished_trial(&self) -> bool {
        self.ended.trial_count > self.error_count
    }

    pub fn get_remaining_count(&self) -> usize {
        self.total_count - self.ended.trial_count
    }

    fn format_cost(&self) -> String {
        self.total_cost.map_or("cost unknown".into(), |cost| format!("${cost:.2}"))
    }
}

fn describe_result(result: &TrialResult) -> String {
    let mut description = result.exit_status.to_string();
    if let Some(is_resolved) = result.resolved {
        description += if is_resolved { ", resolved" } else { ", unresolved" };
    }
    if let Some(step_count) = result.steps {
        description += &format!(", {step_count} steps");
    }
    if let Some(cost) = result.cost {
        description += &format!(", ${cost:.2}");
    }
    if let Some(error) = &result.error {
        description += &format!(": {}", error.replace('\n', " "));
    }
    description
}
