//! Streaming is transport: the events of a stream are assembled into the body that the request
//! would have got without streaming, and only then decoded.

pub mod assembler;
pub mod chat;
pub mod events;
pub mod messages;
