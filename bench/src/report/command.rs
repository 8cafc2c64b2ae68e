//! The `report` subcommand.

use super::csv::{CSV_PREFIX, encode_csv};
use super::findings::{describe_findings, describe_settings, format_sections};
use super::html::write_page;
use super::load::load_runs;
use super::output_file::{OutputKind, is_stdout, write_output};
use super::summary::{Report, build_report};
use super::table::{build_table, format_table};
use crate::console::{print_output, sanitize_text};
use anyhow::{Result, ensure};
use clap::Args;
use std::path::PathBuf;
use std::process::ExitCode;

const PAGE: OutputKind =
    OutputKind { description: "a page", prefix: "<!doctype html>", extensions: &["html", "htm"] };
const CSV: OutputKind =
    OutputKind { description: "a table of trials", prefix: CSV_PREFIX, extensions: &[] };

#[derive(Args)]
pub struct ReportArguments {
    /// Output directories of `run`, or Harbor jobs. Each later run is compared with the first
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write it as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write one row for each trial
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

pub fn print_report(arguments: &ReportArguments) -> Result<ExitCode> {
    let is_same_file = arguments.html.is_some() && arguments.html == arguments.csv;
    ensure!(!is_same_file, "--html and --csv name the same file");
    let runs = load_runs(&arguments.directories)?;
    let report = build_report(&runs);
    if let Some(path) = &arguments.html {
        write_output(path, &PAGE, |writer| write_page(writer, &report, &runs))?;
    }
    if let Some(path) = &arguments.csv {
        write_output(path, &CSV, |writer| Ok(writer.write_all(&encode_csv(&runs)?)?))?;
    }
    // Such a file is the whole output. Text after it would become a part of it.
    if arguments.html.iter().chain(&arguments.csv).any(|path| is_stdout(path)) {
        return Ok(ExitCode::SUCCESS);
    }
    let text = if arguments.json {
        serde_json::to_string_pretty(&report)? + "\n"
    } else {
        format_report(&report)
    };
    print_output(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn format_report(report: &Report) -> String {
    let settings = format_sections(&describe_settings(report));
    let table = format_table(&build_table(report));
    let findings = format_sections(&describe_findings(report));
    sanitize_text(&format!("{}\n{table}{findings}", settings.trim_start()))
}
