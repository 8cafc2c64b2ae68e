//! Brings a fresh workspace to where an interrupted trial's record stops.
//!
//! The recorded commands run again, which also restores what lies outside the tree. They may do
//! something else this time, so each result is compared with the recorded one. If the earlier
//! attempt could save a snapshot of its tree, that overrides what they produce.

use crate::store::files::{read_json, write_privately};
use crate::workspace::git::{GitFunction, call_git, call_git_with_input};
use crate::workspace::handle::Workspace;
use anyhow::{Result, ensure};
use bashloop::agent::Shell;
use bashloop::harness::entry::Entry;
use bashloop::message::{ExitStatus, Message, ToolResult};
use bashloop::output::Output;
use bashloop::util::text::MAX_TEXT_BYTES;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

const SNAPSHOT_FILE: &str = "snapshot.json";

#[derive(Serialize, Deserialize)]
struct Snapshot {
    /// How many recorded commands had run.
    command_count: usize,
    patch: String,
}

pub struct RecordedCommand<'a> {
    step_number: usize,
    text: &'a str,
    result: &'a ToolResult,
}

#[derive(Default)]
pub struct Drift {
    /// The steps whose commands gave another result than the recorded one.
    pub step_numbers: Vec<usize>,
    /// Whether the tree is nevertheless known to be exact.
    pub is_tree_exact: bool,
}

impl Drift {
    /// Returns what to tell the model, if anything differed.
    pub fn describe_for_model(&self) -> Option<String> {
        let steps: Vec<String> = self.step_numbers.iter().map(usize::to_string).collect();
        let consequence = if self.is_tree_exact {
            "The files in the working directory are as you left them, but temporary files and git commits may differ."
        } else {
            "Some of your changes may be missing, so check the files before you submit."
        };
        (!steps.is_empty()).then(|| {
            format!(
                "The run was interrupted, and your commands were run again in a new environment. \
                These steps gave a different result: {}. {consequence}",
                steps.join(", ")
            )
        })
    }
}

/// Returns the commands that ran and have a result.
pub fn list_recorded_commands(entries: &[Entry]) -> Vec<RecordedCommand<'_>> {
    let mut commands = Vec::new();
    let mut step_number = 0;
    let mut calls = [].iter();
    for entry in entries {
        match entry {
            Entry::Message(Message::Assistant(reply)) => {
                step_number += 1;
                calls = reply.tool_calls.iter();
            }
            Entry::Message(Message::ToolResult(result)) => {
                if let Some(Ok(text)) = calls.next().map(|call| &call.command)
                    && result.status.is_some()
                {
                    commands.push(RecordedCommand { step_number, text, result });
                }
            }
            _ => {}
        }
    }
    commands
}

pub fn save_snapshot(
    workspace: &Workspace,
    trial_directory: &Path,
    command_count: usize,
) -> Result<()> {
    workspace.stop_jobs()?;
    let patch = String::from_utf8(call_git(workspace, GitFunction::PrintSnapshot)?)?;
    ensure!(patch.len() <= MAX_TEXT_BYTES, "the snapshot is over the limit of 16 MiB");
    write_privately(
        &trial_directory.join(SNAPSHOT_FILE),
        serde_json::to_vec(&Snapshot { command_count, patch })?,
    )
}

pub fn remove_snapshot(trial_directory: &Path) {
    std::fs::remove_file(trial_directory.join(SNAPSHOT_FILE)).ok();
}

pub struct Restorer<'a> {
    pub workspace: &'a Workspace,
    /// The workspace's shell as the agent has it, with secrets masked.
    pub shell: &'a mut dyn Shell,
    pub timeout: Duration,
    pub max_output_bytes: usize,
}

impl Restorer<'_> {
    pub fn restore_workspace(
        &mut self,
        commands: &[RecordedCommand],
        trial_directory: &Path,
    ) -> Result<Drift> {
        let snapshot: Option<Snapshot> = read_json(&trial_directory.join(SNAPSHOT_FILE)).ok();
        let snapshot = snapshot.filter(|snapshot| snapshot.command_count <= commands.len());
        let (earlier_commands, later_commands) =
            commands.split_at(snapshot.as_ref().map_or(0, |it| it.command_count));
        let mut step_numbers = self.rerun_commands(earlier_commands)?;
        let is_restored = snapshot.is_some_and(|snapshot| {
            call_git_with_input(self.workspace, GitFunction::RestoreSnapshot, &snapshot.patch)
                .is_ok()
        });
        step_numbers.extend(self.rerun_commands(later_commands)?);
        step_numbers.dedup();
        Ok(Drift { step_numbers, is_tree_exact: is_restored && later_commands.is_empty() })
    }

    /// Returns the step numbers of the commands whose results differ from the recorded ones.
    fn rerun_commands(&mut self, commands: &[RecordedCommand]) -> Result<Vec<usize>> {
        let mut step_numbers = Vec::new();
        for command in commands {
            let output = self.shell.run_command(command.text, self.timeout)?;
            if !self.matches_result(&output, command.result) {
                step_numbers.push(command.step_number);
            }
        }
        Ok(step_numbers)
    }

    fn matches_result(&self, output: &Output, recorded: &ToolResult) -> bool {
        let mut result = ToolResult::default();
        output.fill_result(&mut result, self.max_output_bytes);
        // How far a command got before it was killed is not repeatable.
        matches!(output.status, ExitStatus::Exited(_)) && result.text == recorded.text
    }
}
