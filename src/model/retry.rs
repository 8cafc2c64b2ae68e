//! One JSON request, retried for as long as waiting can help.

use super::classify::{Classification, Failure, FailureKind, classify_response};
use super::error::ModelError;
use super::http::HttpClient;
use crate::util::system::generate_random_number;
use anyhow::{Result, bail};
use serde_json::Value;
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// What the backoffs of one request may add up to.
const MAX_RETRY_DURATION: Duration = Duration::from_secs(300);
/// How often a request is repeated after failures that are costly or unlikely to pass.
const MAX_LIMITED_RETRIES: usize = 2;
/// A socket's timeout may expire slightly early.
pub const DEADLINE_MARGIN: Duration = Duration::from_millis(50);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pub enum RequestOutcome {
    Success(Value),
    ContextFull,
    /// The server could not parse the model's tool call. This holds its explanation.
    MalformedCall(String),
    /// The deadline passed while the server was working on the request.
    DeadlineExceeded,
}

/// What the clients of one batch share. With it, time lost to an outage does not count against the
/// deadline, and a server that has answered any of them is known to be at the right address.
#[derive(Clone, Default)]
pub struct BatchState {
    has_response: Arc<AtomicBool>,
}

/// Returns why a successful response holds no answer, if it holds none.
pub type FindDefect<'a> = &'a dyn Fn(&Value) -> Option<String>;

#[derive(Clone)]
pub struct RetryingClient {
    pub http: HttpClient,
    pub batch: Option<BatchState>,
    /// Whether a request that timed out may have been billed, and so gets few retries.
    pub is_billed: bool,
    request_timeout: Duration,
    /// Gets a line for the user before each backoff.
    on_retry: Rc<dyn Fn(&str)>,
    /// Until the server has been reached, a failure to connect is not retried.
    pub has_connected: bool,
}

impl RetryingClient {
    pub fn new(http: HttpClient, request_timeout: Duration, on_retry: Rc<dyn Fn(&str)>) -> Self {
        Self {
            http,
            batch: None,
            is_billed: false,
            request_timeout,
            on_retry,
            has_connected: false,
        }
    }

    pub fn request_json(
        &mut self,
        body: &[u8],
        deadline: &mut Instant,
        find_defect: FindDefect,
    ) -> Result<RequestOutcome> {
        let start_time = Instant::now();
        let mut total_backoff = Duration::ZERO;
        let mut outage_message = None;
        let mut failure_kinds = Vec::new();
        while let Some(remaining_time) = deadline.checked_duration_since(Instant::now()) {
            let outage_duration = start_time.elapsed();
            let failure = match self.attempt_request(body, remaining_time)? {
                Classification::Success(response) if let Some(defect) = find_defect(&response) => {
                    Failure::for_defect(&defect)
                }
                Classification::Success(response) => {
                    if let Some(batch) = &self.batch {
                        batch.has_response.store(true, Ordering::Relaxed);
                        *deadline += outage_duration;
                    }
                    return Ok(RequestOutcome::Success(response));
                }
                Classification::ContextFull => return Ok(RequestOutcome::ContextFull),
                Classification::MalformedCall(explanation) => {
                    return Ok(RequestOutcome::MalformedCall(explanation));
                }
                Classification::Fatal(error) => bail!(error),
                Classification::Retryable(failure) => failure,
            };
            let Failure { kind, message, retry_after } = failure;
            // This failure is no more than the run's own deadline.
            let Some(remaining_time) =
                deadline.checked_duration_since(Instant::now() + DEADLINE_MARGIN)
            else {
                break;
            };
            failure_kinds.push(kind);
            let failure_count = failure_kinds.iter().filter(|&&other| other == kind).count();
            let is_over_limit = failure_count > MAX_LIMITED_RETRIES;
            if is_over_limit && kind == FailureKind::CacheFull {
                return Ok(RequestOutcome::ContextFull);
            }
            let elapsed_time = start_time.elapsed();
            if is_over_limit && kind == FailureKind::Timeout && self.is_billed {
                let message =
                    format!("{message}\nIt timed out {failure_count} times in {elapsed_time:.0?}.");
                bail!(ModelError::TimedOut { message });
            }
            if total_backoff >= MAX_RETRY_DURATION {
                let message = format!("{message}\nIt did not recover in {elapsed_time:.0?}.");
                bail!(ModelError::RetriesExhausted { message });
            }
            let backoff = compute_backoff(total_backoff, retry_after);
            (self.on_retry)(&format!("{message}\nRetrying in {:.1} s.", backoff.as_secs_f64()));
            outage_message = Some(message);
            std::thread::sleep(backoff.min(remaining_time + DEADLINE_MARGIN));
            total_backoff += backoff;
        }
        match outage_message {
            Some(message) => bail!(ModelError::DeadlineInOutage { message }),
            None => Ok(RequestOutcome::DeadlineExceeded),
        }
    }

    fn attempt_request(&mut self, body: &[u8], max_duration: Duration) -> Result<Classification> {
        let response = self.http.send_request(body, self.request_timeout, max_duration);
        self.has_connected |= response.as_ref().err().is_none_or(is_after_connecting)
            || self.batch.as_ref().is_some_and(|batch| batch.has_response.load(Ordering::Relaxed));
        match response {
            Ok(response) => Ok(classify_response(&response, body)),
            Err(ureq::Error::BodyExceedsLimit(_)) => bail!("the reply is over the limit of 16 MiB"),
            Err(error @ ureq::Error::Timeout(_)) if is_after_connecting(&error) => {
                let message = format!("The request timed out after {:.0?}.", self.request_timeout);
                let failure = Failure { kind: FailureKind::Timeout, message, retry_after: None };
                Ok(Classification::Retryable(failure))
            }
            Err(error) if self.has_connected => {
                Ok(Classification::Retryable(Failure::for_transport_error(&error)))
            }
            Err(error) => bail!(ModelError::Unreachable {
                authority: self.http.get_authority().into(),
                cause: error.to_string(),
            }),
        }
    }
}

/// Each backoff doubles the total. Jitter keeps a batch's agents from retrying all at once.
fn compute_backoff(total_backoff: Duration, retry_after: Option<Duration>) -> Duration {
    let jitter = 0.75 + (generate_random_number() % 250) as f64 / 1e3;
    let exponential = MAX_BACKOFF.min(total_backoff + INITIAL_BACKOFF).mul_f64(jitter);
    retry_after.unwrap_or(exponential).clamp(MIN_BACKOFF, MAX_BACKOFF)
}

/// Returns whether `error` shows that a server accepted the connection.
fn is_after_connecting(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => matches!(
            error.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
        ),
        ureq::Error::Timeout(phase) => {
            !matches!(phase, ureq::Timeout::Resolve | ureq::Timeout::Connect)
        }
        other => matches!(other, ureq::Error::Protocol(_)),
    }
}
