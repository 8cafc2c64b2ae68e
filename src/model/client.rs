//! The [`Model`] that talks to a provider's server.

use super::cost::{Price, compute_cost, decode_usage};
use super::endpoint::{Endpoint, ModelSettings};
use super::error::ModelError;
use super::fields::{build_fields, find_output_cap, remove_tool};
use super::finish::{FinishReason, REFUSED, TokenLimits};
use super::finish::{apply_finish_reason, infer_finish_reason, parse_finish_reason};
use super::price_table::find_listed_model;
use super::provider::find_provider;
use super::request::RequestBuilder;
use super::retry::{RequestOutcome, RetryingClient};
use super::wire::format::{WireFormat, is_empty_reply};
use super::wire::leaked_calls::recover_leaked_calls;
use super::wire::{chat, fenced, messages, ollama, responses};
use crate::agent::{Model, Response, StopReason};
use crate::message::{Message, Reply};
use crate::util::json::get_optional_string;
use anyhow::{Result, bail};
use serde_json::Value;
use std::rc::Rc;
use std::time::Instant;

pub struct ModelClient {
    name: String,
    pub wire_format: &'static WireFormat,
    request_builder: RequestBuilder,
    client: RetryingClient,
    on_notice: Rc<dyn Fn(&str)>,
    price: Price,
    /// Whether a reply of unknown cost would defeat the cost limit, and whether one has come.
    requires_cost: bool,
    is_cost_missing: bool,
    /// Whether the first of several blocks counts, and a tool call though no tool was offered.
    is_lenient: bool,
    token_limits: TokenLimits,
    /// Set by a refusal, or by a reply that ran into the end of the context window.
    pending_stop: Option<StopReason>,
}

impl ModelClient {
    /// Sends no request. `on_notice` gets a line for the user before each request and each retry.
    pub fn new(settings: &ModelSettings, on_notice: Rc<dyn Fn(&str)>) -> Result<Self> {
        let name = settings.name.clone();
        let provider = find_provider(&name)?;
        let base_url = settings.find_base_url(&provider)?;
        let requested_format =
            settings.wire_format.or(settings.is_assisted.then_some(&fenced::FORMAT));
        let wire_format = provider.choose_wire_format(&base_url, requested_format);
        let Endpoint { http, requires_cost } = Endpoint::new(settings, &provider, wire_format)?;
        let max_input_tokens = find_listed_model(&name).and_then(|model| model.max_input_tokens);
        let price = Price::find_for(&name, settings.rates);
        let mut client = RetryingClient::new(http, settings.request_timeout, on_notice.clone());
        client.batch = settings.batch.clone();
        client.is_billed = true;
        let fields = build_fields(wire_format, &provider, &name, &settings.parameters)?;
        let max_input_tokens = fields["options"]["num_ctx"].as_u64().or(max_input_tokens);
        Ok(Self {
            token_limits: TokenLimits { output_cap: find_output_cap(&fields), max_input_tokens },
            request_builder: RequestBuilder::new(wire_format, &name, fields),
            client,
            name,
            wire_format,
            on_notice,
            price,
            requires_cost,
            is_cost_missing: false,
            is_lenient: settings.is_assisted && wire_format.name == fenced::FORMAT.name,
            pending_stop: None,
        })
    }

    /// Returns what each request has beside the system prompt and the messages.
    pub fn get_request_fields(&self) -> &Value {
        &self.request_builder.fields
    }

    /// Returns a client for requests that follow one of this client's, and offer no tool.
    pub(super) fn clone_without_tool(&self) -> Self {
        // The fenced format would take a block in the text for a command.
        let wire_format = match self.wire_format {
            format if format.name != fenced::FORMAT.name => format,
            format if format.path == ollama::PATH => &ollama::FORMAT,
            _ => &chat::FORMAT,
        };
        let fields = remove_tool(self.request_builder.fields.clone());
        let mut client = self.client.clone();
        client.has_connected = true;
        Self {
            name: self.name.clone(),
            wire_format,
            request_builder: RequestBuilder::new(wire_format, &self.name, fields),
            client,
            on_notice: self.on_notice.clone(),
            price: self.price.clone(),
            is_lenient: false,
            pending_stop: None,
            ..*self
        }
    }

