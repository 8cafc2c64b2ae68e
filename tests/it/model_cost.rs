//! Tokens and dollars (M8, M9). Each expected cost is worked out from the provider's price list.

use crate::server::{Api, Call, Reply, Server, TASK, Turn, bash, body, submit};
use crate::support::{Folder, Run, assert_has, run};
use bashloop::model::price_table::find_listed_model;
use serde_json::{Value, json};

#[track_caller]
fn assert_cost(run: &Run, millionths: f64) {
    let cost = run.result["cost"].as_f64().expect("a known cost");
    assert!((cost * 1e6 - millionths).abs() < 1e-3, "{cost} is not {millionths} millionths");
}

fn charged(api: Api, flags: &[&str], usage: Value) -> Run {
    Server::new(api, [submit("done").usage(usage)]).drive(&Folder::new(), flags).ended("Submitted")
}

#[test]
fn m8_anthropic_counts_cached_tokens_apart_from_the_input() {
    let flags = ["-m", "anthropic/claude-sonnet-5-5"];
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 10_000,
        "cache_creation_input_tokens": 1000, "output_tokens": 50});
    let run = charged(Api::Messages, &flags, usage);
    assert_cost(&run, 100.0 * 2.0 + 10_000.0 * 0.1 + 1000.0 * 2.5 + 50.0 * 10.0);
    assert_eq!(run.result["tokens"], json!({"input": 11_100, "cached": 10_000, "output": 50}));
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": null, "output_tokens": 50});
    assert_cost(&charged(Api::Messages, &flags, usage), 100.0 * 2.0 + 50.0 * 10.0);
}

#[test]
fn m8_openai_counts_cached_tokens_within_the_input() {
    let details = json!({"cached_tokens": 10_000, "cache_write_tokens": 1000});
    let responses = json!({"input_tokens": 11_100, "input_tokens_details": details,
        "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 30}});
    let chat = json!({"prompt_tokens": 11_100, "prompt_tokens_details": details,
        "completion_tokens": 50, "total_tokens": 11_150});
    for (api, usage) in [(Api::Responses, responses), (Api::Chat, chat)] {
        let run = charged(api, &["-m", "openai/gpt-6.2-sol"], usage);
        assert_cost(&run, 100.0 * 2.0 + 10_000.0 * 0.1 + 1000.0 * 2.5 + 50.0 * 10.0);
        assert_eq!(run.result["tokens"], json!({"input": 11_100, "cached": 10_000, "output": 50}));
    }
}

#[test]
fn m8_deepseek_gemini_and_long_prompts_have_their_own_arithmetic() {
    let usage = json!({"prompt_tokens": 1100, "prompt_cache_hit_tokens": 1000,
        "prompt_cache_miss_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": null});
    let run = charged(Api::Chat, &["-m", "deepseek/deepseek-v4-pro"], usage);
    assert_cost(&run, 100.0 * 1.32 + 1000.0 * 0.044 + 10.0 * 3.96);

    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1200});
    let run = charged(Api::Chat, &["-m", "gemini/gemini-4-carbon"], usage);
    assert_cost(&run, 1000.0 * 4.0 + 200.0 * 20.0);

    for (input, rates) in [(272_000, [2.0, 10.0]), (272_001, [4.0, 15.0])] {
        let usage = json!({"input_tokens": input, "output_tokens": 10});
        let run = charged(Api::Responses, &["-m", "openai/gpt-6.2-sol"], usage);
        assert_cost(&run, f64::from(input) * rates[0] + 10.0 * rates[1]);
    }
}

#[test]
fn m8_a_replys_own_cost_comes_after_the_price_flag_and_before_the_table() {
    let mut usage = json!({"prompt_tokens": 1000, "completion_tokens": 100, "cost": 0.25});
    assert_cost(&charged(Api::Chat, &["-m", "xai/grok-4.7"], usage.clone()), 250_000.0);
    assert_cost(&charged(Api::Chat, &["--price", "1,2"], usage.clone()), 1200.0);
    usage["cost_details"] = json!({"upstream_inference_cost": 1});
    assert_cost(&charged(Api::Chat, &["-m", "openrouter/a/b"], usage.clone()), 250_000.0);
    usage["is_byok"] = json!(true);
    assert_cost(&charged(Api::Chat, &["-m", "openrouter/a/b"], usage), 1_250_000.0);
}

