//! Shows on a terminal how long a slow reply has taken so far.

use crate::agent::{Model, Response};
use crate::message::Message;
use anyhow::Result;
use std::io::{Write, stderr};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const UPDATE_INTERVAL: Duration = Duration::from_secs(1);

/// Wrap a model in this only if stderr is a terminal.
pub struct TimedModel<M>(pub M);

impl<M: Model> Model for TimedModel<M> {
    fn request_reply(&mut self, messages: &[Message], deadline: &mut Instant) -> Result<Response> {
        thread::scope(|scope| {
            // Dropping the sender stops the thread. If no thread can start, only the display is lost.
            let (_sender, receiver) = mpsc::channel();
            thread::Builder::new().spawn_scoped(scope, || print_elapsed_time(receiver)).ok();
            self.0.request_reply(messages, deadline)
        })
    }
}

/// Leaves the cursor at the start of the line, so that a notice of a retry overwrites the time.
fn print_elapsed_time(receiver: Receiver<()>) {
    let start_time = Instant::now();
    let mut line = String::new();
    while receiver.recv_timeout(UPDATE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        line = format!("{} s\r", start_time.elapsed().as_secs());
        stderr().write_all(line.as_bytes()).ok();
    }
    stderr().write_all(line.replace(|character| character != '\r', " ").as_bytes()).ok();
}
