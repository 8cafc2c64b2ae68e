//! One trial: a fresh workspace, an agent in it, the patch that it leaves, and its verdict.

use super::agent_options::{AgentOptions, SystemPrompt};
use super::bashloop_agent::BashloopAgent;
use super::external_agent::ExternalAgent;
use super::metering::Metering;
use super::record_summary::add_record_to_result;
use super::rejection::{find_rejection_status, probe_server};
use super::restore::remove_snapshot;
use super::task_text::TaskTemplate;
use crate::dataset::task::Task;
use crate::export::mini::encode_mini;
use crate::grade::hidden_tests::grade_trial;
use crate::grade::row_trials::{Job, grade_row_trials};
use crate::grade::swebench_grader::SwebenchGrader;
use crate::grade::verdict::MASKED_PATCH_ERROR;
use crate::store::files::{write_durably, write_privately};
use crate::store::redo::{load_pending_attempt, replace_with_attempt};
use crate::store::result::{TrialResult, TrialStatus};
use crate::store::trial::{Outcome, PATCH_FILE, PREIMAGE_FILE, Trial};
use crate::workspace::factory::WorkspaceFactory;
use crate::workspace::git::{GitFunction, call_git};
use crate::workspace::handle::Workspace;
use crate::workspace::patch::extract_patch;
use crate::workspace::test_paths::is_test_path;
use anyhow::{Result, anyhow};
use bashloop::cli::advice::describe_error;
use bashloop::model::retry::BatchState;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

pub enum AgentKind {
    Bashloop { system_prompt: SystemPrompt },
    External { command: String, metering: Option<Box<Metering>> },
}

impl AgentKind {
    pub fn get_metering(&self) -> Option<&Metering> {
        if let Self::External { metering, .. } = self { metering.as_deref() } else { None }
    }
}

pub struct TrialRunner {
    pub factory: WorkspaceFactory,
    pub agent_kind: AgentKind,
    pub agent_options: AgentOptions,
    pub task_template: TaskTemplate,
    pub batch: BatchState,
    /// Set if rows are graded as they end.
    pub grader: Option<SwebenchGrader>,
}

impl TrialRunner {
    /// Does what the trial still lacks, and saves its result. With `is_rejection_final`, a request
    /// that the server refuses while it serves another ends the trial for good. `Err` means that
    /// not even an error could be saved.
    pub fn run_trial(&self, job: &mut Job, is_rejection_final: bool) -> Result<()> {
        if let Some(mut attempt) = load_pending_attempt(&job.trial)? {
            self.run_attempt(job.task, &mut attempt, is_rejection_final)?;
            if !attempt.is_finished() {
                // The error is reported, and the old files stay.
                job.trial.result = attempt.result;
                return Ok(());
            }
            replace_with_attempt(&mut job.trial, attempt)?;
        }
        self.run_attempt(job.task, &mut job.trial, is_rejection_final)?;
        match &self.grader {
            _ if job.trial.get_outcome() != Outcome::Ungraded => Ok(()),
            _ if job.task.directory.is_some() => {
                grade_trial(job.task, &self.factory, &mut job.trial)
            }
            Some(grader) => {
                job.task
                    .image
                    .iter()
                    .try_for_each(|image| self.factory.images.ensure_image(image))?;
                grade_row_trials(grader, std::slice::from_mut(job), None, 1)
            }
            None => Ok(()),
        }
    }

