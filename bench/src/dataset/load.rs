//! Loads a data set from whatever the user named.

use super::huggingface::fetch_dataset;
use super::swebench_rows::{Row, read_rows};
use super::task::Task;
use super::task_directory::{list_task_directories, load_task_directory};
use crate::arguments::parse_text;
use crate::console::print_line;
use crate::store::inputs::TaskChecksums;
use anyhow::{Context, Result, ensure};
use bashloop::util::checksum::compute_checksum;
use clap::Args;
use regex_lite::{Captures, Regex};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub const TASKS_HELP: &str = "A .jsonl, .json or .gz file of SWE-bench rows, a directory of task \
    directories, or a data set's name: verified, lite, multilingual or OWNER/NAME";

#[derive(Args)]
pub struct DatasetArguments {
    /// The split of a named data set [default: test]
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
}

#[derive(Args)]
pub struct RowArguments {
    /// The image of each row. {id} is its id in lowercase, and {id:TEXT} the same with TEXT for __
    #[arg(long, value_name = "TEMPLATE", value_parser = parse_text)]
    pub image: Option<String>,
    /// The checkout's path in the image of each row
    #[arg(long, value_name = "PATH", value_parser = parse_workdir)]
    pub workdir: Option<String>,
}

fn parse_workdir(text: &str) -> Result<String> {
    let path = text.trim_end_matches('/');
    ensure!(path.starts_with('/'), "it takes an absolute path other than /");
    Ok(path.into())
}

pub struct Dataset {
    pub tasks: Vec<Task>,
    /// The canonical path of a file of rows, or of a directory.
    pub source: PathBuf,
    pub checksum: String,
}

pub fn load_dataset(
    name: &Path,
    arguments: &DatasetArguments,
    rows: &RowArguments,
) -> Result<Dataset> {
    let source = if name.exists() {
        ensure!(arguments.split.is_none(), "--split is for a data set's name, not for {name:?}");
        // Rows are read again for grading, and by a batch that continues.
        ensure!(
            name.is_dir() || name.is_file(),
            "{name:?} is a pipe or a device; save it as a regular file"
        );
        name.canonicalize()?
    } else {
        fetch_dataset(&name.to_string_lossy(), arguments.split.as_deref().unwrap_or("test"))?
            .canonicalize()?
    };
    let mut tasks = Vec::new();
    let mut description = String::new();
    if source.is_dir() {
        ensure!(
            rows.image.is_none() && rows.workdir.is_none(),
            "--image and --workdir are for rows"
        );
        for directory in list_task_directories(&source)? {
            let task = load_task_directory(&directory, &mut description);
            tasks.push(task.with_context(|| format!("task {directory:?}"))?);
        }
    } else {
        let blank_count = read_rows(&source, |task, _row| {
            description += &task.checksum;
            tasks.push(rows.apply_to(task));
        })?;
        if blank_count > 0 {
            print_line(&format!("Skipped {blank_count} rows whose problem_statement is blank."));
        }
    }
    ensure!(!tasks.is_empty(), "{} holds no tasks", name.display());
    Ok(Dataset { tasks, source, checksum: compute_checksum(description) })
}

impl RowArguments {
    fn apply_to(&self, mut task: Task) -> Task {
        static ID_PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{id(?::([^}]*))?\}").expect("the pattern is valid"));
        if let Some(template) = &self.image {
            let format_id = |captures: &Captures| {
                task.id.to_lowercase().replace("__", captures.get(1).map_or("__", |it| it.as_str()))
            };
            task.image = Some(ID_PATTERN.replace_all(template, format_id).into());
        }
        if let Some(path) = &self.workdir {
            task.checkout_path = path.clone();
        }
        task
    }
}

impl Dataset {
    pub fn list_task_checksums(&self) -> TaskChecksums {
        self.tasks.iter().map(|task| (task.id.clone(), task.checksum.clone())).collect()
    }

    /// Reads the whole rows of `tasks` again, by id. They are not kept with the tasks, because they
    /// hold the solutions.
    pub fn load_rows(&self, tasks: &[&Task]) -> Result<HashMap<String, Row>> {
        let checksums: HashMap<&str, &str> =
            tasks.iter().map(|it| (it.id.as_str(), it.checksum.as_str())).collect();
        let mut rows = HashMap::new();
        read_rows(&self.source, |task, row| {
            if checksums.get(task.id.as_str()) == Some(&task.checksum.as_str()) {
                rows.insert(task.id, row);
            }
        })?;
        ensure!(rows.len() == checksums.len(), "{:?} changed while it was read", self.source);
        Ok(rows)
    }
}
