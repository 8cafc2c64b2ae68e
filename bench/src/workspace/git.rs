//! Calls the functions of `git.sh` in a workspace.

use super::handle::Workspace;
use crate::process::run_checked_script;
use anyhow::{Context, Result};

/// `git.sh` describes each, under its name in snake case.
#[derive(Clone, Copy)]
pub enum GitFunction {
    SaveStartingTree,
    PrintPatch,
    PrintStagedPatch,
    PrintBinaryPatch,
    DropLargeFiles,
    PrintPreimage,
    SearchStartingTree,
    RestorePreimage,
    PrintSnapshot,
    RestoreSnapshot,
    PrepareGrading,
    ApplyPatch,
    ApplySolution,
}

impl GitFunction {
    fn get_name(self) -> &'static str {
        match self {
            Self::SaveStartingTree => "save_starting_tree",
            Self::PrintPatch => "print_patch",
            Self::PrintStagedPatch => "print_staged_patch",
            Self::PrintBinaryPatch => "print_binary_patch",
            Self::DropLargeFiles => "drop_large_files",
            Self::PrintPreimage => "print_preimage",
            Self::SearchStartingTree => "search_starting_tree",
            Self::RestorePreimage => "restore_preimage",
            Self::PrintSnapshot => "print_snapshot",
            Self::RestoreSnapshot => "restore_snapshot",
            Self::PrepareGrading => "prepare_grading",
            Self::ApplyPatch => "apply_patch",
            Self::ApplySolution => "apply_solution",
        }
    }
}

pub fn call_git(workspace: &Workspace, function: GitFunction) -> Result<Vec<u8>> {
    call_git_with_input(workspace, function, "")
}

/// Returns the function's stdout. Git's warnings are shown only if it fails, so that they cannot
/// end up in a patch.
pub fn call_git_with_input(
    workspace: &Workspace,
    function: GitFunction,
    input: &str,
) -> Result<Vec<u8>> {
    let definitions = concat!(include_str!("purge.sh"), include_str!("git.sh"));
    let name = function.get_name();
    // Inside the command substitution, bash would parse the definitions twice.
    let script = format!(
        r#"{definitions}
        set +e
        {{ messages=$(set -e; {name} 2>&1 >&3); }} 3>&1
        code=$?; [ $code = 0 ] || echo "$messages"; exit $code"#
    );
    run_checked_script(&workspace.shell, &script, input)
        .with_context(|| format!("git failed in {name}"))
}
