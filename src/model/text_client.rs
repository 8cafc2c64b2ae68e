//! A [`Model`] whose replies are only text, as a summary is.

use super::client::ModelClient;
use super::finish::is_refusal;
use super::wire::markup::split_reasoning;
use crate::agent::{Model, Response};
use crate::message::{Message, Reply};
use anyhow::Result;
use std::time::Instant;

pub struct TextClient(ModelClient);

impl TextClient {
    /// It uses the server, the model and the parameters of `client`.
    pub fn new(client: &ModelClient) -> Self {
        Self(client.clone_without_tool())
    }
}

impl Model for TextClient {
    fn request_reply(&mut self, messages: &[Message], deadline: &mut Instant) -> Result<Response> {
        // The requests are unrelated, so what one reply showed must not stop the next.
        let response = self.0.clone_without_tool().request_reply(messages, deadline)?;
        let Response::Reply(reply) = response else { return Ok(response) };
        let text = if is_refusal(&reply) { "" } else { split_reasoning(&reply.text).1.trim() };
        Ok(Response::Reply(Reply {
            text: text.into(),
            tool_calls: Vec::new(),
            format_error: None,
            raw: Vec::new(),
            ..reply
        }))
    }
}
