//! Text files as people save them, and text that must stay text in a shell or a terminal.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

/// The limit on a task, a prompt, a reply or a patch.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// Reads a UTF-8 file (`-` is stdin), and normalizes it with [`normalize_text`].
pub fn read_text_file(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read_limit = MAX_TEXT_BYTES as u64 + 1;
    let byte_count = match path.to_str() {
        Some("-") => stdin().take(read_limit).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(read_limit).read_to_end(&mut bytes)),
    };
    let byte_count = byte_count.with_context(|| format!("cannot read {path:?}"))?;
    ensure!(byte_count <= MAX_TEXT_BYTES, "{path:?} is over the limit of 16 MiB");
    let text = String::from_utf8(bytes).with_context(|| format!("{path:?} is not UTF-8 text"))?;
    Ok(normalize_text(&text))
}

/// Removes a byte order mark, the CR of each CRLF, and leading and trailing newlines.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_matches('\n').into()
}

/// Quotes `argument` as one word for the shell, if it needs quotes.
pub fn quote_argument(argument: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_./:=,".contains(c);
    if !argument.is_empty() && argument.chars().all(is_safe) {
        return argument.into();
    }
    format!("'{}'", argument.replace('\'', r"'\''"))
}

pub fn quote_path(path: &Path) -> String {
    quote_argument(&path.to_string_lossy())
}

/// Escapes each character that could move a terminal's cursor, hide text or reorder it.
pub fn escape_control_characters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let is_invisible = matches!(
            character as u32,
            0xad | 0x61c | 0x200b..=0x200f | 0x2028..=0x202e | 0x2060..=0x2069 | 0xfeff | 0xe0000..=0xe007f
        );
        if is_invisible || character.is_control() && !matches!(character, '\n' | '\t') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns the `USER:PASSWORD` of a URL, if it has one.
pub fn find_userinfo(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0)
}
