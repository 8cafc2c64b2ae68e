//! Finds the first-parent commits that change both tests and other files.

use super::arguments::CommitArguments;
use super::outcome::Rejection;
use super::repository::{Repository, SUBMODULE_MODE};
use crate::process::run_program_with_input;
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The usual names of tests. `workspace::test_paths` is too broad for this: it also matches
/// configuration and modules such as `src/testing.py`, which belong to the solution.
const TEST_GLOBS: &str = "**/test/** **/tests/** **/spec/** **/__tests__/** **/testdata/** \
    **/__snapshots__/** t/** testing/** **/test.* **/tests.* **/test_* **/test-* **/*_test.* \
    **/*_tests.* **/*-test.* **/*.test.* **/*_spec.* **/*.spec.* **/*Test.* **/*Tests.* **/conftest.py";
/// What those would match by accident, such as `.github/workflows/tests.yml`.
const NON_TEST_GLOBS: &str = ".*/** doc/** docs/**";
/// Files among the tests that a test runner does not take as arguments.
const DATA_GLOBS: &str = "**/fixtures/** **/__fixtures__/** **/testdata/** **/.* **/*.json \
    **/*.yaml **/*.yml **/*.toml **/*.ini **/*.xml **/*.csv **/*.txt **/*.md **/*.rst **/*.html \
    **/*.snap **/*.golden **/*.lock";
const ABSENT_MODE: &str = "000000";
/// Commits are compared in batches of this size, which bounds git's output in memory.
const BATCH_SIZE: usize = 2000;

/// A path, with its mode and its object after the commit.
pub struct Change {
    pub path: PathBuf,
    mode: String,
    object: String,
}

impl Change {
    pub fn is_deletion(&self) -> bool {
        self.mode == ABSENT_MODE
    }

    /// Returns the entry for `git update-index -z --index-info`.
    pub fn encode_entry(&self) -> Vec<u8> {
        let prefix = format!("{} {}\t", self.mode, self.object);
        [prefix.as_bytes(), self.path.as_os_str().as_bytes(), b"\0"].concat()
    }
}

#[derive(Clone)]
pub struct Commit {
    pub hash: String,
    pub parent_hash: String,
    /// The committer's date and the abbreviated hash, so that `--filter` can select by date.
    pub task_id: String,
}

pub struct Candidate {
    pub commit: Commit,
    pub test_changes: Vec<Change>,
    pub solution_changes: Vec<Change>,
    /// The paths of `test_changes` that match `--run-path`.
    pub run_paths: Vec<PathBuf>,
}

/// Returns the candidates, newest first, and passes the reason for each other commit to `on_rejection`.
pub fn find_candidates(
    repository: &Repository,
    arguments: &CommitArguments,
    mut on_rejection: impl FnMut(Rejection),
) -> Result<Vec<Candidate>> {
    let mut test_pathspecs = arguments.test_pathspecs.clone();
    if test_pathspecs.is_empty() {
        test_pathspecs = build_pathspecs("glob", TEST_GLOBS);
        test_pathspecs.extend(build_pathspecs("glob,exclude", NON_TEST_GLOBS));
    }
    let mut run_pathspecs = arguments.run_pathspecs.clone();
    if run_pathspecs.is_empty() {
        run_pathspecs = build_pathspecs("glob,exclude", DATA_GLOBS);
    }
    let mut candidates = Vec::new();
    for batch in list_commits(repository, arguments, &mut on_rejection)?.chunks(BATCH_SIZE) {
        let all_changes = list_changes(repository, batch, &[])?;
        let test_changes =
            list_changes(repository, batch, &test_pathspecs).context("--test-path is invalid")?;
        let run_changes =
            list_changes(repository, batch, &run_pathspecs).context("--run-path is invalid")?;
        let changes = all_changes.into_iter().zip(test_changes).zip(run_changes);
        for (commit, ((all_changes, test_changes), run_changes)) in batch.iter().zip(changes) {
            match build_candidate(commit, all_changes, test_changes, run_changes) {
                Ok(candidate) => candidates.push(candidate),
                Err(rejection) => on_rejection(rejection),
            }
        }
    }
    Ok(candidates)
}

