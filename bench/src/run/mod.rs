//! A batch: its plan, its settings, and each trial in it.

pub mod agent_options;
pub mod bashloop_agent;
pub mod batch;
pub mod budget;
pub mod command;
pub mod external_agent;
pub mod metering;
pub mod plan;
pub mod record_summary;
pub mod rejection;
pub mod restore;
pub mod settings_check;
pub mod suspension;
pub mod task_text;
pub mod trial_runner;
