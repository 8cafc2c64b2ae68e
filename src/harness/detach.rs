//! Starts a launcher so that it shares neither our terminal nor our signal dispositions.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

/// Returns a command that runs outside our process group, where Ctrl-C would kill the launcher
/// before it could end the model's command.
pub fn build_detached_command(command_line: &[OsString]) -> Command {
    // In our session, a command such as `zsh -i` could make itself the terminal's foreground
    // group, and Ctrl-C would no longer reach us. Starting a session takes `unsafe`, or `setsid`.
    let needs_session = cfg!(target_os = "linux") && File::open("/dev/tty").is_ok();
    let mut arguments: Vec<OsString> = Vec::new();
    if needs_session {
        arguments.push("setsid".into());
    }
    if *RESETS_SIGNALS {
        arguments.extend(RESET_SIGNALS.map(OsString::from));
    }
    arguments.extend_from_slice(command_line);
    let mut command = Command::new(&arguments[0]);
    command.args(&arguments[1..]);
    if !needs_session {
        command.process_group(0);
    }
    command
}

/// A signal that we ignore, as under `nohup`, would stay ignored in every command, and bash cannot
/// restore it. GNU `env` can.
const RESET_SIGNALS: [&str; 2] = ["/usr/bin/env", "--default-signal"];
static RESETS_SIGNALS: LazyLock<bool> = LazyLock::new(|| {
    let [program, option] = RESET_SIGNALS;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // Rust ignores SIGPIPE (13), and itself restores it for each child. Above 31, libc's own begin.
    let standard_signals = ((1 << 31) - 1) & !(1 << (13 - 1));
    mask.is_some_and(|mask| mask & standard_signals != 0)
        && Command::new(program).arg(option).output().is_ok_and(|output| output.status.success())
});
