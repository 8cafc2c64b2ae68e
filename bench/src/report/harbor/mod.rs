//! Reads a job directory of Harbor (docs/comparisons.md).

pub mod config;
pub mod files;
pub mod job;
pub mod result;
pub mod trajectory;
