//! Grades a patch with the `tests/test.sh` of a task directory.

use super::verdict::{TestOutcome, compute_grading_key, save_outcome};
use crate::dataset::file_listing::compute_tests_checksum;
use crate::dataset::task::Task;
use crate::process::{run_checked_script, run_program, run_script};
use crate::store::files::write_atomically;
use crate::store::trial::{PREIMAGE_FILE, TEST_OUTPUT_FILE, Trial};
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::git::{GitFunction, call_git_with_input};
use crate::workspace::handle::{Workspace, check_disk_space, mentions_full_disk};
use anyhow::{Context, Result, ensure};
use bashloop::harness::temp_directory::TempDirectory;
use bashloop::message::ExitStatus;
use bashloop::output::{Output, find_bytes};
use bashloop::util::text::read_text_file;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub const DEFAULT_TEST_TIMEOUT: Duration = Duration::from_secs(600);
/// A suspect failure is the patch's own if it happens this often in a row on a working machine.
const SUSPECT_FAILURE_COUNT: usize = 3;
/// Shell text for the path of the copy of `test.sh`.
const SCRIPT_PATH: &str = r#""${PWD%/*}/.bashloop/tests/test.sh""#;
/// A shell's exit code for a process that got SIGKILL, as from the kernel when memory runs out.
const KILLED_EXIT_CODE: i32 = 137;
/// What bash prints when it gives up at the process limit.
const FORK_FAILURE_PATTERN: &[u8] = b"fork: Resource temporarily unavailable";

/// A patch, and the starting versions of the files that it changes, if those were saved.
#[derive(Default)]
pub struct Candidate {
    pub patch: String,
    pub preimage: Option<String>,
}

impl Candidate {
    pub fn load_from(trial: &Trial) -> Result<Self> {
        let preimage = std::fs::read_to_string(trial.directory.join(PREIMAGE_FILE)).ok();
        Ok(Self { patch: trial.read_patch()?, preimage })
    }
}

/// `Err` means that not even the reason for no verdict could be saved.
pub fn grade_trial(task: &Task, factory: &WorkspaceFactory, trial: &mut Trial) -> Result<()> {
    let candidate = Candidate::load_from(trial)?;
    let outcome = match run_hidden_tests(task, factory, &trial.directory, &candidate) {
        Ok(output) => {
            write_atomically(&trial.directory.join(TEST_OUTPUT_FILE), &output.bytes)?;
            if output.is_success() {
                TestOutcome::Passed
            } else {
                TestOutcome::Failed { cause: None }
            }
        }
        Err(error) => {
            TestOutcome::NotTested { cause: factory.secrets.mask_text(&format!("{error:#}")) }
        }
    };
    save_outcome(trial, &candidate.patch, &compute_grading_key(task, &factory.isolation), outcome)
}

/// Runs the tests in a fresh workspace with the patch applied. `Ok` means that they had their fair
/// chance, so that the exit status is a verdict.
pub fn run_hidden_tests(
    task: &Task,
    factory: &WorkspaceFactory,
    workspace_key: &Path,
    candidate: &Candidate,
) -> Result<Output> {
    let mut attempt_count = 0;
    loop {
        let workspace = factory.open_grading_workspace(task, workspace_key)?;
        apply_candidate(&workspace, candidate).context("the patch does not apply")?;
        install_tests(&workspace, task)?;
        let mut output =
            run_test_script(&workspace, task.test_timeout.unwrap_or(DEFAULT_TEST_TIMEOUT))?;
        factory.secrets.mask_bytes(&mut output.bytes);
        workspace.stop_jobs()?;
        if output.is_success() {
            return Ok(output);
        }
        check_disk_space(&workspace.shell)?;
        attempt_count += 1;
        if !is_suspect_failure(&output) || attempt_count == SUSPECT_FAILURE_COUNT {
            return Ok(output);
        }
    }
}

/// Returns whether the machine may have caused the failure: its memory, disk or process limit.
fn is_suspect_failure(output: &Output) -> bool {
    matches!(output.status, ExitStatus::Killed | ExitStatus::Exited(KILLED_EXIT_CODE))
        || mentions_full_disk(&output.bytes)
        || find_bytes(&output.bytes, FORK_FAILURE_PATTERN).is_some()
}

pub fn apply_candidate(workspace: &Workspace, candidate: &Candidate) -> Result<()> {
    if candidate.patch.is_empty() {
        return Ok(());
    }
    let apply_patch = || call_git_with_input(workspace, GitFunction::ApplyPatch, &candidate.patch);
    let Err(error) = apply_patch() else { return Ok(()) };
    // A setup may write other bytes each time, such as a build's date. A failed apply changes nothing.
    let Some(preimage) = &candidate.preimage else { return Err(error) };
    call_git_with_input(workspace, GitFunction::RestorePreimage, preimage)?;
    apply_patch().map(drop)
}

fn install_tests(workspace: &Workspace, task: &Task) -> Result<()> {
    let directory = task.directory.as_ref().context("it is not a task directory")?;
    let tests_directory = directory.join("tests");
    let script_path = tests_directory.join("test.sh");
    let script = read_text_file(&script_path)? + "\n";
    ensure!(!script.contains('\0'), "its test.sh has a NUL byte");
    let is_normalized = std::fs::read(&script_path)? == script.as_bytes();
    if task.has_linked_tests {
        // In the workspace, a link to a shared file outside `tests/` would lead nowhere.
        let copy = TempDirectory::create_unique()?;
        run_program(
            Command::new("cp")
                .arg("-RL")
                .arg(tests_directory.join("."))
                .arg(copy.path.join("tests")),
        )?;
        workspace.copy_to_state(&copy.path.join("tests"), "tests")?;
    } else {
        workspace.copy_to_state(&tests_directory, "tests")?;
    }
    let is_unchanged = compute_tests_checksum(directory)? == task.tests_checksum;
    ensure!(is_unchanged, "its tests have changed since this command started");
    if is_normalized {
        return Ok(());
    }
    // The script is written again, because bash fails on one that was saved with CRLF.
    let write_script = format!("IFS= read -r -d '' script; printf %s \"$script\" >{SCRIPT_PATH}");
    run_checked_script(&workspace.shell, &write_script, &script).map(drop)
}

fn run_test_script(workspace: &Workspace, timeout: Duration) -> Result<Output> {
    let mut output = run_script(&workspace.shell, &format!("bash {SCRIPT_PATH}"), "", timeout)?;
    if let ExitStatus::TimedOut(_) = output.status {
        let notice = format!("\nThe tests were killed after {} s.\n", timeout.as_secs_f64());
        output.bytes.extend(notice.bytes());
    }
    Ok(output)
}
