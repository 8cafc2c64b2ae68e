//! The agent's flags, parsed once into [`Options`]. `help.txt` describes them.

use crate::harness::context::ContextStrategy;
use crate::harness::isolation::{IsolationOptions, parse_mount, parse_passed_variable};
use crate::model::cost::Rates;
use crate::model::provider::find_provider;
use crate::model::wire::format::WireFormat;
use crate::model::wire::{WIRE_FORMATS, find_wire_format};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::path::PathBuf;
use std::time::Duration;
use ureq::http::{HeaderName, HeaderValue};

/// Stands for no time limit. It is small enough to multiply, and to add to an `Instant`.
pub const UNLIMITED_TIME: Duration = Duration::from_hours(24 * 365 * 10);
/// The shell retains 64 KiB of each end of an output, and masking needs a margin within that.
const MAX_OUTPUT_LIMIT: usize = 100_000;
/// The value of `--example` that stands for no example.
pub const NO_EXAMPLE: &str = "none";
const CONFLICTING_FLAGS: &[[&str; 2]] = &[
    ["--task", "--task-file"],
    ["--exec", "--sandbox"],
    ["--system", "--resume"],
    ["--system", "--continue"],
    ["--resume", "--continue"],
];
/// Commands, URLs and headers can hold passwords, so the record omits these flags' values.
const REDACTED_FLAGS: &[&str] = &[
    "--base-url",
    "--exec",
    "--before",
    "--after",
    "--verify",
    "--task",
    "--pass-env",
    "--header",
];

#[derive(Clone)]
pub struct Options {
    pub task: Option<String>,
    pub task_file: Option<PathBuf>,
    pub system_prompt_file: Option<PathBuf>,
    /// A path, or `NO_EXAMPLE`.
    pub example: Option<String>,

    pub model_name: Option<String>,
    pub base_url: Option<String>,
    pub wire_format: Option<&'static WireFormat>,
    pub parameters: Vec<(String, Value)>,
    /// Names in lower case, with their values.
    pub headers: Vec<(String, String)>,
    pub rates: Option<Rates>,
    pub context_strategy: ContextStrategy,
    pub max_output_bytes: usize,
    /// `None` leaves it to [`Self::is_assisted`].
    pub assistance: Option<bool>,

    pub skips_confirmation: bool,
    pub working_directory: Option<PathBuf>,
    pub exec_prefix: Option<String>,
    pub uses_sandbox: bool,
    pub isolation: IsolationOptions,
    pub before_hook: Option<String>,
    pub after_hook: Option<String>,
    pub verify_command: Option<String>,

    // No limit is `UNLIMITED_TIME`, `usize::MAX` or infinity.
    pub command_timeout: Duration,
    pub request_timeout: Duration,
    pub time_limit: Duration,
    pub max_steps: usize,
    pub max_cost: f64,
    pub max_verify_attempts: usize,

    pub output_path: Option<PathBuf>,
    pub resume_path: Option<PathBuf>,
    pub continues_latest: bool,
    pub prints_json: bool,
    pub prints_help: bool,
    pub prints_version: bool,

    /// The flags as they were given, for the record and for the command that continues a run.
    pub flags: Vec<Flag>,
}

#[derive(Clone)]
pub struct Flag {
    /// The long form, if there is one.
    pub name: String,
    pub value: Option<String>,
}

pub fn is_redacted_flag(name: &str) -> bool {
    REDACTED_FLAGS.contains(&name)
}

impl Default for Options {
    fn default() -> Self {
        Self {
            task: None,
            task_file: None,
            system_prompt_file: None,
            example: None,
            model_name: None,
            base_url: None,
            wire_format: None,
            parameters: Vec::new(),
            headers: Vec::new(),
            rates: None,
            context_strategy: ContextStrategy::Summarize,
            max_output_bytes: 10_000,
            assistance: None,
            skips_confirmation: false,
            working_directory: None,
            exec_prefix: None,
            uses_sandbox: false,
            isolation: IsolationOptions::default(),
            before_hook: None,
            after_hook: None,
            verify_command: None,
            command_timeout: Duration::from_secs(60),
            request_timeout: Duration::from_secs(600),
            time_limit: UNLIMITED_TIME,
            max_steps: 250,
            max_cost: 3.0,
            max_verify_attempts: 3,
            output_path: None,
            resume_path: None,
            continues_latest: false,
            prints_json: false,
            prints_help: false,
            prints_version: false,
            flags: Vec::new(),
        }
    }
}

