//! A report's settings and findings as sentences, for the terminal and for the page.

use super::comparison::Comparison;
use super::harbor::config::HARBOR_SETTINGS;
use super::requests::is_request_field;
use super::summary::{Report, RunSummary};
use super::table::LINE_WIDTH;
use crate::store::result::TrialStatus;
use bashloop::util::json::get_str;
use bashloop::util::text::quote_argument;
use serde::Serialize;
use serde_json::Value;

const SIGNIFICANCE_LEVEL: f64 = 0.05;
const MAX_LISTED_ITEMS: usize = 5;
/// Settings that say nothing about the experiment.
const UNLISTED_SETTINGS: &[&str] = &["format", "name", "source"];

#[derive(Serialize)]
pub struct Section {
    pub heading: String,
    pub paragraphs: Vec<String>,
}

/// Returns the settings that set each run apart, and then those that all share.
pub fn describe_settings(report: &Report) -> Vec<Section> {
    let has_harbor_run = report.runs.iter().any(|run| run.is_harbor);
    let describe_run = |run: &RunSummary, is_different: bool| -> Vec<String> {
        let mut fields = run.settings.to_fields();
        fields.extend(run.request_fields.clone());
        // One of these applies only to an external agent, and the other only to bashloop.
        fields.shift_remove(if run.settings.agent.is_none() { "metered" } else { "assisted" });
        fields.retain(|key, value| {
            let is_unused = value.is_null() && !report.differences.contains(key) && key != "agent";
            let is_in_harbor = HARBOR_SETTINGS.contains(&key.as_str());
            let is_shared = !report.differences.contains(key) && (is_in_harbor || !has_harbor_run);
            !is_unused
                && (is_in_harbor || !run.is_harbor)
                && is_shared != is_different
                && !UNLISTED_SETTINGS.contains(&key.as_str())
        });
        fields.iter().map(|(key, value)| describe_setting(key, value)).collect()
    };
    let mut sections = Vec::new();
    for (run, run_number) in report.runs.iter().zip(1..) {
        let directories = format_abbreviated_list(&run.directories);
        let heading = match &run.settings.name {
            Some(name) => format!("Run {run_number}: {name} ({directories})"),
            None => format!("Run {run_number}: {directories}"),
        };
        sections.push(Section { heading, paragraphs: describe_run(run, true) });
    }
    let paragraphs = describe_run(&report.runs[0], false);
    sections.push(Section { heading: "Settings of every run".into(), paragraphs });
    sections
}

fn describe_setting(key: &str, value: &Value) -> String {
    let text = match value {
        Value::Null if key == "agent" => "bashloop".into(),
        Value::Null if is_request_field(key) => "unknown".into(),
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => {
            let arguments: Vec<String> =
                items.iter().map(|item| quote_argument(get_str(item))).collect();
            arguments.join(" ")
        }
        other => other.to_string(),
    };
    format!("{}: {text}", key.replace('_', " "))
}

