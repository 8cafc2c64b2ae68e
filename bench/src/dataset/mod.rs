//! Where tasks come from: task directories, SWE-bench rows and Hugging Face, and their selection.

pub mod file_listing;
pub mod huggingface;
pub mod load;
pub mod row_file;
pub mod selection;
pub mod swebench_rows;
pub mod task;
pub mod task_directory;
