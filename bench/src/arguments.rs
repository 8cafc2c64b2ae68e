//! Value parsers that several subcommands share.

use anyhow::{Context, Result, ensure};
use std::num::NonZeroUsize;

/// A blank value is usually an unset shell variable.
pub fn parse_text(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "it is blank");
    Ok(text.into())
}

pub fn parse_count(text: &str) -> Result<usize> {
    Ok(text.parse::<NonZeroUsize>().ok().context("it takes a whole number from 1")?.get())
}
