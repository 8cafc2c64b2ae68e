//! The structure of a reply's text: code fences, inline code, here-documents and `<think>` blocks.

const THINK_OPENING: &str = "<think>";
const THINK_CLOSING: &str = "</think>";

/// A line that starts with three or more backticks.
pub struct Fence<'a> {
    pub length: usize,
    pub label: &'a str,
}

pub fn parse_fence(line: &str) -> Option<Fence<'_>> {
    let line = line.trim();
    let label = line.trim_start_matches('`');
    let length = line.len() - label.len();
    (length >= 3 && !label.contains('`')).then(|| Fence { length, label: label.trim() })
}

/// Returns whether whatever follows `prefix` is in a fenced block or in inline code.
fn ends_in_code(prefix: &str) -> bool {
    let mut open_length = None;
    for fence in prefix.lines().filter_map(parse_fence) {
        match open_length {
            None => open_length = Some(fence.length),
            Some(length) if fence.length >= length && fence.label.is_empty() => open_length = None,
            Some(_) => {}
        }
    }
    let last_line = prefix.rsplit('\n').next().unwrap_or_default();
    open_length.is_some()
        || parse_fence(last_line).is_none() && last_line.matches('`').count() % 2 == 1
}

/// Returns the index of the first of `tags` that is not quoted as code.
pub fn find_tag(text: &str, tags: &[&str]) -> Option<usize> {
    let mut indices = text.match_indices('<').map(|(index, _)| index);
    indices.find(|&index| {
        tags.iter().any(|tag| text[index..].starts_with(tag)) && !ends_in_code(&text[..index])
    })
}

/// Splits `text` into the reasoning that a server left in it, and the answer that follows. The
/// opening tag is missing if the chat template supplied it.
pub fn split_reasoning(text: &str) -> (&str, &str) {
    let mut answer = text;
    while let Some(index) = find_tag(answer, &[THINK_OPENING, THINK_CLOSING]) {
        answer = answer[index..].split_once(THINK_CLOSING).map_or("", |(_reasoning, rest)| rest);
    }
    text.split_at(text.len() - answer.len())
}

/// Bash runs such a command, with only a warning. A shift operator can look like one too.
pub fn has_open_here_document(command: &str) -> bool {
    command
        .split("<<<")
        .flat_map(|part| part.match_indices("<<").map(|(index, _)| &part[index + 2..]))
        .any(|rest| {
            let word = rest.trim_start_matches(['-', ' ', '\'', '"', '\\']);
            let delimiter = word.split(|c: char| !c.is_alphanumeric() && c != '_').next();
            !rest.lines().skip(1).any(|line| Some(line.trim()) == delimiter)
        })
}
