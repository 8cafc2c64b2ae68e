//! `report --csv`: one row for each trial.

use super::runs::Run;
use crate::console::sanitize_text;
use crate::store::trial::{Outcome, Trial};
use anyhow::Result;
use csv::{QuoteStyle, WriterBuilder};
use serde::Serialize;

/// The start of the header, by which an earlier output is recognized.
pub const CSV_PREFIX: &str = r#""run","name","task","repeat","#;

/// The field names are the header. `None` is unknown, and an empty cell.
#[derive(Serialize)]
struct CsvRow {
    run: usize,
    name: String,
    task: String,
    repeat: usize,
    outcome: Outcome,
    exit_status: Option<String>,
    steps: Option<usize>,
    cost: Option<f64>,
    seconds: Option<f64>,
    input_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    output_tokens: Option<u64>,
    flagged: Option<String>,
    error: Option<String>,
    model: String,
    directory: String,
}

pub fn encode_csv(runs: &[Run]) -> Result<Vec<u8>> {
    let mut writer =
        WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new());
    for (run, run_number) in runs.iter().zip(1..) {
        for (id, trials) in &run.trials_by_id {
            for (trial, repeat_number) in trials.iter().zip(1..) {
                writer.serialize(build_row(run, run_number, id, repeat_number, trial))?;
            }
        }
    }
    Ok(writer.into_inner()?)
}

fn build_row(run: &Run, run_number: usize, id: &str, repeat: usize, trial: &Trial) -> CsvRow {
    let result = trial.result.as_ref();
    let tokens = result.and_then(|result| result.tokens).unwrap_or_default();
    CsvRow {
        run: run_number,
        name: escape_cell(&run.get_name()),
        task: escape_cell(id),
        repeat,
        outcome: trial.get_outcome(),
        exit_status: result.map(|result| escape_cell(&result.exit_status.to_string())),
        steps: result.and_then(|result| result.steps),
        cost: result.and_then(|result| result.cost),
        seconds: result.and_then(|result| result.seconds),
        input_tokens: tokens.input,
        cached_tokens: tokens.cached,
        output_tokens: tokens.output,
        flagged: result.map(|result| escape_cell(&result.flagged.join(" "))),
        error: result.and_then(|result| result.error.as_deref()).map(escape_cell),
        model: escape_cell(&run.settings.model),
        directory: escape_cell(&trial.directory.to_string_lossy()),
    }
}

/// Returns `text` on one line, after an apostrophe if a spreadsheet would read it as a formula, a
/// number or a date. Quotes do not prevent that.
fn escape_cell(text: &str) -> String {
    let text = sanitize_text(text).replace(['\n', '\t'], " ");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_numeric = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || " .,:/%eE+-".contains(c));
    if is_formula || is_numeric { format!("'{text}") } else { text }
}
