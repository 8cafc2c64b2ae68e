//! Lenient access to JSON from a server or a file.

use serde_json::{Map, Value};

/// Returns the empty string unless `value` is a string.
pub fn get_str(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn get_optional_string(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

/// Returns the empty slice unless `value` is an array.
pub fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Moves the items out of `value`. There are none unless it is an array.
pub fn take_array(value: &mut Value) -> Vec<Value> {
    if let Value::Array(items) = value.take() { items } else { Vec::new() }
}

/// Moves the fields out of `value`. There are none unless it is an object.
pub fn take_object(value: &mut Value) -> Map<String, Value> {
    if let Value::Object(fields) = value.take() { fields } else { Map::new() }
}

/// Replaces each escape of an unpaired UTF-16 surrogate with that of U+FFFD. Models and Python
/// both write such escapes, and a single one would fail the whole parse.
pub fn replace_lone_surrogates(json: &str) -> String {
    const ESCAPE_LENGTH: usize = r"\ud800".len();
    let parse_escape = |index: usize| {
        let digits = json.get(index..index + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut repaired = json.to_string();
    let mut index = 0;
    while let Some(offset) = json.get(index..).and_then(|rest| rest.find('\\')) {
        index += offset;
        match (parse_escape(index), parse_escape(index + ESCAPE_LENGTH)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => index += ESCAPE_LENGTH,
            (Some(0xd800..=0xdfff), _) => {
                repaired.replace_range(index..index + ESCAPE_LENGTH, r"\ufffd");
            }
            _ => {}
        }
        // Skips the escaped character too, which may be another backslash.
        index += 2;
    }
    repaired
}
