//! Reads source files of any language as words, by the conventions that most languages share.

use anyhow::Result;
use std::fs;
use std::path::Path;

const COMMENT_PREFIXES: &[&str] = &["# ", "#:", "//", "/*", "* ", "-- ", ";;"];
const DOCSTRING_DELIMITER: &str = "\"\"\"";
const DEFINITION_KEYWORDS: &[&str] = &[
    "class",
    "def",
    "define",
    "enum",
    "fn",
    "fun",
    "func",
    "function",
    "interface",
    "sub",
    "trait",
];
/// These precede a type's name where it is defined, and in C or TypeScript also where it is used.
const TYPE_KEYWORDS: &[&str] = &["module", "package", "struct", "type"];

/// A word, with the parts of its line before and after it.
pub struct Word<'a> {
    pub text: &'a str,
    prefix: &'a str,
    suffix: &'a str,
    /// Whether its line is a part of a `def`, which may span several lines.
    is_in_signature: bool,
}

impl Word<'_> {
    pub fn is_member(&self) -> bool {
        [".", "->", "::"].iter().any(|operator| self.prefix.ends_with(operator))
    }

    /// Returns whether this defines a function, a class, a variable or a function's parameter.
    pub fn is_binding(&self) -> bool {
        let is_parameter = self.is_in_signature
            && (self.prefix.is_empty() || self.prefix.trim_end().ends_with(['(', ',']))
            && (self.suffix.is_empty() || self.suffix.starts_with([',', ')', ':']));
        // Without the spaces, it would be a keyword argument.
        let is_assigned = self.suffix.starts_with(" = ") || self.suffix.starts_with(" := ");
        is_parameter || is_assigned || self.follows_keyword(DEFINITION_KEYWORDS)
    }

    /// Tells a name from a word of a message.
    pub fn is_code(&self) -> bool {
        let Self { text, prefix, suffix, .. } = self;
        let is_mixed_case = text.len() > 2
            && text.chars().skip(1).any(char::is_uppercase)
            && text.contains(char::is_lowercase);
        let is_whole_string = prefix.ends_with(['"', '\'']) && suffix.starts_with(['"', '\'']);
        text.contains('_')
            || is_mixed_case
            || is_whole_string
            || prefix.ends_with("--")
            || suffix.starts_with(['(', ':', '=', ';'])
            || self.is_member()
            || self.is_binding()
            || self.follows_keyword(TYPE_KEYWORDS)
    }

    fn follows_keyword(&self, keywords: &[&str]) -> bool {
        let previous_word = self.prefix.trim_end().rsplit(|it| !is_word_character(it)).next();
        previous_word.is_some_and(|word| keywords.contains(&word))
    }
}

/// Returns the content of `path`, unless it is binary or is no regular file.
pub fn read_source_text(path: &Path) -> Result<Option<String>> {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(None);
    }
    let bytes = fs::read(path)?;
    Ok((!bytes.contains(&0)).then(|| String::from_utf8_lossy_owned(bytes)))
}

/// Skips comment lines and docstrings.
pub fn iter_code_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_docstring = false;
    text.trim_prefix('\u{feff}').lines().map(str::trim).filter(move |line| {
        let is_prose = is_in_docstring
            || line.starts_with(DOCSTRING_DELIMITER)
            || COMMENT_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
        is_in_docstring ^= line.matches(DOCSTRING_DELIMITER).count() % 2 == 1;
        !is_prose
    })
}

pub fn iter_words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|character| !is_word_character(character));
    words.filter(|word| word.starts_with(|first: char| !first.is_numeric()))
}

/// Returns the words of the code lines of `text`.
pub fn iter_words_in_context(text: &str) -> impl Iterator<Item = Word<'_>> {
    let mut is_signature_open = false;
    iter_code_lines(text).flat_map(move |line| {
        let is_in_signature = is_signature_open || line.trim_prefix("async ").starts_with("def ");
        is_signature_open =
            is_in_signature && (is_signature_open || line.contains('(')) && !line.contains(')');
        iter_words(line).filter_map(move |text| {
            let range = line.substr_range(text)?;
            let prefix = &line[..range.start];
            Some(Word { text, prefix, suffix: &line[range.end..], is_in_signature })
        })
    })
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
