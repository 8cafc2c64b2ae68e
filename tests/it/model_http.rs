//! Retries, refusals, keys, proxies, redirects and certificates (M1, M2, M12).

use crate::server::{Api, Reply, Server, TASK, bash, body, error, submit};
use crate::support::{Folder, Run, assert_has, assert_lacks, run, start, wait_until};
use bashloop::model::provider::find_provider;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

const KEY: &str = "sk-made-up-for-a-test-0123456789";

/// Runs the cases side by side, since each spends most of its time asleep.
pub fn together<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

fn http(status: u16, header: &str, body: &str) -> Reply {
    Reply::Http(status, format!("{header}\r\n"), body.into())
}

/// Checks that the agent says it will retry, sends the same request again, and is charged once.
fn recovers(api: Api, trouble: Reply, flags: &[&str]) -> Server {
    let mut trouble = Some(trouble);
    let server = Server::with(api, move |_| trouble.take().unwrap_or(submit("done")));
    let run = server.drive(&Folder::new(), flags).ended("Submitted");
    assert_has(&run.stderr.to_lowercase(), "retry");
    assert_eq!(run.result["steps"], 1);
    assert_eq!(server.requests()[0].raw, server.requests()[1].raw);
    server
}

#[test]
fn m1_passing_statuses_are_retried() {
    together(Api::ALL, |api| {
        let errors = [408, 409, 429, 500, 502, 503, 529].map(|status| error(status, "busy now"));
        let server = Server::new(api, errors.into_iter().chain([submit("done")]));
        let run = server.drive(&Folder::new(), &[]).ended("Submitted");
        assert_eq!(run.stderr.matches("busy now").count(), 7);
        assert_eq!(run.result["steps"], 1);
    });
}

#[test]
fn m1_dropped_connections_and_cut_bodies_are_retried() {
    let responses = [
        "",
        "HTTP/1.1 200 OK\r\nContent-Le",
        "HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{\"choices\": [",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n50\r\n{\"choices\": [",
        "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"choices\": [",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n\n\n",
        "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n<html>nginx</html>",
    ];
    together(responses, |bytes| drop(recovers(Api::Chat, Reply::Raw(bytes.into()), &[])));
}

#[test]
fn m1_an_error_inside_a_200_is_retried() {
    let fault = json!({"code": 502, "message": "Provider returned error"});
    let failed = json!({"code": "server_error", "message": "try again"});
    let cases = [
        (Api::Chat, json!({"error": fault})),
        (Api::Text, json!({"choices": [{"error": fault, "finish_reason": "error"}]})),
        (Api::Responses, json!({"status": "failed", "error": failed, "output": []})),
        (
            Api::Responses,
            json!({"status": "failed", "usage": {"input_tokens": 1, "output_tokens": 1}}),
        ),
        (Api::Messages, json!({"type": "error", "error": {"type": "overloaded_error"}})),
    ];
    together(cases, |(api, answer)| drop(recovers(api, body(answer), &[])));
}

#[test]
fn m1_a_stall_is_retried() {
    together(["", "HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"], |bytes| {
        recovers(Api::Chat, Reply::Stall(bytes.into()), &["--model-timeout", "1"]);
    });
}

#[test]
fn m1_a_rate_limit_that_speaks_of_tokens_or_quota_is_only_retried() {
    let messages = ["You exceeded your current quota. Please retry in 0.1s", "too many tokens"];
    together(messages, |words| drop(recovers(Api::Chat, error(429, words), &[])));
}

#[test]
fn m1_retry_after_is_honoured() {
    together(["Retry-After: 1", "retry-after-ms: 1000"], |header| {
        let requests = recovers(Api::Chat, http(429, header, "{}"), &[]).requests();
        assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
    });
}

/// The first `count` pauses, in seconds, that the agent announces to a server that always says this.
fn pauses(reply: Reply, count: usize) -> Vec<f64> {
    let (server, folder) = (Server::with(Api::Chat, move |_| reply.clone()), Folder::new());
    let agent = start(server.agent(&folder).args(["-t", TASK]));
    let announced = || {
        let printed = agent.printed("stderr").to_lowercase();
        let ends = printed.split("retrying in ").skip(1);
        Vec::from_iter(ends.filter_map(|end| end.split_once(' ')?.0.parse().ok()))
    };
    wait_until("the pauses are announced", || announced().len() >= count);
    announced()
}

#[test]
fn m1_retry_after_is_capped() {
    let pause = pauses(http(429, "Retry-After: 86400", "{}"), 1)[0];
    assert!((10.0..=120.0).contains(&pause), "{pause}");
}

#[test]
fn m1_pauses_grow_when_the_server_names_none_that_can_be_used() {
    let values = ["", "soon", "-5", "NaN", "Wed, 21 Oct 2015 07:28:00 GMT"];
    together(values, |value| {
        let pauses = pauses(http(503, &format!("Retry-After: {value}"), "{}"), 3);
        assert!(0.0 < pauses[0] && pauses[0] < pauses[2] && pauses[2] < 10.0, "{pauses:?}");
    });
}

#[test]
fn m1_the_time_limit_holds_through_stalls_and_pauses() {
    together([Reply::Stall(Vec::new()), http(503, "Retry-After: 600", "{}")], |reply| {
        let server = Server::with(Api::Chat, move |_| reply.clone());
        let began = std::time::Instant::now();
        server.drive(&Folder::new(), &["--time-limit", "0.7"]).ended("TimeExceeded");
        assert!(began.elapsed() < Duration::from_secs(45), "it waited out the pause");
    });
}

#[test]
fn m2_a_refusal_stops_at_once_with_the_servers_words_and_advice() {
    for api in Api::ALL {
        for (status, advice) in [(400, "--param"), (401, "key"), (402, "credit"), (404, "name")] {
            let server = Server::new(api, [bash("true"), error(status, "the server's words")]);
            let run = server.drive(&Folder::new(), &[]).ended("Error");
            assert_has(run.stderr.split_once("the server's words").unwrap().1, advice);
            assert_has(run.all("end")[0]["error"].as_str().unwrap(), "the server's words");
            assert_eq!(run.result["steps"], 1);
        }
    }
}

#[test]
fn m2_a_spent_quota_is_not_retried() {
    let spent = json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}});
    let cases = [
        (429, json!({"error": {"type": "insufficient_quota"}})),
        (429, json!({"error": {"code": "billing_not_active"}})),
        (429, json!({"error": {"message": "Request too large for gpt"}})),
        (429, spent),
        (429, json!([{"error": {"message": "Quota exceeded: GenerateRequestsPerDay"}}])),
        (429, json!({"message": "Budget has been exceeded!"})),
        (200, json!({"error": {"code": 402, "message": "Insufficient credits"}})),
    ];
    for (status, answer) in cases {
        let server =
            Server::new(Api::Chat, [http(status, "Retry-After: 0.1", &answer.to_string())]);
        assert_has(&server.drive(&Folder::new(), &[]).ended("Error").stderr, &answer.to_string());
    }
}

