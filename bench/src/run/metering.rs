//! Decides whether an external agent's requests go through the metering proxy.

use super::agent_options::AgentOptions;
use crate::console::print_line;
use crate::dataset::task::Task;
use crate::proxy::bridge::BridgeDirectory;
use crate::proxy::upstream::Upstream;
use crate::workspace::arguments::IsolationArguments;
use anyhow::{Result, anyhow, bail, ensure};
use bashloop::cli::setup::build_model_settings;
use bashloop::model::provider::list_key_variables;

/// The agent's flags that the proxy implements. `--time-limit` needs no proxy.
const PROXY_FLAGS: &[&str] = &[
    "--base-url",
    "--cost-limit",
    "--header",
    "--model-timeout",
    "--param",
    "--price",
    "--step-limit",
];

/// What the trials of a metered batch share.
pub struct Metering {
    pub upstream: Upstream,
    pub bridge_directory: BridgeDirectory,
}

pub struct MeteringRequest<'a> {
    pub agent_options: &'a AgentOptions,
    pub isolation: &'a IsolationArguments,
    pub has_budget: bool,
    /// Whether the output directory holds trials that ran without the proxy.
    pub began_unmetered: bool,
}

/// Returns `None` for an unmetered batch. It fails if a flag would then have no effect.
pub fn prepare_metering(request: &MeteringRequest) -> Result<Option<Metering>> {
    let MeteringRequest { agent_options, isolation, has_budget, began_unmetered } = *request;
    let options = agent_options.build_for_task(&Task::default())?;
    let mut names: Vec<&str> = options.flags.iter().map(|flag| flag.name.as_str()).collect();
    names.retain(|&name| name != "--time-limit");
    if let Some(name) = names.iter().find(|name| !PROXY_FLAGS.contains(name)) {
        bail!("--agent takes no {name}");
    }
    let upstream = if (isolation.network || isolation.no_sandbox) && !isolation.pass_env.is_empty()
    {
        Err(anyhow!("with a network and --pass-env, it reaches its model directly"))
    } else if began_unmetered {
        Err(anyhow!("the output directory's earlier trials were not"))
    } else {
        Upstream::find_for(build_model_settings(&options, &agent_options.model_name, None))?
    };
    match upstream {
        Ok(upstream) => {
            for name in isolation.pass_env.iter().map(|variable| variable.name.as_str()) {
                let advice = "the proxy adds the key; with --network too, the agent is not metered";
                ensure!(!list_key_variables().contains(&name), "omit --pass-env {name}: {advice}");
            }
            if upstream.provider.name == "ollama"
                && !options.parameters.iter().any(|(key, _)| key == "temperature")
            {
                print_line(
                    "On these APIs, Ollama replaces the model's temperature with 1. To compare, give each run -- --param temperature=N.",
                );
            }
            Ok(Some(Metering {
                upstream,
                bridge_directory: BridgeDirectory::create_with_helper()?,
            }))
        }
        Err(cause) => {
            if let Some(name) = names.into_iter().chain(has_budget.then_some("--budget")).next() {
                bail!("{name} needs the metering proxy, and the agent is not metered: {cause:#}");
            }
            print_line(&format!("The agent is not metered: {cause:#}."));
            Ok(None)
        }
    }
}
