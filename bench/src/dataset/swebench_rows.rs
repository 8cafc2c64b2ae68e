//! Turns rows of SWE-bench and its relatives into tasks.

use super::row_file::read_row_file;
use super::task::{DEFAULT_CHECKOUT_PATH, Task, check_task_id};
use anyhow::{Context, Result, ensure};
use bashloop::util::checksum::compute_checksum;
use bashloop::util::json::get_str;
use bashloop::util::text::{MAX_TEXT_BYTES, quote_argument};
use serde_json::Value;
use std::collections::HashSet;
use std::path::Path;

/// It stays JSON, because each data set has its own columns and a grader needs them all.
pub struct Row(pub Value);

pub enum RowFamily {
    SweBench,
    Pro,
    Smith,
    Rebench,
}

/// Validates each row, and passes it to `on_row` with its task. Returns the number of rows that
/// were skipped because their problem is blank.
pub fn read_rows(path: &Path, mut on_row: impl FnMut(Task, Row)) -> Result<usize> {
    let mut blank_count = 0;
    let mut lowercase_ids = HashSet::new();
    read_row_file(path, |value| {
        let mut row = Row(value);
        let is_blank = row.0.get("problem_statement").is_some_and(|value| {
            value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
        });
        if is_blank && row.get_text("instance_id").is_some() {
            blank_count += 1;
            return Ok(());
        }
        let mut task = row.build_task()?;
        ensure!(
            lowercase_ids.insert(task.id.to_lowercase()),
            "the id {:?} is a duplicate",
            task.id
        );
        // The old schema has these lists as strings of JSON.
        for key in ["FAIL_TO_PASS", "PASS_TO_PASS"] {
            if let Ok(tests @ Value::Array(_)) = get_str(&row.0[key]).parse() {
                row.0[key] = tests;
            }
        }
        task.checksum = compute_checksum(row.0.to_string());
        on_row(task, row);
        Ok(())
    })?;
    Ok(blank_count)
}

impl Row {
    /// Returns a column's text, unless it is missing or blank.
    pub fn get_text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str().filter(|text| !text.trim().is_empty())
    }

    fn require_text(&self, key: &str) -> Result<&str> {
        let value = &self.0[key];
        ensure!(
            value.is_null() || value.is_string(),
            "{key} must be a string, not {:.40}",
            value.to_string()
        );
        self.get_text(key).with_context(|| format!("{key} is missing or empty"))
    }

    pub fn detect_family(&self) -> RowFamily {
        if self.0["dockerhub_tag"].is_string() {
            RowFamily::Pro
        } else if get_str(&self.0["image_name"]).contains("swesmith") {
            RowFamily::Smith
        } else if !self.0["install_config"].is_null() {
            RowFamily::Rebench
        } else {
            RowFamily::SweBench
        }
    }

    fn build_task(&self) -> Result<Task> {
        let id = self.require_text("instance_id")?;
        check_task_id(id)?;
        let mut task = Task {
            id: id.into(),
            problem: self.require_text("problem_statement")?.into(),
            image: Some(self.find_image(id)?),
            checkout_path: self
                .get_text("workdir")
                .unwrap_or(DEFAULT_CHECKOUT_PATH)
                .trim_end_matches('/')
                .into(),
            ..Task::default()
        };
        match self.detect_family() {
            RowFamily::SweBench | RowFamily::Rebench => {}
            RowFamily::Smith => {
                // The history holds the code from before the bug was put in, so it is removed, as
                // is the configuration, which names the branch.
                let checkout = format!("git checkout -q {}", quote_argument(id));
                let purge = "git checkout -q --orphan start && rm .git/config";
                let script = format!("{checkout} || {{ git fetch -q && {checkout}; }} && {purge}");
                task.setup_script = Some(script);
                task.setup_needs_network = true;
            }
            RowFamily::Pro => {
                // The row's `before_repo_set_cmd` would also check out the hidden tests.
                let base_commit = quote_argument(self.require_text("base_commit")?);
                task.setup_script = Some(format!("git reset -q --hard {base_commit}"));
                task.checkout_path = "/app".into();
                for (title, key) in [("Requirements", "requirements"), ("Interface", "interface")] {
                    if let Some(text) = self.get_text(key) {
                        task.problem += &format!("\n\n{title}:\n{text}");
                    }
                }
            }
        }
        ensure!(
            task.problem.len() <= MAX_TEXT_BYTES,
            "problem_statement is over the limit of 16 MiB"
        );
        Ok(task)
    }

    fn find_image(&self, id: &str) -> Result<String> {
        let image_keys = ["image", "image_name", "docker_image", "image_url"];
        if let Some(image) = image_keys.into_iter().find_map(|key| self.get_text(key)) {
            return Ok(image.into());
        }
        let name = format!("sweb.eval.x86_64.{}:latest", id.to_lowercase().replace("__", "_1776_"));
        Ok(match self.detect_family() {
            RowFamily::SweBench | RowFamily::Smith => format!("swebench/{name}"),
            RowFamily::Rebench => format!("swerebench/{name}"),
            RowFamily::Pro => {
                format!("jefzda/sweap-images:{}", self.require_text("dockerhub_tag")?)
            }
        })
    }
}
