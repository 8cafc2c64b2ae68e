//! A report's figures as a table, for the terminal and for the page.

use super::summary::{Proportion, Report, RunSummary};
use std::collections::BTreeSet;

pub const LINE_WIDTH: usize = 80;
const LABEL_WIDTH: usize = 24;
const MIN_COLUMN_WIDTH: usize = 13;
/// Two such columns fit on a line.
const MAX_COLUMN_WIDTH: usize = 27;

/// A label, followed by a cell for each run.
pub type Row = Vec<String>;

struct TableBuilder<'a> {
    runs: &'a [RunSummary],
    rows: Vec<Row>,
}

impl TableBuilder<'_> {
    /// `format_cell` returns `None` for a figure that is unknown.
    fn add_row(&mut self, label: &str, format_cell: impl Fn(&RunSummary) -> Option<String>) {
        let mut row = vec![label.to_string()];
        row.extend(self.runs.iter().map(|run| format_cell(run).unwrap_or("unknown".into())));
        self.rows.push(row);
    }

    fn add_heading(&mut self, label: &str) {
        self.add_row(label, |_| Some(String::new()));
    }

    fn add_count(&mut self, label: &str, get_count: impl Fn(&RunSummary) -> usize) {
        self.add_row(label, |run| Some(get_count(run).to_string()));
    }

    fn add_proportion(
        &mut self,
        label: &str,
        get_proportion: fn(&RunSummary) -> Option<Proportion>,
    ) {
        self.add_row(label, |run| Some(format_percent(get_proportion(run)?.rate)));
        self.add_row("  95% interval", |run| {
            Some(get_proportion(run)?.interval.map(format_percent).join("-"))
        });
    }
}

/// The first two rows are the header: each run's number and its name.
pub fn build_table(report: &Report) -> Vec<Row> {
    let runs = &report.runs;
    let mut header = vec![String::new()];
    header.extend((1..=runs.len()).map(|number| format!("Run {number}")));
    let mut table = TableBuilder { runs, rows: vec![header] };
    table.add_row("", |run| Some(run.name.clone()));
    let has_repeats = runs.iter().any(|run| run.repeat_count > 1);

    if runs.iter().any(|run| run.settings.replayed) {
        table.add_row("REPLAYED", |run| Some(run.settings.replayed.to_string()));
    }
    table.add_count("Tasks", |run| run.task_count);
    if runs.iter().any(RunSummary::is_partial) {
        table.add_row("  of the data set's", |run| Some(run.settings.task_count?.to_string()));
    }
    table.add_proportion(if has_repeats { "Resolved (pass@1)" } else { "Resolved" }, |run| {
        run.resolved
    });
    table.add_row("  and submitted", |run| Some(format_percent(run.resolved_and_submitted?.rate)));
    if has_repeats {
        table.add_count("Repeats (k)", |run| run.repeat_count);
        table.add_proportion("Ever resolved (pass@k)", |run| run.pass_at_k);
    }

    table.add_row("Cost", |run| run.spent.cost.map(format_dollars));
    table.add_row("  per task", |run| run.spent.cost_per_task.map(format_dollars));
    table.add_row("  per resolved task", |run| run.spent.cost_per_resolved.map(format_dollars));
    table.add_row("Spent in all", |run| run.spent.total_cost.map(format_dollars));
    table.add_heading("Mean per task");
    table.add_row("  steps", |run| run.spent.steps_per_task.map(format_mean));
    if runs.iter().any(|run| {
        run.spent.elisions_per_task > Some(0.0) || run.spent.summaries_per_task > Some(0.0)
    }) {
        table.add_row("  elisions", |run| run.spent.elisions_per_task.map(format_mean));
        table.add_row("  summaries", |run| run.spent.summaries_per_task.map(format_mean));
    }
    table.add_row("  seconds", |run| run.spent.seconds_per_task.map(format_mean));
    table.add_row("  input tokens", |run| run.spent.input_per_task.map(format_mean));
    table.add_row("    from the cache", |run| run.spent.cache_share.map(format_percent));
    table.add_row("  output tokens", |run| run.spent.output_per_task.map(format_mean));

    table.add_heading("Outcomes");
    table.add_count("  resolved", |run| run.outcomes.resolved);
    table.add_count("  unresolved", |run| run.outcomes.unresolved);
    table.add_count("  ungraded", |run| run.outcomes.ungraded);
    table.add_count("  error", |run| run.outcomes.error);
    table.add_count("  not run", |run| run.outcomes.not_run);
    table.add_heading("Stop reasons");
    let statuses: BTreeSet<&String> =
        runs.iter().flat_map(|run| run.status_counts.keys()).collect();
    for status in statuses {
        table.add_count(&format!("  {status}"), |run| *run.status_counts.get(status).unwrap_or(&0));
    }
    table.add_count("Flagged tasks", |run| run.flagged.len());
    table.rows
}

fn format_percent(rate: f64) -> String {
    format!("{:.1}%", rate * 100.0)
}

fn format_dollars(cost: f64) -> String {
    if cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

fn format_mean(mean: f64) -> String {
    if mean < 1000.0 { format!("{mean:.1}") } else { format!("{mean:.0}") }
}

/// Runs that do not fit beside the others go on in further blocks.
pub fn format_table(rows: &[Row]) -> String {
    let mut blocks: Vec<Vec<String>> = Vec::new();
    let mut line_width = LINE_WIDTH;
    for column_index in 1..rows[0].len() {
        let widths = rows.iter().map(|row| row[column_index].chars().count());
        let width = widths.max().unwrap_or_default().clamp(MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH);
        if line_width + 1 + width > LINE_WIDTH {
            blocks.push(rows.iter().map(|row| format!("{:<LABEL_WIDTH$}", row[0])).collect());
            line_width = LABEL_WIDTH;
        }
        line_width += 1 + width;
        for (line, row) in blocks.last_mut().into_iter().flatten().zip(rows) {
            *line += &format!(" {:>width$}", truncate_cell(&row[column_index], width));
        }
    }
    let format_block = |lines: &Vec<String>| -> String {
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    };
    blocks.iter().map(format_block).collect::<Vec<_>>().join("\n")
}

fn truncate_cell(text: &str, width: usize) -> String {
    if text.chars().count() <= width { text.into() } else { format!("{text:.*}...", width - 3) }
}
