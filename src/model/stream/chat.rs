//! Assembles the chunks of a Chat Completions stream.

use crate::util::json::{get_str, take_array, take_object};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// Servers repeat these fields whole, where any other string is a fragment.
const REPEATED_KEYS: &[&str] = &["role", "id", "type", "format"];

#[derive(Default)]
pub struct ChatAssembler {
    /// The last value other than null of each top-level field, such as `usage`.
    fields: Map<String, Value>,
    choices: BTreeMap<u64, Value>,
}

impl ChatAssembler {
    pub fn add_chunk(&mut self, mut chunk: Value) {
        for mut update in take_array(&mut chunk["choices"]).into_iter().filter(Value::is_object) {
            let choice =
                self.choices.entry(update["index"].as_u64().unwrap_or_default()).or_default();
            merge_delta(&mut choice["message"], update["delta"].take());
            for key in ["finish_reason", "native_finish_reason"] {
                if !get_str(&update[key]).is_empty() {
                    choice[key] = update[key].take();
                }
            }
        }
        self.fields.extend(take_object(&mut chunk).into_iter().filter(|(_, it)| !it.is_null()));
    }

    /// Returns `None` if there was no chunk, as when a gateway ends another API's stream with `[DONE]`.
    pub fn take_response(&mut self) -> Option<Value> {
        if self.fields.is_empty() && self.choices.is_empty() {
            return None;
        }
        let mut choices: Vec<Value> = std::mem::take(&mut self.choices).into_values().collect();
        for choice in &mut choices {
            let calls = choice.pointer_mut("/message/tool_calls").and_then(Value::as_array_mut);
            for call in calls.into_iter().flatten().filter_map(Value::as_object_mut) {
                call.shift_remove("index");
            }
        }
        self.fields.insert("choices".into(), choices.into());
        Some(std::mem::take(&mut self.fields).into())
    }
}

/// Appends strings, and merges objects and lists. Unknown fields, such as signatures, are kept.
pub fn merge_delta(target: &mut Value, delta: Value) {
    match (target, delta) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(fragment)) => text.push_str(&fragment),
        (Value::Object(fields), Value::Object(updates)) => {
            for (key, update) in updates {
                let is_whole = REPEATED_KEYS.contains(&key.as_str());
                let is_name = key == "name";
                let field = fields.entry(key).or_insert(Value::Null);
                let is_repeated =
                    is_whole && !get_str(field).is_empty() || is_name && *field == update;
                if !is_repeated {
                    merge_delta(field, update);
                }
            }
        }
        (Value::Array(items), Value::Array(updates)) => {
            for update in updates {
                match items.iter_mut().rfind(|item| is_continued_by(item, &update)) {
                    Some(item) => merge_delta(item, update),
                    None => items.push(update),
                }
            }
        }
        // Mistral streams its reasoning as a list of blocks, and then its answer as strings.
        (Value::Array(blocks), Value::String(fragment)) => {
            match blocks.last_mut().and_then(|block| block.get_mut("text")) {
                Some(text) => merge_delta(text, fragment.into()),
                None => blocks.push(json!({"type": "text", "text": fragment})),
            }
        }
        // Even a first delta may hold several fragments of one item.
        (target, delta @ (Value::Object(_) | Value::Array(_))) => {
            *target = if delta.is_object() { json!({}) } else { json!([]) };
            merge_delta(target, delta);
        }
        (target, delta) => *target = delta,
    }
}

/// Returns whether `update` is a further fragment of the list item `item`.
fn is_continued_by(item: &Value, update: &Value) -> bool {
    let has_other = |key: &str| {
        !get_str(&update[key]).is_empty() && !item[key].is_null() && update[key] != item[key]
    };
    let has_name = !get_str(&update["function"]["name"]).is_empty();
    if update["index"].is_null() {
        return update["function"].is_object() && item.is_object() && !has_name;
    }
    // Gemini gives every call the index 0, and OpenRouter every kind of reasoning.
    item["index"] == update["index"] && !has_other("type") && !(has_name && has_other("id"))
}
