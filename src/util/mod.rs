//! Small helpers that `harness`, `model`, `cli` and the bench share.

pub mod checksum;
pub mod json;
pub mod system;
pub mod text;
