//! One run of an agent, from its set-up to the end entry of its record.

use super::advice::describe_error;
use super::terminal::Terminal;
use crate::agent::{Agent, Model, StopReason};
use crate::harness::context::{ContextStrategy, plan_elision};
use crate::harness::entry::End;
use crate::harness::preview::append_preview;
use crate::harness::record::Record;
use crate::harness::summary::request_summary;
use crate::harness::verify::Verifier;
use crate::message::iter_replies;
use crate::model::error::ModelError;
use crate::model::finish::{REFUSED, is_refusal};
use anyhow::Result;
use std::rc::Rc;

/// The `exit_status` of a run that failed, as opposed to one that stopped for a [`StopReason`].
pub const ERROR_STATUS: &str = "Error";

pub struct Session {
    pub agent: Agent,
    pub record: Rc<Record>,
    pub terminal: Rc<Terminal>,
    pub verifier: Option<Verifier>,
    pub context_strategy: ContextStrategy,
    pub previews_files: bool,
    /// `None` unless the strategy is to summarize.
    pub summary_model: Option<Box<dyn Model>>,
}

pub struct Outcome {
    /// `None` if the run failed.
    pub stop_reason: Option<StopReason>,
    /// Why it failed, or the outage in which its time ran out.
    pub error: Option<anyhow::Error>,
}

impl Outcome {
    pub fn get_exit_status(&self) -> String {
        match self.stop_reason {
            Some(StopReason::Custom(name)) => name.into(),
            Some(reason) => format!("{reason:?}"),
            None => ERROR_STATUS.into(),
        }
    }
}

impl Session {
    /// Runs the agent, and records and prints how it ended.
    pub fn run_to_end(&mut self) -> Outcome {
        let outcome = match self.run_agent() {
            Ok(reason) => Outcome { stop_reason: Some(reason), error: None },
            Err(error) if let Some(ModelError::DeadlineInOutage { .. }) = error.downcast_ref() => {
                Outcome { stop_reason: Some(StopReason::TimeExceeded), error: Some(error) }
            }
            Err(error) => Outcome { stop_reason: None, error: Some(error) },
        };
        let error = outcome.error.as_ref().map(describe_error);
        let end = End { exit_status: outcome.get_exit_status(), error };
        // On a full disk this fails too. The record can be resumed without it.
        self.record.append_end(&end).ok();
        let detail = end.error.map_or_default(|error| format!(": {error}"));
        self.terminal.print_notice(&format!("\n{}{detail}", end.exit_status));
        outcome
    }

    /// Context management and verification run outside the loop, and restart it.
    fn run_agent(&mut self) -> Result<StopReason> {
        if self.previews_files {
            append_preview(&mut self.agent)?;
        }
        loop {
            match self.agent.run_loop()? {
                reason @ StopReason::ContextWindowExceeded
                    if self.context_strategy == ContextStrategy::Full =>
                {
                    return Ok(reason);
                }
                StopReason::ContextWindowExceeded
                    if let Some(elision) = plan_elision(&self.agent.messages) =>
                {
                    self.agent.append_message(elision)?;
                }
                StopReason::ContextWindowExceeded if let Some(model) = &mut self.summary_model => {
                    let deadline = &mut self.agent.limits.deadline;
                    match request_summary(model.as_mut(), &self.agent.messages, deadline)? {
                        Ok(summary) => self.agent.append_message(summary)?,
                        Err(reason) => return Ok(reason),
                    }
                }
                StopReason::Submitted if let Some(verifier) = &mut self.verifier => {
                    self.terminal.print_notice("Checking the submission.");
                    if let Some(reason) = verifier.verify_submission(&mut self.agent)? {
                        return Ok(reason);
                    }
                }
                // The loop counts a refusal as a format error, and may stop for that first.
                StopReason::RepeatedFormatError
                    if iter_replies(&self.agent.messages).next_back().is_some_and(is_refusal) =>
                {
                    return Ok(REFUSED);
                }
                reason => return Ok(reason),
            }
        }
    }
}