#[test]
fn m2_the_server_can_overrule_the_status() {
    let server = Server::new(Api::Chat, [http(500, "x-should-retry: false", "for good")]);
    assert_has(&server.drive(&Folder::new(), &[]).ended("Error").stderr, "for good");
    recovers(Api::Chat, http(400, "x-should-retry: true\r\nRetry-After: 0.1", "{}"), &[]);
}

#[test]
fn m2_nothing_listening_stops_at_once() {
    // The near end of a connection holds a port on which nothing can be listening.
    let server = Server::new(Api::Chat, []);
    let held = std::net::TcpStream::connect(server.address).unwrap();
    let url = format!("http://{}/v1", held.local_addr().unwrap());
    let run = server.drive(&Folder::new(), &["--base-url", &url]).ended("Error");
    assert_has(&run.stderr, &url);
    assert_lacks(&run.stderr.to_lowercase(), "retry");
}

#[test]
fn m2_a_key_that_the_server_quotes_is_masked() {
    let (server, folder) = (Server::new(Api::Chat, [error(401, KEY)]), Folder::new());
    let run = with(&server, &folder, &[], &[("HOSTED_VLLM_API_KEY", KEY)]).ended("Error");
    assert_lacks(&format!("{}{}{:?}", run.stdout, run.stderr, run.entries), KEY);
}

fn with(server: &Server, folder: &Folder, flags: &[&str], variables: &[(&str, &str)]) -> Run {
    run(server.agent(folder).args(["-t", TASK]).args(flags).envs(variables.iter().copied()))
}

#[test]
fn m12_a_loopback_server_is_reached_without_the_proxy() {
    let proxy = Server::new(Api::Chat, []);
    let address = format!("http://{}", proxy.address);
    let names = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "ALL_PROXY"];
    for host in ["127.0.0.1", "localhost"] {
        let server = Server::new(Api::Chat, [submit("done")]);
        let flags = ["--base-url", &server.url().replace("127.0.0.1", host)];
        with(&server, &Folder::new(), &flags, &names.map(|name| (name, &*address)))
            .ended("Submitted");
    }
    assert_eq!(proxy.count(), 0);
}

