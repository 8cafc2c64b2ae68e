//! A record as a conversation, with each result beside its call.

use bashloop::harness::entry::{End, Entry, Start, collect_messages};
use bashloop::harness::totals::Totals;
use bashloop::message::{ExitStatus, Message, TokenCounts, find_submission, iter_replies};
use serde::Serialize;

#[derive(Default)]
pub struct Trajectory {
    /// The first start entry.
    pub start: Start,
    pub turns: Vec<Turn>,
    pub totals: Totals,
    /// `None` if the run was interrupted.
    pub end: Option<End>,
    /// Empty unless the run ended with a submission that stands.
    pub submission: String,
    pub is_replayed: bool,
}

/// The report's page reads this as JSON.
#[derive(Default, Serialize)]
pub struct Turn {
    pub role: Role,
    pub text: String,
    pub calls: Vec<Call>,
    #[serde(skip)]
    pub model_name: Option<String>,
    #[serde(skip)]
    pub tokens: Option<TokenCounts>,
    #[serde(skip)]
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    #[default]
    User,
    Harness,
    Assistant,
}

#[derive(Default, Serialize)]
pub struct Call {
    pub id: String,
    /// Empty for an invalid call.
    pub command: String,
    /// `None` if no result was recorded.
    pub output: Option<String>,
    pub exit_code: Option<i32>,
}

impl Trajectory {
    pub fn from_entries(entries: Vec<Entry>) -> Self {
        let mut trajectory = Self::default();
        if let Some(Entry::Start(start)) = entries.first() {
            trajectory.start = start.clone();
        }
        if let Some(Entry::End(end)) = entries.last() {
            trajectory.end = Some(end.clone());
        }
        let messages = collect_messages(entries);
        trajectory.totals = Totals::from_messages(&messages);
        trajectory.is_replayed = iter_replies(&messages).any(|reply| reply.is_replayed);
        if trajectory.get_exit_status() == Some("Submitted") {
            trajectory.submission = find_submission(&messages).unwrap_or_default().into();
        }
        for message in messages {
            trajectory.add_message(message);
        }
        trajectory
    }

    pub fn get_exit_status(&self) -> Option<&str> {
        self.end.as_ref().map(|end| end.exit_status.as_str())
    }

    fn add_message(&mut self, message: Message) {
        let build_turn = |role, text| Turn { role, text, ..Turn::default() };
        match message {
            Message::System(text) => self.turns.push(build_turn(Role::System, text)),
            Message::User(text) => self.turns.push(build_turn(Role::User, text)),
            Message::Feedback(text) | Message::Rejection(text) => {
                self.turns.push(build_turn(Role::Harness, text));
            }
            Message::Assistant(reply) => {
                let calls = reply.tool_calls.into_iter().map(|call| Call {
                    id: call.id,
                    command: call.command.unwrap_or_default(),
                    output: None,
                    exit_code: None,
                });
                self.turns.push(Turn {
                    role: Role::Assistant,
                    text: reply.text,
                    calls: calls.collect(),
                    model_name: reply.model_name,
                    tokens: reply.tokens,
                    cost: reply.cost,
                });
            }
            Message::ToolResult(result) => {
                // An external agent's sub-agents overlap, so the call need not be in the last turn.
                let mut calls = self.turns.iter_mut().rev().flat_map(|turn| &mut turn.calls);
                if let Some(call) = calls.find(|it| it.output.is_none() && it.id == result.call_id)
                {
                    call.output = Some(result.text);
                    if let Some(ExitStatus::Exited(code)) = result.status {
                        call.exit_code = Some(code);
                    }
                }
            }
            Message::Summary(step_count, reply) => {
                let text = format!("Summary of the first {step_count} steps:\n{}", reply.text);
                self.turns.push(build_turn(Role::Harness, text));
            }
            Message::Elision(_) => {}
        }
    }
}
