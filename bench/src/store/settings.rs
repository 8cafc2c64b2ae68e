//! `run.json`: what the trials of a run have in common.

use super::files::{read_json, write_durably};
use anyhow::{Context, Result, ensure};
use bashloop::cli::options::is_redacted_flag;
use bashloop::util::checksum::compute_checksum;
use bashloop::util::system::read_env_var;
use bashloop::util::text::find_userinfo;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

pub const OUTPUT_FORMAT: u64 = 1;
const REDACTION_PREFIX: &str = "withheld:";
const SETTINGS_FILE: &str = "run.json";

/// The field names are the stored keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSettings {
    pub format: u64,
    pub version: Option<String>,
    /// What reports call the run; `None` for its directory's name.
    pub name: Option<String>,
    pub model: String,
    /// The command of an external agent; `None` for bashloop.
    pub agent: Option<String>,
    /// Whether that agent's requests went through the proxy.
    pub metered: bool,
    /// After [`redact_agent_flags`].
    pub agent_flags: Vec<String>,
    /// The checksum of the system prompt.
    pub prompt: Option<String>,
    /// The checksum of the template; `None` if the model is told the problem alone.
    pub task_template: Option<String>,
    /// The checksum of the worked example.
    pub example: Option<String>,
    /// Whether bashloop ran with `--assist on`, as it does by default for some providers.
    pub assisted: bool,
    /// The data set as the user named it.
    pub dataset: String,
    pub dataset_checksum: String,
    /// The number of tasks in the whole data set.
    pub task_count: Option<usize>,
    pub image: Option<String>,
    pub workdir: Option<String>,
    pub confinement: Option<IsolationKind>,
    pub network: bool,
    /// Names only.
    pub passed_env: Vec<String>,
    pub mounts: Vec<PathBuf>,
    /// For containers: their limits, and the user's arguments.
    pub engine_args: Option<Vec<String>>,
    /// For tasks without an image: the active virtual and conda environments.
    pub environments: Option<Vec<String>>,
    /// For the sandbox: the toolchains that it takes from the host.
    pub toolchains: Option<Vec<PathBuf>>,
    pub replayed: bool,
    /// For the output of `best-of`: the number of repeats, and the check after [`redact_value`].
    pub best_of: Option<usize>,
    pub best_of_check: Option<String>,
    /// The absolute path of the data set.
    pub source: PathBuf,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IsolationKind {
    Container,
    Sandbox,
    None,
}

impl RunSettings {
    pub fn is_saved_in(output_directory: &Path) -> bool {
        output_directory.join(SETTINGS_FILE).exists()
    }

    pub fn load_from(output_directory: &Path) -> Result<Self> {
        let mut settings: Self = read_json(&output_directory.join(SETTINGS_FILE))
            .context("this is not an output directory of `run`")?;
        let is_known_format = settings.format == OUTPUT_FORMAT;
        ensure!(is_known_format, "{} needs a newer bashloop-bench", output_directory.display());
        // Earlier versions stored these values.
        settings.agent_flags = redact_agent_flags(&settings.agent_flags);
        Ok(settings)
    }

    pub fn save_in(&self, output_directory: &Path) -> Result<()> {
        write_durably(
            &output_directory.join(SETTINGS_FILE),
            serde_json::to_string_pretty(self)? + "\n",
        )
    }

    /// Returns each setting under its stored key, for code that treats all of them alike.
    pub fn to_fields(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }

    /// Returns the keys of the settings in which `other` differs. The name is only a label.
    pub fn list_differences(&self, other: &Self) -> Vec<String> {
        let other_fields = other.to_fields();
        let fields = self.to_fields().into_iter();
        fields
            .filter(|(key, value)| key != "name" && other_fields.get(key) != Some(value))
            .map(|(key, _)| key)
            .collect()
    }
}

/// Returns whether the setting under `key` only says where things are on one machine.
pub fn is_location_setting(key: &str) -> bool {
    ["dataset", "source", "toolchains"].contains(&key)
}

pub fn list_active_environments() -> Vec<String> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(read_env_var).collect()
}

/// Replaces each value that a record withholds, such as a hook's text, with a short checksum. That
/// still tells two runs apart. Applying this twice changes nothing more.
pub fn redact_agent_flags(arguments: &[String]) -> Vec<String> {
    let mut redacted_arguments: Vec<String> = Vec::new();
    for argument in arguments {
        let follows_redacted_flag =
            redacted_arguments.last().is_some_and(|it| is_redacted_flag(it));
        redacted_arguments.push(match argument.split_once('=') {
            _ if follows_redacted_flag => redact_value(argument),
            Some((name, value)) if is_redacted_flag(name) => {
                format!("{name}={}", redact_value(value))
            }
            _ => argument.clone(),
        });
    }
    redacted_arguments
}

pub fn redact_value(value: &str) -> String {
    if value.starts_with(REDACTION_PREFIX) {
        return value.into();
    }
    // A URL's password may change during a run.
    let value = match find_userinfo(value) {
        Some(userinfo) => value.replace(&format!("//{userinfo}@"), "//"),
        None => value.into(),
    };
    format!("{REDACTION_PREFIX}{:.8}", compute_checksum(value))
}
