//! Accepts an agent's connections, and serves each on a thread of its own.

use super::bridge::Bridge;
use super::connection::{ProxyError, read_body, read_head};
use super::policy::prepare_request;
use super::relay::Relay;
use bashloop::model::endpoint::CREDENTIAL_HEADERS;
use bashloop::model::http::get_header;
use rustix::net::{Shutdown, shutdown};
use std::io::BufReader;
use std::mem::DropGuard;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use ureq::http::{Method, Request, StatusCode};

/// With the limit on a request's size, this bounds the memory that one trial can take.
const MAX_CONNECTION_COUNT: usize = 64;

pub struct Server<'a> {
    relay: Relay<'a>,
    /// Without isolation, any local user could otherwise spend the real key.
    dummy_key: &'a str,
    /// The sockets on which a thread may be waiting; `None` once the server has stopped.
    sockets: Mutex<Option<Vec<Weak<dyn AsFd + Send + Sync>>>>,
}

impl<'a> Server<'a> {
    pub fn new(relay: Relay<'a>, dummy_key: &'a str) -> Self {
        Self { relay, dummy_key, sockets: Mutex::new(Some(Vec::new())) }
    }

    /// Serves while `run_agent` runs, and then until the active requests have been recorded.
    pub fn serve_during<T>(
        &self,
        bridge: &Bridge,
        run_agent: impl FnOnce() -> T,
    ) -> anyhow::Result<T> {
        let bridge_socket: Arc<OwnedFd> = Arc::new(bridge.listener.try_clone()?.into());
        self.register_socket(&bridge_socket);
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || self.accept_connections(bridge))?;
            let _guard = DropGuard::new((), |()| self.shut_down_sockets());
            Ok(run_agent())
        })
    }

    /// Returns the number of open sockets, or `None` if the server has stopped.
    fn register_socket(&self, socket: &Arc<impl AsFd + Send + Sync + 'static>) -> Option<usize> {
        let mut sockets = self.sockets.lock().unwrap_or_else(PoisonError::into_inner);
        let sockets = sockets.as_mut()?;
        sockets.retain(|socket| socket.strong_count() > 0);
        sockets.push(Arc::downgrade(socket) as _);
        Some(sockets.len())
    }

    /// Wakes each thread that waits to accept, to read or to write.
    fn shut_down_sockets(&self) {
        let sockets = self.sockets.lock().unwrap_or_else(PoisonError::into_inner).take();
        for socket in sockets.iter().flatten().filter_map(Weak::upgrade) {
            shutdown(socket, Shutdown::Both).ok();
        }
    }

    fn accept_connections(&self, bridge: &Bridge) {
        // If this fails, so does the helper or each of the agent's requests.
        let Ok(listener) = bridge.receive_listener().map(Arc::new) else { return };
        let Some(listener_count) = self.register_socket(&listener) else { return };
        thread::scope(|scope| {
            while let Ok((stream, _)) = listener.accept()
                && let stream = Arc::new(stream)
                && let Some(socket_count) = self.register_socket(&stream)
            {
                if socket_count > listener_count + MAX_CONNECTION_COUNT {
                    let cause = format!("over {MAX_CONNECTION_COUNT} connections are open");
                    self.refuse_request(
                        &ProxyError::new(StatusCode::TOO_MANY_REQUESTS, cause),
                        &stream,
                    );
                    continue;
                }
                // Without a thread the connection closes, and the agent tries again.
                let serve = move || self.serve_connection(&stream);
                thread::Builder::new().spawn_scoped(scope, serve).ok();
            }
        });
    }

    fn serve_connection(&self, stream: &TcpStream) {
        stream.set_nodelay(true).ok();
        let mut reader = BufReader::new(stream);
        loop {
            match self.serve_request(&mut reader, stream) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => return self.refuse_request(&error, stream),
            }
        }
    }

    fn refuse_request(&self, error: &ProxyError, stream: &TcpStream) {
        self.relay.meter.note_proxy_error(error);
        error.send_to(stream).ok();
    }

    /// Returns whether the connection can take another request.
    fn serve_request(
        &self,
        reader: &mut BufReader<&TcpStream>,
        stream: &TcpStream,
    ) -> Result<bool, ProxyError> {
        let Some(head) = read_head(reader)? else { return Ok(false) };
        let upstream = self.relay.upstream;
        let route = match upstream.find_route(head.uri().path()) {
            Some(route) if head.method() == Method::POST => route,
            // At this status, a client that tried a WebSocket changes to HTTP at once.
            Some(_) => return Err(ProxyError::new(StatusCode::UPGRADE_REQUIRED, "use POST")),
            None => {
                let paths = "/v1/chat/completions, /v1/responses and /v1/messages";
                let cause = format!("{:.200} is not relayed; {paths} are", head.uri().path());
                return Err(ProxyError::new(StatusCode::NOT_FOUND, cause));
            }
        };
        if !self.has_dummy_key(&head) {
            let cause = "the request's API key must be that in $BASHLOOP_PROXY_KEY";
            return Err(ProxyError::new(StatusCode::UNAUTHORIZED, cause));
        }
        let body = read_body(reader, stream, head.headers())?;
        let settings = &upstream.settings;
        let request = prepare_request(&body, route.format, &settings.name, &settings.parameters)?;
        drop(body);
        let is_reusable = self.relay.relay_request(&head, &request, route, stream)?;
        Ok(is_reusable && get_header(head.headers(), "connection") != Some("close"))
    }

    fn has_dummy_key(&self, head: &Request<()>) -> bool {
        let mut values = CREDENTIAL_HEADERS.iter().filter_map(|it| get_header(head.headers(), it));
        values.any(|value| value.ends_with(self.dummy_key))
    }
}
