//! The metering proxy, with a few lines of shell or bashloop itself as the external agent.

use crate::bench_support::*;
use crate::server::{self, Api, Reply, Server};
use crate::support::*;
use serde_json::{Value, json};
use std::process::Command;

const REAL_KEY: &str = "sk-real-0123456789abcdef";
/// `send_request PATH BODY [CURL FLAG...]` prints the response's body and then its status.
const SEND_FUNCTION: &str = r#"send_request() {
    curl -sN -w ' status=%{http_code}\n' -H "authorization: Bearer $OPENAI_API_KEY" \
        "$OPENAI_BASE_URL/$1" --data-binary "$2" "${@:3}"
}
send_chat() { send_request chat/completions '{"model":"m","messages":[{"role":"user","content":"hi"}]}'; }
"#;

everywhere!(test_an_agent_is_metered_on_each_api);

fn build_site(place: Place) -> Site {
    let site = Site::new(place);
    site.task("a");
    site
}

fn build_metered_run(site: &Site, server: &Server, script: &str, words: &str) -> Command {
    let mut bench = site.bench("run tasks -o out -m openai/m --agent");
    bench.arg(format!("{SEND_FUNCTION}{script}")).args(words.split_whitespace());
    bench.env("OPENAI_BASE_URL", server.url()).env("OPENAI_API_KEY", REAL_KEY);
    bench
}

fn start_text_server() -> Server {
    Server::with(Api::Chat, |_| server::say("Hello.")).accept_any_request()
}

/// Sends `body` to `path`, and then one valid request. Returns the agent's log.
fn send_one_request(server: &Server, path: &str, body: &Value, words: &str) -> (Site, String) {
    let site = build_site(Place::Host);
    let script = format!("send_request {path} {}; send_chat", quote(&body.to_string()));
    exits(0, &mut build_metered_run(&site, server, &script, words));
    let log = site.read("out/a/log.txt");
    (site, log)
}

