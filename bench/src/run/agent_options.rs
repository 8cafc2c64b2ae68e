//! The agent's options in a batch: the bench's defaults, then the task's, then the user's flags.

use crate::dataset::task::{Task, export_task_id};
use crate::store::trial::RECORD_FILE;
use anyhow::{Context, Result, ensure};
use bashloop::cli::options::{NO_EXAMPLE, Options};
use bashloop::cli::prompt::build_system_prompt;
use bashloop::cli::setup::{REPLAY_PREFIX, build_model};
use bashloop::cli::terminal::Terminal;
use bashloop::harness::reusable_shell::Isolation;
use bashloop::harness::secrets::Secrets;
use bashloop::util::checksum::compute_checksum;
use bashloop::util::text::read_text_file;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// An external agent may have no limit of its own, and a batch must end.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_hours(2);
/// The agent's flags for what the bench decides itself.
const RESERVED_FLAGS: &[&str] = &[
    "--model",
    "--task",
    "--task-file",
    "--output",
    "--resume",
    "--continue",
    "-C",
    "--exec",
    "--sandbox",
    "--help",
    "--version",
];

pub struct SystemPrompt {
    /// `None` for the built-in one, which depends on where the commands run.
    pub custom_text: Option<String>,
    /// That dependence is left out, since the run's settings record it.
    pub checksum: String,
    /// Whether the built-in example and the rest of `--assist` come with it.
    pub is_assisted: bool,
}

pub struct AgentOptions {
    pub model_name: String,
    /// What the user gave after `--`.
    pub flags: Vec<String>,
    /// The file of `--example`, as it was at the start.
    pub example_text: Option<String>,
    /// The saved copy of that file, which agents read in its place.
    pub example_path: Option<PathBuf>,
    /// Replaces the default of `--assist`.
    pub assistance: Option<bool>,
}

impl AgentOptions {
    pub fn new(model_name: String, flags: &[String]) -> Result<Self> {
        let options = Options::default().parse_arguments(flags).context("in the agent's flags")?;
        for name in options.flags.iter().map(|flag| flag.name.as_str()) {
            ensure!(!RESERVED_FLAGS.contains(&name), "the bench sets {name} itself");
        }
        let example = options.example.filter(|path| path != NO_EXAMPLE);
        let example_text = example.map(|path| read_text_file(Path::new(&path))).transpose()?;
        Ok(Self {
            model_name,
            flags: flags.to_vec(),
            example_text,
            example_path: None,
            assistance: None,
        })
    }

    pub fn build_for_task(&self, task: &Task) -> Result<Options> {
        let mut model_name = self.model_name.clone();
        if self.replays_directory() {
            model_name += &format!("/{}/{RECORD_FILE}", task.id);
        }
        let defaults = Options::default();
        let task_options = Options {
            model_name: Some(model_name),
            skips_confirmation: true,
            assistance: self.assistance,
            time_limit: task.time_limit.unwrap_or(DEFAULT_TIME_LIMIT),
            command_timeout: task.command_timeout.unwrap_or(defaults.command_timeout),
            ..defaults
        };
        let mut options = task_options.parse_arguments(&self.flags)?;
        if let Some(path) = &self.example_path {
            options.example = Some(path.to_string_lossy().into());
        }
        // The model's own commands do not get the id, by which a fix could be looked up.
        for script in
            [&mut options.before_hook, &mut options.after_hook, &mut options.verify_command]
                .into_iter()
                .flatten()
        {
            *script = export_task_id(task, script);
        }
        Ok(options)
    }

    /// Returns the system prompt. It fails on whatever would keep every agent from starting.
    pub fn load_system_prompt(&self) -> Result<SystemPrompt> {
        let mut options = self.build_for_task(&Task::default())?;
        if self.replays_directory() {
            // A directory of records has no single file to check.
            options.model_name = Some(format!("{REPLAY_PREFIX}/dev/null"));
        }
        let terminal = Rc::new(Terminal::for_stderr(Secrets::default()));
        let wire_format = build_model(&options, &terminal, None)?.wire_format;
        let custom_text = options.system_prompt_file.as_deref().map(read_text_file).transpose()?;
        ensure!(
            custom_text.as_ref().is_none_or(|text| !text.trim().is_empty()),
            "the file of --system is empty"
        );
        let built_in_text = build_system_prompt(wire_format, Isolation::None);
        let checksum = compute_checksum(custom_text.as_ref().unwrap_or(&built_in_text));
        Ok(SystemPrompt {
            custom_text,
            checksum,
            is_assisted: options.is_assisted(&self.model_name),
        })
    }

    fn replays_directory(&self) -> bool {
        self.model_name.strip_prefix(REPLAY_PREFIX).is_some_and(|path| Path::new(path).is_dir())
    }
}
