//! Runs each command in a new bash process group, with a timeout.
//!
//! This is the one awkward module, for two reasons.
//!
//! - Killing a child process is not enough: behind `docker exec` the child is only a client, and
//!   an agent that was killed cannot kill anything. So commands run under `launcher.sh`, which ends
//!   the command when its stdin, the control socket, closes. We close the socket at the timeout,
//!   and the kernel closes it if we die.
//! - End-of-file does not mark the end of a command, because a background job can hold the output
//!   open for ever. So the launcher prints a sentinel before the output and another after it.

use crate::agent::Shell;
use crate::message::ExitStatus;
use crate::output::{Output, find_bytes};
use anyhow::{Context, Result, bail};
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// For bash to start, perhaps inside a container, and to read its start-up file.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
/// For the launcher to end a command that timed out.
const KILL_TIMEOUT: Duration = Duration::from_secs(3);
/// For the launcher to clean up after a command.
const READY_TIMEOUT: Duration = Duration::from_millis(50);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A trailer follows each sentinel: this one before the output, and the exit code after it.
const START_TRAILER: &str = "...";
const TRAILER_LENGTH: usize = 3;

/// Runs commands on this machine, in the current directory.
pub struct LocalShell;

impl Shell for LocalShell {
    fn run_command(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        let mut bash = Command::new("bash");
        // The flags keep start-up files out of the launcher. In the agent's own process group,
        // Ctrl-C would kill the launcher before it could end the command.
        bash.args(["--norc", "-p"]).process_group(0);
        let mut launcher = Launcher::spawn_process(bash, "")?;
        launcher.start_command(command, "")?;
        Ok(launcher.collect_output(Output::default(), timeout))
    }
}

/// A running `launcher.sh`.
pub struct Launcher {
    child: Child,
    /// The launcher's stdin and stdout. Unlike a pipe, a socket has timeouts.
    pub socket: UnixStream,
    sentinel: String,
    /// Bytes that were read but not yet passed on, because a sentinel may begin among them.
    pending: Vec<u8>,
}

impl Launcher {
    /// `bash` is any command that ends in a bash reading stdin, such as `docker exec -i ID bash`.
    /// `preamble` is shell code that it runs first, such as exports.
    pub fn spawn_process(mut bash: Command, preamble: &str) -> Result<Self> {
        let (mut socket, peer) = UnixStream::pair()?;
        socket.set_write_timeout(Some(STARTUP_TIMEOUT))?;
        let peer = OwnedFd::from(peer);
        bash.stdin(peer.try_clone()?).stdout(peer.try_clone()?).stderr(peer);
        let child =
            bash.spawn().with_context(|| format!("cannot start {:?}", bash.get_program()))?;
        // The sentinel is random, so that no output contains it. The script spells its first byte
        // as the escape `\036`, so that a process listing does not contain it either.
        // (`RandomState` has a random seed, so even the hash of nothing is random.)
        let nonce = format!(":{:x}", RandomState::new().hash_one(()));
        let script = include_str!("launcher.sh").replace("SENTINEL", &format!("\\036{nonce}"));
        // Bash reads a script on stdin one byte at a time, so the comments are not sent.
        let code: Vec<&str> = script.lines().filter(|line| !line.trim().starts_with('#')).collect();
        // If bash has already exited, `start_command` reports why.
        socket.write_all(format!("{preamble}{}\n", code.join("\n")).as_bytes()).ok();
        Ok(Self { child, socket, sentinel: format!("\x1e{nonce}"), pending: Vec::new() })
    }

    /// Starts `command` with `input` on its stdin. Neither may contain a NUL byte.
    pub fn start_command(&mut self, command: &str, input: &str) -> Result<()> {
        self.send_text(command);
        self.send_text(input);
        let mut startup_output = Output::default();
        if self.read_frame(&mut startup_output, STARTUP_TIMEOUT).as_deref() != Ok(START_TRAILER) {
            bail!("commands cannot run: {}", startup_output.truncate_text(2000).trim());
        }
        Ok(())
    }

    /// Adds the started command's output and exit status to `output`.
    pub fn collect_output(&mut self, mut output: Output, timeout: Duration) -> Output {
        output.status = match self.read_frame(&mut output, timeout) {
            Ok(trailer) if let Ok(code) = trailer.parse() => ExitStatus::Exited(code),
            Err(ErrorKind::TimedOut) => {
                self.socket.shutdown(Shutdown::Write).ok();
                self.read_frame(&mut output, KILL_TIMEOUT).ok();
                ExitStatus::TimedOut(timeout)
            }
            _ => ExitStatus::Killed,
        };
        output
    }

    /// Has the launcher run `check_script`. If that succeeds, it accepts another command.
    /// `LocalShell` does not need this; it is for shells that are slow to start.
    pub fn request_reuse(&mut self, check_script: &str) -> bool {
        self.send_text(check_script);
        self.read_frame(&mut Output::default(), READY_TIMEOUT).is_ok()
    }

    /// A write fails only if the launcher has exited or hangs, and then the next read fails too.
    fn send_text(&mut self, text: &str) {
        self.socket.write_all(format!("{}\n{text}\0", text.len()).as_bytes()).ok();
    }

    /// Reads into `output` up to the next sentinel, and returns the trailer that follows it.
    fn read_frame(&mut self, output: &mut Output, timeout: Duration) -> Result<String, ErrorKind> {
        let mut chunk = [0; 1 << 16];
        let mut remaining = timeout;
        let error_kind = loop {
            let start_time = Instant::now();
            if let Some(trailer) = self.drain_pending(output) {
                return Ok(trailer);
            }
            if remaining.is_zero() {
                break ErrorKind::TimedOut;
            }
            self.socket.set_read_timeout(Some(remaining.min(POLL_INTERVAL))).ok();
            match self.socket.read(&mut chunk).map_err(|error| error.kind()) {
                Ok(size) if size > 0 => self.pending.extend_from_slice(&chunk[..size]),
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => break ErrorKind::UnexpectedEof,
            }
            // A much longer wait means that we were suspended (Ctrl-Z), which is not charged.
            remaining = remaining.saturating_sub(start_time.elapsed().min(2 * POLL_INTERVAL));
        };
        output.push_bytes(&std::mem::take(&mut self.pending));
        Err(error_kind)
    }

    /// Moves pending bytes to `output`. Returns the trailer if they include a sentinel with one.
    fn drain_pending(&mut self, output: &mut Output) -> Option<String> {
        // A sentinel counts only once its trailer has arrived too.
        let search_length = self.pending.len().saturating_sub(TRAILER_LENGTH);
        let sentinel_index = find_bytes(&self.pending[..search_length], self.sentinel.as_bytes());
        // If there is none, the last bytes are held back, since they may be the start of one.
        let safe_length = search_length.saturating_sub(self.sentinel.len());
        let output_length = sentinel_index.unwrap_or(safe_length);
        output.push_bytes(self.pending.drain(..output_length).as_slice());
        let frame_length = self.sentinel.len() + TRAILER_LENGTH;
        let frame = sentinel_index.map(|_| self.pending.drain(..frame_length))?;
        Some(frame.skip(self.sentinel.len()).map(char::from).collect())
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.socket.shutdown(Shutdown::Write).ok();
        self.read_frame(&mut Output::default(), READY_TIMEOUT).ok();
        // Otherwise it would stay for as long as a background job runs.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