#[test]
fn m8_a_litellm_proxy_gives_the_cost_in_a_header() {
    let content = format!("```bash\n{}\n```", crate::support::SUBMIT);
    let answer = json!({"choices": [{"message": {"content": content}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1}});
    let reply = Reply::Http(200, "x-litellm-response-cost: 0.125\r\n".into(), answer.to_string());
    let run = Server::new(Api::Text, [reply]).drive(&Folder::new(), &["-m", "litellm_proxy/x"]);
    assert_cost(&run, 125_000.0);
}

#[test]
fn m8_the_price_flag_takes_cache_rates_and_else_uses_the_input_rate() {
    let usage = json!({"input_tokens": 1, "output_tokens": 10, "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 1000});
    for (price, cost) in [("1,2,3,4", 4321.0), ("1,2", 1121.0), ("0,0", 0.0)] {
        let flags = ["-m", "anthropic/claude-opus-5-5", "--price", price];
        assert_cost(&charged(Api::Messages, &flags, usage.clone()), cost);
    }
}

#[test]
fn m8_claude_is_asked_to_cache_through_openrouter_too() {
    let cases = [
        (Api::Messages, "anthropic/claude-sonnet-5-5", true),
        (Api::Chat, "openrouter/anthropic/claude-sonnet-5.5", true),
        (Api::Text, "openrouter/anthropic/claude-sonnet-5.5", true),
        (Api::Chat, "litellm_proxy/claude-sonnet-5-5", true),
        (Api::Chat, "openai/Claude-Sonnet", true),
        (Api::Chat, "llamacpp/qwen3-claude-distill", false),
        (Api::Chat, "openrouter/qwen/qwen3", false),
    ];
    for (api, model, asks) in cases {
        let server = Server::new(api, [submit("done")]);
        server.drive(&Folder::new(), &["-m", model]).ended("Submitted");
        assert_eq!(server.last().body["cache_control"]["type"] == "ephemeral", asks, "{model}");
    }
}

#[test]
fn m9_an_unpriced_model_on_loopback_runs_at_a_null_cost() {
    for api in Api::ALL {
        let server = Server::new(api, [bash("true"), submit("done")]);
        let run = server.drive(&Folder::new(), &["-m", "openai/unheard-of"]).ended("Submitted");
        assert_eq!(run.result.get("cost"), Some(&Value::Null));
        assert_eq!(run.result["tokens"]["input"], 2000);
    }
}

#[test]
fn m9_a_reply_with_no_usage_makes_the_cost_and_the_tokens_null_not_zero() {
    let zeros = json!({"prompt_tokens": 0, "completion_tokens": 0});
    for usage in [Value::Null, zeros, json!({"prompt_tokens": 9, "completion_tokens": null})] {
        let run = charged(Api::Chat, &["--price", "1,1"], usage);
        assert_eq!(run.result.get("cost"), Some(&Value::Null));
        assert_eq!(run.result["tokens"], json!({"input": null, "cached": null, "output": null}));
    }
}

/// Runs against a host that is not loopback. The server plays the proxy, so nothing leaves the machine.
fn remote(server: &Server, model: &str, flags: &[&str]) -> Run {
    let folder = Folder::new();
    let mut agent = server.agent(&folder);
    agent.env("http_proxy", format!("http://{}", server.address));
    agent.env("OPENAI_API_KEY", "made-up").env("OPENROUTER_API_KEY", "made-up");
    run(agent.args(["-t", TASK, "-m", model, "--base-url", "http://model.invalid/v1"]).args(flags))
}

#[test]
fn m9_an_unpriced_model_elsewhere_is_refused_before_any_request() {
    let run = remote(&Server::new(Api::Chat, []), "openai/unheard-of", &[]);
    assert_eq!(run.code, Some(2));
    assert_has(&run.stderr, "--price");
    assert_has(&run.stderr, "-l 0");
}

#[test]
fn m9_a_price_no_limit_or_a_self_hosted_provider_lets_it_run() {
    let cases = [
        ("openai/unheard-of", &["--price", "1,1"][..], true),
        ("openai/unheard-of", &["-l", "0"], false),
        ("hosted_vllm/unheard-of", &[], false),
        ("llamacpp/unheard-of", &[], false),
    ];
    for (model, flags, priced) in cases {
        let server = Server::new(Api::Chat, [bash("true"), submit("done")]);
        let run = remote(&server, model, flags).ended("Submitted");
        assert_eq!(run.result["cost"].is_number(), priced);
    }
}

#[test]
fn m9_a_provider_that_reports_cost_runs_until_it_stops_reporting() {
    let paid = json!({"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.5});
    let server = Server::new(Api::Chat, [bash("true").usage(paid), bash("true")]);
    let run = remote(&server, "openrouter/a/b", &[]).ended("Error");
    assert_eq!(run.result["steps"], 2);
    assert_has(&run.stderr, "--price");
}

#[test]
fn a_hosted_provider_with_no_key_names_its_variable() {
    let run = remote(&Server::new(Api::Chat, []), "xai/grok-4.7", &[]);
    assert_eq!(run.code, Some(2));
    assert_has(&run.stderr, "XAI_API_KEY");
}

#[test]
fn the_newest_claude_models_have_a_price_and_a_fast_mode() {
    let usage = json!({"input_tokens": 1000, "output_tokens": 10});
    assert_cost(&charged(Api::Messages, &["-m", "anthropic/claude-opus-5-6"], usage), 4200.0);
    let usage = json!({"input_tokens": 1000, "output_tokens": 10, "speed": "fast"});
    assert_cost(&charged(Api::Messages, &["-m", "anthropic/claude-fable-5-2"], usage), 16_800.0);
}

#[test]
fn a_scheduled_price_applies_from_its_time() {
    const NEW_YEAR_2027_PACIFIC: u64 = 1_798_790_400;
    let model = find_listed_model("gemini/gemini-3.7-flash").unwrap();
    assert_eq!(model.find_rates(1, "", NEW_YEAR_2027_PACIFIC - 1)[..2], [0.75, 3.75]);
    assert_eq!(model.find_rates(1, "", NEW_YEAR_2027_PACIFIC)[..2], [1.5, 7.5]);
    let model = find_listed_model("gemini/gemini-3.8-flash").unwrap();
    assert_eq!(model.find_rates(1, "", NEW_YEAR_2027_PACIFIC)[..2], [1.5, 7.5]);
    assert!(find_listed_model("gemini/gemini-3.8").is_none());
}

#[test]
fn the_service_tier_of_a_reply_selects_its_rates() {
    for (service_tier, expected) in [("default", 3000.0), ("priority", 6000.0), ("fast", 6000.0)] {
        let turn = Turn { calls: vec![Call::bash(crate::support::SUBMIT)], ..Turn::default() };
        let mut response = turn.render(Api::Responses, "");
        response["service_tier"] = json!(service_tier);
        let server = Server::new(Api::Responses, [body(response)]);
        assert_cost(&server.drive(&Folder::new(), &["-m", "openai/gpt-6.2-sol"]), expected);
    }
}

#[test]
fn xai_reports_its_cost_in_ticks() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 1, "cost_in_usd_ticks": 5e8});
    assert_cost(&charged(Api::Chat, &["-m", "xai/grok-4.7"], usage), 50_000.0);
}

#[test]
fn a_one_hour_cache_write_costs_twice_the_input_rate_unless_a_price_is_given() {
    let usage = json!({"input_tokens": 1, "output_tokens": 0, "cache_creation_input_tokens": 1100,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 1000}});
    let run = charged(Api::Messages, &["-m", "anthropic/claude-sonnet-5-5"], usage.clone());
    assert_cost(&run, 2.0 + 100.0 * 2.5 + 1000.0 * 4.0);
    assert_cost(&charged(Api::Messages, &["--price", "1,1,1,3"], usage), 3301.0);
}

#[test]
fn a_server_side_compaction_is_added_to_the_tokens_and_the_cost() {
    let compaction = json!({"type": "compaction", "input_tokens": 2, "output_tokens": 20,
        "cache_read_input_tokens": 300, "cache_creation_input_tokens": 4000});
    let message = json!({"type": "message", "input_tokens": 1, "output_tokens": 10});
    let usage =
        json!({"input_tokens": 1, "output_tokens": 10, "iterations": [compaction, message]});
    let run = charged(Api::Messages, &["--price", "1,2,3,4"], usage);
    assert_eq!(run.result["tokens"], json!({"input": 4303, "cached": 300, "output": 30}));
    assert_cost(&run, 3.0 + 30.0 * 2.0 + 300.0 * 3.0 + 4000.0 * 4.0);
}
