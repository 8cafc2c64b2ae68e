//! Secrets, resumes and cost limits under default settings.

use crate::server::{Api, Reply, Server, TASK, bash, submit};
use crate::support::*;
use serde_json::json;

const SECRETS: [(&str, &str); 6] = [
    ("AWS_SECRET_ACCESS_KEY", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLE"),
    ("GITHUB_TOKEN", "ghp_0123456789abcdefghij"),
    ("client_secret", "only-letters-and-dashes"),
    ("DB_PASSWORD", "hunter2"),
    ("PASSWORD", r#"with "quotes" and \ 42"#),
    ("SIGNING_KEY", "first line of a key\nsecond line of a key"),
];

#[test]
fn variables_with_secret_names_are_masked_everywhere_and_still_usable() {
    let folder = Folder::new();
    let script = [
        bash(
            "env; echo length ${#GITHUB_TOKEN} in postgres, python3 and /usr; tail -n1 <<<$SIGNING_KEY",
        ),
        submit("done"),
    ];
    let server = Server::new(Api::Chat, script);
    let mut agent = server.agent(&folder);
    agent.envs(SECRETS).env("POSTGRES_PASSWORD", "postgres").env("MONKEY", "not-a-secret-12345");
    agent.envs([
        ("CACHE_KEY", "python3"),
        ("SSH_KEY", "/usr"),
        ("DATABASE_URL", "pg://me:url-password@db"),
    ]);
    let task = format!("Use {}.", SECRETS[1].1);
    let run = run(agent.args(["-t", &task, "--after", "echo $DB_PASSWORD"])).ended("Submitted");
    let everything =
        format!("{}{}{}", server.last().told().concat(), json!(run.entries), run.stderr);
    for line in SECRETS.iter().flat_map(|(_, value)| value.lines()) {
        assert_lacks(&everything, line);
    }
    for secret in ["POSTGRES_PASSWORD=postgres", "url-password"] {
        assert_lacks(&everything, secret);
    }
    for expected in ["length 24 in postgres, python3 and /usr", "MONKEY=not-a-secret-12345"] {
        assert_has(run.output(0), expected);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_has_only_allowlisted_and_passed_variables() {
    let folder = Folder::new();
    let look = "cat /proc/[0-9]*/{environ,cmdline} | tr '\\0' '\\n' | rev; echo \"$A|$B\"";
    let mut agent = folder.replay(&[look, SUBMIT]);
    agent.envs(SECRETS).env("DATABASE_URL", "postgres://me:pw@db").env("A", "it's a");
    let run = run(agent.args(["--sandbox", "--pass-env", "A", "--pass-env", "B=$(b)=c"]));
    let run = run.ended("Submitted");
    let listing: String = run.output(0).chars().rev().collect();
    assert_has(&listing, "PATH=");
    for name in SECRETS.map(|(name, _)| name).into_iter().chain(["DATABASE_URL"]) {
        assert_lacks(&listing, name);
    }
    assert!(run.output(0).ends_with("it's a|$(b)=c\n"));
    assert_lacks(&run.entries[0].to_string(), "$(b)");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_gets_the_network_and_mounts_on_request_and_its_prompt_is_true() {
    for has_network in [false, true] {
        let folder = Folder::new();
        let data = folder.write("data/file", "shared");
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!(": </dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        let script = [bash(&connect), bash(&format!("cat {data}; echo >{data}")), submit("")];
        let server = Server::new(Api::Chat, script);
        let mut flags = vec!["--sandbox", "--mount", "../data"];
        flags.extend(has_network.then_some("--network"));
        let run = server.drive(&folder, &flags).ended("Submitted");
        assert_eq!(run.all("result")[0]["exit_code"] == 0, has_network);
        assert!(run.output(1).starts_with("shared") && folder.read("data/file") == "shared");
        assert_eq!(server.last().system().contains("There is no network."), !has_network);
        assert_has(server.last().system(), "A background job ends with its command");
        assert_lacks(server.last().system(), "put servers in the background");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn toolchains_on_the_path_are_mounted_or_named() {
    let folder = Folder::new();
    let directories =
        ["home/.local/share/mise/installs/x/1/bin", "home/.sdkman/candidates/y/bin", "own"];
    for (index, directory) in directories.iter().enumerate() {
        folder.program(&format!("{directory}/tool{index}"), "echo found");
    }
    let search_path =
        directories.map(|name| folder.path(name)).join(":") + ":/usr/bin:/bin:/usr/local/bin";
    let mut agent = folder.replay(&["tool0; tool1", SUBMIT]);
    let run = run(agent.env("PATH", search_path).arg("--sandbox")).ended("Submitted");
    assert_eq!(run.output(0), "found\nfound\n");
    assert_has(&run.stderr, &format!("not in the sandbox: {}. --mount", folder.path("own")));
}

#[test]
fn isolation_flags_need_the_sandbox_and_valid_values() {
    let folder = Folder::new();
    for (flags, cause) in [
        (&["--network"][..], "--network is for --sandbox"),
        (&["--exec", "env", "--mount", "."], "--mount is for --sandbox"),
        (&["--sandbox", "--mount", "absent"], "there is no absent"),
        (&["--sandbox", "--pass-env", "UNSET"], "UNSET is not set"),
        (&["--sandbox", "--pass-env", "a;b=c"], "variable name"),
        (&["--sandbox", "-C", "../home"], "home directory"),
        (&["--sandbox", "-C", "/"], "home directory"),
    ] {
        let refused = run(folder.replay(&[SUBMIT]).args(flags));
        assert_eq!(refused.code, Some(2), "{flags:?}");
        assert_has(&refused.stderr, cause);
    }
}

#[test]
fn a_sandbox_that_apparmor_blocks_names_the_remedy() {
    for message in ["setting up uid map: Permission denied", "loopback: Failed RTM_NEWADDR"] {
        let folder = Folder::new();
        folder.program("bin/bwrap", &format!("echo 'bwrap: {message}' >&2; exit 1"));
        let search_path = format!("{}:/usr/bin:/bin", folder.path("bin"));
        let refused = run(folder.replay(&[SUBMIT]).arg("--sandbox").env("PATH", search_path));
        assert_has(&refused.stderr, "AppArmor profile");
    }
}

#[test]
fn a_key_can_come_from_a_file() {
    let (folder, key) = (Folder::new(), "sk-from-a-file-0123456789");
    let server = Server::new(Api::Chat, [bash("cat ../key"), submit("")]);
    let mut agent = server.agent(&folder);
    agent.args(["-t", TASK]).env("HOSTED_VLLM_API_KEY_FILE", folder.path("key"));
    assert_has(&run(&mut agent).stderr, "in HOSTED_VLLM_API_KEY_FILE: cannot read");
    folder.write("key", format!("\u{feff}{key}\r\n"));
    assert_lacks(run(&mut agent).ended("Submitted").output(0), key);
    assert_eq!(server.last().header("authorization"), Some(&*format!("Bearer {key}")));
}

fn run_script(folder: &Folder, directory: &str, model: &str, flags: &[&str]) -> Run {
    let mut agent = folder.bashloop();
    run(agent.current_dir(folder.path(directory)).args(["-m", model, "-y", "--json"]).args(flags))
}

#[test]
fn a_resume_elsewhere_needs_an_explicit_directory_and_a_fork_does_not() {
    let folder = Folder::new();
    let (model, record) = (folder.script(&["true", "touch ran", SUBMIT]), folder.path("record"));
    run_script(&folder, "work", &model, &["-t", TASK, "-o", &record, "--step-limit", "1"]);
    let before = folder.read("record");
    folder.write("work/inner/file", "");
    for directory in ["tmp", "work/inner"] {
        let refused = run_script(&folder, directory, &model, &["--resume", &record]);
        assert_eq!((refused.code, folder.read("record")), (Some(2), before.clone()));
        assert_has(
            &refused.stderr,
            &format!("{:?}; resume it there, or give -C", folder.path("work")),
        );
    }
    run_script(&folder, "tmp", &model, &["--resume", &record, "-o", &folder.path("fork")])
        .ended("Submitted");
    assert!(folder.has("tmp/ran") && !folder.has("work/ran"));
    run_script(&folder, "tmp", &model, &["--resume", &record, "-C", "../work"]).ended("Submitted");
    assert!(folder.has("work/ran"));
}

#[test]
fn a_resume_that_lacks_a_hook_or_the_verify_command_is_refused_by_name() {
    for flag in ["--before", "--after", "--verify"] {
        let folder = Folder::new();
        let model = folder.script(&["true", SUBMIT]);
        run_script(&folder, "work", &model, &["-t", TASK, flag, "true", "--step-limit", "1"]);
        let refused = run_script(&folder, "work", &model, &["-c"]);
        assert_eq!(refused.code, Some(2));
        assert_has(&refused.stderr, &format!("that run had {flag}"));
        run_script(&folder, "work", &model, &["-c", flag, "true", "--step-limit", "1"])
            .ended("LimitsExceeded");
        run_script(&folder, "work", &model, &["-c", "-o", &folder.path("fork")]).ended("Submitted");
    }
}

#[test]
fn continue_resumes_the_latest_record_of_this_directory() {
    let folder = Folder::new();
    let model = folder.script(&["true", SUBMIT, SUBMIT]);
    assert_has(&run_script(&folder, "work", &model, &["-c"]).stderr, "no run was made in");
    let start = |directory, flags: &[&str]| {
        run_script(&folder, directory, &model, &[flags, &["--step-limit", "1"]].concat())
    };
    start("work", &["-t", "older"]);
    start("work", &["-t", "latest", "-o", &folder.path("named")]);
    start("tmp", &["-t", "elsewhere"]);
    let resumed = run_script(&folder, "work", &model, &["-c"]).ended("Submitted");
    assert_eq!(resumed.result["record"], folder.path("named"));
    let extended =
        run_script(&folder, "home", &model, &["--continue", "-C", "../work", "-t", "more"]);
    let tasks: Vec<_> = extended.all("user").iter().map(|entry| entry["text"].clone()).collect();
    assert_eq!(tasks, ["latest", "more"]);
}

#[test]
fn a_resume_keeps_a_custom_prompt_that_extends_the_built_in_one() {
    let folder = Folder::new();
    let server = Server::new(Api::Chat, [submit(""), bash("true"), submit("")]);
    server.drive(&folder, &[]).ended("Submitted");
    let prompt = server.last().system().replace("Call the bash", "Be brief. Call the bash");
    server.drive(&folder, &["--system", &folder.write("prompt", &prompt), "--step-limit", "1"]);
    run(server.agent(&folder).arg("-c")).ended("Submitted");
    assert_eq!(server.last().system(), prompt);
}

#[test]
fn a_cost_limit_that_cannot_hold_stops_the_run_with_the_cause() {
    let cases = [
        &["-m", "openai/unpriced", "-l", "1"][..],
        &["-m", "hosted_vllm/unpriced", "-l", "3"],
        &["-m", "litellm_proxy/unpriced"],
    ];
    for flags in cases {
        let server = Server::new(Api::Chat, [bash("true")]);
        let run = server.drive(&Folder::new(), flags).ended("Error");
        assert_has(&run.stderr, "did not say what its reply cost");
        assert_has(&run.stderr, "--price");
    }
    let server = Server::new(Api::Chat, [bash("true").usage(json!(null))]);
    server.drive(&Folder::new(), &["--price", "1,1", "-l", "1"]).ended("Error");
}

#[test]
fn a_cost_limit_holds_behind_a_gateway_on_loopback() {
    let response = json!({"choices": [{"message": {"content": "```bash\ntrue\n```"}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1}});
    let reply = Reply::Http(200, "x-litellm-response-cost: 0.4\r\n".into(), response.to_string());
    for model in ["litellm_proxy/unpriced", "openai/unpriced"] {
        let server = Server::new(Api::Text, vec![reply.clone(); 3]);
        let run = server.drive(&Folder::new(), &["-m", model, "-l", "1"]).ended("LimitsExceeded");
        assert_eq!(run.result["steps"], 3);
    }
}

#[test]
fn commands_get_default_signal_dispositions() {
    let folder = Folder::new();
    let agent = folder.replay(&["trap -p; kill -HUP $$; echo survived", SUBMIT]);
    let mut shell = folder.command("bash");
    shell.args(["-c", r#"trap '' HUP INT QUIT TERM USR1; exec "$@""#, "bash", BASHLOOP]);
    assert_eq!(run(shell.args(agent.get_args())).ended("Submitted").told(0), "Exit code 129\n");
}

#[test]
fn a_response_that_holds_no_reply_is_an_outage_and_no_step() {
    let finish = |reason| {
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 0});
        json!({"choices": [{"finish_reason": reason, "message": {"content": "Half"}}], "usage": usage})
    };
    let cases = [
        (Api::Chat, json!({"choices": []})),
        (Api::Chat, json!({"message": "Service temporarily unavailable"})),
        (Api::Text, json!({"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]})),
        (Api::Chat, finish("error")),
        (Api::Text, finish("insufficient_system_resource")),
        (Api::Responses, json!({"status": "completed", "output": []})),
        (Api::Messages, json!({"content": [], "stop_reason": "end_turn"})),
    ];
    for (api, response) in cases {
        let server = Server::new(api, [crate::server::body(response), submit("done")]);
        let run = server.drive(&Folder::new(), &[]).ended("Submitted");
        assert_has(&run.stderr, "no reply");
        assert_eq!((run.result["steps"].as_u64(), run.all("note").len()), (Some(1), 0));
    }
}
