//! Runs bashloop's own agent on one trial, in a worker thread. The model's key stays in this
//! process; only commands enter the workspace.

use super::restore::{Drift, Restorer, list_recorded_commands, remove_snapshot, save_snapshot};
use super::suspension::measure_total_suspension;
use crate::store::files::PRIVATE_MODE;
use crate::store::result::TrialResult;
use crate::store::trial::{LOG_FILE, RECORD_FILE, has_reply};
use crate::workspace::handle::{Workspace, check_disk_space, mentions_full_disk};
use anyhow::Result;
use bashloop::agent::{Shell, StopReason};
use bashloop::cli::options::Options;
use bashloop::cli::session::{Outcome, Session};
use bashloop::cli::setup::{SessionParts, build_model, start_session};
use bashloop::cli::terminal::Terminal;
use bashloop::harness::entry::Entry;
use bashloop::harness::record::{Record, read_entries};
use bashloop::harness::reusable_shell::ReusableShell;
use bashloop::harness::secrets::{MaskingShell, Secrets};
use bashloop::message::{FEEDBACK_LABEL, Message, find_submission, iter_replies};
use bashloop::model::retry::BatchState;
use bashloop::output::Output;
use bashloop::util::text::normalize_text;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

pub struct BashloopAgent<'a> {
    pub options: Options,
    pub system_prompt: Option<&'a str>,
    pub secrets: &'a Secrets,
    pub batch: &'a BatchState,
    /// What the model is told.
    pub task_text: &'a str,
    pub workspace: &'a Workspace,
    pub trial_directory: &'a Path,
}

/// The run stopped before its first reply, so the model had no chance.
#[derive(Debug)]
pub struct NoReply(pub StopReason);

impl fmt::Display for NoReply {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the model gave no reply before the run stopped with {:?}", self.0)
    }
}

impl std::error::Error for NoReply {}

/// Fails if the disk is full. The command then gets no result, and a resume tells the model so.
struct DiskCheckingShell(Rc<ReusableShell>);

impl Shell for DiskCheckingShell {
    fn run_command(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        let output = self.0.run_command(command, timeout)?;
        if mentions_full_disk(&output.bytes) {
            check_disk_space(&self.0)?;
        }
        Ok(output)
    }
}

impl BashloopAgent<'_> {
    /// Brings the workspace and the record to the end of the run, from wherever the record stops.
    /// It notes in `result` how that went.
    pub fn run_to_end(&self, result: &mut TrialResult) -> Result<()> {
        let path = self.trial_directory.join(RECORD_FILE);
        if path.exists() {
            let (record, content) = Record::open_file(&path, self.secrets.clone())?;
            if has_reply(&content.entries) {
                result.resumed = true;
                let drift = self.restore_workspace(&content.entries)?;
                result.drifted_steps = drift.step_numbers.clone();
                if !needs_model(&content.entries, &drift) {
                    return Ok(());
                }
                record.repair_tail(&content)?;
                return self.run_session(record, content.entries, &drift, result);
            }
            // Nothing in it was paid for, and its task or its prompt may have been corrected since.
            fs::remove_file(&path)?;
        }
        remove_snapshot(self.trial_directory);
        let record = Record::create_file(&path, &[], self.secrets.clone())?;
        self.run_session(record, Vec::new(), &Drift::default(), result)
    }

    fn restore_workspace(&self, entries: &[Entry]) -> Result<Drift> {
        let shell = Box::new(DiskCheckingShell(self.workspace.shell.clone()));
        let mut restorer = Restorer {
            workspace: self.workspace,
            shell: &mut MaskingShell { shell, secrets: self.secrets.clone() },
            timeout: self.options.command_timeout.min(self.options.time_limit),
            max_output_bytes: self.options.max_output_bytes,
        };
        restorer.restore_workspace(&list_recorded_commands(entries), self.trial_directory)
    }

    fn run_session(
        &self,
        record: Record,
        history: Vec<Entry>,
        drift: &Drift,
        result: &mut TrialResult,
    ) -> Result<()> {
        let mut session = self.start_session(record, history, result)?;
        if let Some(text) = drift.describe_for_model() {
            let text = format!("{FEEDBACK_LABEL} {text}");
            // The model must confirm a submission that it made for another tree.
            let withdraws =
                !drift.is_tree_exact && find_submission(&session.agent.messages).is_some();
            session.agent.append_message(if withdraws {
                Message::Rejection(text)
            } else {
                Message::Feedback(text)
            })?;
        }
        let outcome = run_uncharged_for_suspension(&mut session);
        let has_reply = iter_replies(&session.agent.messages).next().is_some();
        match (outcome.error, outcome.stop_reason) {
            (Some(error), _) => {
                // If this fails too, the next attempt has only the recorded commands to go by.
                self.save_snapshot().ok();
                Err(error)
            }
            (None, Some(reason)) if !has_reply => Err(NoReply(reason).into()),
            (None, _) => Ok(()),
        }
    }

    fn start_session(
        &self,
        record: Record,
        history: Vec<Entry>,
        result: &mut TrialResult,
    ) -> Result<Session> {
        let log_path = self.trial_directory.join(LOG_FILE);
        let log_file =
            File::options().append(true).create(true).mode(PRIVATE_MODE).open(log_path)?;
        let terminal = Rc::new(Terminal::for_log_file(log_file, self.secrets.clone()));
        let is_new = history.is_empty();
        let model = build_model(&self.options, &terminal, Some(self.batch.clone()))?;
        if model.request_fields.is_object() {
            result.request_settings.get_or_insert_default().add_request(&model.request_fields);
        }
        let parts = SessionParts {
            model,
            shell: Box::new(DiskCheckingShell(self.workspace.shell.clone())),
            shell_settings: self.workspace.shell.settings.clone(),
            terminal,
            record,
            history,
            system_prompt: self.system_prompt.filter(|_| is_new).map(String::from),
            task: is_new.then(|| normalize_text(self.task_text)),
        };
        start_session(&self.options, parts)
    }

    fn save_snapshot(&self) -> Result<()> {
        let entries = read_entries(&self.trial_directory.join(RECORD_FILE))?;
        save_snapshot(self.workspace, self.trial_directory, list_recorded_commands(&entries).len())
    }
}

/// Returns false if the run has ended for good, so that only its patch is missing.
fn needs_model(entries: &[Entry], drift: &Drift) -> bool {
    let may_differ = !drift.step_numbers.is_empty() && !drift.is_tree_exact;
    match entries.last() {
        Some(Entry::End(end)) => {
            end.error.is_some() || may_differ && end.exit_status == "Submitted"
        }
        _ => true,
    }
}

/// If the time runs out because the bench was suspended, the run gets that time back and goes on.
fn run_uncharged_for_suspension(session: &mut Session) -> Outcome {
    loop {
        let earlier_suspension = measure_total_suspension();
        let outcome = session.run_to_end();
        let suspension = measure_total_suspension() - earlier_suspension;
        if outcome.stop_reason != Some(StopReason::TimeExceeded) || suspension.is_zero() {
            return outcome;
        }
        session.agent.limits.deadline += suspension;
    }
}
