//! A trajectory in Harbor's format, ATIF.

use super::trajectory::{Role, Trajectory, Turn};
use bashloop::message::TokenCounts;
use serde_json::{Value, json};

pub fn encode_atif(trajectory: &Trajectory) -> Value {
    let steps = trajectory.turns.iter().zip(1..).map(|(turn, step_id)| encode_turn(turn, step_id));
    let totals = &trajectory.totals;
    json!({
        "schema_version": "ATIF-v1.8",
        "agent": {
            "name": "bashloop",
            "version": trajectory.start.version.as_deref().unwrap_or("unknown"),
            "model_name": trajectory.start.model_name,
        },
        "steps": steps.collect::<Value>(),
        "final_metrics": encode_metrics("total_", totals.get_tokens(), totals.get_cost()),
        "extra": {"exit_status": trajectory.get_exit_status(), "replayed": trajectory.is_replayed},
    })
}

fn encode_turn(turn: &Turn, step_id: u64) -> Value {
    if turn.role != Role::Assistant {
        let source = if turn.role == Role::User { "user" } else { "system" };
        return json!({"step_id": step_id, "source": source, "message": turn.text});
    }
    let mut tool_calls = Vec::new();
    let mut results = Vec::new();
    for call in &turn.calls {
        let arguments = json!({"command": call.command});
        tool_calls.push(
            json!({"tool_call_id": call.id, "function_name": "bash", "arguments": arguments}),
        );
        results.push(json!({"source_call_id": call.id, "content": call.output}));
    }
    json!({
        "step_id": step_id,
        "source": "agent",
        "message": turn.text,
        "model_name": turn.model_name,
        "tool_calls": tool_calls,
        "observation": {"results": results},
        "metrics": encode_metrics("", turn.tokens, turn.cost),
    })
}

fn encode_metrics(key_prefix: &str, tokens: Option<TokenCounts>, cost: Option<f64>) -> Value {
    json!({
        format!("{key_prefix}prompt_tokens"): tokens.map(|tokens| tokens.input),
        format!("{key_prefix}cached_tokens"): tokens.map(|tokens| tokens.cached),
        format!("{key_prefix}completion_tokens"): tokens.map(|tokens| tokens.output),
        format!("{key_prefix}cost_usd"): cost,
    })
}
