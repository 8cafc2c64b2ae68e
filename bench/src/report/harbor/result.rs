//! The `result.json` of a Harbor trial, as a [`TrialResult`].

use super::config::TrialConfig;
use crate::store::result::{TokenTotals, TrialResult, TrialStatus};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::iter::Sum;

#[derive(Deserialize)]
pub struct HarborResult {
    pub schema_version: Option<u64>,
    pub task_name: String,
    pub task_checksum: String,
    pub config: TrialConfig,
    pub agent_info: AgentInfo,
    pub started_at: Option<String>,
    verifier_result: Option<VerifierResult>,
    /// False if an exception voids the reward. Older versions do not write it.
    reward_valid: Option<bool>,
    agent_result: Option<AgentResult>,
    agent_execution: Option<Timing>,
    exception_info: Option<Exception>,
    /// A task of several steps has the last three fields in each of these.
    step_results: Option<Vec<StepResult>>,
}

#[derive(Deserialize)]
pub struct AgentInfo {
    pub name: String,
    pub version: String,
}

#[derive(Deserialize)]
struct VerifierResult {
    rewards: Option<BTreeMap<String, f64>>,
}

#[derive(Deserialize)]
struct StepResult {
    agent_result: Option<AgentResult>,
    agent_execution: Option<Timing>,
    exception_info: Option<Exception>,
}

#[derive(Deserialize)]
struct AgentResult {
    /// Includes the cached tokens.
    n_input_tokens: Option<u64>,
    n_cache_tokens: Option<u64>,
    n_output_tokens: Option<u64>,
    cost_usd: Option<f64>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Timing {
    started_at: Option<String>,
    finished_at: Option<String>,
}

#[derive(Deserialize)]
struct Exception {
    exception_type: String,
    exception_message: String,
}

impl HarborResult {
    /// Returns the only reward, or the one named `reward`, unless Harbor has voided it.
    pub fn find_reward(&self) -> Option<f64> {
        let rewards = self.get_valid_rewards()?;
        rewards.get("reward").or(rewards.values().next().filter(|_| rewards.len() == 1)).copied()
    }

    fn get_valid_rewards(&self) -> Option<&BTreeMap<String, f64>> {
        let rewards = self.verifier_result.as_ref()?.rewards.as_ref()?;
        (!rewards.is_empty() && self.reward_valid != Some(false)).then_some(rewards)
    }

    /// The step count is not in this file, and is left unknown.
    pub fn to_trial_result(&self) -> TrialResult {
        let exception = self.find_exception();
        let reward = self.find_reward();
        let has_ambiguous_reward = reward.is_none() && self.get_valid_rewards().is_some();
        let error = match exception {
            _ if has_ambiguous_reward => {
                Some("it has several rewards, and none is named reward".into())
            }
            Some(it) => Some(format!("{}: {}", it.exception_type, it.exception_message)),
            None => None,
        };
        TrialResult {
            instance_id: self.task_name.clone(),
            exit_status: self.derive_status(),
            cost: self.sum_usage(|usage| usage.cost_usd),
            tokens: Some(TokenTotals {
                input: self.sum_usage(|usage| usage.n_input_tokens),
                cached: self.sum_usage(|usage| usage.n_cache_tokens),
                output: self.sum_usage(|usage| usage.n_output_tokens),
            }),
            seconds: self.sum_seconds(),
            resolved: reward.map(|reward| reward >= 1.0),
            error,
            ..TrialResult::default()
        }
    }

    fn iter_steps(&self) -> impl Iterator<Item = &StepResult> {
        self.step_results.iter().flatten()
    }

    fn find_exception(&self) -> Option<&Exception> {
        let mut step_exceptions = self.iter_steps().flat_map(|step| &step.exception_info);
        self.exception_info.as_ref().or(step_exceptions.next())
    }

    fn derive_status(&self) -> TrialStatus {
        match self.find_exception().map(|it| it.exception_type.as_str()) {
            Some(_) if self.get_valid_rewards().is_none() => TrialStatus::Error,
            Some("AgentTimeoutError") => TrialStatus::TimeExceeded,
            Some(name) => TrialStatus::Custom(name.into()),
            // bashloop's adapter stores the agent's own status.
            None => self
                .agent_result
                .as_ref()
                .and_then(|usage| TrialStatus::deserialize(&usage.metadata["exit_status"]).ok())
                .filter(|status| *status != TrialStatus::Error)
                .unwrap_or(TrialStatus::Submitted),
        }
    }

    fn sum_usage<T: Sum>(&self, get_field: fn(&AgentResult) -> Option<T>) -> Option<T> {
        match &self.agent_result {
            Some(usage) => get_field(usage),
            None => sum_values(self.iter_steps().flat_map(|it| &it.agent_result).map(get_field)),
        }
    }

    fn sum_seconds(&self) -> Option<f64> {
        match &self.agent_execution {
            Some(timing) => compute_seconds(timing),
            None => sum_values(
                self.iter_steps().flat_map(|it| &it.agent_execution).map(compute_seconds),
            ),
        }
    }
}

/// Returns `None` if there is no value, or if any is unknown.
fn sum_values<T: Sum>(values: impl Iterator<Item = Option<T>>) -> Option<T> {
    let mut values = values.peekable();
    values.peek()?;
    values.sum()
}

fn compute_seconds(timing: &Timing) -> Option<f64> {
    let parse_time = |text: &Option<String>| text.as_ref()?.parse::<Timestamp>().ok();
    let duration = parse_time(&timing.finished_at)?.duration_since(parse_time(&timing.started_at)?);
    Some(duration.as_millis() as f64 / 1e3)
}
