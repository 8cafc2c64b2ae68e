//! `report --html`: one file that holds `page/` and the data. The data is JSON, and the page's
//! script puts it only into text nodes, so nothing from a task or a model is parsed as markup.

use super::findings::{Section, describe_findings, describe_settings};
use super::harbor::files::TRIAL_LOG_FILE;
use super::harbor::trajectory::{find_problem, read_harbor_turns};
use super::runs::Run;
use super::summary::{Report, RunSummary};
use super::table::{Row, build_table};
use super::titles::load_titles;
use crate::export::trajectory::{Trajectory, Turn};
use crate::store::result::TrialResult;
use crate::store::trial::{LOG_FILE, Outcome, PATCH_FILE, PROBLEM_FILE, RECORD_FILE, Trial};
use anyhow::Result;
use bashloop::harness::record::read_entries;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

#[derive(Serialize)]
struct Overview<'a> {
    runs: &'a [RunSummary],
    table: Vec<Row>,
    cells: Vec<Cell<'a>>,
    /// The first line of each task's problem, by id.
    titles: BTreeMap<&'a str, String>,
    settings: Vec<Section>,
    findings: Vec<Section>,
}

/// One trial in the grid of tasks by runs.
#[derive(Serialize)]
struct Cell<'a> {
    /// The run's index.
    run: usize,
    id: &'a str,
    outcome: Outcome,
    flagged: bool,
}

#[derive(Default, Serialize)]
struct TrialDetail<'a> {
    result: Option<&'a TrialResult>,
    problem: String,
    patch: Option<String>,
    /// If there are no turns, the page shows `log`.
    turns: Option<Vec<Turn>>,
    log: String,
}

/// Holds one trial's detail in memory at a time.
pub fn write_page(writer: &mut dyn Write, report: &Report, runs: &[Run]) -> Result<()> {
    let mut cells = Vec::new();
    for (run_index, run) in runs.iter().enumerate() {
        for (id, trials) in &run.trials_by_id {
            cells.extend(trials.iter().map(|trial| Cell {
                run: run_index,
                id,
                outcome: trial.get_outcome(),
                flagged: trial.result.as_ref().is_some_and(|result| !result.flagged.is_empty()),
            }));
        }
    }
    let overview = Overview {
        runs: &report.runs,
        table: build_table(report),
        cells,
        titles: load_titles(runs),
        settings: describe_settings(report),
        findings: describe_findings(report),
    };
    let frame =
        include_str!("page/frame.html").replace("/* style.css */", include_str!("page/style.css"));
    writer.write_all(frame.as_bytes())?;
    write_data_element(writer, "overview", &overview)?;
    writeln!(writer, "<script>\n{}</script>", include_str!("page/script.js"))?;
    // The details come last, so that the overview is drawn while they load.
    let details =
        runs.iter().flat_map(|run| run.iter_trials().map(|trial| load_detail(run, trial)));
    for (cell_index, detail) in details.enumerate() {
        write_data_element(writer, &format!("trial-{cell_index}"), &detail)?;
    }
    Ok(())
}

fn write_data_element(writer: &mut dyn Write, id: &str, data: &impl Serialize) -> Result<()> {
    // Without a `<`, nothing in the JSON can end its element.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    Ok(writeln!(writer, r#"<script type="application/json" id="{id}">{json}</script>"#)?)
}

/// A file that cannot be read costs the page only that part, and the page says why.
fn load_detail<'a>(run: &Run, trial: &'a Trial) -> TrialDetail<'a> {
    let Some(result) = &trial.result else { return TrialDetail::default() };
    let read_file = |name| match fs::read(trial.directory.join(name)) {
        Ok(bytes) => String::from_utf8_lossy_owned(bytes),
        Err(error) => format!("[cannot read {name}: {error}]"),
    };
    let mut detail = TrialDetail { result: Some(result), ..TrialDetail::default() };
    let (turns, log_file) = if run.is_harbor {
        let turns = read_harbor_turns(&trial.directory);
        if let Some(Ok(turns)) = &turns {
            detail.problem = find_problem(turns).unwrap_or_default().into();
        }
        (turns, TRIAL_LOG_FILE)
    } else {
        detail.problem = read_file(PROBLEM_FILE);
        detail.patch = trial.is_finished().then(|| read_file(PATCH_FILE));
        let record_path = trial.directory.join(RECORD_FILE);
        let read_turns = || Ok(Trajectory::from_entries(read_entries(&record_path)?).turns);
        (record_path.exists().then(read_turns), LOG_FILE)
    };
    match turns {
        Some(Ok(turns)) => detail.turns = Some(turns),
        Some(Err(error)) => detail.log = format!("[{error:#}]\n{}", read_file(log_file)),
        None => detail.log = read_file(log_file),
    }
    detail
}
