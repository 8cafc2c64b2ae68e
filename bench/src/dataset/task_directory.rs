//! Tasks that are directories (docs/bench.md).

use super::file_listing::{FileListing, compute_tests_checksum};
use super::task::{DEFAULT_CHECKOUT_PATH, Task, check_task_id};
use crate::store::files::{get_file_name, list_directory};
use anyhow::{Context, Result, ensure};
use bashloop::cli::options::convert_seconds;
use bashloop::harness::isolation::Variable;
use bashloop::util::text::read_text_file;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// `task.json`. The times are in seconds.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskConfig {
    image: Option<String>,
    setup: Option<String>,
    env: Option<BTreeMap<String, String>>,
    time_limit: Option<f64>,
    timeout: Option<f64>,
    test_timeout: Option<f64>,
}

/// Returns the task directories in `directory`, or itself if it is one.
pub fn list_task_directories(directory: &Path) -> Result<Vec<PathBuf>> {
    if directory.join("problem.md").exists() {
        return Ok(vec![directory.into()]);
    }
    let mut paths = list_directory(directory)?;
    paths.retain(|path| path.is_dir() && !get_file_name(path).starts_with(['.', '_']));
    Ok(paths)
}

/// Appends the task's part of the data set's checksum to `dataset_description`.
pub fn load_task_directory(directory: &Path, dataset_description: &mut String) -> Result<Task> {
    let id = get_file_name(directory);
    check_task_id(&id)?;
    let problem = read_text_file(&directory.join("problem.md"))?;
    ensure!(!problem.trim().is_empty(), "problem.md is empty");
    ensure!(directory.join("repo").is_dir(), "it has no repo/ directory");
    check_test_script(&read_text_file(&directory.join("tests/test.sh"))?)?;
    let config = read_config(&directory.join("task.json"))?;
    let variables = config
        .env
        .unwrap_or_default()
        .into_iter()
        .map(|(name, value)| Variable::new(&name, &value));
    let files = FileListing::read_from(directory)?;
    *dataset_description += &files.regular_files;
    let tests_directory = directory.join("tests");
    Ok(Task {
        variables: variables.collect::<Result<_>>().context("env in task.json is invalid")?,
        checksum: files.compute_checksum(),
        tests_checksum: compute_tests_checksum(directory)?,
        has_linked_tests: files.link_paths.iter().any(|path| path.starts_with(&tests_directory)),
        id,
        problem,
        image: config.image,
        checkout_path: DEFAULT_CHECKOUT_PATH.into(),
        setup_script: config.setup,
        setup_needs_network: false,
        directory: Some(directory.into()),
        time_limit: convert_limit("time_limit", config.time_limit)?,
        command_timeout: convert_limit("timeout", config.timeout)?,
        test_timeout: convert_limit("test_timeout", config.test_timeout)?,
    })
}

fn read_config(path: &Path) -> Result<TaskConfig> {
    if !path.exists() {
        return Ok(TaskConfig::default());
    }
    let text = read_text_file(path)?;
    let json: Value = text.parse().context("task.json is not JSON")?;
    ensure!(json.is_object(), "task.json must hold an object");
    let config = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text));
    config.context("task.json is invalid")
}

fn convert_limit(key: &str, seconds: Option<f64>) -> Result<Option<Duration>> {
    let Some(seconds) = seconds else { return Ok(None) };
    ensure!(seconds > 0.0, "{key} in task.json must be above 0, not {seconds}");
    Ok(Some(convert_seconds(seconds)))
}

/// A script that runs nothing exits with 0, and so would resolve any patch.
fn check_test_script(script: &str) -> Result<()> {
    // With CR line ends, a script is one line, and usually a comment.
    ensure!(
        script.contains('\n') || !script.trim().contains('\r'),
        "tests/test.sh has CR line ends; save it with LF"
    );
    let is_command = |line: &str| {
        !line.is_empty()
            && !line.starts_with('#')
            && (!line.starts_with("set -") || line.contains([';', '&']))
    };
    ensure!(script.lines().map(str::trim).any(is_command), "tests/test.sh has no command");
    Ok(())
}
