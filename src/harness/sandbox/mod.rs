//! The sandbox, on bubblewrap.

pub mod bubblewrap;
pub mod git_guard;
pub mod git_hazards;
pub mod git_layout;
pub mod git_protection;
pub mod git_scan;
pub mod host_view;
pub mod project;
