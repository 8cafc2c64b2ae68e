//! What the user can do about a run that stopped short.

use super::options::{Flag, Options};
use crate::harness::secrets::Secrets;
use crate::harness::totals::Totals;
use crate::model::error::ModelError;
use crate::util::text::quote_argument;
use std::path::Path;

/// These flags describe the start of a run, and so are not repeated at a resume.
const START_FLAGS: &[&str] =
    &["--task", "--task-file", "--system", "--example", "--output", "--resume", "--continue"];

/// Returns the message of `error`, followed by a remedy if one is known.
pub fn describe_error(error: &anyhow::Error) -> String {
    match error.downcast_ref().and_then(find_remedy) {
        Some(remedy) => format!("{error:#}\n{remedy}"),
        None => format!("{error:#}"),
    }
}

fn find_remedy(error: &ModelError) -> Option<&'static str> {
    Some(match error {
        ModelError::Unreachable { cause, .. } if cause.contains("CaUsedAsEndEntity") => {
            "The server's certificate is marked as a CA's. Create it again with \
            `-addext basicConstraints=critical,CA:FALSE`, and put that one in SSL_CERT_FILE."
        }
        ModelError::NoToolSupport { .. } => {
            "Give --api text, which needs no tool support; for OpenAI's models, --api responses."
        }
        ModelError::TimedOut { .. } => {
            "Raise --model-timeout, or keep the connection active with --param stream=true."
        }
        ModelError::Unreachable { .. } => {
            "Start the server, or check --base-url, the proxy variables and SSL_CERT_FILE."
        }
        ModelError::UnknownCost { .. } => "Give --price IN,OUT, or -l 0 for no limit.",
        ModelError::Rejected { status, .. } => match status {
            ..400 => {
                "Redirects are not followed, to keep the key safe; give the final URL as --base-url."
            }
            400 => "Check the model's name, --api and --param, and the account's credit.",
            401 => "Check the API key.",
            402 => "Add credit to the account.",
            403 => "Check that the API key may use this model.",
            404 => "Check the model's name, --base-url and --api.",
            429 => "Check the account's quota and billing.",
            _ => return None,
        },
        ModelError::MissingKey { .. }
        | ModelError::RetriesExhausted { .. }
        | ModelError::DeadlineInOutage { .. } => return None,
    })
}

/// Returns the command that continues a run. It doubles a limit that the run has reached.
pub fn format_resume_command(
    options: &Options,
    totals: &Totals,
    record_path: &Path,
    secrets: &Secrets,
) -> String {
    let mut flags = options.flags.clone();
    flags.retain(|flag| !START_FLAGS.contains(&flag.name.as_str()));
    let mut set_flag = |name: &str, value: String| {
        flags.retain(|flag| flag.name != name);
        flags.push(Flag { name: name.into(), value: Some(value) });
    };
    if totals.step_count >= options.max_steps {
        set_flag("--step-limit", (totals.step_count * 2).to_string());
    }
    if totals.known_cost >= options.max_cost {
        set_flag("--cost-limit", (totals.known_cost * 2.0).ceil().to_string());
    }
    set_flag("--resume", record_path.to_string_lossy().into());

    let mut arguments: Vec<String> = std::env::args().take(1).collect();
    for flag in flags {
        arguments.push(flag.name.clone());
        match flag.value {
            // The terminal would show a mask, and the command would pass that as the value.
            Some(value) if flag.name == "--pass-env" && secrets.mask_text(&value) != value => {
                arguments.extend(value.split('=').next().map(String::from));
            }
            // As it stands the command is refused, which reminds the user to add the value.
            Some(value) if flag.name == "--header" => {
                arguments.extend(value.split_inclusive(':').next().map(String::from));
            }
            value => arguments.extend(value),
        }
    }
    let quoted: Vec<String> = arguments.iter().map(|argument| quote_argument(argument)).collect();
    quoted.join(" ")
}
