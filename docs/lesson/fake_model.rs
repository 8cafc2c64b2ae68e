//! A fake model: it runs `ls`, and then submits. It needs no server.

#[path = "../minimal.rs"]
#[expect(dead_code, reason = "its main and its HTTP client are not used")]
mod minimal;

use anyhow::Result;
use bashloop::agent::{Model, Response};
use bashloop::message::{Message, Reply, ToolCall, iter_replies};
use std::time::Instant;

struct FakeModel(Vec<&'static str>);

impl Model for FakeModel {
    fn request_reply(&mut self, messages: &[Message], _: &mut Instant) -> Result<Response> {
        let step_index = iter_replies(messages).count();
        let command = Ok(self.0[step_index].to_string());
        let tool_calls = vec![ToolCall { id: format!("call_{step_index}"), command }];
        Ok(Response::Reply(Reply { tool_calls, ..Reply::default() }))
    }
}

fn main() -> Result<()> {
    let model = FakeModel(vec!["ls", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]);
    minimal::run_and_print(&mut minimal::build_agent(Box::new(model), minimal::read_task()?))
}