impl Options {
    /// Returns these options with `arguments` applied. A later flag overrides an earlier one.
    pub fn parse_arguments(mut self, arguments: &[String]) -> Result<Self> {
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            ensure!(argument.starts_with('-'), "unexpected {argument:?}; quote a task after -t");
            let (name, inline_value) = match argument.split_once('=') {
                Some((name, value)) => (name, Some(value.to_string())),
                None => (argument.as_str(), None),
            };
            let mut flag = Flag { name: expand_short_name(name).into(), value: inline_value };
            if let Some(switch) = self.find_switch(&flag.name) {
                ensure!(flag.value.is_none(), "{name} takes no value");
                *switch = true;
            } else {
                flag.value = flag.value.or_else(|| arguments.next().cloned());
                self.set_value(&flag)?;
            }
            self.flags.push(flag);
        }
        for [first, second] in CONFLICTING_FLAGS {
            let has_both = self.has_flag(first) && self.has_flag(second);
            ensure!(!has_both, "give {first} or {second}, not both");
        }
        for name in ["--network", "--mount", "--pass-env"] {
            ensure!(self.uses_sandbox || !self.has_flag(name), "{name} is for --sandbox");
        }
        Ok(self)
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    /// A user who chooses the format or the prompt has a set-up that assistance would change.
    pub fn is_assisted(&self, model_name: &str) -> bool {
        self.assistance.unwrap_or_else(|| {
            self.wire_format.is_none()
                && self.system_prompt_file.is_none()
                && find_provider(model_name).is_ok_and(|provider| provider.is_assisted)
        })
    }

    /// Returns the field of a flag that takes no value.
    fn find_switch(&mut self, name: &str) -> Option<&mut bool> {
        match name {
            "--yolo" => Some(&mut self.skips_confirmation),
            "--sandbox" => Some(&mut self.uses_sandbox),
            "--network" => Some(&mut self.isolation.has_network),
            "--continue" => Some(&mut self.continues_latest),
            "--json" => Some(&mut self.prints_json),
            "--help" => Some(&mut self.prints_help),
            "--version" => Some(&mut self.prints_version),
            _ => None,
        }
    }

    fn set_value(&mut self, flag: &Flag) -> Result<()> {
        match flag.name.as_str() {
            "--task" => self.task = Some(get_text(flag)?),
            "--task-file" => self.task_file = Some(get_text(flag)?.into()),
            "--system" => self.system_prompt_file = Some(get_text(flag)?.into()),
            "--example" => self.example = Some(get_text(flag)?),
            "--model" => self.model_name = Some(get_text(flag)?),
            "--base-url" => self.base_url = Some(get_text(flag)?),
            "--api" => self.wire_format = Some(parse_wire_format(flag)?),
            "--param" => self.parameters.push(parse_parameter(flag)?),
            "--header" => self.headers.push(parse_header(flag)?),
            "--price" => self.rates = Some(parse_rates(flag)?),
            "--context" => self.context_strategy = parse_context_strategy(flag)?,
            "--assist" => self.assistance = Some(parse_on_or_off(flag)?),
            "--output-limit" => self.max_output_bytes = parse_output_limit(flag)?,
            "-C" => self.working_directory = Some(get_text(flag)?.into()),
            "--exec" => self.exec_prefix = Some(get_text(flag)?),
            "--mount" => {
                self.isolation.mounts.push(parse_mount(&get_text(flag)?).context("--mount")?)
            }
            "--pass-env" => {
                let variable = parse_passed_variable(&get_text(flag)?).context("--pass-env")?;
                self.isolation.passed_variables.push(variable);
            }
            "--before" => self.before_hook = Some(get_text(flag)?),
            "--after" => self.after_hook = Some(get_text(flag)?),
            "--verify" => self.verify_command = Some(get_text(flag)?),
            "--timeout" => self.command_timeout = convert_seconds(parse_limit(flag)?),
            "--model-timeout" => self.request_timeout = convert_seconds(parse_limit(flag)?),
            "--time-limit" => self.time_limit = convert_seconds(parse_limit(flag)?),
            // The cast turns infinity into `usize::MAX`.
            "--step-limit" => self.max_steps = parse_limit(flag)?.ceil() as usize,
            "--attempts" => self.max_verify_attempts = parse_limit(flag)?.ceil() as usize,
            "--cost-limit" => self.max_cost = parse_limit(flag)?,
            "--output" => self.output_path = Some(get_text(flag)?.into()),
            "--resume" => self.resume_path = Some(get_text(flag)?.into()),
            name => bail!("unknown flag {name}; --help lists the flags"),
        }
        Ok(())
    }
}

