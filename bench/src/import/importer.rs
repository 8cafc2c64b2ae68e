//! Turns one candidate commit into a task, or rejects it.

use super::arguments::ImportArguments;
use super::candidates::Candidate;
use super::interface::{Interface, find_interface};
use super::outcome::{DESCRIBE_FAILURE, Outcome, Rejection};
use super::problem::{format_problem, is_problem_short, read_message, run_describe_command};
use super::repository::Repository;
use super::state::{CommitRecord, ImportState};
use super::task_files::{
    ImportedConfig, export_changes, get_test_files_directory, write_task_files,
};
use crate::dataset::task_directory::load_task_directory;
use crate::grade::validation::{Defect, SOLUTION_CONFLICT, Side, Validity, validate_task};
use crate::grade::verdict::compute_environment_key;
use crate::store::files::write_atomically;
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::starting_state::SETUP_FAILURE;
use anyhow::{Context, Result, ensure};
use bashloop::harness::sandbox::host_view::list_toolchain_paths;
use bashloop::harness::temp_directory::TempDirectory;
use bashloop::message::ExitStatus;
use bashloop::util::text::{MAX_TEXT_BYTES, read_text_file};
use std::fs;
use std::path::Path;

/// How often the tests must fail before a commit, and pass after it.
const REPEAT_COUNT: usize = 2;
const MAX_LOG_BYTES: usize = 100_000;

pub struct Importer<'a> {
    pub arguments: &'a ImportArguments,
    pub repository: &'a Repository,
    pub state: &'a ImportState,
    pub factory: &'a WorkspaceFactory,
}

/// A rejection, and the output that led to it.
struct RejectionReport {
    rejection: Rejection,
    log: String,
}

impl Importer<'_> {
    /// Returns what an earlier import found, if that still holds. A task is never replaced.
    pub fn load_outcome(&self, candidate: &Candidate) -> Option<Outcome> {
        let task_id = &candidate.commit.task_id;
        let record = self.state.load_record(task_id);
        let record = record
            .filter(|it| it.settings_checksum == self.compute_settings_checksum(it.rejection));
        let Some(directory) = self.state.find_task(task_id) else {
            return record?.rejection.map(Outcome::Rejected);
        };
        let problem = read_text_file(&directory.join("problem.md")).unwrap_or_default();
        Some(Outcome::Task {
            is_problem_short: directory.ends_with(task_id) && is_problem_short(&problem),
            has_other_settings: record.is_none_or(|record| record.rejection.is_some()),
        })
    }

    pub fn import_commit(&self, candidate: &Candidate) -> Outcome {
        let draft_directory = self.state.drafts_directory.join(&candidate.commit.task_id);
        let outcome = self.build_task(candidate, &draft_directory);
        fs::remove_dir_all(draft_directory).ok();
        outcome.unwrap_or_else(Outcome::Error)
    }

    fn build_task(&self, candidate: &Candidate, draft_directory: &Path) -> Result<Outcome> {
        let task_id = &candidate.commit.task_id;
        let save_record = |rejection, log: &str| {
            let settings_checksum = self.compute_settings_checksum(rejection);
            let log = self.factory.secrets.mask_text(log);
            self.state.save_record(task_id, &CommitRecord { settings_checksum, rejection }, &log)
        };
        if let Some(report) = self.validate_commit(candidate, draft_directory)? {
            save_record(Some(report.rejection), &report.log)?;
            return Ok(Outcome::Rejected(report.rejection));
        }
        let problem = self.build_problem(candidate, draft_directory)?;
        ensure!(problem.len() <= MAX_TEXT_BYTES, "the problem is over the limit of 16 MiB");
        write_atomically(&draft_directory.join("problem.md"), &problem)?;
        save_record(None, "")?;
        let directory = self.state.output_directory.join(task_id);
        fs::rename(draft_directory, &directory)
            .with_context(|| format!("cannot create {directory:?}"))?;
        Ok(Outcome::Task {
            is_problem_short: is_problem_short(&problem),
            has_other_settings: false,
        })
    }

    /// Writes the task to `directory`, and tests it as `check` does.
    fn validate_commit(
        &self,
        candidate: &Candidate,
        directory: &Path,
    ) -> Result<Option<RejectionReport>> {
        if let Some(rejection) =
            write_task_files(self.repository, candidate, self.arguments, directory)?
        {
            return Ok(Some(RejectionReport { rejection, log: String::new() }));
        }
        // A task does not load without a problem. The real one may cost money, and so comes last.
        let problem = format_problem("", &Interface::new(), &self.arguments.test_command);
        write_atomically(&directory.join("problem.md"), problem)?;
        let task = load_task_directory(directory, &mut String::new())?;
        let error = match validate_task(&task, self.factory, directory, REPEAT_COUNT) {
            Ok(Validity::Invalid(defect)) => return Ok(Some(classify_defect(defect))),
            Ok(Validity::Proven | Validity::NoSolution) => return Ok(None),
            Err(error) => error,
        };
        let rejection = match error.downcast_ref::<&str>() {
            Some(&SETUP_FAILURE) => Rejection::SetupFails,
            Some(&SOLUTION_CONFLICT) => Rejection::SolutionConflicts,
            _ => return Err(error),
        };
        Ok(Some(RejectionReport { rejection, log: format!("{error:#}\n") }))
    }

    fn build_problem(&self, candidate: &Candidate, directory: &Path) -> Result<String> {
        let commit = &candidate.commit;
        let mut description = read_message(self.repository, commit)?;
        if let Some(command) = &self.arguments.describe_command {
            let output = run_describe_command(command, self.repository, commit, &description)
                .context(DESCRIBE_FAILURE)?;
            description = self.factory.secrets.mask_text(&output);
        }
        let temp_directory = TempDirectory::create_unique()?;
        let solution_directory = temp_directory.path.join("solution");
        export_changes(self.repository, &candidate.solution_changes, &solution_directory)?;
        let tests_directory = get_test_files_directory(directory);
        let interface =
            find_interface(&solution_directory, &tests_directory, &directory.join("repo"))?;
        Ok(format_problem(&description, &interface, &self.arguments.test_command))
    }

    /// Returns the checksum of the settings that decide a rejection or, for `None`, a task.
    fn compute_settings_checksum(&self, rejection: Option<Rejection>) -> String {
        let ImportArguments { test_command, describe_command, commits, config, engine, .. } =
            self.arguments;
        let toolchain_paths = list_toolchain_paths();
        let settings = serde_json::json!([
            test_command,
            describe_command.as_ref().filter(|_| rejection.is_none()),
            commits.test_pathspecs,
            commits.run_pathspecs,
            ImportedConfig::from(config),
            engine.engine_arguments,
            self.factory.uses_sandbox,
            toolchain_paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        ]);
        compute_environment_key(&settings.to_string(), &self.factory.isolation)
    }
}

fn classify_defect(defect: Defect) -> RejectionReport {
    let is_flaky = defect.is_flaky();
    let output = defect.output.unwrap_or_default();
    let rejection = match (defect.side, output.status) {
        _ if is_flaky => Rejection::Flaky,
        (Side::Unpatched, _) => Rejection::PassesBefore,
        (Side::Solved, ExitStatus::TimedOut(_)) => Rejection::TimesOutAfter,
        (Side::Solved, _) => Rejection::FailsAfter,
    };
    RejectionReport { rejection, log: output.format_result(MAX_LOG_BYTES) }
}
