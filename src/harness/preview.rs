//! Shows a model the small files that its task names. A small model otherwise often rewrites a file
//! that it has not read.

use crate::agent::Agent;
use crate::message::{FEEDBACK_LABEL, Message};
use crate::util::text::quote_argument;
use anyhow::Result;
use std::collections::HashSet;

/// For all the files together. With the example, this leaves half of a window of 4,096 tokens.
const MAX_PREVIEW_BYTES: usize = 4000;
const MAX_CANDIDATE_COUNT: usize = 1000;

/// Does nothing unless the last message is a task. The hooks may refuse the command that reads.
pub fn append_preview(agent: &mut Agent) -> Result<()> {
    let Some(Message::User(task)) = agent.messages.last() else { return Ok(()) };
    let candidates = list_candidate_paths(task).join(" ");
    let probe = format!(
        r#"root=$(pwd -P); for path in {candidates}; do
            [[ -f $path && $(realpath "$path") == "$root"/* ]] && grep -qI . "$path" && wc -c "$path"
        done 2>/dev/null"#
    );
    let listing = agent.shell.run_command(&probe, agent.limits.get_timeout())?;
    let paths = select_small_files(&String::from_utf8_lossy(&listing.bytes));
    let command = format!("tail -v -n +1 {}", paths.join(" "));
    if paths.is_empty() || agent.hooks.before_command(&command, &agent.limits)?.is_some() {
        return Ok(());
    }
    let output = agent.shell.run_command(&command, agent.limits.get_timeout())?;
    let text = output.truncate_text(agent.limits.max_output_bytes);
    agent.append_message(Message::Feedback(format!(
        "{FEEDBACK_LABEL} The task names these files.\n\n{text}"
    )))
}

/// Returns each word that could be a path below the working directory, and needs no quotes. A
/// hidden file, such as `.env`, is left for the model to ask for.
fn list_candidate_paths(task: &str) -> Vec<&str> {
    let mut seen_paths = HashSet::new();
    task.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c))
        .map(|word| word.trim_prefix("./").trim_end_matches('.'))
        .filter(|path| path.split('/').all(|it| !it.is_empty() && !it.starts_with(['.', '-'])))
        .filter(|path| seen_paths.insert(*path))
        .take(MAX_CANDIDATE_COUNT)
        .collect()
}

/// Each line of `listing` has a size and a path. Returns the quoted paths of the files that fit.
fn select_small_files(listing: &str) -> Vec<String> {
    let mut remaining_bytes = MAX_PREVIEW_BYTES;
    let mut paths = Vec::new();
    for (size, path) in listing.lines().filter_map(|line| line.trim().split_once(' ')) {
        if let Some(rest) = size.parse().ok().and_then(|size| remaining_bytes.checked_sub(size)) {
            remaining_bytes = rest;
            paths.push(quote_argument(path));
        }
    }
    paths
}
