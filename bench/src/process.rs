//! Runs the bench's own helpers: programs on the host, and scripts in a workspace.

use anyhow::{Context, Result, ensure};
use bashloop::harness::reusable_shell::{ReusableShell, Script};
use bashloop::model::provider::list_key_variables;
use bashloop::output::Output;
use bashloop::util::text::MAX_TEXT_BYTES;
use process_control::{ChildExt, Control};
use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Duration;

/// Long enough to pull an image or to repack a large repository.
pub const SCRIPT_TIMEOUT: Duration = Duration::from_hours(1);

/// Returns a command for a helper program, which gets no provider's key.
pub fn build_program_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in list_key_variables() {
        command.env_remove(name);
    }
    command
}

/// Returns the stdout of a program that must succeed within `SCRIPT_TIMEOUT`.
pub fn run_program(command: &mut Command) -> Result<String> {
    run_program_with_input(command, Stdio::null()).map(String::from_utf8_lossy_owned)
}

/// The same, with `input` as stdin and with stdout as bytes.
pub fn run_program_with_input(command: &mut Command, input: Stdio) -> Result<Vec<u8>> {
    let program = command.get_program().to_owned();
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().with_context(|| format!("cannot start {program:?}"))?;
    let output = child.controlled_with_output().time_limit(SCRIPT_TIMEOUT).terminate_for_timeout();
    let output = output.wait()?.with_context(|| format!("{program:?} timed out after an hour"))?;
    ensure!(output.status.success(), "{}", format_log_tail(&output.stderr));
    Ok(output.stdout)
}

/// The output is complete up to 16 MiB. Past that, its middle is dropped.
pub fn run_script(
    shell: &ReusableShell,
    text: &str,
    input: &str,
    timeout: Duration,
) -> Result<Output> {
    shell.run_script(&Script {
        text,
        input,
        timeout,
        extra_head_bytes: MAX_TEXT_BYTES,
        on_start: None,
    })
}

/// Returns the output of a script that must succeed within `SCRIPT_TIMEOUT`.
pub fn run_checked_script(shell: &ReusableShell, text: &str, input: &str) -> Result<Vec<u8>> {
    let output = run_script(shell, text, input, SCRIPT_TIMEOUT)?;
    ensure!(output.is_success(), "{}", format_log_tail(&output.bytes));
    Ok(output.bytes)
}

/// Returns the last lines of `log`, which is where programs say what went wrong.
pub fn format_log_tail(log: &[u8]) -> String {
    let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(1500)..]);
    let lines: Vec<&str> = tail.trim().lines().collect();
    lines[lines.len().saturating_sub(8)..].join("\n")
}