fn test_an_agent_is_metered_on_each_api(site: &Site) {
    site.task("a");
    let program = env!("CARGO_BIN_EXE_bashloop");
    for api in Api::WITH_TOOLS {
        let server = Server::new(api, [server::bash(FIX).thinking(), server::submit("done")]);
        let name = api.name();
        let script = format!("{program} -m openai/m --api {name} -y --task-file - -o $(mktemp -u)");
        let words = format!("--mount {program} -- --price 2,10");
        exits(0, &mut build_metered_run(site, &server, &script, &words));

        let result = site.result("a");
        assert_eq!(
            (&result["exit_status"], &result["resolved"]),
            (&json!("Submitted"), &json!(true))
        );
        assert_eq!((&result["steps"], result["cost"].as_f64()), (&json!(2), Some(0.006)), "{name}");
        assert_eq!(result["tokens"], json!({"input": 2000, "cached": 0, "output": 200}));
        assert_eq!(server.last().header("authorization"), Some(&*format!("Bearer {REAL_KEY}")));
        let transcript = run(&mut site.bench("show out/a/record.jsonl")).stdout;
        assert_has(&transcript, FIX);
        assert_has(&transcript, "Exit code 0");
        site.sh("rm -r out");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn test_an_agent_has_no_real_key_and_reaches_only_the_proxy() {
    let (site, server) = (build_site(Place::Sandbox), start_text_server());
    let script = format!(
        "send_chat; curl -s {}/chat/completions -d '{{}}'; echo direct=$?; env | cat - /proc/*/environ | tr '\\0' '\\n' | rev",
        server.url()
    );
    exits(0, &mut build_metered_run(&site, &server, &script, ""));
    let log = site.read("out/a/log.txt");
    assert_has(&log, "status=200\ndirect=7");
    // Reversed, so that masking cannot hide it.
    assert_has(&log, "YEK_IPA_IANEPO");
    assert_lacks(&log, &REAL_KEY.chars().rev().collect::<String>());
    assert_eq!(server.count(), 1);
}

#[test]
fn test_an_error_that_quotes_the_real_key_is_masked() {
    let server = Server::new(Api::Chat, [server::error(401, &format!("bad key {REAL_KEY}"))]);
    let (site, server) = (build_site(Place::Host), server.accept_any_request());
    exits(1, &mut build_metered_run(&site, &server, "send_chat | rev", ""));
    assert_has(&site.read("out/a/log.txt"), "]yek deksam[ yek dab");
}

#[test]
fn test_a_limit_kills_the_agent_and_its_patch_is_graded() {
    for (flags, step_count) in [("--step-limit 3", 3), ("--price 1000,0 -l 1.5", 2)] {
        let (site, server) = (build_site(Place::Host), start_text_server());
        let script = format!("trap '' TERM; {FIX}; while :; do send_chat; done");
        exits(0, &mut build_metered_run(&site, &server, &script, &format!("-- {flags}")));
        let result = site.result("a");
        assert_eq!(result["exit_status"], "LimitsExceeded");
        assert_eq!((&result["steps"], &result["resolved"]), (&json!(step_count), &json!(true)));
        assert_eq!(server.count(), step_count);
    }
}

#[test]
fn test_concurrent_requests_cannot_exceed_the_step_limit() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    let script = "for _ in {1..12}; do send_chat & done; wait";
    exits(0, &mut build_metered_run(&site, &server, script, "-- --step-limit 5"));
    assert_eq!((server.count(), &site.result("a")["steps"]), (5, &json!(5)));
}

#[test]
fn test_events_are_relayed_before_the_stream_ends_and_beside_other_requests() {
    let event = "data: {\"choices\":[{\"delta\":{\"content\":\"first\"}}]}\n\n";
    let stalled = format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{event}");
    let server = Server::new(Api::Chat, [Reply::Stall(stalled.into()), server::say("second")]);
    let (site, server) = (build_site(Place::Host), server.accept_any_request());
    let script = r#"read -r line < <(send_request chat/completions '{"model":"m","messages":[],"stream":true}')
        echo "$line"; send_chat"#;
    exits(0, &mut build_metered_run(&site, &server, script, "-- --time-limit 4"));
    let log = site.read("out/a/log.txt");
    assert_has(&log, "first");
    assert_has(&log, "second");
}

#[test]
fn test_a_chat_stream_is_metered_though_the_agent_requested_no_usage() {
    let server = start_text_server();
    let body = json!({"model": "m", "messages": [], "stream": true});
    let (site, log) = send_one_request(&server, "chat/completions", &body, "");
    assert_eq!(server.requests()[0].body["stream_options"]["include_usage"], true);
    assert_lacks(log.split("[DONE]").next().unwrap(), "usage");
    assert_eq!(site.result("a")["tokens"]["input"], 2000);
}

#[test]
fn test_no_request_and_a_final_outage_are_errors() {
    let truncated = b"HTTP/1.1 200 OK\r\n\r\ndata: {\"choices\":[]}\n\n".to_vec();
    for (script, failure, cause) in [
        ("echo not logged in", server::say("unused"), "not logged in"),
        ("send_chat; send_chat; true", server::error(503, "overloaded"), "overloaded"),
        ("send_chat; send_chat; true", Reply::Raw(truncated), "before its terminal event"),
        ("send_chat; send_chat; true", server::body(json!({})), "no choices"),
    ] {
        let server = Server::new(Api::Chat, [server::say("Hello."), failure]).accept_any_request();
        let site = build_site(Place::Host);
        exits(1, &mut build_metered_run(&site, &server, script, ""));
        let result = site.result("a");
        assert_eq!((&result["exit_status"], &result["resolved"]), (&json!("Error"), &Value::Null));
        assert_has(server::text(&result["error"]), cause);
    }
}

#[test]
fn test_an_outage_that_passes_is_no_error() {
    let server = Server::new(Api::Chat, [server::error(503, "overloaded"), server::say("Hello.")]);
    let (site, server) = (build_site(Place::Host), server.accept_any_request());
    exits(0, &mut build_metered_run(&site, &server, "send_chat; send_chat", ""));
    assert_has(&site.read("out/a/log.txt"), "status=503");
    assert_eq!(site.result("a")["steps"], 1);
}

#[test]
fn test_the_budget_counts_an_attempt_that_ended_in_an_error() {
    let replies = [server::say("Hello."), server::error(503, "overloaded"), server::say("Hello.")];
    let server = Server::new(Api::Chat, replies).accept_any_request();
    let site = build_site(Place::Host);
    let script = "send_chat; [[ -e $MARKER ]] || { touch $MARKER; send_chat; }";
    let start_batch = |budget: &str| {
        let words = format!("--budget {budget} -- --price 1000,0");
        let mut bench = build_metered_run(&site, &server, script, &words);
        bench.env("MARKER", site.path("marker"));
        bench
    };
    exits(1, &mut start_batch("5"));
    assert_has(&exits(1, &mut start_batch("1")), "The budget is spent");
    exits(0, &mut start_batch("5"));
    assert_eq!(site.figure("out", "Spent in all"), "$2.00");
}

#[test]
fn test_provider_side_tools_are_removed() {
    let server = start_text_server();
    let function = json!({"type": "function", "name": "run"});
    let tools = json!([function, {"type": "web_search"}, {"type": "mcp", "server_url": "x"}]);
    let nested =
        json!({"type": "additional_tools", "tools": [{"type": "namespace", "tools": tools}]});
    let body = json!({"model": "m", "input": [nested], "tools": tools, "web_search_options": {}});
    let (site, _) = send_one_request(&server, "responses", &body, "");
    let request = &server.requests()[0];
    assert_eq!(request.body["tools"], json!([function]));
    assert_lacks(request.text(), "search");
    assert_lacks(request.text(), "mcp");
    let removed = &site.result("a")["request_settings"]["removed"];
    assert_eq!(removed, &json!(["mcp", "web_search", "web_search_options"]));
}

#[test]
fn test_requests_that_could_fetch_from_the_web_are_refused() {
    let search = json!([{"type": "web_search_20250305", "name": "web_search"}]);
    let document = json!([{"type": "document", "source": {"url": "https://example.invalid/fix"}}]);
    for (path, body, status) in [
        ("messages", json!({"model": "m", "messages": [], "tools": search}), 400),
        (
            "messages",
            json!({"model": "m", "messages": [{"role": "user", "content": document}]}),
            400,
        ),
        ("chat/completions", json!({"model": "m:online", "messages": []}), 400),
        (
            "responses",
            json!({"model": "m", "input": [{"tools": {"add": [{"definition": search[0]}]}}]}),
            400,
        ),
        (
            "chat/completions",
            json!({"model": "m", "messages": [{"content": [{"video_url": {"url": "http://a"}}]}]}),
            400,
        ),
        ("alpha/search", json!({"model": "m"}), 404),
        ("files", json!({}), 404),
    ] {
        let server = start_text_server();
        let (_, log) = send_one_request(&server, path, &body, "");
        assert_has(&log, &format!("status={status}"));
        assert_eq!(server.count(), 1, "{body}");
    }
}

#[test]
fn test_a_malformed_or_oversized_request_gets_a_4xx() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    let script = r#"send_request messages '{"model":'
        send_request messages '[]'
        send_request messages '{"model":"m"}'
        head -c 17000000 /dev/zero | send_request messages @- -H 'expect:'
        head -c 2000000 /dev/zero | tr '\0' , | send_request messages @-
        send_request messages '{}' -H 'transfer-encoding: chunked'
        send_request messages '{}' -H "x-long: $(printf %070000d 0)"
        send_request responses '' -X GET
        OPENAI_API_KEY=other send_chat
        exec 3<>"/dev/tcp/127.0.0.1/${BASHLOOP_PROXY_URL##*:}"
        printf '\1\2\r\n\r\n' >&3; head -n 1 <&3
        send_chat"#;
    exits(0, &mut build_metered_run(&site, &server, script, ""));
    let log = site.read("out/a/log.txt");
    let statuses: Vec<&str> = log.split("status=").skip(1).map(|rest| &rest[..3]).collect();
    let expected = ["400", "400", "400", "413", "413", "411", "431", "426", "401", "200"];
    assert_eq!(statuses, expected, "{log}");
    assert_has(&log, "HTTP/1.1 400 Bad Request");
    assert_eq!(server.count(), 1);
}

