//! What the proxy changes in a request, and which requests it refuses.
//!
//! An agent has no network, so that it cannot fetch the upstream fix. The provider must not fetch
//! it for the agent either.

use super::connection::ProxyError;
use bashloop::model::fields::OUTPUT_CAP_POINTERS;
use bashloop::model::wire::format::WireFormat;
use bashloop::model::wire::{chat, messages, responses};
use bashloop::util::json::{get_array, get_str, replace_lone_surrogates};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use ureq::http::StatusCode;

/// A parsed value takes about 100 bytes, however short its text is.
const MAX_VALUE_COUNT: usize = 1_000_000;
/// The types of tools that the agent itself runs, or that only search its own tools. Anthropic's
/// end in a date, so trailing digits are left out.
const CLIENT_TOOL_TYPES: &[&str] = &[
    "apply_patch",
    "bash",
    "browser_toolset",
    "computer",
    "computer_toolset",
    "computer_use_preview",
    "custom",
    "function",
    "local_shell",
    "memory",
    "namespace",
    "text_editor",
    "tool_search_tool_bm",
    "tool_search_tool_regex",
    "wait",
];
/// Top-level keys that turn on a provider-side tool, or a reply whose usage would not be seen.
const PROVIDER_FEATURE_KEYS: &[&str] = &[
    "background",
    "container",
    "data_sources",
    "enable_search",
    "extra_body",
    "mcp_servers",
    "models",
    "plugins",
    "preset",
    "prompt",
    "search_parameters",
    "web_search_options",
];
/// What these keys of a history hold is data to the provider, whatever it looks like.
const DATA_KEYS: &[&str] =
    &["action", "annotations", "arguments", "citations", "input", "input_schema", "parameters"];
/// Parts of the names of models that search the web with no tool in the request.
const SEARCH_MODEL_PATTERNS: &[&str] = &[":online", "search", "sonar", "@preset"];

pub struct ModelRequest {
    pub body: Value,
    /// The provider-side tools and keys that were taken out.
    pub removed_features: BTreeSet<String>,
    /// Whether the stream has a chunk with the usage, which the agent did not request.
    pub has_added_usage: bool,
}

/// `model_name` is the `PROVIDER/NAME` of `-m`, and `parameters` are those of `--param`.
pub fn prepare_request(
    bytes: &[u8],
    format: &WireFormat,
    model_name: &str,
    parameters: &[(String, Value)],
) -> Result<ModelRequest, ProxyError> {
    let mut body = parse_body(bytes)?;
    let history = &body[format.messages_key];
    if !body["model"].is_string() || !history.is_array() && !history.is_string() {
        let cause = format!("a request needs `model` and `{}`", format.messages_key);
        return Err(ProxyError::for_bad_request(cause));
    }
    let requested_model = get_str(&body["model"]);
    if !model_name.ends_with(requested_model)
        && SEARCH_MODEL_PATTERNS.iter().any(|pattern| requested_model.contains(pattern))
    {
        return Err(ProxyError::for_bad_request("a model that searches the web is not available"));
    }
    let removed_features = remove_provider_features(&mut body, format)?;
    if let Some(cause) = find_remote_access(&body[format.messages_key]) {
        return Err(ProxyError::for_bad_request(cause));
    }
    apply_parameters(&mut body, format, parameters);
    let has_added_usage = format.name == chat::FORMAT.name
        && body["stream"] == true
        && body["stream_options"]["include_usage"] != true;
    if has_added_usage {
        body["stream_options"] = json!({"include_usage": true});
    }
    Ok(ModelRequest { body, removed_features, has_added_usage })
}

