//! Decides what an HTTP response means: an answer, a full context window, an outage or a rejection.

use super::error::{ModelError, find_error};
use super::error_phrases::{CACHE_FULL_PATTERNS, CONTEXT_FULL_PATTERNS, ErrorStatements};
use super::error_phrases::{
    MALFORMED_CALL_PATTERNS, NO_TOOL_SUPPORT_PATTERNS, PERMANENT_ERROR_PATTERNS,
};
use super::http::{get_header, parse_number_header};
use super::retry_after::parse_retry_after;
use crate::util::json::{get_str, replace_lone_surrogates};
use serde_json::{Value, json};
use std::time::Duration;
use ureq::http::Response;

const MAX_DETAIL_BYTES: usize = 2000;

pub enum Classification {
    Success(Value),
    ContextFull,
    /// The server could not parse the model's tool call. This holds its explanation.
    MalformedCall(String),
    Retryable(Failure),
    Fatal(ModelError),
}

pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn for_transport_error(error: &ureq::Error) -> Self {
        let message = format!("The request failed: {error}");
        Self { kind: FailureKind::Outage, message, retry_after: None }
    }

    /// `defect` says why a successful response holds no answer.
    pub fn for_defect(defect: &str) -> Self {
        let message = format!("The server answered with no reply: {defect}");
        Self { kind: FailureKind::Outage, message, retry_after: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    Outage,
    /// The server may have finished the reply, and billed it.
    Timeout,
    /// If it persists, the context window is full.
    CacheFull,
}

pub fn classify_response(response: &Response<Vec<u8>>, request_body: &[u8]) -> Classification {
    let body = String::from_utf8_lossy(response.body());
    if !response.status().is_success() {
        return classify_error(response, response.status().as_u16().into(), &body, request_body);
    }
    // A 200 can hold an error, or only the start of an answer. Only the error object is searched
    // for patterns, since the model's own text may quote any of them.
    let Ok(mut response_json @ Value::Object(_)) = replace_lone_surrogates(&body).parse::<Value>()
    else {
        return classify_error(response, 500, "", request_body);
    };
    if let Some(error) = find_error(&response_json) {
        return classify_error(response, infer_status(error), &error.to_string(), request_body);
    }
    if let Some(cost) = parse_number_header(response.headers(), "x-litellm-response-cost")
        && response_json["usage"].is_object()
    {
        response_json["usage"]["cost"] = json!(cost);
    }
    Classification::Success(response_json)
}

/// Returns the status that an error inside a 200 would have had on its own.
fn infer_status(error: &Value) -> u64 {
    match get_str(&error["type"]) {
        _ if let Some(code @ 400..) = error["code"].as_u64() => code,
        _ if error["code"] == "rate_limit_exceeded" => 429,
        "invalid_request_error" => 400,
        "authentication_error" => 401,
        "billing_error" => 402,
        "permission_error" => 403,
        "not_found_error" => 404,
        "rate_limit_error" => 429,
        "timeout_error" => 504,
        _ => 500,
    }
}

fn classify_error(
    response: &Response<Vec<u8>>,
    status: u64,
    error_body: &str,
    request_body: &[u8],
) -> Classification {
    let headers = response.headers();
    let body = String::from_utf8_lossy(response.body());
    let detail = truncate_detail(get_header(headers, "location").unwrap_or(body.trim()));
    let message = format!("The server answered {}: {detail}", response.status());

    let statements = ErrorStatements::new(error_body, request_body);
    // This comes first, since its message may quote any phrase from the model's output.
    if statements.contains_any(MALFORMED_CALL_PATTERNS) {
        return Classification::MalformedCall(detail.into());
    }
    let is_cache_full = statements.contains_any(CACHE_FULL_PATTERNS);
    // A rate limit may speak of too many tokens too.
    if status != 429
        && (statements.contains_any(CONTEXT_FULL_PATTERNS) || is_cache_full && status < 500)
    {
        return Classification::ContextFull;
    }
    if statements.contains_any(NO_TOOL_SUPPORT_PATTERNS) {
        return Classification::Fatal(ModelError::NoToolSupport { message });
    }

    let is_retryable = match get_header(headers, "x-should-retry") {
        Some(value) => value == "true",
        None => matches!(status, 408 | 409 | 429 | 500..),
    };
    let error_body = error_body.to_lowercase();
    if !is_retryable || PERMANENT_ERROR_PATTERNS.iter().any(|text| error_body.contains(text)) {
        return Classification::Fatal(ModelError::Rejected { status, message });
    }
    let kind = match status {
        408 | 504 | 524 => FailureKind::Timeout,
        _ if is_cache_full => FailureKind::CacheFull,
        _ => FailureKind::Outage,
    };
    Classification::Retryable(Failure { kind, message, retry_after: parse_retry_after(headers) })
}

/// Drops a word that straddles the limit: half of a quoted key could not be masked.
fn truncate_detail(detail: &str) -> &str {
    if detail.len() <= MAX_DETAIL_BYTES {
        return detail;
    }
    let is_key_character = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)].trim_end_matches(is_key_character)
}
