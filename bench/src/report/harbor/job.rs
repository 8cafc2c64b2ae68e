//! A Harbor job as runs: one for each agent, model and set of the agent's options.

use super::config::{RunKey, TaskConfig, TrialConfig};
use super::files::{CONFIG_FILE, RESULT_FILE, read_harbor_file};
use super::result::HarborResult;
use super::trajectory::read_harbor_turns;
use crate::console::print_line;
use crate::export::trajectory::{Role, Turn};
use crate::report::runs::Run;
use crate::store::files::list_directory;
use crate::store::settings::RunSettings;
use crate::store::trial::Trial;
use anyhow::{Result, ensure};
use bashloop::util::checksum::compute_checksum;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

/// The job's own `result.json`.
#[derive(Deserialize)]
struct JobResult {
    n_total_trials: usize,
}

/// What is kept of a trial's files.
struct HarborTrial {
    trial: Trial,
    task: TaskConfig,
    /// `None` until the trial has ended.
    details: Option<TrialDetails>,
}

struct TrialDetails {
    task_checksum: String,
    agent_name: String,
    agent_version: String,
    started_at: Option<String>,
    reward: Option<f64>,
}

pub fn is_harbor_job(directory: &Path) -> bool {
    !RunSettings::is_saved_in(directory) && directory.join(CONFIG_FILE).exists()
}

pub fn load_harbor_job(job_directory: &Path) -> Result<Vec<Run>> {
    let mut groups: BTreeMap<RunKey, Vec<HarborTrial>> = BTreeMap::new();
    for directory in list_directory(job_directory)? {
        if [CONFIG_FILE, RESULT_FILE].iter().any(|name| directory.join(name).exists()) {
            let (key, trial) = load_trial(&directory)?;
            groups.entry(key).or_default().push(trial);
        }
    }
    ensure!(
        !groups.is_empty(),
        "{} has no run.json, and holds no Harbor trials",
        job_directory.display()
    );
    print_job_notices(job_directory, &groups.values().flatten().collect::<Vec<_>>());
    let ended_trials = groups.values().flatten().filter(|it| it.details.is_some());
    let ids: HashMap<TaskConfig, String> =
        ended_trials.map(|it| (it.task.clone(), it.trial.id.clone())).collect();
    for HarborTrial { trial, task, .. } in groups.values_mut().flatten() {
        if trial.result.is_none() {
            trial.id = ids.get(task).cloned().unwrap_or_else(|| task.get_default_name());
        }
    }
    groups.into_iter().map(|(key, trials)| build_run(job_directory, key, trials)).collect()
}

/// A trial whose result is damaged counts as not run, as it does when Harbor resumes the job.
fn load_trial(directory: &Path) -> Result<(RunKey, HarborTrial)> {
    let mut trial = Trial { directory: directory.into(), ..Trial::default() };
    let result_path = directory.join(RESULT_FILE);
    let loaded = result_path.exists().then(|| read_harbor_file::<HarborResult>(&result_path));
    let result = match loaded {
        Some(Ok(result)) => result,
        unusable => {
            if let Some(Err(error)) = unusable {
                print_line(&format!("{} counts as not run: {error:#}", directory.display()));
            }
            let config: TrialConfig = read_harbor_file(&directory.join(CONFIG_FILE))?;
            return Ok((
                config.build_run_key(),
                HarborTrial { trial, task: config.task, details: None },
            ));
        }
    };
    let is_known_version = result.schema_version.is_none_or(|version| version == 1);
    ensure!(is_known_version, "{} needs a newer bashloop-bench", result_path.display());
    let mut trial_result = result.to_trial_result();
    let count_steps =
        |turns: Vec<Turn>| turns.iter().filter(|it| it.role == Role::Assistant).count();
    trial_result.steps = read_harbor_turns(directory).and_then(Result::ok).map(count_steps);
    trial.id = result.task_name.clone();
    trial.result = Some(trial_result);
    let key = result.config.build_run_key();
    let details = TrialDetails {
        reward: result.find_reward(),
        task_checksum: result.task_checksum,
        agent_name: result.agent_info.name,
        agent_version: result.agent_info.version,
        started_at: result.started_at,
    };
    Ok((key, HarborTrial { trial, task: result.config.task, details: Some(details) }))
}

fn print_job_notices(job_directory: &Path, trials: &[&HarborTrial]) {
    let name = job_directory.display();
    if let Ok(JobResult { n_total_trials }) = read_harbor_file(&job_directory.join(RESULT_FILE))
        && n_total_trials > trials.len()
    {
        let missing_count = n_total_trials - trials.len();
        print_line(&format!(
            "{name}: {missing_count} of {n_total_trials} trials have not started."
        ));
    }
    let rewards = trials.iter().filter_map(|it| it.details.as_ref()?.reward);
    let partial_count = rewards.filter(|&reward| 0.0 < reward && reward < 1.0).count();
    if partial_count > 0 {
        print_line(&format!(
            "{name}: rewards between 0 and 1 count as unresolved ({partial_count})."
        ));
    }
}

fn build_run(job_directory: &Path, key: RunKey, mut trials: Vec<HarborTrial>) -> Result<Run> {
    // A task's attempts become its repeats, in the order in which they started.
    trials.sort_by_cached_key(|it| {
        (it.details.is_none(), it.details.as_ref().and_then(|details| details.started_at.clone()))
    });
    let all_details = || trials.iter().flat_map(|it| &it.details);
    let mut settings = key.into_settings(all_details().next().map(|it| it.agent_name.clone()));
    // Harbor writes `unknown` for a trial that failed before the agent was installed.
    let versions = all_details().map(|it| it.agent_version.as_str()).filter(|it| *it != "unknown");
    settings.version = Some(join_distinct(versions)).filter(|text| !text.is_empty());
    settings.dataset =
        join_distinct(trials.iter().map(|it| it.task.source.as_deref().unwrap_or("adhoc")));
    // A job has checksums only of its own tasks, which differ between the shards of one run.
    settings.dataset_checksum = compute_checksum(&settings.dataset);
    let mut run = Run {
        directories: vec![job_directory.to_string_lossy().into()],
        settings,
        is_harbor: true,
        ..Run::default()
    };
    for HarborTrial { trial, details, .. } in trials {
        if let Some(TrialDetails { task_checksum, .. }) = details {
            let earlier = run.task_checksums.insert(trial.id.clone(), task_checksum.clone());
            ensure!(
                earlier.is_none_or(|checksum| checksum == task_checksum),
                "{} has two different tasks named {}",
                job_directory.display(),
                trial.id
            );
        }
        let repeats = run.trials_by_id.entry(trial.id.clone()).or_default();
        repeats.push(trial);
        run.repeat_count = run.repeat_count.max(repeats.len());
    }
    Ok(run)
}

fn join_distinct<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ")
}
