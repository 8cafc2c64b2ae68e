//! Says how an import is going: a line for each candidate, a status line, and a closing table.

use super::outcome::{Outcome, Rejection};
use super::problem::MIN_WORD_COUNT;
use crate::console::{print_line, print_status_line};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct ImportSummary {
    pub candidate_count: usize,
    /// The candidates that have an outcome.
    finished_count: usize,
    pub task_count: usize,
    pub error_count: usize,
    other_settings_count: usize,
    rejection_counts: BTreeMap<Rejection, usize>,
    short_task_ids: Vec<String>,
}

impl ImportSummary {
    pub fn add_rejection(&mut self, rejection: Rejection) {
        *self.rejection_counts.entry(rejection).or_default() += 1;
    }

    pub fn add_outcome(&mut self, task_id: &str, outcome: &Outcome) {
        self.finished_count += 1;
        match *outcome {
            Outcome::Task { is_problem_short, has_other_settings } => {
                self.task_count += 1;
                self.other_settings_count += usize::from(has_other_settings);
                if is_problem_short {
                    self.short_task_ids.push(task_id.into());
                }
            }
            Outcome::Rejected(rejection) => self.add_rejection(rejection),
            Outcome::Error(_) => self.error_count += 1,
        }
    }

    pub fn print_outcome(&self, task_id: &str, outcome: &Outcome) {
        let description = match outcome {
            Outcome::Task { is_problem_short: true, .. } => "written, with a short problem".into(),
            Outcome::Task { .. } => "written".into(),
            Outcome::Rejected(rejection) => format!("rejected: {}", rejection.get_description()),
            Outcome::Error(error) => format!("error: {error:#}"),
        };
        let position = format!("{}/{}", self.finished_count, self.candidate_count);
        print_line(&format!("[{position}] {task_id}: {description}"));
    }

    pub fn print_status(&self, running_count: usize) {
        print_status_line(&format!(
            "{}/{} candidates done, {running_count} running, {} tasks, {} errors",
            self.finished_count, self.candidate_count, self.task_count, self.error_count
        ));
    }

    pub fn print_table(&self) {
        let mut rows = vec![("Task".to_string(), self.task_count)];
        for (rejection, &commit_count) in &self.rejection_counts {
            rows.push((format!("Rejected: {}", rejection.get_description()), commit_count));
        }
        rows.push(("Error".into(), self.error_count));
        rows.push(("Not tested".into(), self.candidate_count - self.finished_count));
        rows.retain(|(_, commit_count)| *commit_count > 0);
        rows.push(("All".into(), rows.iter().map(|(_, commit_count)| commit_count).sum()));
        print_line(&format!("\n{:<48}{:>8}", "Outcome", "Commits"));
        for (label, commit_count) in rows {
            print_line(&format!("{label:<48}{commit_count:>8}"));
        }
        if !self.short_task_ids.is_empty() {
            print_line(&format!(
                "\n{} of {} problems have fewer than {MIN_WORD_COUNT} words, which is usually too \
                short to act on. Edit their problem.md, or delete them and add --describe:\n  {}",
                self.short_task_ids.len(),
                self.task_count,
                self.short_task_ids.join("\n  ")
            ));
        }
        if self.other_settings_count > 0 {
            print_line(&format!(
                "\n{} of {} tasks were written with other settings, and are unchanged. \
                Delete a task to import it again.",
                self.other_settings_count, self.task_count
            ));
        }
    }
}
