//! A minimal bash-only coding agent. Start reading at [`agent`].
//!
//! The core is a whole agent: [`agent`], [`message`], [`chat`], [`shell`] and [`output`]. The
//! directories attach to it from outside (docs/architecture.md). The command lines and the stored
//! files are the stable interface; this library may change with any release.

pub mod agent;
pub mod chat;
pub mod message;
pub mod output;
pub mod shell;

pub mod cli;
pub mod harness;
pub mod model;
pub mod util;
