//! What attaches to the core on the side of the machine: the record, hooks, verification, context
//! management, secrets and isolation. Nothing here knows a provider or a flag.

pub mod command_hooks;
pub mod context;
pub mod detach;
pub mod entry;
pub mod example;
pub mod hints;
pub mod isolation;
pub mod preview;
pub mod progress;
pub mod record;
pub mod record_backup;
pub mod replay;
pub mod resume;
pub mod reusable_shell;
pub mod sandbox;
pub mod secrets;
pub mod summary;
pub mod temp_directory;
pub mod totals;
pub mod verify;
