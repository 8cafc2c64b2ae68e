//! Decides whether a task is valid: its tests fail as it stands and pass with its solution, each time.

use super::hidden_tests::{Candidate, run_hidden_tests};
use crate::dataset::task::Task;
use crate::process::format_log_tail;
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::git::{GitFunction, call_git};
use crate::workspace::patch::extract_patch;
use anyhow::{Context, Result};
use bashloop::harness::temp_directory::TempDirectory;
use bashloop::output::Output;
use std::path::Path;

/// The context of the error for a solution that does not fit the starting tree.
pub const SOLUTION_CONFLICT: &str = "solution.patch does not apply";

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Unpatched,
    Solved,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Unpatched, Self::Solved];
}

pub enum Validity {
    Proven,
    /// It fails as it stands, and has no solution to try.
    NoSolution,
    Invalid(Defect),
}

pub struct TestRun {
    pub has_passed: bool,
    /// `None` for a row, whose grader keeps its own logs.
    pub output: Option<Output>,
}

/// The first test run that had an unexpected result.
pub struct Defect {
    pub side: Side,
    pub repeat_index: usize,
    pub output: Option<Output>,
}

impl Defect {
    /// Returns whether an earlier run of the same side had the expected result.
    pub fn is_flaky(&self) -> bool {
        self.repeat_index > 0
    }

    pub fn format_message(&self) -> String {
        let mut message = String::from(match self.side {
            Side::Unpatched => "it passes with no patch",
            Side::Solved => "it fails with its solution",
        });
        if self.is_flaky() {
            let run_number = self.repeat_index + 1;
            message = format!("it is flaky: {message} in run {run_number}, but not in run 1");
        }
        if let (Side::Solved, Some(output)) = (self.side, &self.output) {
            message += &format!("\n{}", format_log_tail(&output.bytes));
            if !self.is_flaky() {
                message += "\nA patch leaves out ignored files and new binaries.";
            }
        }
        message
    }
}

/// Calls `run_tests` for each of `sides` in turn, `repeat_count` times, and stops at a defect.
pub fn find_defect(
    sides: &[Side],
    repeat_count: usize,
    mut run_tests: impl FnMut(Side, usize) -> Result<TestRun>,
) -> Result<Option<Defect>> {
    for repeat_index in 0..repeat_count {
        for &side in sides {
            let TestRun { has_passed, output } = run_tests(side, repeat_index)?;
            if has_passed != (side == Side::Solved) {
                return Ok(Some(Defect { side, repeat_index, output }));
            }
        }
    }
    Ok(None)
}

/// Tests a task directory, each time in a fresh workspace.
pub fn validate_task(
    task: &Task,
    factory: &WorkspaceFactory,
    workspace_key: &Path,
    repeat_count: usize,
) -> Result<Validity> {
    let solution_path = task.directory.as_ref().map(|directory| directory.join("solution.patch"));
    let solution = solution_path.filter(|path| path.exists()).map(std::fs::read).transpose();
    let solution = solution.context("cannot read solution.patch")?;
    let sides: &[Side] = if solution.is_some() { &Side::BOTH } else { &[Side::Unpatched] };
    let mut solved_candidate = Candidate::default();
    let defect = find_defect(sides, repeat_count, |side, repeat_index| {
        if let (Side::Solved, 0, Some(solution)) = (side, repeat_index, &solution) {
            solved_candidate = extract_solution(task, factory, workspace_key, solution)?;
        }
        let candidate = match side {
            Side::Unpatched => &Candidate::default(),
            Side::Solved => &solved_candidate,
        };
        let output = run_hidden_tests(task, factory, workspace_key, candidate)?;
        Ok(TestRun { has_passed: output.is_success(), output: Some(output) })
    })?;
    Ok(match defect {
        Some(defect) => Validity::Invalid(defect),
        None if solution.is_some() => Validity::Proven,
        None => Validity::NoSolution,
    })
}

/// Applies `solution` where a model would edit, and extracts the patch from there. So a fix that
/// no extracted patch can hold fails the check.
fn extract_solution(
    task: &Task,
    factory: &WorkspaceFactory,
    workspace_key: &Path,
    solution: &[u8],
) -> Result<Candidate> {
    let workspace = factory.open_workspace(task, workspace_key)?;
    factory.save_starting_tree(task, &workspace)?;
    let temp_directory = TempDirectory::create_unique()?;
    let variants_directory = temp_directory.path.join("solution");
    std::fs::create_dir(&variants_directory)?;
    for (index, variant) in list_solution_variants(solution).iter().enumerate() {
        std::fs::write(variants_directory.join(index.to_string()), variant)?;
    }
    workspace.copy_to_state(&variants_directory, "solution")?;
    call_git(&workspace, GitFunction::ApplySolution).context(SOLUTION_CONFLICT)?;
    let patch = extract_patch(&workspace)?.text;
    let preimage = String::from_utf8(call_git(&workspace, GitFunction::PrintPreimage)?)?;
    Ok(Candidate { patch, preimage: Some(preimage) })
}

/// Returns the forms that `solution` may have had before an editor saved it, the likeliest first.
fn list_solution_variants(solution: &[u8]) -> Vec<Vec<u8>> {
    // Git writes neither a byte order mark nor a last line without a newline.
    let solution = [solution.trim_prefix("\u{feff}".as_bytes()), b"\n"].concat();
    let lines: Vec<&[u8]> = solution.split(|&byte| byte == b'\n').collect();
    // Nor does it end a header with CRLF. The repository may have been converted too, or not.
    if !lines[0].ends_with(b"\r") {
        return vec![solution];
    }
    let lines: Vec<&[u8]> = lines.into_iter().map(|line| line.trim_suffix(b"\r")).collect();
    vec![lines.join(&b'\n'), solution]
}
