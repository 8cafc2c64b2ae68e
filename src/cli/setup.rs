//! Assembles a [`Session`] from [`Options`]. Every error here comes before anything is spent.

use super::elapsed_time::TimedModel;
use super::hooks::SessionHooks;
use super::options::{NO_EXAMPLE, Options, is_redacted_flag};
use super::prompt::{build_system_prompt, is_built_in_prompt};
use super::session::Session;
use super::terminal::Terminal;
use crate::agent::{Agent, Limits, Model, Shell};
use crate::harness::command_hooks::CommandHooks;
use crate::harness::context::{ContextStrategy, ViewModel};
use crate::harness::entry::{Entry, Start, collect_messages};
use crate::harness::example::{find_recorded_example, load_built_in_example, read_example};
use crate::harness::progress::ProgressMonitor;
use crate::harness::record::Record;
use crate::harness::replay::ReplayModel;
use crate::harness::resume::complete_last_step;
use crate::harness::reusable_shell::{Isolation, ReusableShell, ShellSettings};
use crate::harness::secrets::{MaskingShell, Secrets};
use crate::harness::totals::Totals;
use crate::harness::verify::Verifier;
use crate::message::Message;
use crate::model::client::ModelClient;
use crate::model::endpoint::{CostLimit, ModelSettings};
use crate::model::provider::{iter_keys, list_key_variables};
use crate::model::request::find_system_prompt;
use crate::model::retry::BatchState;
use crate::model::text_client::TextClient;
use crate::model::wire::chat;
use crate::model::wire::format::WireFormat;
use crate::util::system::read_env_var;
use crate::util::text::find_userinfo;
use anyhow::{Context, Result};
use serde_json::Value;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const REPLAY_PREFIX: &str = "replay/";

pub struct NamedModel {
    pub name: String,
    pub wire_format: &'static WireFormat,
    /// What each request has beside the messages; null for a replay.
    pub request_fields: Value,
    pub model: Box<dyn Model>,
    pub summary_model: Option<Box<dyn Model>>,
    /// `None` keeps the example that the record has, if it has one.
    pub example: Option<Vec<Message>>,
}

/// Returns `name`, or else the default from the environment.
pub fn resolve_model_name(name: Option<&str>) -> Result<String> {
    let name = name.map(String::from).or_else(|| read_env_var("BASHLOOP_MODEL"));
    name.context("no model: give -m PROVIDER/NAME or set BASHLOOP_MODEL")
}

pub fn build_model(
    options: &Options,
    terminal: &Rc<Terminal>,
    batch: Option<BatchState>,
) -> Result<NamedModel> {
    let name = resolve_model_name(options.model_name.as_deref())?;
    let example = match options.example.as_deref() {
        None => None,
        Some(NO_EXAMPLE) => Some(Vec::new()),
        Some(path) => Some(read_example(Path::new(path), &terminal.secrets)?),
    };
    if let Some(path) = name.strip_prefix(REPLAY_PREFIX) {
        let model = Box::new(ReplayModel::from_record(Path::new(path))?);
        let wire_format = options.wire_format.unwrap_or(&chat::FORMAT);
        return Ok(NamedModel {
            name,
            wire_format,
            request_fields: Value::Null,
            model,
            summary_model: None,
            example,
        });
    }
    let settings = build_model_settings(options, &name, batch);
    let notice_terminal = terminal.clone();
    let on_notice = Rc::new(move |text: &str| notice_terminal.print_notice(text));
    let client = ModelClient::new(&settings, on_notice)?;
    let summary_model = (options.context_strategy == ContextStrategy::Summarize)
        .then(|| add_elapsed_time(TextClient::new(&client), terminal));
    let wire_format = client.wire_format;
    let request_fields = client.get_request_fields().clone();
    let model = add_elapsed_time(client, terminal);
    Ok(NamedModel { name, wire_format, request_fields, model, summary_model, example })
}

pub fn build_model_settings(
    options: &Options,
    name: &str,
    batch: Option<BatchState>,
) -> ModelSettings {
    let cost_limit = match options.has_flag("--cost-limit") {
        _ if options.max_cost.is_infinite() => CostLimit::None,
        true => CostLimit::Explicit,
        false => CostLimit::Default,
    };
    ModelSettings {
        name: name.into(),
        base_url: options.base_url.clone(),
        wire_format: options.wire_format,
        rates: options.rates,
        parameters: options.parameters.clone(),
        headers: options.headers.clone(),
        request_timeout: options.request_timeout,
        cost_limit,
        is_assisted: options.is_assisted(name),
        batch,
    }
}

fn add_elapsed_time(model: impl Model + 'static, terminal: &Terminal) -> Box<dyn Model> {
    if terminal.is_interactive() { Box::new(TimedModel(model)) } else { Box::new(model) }
}

/// Returns the values that must appear in no request, record or log.
pub fn collect_secrets(options: &Options) -> Secrets {
    let mut secrets = Secrets::from_environment();
    for key in iter_keys() {
        secrets.add_value(key);
    }
    if let Some(userinfo) = options.base_url.as_deref().and_then(find_userinfo) {
        secrets.add_value(userinfo.split_once(':').map_or(userinfo, |(_user, password)| password));
    }
    for (_name, value) in &options.headers {
        secrets.add_value(value);
        // A server may quote the credentials without their scheme, such as `Bearer`.
        secrets.add_value(value.rsplit(' ').next().unwrap_or_default());
    }
    for variable in &options.isolation.passed_variables {
        secrets.add_passed_variable(variable);
    }
    secrets
}

