//! A trajectory in mini-swe-agent's format.

use super::trajectory::{Role, Trajectory, Turn};
use crate::store::result::TrialResult;
use serde_json::{Value, json};

/// For a trial, `result` overrides the record's exit status and totals.
pub fn encode_mini(trajectory: &Trajectory, result: Option<&TrialResult>) -> Value {
    let totals = &trajectory.totals;
    let (exit_status, stats) = match result {
        Some(result) => (
            json!(result.exit_status),
            json!({"instance_cost": result.cost, "api_calls": result.steps}),
        ),
        None => (
            json!(trajectory.get_exit_status()),
            json!({"instance_cost": totals.get_cost(), "api_calls": totals.step_count}),
        ),
    };
    let mut info = json!({"exit_status": exit_status, "submission": trajectory.submission});
    let mut messages: Vec<Value> = trajectory.turns.iter().flat_map(encode_turn).collect();
    messages.push(json!({"role": "exit", "content": trajectory.submission, "extra": info}));
    info["model_stats"] = stats;
    info["config"] = json!({"model": {"model_name": trajectory.start.model_name}});
    json!({
        "trajectory_format": "mini-swe-agent-1.1",
        "instance_id": result.map(|result| &result.instance_id),
        "info": info,
        "messages": messages,
    })
}

fn encode_turn(turn: &Turn) -> Vec<Value> {
    match turn.role {
        Role::System => vec![json!({"role": "system", "content": turn.text})],
        Role::User | Role::Harness => vec![json!({"role": "user", "content": turn.text})],
        Role::Assistant => encode_step(turn),
    }
}

fn encode_step(turn: &Turn) -> Vec<Value> {
    let mut tool_calls = Vec::new();
    let mut actions = Vec::new();
    let mut messages = Vec::new();
    for call in &turn.calls {
        let arguments = json!({"command": call.command}).to_string();
        let function = json!({"name": "bash", "arguments": arguments});
        tool_calls.push(json!({"id": call.id, "type": "function", "function": function}));
        actions.push(json!({"command": call.command, "tool_call_id": call.id}));
        if let Some(output) = &call.output {
            messages.push(json!({
                "role": "tool",
                "tool_call_id": call.id,
                "content": output,
                "extra": {"returncode": call.exit_code},
            }));
        }
    }
    let reply = json!({
        "role": "assistant",
        "content": turn.text,
        "tool_calls": tool_calls,
        "extra": {"actions": actions, "cost": turn.cost},
    });
    messages.insert(0, reply);
    messages
}
