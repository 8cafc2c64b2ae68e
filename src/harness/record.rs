//! The record: an append-only file of JSON Lines (docs/record.md).
//!
//! Each message is written here before it is acted on. That is why there is no signal handler:
//! however a run dies, its record can be resumed.

use super::entry::{self, End, Entry, RECORD_FORMAT, Start};
use super::record_backup::{RecordBackup, create_private_file};
use super::secrets::Secrets;
use crate::message::Message;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write, sink};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

const MAX_RECORD_BYTES: u64 = 1 << 30;

/// A record that is locked for one run.
pub struct Record {
    pub path: PathBuf,
    file: RefCell<File>,
    backup: RefCell<Option<RecordBackup>>,
    secrets: Secrets,
    /// After a failed write nothing more is written, so that a partial line stays the last one.
    has_failed: Cell<bool>,
}

/// What a record held when it was read.
#[derive(Default)]
pub struct RecordContent {
    pub entries: Vec<Entry>,
    /// The length of the complete lines, each counted with a newline.
    valid_length: u64,
}

pub fn read_entries(path: &Path) -> Result<Vec<Entry>> {
    read_and_copy(path, &mut sink())
}

/// Also writes the complete lines to `copy`, as the start of a fork.
pub fn read_and_copy(path: &Path, copy: &mut impl Write) -> Result<Vec<Entry>> {
    let content = File::open(path).map_err(Into::into).and_then(|file| parse_file(&file, copy));
    Ok(content.with_context(|| format!("cannot read {path:?}"))?.entries)
}

/// Ignores a partial last line: a crash interrupted its write, so nothing has acted on it.
fn parse_file(file: &File, copy: &mut impl Write) -> Result<RecordContent> {
    ensure!(file.metadata()?.len() <= MAX_RECORD_BYTES, "it is over the limit of 1 GiB");
    let mut content = RecordContent::default();
    let mut reader = BufReader::new(file.take(MAX_RECORD_BYTES));
    let mut line = Vec::new();
    for line_number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        let json = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
        match serde_json::from_slice::<Value>(json) {
            Ok(value) if value["type"].is_string() => {
                ensure!(
                    !content.entries.is_empty() || value["format"] == RECORD_FORMAT,
                    "it is not a record of format {RECORD_FORMAT}; a newer bashloop may read it"
                );
                content.entries.extend(entry::decode_entry(&value));
                copy.write_all(json)?;
                copy.write_all(b"\n")?;
            }
            Err(_) if !line.ends_with(b"\n") && is_partial_line(json) => break,
            _ if json.is_empty() => {}
            _ => bail!("line {line_number} is not an entry of a bashloop record"),
        }
        content.valid_length += line.trim_suffix(b"\n").len() as u64 + 1;
    }
    Ok(content)
}

/// After a power cut, the part of a file that never reached the disk reads as NULs.
fn is_partial_line(line: &[u8]) -> bool {
    line.starts_with(b"{") || line.iter().all(|&byte| byte == 0)
}

impl Record {
    /// Creates a record that starts with `initial_lines`. It never replaces a file.
    pub fn create_file(path: &Path, initial_lines: &[u8], secrets: Secrets) -> Result<Self> {
        let record = Self::lock_file(path, create_private_file(path)?, secrets)?;
        record.write_bytes(initial_lines)?;
        Ok(record)
    }

    /// Opens an existing record without changing it. Call [`Self::repair_tail`] before appending.
    pub fn open_file(path: &Path, secrets: Secrets) -> Result<(Self, RecordContent)> {
        let file = File::options().read(true).append(true).open(path)?;
        let record = Self::lock_file(path, file, secrets)?;
        let content = parse_file(&record.file.borrow(), &mut sink())?;
        Ok((record, content))
    }

    fn lock_file(path: &Path, file: File, secrets: Secrets) -> Result<Self> {
        file.try_lock().context("another run is using the record")?;
        Ok(Self {
            path: path.into(),
            file: file.into(),
            backup: None.into(),
            secrets,
            has_failed: false.into(),
        })
    }

    /// Keeps a second copy until the end entry, for a record that commands can delete or change.
    pub fn enable_backup(&self) -> Result<()> {
        self.backup.replace(Some(RecordBackup::create_for(&self.path)?));
        Ok(())
    }

    /// Drops a partial last line, and restores a last newline that an editor removed.
    pub fn repair_tail(&self, content: &RecordContent) -> Result<()> {
        self.file.borrow().set_len(content.valid_length.saturating_sub(1))?;
        self.write_bytes(if content.valid_length > 0 { b"\n" } else { b"" })
    }

    pub fn append_start(&self, start: &Start) -> Result<()> {
        self.append_entry(entry::encode_start(start)).map(drop)
    }

    pub fn append_end(&self, end: &End) -> Result<()> {
        self.append_entry(entry::encode_end(end))?;
        if let Some(backup) = self.backup.take() {
            backup.remove_copy();
        }
        Ok(())
    }

    /// Masks secrets in `message` too, so that the model is sent what the record holds.
    pub fn append_message(&self, message: &mut Message) -> Result<()> {
        if let Some(value) = entry::encode_message(message)
            && let Some(masked_value) = self.append_entry(value)?
            && let Some(Entry::Message(masked_message)) = entry::decode_entry(&masked_value)
        {
            *message = masked_message;
        }
        Ok(())
    }

    /// Returns the entry as it was written, if masking changed it.
    fn append_entry(&self, mut value: Value) -> Result<Option<Value>> {
        let has_secret = self.secrets.mask_json(&mut value);
        value["time"] = json!(UNIX_EPOCH.elapsed()?.as_millis() as f64 / 1e3);
        let mut line = serde_json::to_vec(&value)?;
        line.push(b'\n');
        self.write_bytes(&line)?;
        Ok(has_secret.then_some(value))
    }

    fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        ensure!(!self.has_failed.get(), "an earlier write to the record failed");
        let written = self.write_to_both_copies(bytes);
        self.has_failed.set(written.is_err());
        written.context("cannot write the record")
    }

    fn write_to_both_copies(&self, bytes: &[u8]) -> Result<()> {
        let mut file = self.file.borrow_mut();
        if let Some(backup) = self.backup.borrow_mut().as_mut() {
            if !backup.is_record_intact(&file)? {
                *file = backup.restore_record()?;
                file.try_lock()?;
            }
            backup.append_bytes(bytes)?;
        }
        Ok(file.write_all(bytes)?)
    }
}
