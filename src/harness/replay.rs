//! A model that answers from a record.

use super::entry::collect_messages;
use super::record::read_entries;
use crate::agent::{Model, Response};
use crate::message::{Message, Reply, iter_replies};
use anyhow::{Context, Result};
use std::path::Path;
use std::time::Instant;

/// Step N of a run gets reply N of the record.
pub struct ReplayModel {
    replies: Vec<Reply>,
}

impl ReplayModel {
    pub fn from_record(path: &Path) -> Result<Self> {
        let messages = collect_messages(read_entries(path)?);
        Ok(Self { replies: iter_replies(&messages).cloned().collect() })
    }
}

impl Model for ReplayModel {
    fn request_reply(&mut self, messages: &[Message], _deadline: &mut Instant) -> Result<Response> {
        let step_index = iter_replies(messages).count();
        let reply = self.replies.get(step_index).context("no more replies to replay")?.clone();
        Ok(Response::Reply(Reply { tokens: None, cost: None, is_replayed: true, ..reply }))
    }
}
