//! The ATIF trajectory of a Harbor trial, as turns.

use super::files::read_harbor_file;
use crate::export::trajectory::{Call, Role, Turn};
use anyhow::Result;
use bashloop::model::wire::format::decode_content;
use bashloop::util::json::{get_array, get_str};
use serde::Deserialize;
use serde_json::Value;
use std::path::Path;

#[derive(Deserialize)]
struct AtifTrajectory {
    steps: Vec<Value>,
}

/// Returns `None` if the agent wrote no trajectory.
pub fn read_harbor_turns(trial_directory: &Path) -> Option<Result<Vec<Turn>>> {
    let path = trial_directory.join("agent/trajectory.json");
    let decode_steps = |it: AtifTrajectory| it.steps.iter().map(decode_step).collect();
    path.exists().then(|| read_harbor_file(&path).map(decode_steps))
}

/// Returns the first message from the user, which holds the task.
pub fn find_problem(turns: &[Turn]) -> Option<&str> {
    turns.iter().find(|turn| turn.role == Role::User).map(|turn| turn.text.as_str())
}

fn decode_step(step: &Value) -> Turn {
    let role = match get_str(&step["source"]) {
        "agent" => Role::Assistant,
        "user" => Role::User,
        _ => Role::System,
    };
    let mut calls: Vec<Call> = get_array(&step["tool_calls"]).iter().map(decode_call).collect();
    for result in get_array(&step["observation"]["results"]) {
        let output = Some(decode_content(&result["content"]));
        match calls.iter_mut().find(|call| result["source_call_id"] == call.id) {
            Some(call) => call.output = output,
            // Such as a terminal's screen after several calls.
            None => calls.push(Call { output, ..Call::default() }),
        }
    }
    Turn { role, text: decode_content(&step["message"]), calls, ..Turn::default() }
}

fn decode_call(call: &Value) -> Call {
    let arguments = &call["arguments"];
    let command = match arguments["command"].as_str() {
        Some(command) if arguments.as_object().is_some_and(|it| it.len() == 1) => command.into(),
        _ => format!("{} {arguments}", get_str(&call["function_name"])),
    };
    Call { id: get_str(&call["tool_call_id"]).into(), command, ..Call::default() }
}
