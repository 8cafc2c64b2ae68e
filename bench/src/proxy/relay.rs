//! Relays one request to the model's server, and its response to the agent.

use super::connection::{CONNECTION_HEADERS, ProxyError, encode_chunk, encode_head};
use super::meter::Meter;
use super::policy::ModelRequest;
use super::upstream::{Route, Upstream};
use bashloop::harness::secrets::Secrets;
use bashloop::model::classify::{Classification, Failure, classify_response};
use bashloop::model::endpoint::CREDENTIAL_HEADERS;
use bashloop::model::http::{HttpClient, drain_body, read_response};
use bashloop::model::retry::DEADLINE_MARGIN;
use bashloop::util::json::get_array;
use serde_json::Value;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;
use ureq::http::{Request, StatusCode};

pub struct Relay<'a> {
    pub upstream: &'a Upstream,
    pub meter: &'a Meter<'a>,
    pub secrets: &'a Secrets,
    /// When the trial's time runs out.
    pub deadline: Instant,
}

impl Relay<'_> {
    /// Returns whether the connection can take another request.
    pub fn relay_request(
        &self,
        head: &Request<()>,
        request: &ModelRequest,
        route: &Route,
        client: &TcpStream,
    ) -> Result<bool, ProxyError> {
        let http = build_http_client(head, route, &self.upstream.settings.headers)?;
        let body = serde_json::to_vec(&request.body).map_err(ProxyError::for_bad_request)?;
        let active_request = self.meter.begin_request(request, route)?;
        let timeout = self.upstream.settings.request_timeout;
        let read_deadline = Instant::now() + timeout;
        let remaining_time = self.deadline.saturating_duration_since(Instant::now());
        let (parts, response_body) = match http.start_request(&body, timeout, remaining_time) {
            Ok(response) => response.into_parts(),
            Err(error) => {
                self.meter.end_request(active_request, self.classify_failure(&error));
                let cause = format!("the model's server did not answer: {error}");
                return Err(ProxyError::new(
                    StatusCode::BAD_GATEWAY,
                    self.secrets.mask_text(&cause),
                ));
            }
        };
        let mut response_head = encode_head(parts.status, &parts.headers);
        self.secrets.mask_bytes(&mut response_head);
        let mut reader = BufReader::new(ForwardingReader {
            source: response_body.into_reader(),
            client: Some(client),
            secrets: self.secrets,
            head: response_head,
            pending: Vec::new(),
            hides_usage: request.has_added_usage,
        });
        let response = read_response(parts, &mut reader, read_deadline);
        let outcome = match &response {
            Ok(response) => Some(classify_response(response, &body)),
            Err(error) => self.classify_failure(error),
        };
        self.meter.end_request(active_request, outcome);
        let mut reader = reader.into_inner();
        // A body that lacks its last chunk tells the agent that the server broke off.
        reader.forward_rest(response.is_ok());
        let Ok(response) = response else { return Ok(false) };
        drain_body(reader.source, &response);
        Ok(reader.client.is_some())
    }

    fn classify_failure(&self, error: &ureq::Error) -> Option<Classification> {
        let failure = Failure::for_transport_error(error);
        (!is_past_deadline(self.deadline)).then_some(Classification::Retryable(failure))
    }
}

pub fn is_past_deadline(deadline: Instant) -> bool {
    Instant::now() + DEADLINE_MARGIN >= deadline
}

/// Returns a client with the agent's query and headers, but with the real key and `user_headers`.
fn build_http_client(
    head: &Request<()>,
    route: &Route,
    user_headers: &[(String, String)],
) -> Result<HttpClient, ProxyError> {
    let mut http = route.endpoint.http.clone();
    let is_forwarded = |name: &str| {
        head.headers().contains_key(name)
            && !CONNECTION_HEADERS.contains(&name)
            && !CREDENTIAL_HEADERS.contains(&name)
            && name != "content-type"
            && user_headers.iter().all(|(user_name, _)| user_name != name)
    };
    http.headers.retain(|(name, _)| !is_forwarded(name));
    for (name, value) in head.headers().iter().filter(|(name, _)| is_forwarded(name.as_str())) {
        http.headers.push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    }
    // A server that compresses a stream may hold its events back.
    http.set_header("accept-encoding", "identity");
    if let Some(query) = head.uri().query() {
        let separator = if http.url.query().is_some() { '&' } else { '?' };
        let url = format!("{}{separator}{query}", http.url);
        http.url =
            url.parse().map_err(|_| ProxyError::for_bad_request("the query is not valid"))?;
    }
    Ok(http)
}

/// Forwards each complete line that it has read, just before it reads again. So no event waits for
/// a later one, and yet the terminal event is held until its step is in the record.
struct ForwardingReader<'a, R> {
    source: R,
    /// `None` once the agent has gone. The response was paid for, so it is still read.
    client: Option<&'a TcpStream>,
    /// An error message may quote the real key.
    secrets: &'a Secrets,
    /// The response's head, until it has been sent.
    head: Vec<u8>,
    pending: Vec<u8>,
    hides_usage: bool,
}

impl<R> ForwardingReader<'_, R> {
    /// Takes `length` pending bytes, and returns what the agent is sent for them.
    fn encode_pending(&mut self, length: usize) -> Vec<u8> {
        let mut bytes: Vec<u8> = self.pending.drain(..length).collect();
        if self.hides_usage {
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            bytes = lines.filter(|line| !is_usage_line(line)).flatten().copied().collect();
        }
        self.secrets.mask_bytes(&mut bytes);
        let mut encoded = std::mem::take(&mut self.head);
        if !bytes.is_empty() {
            encoded.extend(encode_chunk(&bytes));
        }
        encoded
    }

    fn send_bytes(&mut self, bytes: &[u8]) {
        self.client = self.client.filter(|&(mut client)| client.write_all(bytes).is_ok());
    }

    fn forward_rest(&mut self, is_complete: bool) {
        let mut encoded = self.encode_pending(self.pending.len());
        if is_complete {
            encoded.extend(encode_chunk(&[]));
        }
        self.send_bytes(&encoded);
    }
}

impl<R: Read> Read for ForwardingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Earlier reads forwarded any line that ends before their own bytes.
        let new_start = self.pending.len().saturating_sub(buffer.len());
        let line_end = self.pending[new_start..].iter().rposition(|&byte| byte == b'\n');
        let encoded = self.encode_pending(line_end.map_or(0, |index| new_start + index + 1));
        self.send_bytes(&encoded);
        let length = self.source.read(buffer)?;
        self.pending.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

/// A client that did not request this chunk may fail on its empty list of choices.
fn is_usage_line(line: &[u8]) -> bool {
    let chunk = line.strip_prefix(b"data:").and_then(|it| serde_json::from_slice(it).ok());
    chunk.is_some_and(|it: Value| it["usage"].is_object() && get_array(&it["choices"]).is_empty())
}
