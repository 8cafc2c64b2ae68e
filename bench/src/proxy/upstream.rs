//! The model's server, as the proxy reaches it.

use anyhow::{Result, ensure};
use bashloop::model::cost::Price;
use bashloop::model::endpoint::{Endpoint, ModelSettings};
use bashloop::model::error::ModelError;
use bashloop::model::provider::{Provider, find_provider};
use bashloop::model::wire::format::WireFormat;
use bashloop::model::wire::{chat, messages, responses};
use std::net::TcpStream;

/// The proxy translates nothing, so the server must speak the one that the agent uses.
const RELAYED_FORMATS: [&WireFormat; 3] = [&chat::FORMAT, &responses::FORMAT, &messages::FORMAT];
/// Changing one of these would make the response unreadable to the agent, or discard its history.
const RESERVED_PARAMETERS: &[&str] = &["stream", "messages", "input", "system", "instructions"];

pub struct Route {
    pub format: &'static WireFormat,
    pub endpoint: Endpoint,
}

pub struct Upstream {
    pub provider: Provider,
    pub settings: ModelSettings,
    routes: Vec<Route>,
}

impl Upstream {
    /// The inner error says why there is no model to reach. The outer one is wrong usage.
    pub fn find_for(settings: ModelSettings) -> Result<Result<Self>> {
        let provider = match find_provider(&settings.name) {
            Ok(provider) => provider,
            Err(_) => return Ok(Err(anyhow::anyhow!("{} has no known provider", settings.name))),
        };
        let base_url = match settings.find_base_url(&provider) {
            Ok(base_url) => base_url,
            Err(error) => return Ok(Err(error)),
        };
        let mut routes = Vec::new();
        for format in RELAYED_FORMATS {
            match Endpoint::new(&settings, &provider, format) {
                Ok(endpoint) => routes.push(Route { format, endpoint }),
                Err(error) if let Some(ModelError::MissingKey { .. }) = error.downcast_ref() => {
                    return Ok(Err(error));
                }
                Err(error) => return Err(error),
            }
        }
        // An address that the user gave should answer, so there a failure is an outage.
        let http = &routes[0].endpoint.http;
        if provider.default_base_url == Some(&base_url)
            && http.is_loopback()
            && let Err(error) = TcpStream::connect(http.get_authority())
        {
            return Ok(Err(anyhow::anyhow!("cannot reach {}: {error}", http.get_authority())));
        }
        for (key, _) in &settings.parameters {
            ensure!(!RESERVED_PARAMETERS.contains(&key.as_str()), "--agent takes no --param {key}");
        }
        Ok(Ok(Self { provider, settings, routes }))
    }

    /// Whatever precedes the API's own path in `path` is ignored, and is not sent on.
    pub fn find_route(&self, path: &str) -> Option<&Route> {
        let is_match = |route: &&Route| path.ends_with(&format!("/{}", route.format.path));
        self.routes.iter().find(is_match)
    }

    /// Returns `PROVIDER/NAME` for a model that the agent requested, which need not be that of `-m`.
    pub fn qualify_model_name(&self, name: &str) -> String {
        format!("{}/{name}", self.provider.name)
    }

    pub fn find_price(&self, qualified_name: &str) -> Price {
        Price::find_for(qualified_name, self.settings.rates)
    }
}
