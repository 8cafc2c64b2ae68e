//! What the user types: the task, and the answer to a confirmation.
//!
//! The terminal's own line editing will not do. It truncates a line at 4,095 bytes, and cannot tell
//! a pasted newline from Enter.

use super::terminal::Terminal;
use crate::util::text::{MAX_TEXT_BYTES, escape_control_characters};
use anyhow::{Context, Result, bail, ensure};
use std::io::{IsTerminal, Read, Write, stderr, stdin};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Keys arrive unprocessed, and a read returns nothing after 0.1 s without one.
const RAW_MODE: &[&str] =
    &["-icanon", "-echo", "-isig", "-icrnl", "-ixon", "min", "0", "time", "1"];
/// A terminal that has bracketed paste enabled encloses pasted text in these.
const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";
const ENABLE_BRACKETED_PASTE: &str = "\x1b[?2004h";
const DISABLE_BRACKETED_PASTE: &str = "\x1b[?2004l";
/// On other terminals, a newline is Enter only if this many reads after it find nothing more.
const TASK_IDLE_READS: usize = 5;
const ANSWER_IDLE_READS: usize = 1;
const BURST_GAP: Duration = Duration::from_millis(20);

pub fn read_task(terminal: &Terminal) -> Result<String> {
    let _raw_mode = RawMode::enter()?;
    echo_text(ENABLE_BRACKETED_PASTE);
    terminal.print_notice("What is the task?");
    let task = read_edited_text(TASK_IDLE_READS);
    echo_text(DISABLE_BRACKETED_PASTE);
    task
}

/// Returns the user's reason to refuse the command that was just printed, if there is one.
pub fn confirm_command(terminal: &Terminal) -> Result<Option<String>> {
    let _raw_mode = RawMode::enter()?;
    // An Enter that was typed early would approve a command that the user has not seen.
    while read_byte()?.is_some() {}
    terminal.print_notice("Enter or y runs it. Other text refuses it and goes to the model:");
    let answer = read_edited_text(ANSWER_IDLE_READS)?;
    let is_approved = matches!(answer.to_lowercase().as_str(), "" | "y" | "yes");
    Ok((!is_approved).then(|| format!("the user refused it and said: {answer}")))
}

/// Restores the terminal's settings when it is dropped.
struct RawMode {
    saved_settings: String,
}

impl RawMode {
    fn enter() -> Result<Self> {
        let raw_mode = Self { saved_settings: run_stty(&["-g"])? };
        run_stty(RAW_MODE)?;
        Ok(raw_mode)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        run_stty(&[self.saved_settings.trim()]).ok();
    }
}

/// Setting a terminal's mode without `stty` would take `unsafe` or another crate.
fn run_stty(arguments: &[&str]) -> Result<String> {
    let mut stty = Command::new("stty");
    // PATH may lead into the working directory, where a sandboxed command could plant a program.
    stty.env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
    let output =
        stty.args(arguments).stdin(Stdio::inherit()).output().context("cannot run stty")?;
    ensure!(output.status.success(), "stty failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

/// Returns `None` if no key comes within 0.1 s.
fn read_byte() -> Result<Option<u8>> {
    let start_time = Instant::now();
    let mut byte = [0];
    if stdin().read(&mut byte)? > 0 {
        return Ok(Some(byte[0]));
    }
    // Only a terminal that has hung up returns nothing at once.
    ensure!(start_time.elapsed() > Duration::from_millis(10), "the terminal's input ended");
    Ok(None)
}

/// Returns one character or one escape sequence, or `None` if no key comes within 0.1 s.
fn read_key() -> Result<Option<String>> {
    let mut bytes = Vec::new();
    while let Some(byte) = read_byte()? {
        bytes.push(byte);
        let is_incomplete = match bytes[..] {
            [0x1b] | [0x1b, b'[' | b'O'] => true,
            [0x1b, b'[', .., last] => !(0x40..=0x7e).contains(&last),
            _ => str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_none()),
        };
        if !is_incomplete {
            break;
        }
    }
    Ok((!bytes.is_empty()).then(|| String::from_utf8_lossy_owned(bytes)))
}

/// Reads up to an Enter that is not part of a paste.
fn read_edited_text(required_idle_reads: usize) -> Result<String> {
    let mut text = String::new();
    let mut is_pasting = false;
    let mut last_key = String::new();
    let mut idle_read_count = 0;
    // Keys that come with no pause are a burst. One with several newlines is a paste.
    let mut burst_newline_count = 0;
    let mut last_key_time = Instant::now();
    loop {
        let Some(key) = read_key()? else {
            idle_read_count += 1;
            let is_enter =
                !is_pasting && burst_newline_count == 1 && matches!(last_key.as_str(), "\r" | "\n");
            if is_enter && idle_read_count >= required_idle_reads {
                return Ok(text.trim().into());
            }
            continue;
        };
        if last_key_time.elapsed() > BURST_GAP || last_key == PASTE_END {
            burst_newline_count = 0;
        }
        match key.as_str() {
            PASTE_START => is_pasting = true,
            PASTE_END => is_pasting = false,
            "\n" if last_key == "\r" => {}
            "\r" | "\n" => {
                append_text(&mut text, "\n");
                burst_newline_count += 1;
            }
            "\x03" => bail!("interrupted by Ctrl-C"),
            _ if is_pasting => append_text(&mut text, &key),
            _ => apply_key(&mut text, &key)?,
        }
        ensure!(text.len() <= MAX_TEXT_BYTES, "the text is over the limit of 16 MiB");
        last_key = key;
        last_key_time = Instant::now();
        idle_read_count = 0;
    }
}

fn apply_key(text: &mut String, key: &str) -> Result<()> {
    let line_start = text.rfind('\n').map_or(0, |index| index + 1);
    let new_length = match key {
        // Ctrl-D
        "\x04" if text.is_empty() => bail!("the terminal's input ended"),
        // Backspace
        "\x7f" | "\x08" => text.floor_char_boundary(text.len().saturating_sub(1)),
        // Ctrl-W
        "\x17" => text.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len(),
        // Ctrl-U
        "\x15" => line_start,
        _ if key != "\t" && key.starts_with(char::is_control) => return Ok(()),
        _ => {
            append_text(text, key);
            return Ok(());
        }
    };
    let erased = text.split_off(new_length.max(line_start));
    echo_text(&"\x08 \x08".repeat(erased.chars().count()));
    Ok(())
}

fn append_text(text: &mut String, addition: &str) {
    text.push_str(addition);
    echo_text(&escape_control_characters(addition));
}

fn echo_text(text: &str) {
    if stderr().is_terminal() {
        stderr().write_all(text.as_bytes()).ok();
    }
}
