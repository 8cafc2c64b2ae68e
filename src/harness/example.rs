//! A worked example: the turns of another record, which precede the task in each request.

use super::entry::{Entry, collect_messages, decode_entry, encode_message};
use super::record::read_entries;
use super::resume::complete_last_step;
use super::secrets::Secrets;
use crate::message::{Message, Reply, iter_replies};
use anyhow::{Result, ensure};
use std::path::Path;

/// Secrets are masked, as they are in the run's own messages.
pub fn read_example(path: &Path, secrets: &Secrets) -> Result<Vec<Message>> {
    let mut messages = collect_messages(read_entries(path)?);
    messages.extend(complete_last_step(&messages));
    let example: Vec<Message> =
        messages.into_iter().filter_map(|message| convert_message(message, secrets)).collect();
    ensure!(
        matches!(example.first(), Some(Message::User(_)))
            && iter_replies(&example).next().is_some(),
        "the example {path:?} must have a task and then at least one reply"
    );
    Ok(example)
}

fn convert_message(message: Message, secrets: &Secrets) -> Option<Message> {
    let message = match message {
        Message::System(_) | Message::Elision(_) | Message::Summary(..) => return None,
        // The provider's own messages may be signed for the conversation that they came from.
        Message::Assistant(Reply { text, tool_calls, finish_reason, .. }) => {
            Message::Assistant(Reply { text, tool_calls, finish_reason, ..Reply::default() })
        }
        other => other,
    };
    let mut entry = encode_message(&message)?;
    secrets.mask_json(&mut entry);
    if let Some(Entry::Message(masked)) = decode_entry(&entry) { Some(masked) } else { None }
}

/// Its replies are scripted. They show a small model the habits that it lacks.
pub fn load_built_in_example() -> Vec<Message> {
    let lines = include_str!("example.jsonl").lines();
    let entries = lines.filter_map(|line| decode_entry(&line.parse().expect("each line is JSON")));
    collect_messages(entries.collect())
}

/// Returns the example that was in use at the end of `history`, if one was ever chosen.
pub fn find_recorded_example(history: &[Entry]) -> Option<Vec<Message>> {
    history.iter().rev().find_map(|entry| match entry {
        Entry::Start(start) => start.example.clone(),
        _ => None,
    })
}
