//! The JSON files of a Harbor job.

use anyhow::{Context, Result, ensure};
use bashloop::util::json::replace_lone_surrogates;
use bashloop::util::text::read_text_file;
use serde::de::DeserializeOwned;
use std::path::Path;

/// A job and each of its trials have these two.
pub const CONFIG_FILE: &str = "config.json";
pub const RESULT_FILE: &str = "result.json";
pub const TRIAL_LOG_FILE: &str = "trial.log";

pub fn read_harbor_file<T: DeserializeOwned>(path: &Path) -> Result<T> {
    // An agent can write to a part of its trial's directory, and a FIFO there would block.
    ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
    let text = replace_lone_surrogates(&read_text_file(path)?);
    serde_json::from_str(&text).with_context(|| format!("{} is not valid", path.display()))
}
