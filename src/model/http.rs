//! One HTTP exchange, with proxies and TLS.

use super::stream::events::{Framing, read_stream};
use crate::util::system::read_env_var;
use crate::util::text::MAX_TEXT_BYTES;
use anyhow::{Context, Result};
use std::io::{self, BufRead, BufReader, Read};
use std::net::IpAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use ureq::Proxy;
use ureq::http::response::Parts;
use ureq::http::{HeaderMap, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// For a body to end after its terminal event.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct HttpClient {
    agent: ureq::Agent,
    /// Its path and query may change between requests. The proxy was chosen for its host.
    pub url: Uri,
    pub headers: Vec<(String, String)>,
}

impl HttpClient {
    pub fn new(url: &str) -> Result<Self> {
        let url = url.parse::<Uri>().ok().filter(|url| url.scheme().is_some());
        let url = url.context("the base URL must look like https://HOST/PATH")?;
        // ureq's defaults would discard an error's body, send the key after a redirect, and ignore
        // the system's root certificates.
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .proxy(find_proxy(&url)?)
            .build();
        let headers = vec![("content-type".into(), "application/json".into())];
        Ok(Self { agent: config.into(), url, headers })
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.url)
    }

    /// Returns the host and the port, without any password before them.
    pub fn get_authority(&self) -> &str {
        let authority = self.url.authority().map_or("", |authority| authority.as_str());
        authority.rsplit('@').next().unwrap_or_default()
    }

    /// Replaces any header of the same name, which is in lower case.
    pub fn set_header(&mut self, name: &str, value: &str) {
        self.headers.retain(|(other_name, _)| other_name != name);
        self.headers.push((name.into(), value.into()));
    }

    /// Sends a POST, or a GET if `body` is empty. A stream is returned as the body that it
    /// assembles to. For a stream `timeout` limits each pause, and `max_duration` the whole.
    pub fn send_request(
        &self,
        body: &[u8],
        timeout: Duration,
        max_duration: Duration,
    ) -> Result<Response<Vec<u8>>, ureq::Error> {
        let deadline = Instant::now() + timeout;
        let (head, body) = self.start_request(body, timeout, max_duration)?.into_parts();
        let mut reader = BufReader::new(body.into_reader());
        let response = read_response(head, &mut reader, deadline)?;
        drain_body(reader, &response);
        Ok(response)
    }

    /// Returns once the head of the response has arrived.
    pub fn start_request(
        &self,
        body: &[u8],
        timeout: Duration,
        max_duration: Duration,
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let method = if body.is_empty() { "GET" } else { "POST" };
        let mut request = Request::builder().method(method).uri(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = self
            .agent
            .configure_request(request.body(body)?)
            .timeout_global(Some(max_duration))
            .timeout_send_body(Some(timeout))
            .timeout_per_read(Some(timeout));
        self.agent.run(request.build())
    }
}

/// Reads a stream up to its terminal event, or any other body to its end by `deadline`.
pub fn read_response(
    mut head: Parts,
    reader: &mut impl BufRead,
    deadline: Instant,
) -> Result<Response<Vec<u8>>, ureq::Error> {
    let content_type = get_header(&head.headers, "content-type").unwrap_or_default();
    // Gateways mislabel bodies in both directions, so the first byte counts too.
    let framing = match reader.fill_buf()?.first() {
        _ if !head.status.is_success() => None,
        _ if content_type.contains("ndjson") => Some(Framing::JsonLines),
        Some(b'{') => None,
        Some(b'd' | b'e' | b':') => Some(Framing::ServerSentEvents),
        _ => content_type.contains("event-stream").then_some(Framing::ServerSentEvents),
    };
    let Some(framing) = framing else {
        return Ok(Response::from_parts(head, read_body(reader, deadline)?));
    };
    let response = read_stream(reader, framing)?;
    // It was sent before the reply, and so cannot include the output.
    head.headers.remove("x-litellm-response-cost");
    let mut response = Response::from_parts(head, response.to_string().into());
    response.extensions_mut().insert(framing);
    Ok(response)
}

fn read_body(mut reader: impl BufRead, deadline: Instant) -> Result<Vec<u8>, ureq::Error> {
    let mut bytes = Vec::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        bytes.extend_from_slice(chunk);
        let chunk_length = chunk.len();
        reader.consume(chunk_length);
        if bytes.len() > MAX_TEXT_BYTES {
            return Err(ureq::Error::BodyExceedsLimit(MAX_TEXT_BYTES as u64));
        }
        if Instant::now() > deadline {
            return Err(ureq::Error::Timeout(ureq::Timeout::RecvBody));
        }
    }
    Ok(bytes)
}

/// A connection is reused only once its body was read to the end. A server may hold the body open
/// after the terminal event, so a thread does the reading.
pub fn drain_body(reader: impl Read + Send + 'static, response: &Response<Vec<u8>>) {
    // Only a stream has a framing, and any other body has been read to its end.
    if response.extensions().get::<Framing>().is_none() {
        return;
    }
    let (sender, receiver) = mpsc::channel();
    let drain = move || {
        io::copy(&mut reader.take(1 << 16), &mut io::sink()).ok();
        sender.send(()).ok();
    };
    std::thread::Builder::new().spawn(drain).ok();
    receiver.recv_timeout(DRAIN_TIMEOUT).ok();
}

pub fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn parse_number_header(headers: &HeaderMap, name: &str) -> Option<f64> {
    get_header(headers, name)?.trim().parse().ok()
}

fn get_host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_loopback(url: &Uri) -> bool {
    let is_local_address = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    get_host(url) == "localhost" || get_host(url).parse().is_ok_and(is_local_address)
}

/// Returns the proxy that curl would use. ureq's own choice ignores the scheme, and subdomains in
/// `no_proxy`.
fn find_proxy(url: &Uri) -> Result<Option<Proxy>> {
    let exemptions = read_proxy_variable("no").unwrap_or_default();
    let is_exempt = exemptions.split(',').any(|rule| matches_host(rule.trim(), get_host(url)));
    if is_exempt || is_loopback(url) {
        return Ok(None);
    }
    let address = url.scheme_str().and_then(read_proxy_variable).or(read_proxy_variable("all"));
    address.map(|address| Proxy::new(&address).context("the proxy variable is invalid")).transpose()
}

fn read_proxy_variable(scheme: &str) -> Option<String> {
    let name = format!("{scheme}_proxy");
    read_env_var(&name).or_else(|| read_env_var(&name.to_uppercase()))
}

fn matches_host(rule: &str, host: &str) -> bool {
    let domain = rule.trim_start_matches(['*', '.']);
    rule == "*" || host == domain || !domain.is_empty() && host.ends_with(&format!(".{domain}"))
}
