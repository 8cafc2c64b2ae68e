//! The command line: typed options, set-up, the terminal and exit codes. This is the only part of
//! the agent that knows a flag's name.

pub mod advice;
pub mod elapsed_time;
pub mod hooks;
pub mod latest_record;
pub mod options;
pub mod program;
pub mod prompt;
pub mod record_choice;
pub mod session;
pub mod setup;
pub mod shell_setup;
pub mod terminal;
pub mod terminal_input;
