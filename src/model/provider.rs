//! The providers in `providers.json`: from a name and the environment to a URL and a key.

use super::http::HttpClient;
use super::wire::format::WireFormat;
use super::wire::{chat, fenced, find_wire_format, messages, ollama};
use crate::util::json::{get_array, get_str};
use crate::util::system::read_env_var;
use crate::util::text::read_text_file;
use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use std::path::Path;
use std::sync::LazyLock;
use ureq::http::Uri;

static PROVIDER_DATA: LazyLock<Value> =
    LazyLock::new(|| include_str!("providers.json").parse().expect("providers.json is JSON"));

/// Each key that is set, by its variable's name. They are read once, since a file may be a pipe.
static KEYS: LazyLock<Vec<(&str, Result<String>)>> = LazyLock::new(|| {
    list_key_variables().into_iter().filter_map(|name| Some((name, read_key(name)?))).collect()
});

/// Reads the variable `name`, or else the file that `NAME_FILE` names.
fn read_key(name: &str) -> Option<Result<String>> {
    if let Some(key) = read_env_var(name) {
        return Some(Ok(key));
    }
    let path = read_env_var(&format!("{name}_FILE"))?;
    Some(read_text_file(Path::new(&path)).map(|key| key.trim().into()))
}

/// Yields the values of all providers' keys.
pub fn iter_keys() -> impl Iterator<Item = &'static String> {
    KEYS.iter().flat_map(|(_, key)| key)
}

pub struct Provider {
    pub name: &'static str,
    pub default_base_url: Option<&'static str>,
    /// Added to a base URL that lacks it.
    pub url_suffix: &'static str,
    wire_format: &'static WireFormat,
    /// Replaces `wire_format` on the provider's own hosts, whose servers are known to offer it.
    default_url_wire_format: Option<&'static WireFormat>,
    /// The first of each list that is set counts.
    pub url_variables: Vec<&'static str>,
    pub key_variables: Vec<&'static str>,
    /// Whether users run it themselves, and so need neither a key nor a price.
    pub is_self_hosted: bool,
    /// Whether its models are often small, and so get assistance by default.
    pub is_assisted: bool,
    /// Whether its replies say what they cost.
    pub reports_cost: bool,
    /// Whether it forwards to paid models, even when it runs on loopback.
    pub is_gateway: bool,
}

fn iter_providers() -> impl Iterator<Item = Provider> {
    get_array(&PROVIDER_DATA).iter().map(|data| Provider {
        name: get_str(&data["name"]),
        default_base_url: data["url"].as_str(),
        url_suffix: get_str(&data["suffix"]),
        wire_format: find_wire_format(get_str(&data["api"])).unwrap_or(&chat::FORMAT),
        default_url_wire_format: find_wire_format(get_str(&data["default_url_api"])),
        url_variables: get_array(&data["urls"]).iter().map(get_str).collect(),
        key_variables: get_array(&data["keys"]).iter().map(get_str).collect(),
        is_self_hosted: data["self_hosted"] == true,
        is_assisted: data["assisted"] == true,
        reports_cost: data["reports_cost"] == true,
        is_gateway: data["gateway"] == true,
    })
}

/// Returns the names of all providers' key variables.
pub fn list_key_variables() -> Vec<&'static str> {
    iter_providers().flat_map(|provider| provider.key_variables).collect()
}

/// `model_name` is `PROVIDER/NAME`.
pub fn find_provider(model_name: &str) -> Result<Provider> {
    let (provider_name, name) = model_name.split_once('/').unwrap_or_default();
    let provider = iter_providers().find(|provider| provider.name == provider_name);
    provider.filter(|_| !name.is_empty()).with_context(|| {
        let names: Vec<&str> = iter_providers().map(|provider| provider.name).collect();
        format!("unknown provider in {model_name}; write PROVIDER/NAME with: {}", names.join(", "))
    })
}

impl Provider {
    /// Returns the base URL from the environment, or else the default.
    pub fn find_base_url(&self) -> Result<String> {
        let mut names = self.url_variables.iter();
        let base_url = match names.find_map(|&name| Some((name, read_env_var(name)?))) {
            // Ollama's own variable may be a bare host, or a host and a port.
            Some(("OLLAMA_HOST", host)) if !host.contains(':') => format!("http://{host}:11434"),
            Some(("OLLAMA_HOST", host)) if !host.contains("://") => format!("http://{host}"),
            Some((_, url)) => url,
            None => {
                let advice = || format!("no base URL: set {}", self.url_variables[0]);
                self.default_base_url.with_context(advice)?.into()
            }
        };
        Ok(base_url)
    }

    /// `requested` is the user's choice, if there is one.
    pub fn choose_wire_format(
        &self,
        base_url: &str,
        requested: Option<&'static WireFormat>,
    ) -> &'static WireFormat {
        let default = self.default_url_wire_format.filter(|_| self.is_own_host(base_url));
        match requested.or(default).unwrap_or(self.wire_format) {
            format if self.name != "ollama" => format,
            format if format.name == chat::FORMAT.name => &ollama::FORMAT,
            format if format.name == fenced::FORMAT.name => &ollama::TEXT_FORMAT,
            format => format,
        }
    }

    /// Returns whether `base_url` is on the default host, or on a regional host below it.
    fn is_own_host(&self, base_url: &str) -> bool {
        let find_host = |url: &str| Some(format!(".{}", url.parse::<Uri>().ok()?.host()?));
        let hosts = find_host(base_url).zip(self.default_base_url.and_then(find_host));
        hosts.is_some_and(|(host, default_host)| host.ends_with(&default_host))
    }

    fn build_url(&self, base_url: &str, format: &WireFormat) -> String {
        let (base_url, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
        let suffix = if format.name == messages::FORMAT.name { "/v1" } else { self.url_suffix };
        let base_url = base_url.trim_end_matches('/').trim_end_matches(suffix);
        // Ollama's own API and Azure's dated one are not under the suffix.
        let has_suffix = format.path != ollama::PATH && !base_url.contains("/openai/deployments/");
        format!("{base_url}{}/{}{query}", if has_suffix { suffix } else { "" }, format.path)
    }

    /// Returns the first key that is set, with its variable's name.
    pub fn find_key(&self) -> Result<Option<(&'static str, String)>> {
        match KEYS.iter().find(|(name, _)| self.key_variables.contains(name)) {
            Some((name, Ok(key))) => Ok(Some((name, key.clone()))),
            Some((name, Err(error))) => Err(anyhow!("in {name}_FILE: {error:#}")),
            None => Ok(None),
        }
    }

    /// Returns a client for the endpoint of `format`, with this provider's key and no other's.
    pub fn build_http_client(&self, base_url: &str, format: &WireFormat) -> Result<HttpClient> {
        let is_anthropic_api = format.name == messages::FORMAT.name;
        let mut http = HttpClient::new(&self.build_url(base_url, format))?;
        match self.find_key()? {
            Some(("ANTHROPIC_API_KEY", key)) if is_anthropic_api => {
                http.headers.push(("x-api-key".into(), key));
            }
            Some((_, key)) => http.headers.push(("authorization".into(), format!("Bearer {key}"))),
            None => {}
        }
        if is_anthropic_api {
            http.headers.push(("anthropic-version".into(), "2023-06-01".into()));
        }
        if self.is_gateway {
            http.set_header("x-litellm-include-cost-in-streaming-usage", "true");
        }
        Ok(http)
    }
}
