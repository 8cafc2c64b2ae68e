//! Verdicts, from a task's hidden tests or from SWE-bench's own grader.

pub mod best_of;
pub mod best_of_trial;
pub mod check;
pub mod command;
pub mod grader_logs;
pub mod hidden_tests;
pub mod row_trials;
pub mod saved_run;
pub mod swebench_grader;
pub mod validation;
pub mod verdict;
