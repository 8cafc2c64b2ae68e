//! The program's [`Hooks`]: the record, the terminal, the user's hook commands and confirmation.

use super::terminal::Terminal;
use super::terminal_input::confirm_command;
use crate::agent::{Hooks, Limits, StopReason};
use crate::harness::command_hooks::CommandHooks;
use crate::harness::hints::find_hint;
use crate::harness::progress::ProgressMonitor;
use crate::harness::record::Record;
use crate::harness::totals::Totals;
use crate::message::{Message, ToolCall, ToolResult};
use anyhow::Result;
use std::rc::Rc;

pub struct SessionHooks {
    pub record: Rc<Record>,
    pub terminal: Rc<Terminal>,
    pub command_hooks: CommandHooks,
    pub skips_confirmation: bool,
    pub max_cost: f64,
    pub totals: Totals,
    /// `None` unless the model is assisted.
    pub progress_monitor: Option<ProgressMonitor>,
}

impl Hooks for SessionHooks {
    /// The loop's own check of the cost limit counts only steps, and summaries cost money too.
    fn find_stop_reason(&self, _messages: &[Message]) -> Option<StopReason> {
        if self.totals.known_cost >= self.max_cost {
            return Some(StopReason::LimitsExceeded);
        }
        self.progress_monitor.as_ref()?.find_stop_reason()
    }

    fn before_append(&mut self, message: &mut Message) -> Result<()> {
        self.record.append_message(message)?;
        self.totals.add_message(message);
        match message {
            Message::Assistant(reply) => self.terminal.print_reply(reply, &self.totals),
            Message::ToolResult(result) => self.terminal.print_output(&result.text),
            Message::Feedback(text) | Message::Rejection(text) => self.terminal.print_output(text),
            Message::Elision(_) => self.terminal.print_notice("Context full: old outputs elided."),
            Message::Summary(step_count, reply) => {
                self.terminal
                    .print_notice(&format!("Context full: {step_count} steps summarized."));
                self.terminal.print_output(&reply.text);
            }
            Message::System(_) | Message::User(_) => {}
        }
        Ok(())
    }

    fn before_command(&mut self, command: &str, limits: &Limits) -> Result<Option<String>> {
        self.terminal.print_command(command);
        if let Some(reason) = self.command_hooks.run_before_hook(command, limits) {
            return Ok(Some(reason));
        }
        if self.skips_confirmation { Ok(None) } else { confirm_command(&self.terminal) }
    }

    fn after_call(
        &mut self,
        call: &ToolCall,
        result: &ToolResult,
        limits: &Limits,
    ) -> Option<String> {
        let hook_output = self.command_hooks.run_after_hook(call, result, limits);
        let repetition_hint =
            self.progress_monitor.as_mut().and_then(|it| it.add_call(call, result));
        let texts = [find_hint(call, result), repetition_hint, hook_output];
        texts.into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"))
    }
}
