//! The text of `problem.md`: a description, the interface to provide, and how to run the tests.

use super::candidates::Commit;
use super::interface::Interface;
use super::repository::Repository;
use super::test_script::TESTS_PLACEHOLDER;
use crate::process::{run_program, run_program_with_input};
use anyhow::{Context, Result, ensure};
use bashloop::util::text::normalize_text;
use regex_lite::Regex;
use std::process::Command;
use std::sync::LazyLock;

/// A description with fewer words is reported as too short to act on.
pub const MIN_WORD_COUNT: usize = 15;
/// A merge's description takes the messages of at most this many commits.
const MAX_MESSAGE_COUNT: &str = "50";
/// The start of the generated part of a problem, which counts for no words.
const TESTS_HEADING: &str = "## Hidden tests\n";
/// Scripts from here on, such as Chinese, put no space between words.
const FIRST_IDEOGRAPH: char = '\u{2e80}';

/// What says nothing about the change: merge subjects, trailers and a pull request's number.
static NOISE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let merge_subject = "^Merge (pull request #|branch '|remote-tracking branch '|tag ').*";
    let trailer = r"^(?i:[a-z-]+-by|change-id): .*|^\(cherry picked from commit .*";
    Regex::new(&format!(r"(?m)({merge_subject}|{trailer})\n?| \(#\d+\)$"))
        .expect("the pattern is valid")
});

/// Returns the commit's message. For a merge, those of the merged commits follow, oldest first.
pub fn read_message(repository: &Repository, commit: &Commit) -> Result<String> {
    let range = format!("{}..{}", commit.parent_hash, commit.hash);
    let flags = ["--topo-order", "--max-count", MAX_MESSAGE_COUNT, &range];
    let listing = repository.list_commits("%x00%B", &flags)?;
    let mut raw_messages = listing.trim_prefix('\0').split('\0');
    let mut messages: Vec<String> = Vec::new();
    for raw_message in raw_messages.next().into_iter().chain(raw_messages.rev()) {
        let message =
            NOISE_PATTERN.replace_all(&normalize_text(raw_message), "").trim().to_string();
        // A merge's title usually repeats the subject of a merged commit.
        messages.retain(|earlier_message| !starts_with_lines(&message, earlier_message));
        let is_repeated = messages.iter().any(|it| starts_with_lines(it, &message));
        if !message.is_empty() && !is_repeated {
            messages.push(message);
        }
    }
    Ok(messages.join("\n\n"))
}

fn starts_with_lines(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('\n'))
}

/// Returns what `--describe` prints. It gets the user's whole environment, API keys included.
pub fn run_describe_command(
    command: &str,
    repository: &Repository,
    commit: &Commit,
    message: &str,
) -> Result<String> {
    let diff_arguments = ["diff-tree", "--patch", "-M", &commit.parent_hash, &commit.hash];
    let diff = run_program(&mut repository.build_command(&diff_arguments))?;
    let input = repository.create_input(format!("{message}\n\n{diff}").as_bytes())?;
    let output = run_program_with_input(Command::new("bash").args(["-c", command]), input)?;
    let output = String::from_utf8(output);
    let description = normalize_text(&output.context("its output is not UTF-8")?);
    ensure!(!description.trim().is_empty(), "it printed nothing");
    Ok(description)
}

pub fn format_problem(description: &str, interface: &Interface, test_command: &str) -> String {
    let mut problem = format!(
        "{description}\n\n{TESTS_HEADING}\nMake this change in the repository. Hidden tests will decide \
        whether it is right. They replace your versions of the same files, and run with this command"
    );
    if test_command.contains(TESTS_PLACEHOLDER) {
        problem += &format!(", where `{TESTS_PLACEHOLDER}` stands for the test files");
    }
    problem += &format!(":\n\n    {}\n", test_command.replace('\n', "\n    "));
    if !interface.is_empty() {
        problem += "\n## Interface\n\nThe hidden tests use these names, which the code does not \
            have yet. Provide them, spelled exactly so:\n\n";
    }
    for (name, paths) in interface {
        let paths: Vec<String> = paths.iter().map(|path| format!("`{}`", path.display())).collect();
        problem += &format!("- `{name}`, in {}\n", paths.join(", "));
    }
    problem.trim_start().into()
}

pub fn is_problem_short(problem: &str) -> bool {
    let description = problem.rsplit_once(TESTS_HEADING).map_or(problem, |(text, _)| text);
    let count_words = |word: &str| word.chars().filter(|&it| it >= FIRST_IDEOGRAPH).count().max(1);
    description.split_whitespace().map(count_words).sum::<usize>() < MIN_WORD_COUNT
}
