//! Runs another harness on one trial, inside the workspace.

use super::metering::Metering;
use crate::process::format_log_tail;
use crate::proxy::environment::build_exports;
use crate::proxy::meter::{Meter, MeterState, RequestFailure};
use crate::proxy::relay::{Relay, is_past_deadline};
use crate::proxy::server::Server;
use crate::store::files::write_privately;
use crate::store::redo::retire_record;
use crate::store::result::{TrialResult, TrialStatus};
use crate::store::trial::{LOG_FILE, RECORD_FILE};
use crate::workspace::handle::{Workspace, check_disk_space};
use anyhow::{Result, bail};
use bashloop::cli::advice::describe_error;
use bashloop::cli::options::Options;
use bashloop::cli::setup::{VERSION, list_recorded_flags};
use bashloop::harness::entry::{End, Start};
use bashloop::harness::record::Record;
use bashloop::harness::reusable_shell::{Isolation, Script};
use bashloop::harness::secrets::Secrets;
use bashloop::message::{ExitStatus, Message};
use bashloop::output::Output;
use bashloop::util::system::generate_id;
use bashloop::util::text::{MAX_TEXT_BYTES, quote_argument};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;

pub struct ExternalAgent<'a> {
    pub command: &'a str,
    pub model_name: &'a str,
    pub secrets: &'a Secrets,
    pub options: Options,
    pub task_text: &'a str,
    pub workspace: &'a Workspace,
    pub trial_directory: &'a Path,
}

impl ExternalAgent<'_> {
    pub fn run_to_end(
        &self,
        metering: Option<&Metering>,
        result: &mut TrialResult,
    ) -> Result<TrialStatus> {
        // An agent cannot go on from an earlier attempt, though that may have been paid for.
        retire_record(self.trial_directory)?;
        match metering {
            Some(metering) => self.run_metered(metering, result),
            None => self.run_command("", None).map(|output| convert_status(output.status)),
        }
    }

    fn run_metered(&self, metering: &Metering, result: &mut TrialResult) -> Result<TrialStatus> {
        let Metering { upstream, bridge_directory } = metering;
        let Options { max_steps, max_cost, time_limit, .. } = self.options;
        let meter = Meter::new(upstream, self.start_record()?, max_steps, max_cost);
        let bridge = bridge_directory.open_bridge()?;
        let dummy_key = format!("bashloop-{}", generate_id());
        let exports = build_exports(&upstream.provider, &bridge.helper_command, &dummy_key);
        let deadline = Instant::now() + time_limit;
        let relay = Relay { upstream, meter: &meter, secrets: self.secrets, deadline };
        let output = Server::new(relay, &dummy_key).serve_during(&bridge, || {
            let mut output =
                self.run_command(&exports, Some(&|socket| meter.set_control_socket(socket)))?;
            // The deadline ends a request too, at which the agent may exit before it is killed.
            if !output.is_success() && is_past_deadline(deadline) {
                output.status = ExitStatus::TimedOut(time_limit);
            }
            anyhow::Ok(output)
        })?;

        let mut state = meter.into_state();
        let status = output.and_then(|output| find_metered_status(&mut state, &output));
        result.request_settings = Some(state.request_settings);
        state.record.append_end(&End {
            exit_status: status.as_ref().unwrap_or(&TrialStatus::Error).to_string(),
            error: status.as_ref().err().map(describe_error),
        })?;
        status
    }

    fn start_record(&self) -> Result<Record> {
        let path = self.trial_directory.join(RECORD_FILE);
        let record = Record::create_file(&path, &[], self.secrets.clone())?;
        record.append_start(&Start {
            version: Some(VERSION.into()),
            flags: list_recorded_flags(&self.options),
            model_name: Some(self.model_name.into()),
            is_isolated: self.workspace.shell.settings.isolation != Isolation::None,
            ..Start::default()
        })?;
        record.append_message(&mut Message::User(self.task_text.into()))?;
        Ok(record)
    }

    /// `exports` is shell text that precedes the command. Returns a masked output.
    fn run_command(&self, exports: &str, on_start: Option<&dyn Fn(&UnixStream)>) -> Result<Output> {
        let model_name = quote_argument(self.model_name);
        let mut output = self.workspace.shell.run_script(&Script {
            text: &format!("{exports}export BASHLOOP_MODEL={model_name}\n{}", self.command),
            input: self.task_text,
            timeout: self.options.time_limit,
            extra_head_bytes: MAX_TEXT_BYTES,
            on_start,
        })?;
        self.secrets.mask_bytes(&mut output.bytes);
        write_privately(&self.trial_directory.join(LOG_FILE), &output.bytes)?;
        // Its log is no guide to whether a failure was the disk's.
        check_disk_space(&self.workspace.shell)?;
        // These are the shell's codes for a command that cannot be executed or found.
        if let ExitStatus::Exited(126 | 127) = output.status {
            bail!("--agent cannot run: {}", format_log_tail(&output.bytes));
        }
        Ok(output)
    }
}

fn convert_status(status: ExitStatus) -> TrialStatus {
    match status {
        ExitStatus::Exited(0) => TrialStatus::Submitted,
        ExitStatus::TimedOut(_) => TrialStatus::TimeExceeded,
        ExitStatus::Exited(_) | ExitStatus::Killed => TrialStatus::AgentFailed,
    }
}

/// What the proxy saw counts for more than the exit code, which is 0 after an outage in some agents.
fn find_metered_status(state: &mut MeterState, output: &Output) -> Result<TrialStatus> {
    if let Some(cause) = state.stop_cause.take() {
        return cause.map(|()| TrialStatus::LimitsExceeded);
    }
    match state.last_failure.take() {
        Some(RequestFailure::Error(error)) => Err(error),
        Some(RequestFailure::ContextFull) => Ok(TrialStatus::ContextWindowExceeded),
        None if state.totals.step_count > 0 => Ok(convert_status(output.status)),
        None => {
            let cause = state.last_proxy_error.take().unwrap_or(format_log_tail(&output.bytes));
            bail!("the agent ended before any request of its got a reply: {cause}")
        }
    }
}
