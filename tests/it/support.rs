//! What every test needs: a temporary folder, the binary in a clean environment, and what a run left behind.

use serde_json::{Value, json};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const BASHLOOP: &str = env!("CARGO_BIN_EXE_bashloop");
pub const MARKER: &str = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
pub const SUBMIT: &str = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
/// Tells "returned" from "hung" on a busy machine. It measures no speed.
const PATIENCE: Duration = Duration::from_secs(180);

pub fn generate_id() -> u64 {
    RandomState::new().hash_one(())
}

/// Quotes `argument` as one word for the shell.
pub fn quote(argument: &str) -> String {
    format!("'{}'", argument.replace('\'', r"'\''"))
}

/// A directory that is removed when this value is dropped.
struct TempDirectory(PathBuf);

impl TempDirectory {
    fn new() -> Self {
        let path = std::env::temp_dir().join(format!("test-{:016x}", generate_id()));
        fs::create_dir(&path).unwrap();
        Self(path.canonicalize().unwrap())
    }
}

impl Drop for TempDirectory {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

/// A temporary folder that holds `work/`, where programs start, and `home/`, `state/` and `tmp/`.
pub struct Folder(TempDirectory);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDirectory::new());
        for name in ["work", "home", "state", "tmp"] {
            fs::create_dir(folder.path(name)).unwrap();
        }
        folder
    }

    /// The absolute path of `name`, such as `work/out`.
    pub fn path(&self, name: &str) -> String {
        self.0.0.join(name).to_str().unwrap().into()
    }

    /// Writes a file, with the folders above it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a bash program and returns its path. A child process makes the copy that is run: a file
    /// that another thread's fork still holds open for writing cannot be executed.
    pub fn program(&self, name: &str, body: &str) -> String {
        let source =
            self.write(&format!("{name}.source"), format!("#!/usr/bin/env bash\n{body}\n"));
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        assert!(Command::new("cp").args([&source, &self.path(name)]).status().unwrap().success());
        fs::remove_file(source).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn has(&self, name: &str) -> bool {
        Path::new(&self.path(name)).exists()
    }

    /// Any program, in `work/`, with no stdin and no variable of the caller's but `PATH`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        for (variable, name) in [("HOME", "home"), ("XDG_STATE_HOME", "state"), ("TMPDIR", "tmp")] {
            command.env(variable, self.path(name));
        }
        command.current_dir(self.path("work")).stdin(Stdio::null());
        command
    }

    /// The agent, with no flags.
    pub fn bashloop(&self) -> Command {
        self.command(BASHLOOP)
    }

    /// Writes a scripted record, one command a reply, and returns the value for `-m`.
    pub fn script(&self, commands: &[&str]) -> String {
        let reply = |(step, command)| json!({"type": "reply", "calls": [{"id": format!("call{step}"), "command": command}]});
        let mut lines = format!("{}\n", json!({"type": "start", "format": 1}));
        lines.extend(commands.iter().enumerate().map(|step| format!("{}\n", reply(step))));
        let name = format!("script-{:x}.jsonl", generate_id());
        format!("replay/{}", self.write(&name, lines))
    }

    /// The agent, set to run `commands` unasked and print its result as JSON.
    pub fn replay(&self, commands: &[&str]) -> Command {
        let mut agent = self.bashloop();
        agent.args(["-m", &self.script(commands), "-t", "Do the task.", "-y", "--json"]);
        agent
    }
}

/// A process that is killed if the test ends first. Its output goes to files, so it never blocks.
pub struct Running {
    pub child: Child,
    output: TempDirectory,
}

pub fn start(command: &mut Command) -> Running {
    let output = TempDirectory::new();
    let file = |name| File::create(output.0.join(name)).unwrap();
    let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
    Running { child, output }
}

pub fn run(command: &mut Command) -> Run {
    start(command).finish()
}

impl Running {
    /// What the process has printed so far on `"stdout"` or `"stderr"`.
    pub fn printed(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.0.join(stream)).unwrap()).into()
    }

    pub fn finish(mut self) -> Run {
        wait_until("the process ends", || self.child.try_wait().unwrap().is_some());
        let (stdout, stderr) = (self.printed("stdout"), self.printed("stderr"));
        let result: Value = serde_json::from_str(&stdout).unwrap_or_default();
        let entries = result["record"].as_str().map(entries).unwrap_or_default();
        Run { code: self.child.wait().unwrap().code(), stdout, stderr, result, entries }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

pub struct Run {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// What `--json` printed, or null.
    pub result: Value,
    /// The record that `result` names.
    pub entries: Vec<Value>,
}

impl Run {
    /// Checks the ending that `--json` reports, and the exit code that goes with it.
    #[track_caller]
    pub fn ended(self, status: &str) -> Self {
        let code = match status {
            "Submitted" => 0,
            "Error" => 1,
            "VerificationFailed" => 4,
            _ => 3,
        };
        let ending = (self.result["exit_status"].as_str(), self.code);
        assert_eq!(ending, (Some(status), Some(code)), "{:.5000}", self.stderr);
        self
    }

    /// The record's entries of one type.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.entries.iter().filter(|entry| entry["type"] == kind).collect()
    }

    /// What the model was told of call `index`, counted from 0.
    #[track_caller]
    pub fn told(&self, index: usize) -> &str {
        self.all("result")[index]["text"].as_str().unwrap()
    }

    /// The same without its first line, which says how the command ended.
    #[track_caller]
    pub fn output(&self, index: usize) -> &str {
        self.told(index).split_once('\n').map_or("", |(_, output)| output)
    }
}

/// The entries of a record, each line of which must be whole.
pub fn entries(path: &str) -> Vec<Value> {
    let record = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let lines = record.lines().filter(|line| !line.is_empty());
    lines.map(|line| serde_json::from_str(line).expect("a torn line in the record")).collect()
}

#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text:.5000}");
}

#[track_caller]
pub fn assert_lacks(text: &str, words: &str) {
    assert!(!text.contains(words), "{words:?} in:\n{text:.5000}");
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// SplitMix64: the same seed gives the same numbers.
pub struct Random(pub u64);

impl Random {
    /// A number from 0 to `bound - 1`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}
