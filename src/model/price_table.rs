//! The built-in table of prices and token limits. `.ci/update_prices.py` generates it.

use crate::util::json::{get_array, get_str};
use serde_json::Value;

/// One line for each model, so that a start parses only that line.
const TABLE: &str = include_str!("prices.jsonl");

#[derive(Clone)]
pub struct ListedModel {
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// Of those that apply to a request, the last one counts.
    price_rules: Vec<Value>,
}

/// `model_name` is `PROVIDER/NAME`.
pub fn find_listed_model(model_name: &str) -> Option<ListedModel> {
    let start = TABLE.find(&format!(r#"{{"model":"{model_name}","#))?;
    let entry: Value = TABLE[start..].lines().next()?.parse().expect("each line is JSON");
    Some(ListedModel {
        max_input_tokens: entry["max_input"].as_u64(),
        max_output_tokens: entry["max_output"].as_u64(),
        price_rules: get_array(&entry["prices"]).to_vec(),
    })
}

impl ListedModel {
    /// Returns the rates, in the order of `Rates::from_list`, for the whole of one request.
    /// A `service_tier` that is not listed has the standard rates.
    pub fn find_rates(&self, input_count: u64, service_tier: &str, unix_time: u64) -> Vec<f64> {
        let is_applicable = |rule: &&Value| {
            rule["from"].as_u64().is_none_or(|start_time| unix_time >= start_time)
                && rule["above"].as_u64().is_none_or(|threshold| input_count > threshold)
                && ["", service_tier].contains(&get_str(&rule["tier"]))
        };
        let rule = self.price_rules.iter().rfind(is_applicable).unwrap_or_default();
        get_array(&rule["rates"]).iter().filter_map(Value::as_f64).collect()
    }
}
