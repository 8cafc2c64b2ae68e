//! The `show` subcommand.

use super::atif::encode_atif;
use super::chat::encode_chat;
use super::mini::encode_mini;
use super::trajectory::Trajectory;
use super::transcript::format_transcript;
use crate::console::{print_output, sanitize_text};
use anyhow::{Result, ensure};
use bashloop::harness::entry::Entry;
use bashloop::harness::record::read_entries;
use clap::{Args, ValueEnum};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct ShowArguments {
    /// A record of bashloop
    record: PathBuf,
    #[arg(long, value_name = "NAME", default_value = "text", help = "What to print")]
    format: ExportFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum ExportFormat {
    /// Each step's text, commands and outputs
    Text,
    /// mini-swe-agent's trajectory
    Mini,
    /// Harbor's trajectory
    Atif,
    /// The messages as they were last sent, with reasoning, on one line
    Chat,
}

pub fn show_record(arguments: &ShowArguments) -> Result<ExitCode> {
    let entries = read_entries(&arguments.record)?;
    let has_message = |entry: &Entry| match entry {
        Entry::Start(start) => start.system_prompt.is_some(),
        Entry::Message(_) => true,
        Entry::End(_) => false,
    };
    ensure!(entries.iter().any(has_message), "{} holds no run yet", arguments.record.display());
    print_output(&match arguments.format {
        ExportFormat::Text => sanitize_text(&format_transcript(&Trajectory::from_entries(entries))),
        ExportFormat::Mini => {
            format!("{:#}\n", encode_mini(&Trajectory::from_entries(entries), None))
        }
        ExportFormat::Atif => format!("{:#}\n", encode_atif(&Trajectory::from_entries(entries))),
        ExportFormat::Chat => encode_chat(entries),
    })?;
    Ok(ExitCode::SUCCESS)
}
