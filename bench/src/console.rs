//! The bench's own output: messages on stderr, results on stdout.

use anyhow::Result;
use bashloop::cli::options::Options;
use bashloop::cli::program::print_result;
use bashloop::cli::setup::collect_secrets;
use bashloop::harness::secrets::Secrets;
use bashloop::util::text::escape_control_characters;
use std::io::{ErrorKind, IsTerminal, Write, stderr};
use std::sync::LazyLock;

const CLEAR_LINE: &str = "\r\x1b[K";

static ENVIRONMENT_SECRETS: LazyLock<Secrets> =
    LazyLock::new(|| collect_secrets(&Options::default()));

/// Returns `text` with no secret and no control character.
pub fn sanitize_text(text: &str) -> String {
    escape_control_characters(&ENVIRONMENT_SECRETS.mask_text(text))
}

/// Prints a permanent line, over the status line if there is one.
pub fn print_line(line: &str) {
    let prefix = if stderr().is_terminal() { CLEAR_LINE } else { "" };
    stderr().write_all(format!("{prefix}{}\n", sanitize_text(line)).as_bytes()).ok();
}

/// Prints a line that the next one replaces, on a terminal only.
pub fn print_status_line(line: &str) {
    if stderr().is_terminal() {
        stderr().write_all(format!("{CLEAR_LINE}{line}").as_bytes()).ok();
    }
}

/// Writes to stdout. A reader that closes the pipe early, such as `head`, is no error.
pub fn print_output(text: &str) -> Result<()> {
    match print_result(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
