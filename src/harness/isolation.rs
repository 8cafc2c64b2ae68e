//! What the user lets into a sandbox or a container.

use crate::util::system::read_env_var;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

#[derive(Clone, Default)]
pub struct IsolationOptions {
    pub has_network: bool,
    /// Absolute paths that are visible read-only.
    pub mounts: Vec<PathBuf>,
    pub passed_variables: Vec<Variable>,
}

/// An environment variable whose name bash can export.
#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

impl Variable {
    pub fn new(name: &str, value: &str) -> Result<Self> {
        let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(is_identifier, "{name:?} is no variable name; use letters, digits and _");
        ensure!(!value.contains('\0'), "the value of {name} has a NUL byte");
        Ok(Self { name: name.into(), value: value.into() })
    }
}

/// Parses `NAME=VALUE`, or `NAME` for the value that it has in our environment.
pub fn parse_passed_variable(text: &str) -> Result<Variable> {
    match text.split_once('=') {
        Some((name, value)) => Variable::new(name, value),
        None => {
            Variable::new(text, &read_env_var(text).with_context(|| format!("{text} is not set"))?)
        }
    }
}

pub fn parse_mount(text: &str) -> Result<PathBuf> {
    ensure!(Path::new(text).exists(), "there is no {text}");
    let path = std::path::absolute(text)?;
    // Inside, a path with `..` would lead through directories that are not there.
    Ok(if path.iter().any(|part| part == "..") { path.canonicalize()? } else { path })
}
