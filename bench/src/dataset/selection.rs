//! Which of a data set's tasks to take, and in what order.

use super::task::Task;
use crate::arguments::parse_text;
use crate::process::{build_program_command, run_program};
use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use regex_lite::Regex;
use std::ops::Range;

/// Python's shuffle with mini-swe-agent's seed, so that a slice holds the same tasks in both.
const SHUFFLE_SCRIPT: &str = "import random, sys
indices = list(range(int(sys.argv[1])))
random.seed(42)
random.shuffle(indices)
print(*indices)";

#[derive(Args)]
#[command(next_help_heading = "Selection, applied in this order")]
pub struct SelectionArguments {
    /// A fixed shuffle, the same as mini-swe-agent's
    #[arg(long)]
    shuffle: bool,
    /// Ids that start with a match of this regular expression
    #[arg(long, value_name = "RE", value_parser = parse_filter)]
    filter: Option<Regex>,
    /// As in Python
    #[arg(long, value_name = "A:B", value_parser = parse_slice, allow_hyphen_values = true)]
    slice: Option<Slice>,
    /// Every N-th task, from the I-th, counting from 0
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<Shard>,
}

/// A negative bound counts from the end.
#[derive(Clone, Copy)]
struct Slice {
    start: i64,
    end: i64,
}

#[derive(Clone, Copy)]
struct Shard {
    index: usize,
    count: usize,
}

pub fn select_tasks<'a>(
    tasks: &'a [Task],
    selection: &SelectionArguments,
) -> Result<Vec<&'a Task>> {
    let mut tasks: Vec<&Task> = tasks.iter().collect();
    if selection.shuffle {
        tasks.sort_by_key(|task| &task.id);
        let indices = shuffle_indices(tasks.len()).context("--shuffle needs python3")?;
        tasks = indices.into_iter().map(|index| tasks[index]).collect();
    }
    if let Some(filter) = &selection.filter {
        tasks.retain(|task| filter.is_match(&task.id));
    }
    if let Some(slice) = selection.slice {
        tasks = tasks.get(slice.to_range(tasks.len())).unwrap_or_default().to_vec();
    }
    if let Some(shard) = selection.shard {
        tasks = tasks.into_iter().skip(shard.index).step_by(shard.count).collect();
    }
    ensure!(!tasks.is_empty(), "--filter, --slice and --shard leave no task");
    Ok(tasks)
}

fn shuffle_indices(count: usize) -> Result<Vec<usize>> {
    // -I keeps a `random.py` in the current directory from being imported.
    let arguments = ["-I", "-c", SHUFFLE_SCRIPT, &count.to_string()];
    let output = run_program(build_program_command("python3").args(arguments))?;
    output.split_whitespace().map(|index| Ok(index.parse()?)).collect()
}

impl Slice {
    fn to_range(self, length: usize) -> Range<usize> {
        let length = length as i64;
        let to_index =
            |bound: i64| if bound < 0 { (length + bound).max(0) } else { bound.min(length) };
        to_index(self.start) as usize..to_index(self.end) as usize
    }
}

fn parse_filter(text: &str) -> Result<Regex> {
    let text = parse_text(text)?;
    Regex::new(&format!("^(?:{text})"))
        .map_err(|error| anyhow!("it is not a regular expression: {error}"))
}

fn parse_slice(text: &str) -> Result<Slice> {
    let parse_bound =
        |bound: &str, default| if bound.is_empty() { Ok(default) } else { bound.parse() };
    let (start, end) = text.split_once(':').context("it takes A:B, such as 0:50")?;
    Ok(Slice { start: parse_bound(start, 0)?, end: parse_bound(end, i64::MAX)? })
}

fn parse_shard(text: &str) -> Result<Shard> {
    let advice = "it takes I/N, from 0/N to N-1/N";
    let (index, count) = text.split_once('/').context(advice)?;
    let shard = Shard { index: index.parse()?, count: count.parse()? };
    ensure!(shard.index < shard.count, advice);
    Ok(shard)
}