fn format_abbreviated_list(items: &[String]) -> String {
    match items.split_at_checked(MAX_LISTED_ITEMS) {
        _ if items.is_empty() => "none".into(),
        Some((listed, rest)) if !rest.is_empty() => {
            format!("{} and {} more", listed.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

/// Returns what the figures say, and then what a reader must know before quoting them.
pub fn describe_findings(report: &Report) -> Vec<Section> {
    let comparisons = report.comparisons.iter().zip(2..);
    let mut sections: Vec<Section> = comparisons
        .map(|(comparison, run_number)| describe_comparison(comparison, run_number))
        .collect();
    let cautions = list_cautions(report);
    if !cautions.is_empty() {
        sections.push(Section { heading: "Cautions".into(), paragraphs: cautions });
    }
    sections
}

fn list_cautions(report: &Report) -> Vec<String> {
    let mut cautions = Vec::new();
    for (run, run_number) in report.runs.iter().zip(1..) {
        cautions
            .extend(list_run_cautions(run).iter().map(|text| format!("Run {run_number} {text}")));
    }
    if report.differences.contains("dataset_checksum") {
        cautions.push("The data sets differ, so one id may not mean one task.".into());
    }
    if report.runs.iter().any(|run| run.repeat_count != report.runs[0].repeat_count) {
        cautions.push("Repeats differ: a test uses the first that both runs have.".into());
    }
    if report.comparisons.len() > 1 {
        cautions.push(format!(
            "No p is corrected for making {} comparisons.",
            report.comparisons.len()
        ));
    }
    cautions
}

/// Each caution is a sentence without its subject.
fn list_run_cautions(run: &RunSummary) -> Vec<String> {
    let mut cautions = Vec::new();
    if run.settings.replayed {
        cautions.push("is a replay: its figures are no model's score.".into());
    }
    if run.settings.agent.is_some() && !run.settings.metered && !run.is_harbor {
        cautions.push("is unmetered: its requests were neither counted nor limited.".into());
    }
    if run.is_partial() {
        let dataset_size = run.settings.task_count.unwrap_or_default();
        cautions.push(format!("covers {} of the data set's {dataset_size} tasks.", run.task_count));
    }
    if !run.drifted.is_empty() {
        let ids: Vec<String> = run.drifted.iter().cloned().collect();
        cautions.push(format!(
            "was resumed with drift (commands gave other results) in: {}.",
            format_abbreviated_list(&ids)
        ));
    }
    if run.outcomes.ungraded + run.outcomes.error + run.outcomes.not_run > 0 {
        let text = "has tasks with no verdict. They stay in the denominator, so its rates are lower bounds.";
        cautions.push(text.into());
    }
    if run.status_counts.contains_key(&TrialStatus::AgentFailed.to_string()) {
        cautions.push("has AgentFailed tasks. Rule out an outage in their log.txt.".into());
    }
    if !run.flagged.is_empty() {
        let ids: Vec<String> = run.flagged.keys().cloned().collect();
        cautions.push(format!(
            "changed tests or their configuration in: {}.",
            format_abbreviated_list(&ids)
        ));
    }
    cautions
}

fn describe_comparison(comparison: &Comparison, run_number: usize) -> Section {
    let Comparison { paired, repeats, better, worse, p, no_verdict, unshared, .. } = comparison;
    let test_name = if *repeats == 1 { "McNemar" } else { "sign" };
    let conclusion = match *p {
        None => "No task has a verdict in both runs, so there is nothing to test.".into(),
        Some(p) => {
            let p_text = if p < 0.0005 { "< 0.001".into() } else { format!("= {p:.3}") };
            let evidence = format!("exact {test_name} test, p {p_text}");
            let direction = if better.len() > worse.len() { "better" } else { "worse" };
            if p < SIGNIFICANCE_LEVEL {
                format!("Run {run_number} did {direction}, and chance is unlikely ({evidence}).")
            } else {
                format!("Any difference could be chance ({evidence}).")
            }
        }
    };
    let describe_wins = |winner: usize, ids: &[String]| {
        let qualifier =
            if *repeats == 1 { "only".into() } else { format!("in more of {repeats} repeats") };
        format!(
            "Resolved {qualifier} by run {winner} ({}): {}.",
            ids.len(),
            format_abbreviated_list(ids)
        )
    };
    let coverage = format!(
        "Tasks paired: {paired}. Left out: {no_verdict} with no verdict in a run, {unshared} that only one run has."
    );
    let mut paragraphs = vec![conclusion];
    paragraphs.extend(describe_difference(comparison));
    if let Some(task_count) = comparison.required_task_count {
        paragraphs.push(format!(
            "To detect a difference of this size 80% of the time takes about {task_count} tasks."
        ));
    }
    paragraphs.extend([coverage, describe_wins(run_number, better), describe_wins(1, worse)]);
    Section { heading: format!("Run {run_number} against run 1"), paragraphs }
}

fn describe_difference(comparison: &Comparison) -> Option<String> {
    let format_points = |rate: f64| format!("{:+.1}", rate * 100.0);
    let difference = format_points(comparison.difference?);
    let interval = comparison.interval?.map(format_points).join(" to ");
    Some(format!("Difference: {difference} percentage points (95% interval {interval})."))
}

/// Formats sections for a terminal, each after a blank line.
pub fn format_sections(sections: &[Section]) -> String {
    let mut text = String::new();
    for section in sections {
        text += &format!("\n{}", wrap_paragraph("", &section.heading));
        text.extend(section.paragraphs.iter().map(|paragraph| wrap_paragraph("  ", paragraph)));
    }
    text
}

fn wrap_paragraph(first_margin: &str, paragraph: &str) -> String {
    let mut text = String::new();
    let mut line = first_margin.to_string();
    for word in paragraph.split_whitespace() {
        if line != first_margin && line.chars().count() + word.chars().count() > LINE_WIDTH {
            text += &format!("{}\n", line.trim_end());
            line = "    ".into();
        }
        line += &format!("{word} ");
    }
    format!("{text}{}\n", line.trim_end())
}
