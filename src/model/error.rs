//! The failures of a model that callers tell apart, to give advice or to decide on a retry.

use serde_json::{Value, json};
use std::fmt;

#[derive(Debug)]
pub enum ModelError {
    /// A hosted provider needs the key in this variable.
    MissingKey { variable: &'static str },
    /// The first connection failed, which means a wrong address more often than an outage.
    Unreachable { authority: String, cause: String },
    /// The server refused the request, and repeating it would not help.
    Rejected { status: u64, message: String },
    /// The server or the model takes no tools in this wire format.
    NoToolSupport { message: String },
    /// The request timed out at each of its few attempts.
    TimedOut { message: String },
    /// Requests kept failing until the retries were used up.
    RetriesExhausted { message: String },
    /// Requests kept failing until the run's deadline.
    DeadlineInOutage { message: String },
    /// A cost limit cannot hold, because the cost of a reply is unknown.
    UnknownCost { cause: String },
}

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MissingKey { variable } => write!(formatter, "no API key: set {variable}"),
            Self::Unreachable { authority, cause } => {
                write!(formatter, "cannot reach {authority}: {cause}")
            }
            Self::Rejected { message, .. }
            | Self::NoToolSupport { message }
            | Self::TimedOut { message }
            | Self::RetriesExhausted { message }
            | Self::DeadlineInOutage { message } => formatter.write_str(message),
            Self::UnknownCost { cause } => {
                write!(formatter, "{cause}, and the cost limit needs a price")
            }
        }
    }
}

impl std::error::Error for ModelError {}

/// Returns the error inside a 200, or inside one of its events. An empty value is no error.
pub fn find_error(response: &Value) -> Option<&Value> {
    let empty_values = [Value::Null, json!(false), json!(""), json!({})];
    let errors = [&response["error"], &response["choices"][0]["error"]];
    errors.into_iter().find(|error| !empty_values.contains(error))
}
