//! The configuration of a Harbor trial, as the settings of a run.

use crate::store::files::get_file_name;
use crate::store::settings::{OUTPUT_FORMAT, RunSettings, redact_value};
use bashloop::cli::options::is_redacted_flag;
use bashloop::util::text::find_userinfo;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The keys of [`RunSettings`] that mean something for a Harbor job.
pub const HARBOR_SETTINGS: &[&str] = &["version", "model", "agent", "agent_flags", "dataset"];
const SECRET_NAME_PATTERNS: &[&str] = &["key", "secret", "password", "auth", "header"];

#[derive(Deserialize)]
pub struct TrialConfig {
    pub task: TaskConfig,
    #[serde(default)]
    agent: AgentConfig,
    timeout_multiplier: Option<f64>,
    agent_timeout_multiplier: Option<f64>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct TaskConfig {
    name: Option<String>,
    path: Option<PathBuf>,
    /// The data set's name.
    pub source: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AgentConfig {
    name: Option<String>,
    import_path: Option<String>,
    model_name: Option<String>,
    kwargs: BTreeMap<String, Value>,
}

/// Trials with equal keys belong to one run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct RunKey {
    agent: String,
    model: Option<String>,
    options: Vec<String>,
}

impl TaskConfig {
    /// A task's own files may give it another name, which only a result has.
    pub fn get_default_name(&self) -> String {
        self.name.clone().or(self.path.as_deref().map(get_file_name)).unwrap_or_default()
    }
}

impl TrialConfig {
    pub fn build_run_key(&self) -> RunKey {
        let AgentConfig { name, import_path, model_name, kwargs } = &self.agent;
        let mut options: Vec<String> =
            kwargs.iter().map(|(name, value)| format_option(name, value)).collect();
        let multiplier = self.agent_timeout_multiplier.or(self.timeout_multiplier);
        if let Some(multiplier) = multiplier.filter(|&multiplier| multiplier != 1.0) {
            options.push(format!("timeout_multiplier={multiplier}"));
        }
        let agent = import_path.as_ref().or(name.as_ref()).map_or("oracle", String::as_str);
        RunKey { agent: agent.into(), model: model_name.clone(), options }
    }
}

impl RunKey {
    /// `agent_name` is what the agent calls itself, if any trial has ended.
    pub fn into_settings(self, agent_name: Option<String>) -> RunSettings {
        let agent = agent_name.unwrap_or(self.agent);
        let name = match &self.model {
            Some(model) => format!("{agent} {}", model.rsplit('/').next().unwrap_or(model)),
            None => agent.clone(),
        };
        RunSettings {
            format: OUTPUT_FORMAT,
            name: Some(name),
            model: self.model.unwrap_or("none".into()),
            agent: Some(agent),
            agent_flags: self.options,
            ..RunSettings::default()
        }
    }
}

/// A page is shared more widely than a job, so a value that may hold a password is withheld.
fn format_option(name: &str, value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let lowercase_name = name.to_lowercase();
    let may_be_secret = SECRET_NAME_PATTERNS.iter().any(|it| lowercase_name.contains(it))
        || lowercase_name.ends_with("token")
        || value.is_object()
        || value.is_array()
        || find_userinfo(&text).is_some()
        || text.split([' ', '=']).any(is_redacted_flag);
    format!("{name}={}", if may_be_secret { redact_value(&text) } else { text })
}