    /// Runs the agent, unless it has finished.
    fn run_attempt(&self, task: &Task, trial: &mut Trial, is_rejection_final: bool) -> Result<()> {
        if trial.is_finished() {
            return Ok(());
        }
        let mut result = TrialResult { instance_id: task.id.clone(), ..TrialResult::default() };
        // A bug that one task triggers must not end the others.
        let attempt = AssertUnwindSafe(|| {
            self.produce_patch(task, &trial.directory, &mut result, is_rejection_final)
        });
        let attempt = catch_unwind(attempt).unwrap_or_else(|_| Err(anyhow!("the agent panicked")));
        let trajectory = add_record_to_result(&trial.directory, &mut result);
        match attempt {
            Ok(Some(status)) => result.exit_status = status,
            Ok(None) if result.exit_status != TrialStatus::Error => {}
            Ok(None) => result.error = Some("the end of the run could not be recorded".into()),
            Err(error) => {
                result.exit_status = TrialStatus::Error;
                result.is_rejected = find_rejection_status(&error).is_some();
                result.error = Some(self.describe_error(&error));
            }
        }
        let trajectory_path = trial.directory.join(format!("{}.traj.json", task.id));
        write_privately(&trajectory_path, encode_mini(&trajectory, Some(&result)).to_string())?;
        trial.save_result(result)?;
        if trial.is_finished() {
            remove_snapshot(&trial.directory);
        }
        Ok(())
    }

    /// Returns the trial's status, unless its record has it.
    fn produce_patch(
        &self,
        task: &Task,
        trial_directory: &Path,
        result: &mut TrialResult,
        is_rejection_final: bool,
    ) -> Result<Option<TrialStatus>> {
        let mount = self.agent_kind.get_metering().map(|it| it.bridge_directory.get_path());
        let workspace = &self.factory.open_workspace_with_mount(task, trial_directory, mount)?;
        self.factory.save_starting_tree(task, workspace)?;
        let start_time = Instant::now();
        let status = match self.run_agent(task, workspace, trial_directory, result) {
            Err(error)
                if is_rejection_final
                    && let Some(status) = find_rejection_status(&error)
                    && probe_server(&self.agent_options.build_for_task(task)?)? =>
            {
                result.error = Some(self.describe_error(&error));
                Some(status)
            }
            status => status?,
        };
        result.seconds = Some(start_time.elapsed().as_millis() as f64 / 1e3);
        self.save_patch(task, workspace, trial_directory, result)?;
        Ok(status)
    }

    fn run_agent(
        &self,
        task: &Task,
        workspace: &Workspace,
        trial_directory: &Path,
        result: &mut TrialResult,
    ) -> Result<Option<TrialStatus>> {
        let options = self.agent_options.build_for_task(task)?;
        let task_text = &self.task_template.render_for(task);
        let secrets = &self.factory.secrets;
        match &self.agent_kind {
            AgentKind::Bashloop { system_prompt } => {
                let system_prompt = system_prompt.custom_text.as_deref();
                let batch = &self.batch;
                let agent = BashloopAgent {
                    options,
                    system_prompt,
                    secrets,
                    batch,
                    task_text,
                    workspace,
                    trial_directory,
                };
                agent.run_to_end(result).map(|()| None)
            }
            AgentKind::External { command, metering } => {
                let model_name = &self.agent_options.model_name;
                let agent = ExternalAgent {
                    command,
                    model_name,
                    secrets,
                    options,
                    task_text,
                    workspace,
                    trial_directory,
                };
                agent.run_to_end(metering.as_deref(), result).map(Some)
            }
        }
    }

    fn save_patch(
        &self,
        task: &Task,
        workspace: &Workspace,
        trial_directory: &Path,
        result: &mut TrialResult,
    ) -> Result<()> {
        let mut patch = extract_patch(workspace)?;
        if patch.is_over_limit {
            result.error = Some("the patch is over the limit of 16 MiB, so it is empty".into());
        } else if patch.mask_new_secrets(workspace, &self.factory.secrets)? {
            result.error = Some(MASKED_PATCH_ERROR.into());
        }
        result.flagged =
            patch.changed_paths.into_iter().filter(|path| is_test_path(path)).collect();
        result.binaries = patch.binary_paths;
        result.large_files = patch.large_paths;
        result.unreadable = patch.unreadable_paths;
        if task.directory.is_some() && task.setup_script.is_some() {
            write_durably(
                &trial_directory.join(PREIMAGE_FILE),
                call_git(workspace, GitFunction::PrintPreimage)?,
            )?;
        }
        write_durably(&trial_directory.join(PATCH_FILE), patch.text)
    }

    fn describe_error(&self, error: &anyhow::Error) -> String {
        self.factory.secrets.mask_text(&describe_error(error))
    }
}
