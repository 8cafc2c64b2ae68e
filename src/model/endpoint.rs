//! From the user's settings to one API of a server: its URL, its headers and what it costs.

use super::cost::{Price, Rates};
use super::error::ModelError;
use super::http::HttpClient;
use super::provider::Provider;
use super::retry::BatchState;
use super::wire::format::WireFormat;
use anyhow::{Result, bail};
use serde_json::Value;
use std::time::Duration;

/// With one of these from the user, no key is required.
pub const CREDENTIAL_HEADERS: &[&str] = &["authorization", "x-api-key", "api-key"];

#[derive(Clone)]
pub struct ModelSettings {
    /// `PROVIDER/NAME`.
    pub name: String,
    /// Each of these three overrides the provider's default.
    pub base_url: Option<String>,
    pub wire_format: Option<&'static WireFormat>,
    pub rates: Option<Rates>,
    /// Top-level fields of each request.
    pub parameters: Vec<(String, Value)>,
    /// Names in lower case, with their values. Each replaces a default header of that name.
    pub headers: Vec<(String, String)>,
    pub request_timeout: Duration,
    pub cost_limit: CostLimit,
    /// Whether the default format is fenced text, in which a tool call counts too.
    pub is_assisted: bool,
    pub batch: Option<BatchState>,
}

#[derive(Clone, Copy)]
pub enum CostLimit {
    None,
    /// It need not hold for a server that is known to be free.
    Default,
    /// The user asked for it, so it must hold for any server.
    Explicit,
}

impl ModelSettings {
    pub fn find_base_url(&self, provider: &Provider) -> Result<String> {
        self.base_url.clone().map_or_else(|| provider.find_base_url(), Ok)
    }
}

pub struct Endpoint {
    pub http: HttpClient,
    /// Whether a reply of unknown cost would defeat the cost limit.
    pub requires_cost: bool,
}

impl Endpoint {
    /// Sends no request. It fails if a key or a price is missing that a request would need.
    pub fn new(settings: &ModelSettings, provider: &Provider, format: &WireFormat) -> Result<Self> {
        let mut http = provider.build_http_client(&settings.find_base_url(provider)?, format)?;
        for (name, value) in &settings.headers {
            http.set_header(name, value);
        }
        let is_hosted = !provider.is_self_hosted && !http.is_loopback();
        let has_key = http.headers.iter().any(|(name, _)| CREDENTIAL_HEADERS.contains(&&**name));
        if is_hosted && !has_key {
            bail!(ModelError::MissingKey { variable: provider.key_variables[0] });
        }
        let requires_cost = match settings.cost_limit {
            CostLimit::None => false,
            CostLimit::Default => is_hosted || provider.is_gateway,
            CostLimit::Explicit => true,
        };
        // A server of the user's may be a gateway that reports the cost, so it gets one request.
        if requires_cost
            && is_hosted
            && !provider.reports_cost
            && matches!(Price::find_for(&settings.name, settings.rates), Price::Unknown)
        {
            let cause = format!("{} is not in the price table", settings.name);
            bail!(ModelError::UnknownCost { cause });
        }
        Ok(Self { http, requires_cost })
    }
}
