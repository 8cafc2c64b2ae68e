//! What attaches to the core on the side of the model: providers, HTTP, retries, wire formats and
//! cost. Nothing here knows the record, the terminal or a flag.

pub mod classify;
pub mod client;
pub mod cost;
pub mod endpoint;
pub mod error;
pub mod error_phrases;
pub mod fields;
pub mod finish;
pub mod http;
pub mod price_table;
pub mod provider;
pub mod request;
pub mod retry;
pub mod retry_after;
pub mod stream;
pub mod text_client;
pub mod wire;
