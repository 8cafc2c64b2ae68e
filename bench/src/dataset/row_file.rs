//! Reads the JSON rows of a `.jsonl` or `.json` file, which may be compressed with gzip.

use anyhow::{Context, Result, ensure};
use bashloop::util::json::replace_lone_surrogates;
use flate2::read::MultiGzDecoder;
use serde_json::{Deserializer, Value};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// A `.jsonl` file is read one row at a time; a `.json` file must fit in memory.
pub const MAX_JSONL_BYTES: u64 = 8 << 30;
const MAX_JSON_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 64 << 20;

/// Passes each row to `on_row`. An error names the row's position.
pub fn read_row_file(path: &Path, on_row: impl FnMut(Value) -> Result<()>) -> Result<()> {
    let name = path.to_string_lossy().to_lowercase();
    let is_jsonl = !name.trim_suffix(".gz").ends_with(".json");
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let max_bytes = if is_jsonl { MAX_JSONL_BYTES } else { MAX_JSON_BYTES };
    let is_within_limit = file.metadata()?.len() <= max_bytes;
    ensure!(is_within_limit, "{path:?} is over the limit of {} MiB", max_bytes >> 20);
    let reader: Box<dyn Read> =
        if name.ends_with(".gz") { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut reader = reader.take(max_bytes + 1);
    let outcome =
        if is_jsonl { read_lines(&mut reader, on_row) } else { read_document(&mut reader, on_row) };
    ensure!(reader.limit() > 0, "{path:?} is over the limit of {} MiB", max_bytes >> 20);
    outcome.with_context(|| format!("cannot read {path:?} as rows in JSON"))
}

/// Python's `json` module writes these numbers, which are not JSON.
fn explain_error(error: serde_json::Error, json: &str) -> anyhow::Error {
    let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word)) {
        Some(word) => {
            anyhow::Error::new(error).context(format!("{word} is not JSON; write null instead"))
        }
        None => error.into(),
    }
}

fn read_lines(file: impl Read, mut on_row: impl FnMut(Value) -> Result<()>) -> Result<()> {
    let mut reader = BufReader::new(file);
    let mut read_row = || -> Result<bool> {
        let mut line = String::new();
        let length = reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line)? as u64;
        ensure!(length < MAX_LINE_BYTES, "the line is over the limit of 64 MiB");
        let json = line.trim_prefix('\u{feff}').trim();
        if !json.is_empty() {
            let json = replace_lone_surrogates(json);
            on_row(json.parse().map_err(|error| explain_error(error, &json))?)?;
        }
        Ok(length > 0)
    };
    let mut line_number = 1;
    while read_row().with_context(|| format!("line {line_number}"))? {
        line_number += 1;
    }
    Ok(())
}

/// The file holds a list, or one row after another, as Hugging Face's `to_json` writes them.
fn read_document(file: impl Read, mut on_row: impl FnMut(Value) -> Result<()>) -> Result<()> {
    let json = replace_lone_surrogates(std::io::read_to_string(file)?.trim_prefix('\u{feff}'));
    let mut row_number = 0;
    for value in Deserializer::from_str(&json).into_iter() {
        let rows = match value.map_err(|error| explain_error(error, &json))? {
            Value::Array(rows) => rows,
            row => vec![row],
        };
        for row in rows {
            row_number += 1;
            on_row(row).with_context(|| format!("row {row_number}"))?;
        }
    }
    Ok(())
}