/// Returns the settings of a shell on this machine, without the providers' keys.
pub fn build_host_settings(working_directory: &Path) -> ShellSettings {
    ShellSettings::for_host(working_directory, &list_key_variables())
}

/// What the `bashloop` program and the bench each prepare in their own way.
pub struct SessionParts {
    pub model: NamedModel,
    pub shell: Box<dyn Shell>,
    pub shell_settings: ShellSettings,
    pub terminal: Rc<Terminal>,
    pub record: Record,
    /// What `record` already holds.
    pub history: Vec<Entry>,
    /// Replaces the built-in system prompt.
    pub system_prompt: Option<String>,
    /// The task, or a further instruction if `history` has one.
    pub task: Option<String>,
}

pub fn start_session(options: &Options, parts: SessionParts) -> Result<Session> {
    let SessionParts {
        model,
        shell,
        shell_settings,
        terminal,
        record,
        history,
        system_prompt,
        task,
    } = parts;
    let secrets = &terminal.secrets;
    let is_assisted = options.is_assisted(&model.name);
    let recorded_example = find_recorded_example(&history);
    let needs_example = is_assisted && recorded_example.is_none();
    let new_example = model.example.or_else(|| needs_example.then(load_built_in_example));
    let example = new_example.clone().or(recorded_example).unwrap_or_default();
    let mut messages = collect_messages(history);
    for mut message in complete_last_step(&messages) {
        record.append_message(&mut message)?;
        messages.push(message);
    }
    let system_prompt = system_prompt
        .or_else(|| find_new_prompt(&messages, model.wire_format, shell_settings.isolation));
    let system_prompt = system_prompt.map(|prompt| secrets.mask_text(&prompt));
    record.append_start(&Start {
        version: Some(VERSION.into()),
        flags: list_recorded_flags(options),
        model_name: Some(model.name.clone()),
        wire_format: Some(model.wire_format.name.into()),
        is_isolated: shell_settings.isolation != Isolation::None,
        is_assisted,
        working_directory: Some(shell_settings.working_directory.to_string_lossy().into()),
        system_prompt: system_prompt.clone(),
        example: new_example,
    })?;
    messages.extend(system_prompt.map(Message::System));

    let record = Rc::new(record);
    let hooks = SessionHooks {
        record: record.clone(),
        terminal: terminal.clone(),
        command_hooks: CommandHooks {
            before_hook: options.before_hook.clone(),
            after_hook: options.after_hook.clone(),
            host_shell: build_hook_shell(&shell_settings),
            secrets: secrets.clone(),
        },
        skips_confirmation: options.skips_confirmation,
        max_cost: options.max_cost,
        totals: Totals::from_messages(&messages),
        progress_monitor: is_assisted.then(ProgressMonitor::default),
    };
    let mut agent = Agent {
        // A replay finds its next reply by counting the steps, so it needs the list itself.
        model: match model.name.starts_with(REPLAY_PREFIX) {
            true => model.model,
            false => Box::new(ViewModel { model: model.model, example }),
        },
        shell: Box::new(MaskingShell { shell, secrets: secrets.clone() }),
        hooks: Box::new(hooks),
        limits: build_limits(options),
        messages,
    };
    if let Some(task) = task {
        agent.append_message(Message::User(task))?;
    }
    let remaining_attempts = options.max_verify_attempts;
    let verifier =
        options.verify_command.clone().map(|command| Verifier { command, remaining_attempts });
    let context_strategy = options.context_strategy;
    Ok(Session {
        agent,
        record,
        terminal,
        verifier,
        context_strategy,
        previews_files: is_assisted,
        summary_model: model.summary_model,
    })
}

/// Returns the built-in prompt, unless `messages` already have it or have one of the user's own.
fn find_new_prompt(
    messages: &[Message],
    wire_format: &WireFormat,
    isolation: Isolation,
) -> Option<String> {
    let prompt = build_system_prompt(wire_format, isolation);
    let last_prompt = find_system_prompt(messages);
    last_prompt.is_none_or(|last| is_built_in_prompt(last) && last != prompt).then_some(prompt)
}

pub fn list_recorded_flags(options: &Options) -> Vec<(String, Option<String>)> {
    let flags = options.flags.iter();
    flags
        .map(|flag| {
            (flag.name.clone(), flag.value.clone().filter(|_| !is_redacted_flag(&flag.name)))
        })
        .collect()
}

/// Hooks run on the host, in the directory of the commands' own shell and with its `PATH`.
fn build_hook_shell(command_settings: &ShellSettings) -> ReusableShell {
    let mut settings = build_host_settings(&command_settings.working_directory);
    settings.host_search_path = command_settings.host_search_path.clone();
    ReusableShell::new(settings)
}

fn build_limits(options: &Options) -> Limits {
    Limits {
        max_steps: options.max_steps,
        max_cost: options.max_cost,
        max_output_bytes: options.max_output_bytes,
        command_timeout: options.command_timeout,
        deadline: Instant::now() + options.time_limit,
    }
}
