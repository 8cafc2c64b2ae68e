//! Finds the names that a commit's tests use and that only its solution introduces. No model could
//! guess them. The search is lexical, so that it works for any language.

use super::source_text::{
    Word, iter_code_lines, iter_words, iter_words_in_context, read_source_text,
};
use crate::store::files::list_directory;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Files with these extensions are prose, which neither defines nor uses a name.
const PROSE_EXTENSIONS: &[&str] = &["md", "rst", "txt", "adoc", "pod"];

/// Each name, with the solution's files that have it.
pub type Interface = BTreeMap<String, BTreeSet<PathBuf>>;

/// The first two directories hold the new versions of the changed files, and the last one the
/// whole tree before the commit.
pub fn find_interface(
    solution_directory: &Path,
    tests_directory: &Path,
    starting_tree: &Path,
) -> Result<Interface> {
    let mut solution_names = Interface::new();
    visit_source_files(solution_directory, Path::new(""), &mut |path, text| {
        // A test may import a new module, whose name is only in its path.
        let module_path = path.with_extension("").to_string_lossy().into_owned();
        let code_names = iter_words_in_context(text).filter(Word::is_code).map(|word| word.text);
        for name in code_names.chain(iter_words(&module_path)) {
            solution_names.entry(name.into()).or_default().insert(path.into());
        }
    })?;
    let mut interface = Interface::new();
    visit_source_files(tests_directory, Path::new(""), &mut |_, text| {
        let names = list_external_names(text).into_iter();
        interface.extend(names.filter_map(|name| solution_names.remove_entry(name)));
    })?;
    if !interface.is_empty() {
        visit_source_files(starting_tree, Path::new(""), &mut |path, text| {
            remove_existing_names(&mut interface, path, text);
        })?;
    }
    Ok(interface)
}

/// Removes the names that a file of the starting tree has. What a file defines for its own use, such
/// as a test's helper, counts only if the solution has that name in the same file.
fn remove_existing_names(interface: &mut Interface, path: &Path, text: &str) {
    for word in iter_words(&path.to_string_lossy()) {
        interface.remove(word);
    }
    let mut words = iter_code_lines(text).flat_map(iter_words).collect::<Vec<_>>();
    words.retain(|word| interface.contains_key(*word));
    if words.is_empty() {
        return;
    }
    let external_names = list_external_names(text);
    for word in words {
        if external_names.contains(word)
            || interface.get(word).is_some_and(|paths| paths.contains(path))
        {
            interface.remove(word);
        }
    }
}

/// Passes the relative path and the text of each file under `root/directory` to `visit`.
fn visit_source_files(
    root: &Path,
    directory: &Path,
    visit: &mut impl FnMut(&Path, &str),
) -> Result<()> {
    for path in list_directory(&root.join(directory))? {
        let relative_path = path.strip_prefix(root)?;
        let extension = path.extension().unwrap_or_default();
        if path.symlink_metadata()?.is_dir() {
            visit_source_files(root, relative_path, visit)?;
        } else if PROSE_EXTENSIONS.iter().all(|prose_extension| extension != *prose_extension)
            && let Some(text) = read_source_text(&path)?
        {
            visit(relative_path, &text);
        }
    }
    Ok(())
}

/// Returns the words of a file, without the names that it defines for itself.
fn list_external_names(text: &str) -> BTreeSet<&str> {
    let words: Vec<Word> = iter_words_in_context(text).collect();
    let local_names: BTreeSet<&str> =
        words.iter().filter(|word| word.is_binding()).map(|word| word.text).collect();
    let is_external = |word: &&Word| word.is_member() || !local_names.contains(word.text);
    words.iter().filter(is_external).map(|word| word.text).collect()
}
