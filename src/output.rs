//! A command's output in bounded memory, its truncation for the model, and the submit marker.

use crate::message::{ExitStatus, ToolResult};

/// A command submits if it exits with 0 and this is the first line of its output that is not blank.
pub const SUBMIT_MARKER: &str = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
const MAX_SUBMISSION_BYTES: usize = 16 << 20;
/// Retained at each end. It is more than the model sees, so that a secret which straddles the
/// truncation point can still be masked (by `harness/secrets.rs`).
const RETAINED_BYTES: usize = 1 << 16;

#[derive(Default)]
pub struct Output {
    /// Stdout and stderr together. If they are long, only their head and their tail.
    pub bytes: Vec<u8>,
    pub dropped_byte_count: usize,
    /// How much longer than `RETAINED_BYTES` the head may be. The bench sets it to read a patch.
    pub extra_head_bytes: usize,
    pub status: ExitStatus,
}

impl Output {
    pub fn push_bytes(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(chunk);
        let mut head_length = RETAINED_BYTES + self.extra_head_bytes;
        if self.strip_submit_marker().is_some() {
            head_length += MAX_SUBMISSION_BYTES;
        }
        // The tail may grow to twice its size first, so that it is not moved at every chunk.
        if self.bytes.len() > head_length + 2 * RETAINED_BYTES {
            let middle = head_length..self.bytes.len() - RETAINED_BYTES;
            self.dropped_byte_count += middle.len();
            self.bytes.drain(middle);
        }
    }

    pub fn is_success(&self) -> bool {
        self.status == ExitStatus::Exited(0)
    }

    /// Returns the bytes after the first line, if that line is the submit marker.
    pub fn strip_submit_marker(&self) -> Option<&[u8]> {
        let rest = self.bytes.trim_ascii_start().strip_prefix(SUBMIT_MARKER.as_bytes())?;
        // The first part is the rest of the marker's line, and the second is the submission.
        let mut parts = rest.splitn(2, |&byte| byte == b'\n');
        let is_whole_line = parts.next()?.trim_ascii().is_empty();
        is_whole_line.then(|| parts.next().unwrap_or_default())
    }

    /// Returns the first and the last `max_bytes / 2` bytes as text.
    pub fn truncate_text(&self, max_bytes: usize) -> String {
        if self.bytes.len() <= max_bytes {
            return String::from_utf8_lossy(&self.bytes).into_owned();
        }
        let middle = max_bytes / 2..self.bytes.len() - max_bytes / 2;
        let head = String::from_utf8_lossy(&self.bytes[..middle.start]);
        let tail = String::from_utf8_lossy(&self.bytes[middle.end..]);
        let omitted_count = middle.len() + self.dropped_byte_count;
        format!("{head}\n[... {omitted_count} bytes left out ...]\n{tail}")
    }

    /// Returns one line on how the command ended, followed by the truncated output.
    pub fn format_result(&self, max_bytes: usize) -> String {
        let heading = match self.status {
            ExitStatus::Exited(code) => format!("Exit code {code}"),
            ExitStatus::TimedOut(limit) => format!("Timed out after {limit:.0?} and was killed."),
            ExitStatus::Killed => "The shell was killed.".into(),
        };
        [heading, self.truncate_text(max_bytes)].join("\n")
    }

    /// Describes this output in `result`. A submission is taken whole or refused, never truncated.
    pub fn fill_result(&self, result: &mut ToolResult, max_bytes: usize) {
        result.text = self.format_result(max_bytes);
        result.status = Some(self.status);
        if self.is_success()
            && let Some(bytes) = self.strip_submit_marker()
        {
            match str::from_utf8(bytes) {
                Ok(text) if text.len() <= MAX_SUBMISSION_BYTES => {
                    result.submission = Some(text.into());
                }
                _ => result.text = "Not submitted: it must be UTF-8 of at most 16 MiB.\n".into(),
            }
        }
    }
}

/// Returns the index of the first occurrence of `needle`, which must not be empty.
pub fn find_bytes(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    // Comparing the first byte alone is several times faster than comparing each whole window.
    haystack.windows(needle.len()).position(|window| window[0] == needle[0] && window == needle)
}
