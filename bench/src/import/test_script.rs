//! Builds a task's `tests/test.sh`, which installs the commit's tests and runs the test command.

use super::candidates::Candidate;
use super::source_text::read_source_text;
use anyhow::Result;
use bashloop::util::text::quote_path;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const TESTS_PLACEHOLDER: &str = "{tests}";
/// The subdirectory of `tests/` that holds the commit's versions of its test files.
pub const FILES_DIRECTORY: &str = "files";

/// Returns the script, or `None` if `test_command` needs test files and the commit has none to
/// run. Symbolic links are moved from `files_directory` into the script, because grading follows
/// the links in `tests/`.
pub fn build_test_script(
    candidate: &Candidate,
    test_command: &str,
    files_directory: &Path,
) -> Result<Option<String>> {
    let mut removals = String::new();
    let mut links = String::new();
    for change in &candidate.test_changes {
        let quoted_path = escape_path(&change.path);
        removals += &format!("rm -rf -- {quoted_path}\n");
        let copy_path = files_directory.join(&change.path);
        if !change.is_deletion()
            && let Ok(target) = copy_path.read_link()
        {
            links += &format!("ln -s -- {} {quoted_path}\n", escape_path(&target));
            fs::remove_file(copy_path)?;
        }
    }
    let mut arguments = Vec::new();
    for path in &candidate.run_paths {
        if read_source_text(&files_directory.join(path))?.is_some() {
            // The test runner would take a leading hyphen for a flag.
            let directory = if path.as_os_str().as_bytes().starts_with(b"-") { "." } else { "" };
            arguments.push(escape_path(&Path::new(directory).join(path)));
        }
    }
    if arguments.is_empty() && test_command.contains(TESTS_PLACEHOLDER) {
        return Ok(None);
    }
    let command = test_command.replace(TESTS_PLACEHOLDER, &arguments.join(" "));
    Ok(Some(format!(
        "# The commit's tests replace those in the working copy.\nset -e\n{removals}\
        cp -R \"$(dirname \"$0\")/{FILES_DIRECTORY}/.\" .\n{links}set +e\n\n{command}\n"
    )))
}

/// Returns `path` as one word for bash. Each special byte becomes a hexadecimal escape, so that the
/// script stays UTF-8, and so that a name is no code even if the user has put `{tests}` in quotes.
fn escape_path(path: &Path) -> String {
    if Some(quote_path(path).as_str()) == path.to_str() {
        return quote_path(path);
    }
    let escape_byte = |&byte: &u8| match byte {
        b'.' | b'/' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).to_string()
        }
        _ => format!("\\x{byte:02x}"),
    };
    format!("$'{}'", path.as_os_str().as_bytes().iter().map(escape_byte).collect::<String>())
}
