//! The first line of each task's problem, for the page's rows.

use super::harbor::trajectory::{find_problem, read_harbor_turns};
use super::runs::Run;
use crate::store::inputs::{TEMPLATE_FILE, get_input_path};
use crate::store::trial::{PROBLEM_FILE, Trial};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;

const MAX_TITLE_CHARACTERS: usize = 200;
const MAX_SCANNED_BYTES: usize = 4096;

/// Returns the titles by task id. The first run that has a task's problem supplies it.
pub fn load_titles(runs: &[Run]) -> BTreeMap<&str, String> {
    let mut titles = BTreeMap::new();
    for run in runs {
        let template_path = get_input_path(run.directories[0].as_ref(), TEMPLATE_FILE);
        let template = fs::read_to_string(template_path).unwrap_or_default();
        let preamble = template.split_once("{task}").map_or_default(|(preamble, _)| preamble);
        for trial in run.iter_trials().filter(|trial| !trial.id.is_empty()) {
            if titles.contains_key(trial.id.as_str()) {
                continue;
            }
            let problem = if run.is_harbor {
                read_harbor_problem(trial)
            } else {
                read_problem_start(trial, preamble)
            };
            if let Some(problem) = problem {
                titles.insert(trial.id.as_str(), extract_title(&problem));
            }
        }
    }
    titles
}

fn read_harbor_problem(trial: &Trial) -> Option<String> {
    find_problem(&read_harbor_turns(&trial.directory)?.ok()?).map(String::from)
}

/// `preamble` is the text that the task template puts before the problem.
fn read_problem_start(trial: &Trial, preamble: &str) -> Option<String> {
    let file = File::open(trial.directory.join(PROBLEM_FILE)).ok()?;
    let mut bytes = Vec::new();
    file.take((preamble.len() + MAX_SCANNED_BYTES) as u64).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_prefix(preamble).into())
}

fn extract_title(problem: &str) -> String {
    let first_line = problem.trim_start().lines().next().unwrap_or_default();
    // A Markdown heading loses its marker.
    let title = first_line.trim_start_matches('#').strip_prefix(' ').unwrap_or(first_line);
    title.trim().chars().take(MAX_TITLE_CHARACTERS).collect()
}
