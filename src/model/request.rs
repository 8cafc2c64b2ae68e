//! Builds the body of a request from the message list, in any wire format.

use super::finish::is_refusal;
use super::wire::format::{WireFormat, get_input_text};
use super::wire::messages;
use super::wire::placeholders::add_reasoning_placeholder;
use crate::message::{Message, Reply};
use serde_json::{Value, json};

/// Keeps the last body and extends it, so that building a request does not slow as a run grows.
pub struct RequestBuilder {
    format: &'static WireFormat,
    /// `PROVIDER/NAME`.
    model_name: String,
    /// Every field but the system prompt and the messages.
    pub fields: Value,
    body: String,
    encoded_message_count: usize,
    /// How many of those messages were elisions or summaries.
    encoded_rewrite_count: usize,
}

impl RequestBuilder {
    pub fn new(format: &'static WireFormat, model_name: &str, fields: Value) -> Self {
        let model_name = model_name.into();
        Self {
            format,
            model_name,
            fields,
            body: String::new(),
            encoded_message_count: 0,
            encoded_rewrite_count: 0,
        }
    }

    pub fn build_body(&mut self, messages: &[Message]) -> &str {
        let rewrite_count = messages.iter().filter(|message| rewrites_history(message)).count();
        if rewrite_count != self.encoded_rewrite_count || !self.can_extend_body(messages) {
            self.body = self.encode_head(messages).to_string();
            self.encoded_message_count = 0;
        }
        let last_rewrite = messages.iter().rposition(rewrites_history);
        let mut start_index = 0;
        // A step is a reply and the messages that follow it. Step 0 has no reply.
        let steps = messages.chunk_by(|_, next| !starts_step(next));
        for (step_index, step) in steps.enumerate() {
            if start_index >= self.encoded_message_count {
                let precedes_rewrite = last_rewrite.is_some_and(|index| start_index < index);
                for value in self.encode_step(step, step_index, precedes_rewrite) {
                    self.push_message(&value);
                }
            }
            start_index += step.len();
        }
        self.encoded_message_count = messages.len();
        self.encoded_rewrite_count = rewrite_count;
        &self.body
    }

    /// Returns whether `messages` only adds whole steps that leave the earlier ones as they were.
    fn can_extend_body(&self, messages: &[Message]) -> bool {
        let new_messages = messages.get(self.encoded_message_count..).unwrap_or_default();
        let changes_prefix =
            |message: &Message| matches!(message, Message::System(_) | Message::User(_));
        self.encoded_message_count > 0
            && new_messages.first().is_some_and(starts_step)
            && !new_messages.iter().any(changes_prefix)
    }

    /// Returns a request with only the system prompt. The list of messages is its last field.
    fn encode_head(&self, messages: &[Message]) -> Value {
        let system_prompt = find_system_prompt(messages).unwrap_or_default();
        let mut head = self.fields.clone();
        let first_messages = match self.format.system_key {
            Some(key) => {
                head[key] = json!(system_prompt);
                Vec::new()
            }
            None => crate::chat::encode_message(&Message::System(system_prompt.into())),
        };
        head[self.format.messages_key] = json!(first_messages);
        head
    }

    fn encode_step(
        &self,
        step: &[Message],
        step_index: usize,
        precedes_rewrite: bool,
    ) -> Vec<Value> {
        let mut inputs: Vec<Message> =
            step.iter().filter(|message| get_input_text(message).is_some()).cloned().collect();
        let mut values = Vec::new();
        let mut encoded_values = Vec::new();
        match &step[0] {
            Message::Assistant(reply) if self.can_send_raw(reply, precedes_rewrite) => {
                values.clone_from(&reply.raw);
            }
            Message::Assistant(reply) => {
                let reply = replace_ids(reply, &mut inputs, step_index);
                encoded_values = (self.format.encode_foreign_reply)(&reply);
            }
            _ => {}
        }
        if !inputs.is_empty() {
            encoded_values.extend((self.format.encode_inputs)(&inputs));
        }
        for mut value in encoded_values {
            add_reasoning_placeholder(&mut value, self.format, &self.model_name);
            values.push(value);
        }
        values
    }

    fn can_send_raw(&self, reply: &Reply, precedes_rewrite: bool) -> bool {
        // Claude signs its reasoning together with all that came before it, so an elision or a
        // summary invalidates the signatures.
        let is_signed =
            self.format.name == messages::FORMAT.name || self.model_name.contains("claude");
        !reply.raw.is_empty()
            && reply.model_name.as_ref() == Some(&self.model_name)
            && reply.wire_format.as_deref() == Some(self.format.name)
            && !(is_signed && precedes_rewrite)
    }

    fn push_message(&mut self, message: &Value) {
        const CLOSING: &str = "]}";
        self.body.truncate(self.body.len() - CLOSING.len());
        if !self.body.ends_with('[') {
            self.body.push(',');
        }
        self.body.push_str(&message.to_string());
        self.body.push_str(CLOSING);
    }
}

/// Returns the last system prompt, which replaces any earlier one.
pub fn find_system_prompt(messages: &[Message]) -> Option<&str> {
    messages.iter().rev().find_map(|message| match message {
        Message::System(text) => Some(text.as_str()),
        _ => None,
    })
}

fn rewrites_history(message: &Message) -> bool {
    matches!(message, Message::Elision(_) | Message::Summary(..))
}

/// A refusal is left out of requests: Claude keeps refusing while one is in the history.
fn starts_step(message: &Message) -> bool {
    matches!(message, Message::Assistant(reply) if !is_refusal(reply))
}

/// Returns `reply` with new call ids, and gives them to the results in `inputs` too. Another
/// server's ids may repeat, or hold characters that this one refuses. Mistral's templates
/// accept only nine letters and digits.
fn replace_ids(reply: &Reply, inputs: &mut [Message], step_index: usize) -> Reply {
    let mut reply = reply.clone();
    for (call_index, (call, input)) in reply.tool_calls.iter_mut().zip(inputs).enumerate() {
        call.id = format!("c{step_index:05}{call_index:03}");
        if let Message::ToolResult(result) = input {
            result.call_id = call.id.clone();
        }
    }
    reply
}
