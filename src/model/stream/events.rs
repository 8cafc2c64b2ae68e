//! Reads a stream of events, whatever its API.

use super::assembler::Assembler;
use crate::util::text::MAX_TEXT_BYTES;
use serde_json::Value;
use std::io::{self, BufRead, ErrorKind, Read};

/// Each token is an event of a few hundred bytes, so a stream is far larger than its reply.
const MAX_STREAM_BYTES: usize = 8 * MAX_TEXT_BYTES;

#[derive(Clone, Copy)]
pub enum Framing {
    ServerSentEvents,
    /// Ollama's: each line is an event.
    JsonLines,
}

/// Reads up to the terminal event, and returns the assembled response. A stream that ends earlier
/// is an error, so no part of a reply is ever decoded.
pub fn read_stream(reader: impl BufRead, framing: Framing) -> Result<Value, ureq::Error> {
    let mut reader = reader.take(MAX_STREAM_BYTES as u64);
    let mut assembler = Assembler::default();
    let mut data = String::new();
    let mut is_error = false;
    loop {
        let mut bytes = Vec::new();
        let is_end =
            reader.by_ref().take(MAX_TEXT_BYTES as u64).read_until(b'\n', &mut bytes)? == 0;
        if reader.limit() == 0 || data.len() + bytes.len() >= MAX_TEXT_BYTES {
            return Err(ureq::Error::BodyExceedsLimit(MAX_TEXT_BYTES as u64));
        }
        let text = String::from_utf8_lossy_owned(bytes);
        // A line ends with LF, CRLF or CR.
        for line in text.trim_prefix('\u{feff}').trim_suffix('\n').trim_suffix('\r').split('\r') {
            let ends_event = match framing {
                Framing::ServerSentEvents => {
                    // The data repeats an event's name, except in llama.cpp's errors.
                    is_error |=
                        line.strip_prefix("event:").is_some_and(|name| name.trim() == "error");
                    if let Some(value) = line.strip_prefix("data:") {
                        data += value;
                        data.push('\n');
                    }
                    line.is_empty()
                }
                Framing::JsonLines => {
                    data += line;
                    true
                }
            };
            if ends_event
                && let Some(response) =
                    assembler.add_event(std::mem::take(&mut data).trim(), is_error)?
            {
                return Ok(response);
            }
        }
        if is_end {
            let cause = "the stream ended before its terminal event";
            return Err(io::Error::new(ErrorKind::UnexpectedEof, cause).into());
        }
    }
}
