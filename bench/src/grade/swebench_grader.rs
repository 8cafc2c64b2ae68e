//! Runs SWE-bench's own grader.

use super::grader_logs::read_outcome;
use super::verdict::TestOutcome;
use crate::console::print_line;
use crate::dataset::swebench_rows::{Row, RowFamily};
use crate::dataset::task::Task;
use crate::process::{build_program_command, format_log_tail};
use crate::store::files::{write_atomically, write_json};
use crate::store::predictions::{PREDICTIONS_FILE, Prediction};
use crate::workspace::engine::get_engine_program;
use anyhow::{Context, Result, bail};
use bashloop::util::system::{generate_id, read_env_var};
use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

/// The grader names a directory after the model.
const MODEL_NAME: &str = "bashloop";
/// Where it writes its logs, up to version 5.0 and after that.
const LOG_DIRECTORIES: [&str; 2] = ["logs/run_evaluation", "logs/evaluation"];
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct SwebenchGrader {
    program: PathBuf,
    /// The user's own flags for it.
    arguments: Vec<String>,
    rows: HashMap<String, Row>,
}

pub struct Submission<'a> {
    pub task: &'a Task,
    pub patch: String,
}

impl SwebenchGrader {
    /// Fails unless the grader is installed and can grade all of `rows`.
    pub fn new(rows: HashMap<String, Row>, arguments: &[String]) -> Result<Self> {
        rows.values().try_for_each(check_gradable)?;
        Ok(Self { program: find_grader_program()?, arguments: arguments.to_vec(), rows })
    }

    pub fn get_row(&self, id: &str) -> Option<&Row> {
        self.rows.get(id)
    }

    /// Passes `on_outcome` the index and the outcome of each submission as soon as there is one.
    /// `grading_directory` gets a subdirectory with the grader's input and logs.
    pub fn grade_patches(
        &self,
        submissions: &[Submission],
        grading_directory: &Path,
        worker_count: usize,
        mut on_outcome: impl FnMut(usize, TestOutcome) -> Result<()>,
    ) -> Result<()> {
        let mut pending_indices = Vec::new();
        for (index, submission) in submissions.iter().enumerate() {
            // The grader skips an empty patch, and counts it as unresolved.
            if submission.patch.is_empty() {
                on_outcome(index, TestOutcome::Failed { cause: None })?;
            } else {
                pending_indices.push(index);
            }
        }
        if pending_indices.is_empty() {
            return Ok(());
        }
        // Each call has a new id, because the grader reuses an old report even for a changed patch.
        let run_id = generate_id();
        let directory = grading_directory.join(&run_id);
        self.write_input(&directory, pending_indices.iter().map(|&index| &submissions[index]))?;
        let log_path = directory.join("log.txt");
        if pending_indices.len() > 1 {
            print_line(&format!(
                "Grading {} patches; follow it in {log_path:?}",
                pending_indices.len()
            ));
        }
        let mut process = self.spawn_grader(&directory, &run_id, &log_path, worker_count)?;
        let exit_status = loop {
            // The logs are read once more after the grader has exited.
            let exit_status = process.grader.try_wait()?;
            for index in std::mem::take(&mut pending_indices) {
                let id = &submissions[index].task.id;
                let read_from = |logs| {
                    read_outcome(&directory.join(logs).join(&run_id).join(MODEL_NAME).join(id), id)
                };
                match LOG_DIRECTORIES.into_iter().find_map(read_from) {
                    Some(outcome) => on_outcome(index, outcome)?,
                    None => pending_indices.push(index),
                }
            }
            match exit_status {
                Some(exit_status) => break exit_status,
                None => std::thread::sleep(POLL_INTERVAL),
            }
        };
        if !exit_status.success() {
            print_line(&format!("The grader failed:\n{}", format_log_tail(&fs::read(&log_path)?)));
        }
        let cause = format!("the grader gave no verdict; its logs are in {directory:?}");
        pending_indices.into_iter().try_for_each(|index| {
            on_outcome(index, TestOutcome::NotTested { cause: cause.clone() })
        })
    }

    fn write_input<'a>(
        &self,
        directory: &Path,
        submissions: impl Iterator<Item = &'a Submission<'a>>,
    ) -> Result<()> {
        let mut rows = Vec::new();
        let mut predictions = Vec::new();
        for Submission { task, patch } in submissions {
            let mut row = self.get_row(&task.id).context("its row is missing")?.0.clone();
            row["image"] = task.image.clone().into();
            rows.push(row);
            predictions.push(Prediction {
                instance_id: task.id.clone(),
                model_name_or_path: MODEL_NAME,
                model_patch: patch.clone(),
            });
        }
        fs::create_dir_all(directory)?;
        write_atomically(&directory.join("rows.json"), serde_json::to_vec(&rows)?)?;
        write_json(&directory.join(PREDICTIONS_FILE), &predictions)
    }

    /// The grader has timeouts of its own.
    fn spawn_grader(
        &self,
        directory: &Path,
        run_id: &str,
        log_path: &Path,
        worker_count: usize,
    ) -> Result<GraderProcess> {
        let log = File::create(log_path)?;
        let grader = build_program_command(&self.program)
            .args(["eval", "rows.json", "-p", PREDICTIONS_FILE, "--run-id", run_id])
            .args(["-j", &worker_count.to_string()])
            .args(&self.arguments)
            .current_dir(directory)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .context("cannot start the grader")?;
        let watchdog = build_program_command("bash")
            .args(["-p", "-c", include_str!("grader_watchdog.sh"), "watchdog"])
            .args([&grader.id().to_string(), &get_engine_program(), run_id])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(GraderProcess { grader, watchdog })
    }
}

struct GraderProcess {
    grader: Child,
    watchdog: Child,
}

impl Drop for GraderProcess {
    fn drop(&mut self) {
        // Waiting closes the watchdog's stdin first, upon which it ends the grader.
        self.watchdog.wait().ok();
        self.grader.wait().ok();
    }
}

/// A relative path is resolved now, because the grader starts in another directory.
fn find_grader_program() -> Result<PathBuf> {
    let program = read_env_var("BASHLOOP_GRADER").unwrap_or("swebench".into());
    let mut candidates = vec![PathBuf::from(&program)];
    if !program.contains('/') {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        candidates =
            std::env::split_paths(&search_path).map(|directory| directory.join(&program)).collect();
    }
    let advice = "the grader is missing: pip install 'swebench>=5', or set BASHLOOP_GRADER to it";
    Ok(std::path::absolute(candidates.into_iter().find(|path| path.is_file()).context(advice)?)?)
}

fn check_gradable(row: &Row) -> Result<()> {
    let grader_repository = match row.detect_family() {
        RowFamily::SweBench if row.get_text("eval_script").is_some() => return Ok(()),
        RowFamily::SweBench => bail!(
            "the rows have no eval_script; name newer ones (`grade DIR verified`), or give \
            preds.json to swebench 4"
        ),
        RowFamily::Pro => "scaleapi/SWE-bench_Pro-os",
        RowFamily::Smith => "SWE-bench/SWE-smith",
        RowFamily::Rebench => "SWE-rebench/SWE-bench-fork",
    };
    bail!(
        "this data set has a grader of its own: give preds.json to github.com/{grader_repository}"
    )
}