fn expand_short_name(name: &str) -> &str {
    match name {
        "-t" => "--task",
        "-m" => "--model",
        "-y" => "--yolo",
        "-l" => "--cost-limit",
        "-o" => "--output",
        "-c" => "--continue",
        "-h" => "--help",
        "-V" => "--version",
        _ => name,
    }
}

/// A blank value is usually an unset shell variable, and a blank before hook would allow anything.
fn get_text(flag: &Flag) -> Result<String> {
    let value = flag.value.clone().filter(|value| !value.trim().is_empty());
    value.with_context(|| format!("{} needs a value that is not blank", flag.name))
}

/// Returns infinity for 0, which means no limit.
fn parse_limit(flag: &Flag) -> Result<f64> {
    let text = get_text(flag)?;
    let limit = text.parse().ok().filter(|&number: &f64| number >= 0.0);
    let limit =
        limit.with_context(|| format!("{} takes a number from 0, not {text:?}", flag.name))?;
    Ok(if limit == 0.0 { f64::INFINITY } else { limit })
}

/// Converts a positive number of seconds, which may be infinite.
pub fn convert_seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(UNLIMITED_TIME.as_secs_f64()))
}

fn parse_wire_format(flag: &Flag) -> Result<&'static WireFormat> {
    let names = WIRE_FORMATS.map(|format| format.name).join(", ");
    find_wire_format(&get_text(flag)?).with_context(|| format!("--api takes one of: {names}"))
}

fn parse_context_strategy(flag: &Flag) -> Result<ContextStrategy> {
    match get_text(flag)?.as_str() {
        "summarize" => Ok(ContextStrategy::Summarize),
        "elide" => Ok(ContextStrategy::Elide),
        "full" => Ok(ContextStrategy::Full),
        _ => bail!("--context takes one of: summarize, elide, full"),
    }
}

fn parse_on_or_off(flag: &Flag) -> Result<bool> {
    match get_text(flag)?.as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => bail!("{} takes one of: on, off", flag.name),
    }
}

fn parse_output_limit(flag: &Flag) -> Result<usize> {
    let limit = get_text(flag)?.parse().ok().filter(|it| (2..=MAX_OUTPUT_LIMIT).contains(it));
    limit.with_context(|| format!("--output-limit takes a byte count from 2 to {MAX_OUTPUT_LIMIT}"))
}

fn parse_parameter(flag: &Flag) -> Result<(String, Value)> {
    let text = get_text(flag)?;
    let (key, json) = text.split_once('=').unwrap_or_default();
    let advice = || format!("--param takes KEY=JSON, like 'effort=\"low\"', not {text}");
    Ok((key.into(), json.parse().with_context(advice)?))
}

/// The error does not quote the value, which may be a secret.
fn parse_header(flag: &Flag) -> Result<(String, String)> {
    let text = get_text(flag)?;
    let (name, value) = text.split_once(':').unwrap_or_default();
    let value = value.trim();
    let is_valid = name.parse::<HeaderName>().is_ok() && value.parse::<HeaderValue>().is_ok();
    ensure!(is_valid && !value.is_empty(), "--header takes 'NAME: VALUE', on one line");
    Ok((name.to_lowercase(), value.into()))
}

fn parse_rates(flag: &Flag) -> Result<Rates> {
    let parse_rate = |text: &str| text.trim().parse().ok().filter(|rate| (0.0..1e9).contains(rate));
    let rates: Option<Vec<f64>> = get_text(flag)?.split(',').map(parse_rate).collect();
    let rates = rates.and_then(|rates| Rates::from_list(&rates));
    rates.context("--price takes IN,OUT or IN,OUT,CACHE_READ,CACHE_WRITE, as numbers")
}
