//! The environment and randomness.

use anyhow::{Context, Result};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

/// Returns the trimmed value of a variable, unless it is unset or blank.
pub fn read_env_var(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_string()).filter(|value| !value.is_empty())
}

/// Returns bashloop's directory under `$xdg_variable`, or else under `default` in the home directory.
pub fn find_user_directory(xdg_variable: &str, default: &str) -> Result<PathBuf> {
    let base = match read_env_var(xdg_variable) {
        Some(base) => PathBuf::from(base),
        None => Path::new(&read_env_var("HOME").context("HOME is not set")?).join(default),
    };
    Ok(base.join("bashloop"))
}

pub fn generate_random_number() -> u64 {
    RandomState::new().hash_one(())
}

/// Returns 16 random hexadecimal digits.
pub fn generate_id() -> String {
    format!("{:016x}", generate_random_number())
}

pub fn find_state_directory() -> Result<PathBuf> {
    find_user_directory("XDG_STATE_HOME", ".local/state")
}
