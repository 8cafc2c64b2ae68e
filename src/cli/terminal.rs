//! What the user sees of a run. It goes to stderr or to a log file; stdout is for the result.

use crate::harness::secrets::Secrets;
use crate::harness::totals::Totals;
use crate::message::Reply;
use crate::util::system::read_env_var;
use crate::util::text::escape_control_characters;
use std::fs::File;
use std::io::{IsTerminal, Write, stderr};

const MAX_OUTPUT_LINES: usize = 12;
const MAX_LINE_LENGTH: usize = 160;

/// The values are ANSI codes.
#[derive(Clone, Copy)]
enum Style {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Yellow = 33,
    Cyan = 36,
}

pub struct Terminal {
    /// `None` for stderr.
    log_file: Option<File>,
    uses_color: bool,
    pub secrets: Secrets,
}

impl Terminal {
    pub fn for_stderr(secrets: Secrets) -> Self {
        let uses_color = stderr().is_terminal() && read_env_var("NO_COLOR").is_none();
        Self { log_file: None, uses_color, secrets }
    }

    pub fn for_log_file(file: File, secrets: Secrets) -> Self {
        Self { log_file: Some(file), uses_color: false, secrets }
    }

    pub fn is_interactive(&self) -> bool {
        self.log_file.is_none() && stderr().is_terminal()
    }

    pub fn print_notice(&self, text: &str) {
        self.print_styled(Style::Yellow, text);
    }

    /// `totals` include `reply`.
    pub fn print_reply(&self, reply: &Reply, totals: &Totals) {
        let tokens = match reply.tokens {
            Some(tokens) => format!("{} tokens in, {} out", tokens.input, tokens.output),
            None => "? tokens in, ? out".into(),
        };
        let cost = totals.get_cost().map_or("cost unknown".into(), |cost| format!("${cost:.4}"));
        self.print_styled(
            Style::Bold,
            &format!("\nStep {} | {tokens} | {cost}", totals.step_count),
        );
        for line in reply.text.trim().lines() {
            self.print_styled(Style::Plain, line);
        }
    }

    pub fn print_command(&self, command: &str) {
        self.print_styled(Style::Cyan, &format!("$ {}", command.replace('\n', "\n> ")));
    }

    /// Prints the start of a result or of feedback.
    pub fn print_output(&self, text: &str) {
        let first_lines = text.lines().take(MAX_OUTPUT_LINES);
        let mut lines: Vec<String> =
            first_lines.map(|line| format!("  {line:.MAX_LINE_LENGTH$}")).collect();
        let omitted_count = text.lines().count() - lines.len();
        if omitted_count > 0 {
            lines.push(format!("  ({omitted_count} more lines)"));
        }
        self.print_styled(Style::Dim, &lines.join("\n"));
    }

    fn print_styled(&self, style: Style, text: &str) {
        let mut line = escape_control_characters(&self.secrets.mask_text(text));
        if self.uses_color {
            line = format!("\x1b[{}m{line}\x1b[0m", style as u8);
        }
        line.push('\n');
        // A closed stderr is no reason to stop a paid run.
        match self.log_file.as_ref() {
            Some(mut file) => file.write_all(line.as_bytes()).ok(),
            None => stderr().write_all(line.as_bytes()).ok(),
        };
    }
}