#[test]
fn test_parameters_override_the_agents_and_the_rest_is_unchanged() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    let body = r#"{"model":"small","messages":[],"max_tokens":9,"temperature":1.0,"x":1e400}"#;
    let script = format!("send_request 'chat/completions?beta=true' '{body}' -H 'x-own: kept'");
    let words = "-- --param max_completion_tokens=50 --param reasoning_effort=\"high\"";
    exits(0, &mut build_metered_run(&site, &server, &script, words));
    let request = server.last();
    assert_eq!(request.line, "POST /v1/chat/completions?beta=true HTTP/1.1");
    assert_eq!(request.header("x-own"), Some("kept"));
    let mut expected: Value =
        body.replace("max_tokens\":9", "max_completion_tokens\":50").parse().unwrap();
    expected["reasoning_effort"] = json!("high");
    assert_eq!(request.body, expected);
    let expected = json!({"models": ["small"], "efforts": ["high"], "temperatures": ["1"],
        "output_caps": ["50"], "removed": []});
    assert_eq!(site.result("a")["request_settings"], expected);
}

#[test]
fn test_the_agents_api_version_is_kept_and_an_output_cap_takes_the_apis_name() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    let call = r#"{"type":"tool_use","input":{"url":"http://localhost/"}}"#;
    let script = format!(
        r#"send_request messages '{{"model":"m","messages":[{{"content":[{call}]}}]}}' -H 'anthropic-version: next'
        send_request responses '{{"model":"m","input":"hi","max_output_tokens":9}}'"#
    );
    exits(0, &mut build_metered_run(&site, &server, &script, "-- --param max_tokens=50"));
    let requests = server.requests();
    assert_eq!(requests[0].header("anthropic-version"), Some("next"));
    assert_eq!(requests[1].body, json!({"model": "m", "input": "hi", "max_output_tokens": 50}));
}

