//! The agent loop: request a reply, execute its commands, append the results, and repeat.

use crate::message::{FEEDBACK_LABEL, Message, Reply, ToolCall, ToolResult};
use crate::message::{find_submission, iter_replies};
use crate::output::Output;
use anyhow::Result;
use std::time::{Duration, Instant};

/// The run stops after this many consecutive replies with no command that can run.
const MAX_FORMAT_ERRORS: usize = 3;

pub struct Agent {
    pub model: Box<dyn Model>,
    pub shell: Box<dyn Shell>,
    pub hooks: Box<dyn Hooks>,
    pub limits: Limits,
    /// The whole state of the run. It only grows.
    pub messages: Vec<Message>,
}

impl Agent {
    /// `Err` means that the model's server, the shell or a hook failed, never that a command did.
    /// Calling `run_loop` again continues from `messages`.
    pub fn run_loop(&mut self) -> Result<StopReason> {
        let mut format_error_count = 0;
        while format_error_count < MAX_FORMAT_ERRORS {
            if let Some(reason) = self.find_stop_reason() {
                return Ok(reason);
            }
            let reply = match self.model.request_reply(&self.messages, &mut self.limits.deadline)? {
                Response::Reply(reply) => reply,
                Response::Stop(reason) => return Ok(reason),
            };
            self.append_message(Message::Assistant(reply.clone()))?;
            self.execute_calls(&reply)?;
            let has_command = reply.tool_calls.iter().any(|call| call.command.is_ok());
            format_error_count = if has_command { 0 } else { format_error_count + 1 };
        }
        Ok(StopReason::RepeatedFormatError)
    }

    fn find_stop_reason(&self) -> Option<StopReason> {
        let step_count = iter_replies(&self.messages).count();
        let total_cost: f64 = iter_replies(&self.messages).filter_map(|reply| reply.cost).sum();
        if find_submission(&self.messages).is_some() {
            Some(StopReason::Submitted)
        } else if Instant::now() >= self.limits.deadline {
            Some(StopReason::TimeExceeded)
        } else if step_count >= self.limits.max_steps || total_cost >= self.limits.max_cost {
            Some(StopReason::LimitsExceeded)
        } else {
            self.hooks.find_stop_reason(&self.messages)
        }
    }

    /// Appends one result for each call, and then any feedback. The feedback has to wait, because
    /// the APIs accept no message between a call and its result.
    fn execute_calls(&mut self, reply: &Reply) -> Result<()> {
        // This starts with the reply's format error, if it has one.
        let mut feedback_texts: Vec<String> = reply.format_error.iter().cloned().collect();
        for call in &reply.tool_calls {
            let result = self.execute_call(call)?;
            self.append_message(Message::ToolResult(result.clone()))?;
            if let Some(text) = self.hooks.after_call(call, &result, &self.limits) {
                feedback_texts.push(text);
            }
        }
        for text in feedback_texts {
            self.append_message(Message::Feedback(format!("{FEEDBACK_LABEL} {text}")))?;
        }
        Ok(())
    }

    fn execute_call(&mut self, call: &ToolCall) -> Result<ToolResult> {
        let mut result = ToolResult { call_id: call.id.clone(), ..ToolResult::default() };
        match &call.command {
            Err(explanation) => result.text = explanation.clone(),
            Ok(command) if let Some(reason) = self.check_command(command)? => {
                result.text = format!("Not run: {reason}");
            }
            Ok(command) => {
                let output = self.shell.run_command(command, self.limits.get_timeout())?;
                output.fill_result(&mut result, self.limits.max_output_bytes);
            }
        }
        Ok(result)
    }

    /// Returns the reason not to run `command`, if there is one. The hooks may ask the user.
    fn check_command(&mut self, command: &str) -> Result<Option<String>> {
        if find_submission(&self.messages).is_some() || Instant::now() >= self.limits.deadline {
            Ok(Some("an earlier command submitted, or the time ran out.".into()))
        } else if command.contains('\0') {
            Ok(Some("a command cannot hold a NUL byte.".into()))
        } else {
            self.hooks.before_command(command, &self.limits)
        }
    }

    pub fn append_message(&mut self, mut message: Message) -> Result<()> {
        self.hooks.before_append(&mut message)?;
        self.messages.push(message);
        Ok(())
    }
}

pub struct Limits {
    pub max_steps: usize,
    /// In USD. A reply of unknown cost counts as free.
    pub max_cost: f64,
    /// How much of a command's output the model sees.
    pub max_output_bytes: usize,
    pub command_timeout: Duration,
    /// When the whole run must stop.
    pub deadline: Instant,
}

impl Limits {
    /// Returns the timeout for a command that starts now, which must also end by the deadline.
    pub fn get_timeout(&self) -> Duration {
        self.command_timeout.min(self.deadline.saturating_duration_since(Instant::now()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Submitted,
    LimitsExceeded,
    TimeExceeded,
    RepeatedFormatError,
    ContextWindowExceeded,
    /// A stopping rule from outside the core, by its name.
    Custom(&'static str),
}

pub trait Model {
    /// An implementation may extend `deadline` by the time that it lost to an outage.
    fn request_reply(&mut self, messages: &[Message], deadline: &mut Instant) -> Result<Response>;
}

#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
pub enum Response {
    Reply(Reply),
    /// No reply is possible, for example because the context window is full.
    Stop(StopReason),
}

pub trait Shell {
    /// `Err` means that the shell is unusable, never that `command` failed.
    fn run_command(&mut self, command: &str, timeout: Duration) -> Result<Output>;
}

/// The points at which code outside the core joins the loop. Each method does nothing by default.
pub trait Hooks {
    /// Runs before each request. Returning a reason stops the run.
    fn find_stop_reason(&self, _messages: &[Message]) -> Option<StopReason> {
        None
    }

    /// Runs before `message` is appended or acted on, and may edit it.
    fn before_append(&mut self, _message: &mut Message) -> Result<()> {
        Ok(())
    }

    /// Runs before each command. Returning a reason refuses the command.
    fn before_command(&mut self, _command: &str, _limits: &Limits) -> Result<Option<String>> {
        Ok(None)
    }

    /// Gets each call with its result and the limits. Returned text is sent as feedback.
    fn after_call(&mut self, _: &ToolCall, _: &ToolResult, _: &Limits) -> Option<String> {
        None
    }
}

/// `()` stands for no hooks.
impl Hooks for () {}