#[test]
fn m12_another_host_is_reached_through_the_proxy_for_its_scheme() {
    for name in ["http_proxy", "all_proxy", "ALL_PROXY"] {
        let (proxy, wrong) = (Server::new(Api::Chat, [submit("done")]), Server::new(Api::Chat, []));
        let [right, wrong] = [&proxy, &wrong].map(|server| format!("http://{}", server.address));
        let variables = [(name, &*right), ("HTTPS_PROXY", &wrong), ("NO_PROXY", "del.invalid")];
        let flags = ["--base-url", "http://model.invalid/v1"];
        with(&proxy, &Folder::new(), &flags, &variables).ended("Submitted");
        assert_eq!(proxy.last().header("host"), Some("model.invalid"));
    }
}

#[test]
fn m12_a_key_never_follows_a_redirect() {
    let elsewhere = Server::new(Api::Messages, []);
    for status in [301, 302, 303, 307, 308] {
        let location = format!("{}/messages", elsewhere.url());
        let server =
            Server::new(Api::Messages, [http(status, &format!("Location: {location}"), "")]);
        let (flags, key) = (["-m", "anthropic/claude-sonnet-5-5"], [("ANTHROPIC_API_KEY", KEY)]);
        assert_has(&with(&server, &Folder::new(), &flags, &key).ended("Error").stderr, &location);
    }
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn m12_each_provider_reads_its_variables_and_trims_the_key() {
    let providers = [
        ("anthropic", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/v1/", "ANTHROPIC_AUTH_TOKEN"),
        ("openai", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
        ("openai", "OPENAI_API_BASE", "/v1/", "OPENAI_API_KEY"),
        ("openrouter", "OPENROUTER_API_BASE", "/v1", "OPENROUTER_API_KEY"),
        ("gemini", "GEMINI_API_BASE", "/v1", "GEMINI_API_KEY"),
        ("deepseek", "DEEPSEEK_API_BASE", "/v1", "DEEPSEEK_API_KEY"),
        ("xai", "XAI_API_BASE", "/v1", "XAI_API_KEY"),
        ("ollama", "OLLAMA_HOST", "", "OLLAMA_API_KEY"),
        ("llamacpp", "LLAMACPP_BASE_URL", "", "LLAMA_API_KEY"),
        ("hosted_vllm", "HOSTED_VLLM_API_BASE", "/v1", "HOSTED_VLLM_API_KEY"),
    ];
    for (provider, url, path, key) in providers {
        let api = match provider {
            "anthropic" => Api::Messages,
            "ollama" => Api::Ollama,
            _ => Api::Chat,
        };
        let (server, folder) = (Server::new(api, [submit("done")]), Folder::new());
        let origin = format!("http://{}", server.address);
        let mut agent = folder.bashloop();
        // Were the variable ignored, the proxy would keep the request on this machine.
        agent.env("ALL_PROXY", &origin).env(url, origin + path).env(key, format!("{KEY}\r\n"));
        agent.args(["-m", &format!("{provider}/org/name:7b"), "-t", TASK, "-y", "--json"]);
        run(&mut agent).ended("Submitted");
        let request = server.last();
        let bearer = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        assert_eq!(request.header("x-api-key").or(bearer), Some(KEY), "{key}");
        assert_eq!(request.line, format!("POST {} HTTP/1.1", api.path()));
        assert_eq!(request.body["model"], "org/name:7b");
    }
}

#[test]
fn m12_another_providers_key_is_not_sent() {
    let server = Server::new(Api::Messages, [submit("done")]);
    let keys = [("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY)];
    with(&server, &Folder::new(), &[], &keys).ended("Submitted");
    assert_lacks(&format!("{:?}", server.last().headers), KEY);
}

/// A new root certificate as PEM, and a server's settings with a certificate that it signed.
fn company_root() -> (String, rustls::ServerConfig) {
    let mut root = CertificateParams::default();
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.distinguished_name.push(rcgen::DnType::CommonName, "Test root");
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    let names = ["127.0.0.1", "model.invalid"].map(String::from);
    let (key, leaf) = (KeyPair::generate().unwrap(), CertificateParams::new(names));
    let chain = vec![leaf.unwrap().signed_by(&key, &root).unwrap().der().clone()];
    let config = rustls::ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (root.pem(), config.with_single_cert(chain, key.serialize_der().try_into().unwrap()).unwrap())
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux reads SSL_CERT_FILE")]
fn m12_a_companys_root_is_trusted_only_through_ssl_cert_file() {
    let ((root, config), folder) = (company_root(), Folder::new());
    let server = Server::new(Api::Chat, [submit("done")]).tls(config);
    let other = folder.write("other.pem", company_root().0);
    for variables in [&[][..], &[("SSL_CERT_FILE", &*other)]] {
        let run = with(&server, &folder, &[], variables).ended("Error");
        assert_has(&run.stderr, "SSL_CERT_FILE");
        assert_eq!(server.count(), 0);
    }
    let root = folder.write("root.pem", root);
    with(&server, &folder, &[], &[("SSL_CERT_FILE", &root)]).ended("Submitted");
}

/// A proxy that leads one tunnel to `server`, and sends on what it asked for.
fn tunnels_to(server: &Server) -> (String, Receiver<String>) {
    let (listener, (send, asked)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let (url, target) = (format!("http://{}", listener.local_addr().unwrap()), server.address);
    std::thread::spawn(move || {
        let (near, far) = (listener.accept().unwrap().0, TcpStream::connect(target).unwrap());
        let lines = BufReader::new(&near).lines().map(Result::unwrap);
        send.send(String::from_iter(lines.take_while(|line| !line.is_empty()))).unwrap();
        (&near).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &far, &mut &near));
            std::io::copy(&mut &near, &mut &far).and_then(|_| far.shutdown(Shutdown::Both)).ok();
        });
    });
    (url, asked)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux reads SSL_CERT_FILE")]
fn m12_https_goes_through_a_tunnel_that_never_sees_the_key() {
    let ((root, config), folder) = (company_root(), Folder::new());
    let server = Server::new(Api::Chat, [submit("done")]).tls(config);
    let ((proxy, asked), root) = (tunnels_to(&server), folder.write("root.pem", root));
    let variables = [("https_proxy", &*proxy), ("SSL_CERT_FILE", &root), ("OPENAI_API_KEY", KEY)];
    let flags = ["-m", "openai/x", "-l", "0", "--base-url", "https://model.invalid/v1"];
    with(&server, &folder, &flags, &variables).ended("Submitted");
    let head = asked.recv().unwrap();
    assert_has(&head, "CONNECT model.invalid:443 ");
    assert_lacks(&head, KEY);
    assert_has(server.last().header("authorization").unwrap(), KEY);
}

#[test]
fn m12_a_host_in_no_proxy_is_reached_directly() {
    // The resolver reads 127.1 as loopback, but bashloop takes it for a name.
    for rules in ["127.1", "other.invalid, .1", "*"] {
        let (server, proxy) =
            (Server::new(Api::Chat, [submit("done")]), Server::new(Api::Chat, []));
        let flags = ["--base-url", &server.url().replace("127.0.0.1", "127.1")];
        let variables =
            [("http_proxy", &*format!("http://{}", proxy.address)), ("no_proxy", rules)];
        with(&server, &Folder::new(), &flags, &variables).ended("Submitted");
        assert_eq!(proxy.count(), 0);
    }
}

#[test]
fn m2_a_policy_stop_inside_a_200_is_not_retried() {
    for code in ["bio_policy", "misalignment_policy_violation", "data_residency_mismatch"] {
        let answer = json!({"status": "failed", "error": {"code": code}, "output": []});
        let server = Server::new(Api::Responses, [body(answer)]);
        assert_has(&server.drive(&Folder::new(), &[]).ended("Error").stderr, code);
    }
}

#[test]
fn m2_a_first_connection_that_times_out_is_not_retried() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/v1", silent.local_addr().unwrap());
    let run = Server::new(Api::Chat, []).drive(&Folder::new(), &["--base-url", &url]);
    assert_has(&run.ended("Error").stderr, "cannot reach");
}

#[test]
fn m12_azures_key_goes_only_to_azure() {
    let key = ("AZURE_OPENAI_API_KEY", KEY);
    let server = Server::new(Api::Chat, [submit("done")]);
    with(&server, &Folder::new(), &["-m", "openai/x"], &[key]).ended("Submitted");
    assert_eq!(server.last().header("authorization"), None);

    // The scripted server knows no /openai/v1, so a bare socket takes the request.
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Folder::new());
    let mut agent = folder.bashloop();
    agent.args(["-m", "azure/x", "-t", TASK, "-y"]).envs([key]);
    assert_has(&run(&mut agent).stderr, "AZURE_OPENAI_ENDPOINT");
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let _running = start(agent.env("AZURE_OPENAI_ENDPOINT", endpoint));
    let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    assert_has(&head, "POST /openai/v1/responses ");
    assert_has(&head, &format!("Bearer {KEY}"));
}

#[test]
fn a_request_that_times_out_is_sent_three_times() {
    together([Reply::Stall(Vec::new()), error(504, "gateway"), error(524, "gateway")], |reply| {
        let timeout = if matches!(reply, Reply::Stall(_)) { "1" } else { "600" };
        let server = Server::with(Api::Chat, move |_| reply.clone());
        let run = server.drive(&Folder::new(), &["--model-timeout", timeout]).ended("Error");
        assert_has(&run.stderr, "It timed out 3 times in ");
        wait_until("the server has counted", || server.count() >= 3);
        assert_eq!(server.count(), 3);
    });
}

#[test]
fn a_retry_after_date_is_honoured() {
    let mut date = std::process::Command::new("date");
    date.env("LC_ALL", "C").args(["-u", "-d", "+55 seconds", "+%a, %d %b %Y %T GMT"]);
    let date = String::from_utf8(date.output().unwrap().stdout).unwrap();
    let pause = pauses(http(429, &format!("Retry-After: {}", date.trim()), "{}"), 1)[0];
    assert!((1.0..=55.0).contains(&pause), "{pause}");
}

#[test]
fn a_server_without_tool_support_gets_advice_about_the_text_format() {
    let errors = [
        error(400, "registry.ollama.ai/library/gemma3 does not support tools"),
        error(400, "\"auto\" tool choice requires --enable-auto-tool-choice"),
        error(404, "No endpoints found that support tool use."),
        error(500, "tools param requires --jinja flag"),
    ];
    for reply in errors {
        let run = Server::new(Api::Chat, [reply]).drive(&Folder::new(), &[]).ended("Error");
        assert_has(&run.stderr, "Give --api text");
        assert_lacks(&run.stderr, "credit");
    }
}

#[test]
fn the_path_goes_before_the_query_of_a_base_url() {
    for api in Api::WITH_TOOLS {
        let server = Server::new(api, [submit("done")]);
        let url = format!("{}/?api-version=2024-10-21&a=/b/", server.url());
        server.drive(&Folder::new(), &["--base-url", &url]).ended("Submitted");
        let expected = format!("POST {}?api-version=2024-10-21&a=/b/ HTTP/1.1", api.path());
        assert_eq!(server.last().line, expected);
    }
}

#[test]
fn openais_regional_hosts_get_responses() {
    let cases = [
        ("https://api.openai.com/v1/", "responses"),
        ("https://eu.api.openai.com/v1", "responses"),
        ("https://myapi.openai.com.invalid/v1", "chat"),
        ("https://gateway.invalid/api.openai.com", "chat"),
    ];
    for (base_url, expected) in cases {
        assert_eq!(
            find_provider("openai/x").unwrap().choose_wire_format(base_url, None).name,
            expected
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux reads SSL_CERT_FILE")]
fn a_server_certificate_that_is_a_ca_gets_advice_about_basic_constraints() {
    let key = KeyPair::generate().unwrap();
    let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = parameters.self_signed(&key).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config
        .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let server = Server::new(Api::Chat, []).tls(config.unwrap());
    let folder = Folder::new();
    let path = folder.write("server.pem", certificate.pem());
    assert_has(
        &with(&server, &folder, &[], &[("SSL_CERT_FILE", &path)]).ended("Error").stderr,
        "CA:FALSE",
    );
}

#[test]
fn a_header_is_sent_with_each_request_and_its_value_is_kept_out_of_files() {
    let folder = Folder::new();
    folder.write("work/key", KEY);
    let server = Server::new(Api::Chat, [bash("cat key"), error(401, KEY)]);
    let authorization = format!("Authorization: Bearer {KEY}");
    let flags = ["--header", &authorization, "--header=X-Team: qzx"];
    let run = with(&server, &folder, &flags, &[("HOSTED_VLLM_API_KEY", "other")]).ended("Error");
    for request in server.requests() {
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));
        assert_eq!(request.header("x-team"), Some("qzx"));
        assert_lacks(request.text(), KEY);
    }
    for value in [KEY, "qzx"] {
        assert_lacks(&format!("{}{}{:?}", run.stdout, run.stderr, run.entries), value);
    }
}
