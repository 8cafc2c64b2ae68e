//! The `bashloop` program: from its arguments to its output and its exit code.

use super::advice::{describe_error, format_resume_command};
use super::latest_record::save_latest_record;
use super::options::Options;
use super::record_choice::RecordChoice;
use super::session::{Outcome, Session};
use super::setup::{SessionParts, VERSION, build_model, collect_secrets, start_session};
use super::shell_setup::{CommandShell, build_shell};
use super::terminal::Terminal;
use super::terminal_input::read_task;
use crate::agent::StopReason;
use crate::harness::totals::Totals;
use crate::harness::verify::VERIFICATION_FAILED;
use crate::message::find_submission;
use crate::util::text::{escape_control_characters, read_text_file};
use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use std::io::{IsTerminal, Write, stdin, stdout};
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;

const EXIT_SUBMITTED: u8 = 0;
const EXIT_ERROR: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_LIMIT: u8 = 3;
const EXIT_VERIFICATION_FAILED: u8 = 4;

pub fn run_program() -> ExitCode {
    let options = parse_options();
    let secrets = collect_secrets(options.as_ref().unwrap_or(&Options::default()));
    let terminal = Rc::new(Terminal::for_stderr(secrets));
    match options.and_then(|options| run_with_options(&options, &terminal)) {
        Ok(exit_code) => exit_code.into(),
        Err(error) => {
            terminal.print_notice(&format!("bashloop: {}", describe_error(&error)));
            EXIT_USAGE.into()
        }
    }
}

fn parse_options() -> Result<Options> {
    let arguments: Result<Vec<String>, _> =
        std::env::args_os().skip(1).map(|argument| argument.into_string()).collect();
    let arguments = arguments.map_err(|argument| anyhow!("{argument:?} is not UTF-8"))?;
    Options::default().parse_arguments(&arguments)
}

/// Returns the exit code. `Err` is wrong usage.
fn run_with_options(options: &Options, terminal: &Rc<Terminal>) -> Result<u8> {
    if options.prints_help || options.prints_version {
        let help = if options.prints_help { include_str!("help.txt") } else { "" };
        write!(stdout(), "bashloop {VERSION}\n{help}")?;
        return Ok(EXIT_SUBMITTED);
    }
    let directory = options.working_directory.as_deref().unwrap_or(Path::new("."));
    ensure!(directory.is_dir(), "-C takes a directory, not {directory:?}");
    let working_directory = &directory.canonicalize()?;
    let record_choice = RecordChoice::from_options(options, working_directory, &terminal.secrets)?;
    let mut options = options.clone();
    // Assistance would change the format and the prompt in the middle of a history.
    options.assistance = options.assistance.or(record_choice.was_unassisted().then_some(false));
    let options = &options;
    let model = build_model(options, terminal, None)?;
    let can_confirm = options.skips_confirmation || stdin().is_terminal();
    ensure!(
        can_confirm,
        "there is no terminal to confirm commands on; -y runs them without confirmation"
    );
    record_choice.check_safeguards(options, working_directory)?;
    let system_prompt = options.system_prompt_file.as_deref().map(read_text_file).transpose()?;
    let CommandShell { shell, settings: shell_settings, temp_directory: _temp_directory } =
        build_shell(options, working_directory, terminal)?;
    let task = obtain_task(options, terminal, record_choice.has_task())?;

    let (record, history) = record_choice.open_record(working_directory)?;
    // Without a state directory, only `--continue` is lost.
    save_latest_record(working_directory, &record.path).ok();
    terminal
        .print_notice(&format!("Recording to {} (--resume continues it)", record.path.display()));
    let terminal = terminal.clone();
    let parts = SessionParts {
        model,
        shell,
        shell_settings,
        terminal,
        record,
        history,
        system_prompt,
        task,
    };
    let mut session = start_session(options, parts)?;
    let outcome = session.run_to_end();
    Ok(report_outcome(options, &session, &outcome))
}

/// Returns `None` only for a resume that adds no instruction.
fn obtain_task(options: &Options, terminal: &Terminal, has_task: bool) -> Result<Option<String>> {
    let task = match (&options.task, &options.task_file) {
        (Some(task), _) => task.clone(),
        (None, Some(path)) => read_text_file(path)?,
        (None, None) if has_task => return Ok(None),
        (None, None) if stdin().is_terminal() => read_task(terminal)?,
        (None, None) => String::new(),
    };
    ensure!(!task.trim().is_empty(), "no task: give -t TEXT or --task-file FILE");
    Ok(Some(task))
}

/// Prints the submission or the JSON result, and returns the exit code.
fn report_outcome(options: &Options, session: &Session, outcome: &Outcome) -> u8 {
    let exit_code = match outcome.stop_reason {
        Some(StopReason::Submitted) => EXIT_SUBMITTED,
        Some(VERIFICATION_FAILED) => EXIT_VERIFICATION_FAILED,
        Some(_) => EXIT_LIMIT,
        None => EXIT_ERROR,
    };
    let totals = Totals::from_messages(&session.agent.messages);
    let mut submission = "";
    if exit_code == EXIT_SUBMITTED {
        submission = find_submission(&session.agent.messages).unwrap_or_default();
    } else {
        let command = format_resume_command(
            options,
            &totals,
            &session.record.path,
            &session.terminal.secrets,
        );
        session.terminal.print_notice(&format!("To go on: {command}"));
    }
    let printed = if options.prints_json {
        print_result(&encode_result(outcome, &totals, submission, &session.record.path))
    } else {
        print_result(submission)
    };
    if let Err(error) = printed {
        session.terminal.print_notice(&format!("cannot print the result: {error}"));
        return EXIT_ERROR;
    }
    exit_code
}

fn encode_result(outcome: &Outcome, totals: &Totals, submission: &str, record: &Path) -> String {
    let tokens = totals.get_tokens();
    let result = json!({
        "steps": totals.step_count,
        "cost": totals.get_cost(),
        "cuts": totals.elision_count,
        "summaries": totals.summary_count,
        "tokens": {
            "input": tokens.map(|tokens| tokens.input),
            "cached": tokens.map(|tokens| tokens.cached),
            "output": tokens.map(|tokens| tokens.output),
        },
        "exit_status": outcome.get_exit_status(),
        "submission": submission,
        "record": record.to_string_lossy(),
    });
    format!("{result}\n")
}

/// Writes `text` to stdout: exactly for a program to read, and escaped for a terminal.
pub fn print_result(text: &str) -> std::io::Result<()> {
    let text = if stdout().is_terminal() { &escape_control_characters(text) } else { text };
    stdout().write_all(text.as_bytes())?;
    stdout().flush()
}
