//! A record in other forms: for reading, for mini-swe-agent's tools, for Harbor and for training.

pub mod atif;
pub mod chat;
pub mod command;
pub mod mini;
pub mod trajectory;
pub mod transcript;
