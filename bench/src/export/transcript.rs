//! A trajectory as text for a person.

use super::trajectory::{Role, Trajectory};

/// Only headings start in the first column, so that no output can pass for one.
pub fn format_transcript(trajectory: &Trajectory) -> String {
    let mut transcript = String::new();
    let mut step_number = 0;
    for turn in &trajectory.turns {
        transcript += &match turn.role {
            Role::System => "From the system\n".into(),
            Role::User => "From the user\n".into(),
            Role::Harness => "Feedback\n".into(),
            Role::Assistant => {
                step_number += 1;
                format!("Step {step_number}\n")
            }
        };
        transcript += &indent_lines("  ", &turn.text);
        for call in &turn.calls {
            transcript += &indent_lines("  $ ", &call.command);
            transcript += &indent_lines("  | ", call.output.as_deref().unwrap_or_default());
        }
        transcript += "\n";
    }
    let status = trajectory.get_exit_status().unwrap_or("Not ended");
    let cost = trajectory.totals.get_cost().map_or("unknown".into(), |cost| format!("${cost:.4}"));
    transcript += &format!("{status} (steps: {step_number}, cost: {cost})\n");
    if let Some(error) = trajectory.end.as_ref().and_then(|end| end.error.as_ref()) {
        transcript += &indent_lines("  ", error);
    }
    transcript
}

fn indent_lines(margin: &str, text: &str) -> String {
    text.lines().map(|line| format!("{margin}{line}\n")).collect()
}
