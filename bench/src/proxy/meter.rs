//! One trial's count of steps and cost: it writes the record, and enforces the limits.

use super::connection::ProxyError;
use super::policy::ModelRequest;
use super::transcript::Transcript;
use super::upstream::{Route, Upstream};
use crate::store::request_settings::RequestSettings;
use anyhow::{Result, anyhow};
use bashloop::harness::record::Record;
use bashloop::harness::totals::Totals;
use bashloop::message::{Message, Reply};
use bashloop::model::classify::{Classification, Failure};
use bashloop::model::client::{build_malformed_reply, find_provider_failure};
use bashloop::model::cost::{compute_cost, decode_usage};
use bashloop::model::error::ModelError;
use bashloop::util::json::get_str;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use ureq::http::StatusCode;

pub struct Meter<'a> {
    upstream: &'a Upstream,
    max_steps: usize,
    /// In USD.
    max_cost: f64,
    state: Mutex<MeterState>,
    request_ended: Condvar,
}

pub struct MeterState {
    pub record: Record,
    pub totals: Totals,
    pub request_settings: RequestSettings,
    /// Why the proxy killed the agent. `Ok` is a limit.
    pub stop_cause: Option<Result<()>>,
    /// Cleared by a reply to a request that began after the failure.
    pub last_failure: Option<RequestFailure>,
    /// The proxy's last answer of its own.
    pub last_proxy_error: Option<String>,
    failure_count: usize,
    /// Whether the cost limit needs the cost of a reply that has none.
    is_cost_missing: bool,
    transcript: Transcript,
    active_request_count: usize,
    control_socket: Option<UnixStream>,
}

/// A request that the meter has admitted.
pub struct ActiveRequest<'a> {
    route: &'a Route,
    /// `PROVIDER/NAME`.
    model_name: String,
    earlier_failure_count: usize,
}

pub enum RequestFailure {
    ContextFull,
    Error(anyhow::Error),
}

impl<'a> Meter<'a> {
    pub fn new(upstream: &'a Upstream, record: Record, max_steps: usize, max_cost: f64) -> Self {
        let state = MeterState {
            record,
            totals: Totals::default(),
            request_settings: RequestSettings::default(),
            stop_cause: None,
            last_failure: None,
            last_proxy_error: None,
            failure_count: 0,
            is_cost_missing: false,
            transcript: Transcript::default(),
            active_request_count: 0,
            control_socket: None,
        };
        Self { upstream, max_steps, max_cost, state: state.into(), request_ended: Condvar::new() }
    }

    pub fn into_state(self) -> MeterState {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_state(&self) -> MutexGuard<'_, MeterState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With the socket of the agent's launcher, the meter can kill the agent.
    pub fn set_control_socket(&self, socket: &UnixStream) {
        let mut state = self.lock_state();
        state.control_socket = socket.try_clone().ok();
        state.kill_agent_if_stopped();
    }

    pub fn note_proxy_error(&self, error: &ProxyError) {
        self.lock_state().last_proxy_error = Some(error.message.clone());
    }

    /// Decides whether `request` may be sent. If so, [`Self::end_request`] must follow. A limit
    /// stops the agent only here, so that it has acted on the last reply, as bashloop would have.
    pub fn begin_request<'r>(
        &self,
        request: &ModelRequest,
        route: &'r Route,
    ) -> Result<ActiveRequest<'r>, ProxyError> {
        // An active request may still fail, and then it takes no step.
        let must_wait = |state: &mut MeterState| {
            state.active_request_count > 0
                && state.totals.step_count + state.active_request_count >= self.max_steps
        };
        let state = self.request_ended.wait_while(self.lock_state(), must_wait);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        for message in state.transcript.find_new_inputs(&request.body, route.format) {
            state.append_message(message);
        }
        if state.is_cost_missing {
            let cause = "a reply to the agent has no known cost".into();
            state.stop_agent(Err(ModelError::UnknownCost { cause }.into()));
        }
        if state.totals.step_count >= self.max_steps || state.totals.known_cost >= self.max_cost {
            state.stop_agent(Ok(()));
        }
        if state.stop_cause.is_some() {
            return Err(ProxyError::new(
                StatusCode::PAYMENT_REQUIRED,
                "the trial has been stopped",
            ));
        }
        state.request_settings.add_request(&request.body);
        state.request_settings.removed.extend(request.removed_features.iter().cloned());
        state.active_request_count += 1;
        let model_name = self.upstream.qualify_model_name(get_str(&request.body["model"]));
        Ok(ActiveRequest { route, model_name, earlier_failure_count: state.failure_count })
    }

    /// `outcome` is `None` for a request that the trial's time limit interrupted.
    pub fn end_request(&self, request: ActiveRequest, outcome: Option<Classification>) {
        let mut state = self.lock_state();
        state.active_request_count -= 1;
        self.request_ended.notify_all();
        match outcome.map(|outcome| self.decode_outcome(outcome, &request, &mut state)) {
            Some(Ok(mut reply)) => {
                reply.model_name = Some(request.model_name);
                reply.wire_format = Some(request.route.format.name.into());
                if state.failure_count == request.earlier_failure_count {
                    state.last_failure = None;
                }
                state.append_message(Message::Assistant(reply));
            }
            Some(Err(failure)) => {
                state.failure_count += 1;
                state.last_failure = Some(failure);
            }
            None => {}
        }
    }

    fn decode_outcome(
        &self,
        outcome: Classification,
        request: &ActiveRequest,
        state: &mut MeterState,
    ) -> Result<Reply, RequestFailure> {
        let Route { format, endpoint } = request.route;
        let error = match outcome {
            Classification::Success(response)
                if let Some(defect) = find_provider_failure(&response, format) =>
            {
                anyhow!(Failure::for_defect(&defect).message)
            }
            Classification::Success(response) => {
                let response = (format.normalize_response)(response);
                let usage = decode_usage(&response);
                let cost = compute_cost(&usage, &self.upstream.find_price(&request.model_name));
                state.is_cost_missing |= endpoint.requires_cost && cost.is_none();
                let reply = state.transcript.decode_reply(&response, format);
                return Ok(Reply { tokens: usage.tokens, cost, ..reply });
            }
            Classification::MalformedCall(cause) => return Ok(build_malformed_reply(&cause)),
            Classification::ContextFull => return Err(RequestFailure::ContextFull),
            Classification::Retryable(failure) => anyhow!(failure.message),
            Classification::Fatal(error) => error.into(),
        };
        Err(RequestFailure::Error(error))
    }
}

impl MeterState {
    /// A step that cannot be recorded stops the agent, as it does bashloop.
    fn append_message(&mut self, mut message: Message) {
        self.totals.add_message(&message);
        if let Err(error) = self.record.append_message(&mut message) {
            self.stop_agent(Err(error));
        }
    }

    fn stop_agent(&mut self, cause: Result<()>) {
        self.stop_cause.get_or_insert(cause);
        self.kill_agent_if_stopped();
    }

    fn kill_agent_if_stopped(&self) {
        if let (Some(_), Some(socket)) = (&self.stop_cause, &self.control_socket) {
            socket.shutdown(Shutdown::Write).ok();
        }
    }
}
