//! The settings that a trial's requests really had, whichever agent made them.

use bashloop::model::fields::OUTPUT_CAP_POINTERS;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;

/// Stands for a setting that a request left to the server.
const UNSET: &str = "default";
const EFFORT_POINTERS: &[&str] = &[
    "/output_config/effort",
    "/reasoning/effort",
    "/reasoning_effort",
    "/think",
    "/thinking/budget_tokens",
    "/thinking/type",
];
const TEMPERATURE_POINTERS: &[&str] = &["/temperature", "/options/temperature"];

/// The field names are the stored keys. Each has the distinct values of all requests.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestSettings {
    pub models: BTreeSet<String>,
    pub efforts: BTreeSet<String>,
    pub temperatures: BTreeSet<String>,
    pub output_caps: BTreeSet<String>,
    /// The provider-side tools and keys that the proxy took out.
    pub removed: BTreeSet<String>,
}

impl RequestSettings {
    pub fn add_request(&mut self, request: &Value) {
        self.models.insert(format_setting(request, &["/model"]));
        self.efforts.insert(format_setting(request, EFFORT_POINTERS));
        self.temperatures.insert(format_setting(request, TEMPERATURE_POINTERS));
        self.output_caps.insert(format_setting(request, OUTPUT_CAP_POINTERS));
    }
}

/// Formats the first value among the JSON pointers, so that `0` and `0.0` are equal.
fn format_setting(request: &Value, pointers: &[&str]) -> String {
    match pointers.iter().filter_map(|it| request.pointer(it)).find(|value| !value.is_null()) {
        None => UNSET.into(),
        Some(Value::String(text)) => format!("{text:.200}"),
        Some(value) if let Some(number) = value.as_f64() => number.to_string(),
        Some(value) => format!("{:.200}", value.to_string()),
    }
}
