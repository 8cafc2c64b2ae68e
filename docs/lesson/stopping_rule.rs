//! A stopping rule: the run ends when the model gives the same commands twice in a row.

#[path = "../minimal.rs"]
#[expect(dead_code, reason = "its main is not used")]
mod minimal;

use bashloop::agent::{Hooks, StopReason};
use bashloop::message::{Message, iter_replies};

struct StopOnRepeat;

impl Hooks for StopOnRepeat {
    fn find_stop_reason(&self, messages: &[Message]) -> Option<StopReason> {
        let steps: Vec<Vec<_>> = iter_replies(messages)
            .map(|reply| reply.tool_calls.iter().map(|call| &call.command).collect())
            .collect();
        let [previous, last] = steps.last_chunk()?;
        (!last.is_empty() && last == previous).then_some(StopReason::Custom("RepeatedCommand"))
    }
}

fn main() -> anyhow::Result<()> {
    let model = Box::new(minimal::ChatClient::from_environment()?);
    let mut agent = minimal::build_agent(model, minimal::read_task()?);
    agent.hooks = Box::new(StopOnRepeat);
    minimal::run_and_print(&mut agent)
}
