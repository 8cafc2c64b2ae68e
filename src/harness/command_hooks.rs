//! The before hook and the after hook: shell commands that the user supplies, run on the host.

use super::reusable_shell::{ReusableShell, Script};
use super::secrets::Secrets;
use crate::agent::Limits;
use crate::message::{ExitStatus, ToolCall, ToolResult};
use crate::output::Output;
use serde_json::json;

pub struct CommandHooks {
    pub before_hook: Option<String>,
    pub after_hook: Option<String>,
    pub host_shell: ReusableShell,
    pub secrets: Secrets,
}

impl CommandHooks {
    /// Returns the reason to refuse `command`. Only exit code 0 allows it, so a before hook that
    /// is missing, crashes or hangs refuses.
    pub fn run_before_hook(&self, command: &str, limits: &Limits) -> Option<String> {
        let output = self.run_hook(self.before_hook.as_ref()?, command, limits);
        if output.is_success() {
            return None;
        }
        let result = output.format_result(limits.max_output_bytes);
        Some(format!("the before hook refused it.\n{result}"))
    }

    /// Shows a command that ran to the after hook, and returns what that prints, if anything.
    pub fn run_after_hook(
        &self,
        call: &ToolCall,
        result: &ToolResult,
        limits: &Limits,
    ) -> Option<String> {
        let hook = self.after_hook.as_ref()?;
        let exit_code = match result.status? {
            ExitStatus::Exited(code) => Some(code),
            ExitStatus::TimedOut(_) | ExitStatus::Killed => None,
        };
        let output = result.text.split_once('\n').map(|(_heading, output)| output);
        let command = call.command.as_ref().ok()?;
        let event = json!({"command": command, "exit_code": exit_code, "output": output});
        let text =
            self.run_hook(hook, &event.to_string(), limits).truncate_text(limits.max_output_bytes);
        Some(text).filter(|text| !text.trim().is_empty())
    }

    /// A hook that cannot start has failed, with the cause as its output.
    fn run_hook(&self, hook: &str, input: &str, limits: &Limits) -> Output {
        let script =
            Script { text: hook, input, timeout: limits.get_timeout(), ..Script::default() };
        let mut output = self.host_shell.run_script(&script).unwrap_or_else(|error| Output {
            bytes: format!("{error:#}").into(),
            ..Output::default()
        });
        self.secrets.mask_bytes(&mut output.bytes);
        output
    }
}
