//! Keeps secret values out of requests, records and the terminal. This stops accidents only: a
//! command that finds a secret and encodes it gets past, unless the command is isolated.

use super::isolation::Variable;
use crate::agent::Shell;
use crate::output::{Output, SUBMIT_MARKER, find_bytes};
use crate::util::text::find_userinfo;
use anyhow::Result;
use serde_json::Value;
use std::path::Path;
use std::time::Duration;

const SECRET_NAME_SUFFIXES: &[&str] = &["_KEY", "_TOKEN", "_SECRET", "PASSWORD"];

#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest comes first, so that a secret which contains another is masked whole.
    values: Vec<String>,
}

impl Secrets {
    /// Collects the values of the variables whose names mark them as secrets.
    pub fn from_environment() -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        if let Some((_user, password)) = find_userinfo(value).and_then(|it| it.split_once(':')) {
            self.add_in_context(&format!(":{password}@"), password);
        }
        let is_path = value.starts_with('/') && Path::new(value).exists();
        if !is_secret_name(name) || is_path || value.trim().is_empty() {
            return;
        }
        // A real key is long. A short one, such as `CACHE_KEY=python3`, is an ordinary word.
        if name.to_uppercase().ends_with("KEY") && value.len() < 12 {
            return self.insert_value(&format!("{name}={value}"));
        }
        self.add_in_context(&format!("{name}={value}"), value);
        if value.trim().contains('\n') {
            value.lines().for_each(|line| self.add_value(line));
        }
    }

    /// Masks a `value` that could be an ordinary word only as a part of `context`.
    fn add_in_context(&mut self, context: &str, value: &str) {
        self.insert_value(if is_distinctive(value.trim()) { value.trim() } else { context });
    }

    /// Ignores a placeholder such as `EMPTY` or `postgres`: masking a word would garble outputs.
    pub fn add_value(&mut self, value: &str) {
        if is_distinctive(value.trim()) {
            self.insert_value(value.trim());
        }
    }

    fn insert_value(&mut self, value: &str) {
        if !self.values.iter().any(|known| known == value) {
            self.values.push(value.into());
            self.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        }
    }

    /// Whatever its name, a long value that is not a path may be a secret.
    pub fn add_passed_variable(&mut self, Variable { name, value }: &Variable) {
        self.add_variable(name, value);
        if value.len() >= 20 && !value.starts_with('/') {
            self.add_value(value);
        }
    }

    /// Returns the secrets that do not occur in `text`.
    pub fn exclude_values_in(&self, text: &str) -> Self {
        Self {
            values: self.values.iter().filter(|value| !text.contains(*value)).cloned().collect(),
        }
    }

    /// Overwrites each secret with a mask of the same length, so that byte counts stay true.
    /// Returns whether there was one.
    pub fn mask_bytes(&self, bytes: &mut [u8]) -> bool {
        let mut has_secret = false;
        for secret in &self.values {
            let mut start = 0;
            while let Some(offset) = find_bytes(&bytes[start..], secret.as_bytes()) {
                let mask = format!("{:*<width$.width$}", "[masked key]", width = secret.len());
                start += offset + secret.len();
                bytes[start - secret.len()..start].copy_from_slice(mask.as_bytes());
                has_secret = true;
            }
        }
        has_secret
    }

    pub fn mask_text(&self, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        self.mask_bytes(&mut bytes);
        String::from_utf8_lossy_owned(bytes)
    }

    /// Masks every string in `value`. Returns whether any had a secret.
    pub fn mask_json(&self, value: &mut Value) -> bool {
        let mask_child = |has_secret, child| self.mask_json(child) | has_secret;
        match value {
            Value::String(text) if self.values.iter().any(|secret| text.contains(secret)) => {
                *text = self.mask_text(text);
                true
            }
            Value::Array(items) => items.iter_mut().fold(false, mask_child),
            Value::Object(fields) => fields.values_mut().fold(false, mask_child),
            _ => false,
        }
    }
}

fn is_distinctive(value: &str) -> bool {
    let is_alphanumeric_mix =
        value.contains(char::is_numeric) && value.contains(char::is_alphabetic);
    value.len() >= if is_alphanumeric_mix { 6 } else { 10 }
}

fn is_secret_name(name: &str) -> bool {
    let name = format!("_{}", name.to_uppercase());
    SECRET_NAME_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Masks outputs before they are truncated, which could split a secret into unrecognizable halves.
pub struct MaskingShell {
    pub shell: Box<dyn Shell>,
    pub secrets: Secrets,
}

impl Shell for MaskingShell {
    fn run_command(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        let mut output = self.shell.run_command(command, timeout)?;
        let has_secret = self.secrets.mask_bytes(&mut output.bytes);
        // A submission must be exact, so one with a mask in it is refused.
        if has_secret && output.is_success() && output.strip_submit_marker().is_some() {
            let refusal =
                format!("Not submitted: the text after {SUBMIT_MARKER} holds a secret.\n");
            output = Output { bytes: refusal.into(), status: output.status, ..Output::default() };
        }
        Ok(output)
    }
}
