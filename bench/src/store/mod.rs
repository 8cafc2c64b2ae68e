//! The output directory (docs/bench.md). Each trial's files are the source of truth, and
//! everything else is rebuilt from them.

pub mod files;
pub mod inputs;
pub mod locks;
pub mod predictions;
pub mod redo;
pub mod request_settings;
pub mod result;
pub mod settings;
pub mod spending;
pub mod trial;
