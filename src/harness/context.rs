//! Context management. The message list stays whole: an `Elision` or a `Summary` in it changes
//! only the view of the list that the model is sent.

use crate::agent::{Model, Response};
use crate::message::{FEEDBACK_LABEL, Message};
use anyhow::Result;
use std::borrow::Cow;
use std::time::Instant;

const ELISION_NOTICE: &str = "[This output was left out to make room. Keep outputs short.]";

/// What to do when the context window is full.
#[derive(Clone, Copy, PartialEq)]
pub enum ContextStrategy {
    /// Elide first, since that costs no request, and summarize when no output is left.
    Summarize,
    Elide,
    /// Send the full history or stop.
    Full,
}

/// Sends `model` the view that [`compute_view`] returns.
pub struct ViewModel {
    pub model: Box<dyn Model>,
    pub example: Vec<Message>,
}

impl Model for ViewModel {
    fn request_reply(&mut self, messages: &[Message], deadline: &mut Instant) -> Result<Response> {
        self.model.request_reply(&compute_view(&self.example, messages), deadline)
    }
}

/// Returns `example`, followed by `messages` with their elisions and their last summary applied.
pub fn compute_view<'a>(example: &[Message], messages: &'a [Message]) -> Cow<'a, [Message]> {
    let mut view = apply_elisions(messages);
    if let (step_count @ 1.., text) = find_last_summary(messages) {
        replace_steps(view.to_mut(), step_count, text);
    }
    if !example.is_empty() {
        view.to_mut().splice(..0, example.iter().cloned());
    }
    view
}

/// Returns how many steps are summarized, and the last summary that has any text.
pub fn find_last_summary(messages: &[Message]) -> (usize, &str) {
    let mut summaries = messages.iter().rev().filter_map(|message| match message {
        Message::Summary(step_count, reply) => Some((*step_count, reply.text.as_str())),
        _ => None,
    });
    let step_count = summaries.clone().next().map_or_default(|(step_count, _)| step_count);
    (step_count, summaries.find(|(_, text)| !text.is_empty()).map_or_default(|(_, text)| text))
}

/// Returns the index of the reply that follows the first `step_count` steps, or else the length.
pub fn find_step_start(messages: &[Message], step_count: usize) -> usize {
    let mut replies =
        messages.iter().enumerate().filter(|(_, it)| matches!(it, Message::Assistant(_)));
    replies.nth(step_count).map_or(messages.len(), |(index, _)| index)
}

/// The user's messages stay. So do elisions and summaries, which tell an encoder that the view
/// has changed.
fn replace_steps(view: &mut Vec<Message>, step_count: usize, summary: &str) {
    let later_messages = view.split_off(find_step_start(view, step_count));
    view.retain(|message| {
        matches!(
            message,
            Message::System(_) | Message::User(_) | Message::Elision(_) | Message::Summary(..)
        )
    });
    let notice = format!("Your first {step_count} steps were left out to make room.");
    let summary =
        if summary.is_empty() { String::new() } else { format!(" In summary:\n{summary}") };
    view.push(Message::Feedback(format!("{FEEDBACK_LABEL} {notice}{summary}")));
    view.extend(later_messages);
}

/// Returns an elision of the older half of the remaining outputs, if any remain. One large elision
/// invalidates the provider's prompt cache once, where small ones would do so at every step.
pub fn plan_elision(messages: &[Message]) -> Option<Message> {
    let output_count = iter_long_outputs(apply_elisions(messages).to_mut()).count();
    (output_count > 0).then_some(Message::Elision(output_count.div_ceil(2)))
}

/// Returns `messages` with a notice in place of each elided output.
fn apply_elisions(messages: &[Message]) -> Cow<'_, [Message]> {
    let mut view = Cow::Borrowed(messages);
    for (index, message) in messages.iter().enumerate() {
        if let Message::Elision(output_count) = message {
            for output in iter_long_outputs(&mut view.to_mut()[..index]).take(*output_count) {
                *output = ELISION_NOTICE.into();
            }
        }
    }
    view
}

/// Yields the outputs that are long enough for an elision to save space.
fn iter_long_outputs(messages: &mut [Message]) -> impl Iterator<Item = &mut String> {
    let outputs = messages.iter_mut().filter_map(|message| match message {
        Message::ToolResult(result) => Some(&mut result.text),
        Message::Feedback(text) | Message::Rejection(text) => Some(text),
        _ => None,
    });
    outputs.filter(|output| output.len() > 2 * ELISION_NOTICE.len())
}
