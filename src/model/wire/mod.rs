//! The wire formats, one file each. `format.rs` says what each must provide.

pub mod chat;
pub mod fenced;
pub mod format;
pub mod leaked_calls;
pub mod markup;
pub mod messages;
pub mod ollama;
pub mod placeholders;
pub mod repair;
pub mod responses;

/// The formats that a user can name. Ollama's replace `chat` and `text` for that provider.
pub const WIRE_FORMATS: [&format::WireFormat; 4] =
    [&chat::FORMAT, &responses::FORMAT, &messages::FORMAT, &fenced::FORMAT];

pub fn find_wire_format(name: &str) -> Option<&'static format::WireFormat> {
    WIRE_FORMATS.into_iter().find(|format| format.name == name)
}
