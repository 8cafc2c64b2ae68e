//! Repairs a reply's calls where a server would refuse them in the next request. One such call in
//! the history fails every later request. All else stays byte for byte as it came.

use crate::util::json::{get_array, get_str, replace_lone_surrogates};
use crate::util::system::generate_id;
use serde_json::{Value, json};
use std::collections::HashSet;

/// Returns copies of the objects in `list`, without any other values.
pub fn collect_objects(list: &Value) -> Vec<Value> {
    get_array(list).iter().filter(|item| item.is_object()).cloned().collect()
}

/// Mistral's templates accept only ids of nine letters and digits.
pub fn generate_call_id() -> String {
    format!("c{:.8}", generate_id())
}

/// The ids of one reply's calls.
#[derive(Default)]
pub struct CallIds(HashSet<String>);

impl CallIds {
    /// Returns `id`, or a new one if it is empty or was used before.
    pub fn make_unique(&mut self, id: &str) -> Value {
        let is_usable = !id.is_empty() && self.0.insert(id.into());
        json!(if is_usable { id.into() } else { generate_call_id() })
    }
}

/// Returns `id` in the characters that every API accepts in an id or a name.
pub fn sanitize_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Returns `arguments` as the string of JSON that the core decodes. Some servers send an object.
pub fn stringify_arguments(arguments: &Value) -> Value {
    json!(arguments.as_str().map_or_else(|| arguments.to_string(), replace_lone_surrogates))
}

/// Returns the object in `arguments`, a string of JSON, if there is one.
pub fn parse_arguments(arguments: &Value) -> Option<Value> {
    get_str(arguments).parse().ok().filter(Value::is_object)
}

pub fn repair_name(name: &mut Value) {
    *name = json!(sanitize_id(name.as_str().filter(|name| !name.is_empty()).unwrap_or("unknown")));
}

/// Call it after decoding, which must see the fault in order to tell the model.
pub fn repair_function(function: &mut Value) {
    repair_name(&mut function["name"]);
    if parse_arguments(&function["arguments"]).is_none() {
        function["arguments"] = json!("{}");
    }
}
