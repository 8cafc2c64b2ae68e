//! Token counts and dollars, from the `usage` object of any API.

use super::price_table::{ListedModel, find_listed_model};
use crate::message::TokenCounts;
use crate::util::json::{get_array, get_str};
use serde_json::Value;
use std::time::UNIX_EPOCH;

/// The unit in which xAI reports a cost.
const TICKS_PER_USD: f64 = 1e10;
/// What Anthropic charges to cache a token for one hour, as a multiple of the input rate.
const HOUR_CACHE_WRITE_FACTOR: f64 = 2.0;

/// In USD per million tokens.
#[derive(Clone, Copy)]
pub struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Rates {
    /// Takes two to four rates, in the order of the fields. A missing cache rate is the input rate.
    pub fn from_list(rates: &[f64]) -> Option<Self> {
        let [input, output, cache_rates @ ..] = rates else { return None };
        (cache_rates.len() <= 2).then(|| Self {
            input: *input,
            output: *output,
            cache_read: *cache_rates.first().unwrap_or(input),
            cache_write: *cache_rates.get(1).unwrap_or(input),
        })
    }
}

#[derive(Clone)]
pub enum Price {
    /// The user's own rates, which override a cost that the server reports.
    Given(Rates),
    Listed(ListedModel),
    Unknown,
}

impl Price {
    /// `model_name` is `PROVIDER/NAME`.
    pub fn find_for(model_name: &str, given_rates: Option<Rates>) -> Self {
        match given_rates {
            Some(rates) => Self::Given(rates),
            None => find_listed_model(model_name).map_or(Self::Unknown, Self::Listed),
        }
    }
}

pub struct Usage {
    /// `None` if the server did not count.
    pub tokens: Option<TokenCounts>,
    /// Input tokens that were written to the provider's cache.
    cache_write_count: u64,
    /// Those of them that Anthropic keeps for one hour.
    hour_cache_write_count: u64,
    reported_cost: Option<f64>,
    /// As the price table names it.
    service_tier: String,
}

pub fn decode_usage(response: &Value) -> Usage {
    let usage = &response["usage"];
    let cache_write_pointers = [
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/cache_creation_input_tokens",
    ];
    let tick_cost = usage["cost_in_usd_ticks"].as_f64().map(|ticks| ticks / TICKS_PER_USD);
    let mut reported_cost = usage["cost"].as_f64().or(tick_cost);
    // With the user's own upstream key, OpenRouter's figure is only its fee.
    if usage["is_byok"] == true {
        let upstream_cost = usage["cost_details"]["upstream_inference_cost"].as_f64();
        reported_cost = reported_cost.map(|fee| fee + upstream_cost.unwrap_or_default());
    }
    let service_tier = match get_str(&response["service_tier"]) {
        // Anthropic's fast mode has rates of its own. OpenAI's is another name for priority.
        _ if usage["speed"] == "fast" => "fast",
        "fast" => "priority",
        other => other,
    };
    // Anthropic bills a server-side compaction, but leaves it out of the top-level counts.
    let compactions =
        get_array(&usage["iterations"]).iter().filter(|it| it["type"] == "compaction");
    let sum_counts = |pointers: &[&str]| {
        compactions.clone().chain([usage]).filter_map(|part| find_count(part, pointers)).sum()
    };
    let add_tokens = |total: TokenCounts, part: TokenCounts| TokenCounts {
        input: total.input + part.input,
        cached: total.cached + part.cached,
        output: total.output + part.output,
    };
    let compaction_tokens = compactions.clone().filter_map(decode_tokens);
    Usage {
        service_tier: service_tier.into(),
        tokens: decode_tokens(usage).map(|tokens| compaction_tokens.fold(tokens, add_tokens)),
        cache_write_count: sum_counts(&cache_write_pointers),
        hour_cache_write_count: sum_counts(&["/cache_creation/ephemeral_1h_input_tokens"]),
        reported_cost,
    }
}

fn decode_tokens(usage: &Value) -> Option<TokenCounts> {
    // Anthropic alone leaves the cached tokens out of `input_tokens`.
    let input_parts = ["/input_tokens", "/cache_read_input_tokens", "/cache_creation_input_tokens"];
    let input = find_count(usage, &["/prompt_tokens"])
        .unwrap_or_else(|| input_parts.iter().filter_map(|part| find_count(usage, &[part])).sum());
    // Some providers count reasoning tokens only in the total.
    let output = find_count(usage, &["/completion_tokens", "/output_tokens"])
        .max(find_count(usage, &["/total_tokens"]).map(|total| total.saturating_sub(input)))?;
    let cached_pointers = [
        "/prompt_cache_hit_tokens",
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/cache_read_input_tokens",
    ];
    let cached = find_count(usage, &cached_pointers).unwrap_or_default();
    // No request is empty, so zero means that the server did not count.
    (input > 0).then_some(TokenCounts { input, cached, output })
}

/// Returns the first count among the JSON pointers. It is capped, so that no sum can overflow.
fn find_count(usage: &Value, pointers: &[&str]) -> Option<u64> {
    let count = pointers.iter().find_map(|pointer| usage.pointer(pointer)?.as_f64())?;
    Some(u64::from(count as u32))
}

/// Returns the cost in USD, if it can be known.
pub fn compute_cost(usage: &Usage, price: &Price) -> Option<f64> {
    let rates = match price {
        Price::Given(rates) => *rates,
        Price::Listed(model) if usage.reported_cost.is_none() => {
            let unix_time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            Rates::from_list(&model.find_rates(
                usage.tokens?.input,
                &usage.service_tier,
                unix_time,
            ))?
        }
        _ => return usage.reported_cost,
    };
    let tokens = usage.tokens?;
    let uncached_count = tokens.input.saturating_sub(tokens.cached + usage.cache_write_count);
    // `--price` has one rate for all cache writes.
    let hour_surcharge = match price {
        Price::Listed(_) => HOUR_CACHE_WRITE_FACTOR * rates.input - rates.cache_write,
        _ => 0.0,
    };
    let millionths = uncached_count as f64 * rates.input
        + tokens.output as f64 * rates.output
        + tokens.cached as f64 * rates.cache_read
        + usage.cache_write_count as f64 * rates.cache_write
        + usage.hour_cache_write_count as f64 * hour_surcharge;
    Some(millionths / 1e6)
}