    fn decode_reply(&mut self, mut response: Value, history: &[Message]) -> Reply {
        // If several choices were requested, they are alternatives and not parts of one reply.
        if self.request_builder.fields["n"].as_u64() > Some(1)
            && let Some(choices) = response["choices"].as_array_mut()
        {
            choices.truncate(1);
        }
        let mut response = (self.wire_format.normalize_response)(response);
        let has_surplus = self.is_lenient && fenced::keep_first_block(&mut response);
        let usage = decode_usage(&response);
        let mut reply = Reply {
            tokens: usage.tokens,
            cost: compute_cost(&usage, &self.price),
            served_model_name: get_optional_string(&response["model"]),
            ..(self.wire_format.decode_reply)(&response)
        };
        if self.is_lenient {
            fenced::adopt_tool_calls(&mut reply, &response);
        }
        let expects_call = self.is_lenient || self.request_builder.fields["tools"].is_array();
        if reply.tool_calls.is_empty() && expects_call {
            recover_leaked_calls(&mut reply);
        }
        let reason = match self.find_finish_reason(&reply, history) {
            // The command ended before the reply was truncated.
            FinishReason::Truncated if has_surplus => FinishReason::Complete,
            reason => reason,
        };
        apply_finish_reason(&mut reply, reason);
        self.pending_stop = match reason {
            FinishReason::ContextFull => Some(StopReason::ContextWindowExceeded),
            FinishReason::Refused => Some(REFUSED),
            _ => None,
        };
        reply
    }

    fn find_finish_reason(&self, reply: &Reply, history: &[Message]) -> FinishReason {
        let reported = match parse_finish_reason(reply.finish_reason.as_deref().unwrap_or_default())
        {
            Some(reason) => reason,
            // These two APIs have known ways to finish normally. Chat servers invent their own.
            None if [messages::FORMAT.name, responses::FORMAT.name]
                .contains(&self.wire_format.name) =>
            {
                FinishReason::Interrupted
            }
            None => FinishReason::Complete,
        };
        infer_finish_reason(reported, reply, history, self.token_limits)
    }
}

impl Model for ModelClient {
    fn request_reply(&mut self, messages: &[Message], deadline: &mut Instant) -> Result<Response> {
        // Both were found in the last reply, which was paid for and so had to be recorded first.
        if let Some(reason) = self.pending_stop.take() {
            return Ok(Response::Stop(reason));
        }
        if self.is_cost_missing {
            let cause = "the server did not say what its reply cost".into();
            bail!(ModelError::UnknownCost { cause });
        }

        (self.on_notice)(&format!("Waiting for {}", self.name));
        let body = self.request_builder.build_body(messages);
        let find_defect = |response: &Value| find_provider_failure(response, self.wire_format);
        let mut reply = match self.client.request_json(body.as_bytes(), deadline, &find_defect)? {
            RequestOutcome::Success(response) => {
                let reply = self.decode_reply(response, messages);
                self.is_cost_missing = self.requires_cost && reply.cost.is_none();
                reply
            }
            RequestOutcome::MalformedCall(explanation) => build_malformed_reply(&explanation),
            RequestOutcome::ContextFull => {
                return Ok(Response::Stop(StopReason::ContextWindowExceeded));
            }
            RequestOutcome::DeadlineExceeded => {
                return Ok(Response::Stop(StopReason::TimeExceeded));
            }
        };
        reply.model_name = Some(self.name.clone());
        reply.wire_format = Some(self.wire_format.name.into());
        Ok(Response::Reply(reply))
    }
}

/// The model failed, not the server: the same request would fail again, and feedback changes it.
pub fn build_malformed_reply(explanation: &str) -> Reply {
    let format_error = format!(
        "Not run: the server could not parse your tool call: {explanation}\n\
        Call bash with valid JSON arguments, like {{\"command\": \"ls\"}}."
    );
    Reply { format_error: Some(format_error), ..Reply::default() }
}

/// Describes a response with which the provider failed, though its status is 200. Taking one for a
/// reply would blame the model.
pub fn find_provider_failure(response: &Value, format: &WireFormat) -> Option<String> {
    let response = (format.normalize_response)(response.clone());
    let choice = &response["choices"][0];
    let finish_reason = choice["finish_reason"].as_str();
    if let Some(reason @ ("error" | "insufficient_system_resource")) = finish_reason {
        return Some(format!("its finish reason is {reason}"));
    }
    if response["status"] == "failed" {
        return Some("its status is failed".into());
    }
    if [chat::FORMAT.path, ollama::PATH].contains(&format.path) && !choice.is_object() {
        return Some(format!("it has no choices: {:.200}", response.to_string()));
    }
    if decode_usage(&response).tokens.is_some() {
        return None;
    }
    let reply = (format.decode_reply)(&response);
    // These reasons explain an empty reply.
    let is_explained = matches!(
        reply.finish_reason.as_deref().and_then(parse_finish_reason),
        Some(
            FinishReason::Refused
                | FinishReason::Filtered
                | FinishReason::MalformedCall
                | FinishReason::Repetition
        )
    );
    (is_empty_reply(&reply) && !is_explained).then(|| "it has no content and no usage".into())
}
