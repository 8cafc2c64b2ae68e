//! Restores the tasks and the isolation of a run from its output directory.

use crate::dataset::load::{Dataset, DatasetArguments, RowArguments, load_dataset};
use crate::store::inputs::load_task_checksums;
use crate::store::settings::{IsolationKind, RunSettings, list_active_environments};
use crate::workspace::arguments::IsolationArguments;
use anyhow::{Context, Result, ensure};
use bashloop::harness::isolation::parse_passed_variable;
use std::path::Path;

/// `source` replaces the data set's path in `settings`.
pub fn restore_dataset(
    settings: &RunSettings,
    source: Option<&Path>,
    arguments: &DatasetArguments,
) -> Result<Dataset> {
    let row_arguments =
        RowArguments { image: settings.image.clone(), workdir: settings.workdir.clone() };
    load_dataset(source.unwrap_or(&settings.source), arguments, &row_arguments)
}

/// Returns whether `dataset` holds the tasks that the run in `output_directory` had.
pub fn is_dataset_unchanged(
    output_directory: &Path,
    settings: &RunSettings,
    dataset: &Dataset,
) -> Result<bool> {
    Ok(match load_task_checksums(output_directory)? {
        Some(checksums) => checksums == dataset.list_task_checksums(),
        None => settings.dataset_checksum == dataset.checksum,
    })
}

/// Adds what the run's commands had to `arguments`. Without it, the same patch could get another
/// result.
pub fn restore_isolation(
    settings: &RunSettings,
    arguments: &IsolationArguments,
) -> Result<IsolationArguments> {
    let mut isolation = arguments.clone();
    isolation.network |= settings.network;
    isolation.mounts.extend(settings.mounts.clone());
    for name in &settings.passed_env {
        if isolation.pass_env.iter().all(|variable| variable.name != *name) {
            let advice = || {
                format!("the run had --pass-env {name}; set it, or give --pass-env {name}=VALUE")
            };
            isolation.pass_env.push(parse_passed_variable(name).with_context(advice)?);
        }
    }
    // A stored file must not be able to turn the sandbox off.
    let had_no_sandbox = matches!(settings.confinement, Some(IsolationKind::None));
    ensure!(isolation.no_sandbox || !had_no_sandbox, "the run had --no-sandbox; give it again");
    if let Some(environments) = &settings.environments {
        ensure!(
            *environments == list_active_environments(),
            "the run's active environments were {environments:?}; activate the same"
        );
    }
    Ok(isolation)
}
