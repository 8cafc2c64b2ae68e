//! The fields of a request other than the system prompt and the messages.

use super::price_table::find_listed_model;
use super::provider::Provider;
use super::wire::format::WireFormat;
use crate::util::json::take_object;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

const TOOL_KEYS: &[&str] = &["tools", "tool_choice", "parallel_tool_calls"];
pub const OUTPUT_CAP_POINTERS: &[&str] =
    &["/max_completion_tokens", "/max_tokens", "/max_output_tokens", "/options/num_predict"];

/// `model_name` is `PROVIDER/NAME`. `parameters` override the defaults, and a null removes one.
pub fn build_fields(
    format: &WireFormat,
    provider: &Provider,
    model_name: &str,
    parameters: &[(String, Value)],
) -> Result<Value> {
    let mut fields = take_object(&mut (format.build_fields)());
    let name = model_name.split_once('/').map_or(model_name, |(_provider, name)| name);
    fields.insert("model".into(), name.into());
    if let Some(max_tokens) = fields.get_mut("max_tokens")
        && let Some(output_cap) = find_model_output_cap(model_name)
    {
        *max_tokens = output_cap.into();
    }
    // Claude alone caches nothing unless it is asked to.
    if !provider.is_self_hosted && name.to_lowercase().contains("claude") {
        fields.insert("cache_control".into(), json!({"type": "ephemeral"}));
    }
    for (key, value) in parameters {
        let is_reserved = key == format.messages_key || Some(key.as_str()) == format.system_key;
        ensure!(!is_reserved, "a request parameter cannot set {key}");
        fields.insert(key.clone(), value.clone());
    }
    (format.adapt_fields)(&mut fields);
    fields.retain(|_, value| !value.is_null());
    Ok(fields.into())
}

/// A gateway's name for Claude usually ends in Anthropic's, perhaps with dots in the version.
fn find_model_output_cap(model_name: &str) -> Option<u64> {
    let anthropic_name = format!("anthropic/{}", model_name.rsplit('/').next()?.replace('.', "-"));
    find_listed_model(model_name).or_else(|| find_listed_model(&anthropic_name))?.max_output_tokens
}

/// Returns the limit on output tokens that a request with `fields` sets.
pub fn find_output_cap(fields: &Value) -> Option<u64> {
    OUTPUT_CAP_POINTERS.iter().find_map(|pointer| fields.pointer(pointer)?.as_u64())
}

/// Returns `fields` for a single request that can be answered only with text.
pub fn remove_tool(mut fields: Value) -> Value {
    let mut fields = take_object(&mut fields);
    // Writing to the cache costs extra, and no later request would read it.
    fields.retain(|key, _| !TOOL_KEYS.contains(&key.as_str()) && key != "cache_control");
    fields.into()
}
