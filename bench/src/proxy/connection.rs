//! HTTP/1.1 on the agent's side of the proxy.

use bashloop::model::http::get_header;
use bashloop::util::text::MAX_TEXT_BYTES;
use serde_json::json;
use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;
use ureq::http::{HeaderMap, Request, StatusCode};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADER_COUNT: usize = 128;
/// For a client to finish sending a request that has been refused.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);
/// These describe one connection or one encoding of a body, so the proxy does not pass them on.
pub const CONNECTION_HEADERS: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// An answer of the proxy's own, to a request that it does not relay.
pub struct ProxyError {
    pub status: StatusCode,
    pub message: String,
}

impl ProxyError {
    pub fn new(status: StatusCode, cause: impl std::fmt::Display) -> Self {
        Self { status, message: format!("bashloop's proxy: {cause}") }
    }

    pub fn for_bad_request(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    /// The body has the keys that the clients of all three APIs read. It ends the connection.
    pub fn send_to(&self, mut stream: &TcpStream) -> io::Result<()> {
        let kind =
            if self.status.is_client_error() { "invalid_request_error" } else { "api_error" };
        let body = json!({"type": "error", "error": {"type": kind, "message": self.message}});
        let body = body.to_string();
        let (status, length) = (self.status, body.len());
        let headers = "content-type: application/json\r\nconnection: close";
        let response =
            format!("HTTP/1.1 {status}\r\n{headers}\r\ncontent-length: {length}\r\n\r\n");
        stream.write_all((response + &body).as_bytes())?;
        // Closing a socket that has unread bytes resets it, and the client may then lose the answer.
        stream.shutdown(Shutdown::Write)?;
        stream.set_read_timeout(Some(DISCARD_TIMEOUT))?;
        io::copy(&mut stream.take(64 * MAX_TEXT_BYTES as u64), &mut io::sink()).map(drop)
    }
}

/// Returns `None` if the client has closed the connection.
pub fn read_head(reader: &mut impl BufRead) -> Result<Option<Request<()>>, ProxyError> {
    let mut reader = reader.take(MAX_HEAD_BYTES);
    let mut bytes = Vec::new();
    while reader.read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
        let mut head = httparse::Request::new(&mut headers);
        let describe = |error: &dyn std::fmt::Display| {
            ProxyError::for_bad_request(format!("the request is not valid HTTP/1.1: {error}"))
        };
        if head.parse(&bytes).map_err(|error| describe(&error))?.is_complete() {
            let mut request = Request::builder()
                .method(head.method.unwrap_or_default())
                .uri(head.path.unwrap_or_default());
            for header in head.headers {
                request = request.header(header.name, header.value);
            }
            return request.body(()).map(Some).map_err(|error| describe(&error));
        }
    }
    if reader.limit() == 0 {
        let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
        return Err(ProxyError::new(status, "the request's head is over the limit of 64 KiB"));
    }
    Ok(None)
}

pub fn read_body(
    reader: &mut impl Read,
    mut writer: impl Write,
    headers: &HeaderMap,
) -> Result<Vec<u8>, ProxyError> {
    let length = get_header(headers, "content-length").and_then(|it| it.parse::<usize>().ok());
    let Some(length) = length.filter(|_| !headers.contains_key("transfer-encoding")) else {
        return Err(ProxyError::new(
            StatusCode::LENGTH_REQUIRED,
            "a request needs a Content-Length",
        ));
    };
    if length > MAX_TEXT_BYTES {
        let cause = format!("the request's {length} bytes are over the limit of 16 MiB");
        return Err(ProxyError::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
    }
    if get_header(headers, "content-encoding").is_some_and(|encoding| encoding != "identity") {
        let cause = "a request's body cannot be compressed";
        return Err(ProxyError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
    }
    if headers.contains_key("expect") {
        writer.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").ok();
    }
    let mut body = vec![0; length];
    let describe = |_| ProxyError::for_bad_request("the body is shorter than its Content-Length");
    reader.read_exact(&mut body).map_err(describe)?;
    Ok(body)
}

/// Returns the head of a response whose body follows in chunks.
pub fn encode_head(status: StatusCode, headers: &HeaderMap) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status}\r\ntransfer-encoding: chunked\r\n").into_bytes();
    for (name, value) in headers {
        if !CONNECTION_HEADERS.contains(&name.as_str()) && name != "set-cookie" {
            head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
    }
    head.extend(b"\r\n");
    head
}

/// An empty chunk ends the body.
pub fn encode_chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}
