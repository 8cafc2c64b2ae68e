//! Where a task's commands run: a fresh container, sandbox or plain directory in the task's
//! starting state, and the patch that is taken from it.

pub mod arguments;
pub mod container;
pub mod engine;
pub mod factory;
pub mod git;
pub mod handle;
pub mod images;
pub mod patch;
pub mod private_paths;
pub mod repository_cache;
pub mod starting_state;
pub mod test_paths;
pub mod tree_copy;