fn build_pathspecs(magic: &str, globs: &str) -> Vec<String> {
    globs.split_whitespace().map(|glob| format!(":({magic}){glob}")).collect()
}

fn build_candidate(
    commit: &Commit,
    mut solution_changes: Vec<Change>,
    test_changes: Vec<Change>,
    run_changes: Vec<Change>,
) -> Result<Candidate, Rejection> {
    if test_changes.iter().all(Change::is_deletion) {
        return Err(Rejection::NoTestChange);
    }
    let test_paths: HashSet<&Path> = test_changes.iter().map(|it| it.path.as_path()).collect();
    solution_changes.retain(|change| !test_paths.contains(change.path.as_path()));
    if solution_changes.is_empty() {
        return Err(Rejection::OnlyTestChanges);
    }
    let run_paths = run_changes
        .into_iter()
        .filter(|change| !change.is_deletion() && test_paths.contains(change.path.as_path()))
        .map(|change| change.path)
        .collect();
    Ok(Candidate { commit: commit.clone(), test_changes, solution_changes, run_paths })
}

fn list_commits(
    repository: &Repository,
    arguments: &CommitArguments,
    on_rejection: &mut impl FnMut(Rejection),
) -> Result<Vec<Commit>> {
    let range = &arguments.range;
    // Git reads the count as a C int.
    let max_count = arguments.max_commit_count.unwrap_or(usize::MAX).min(i32::MAX as usize);
    let flags =
        ["--first-parent", "--max-count", &max_count.to_string(), "--end-of-options", range];
    let listing = repository.list_commits("%cs %H %P", &flags);
    let listing = listing.with_context(|| format!("cannot list the commits of {range:?}"))?;
    ensure!(!listing.is_empty(), "--range {range:?} holds no commit");
    let mut commits = Vec::new();
    for line in listing.lines() {
        match line.trim_end().split(' ').collect::<Vec<_>>()[..] {
            [date, hash, parent_hash, ..] => commits.push(Commit {
                hash: hash.into(),
                parent_hash: parent_hash.into(),
                task_id: format!("{date}-{hash:.12}"),
            }),
            _ => on_rejection(Rejection::NoParent),
        }
    }
    Ok(commits)
}

/// Returns, for each of `commits`, its changes that match `pathspecs`. A rename is a deletion and
/// an addition. Submodules are left out, since no patch can move one.
fn list_changes(
    repository: &Repository,
    commits: &[Commit],
    pathspecs: &[String],
) -> Result<Vec<Vec<Change>>> {
    let input: String =
        commits.iter().map(|it| format!("{} {}\n", it.hash, it.parent_hash)).collect();
    let mut command =
        repository.build_command(&["diff-tree", "--stdin", "--always", "-r", "-z", "--"]);
    let input = repository.create_input(input.as_bytes())?;
    let output = run_program_with_input(command.args(pathspecs), input)?;
    let mut changes_by_commit: Vec<Vec<Change>> = Vec::new();
    // Each commit's hash precedes its changes, which are pairs of a description and a path.
    let mut fields = output.trim_suffix(b"\0").split(|&byte| byte == 0);
    while let Some(field) = fields.next() {
        let Some(description) = str::from_utf8(field)?.strip_prefix(':') else {
            changes_by_commit.push(Vec::new());
            continue;
        };
        let words: Vec<&str> = description.split(' ').collect();
        let (&[old_mode, mode, _, object, _], Some(path), Some(changes)) =
            (&words[..], fields.next(), changes_by_commit.last_mut())
        else {
            bail!("git diff-tree printed an unexpected entry: {description:?}");
        };
        if old_mode != SUBMODULE_MODE && mode != SUBMODULE_MODE {
            let path = OsStr::from_bytes(path).into();
            changes.push(Change { path, mode: mode.into(), object: object.into() });
        }
    }
    ensure!(changes_by_commit.len() == commits.len(), "git diff-tree skipped a commit");
    Ok(changes_by_commit)
}
