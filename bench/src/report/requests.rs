//! What the requests of a whole run really held, as further settings of the run.

use super::runs::Run;
use crate::store::request_settings::RequestSettings;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

type Getter = fn(&RequestSettings) -> &BTreeSet<String>;

const REQUEST_FIELDS: [(&str, Getter); 5] = [
    ("sent_models", |it| &it.models),
    ("sent_efforts", |it| &it.efforts),
    ("sent_temperatures", |it| &it.temperatures),
    ("sent_output_caps", |it| &it.output_caps),
    ("removed_from_requests", |it| &it.removed),
];

/// Returns the distinct values under each key; null if no trial has recorded a request.
pub fn collect_request_fields(run: &Run) -> Map<String, Value> {
    let all_settings: Vec<&RequestSettings> = run
        .iter_trials()
        .filter_map(|trial| trial.result.as_ref()?.request_settings.as_ref())
        .filter(|settings| !settings.models.is_empty())
        .collect();
    let mut fields = Map::new();
    for (key, get_values) in REQUEST_FIELDS {
        let values: BTreeSet<&String> = all_settings.iter().copied().flat_map(get_values).collect();
        let value = (!all_settings.is_empty()).then(|| values.into_iter().cloned().collect());
        fields.insert(key.into(), value.unwrap_or(Value::Null));
    }
    fields
}

pub fn is_request_field(key: &str) -> bool {
    REQUEST_FIELDS.iter().any(|(name, _)| *name == key)
}
