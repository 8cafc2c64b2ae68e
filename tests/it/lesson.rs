//! Follows `docs/lesson.md` as it is printed, and holds its outputs and quotations to the truth.

use crate::server::{Api, Server, TASK, bash, submit};
use crate::support::*;
use serde_json::Value;
use std::{fs, path::Path, process::Command};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PAGE: &str = include_str!("../../docs/lesson.md");
const BREAK: &str = "=== the next block ===";

/// A fenced block, with the prose that leads to it.
struct Block {
    prose: String,
    language: &'static str,
    lines: Vec<&'static str>,
}

fn blocks() -> Vec<Block> {
    let (mut blocks, mut prose, mut page) = (Vec::new(), String::new(), PAGE.lines());
    while let Some(line) = page.next() {
        if line.starts_with("```") {
            let language = line.trim_start_matches('`');
            let fence = &line[..line.len() - language.len()];
            let lines = page.by_ref().take_while(|line| *line != fence).collect();
            blocks.push(Block { prose: std::mem::take(&mut prose), language, lines });
        } else {
            prose += line;
        }
    }
    blocks
}

/// Whether `shown` is `printed`, where a line of `...` stands for any lines.
fn fits(shown: &[&str], printed: &[&str]) -> bool {
    match shown {
        [] => printed.is_empty(),
        ["...", rest @ ..] => (0..=printed.len()).any(|skip| fits(rest, &printed[skip..])),
        [line, rest @ ..] => printed.first() == Some(line) && fits(rest, &printed[1..]),
    }
}

/// Runs the page's commands in one shell, all but the build. Returns what each block printed.
fn follow(folder: &Folder, blocks: &[Block]) -> Vec<String> {
    let commands = blocks.iter().filter(|block| block.language == "bash");
    let commands = Vec::from_iter(commands.map(|block| block.lines.join("\n")));
    assert!(commands[0].starts_with("cargo build "));
    let script = commands[1..].join(&format!("\necho '{BREAK}'\n"));
    let programs = Path::new(BASHLOOP).parent().unwrap().display();
    let mut bash = folder.command("bash");
    bash.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
    let run = run(bash.current_dir(ROOT).args(["-c", &format!("exec 2>&1\n{script}")]));
    run.stdout.split(&format!("{BREAK}\n")).map(String::from).collect()
}

#[test]
fn the_commands_print_what_the_page_shows() {
    let (folder, blocks) = (Folder::new(), blocks());
    let printed = follow(&folder, &blocks);
    let shown = Vec::from_iter(blocks.iter().filter(|block| block.language == "text"));
    assert_eq!(shown.len(), printed.len());
    for (shown, printed) in shown.iter().zip(&printed) {
        let same = fits(&shown.lines, &Vec::from_iter(printed.lines()));
        assert!(same, "the page shows:\n{}\n\nbut it printed:\n{printed}", shown.lines.join("\n"));
    }
    for (name, count) in [("home", 0), ("state/bashloop/backups", 0), ("tmp", 1)] {
        assert_eq!(fs::read_dir(folder.path(name)).unwrap().count(), count, "files in {name}");
    }
}

#[test]
fn the_replay_rebuilds_the_real_history_and_each_request_extends_the_last() {
    let (folder, blocks) = (Folder::new(), blocks());
    let replay = blocks.iter().position(|block| block.lines.concat().contains("real-run.jsonl"));
    follow(&folder, &blocks[..=replay.unwrap()]);
    let inside = |path: &Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let scratch = inside(folder.path("tmp").as_ref()).next().unwrap();
    let work = inside(&scratch).find(|path| path.join("requests").exists()).unwrap();

    let sent = |record: &Path| {
        let keys = ["type", "system", "model", "api", "text", "wire", "tokens"];
        let entries = entries(record.to_str().unwrap());
        Vec::<[Value; 7]>::from_iter(entries.iter().map(|entry| keys.map(|key| entry[key].clone())))
    };
    assert_eq!(sent(&work.join("run.jsonl")), sent(&scratch.join("real-run.jsonl")));
    let request = |n: usize| fs::read_to_string(work.join(format!("requests/{n}.json"))).unwrap();
    for n in 1..4 {
        assert!(request(n + 1).starts_with(request(n).strip_suffix("]}").unwrap()));
    }
}

/// A quotation is from the file that the prose before it links to last.
#[test]
fn the_quoted_code_is_in_the_source() {
    let quotations = Vec::from_iter(blocks().into_iter().filter(|block| block.language == "rust"));
    assert_has(quotations[1].lines[0], "pub fn run_loop(");
    for Block { prose, lines, .. } in quotations {
        let file = prose.rsplit_once("](../").unwrap().1.split_once(')').unwrap().0;
        let source = fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
        let indented =
            |width| String::from_iter(lines.iter().map(|line| format!("\n{:width$}{line}", "")));
        let found = (0..=16).any(|width| source.contains(&(indented(width) + "\n")));
        assert!(found, "{file} does not have:{}", indented(0));
    }
}

#[test]
fn the_links_lead_to_files() {
    for link in PAGE.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
        let link = link.split('#').next().unwrap();
        assert!(Path::new(ROOT).join("docs").join(link).is_file(), "{link}");
    }
}

/// Compiles a Cargo example, and returns a command that runs it on `TASK` in `folder`.
fn build_example(name: &str, folder: &Folder) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(ROOT).args(["build", "--locked", "--message-format=json", "--example", name]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let program =
        messages.find_map(|message| Some(message.ok()?["executable"].as_str()?.to_string()));
    let mut example = folder.command(&program.unwrap());
    example.arg(TASK);
    example
}

#[test]
fn the_minimal_agent_runs_commands_for_a_server_and_submits() {
    let folder = Folder::new();
    let server = Server::new(Api::Chat, [bash("echo $((6 * 7)) | tee answer"), submit("done")]);
    let mut example = build_example("minimal", &folder);
    let output = run(example.env("BASE_URL", server.url()).env("MODEL", "scripted"));
    assert_has(&output.stdout, "Stopped: Submitted");
    assert_eq!(server.last().told(), [TASK, "Exit code 0\n42\n"]);
    assert_eq!(folder.read("work/answer"), "42\n");
}

#[test]
fn the_fake_model_needs_no_server() {
    let folder = Folder::new();
    folder.write("work/heron", "");
    let output = run(&mut build_example("fake_model", &folder));
    assert_has(&output.stdout, r#"ToolResult("Exit code 0\nheron\n")"#);
    assert_has(&output.stdout, "Stopped: Submitted");
}

#[test]
fn the_stopping_rule_ends_a_run_at_its_first_repeated_step() {
    let server = Server::new(Api::Chat, ["ls", "pwd", "ls", "ls"].map(bash));
    let folder = Folder::new();
    let mut example = build_example("stopping_rule", &folder);
    let output = run(example.env("BASE_URL", server.url()).env("MODEL", "scripted"));
    assert_has(&output.stdout, r#"Stopped: Custom("RepeatedCommand")"#);
    assert_eq!(server.count(), 4);
}

#[test]
fn each_solution_is_under_30_lines() {
    for name in ["fake_model", "stopping_rule"] {
        let source = fs::read_to_string(format!("{ROOT}/docs/lesson/{name}.rs")).unwrap();
        assert!(source.lines().count() < 30, "{name}");
    }
}
