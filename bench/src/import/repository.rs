//! Reads a git repository, and never writes to it.
//!
//! Trees and diffs are read through an empty temporary repository that borrows the source's
//! objects. So no configuration, filter, hook or attribute can change a byte or run a program.

use crate::process::{build_program_command, run_program, run_program_with_input};
use anyhow::{Context, Result, ensure};
use bashloop::harness::temp_directory::TempDirectory;
use bashloop::util::system::generate_id;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const SUBMODULE_MODE: &str = "160000";
const RAW_ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !diff\n";

pub struct Repository {
    path: PathBuf,
    /// The canonical path of the source's objects.
    pub objects_directory: PathBuf,
    /// The temporary repository.
    git_directory: TempDirectory,
}

impl Repository {
    pub fn open_at(path: &Path) -> Result<Self> {
        let query = |flags: &[&str]| {
            let output = run_program(build_source_command(path).arg("rev-parse").args(flags));
            let output = output.with_context(|| format!("cannot read the repository {path:?}"))?;
            anyhow::Ok(output.trim_suffix('\n').to_string())
        };
        ensure!(
            query(&["--show-prefix"])?.is_empty(),
            "{path:?} is a subdirectory of a repository; give the repository's root"
        );
        let repository = Self {
            path: path.into(),
            objects_directory: path.join(query(&["--git-path", "objects"])?).canonicalize()?,
            git_directory: TempDirectory::create_unique()?,
        };
        let mut init_command = repository.build_command(&["init", "-q", "--bare", "--template="]);
        run_program(init_command.arg("--object-format").arg(query(&["--show-object-format"])?))?;
        let root = &repository.git_directory.path;
        fs::create_dir(root.join("info"))?;
        fs::write(root.join("info/attributes"), RAW_ATTRIBUTES)?;
        let alternates = repository.objects_directory.as_os_str().as_bytes();
        fs::write(root.join("objects/info/alternates"), alternates)?;
        Ok(repository)
    }

    /// Returns `format` for each commit. This runs in the source, which has the branches and tags.
    pub fn list_commits(&self, format: &str, arguments: &[&str]) -> Result<String> {
        let mut command = build_source_command(&self.path);
        command.args(["rev-list", "--no-commit-header", "--encoding=UTF-8"]);
        run_program(command.arg(format!("--format={format}")).args(arguments).arg("--"))
    }

    /// Returns a git command for the temporary repository.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = build_git_command();
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.env("GIT_DIR", &self.git_directory.path).current_dir(&self.git_directory.path);
        command.args(arguments);
        command
    }

    /// Returns a stdin that holds `content`. Unlike a pipe, a file needs no thread to fill it.
    pub fn create_input(&self, content: &[u8]) -> Result<Stdio> {
        let path = self.git_directory.path.join(generate_id());
        fs::write(&path, content)?;
        let file = File::open(&path)?;
        fs::remove_file(path)?;
        Ok(file.into())
    }

    pub fn create_index(&self) -> Result<Index<'_>> {
        Ok(Index { repository: self, directory: TempDirectory::create_unique()? })
    }

    /// Writes the files of `commit` to the absolute path `target`, with those of each submodule
    /// that is checked out in the source and has the recorded commit.
    pub fn export_tree(&self, commit: &str, target: &Path) -> Result<()> {
        let index = self.create_index()?;
        index.run_git(&["read-tree", commit], b"")?;
        index.export_files(target)?;
        for entry in index.run_git(&["ls-files", "-sz"], b"")?.split(|&byte| byte == 0) {
            // An entry is `MODE OBJECT STAGE`, a tab, and the path.
            let mut fields = entry.splitn(4, |byte| b" \t".contains(byte));
            if fields.next() == Some(SUBMODULE_MODE.as_bytes())
                && let (Some(object), Some(path)) = (fields.next(), fields.nth(1))
            {
                let path = Path::new(OsStr::from_bytes(path));
                self.export_submodule(path, str::from_utf8(object)?, &target.join(path))?;
            }
        }
        Ok(())
    }

    fn export_submodule(&self, path: &Path, commit: &str, target: &Path) -> Result<()> {
        let checkout = self.path.join(path);
        if !checkout.join(".git").exists() {
            return Ok(());
        }
        let submodule = Self::open_at(&checkout)?;
        if run_program(&mut submodule.build_command(&["cat-file", "-e", commit])).is_ok() {
            submodule.export_tree(commit, target)?;
        }
        Ok(())
    }
}

/// A git index, empty at first, in which a tree is put together without writing any object.
pub struct Index<'a> {
    repository: &'a Repository,
    directory: TempDirectory,
}

impl Index<'_> {
    pub fn run_git(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.repository.build_command(arguments);
        command.env("GIT_INDEX_FILE", self.directory.path.join("index"));
        command.env("GIT_WORK_TREE", &self.directory.path).current_dir(&self.directory.path);
        run_program_with_input(&mut command, self.repository.create_input(input)?)
            .with_context(|| format!("git {} failed", arguments[0]))
    }

    /// Writes the index's files under the absolute path `target`.
    pub fn export_files(&self, target: &Path) -> Result<()> {
        fs::create_dir_all(target).with_context(|| format!("cannot create {target:?}"))?;
        let mut command = self.repository.build_command(&["checkout-index", "--all"]);
        command.env("GIT_INDEX_FILE", self.directory.path.join("index"));
        run_program(command.env("GIT_WORK_TREE", target).current_dir(target))
            .context("cannot export the files; a partial clone may lack them")?;
        Ok(())
    }
}

/// The user's configuration stays in force here, because it has `safe.directory`.
fn build_source_command(path: &Path) -> Command {
    let mut command = build_git_command();
    command.arg("-C").arg(path);
    command
}

fn build_git_command() -> Command {
    let mut command = build_program_command("git");
    // In a git hook, variables such as GIT_DIR and GIT_INDEX_FILE point at another repository.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_")) {
        command.env_remove(name);
    }
    // A partial clone would download missing objects into the source.
    command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_NO_REPLACE_OBJECTS", "1");
    command
}
