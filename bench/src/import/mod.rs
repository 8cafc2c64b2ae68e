//! `import-commits`: task directories from the commits of a git history (docs/import.md).

pub mod arguments;
pub mod candidates;
pub mod command;
pub mod importer;
pub mod interface;
pub mod outcome;
pub mod problem;
pub mod repository;
pub mod source_text;
pub mod state;
pub mod summary;
pub mod task_files;
pub mod test_script;
