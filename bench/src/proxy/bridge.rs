//! Gives the bench a listening socket inside a workspace that has no network.
//!
//! A helper in the workspace binds a loopback port there, passes the socket to the bench over a Unix
//! socket, and exits. So no process in the workspace relays bytes, and the agent cannot kill one.
//! The helper is this program, which brings its own libraries, since an image may have any or none.

use crate::console::print_output;
use crate::process::run_program;
use anyhow::{Context, Result, ensure};
use bashloop::harness::temp_directory::TempDirectory;
use bashloop::util::system::generate_id;
use bashloop::util::text::quote_path;
use clap::Args;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use std::fs::{self, File};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const PROGRAM_FILE: &str = "bashloop-bench";
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(1));

/// Holds the helper and each trial's Unix socket. Workspaces mount it read-only, at the same path.
pub struct BridgeDirectory {
    directory: TempDirectory,
    /// The shell text that starts the helper.
    helper_command: String,
}

impl BridgeDirectory {
    pub fn create_with_helper() -> Result<Self> {
        let directory = TempDirectory::create_unique()?;
        let program = directory.path.join(PROGRAM_FILE);
        fs::copy("/proc/self/exe", &program).context("cannot copy the proxy's helper")?;
        let mut helper_command = quote_path(&program);
        // `ldd` fails on a static program. It prints a library as `NAME => PATH (ADDRESS)`, and
        // the dynamic loader as `PATH (ADDRESS)`.
        let listing = run_program(Command::new("ldd").arg(&program)).unwrap_or_default();
        for (entry, _address) in listing.lines().filter_map(|line| line.trim().rsplit_once(" (")) {
            let (name, source) = entry.split_once(" => ").unwrap_or((entry, entry));
            let Some(file_name) = Path::new(name).file_name() else { continue };
            let target = directory.path.join(file_name);
            if source.starts_with('/') {
                fs::copy(source, &target).with_context(|| format!("cannot copy {source}"))?;
            }
            if name.starts_with('/') {
                let [loader, libraries] = [&target, &directory.path].map(|path| quote_path(path));
                helper_command =
                    format!("{loader} --library-path {libraries} {}", quote_path(&program));
            }
        }
        Ok(Self { directory, helper_command })
    }

    pub fn get_path(&self) -> &Path {
        &self.directory.path
    }

    pub fn open_bridge(&self) -> Result<Bridge> {
        let path = self.directory.path.join(generate_id());
        let listener = with_short_path(&path, |path| UnixListener::bind(path))?;
        let helper_command = format!("{} listen {}", self.helper_command, quote_path(&path));
        Ok(Bridge { listener, path, helper_command })
    }
}

/// One trial's Unix socket.
pub struct Bridge {
    pub listener: UnixListener,
    path: PathBuf,
    /// Run in the workspace, this prints the port on which the proxy listens there.
    pub helper_command: String,
}

impl Bridge {
    /// Waits for the helper.
    pub fn receive_listener(&self) -> Result<TcpListener> {
        let (stream, _) = self.listener.accept()?;
        fs::remove_file(&self.path)?;
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(descriptor.context("the proxy's helper sent no socket")?.into())
    }
}

#[derive(Args)]
pub struct ListenArguments {
    socket_path: PathBuf,
}

/// The helper.
pub fn send_listener(arguments: &ListenArguments) -> Result<ExitCode> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let stream = with_short_path(&arguments.socket_path, |path| UnixStream::connect(path))?;
    let descriptors = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    ensure!(control.push(SendAncillaryMessage::ScmRights(&descriptors)), "no room for a socket");
    sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    print_output(&format!("{}\n", listener.local_addr()?.port()))?;
    Ok(ExitCode::SUCCESS)
}

/// A socket's address holds 107 bytes, so `open` gets `path` by way of its directory's descriptor.
fn with_short_path<T>(path: &Path, open: impl Fn(&Path) -> std::io::Result<T>) -> Result<T> {
    let (directory, name) = path.parent().zip(path.file_name()).context("it is no file's path")?;
    let directory = File::open(directory)?;
    let short_path = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name);
    open(&short_path).with_context(|| format!("cannot open the socket {path:?}"))
}
