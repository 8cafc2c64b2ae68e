//! The figures of each run, and each later run against the first (docs/comparisons.md).

pub mod command;
pub mod comparison;
pub mod csv;
pub mod findings;
pub mod harbor;
pub mod html;
pub mod load;
pub mod output_file;
pub mod requests;
pub mod runs;
pub mod statistics;
pub mod summary;
pub mod table;
pub mod titles;