#[test]
fn test_the_record_holds_each_input_once() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    let script = r#"messages='{"role":"system","content":"the prompt"}'
        for _ in {1..5}; do
            messages+=',{"role":"user","content":"the same output"}'
            send_request chat/completions "{\"model\":\"m\",\"messages\":[$messages]}"
        done"#;
    exits(0, &mut build_metered_run(&site, &server, script, ""));
    let record = site.read("out/a/record.jsonl");
    assert_eq!(record.matches("the prompt").count(), 1);
    assert_eq!(record.matches("the same output").count(), 5);
}

#[test]
fn test_an_agent_with_its_own_network_and_key_is_unmetered() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    let words = "--network --pass-env OPENAI_API_KEY";
    assert_has(
        &exits(0, &mut build_metered_run(&site, &server, "send_chat", words)),
        "not metered",
    );
    assert_eq!((server.count(), &site.result("a")["steps"]), (1, &Value::Null));
    assert_eq!(site.json("out/run.json")["metered"], false);

    for flags in ["-- --step-limit 3", "--budget 1"] {
        let mut bench = build_metered_run(&site, &server, "true", &format!("{words} {flags}"));
        assert_has(&exits(2, &mut bench), "needs the metering proxy");
    }
}

#[test]
fn test_a_cost_limit_stops_an_agent_whose_cost_is_unknown() {
    let (site, server) = (build_site(Place::Host), start_text_server());
    exits(1, &mut build_metered_run(&site, &server, "send_chat; send_chat", "-- -l 1"));
    assert_has(server::text(&site.result("a")["error"]), "the cost limit needs a price");
    assert_eq!(server.count(), 1);
}