/// Returns an object.
fn parse_body(bytes: &[u8]) -> Result<Value, ProxyError> {
    let text =
        str::from_utf8(bytes).map_err(|_| ProxyError::for_bad_request("the body is not UTF-8"))?;
    if bytes.len() > MAX_VALUE_COUNT
        && bytes.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUE_COUNT
    {
        let cause = format!("the body has over {MAX_VALUE_COUNT} commas and opening brackets");
        return Err(ProxyError::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
    }
    let body = text.parse::<Value>().or_else(|_| replace_lone_surrogates(text).parse());
    match body {
        Ok(body @ Value::Object(_)) => Ok(body),
        Ok(_) => Err(ProxyError::for_bad_request("the body is not a JSON object")),
        Err(error) => Err(ProxyError::for_bad_request(format!("the body is not JSON: {error}"))),
    }
}

/// Describes a file given by its URL, or a provider-side tool, anywhere in a history.
fn find_remote_access(value: &Value) -> Option<&'static str> {
    let Value::Object(fields) = value else {
        return get_array(value).iter().find_map(find_remote_access);
    };
    let mut fields = fields.iter().filter(|(key, _)| !DATA_KEYS.contains(&key.as_str()));
    fields.find_map(|(key, value)| match value {
        Value::String(url) if key.ends_with("url") || key == "file_data" => {
            let is_remote = !url.starts_with("data:") && url.contains("://");
            is_remote.then_some("the provider may not fetch content from a URL")
        }
        // Responses and Messages can each add a tool in the middle of a conversation.
        Value::Object(_) if key == "definition" && !is_client_tool(value) => {
            Some("provider-side tools are off")
        }
        _ => find_remote_access(value),
    })
}

fn remove_provider_features(
    body: &mut Value,
    format: &WireFormat,
) -> Result<BTreeSet<String>, ProxyError> {
    let mut removed_features = BTreeSet::new();
    let mut tool_count = remove_provider_tools(body, &mut removed_features);
    // The Responses API also takes tools inside the items of its input.
    for item in body[format.messages_key].as_array_mut().into_iter().flatten() {
        tool_count += remove_provider_tools(item, &mut removed_features);
    }
    // Such a request is how an agent's own search tool works, and a plain reply would invent results.
    if tool_count == 0 && !removed_features.is_empty() {
        let names = removed_features.into_iter().collect::<Vec<_>>().join(", ");
        return Err(ProxyError::for_bad_request(format!("provider-side tools are off: {names}")));
    }
    for &key in PROVIDER_FEATURE_KEYS {
        if body.as_object_mut().and_then(|fields| fields.shift_remove(key)).is_some() {
            removed_features.insert(key.into());
        }
    }
    Ok(removed_features)
}

/// Returns how many tools `parent` keeps.
fn remove_provider_tools(parent: &mut Value, removed_features: &mut BTreeSet<String>) -> usize {
    let Some(Value::Array(tools)) = parent.get_mut("tools") else { return 0 };
    for tool in tools.extract_if(.., |tool| !is_client_tool(tool)) {
        removed_features.insert(format!("{:.100}", get_str(&tool["type"])));
    }
    // A namespace holds more tools.
    for tool in tools.iter_mut() {
        remove_provider_tools(tool, removed_features);
    }
    tools.len()
}

fn is_client_tool(tool: &Value) -> bool {
    match get_str(&tool["type"]).trim_end_matches(|c: char| c.is_ascii_digit() || c == '_') {
        "" => tool["name"].is_string() || tool["function"].is_object(),
        "shell" => tool["environment"].is_null() || tool["environment"]["type"] == "local",
        "tool_search" | "video_read" => tool["execution"] == "client",
        other => CLIENT_TOOL_TYPES.contains(&other),
    }
}

/// A null removes a key.
fn apply_parameters(body: &mut Value, format: &WireFormat, parameters: &[(String, Value)]) {
    let Some(fields) = body.as_object_mut() else { return };
    let is_output_cap = |key: &str| OUTPUT_CAP_POINTERS.contains(&format!("/{key}").as_str());
    for (key, value) in parameters {
        // The cap has several names, and a server refuses two of them in one request.
        fields.retain(|other, _| other != key && !(is_output_cap(key) && is_output_cap(other)));
        let key = match is_output_cap(key) {
            true if format.name == responses::FORMAT.name => "max_output_tokens",
            true if format.name == messages::FORMAT.name => "max_tokens",
            _ => key,
        };
        if !value.is_null() {
            fields.insert(key.into(), value.clone());
        }
    }
}
