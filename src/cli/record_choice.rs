//! Chooses a run's record: a new one, an old one to resume, or a fork of an old one.

use super::latest_record::find_latest_record;
use super::options::Options;
use crate::harness::entry::{Entry, Start};
use crate::harness::record::{Record, RecordContent, read_and_copy, read_entries};
use crate::harness::record_backup::restore_deleted_record;
use crate::harness::secrets::Secrets;
use crate::message::Message;
use crate::util::system::{find_state_directory, generate_id};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// A resume must repeat each of these that its run had.
const SAFEGUARD_FLAGS: &[&str] = &["--before", "--after", "--verify"];

/// Making the choice changes no record, so that a run which is then refused leaves no trace.
pub enum RecordChoice {
    Resume {
        record: Record,
        content: RecordContent,
    },
    /// For a fork, `history` and `initial_lines` are those of the origin. Otherwise they are empty.
    Create {
        path: Option<PathBuf>,
        history: Vec<Entry>,
        initial_lines: Vec<u8>,
        secrets: Secrets,
    },
}

impl RecordChoice {
    pub fn from_options(
        options: &Options,
        working_directory: &Path,
        secrets: &Secrets,
    ) -> Result<Self> {
        let secrets = secrets.clone();
        let mut initial_lines = Vec::new();
        let mut resume_path = options.resume_path.clone();
        if options.continues_latest {
            resume_path = Some(find_latest_record(working_directory)?);
        }
        if let Some(path) = &resume_path {
            restore_deleted_record(path)?;
        }
        let history = match (&resume_path, &options.output_path) {
            (Some(path), None) => {
                let opened = Record::open_file(path, secrets);
                let (record, content) =
                    opened.with_context(|| format!("cannot resume {path:?}"))?;
                return Ok(Self::Resume { record, content });
            }
            (Some(origin), Some(_)) => read_and_copy(origin, &mut initial_lines)?,
            (None, _) => Vec::new(),
        };
        Ok(Self::Create { path: options.output_path.clone(), history, initial_lines, secrets })
    }

    fn get_history(&self) -> &[Entry] {
        match self {
            Self::Resume { content, .. } => &content.entries,
            Self::Create { history, .. } => history,
        }
    }

    pub fn has_task(&self) -> bool {
        self.get_history().iter().any(|entry| matches!(entry, Entry::Message(Message::User(_))))
    }

    /// Returns whether there is a history, and its last part ran without assistance.
    pub fn was_unassisted(&self) -> bool {
        self.list_starts().last().is_some_and(|start| !start.is_assisted)
    }

    fn list_starts(&self) -> Vec<&Start> {
        self.get_history()
            .iter()
            .filter_map(|entry| if let Entry::Start(start) = entry { Some(start) } else { None })
            .collect()
    }

    /// Fails if continuing the history with `options` would silently drop a safeguard.
    pub fn check_safeguards(&self, options: &Options, working_directory: &Path) -> Result<()> {
        let starts = self.list_starts();
        let is_isolated = options.uses_sandbox || options.exec_prefix.is_some();
        let was_isolated = starts.iter().any(|start| start.is_isolated);
        ensure!(
            is_isolated || !was_isolated,
            "that run was isolated; give --exec or --sandbox again"
        );
        // A fork is a new run, and may differ in the rest.
        let (Self::Resume { .. }, Some(last_start)) = (self, starts.last()) else { return Ok(()) };
        if let Some(directory) = &last_start.working_directory {
            ensure!(
                options.working_directory.is_some()
                    || *directory == working_directory.to_string_lossy(),
                "that run was made in {directory:?}; resume it there, or give -C"
            );
        }
        for &name in SAFEGUARD_FLAGS {
            let had_flag = last_start.flags.iter().any(|(flag_name, _)| flag_name == name);
            ensure!(
                options.has_flag(name) || !had_flag,
                "that run had {name}; give it again, or fork with -o"
            );
        }
        Ok(())
    }

    /// Returns the record, ready for appending, and the entries that it holds.
    pub fn open_record(self, working_directory: &Path) -> Result<(Record, Vec<Entry>)> {
        let (record, history) = self.open_file()?;
        if record.path.canonicalize()?.starts_with(working_directory) {
            let advice = "commands could delete the record, and it has no backup; \
                put it outside the working directory, or set XDG_STATE_HOME";
            record.enable_backup().context(advice)?;
        }
        Ok((record, history))
    }

    fn open_file(self) -> Result<(Record, Vec<Entry>)> {
        match self {
            Self::Resume { record, content } => {
                record.repair_tail(&content)?;
                Ok((record, content.entries))
            }
            Self::Create { path, mut history, mut initial_lines, secrets } => {
                let has_secret = secrets.mask_bytes(&mut initial_lines);
                let path = path.map_or_else(create_default_path, Ok)?;
                let advice = || {
                    format!("cannot record to {path:?} (-o takes a new file, --resume an old one)")
                };
                let record =
                    Record::create_file(&path, &initial_lines, secrets).with_context(advice)?;
                if has_secret {
                    history = read_entries(&path)?;
                }
                Ok((record, history))
            }
        }
    }
}

fn create_default_path() -> Result<PathBuf> {
    let directory = find_state_directory().context("give -o FILE")?;
    std::fs::create_dir_all(&directory).with_context(|| format!("cannot create {directory:?}"))?;
    Ok(directory.join(format!("{}-{:.8}.jsonl", UNIX_EPOCH.elapsed()?.as_secs(), generate_id())))
}
