//! Runs each recipe of `docs/recipes.md` as it is printed there.

use crate::server::{Api, Server, bash, submit};
use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

const PAGE: &str = include_str!("../../docs/recipes.md");

/// The code blocks under a heading.
fn blocks(heading: &str) -> String {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).expect(heading);
    section.split("```bash\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

fn path() -> String {
    let programs = Path::new(BASHLOOP).parent().unwrap().display();
    format!("{programs}:{}", std::env::var("PATH").unwrap())
}

/// The recipe, for a model that runs `commands`. Only `--json` is added.
fn recipe(folder: &Folder, heading: &str, commands: &[&str]) -> Command {
    let script = format!("bashloop() {{ command bashloop \"$@\" --json; }}\n{}", blocks(heading));
    let mut bash = folder.command("bash");
    bash.args(["-ec", &script]).env("PATH", path()).env("BASHLOOP_MODEL", folder.script(commands));
    bash
}

fn shell(folder: &Folder, script: &str) -> String {
    let run = run(folder.command("bash").args(["-ec", script]));
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    run.stdout
}

fn texts<'a>(run: &'a Run, kind: &str) -> Vec<&'a str> {
    run.all(kind).into_iter().map(|entry| entry["text"].as_str().unwrap()).collect()
}

const REPOSITORY: &str = "git init -q; git add -A; git -c user.name=test -c user.email= commit -q --allow-empty -m first";

#[test]
fn deny_git_push() {
    let folder = Folder::new();
    shell(&folder, &format!("{REPOSITORY}; git init -q --bare ../remote"));
    let commands = [
        "git push ../remote HEAD:plain",
        "true && git -C . \\\n push ../remote HEAD:wrapped",
        "git pu\"\"sh ../remote HEAD:disguised",
        SUBMIT,
    ];
    let run = run(&mut recipe(&folder, "Deny", &commands)).ended("Submitted");
    assert_has(run.told(0), "Do not push");
    assert_eq!(shell(&folder, "git -C ../remote branch").trim(), "disguised");
}

#[test]
fn lint_before_accepting() {
    let folder = Folder::new();
    folder.write("work/main.c", "int main(void) {\nint leftover;\nreturn 0;\n}\n");
    let commands = [SUBMIT, "sed -i /leftover/d main.c", SUBMIT];
    let run = run(&mut recipe(&folder, "Run the linter", &commands)).ended("Submitted");
    assert_eq!(run.result["steps"], 3);
    assert_has(texts(&run, "note")[0], "leftover");
}

#[test]
fn notice_a_repeated_command() {
    let folder = Folder::new();
    let run = run(&mut recipe(&folder, "Notice", &["ls", "touch new", "ls", "ls", SUBMIT]));
    let run = run.ended("Submitted");
    let note = run.entries.iter().position(|entry| entry["type"] == "note").unwrap();
    assert_eq!(run.entries[note - 1]["id"], "call3");
    assert_eq!(texts(&run, "note").len(), 1);
    assert_has(texts(&run, "note")[0], "ran this before");
}

/// Answers three requests, as a site that shows its report only to a session that the password opened.
fn wiki(listener: TcpListener) {
    for stream in listener.incoming().take(3) {
        let mut stream = BufReader::new(stream.unwrap());
        let lines = stream.by_ref().lines().map(|line| line.unwrap().to_lowercase());
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let mut form = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut form).unwrap();
        let answer = if head[0].starts_with("post /login ") && form == b"password=hunter2%26more" {
            "200 OK\r\nSet-Cookie: session=open\r\n\r\n"
        } else if head.iter().any(|line| line == "cookie: session=open") {
            "200 OK\r\n\r\nSales doubled."
        } else {
            "401 Unauthorized\r\n\r\nLogin required"
        };
        write!(stream.get_mut(), "HTTP/1.0 {answer}").unwrap();
    }
}

#[test]
fn clear_a_login_wall() {
    let (folder, listener) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let site = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(|| wiki(listener));
    folder.write("home/.wiki-password", "hunter2&more");
    let fetch = |flags| bash(&format!("curl -s {flags} {site}/report"));
    let replies = [fetch(""), bash("env"), fetch("-b ~/wiki.cookies"), submit("done")];
    let model = Server::new(Api::Chat, replies);
    let mut recipe = recipe(&folder, "Clear a login wall", &[]);
    recipe.env("WIKI", &site).env("BASHLOOP_MODEL", "llamacpp/local");
    let run = run(recipe.env("LLAMACPP_BASE_URL", format!("http://{}", model.address)));
    let (run, requests) = (run.ended("Submitted"), model.requests());
    assert_has(&requests[1].last_told(), "logged in");
    assert_has(&requests[3].last_told(), "Sales doubled.");
    let record = serde_json::json!(run.entries).to_string();
    for text in requests.iter().map(|request| request.text()).chain([&*record, &run.stderr]) {
        assert_lacks(text, "hunter2");
    }
}

#[test]
fn give_agents_md() {
    let folder = Folder::new();
    folder.write("work/AGENTS.md", "Indent with `tabs`, never $SPACES.");
    let run = run(&mut recipe(&folder, "Give the model `AGENTS.md`", &[SUBMIT])).ended("Submitted");
    assert_has(texts(&run, "user")[0], "Indent with `tabs`, never $SPACES.\nYour task");
}

#[test]
fn give_a_folder_of_skills() {
    let folder = Folder::new();
    let skills = ["notes", "charts"].map(|name| {
        let skill = format!("---\nname: {name}\ndescription: Writing {name}\n---\nThe details.\n");
        (folder.write(&format!("home/skills/{name}/SKILL.md"), skill), name)
    });
    let run = run(&mut recipe(&folder, "Give the model a directory", &[SUBMIT])).ended("Submitted");
    for (path, name) in skills {
        assert_has(texts(&run, "user")[0], &format!("{path}:description: Writing {name}"));
    }
    assert_lacks(texts(&run, "user")[0], "The details.");
}

const STOCK_SERVER: &str = r#"
from fastmcp import FastMCP

server = FastMCP("stock")

@server.tool
def count(item: str) -> int:
    """How many of an item are in stock."""
    return {"bolts": 4217}[item]

if __name__ == "__main__":
    server.run()
"#;

#[test]
#[ignore = "needs `.ci/tools mcp`"]
fn give_an_mcp_server() {
    let cache = r#"printf %s "${BASHLOOP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bashloop-ci}""#;
    let tools = PathBuf::from(run(Command::new("bash").args(["-c", cache])).stdout).join("mcp/bin");
    assert!(tools.join("fastmcp").exists(), "run .ci/tools mcp");
    let folder = Folder::new();
    let server = folder.write("stock.py", STOCK_SERVER);
    // The client and the server both read this file. Without it they look for a newer release.
    folder.write("work/.env", "FASTMCP_CHECK_FOR_UPDATES=off\n");
    let call = format!("fastmcp call {server} count item=bolts");
    let mut recipe = recipe(&folder, "Give the model an MCP", &[&call, SUBMIT]);
    recipe.env("MCP", &server).env("PATH", format!("{}:{}", tools.display(), path()));
    let run = run(&mut recipe).ended("Submitted");
    assert_has(texts(&run, "user")[0], &format!("fastmcp call {server} TOOL"));
    assert_has(texts(&run, "user")[0], "How many of an item");
    assert_has(run.output(0), "4217");
}

#[test]
fn call_a_sub_agent() {
    let (folder, heading) = (Folder::new(), "Call bashloop");
    let model = Server::new(Api::Chat, [bash("echo long search"), submit("It is in parse.c")]);
    let offered =
        blocks(heading).lines().find(|line| line.contains("QUESTION")).unwrap().to_string();
    let mut recipe =
        recipe(&folder, heading, &[&offered.replace("QUESTION", "Where is it?"), SUBMIT]);
    let run = run(recipe.env("LLAMACPP_BASE_URL", format!("http://{}", model.address)));
    assert_eq!(run.ended("Submitted").told(0), "Exit code 0\nIt is in parse.c\n");
    assert_eq!(model.requests()[0].told(), ["Where is it?"]);
}

#[test]
fn snapshot_and_rewind() {
    let folder = Folder::new();
    folder.write("work/edited", "start\n");
    folder.write("work/deleted", "start\n");
    shell(&folder, REPOSITORY);
    let commands = ["echo good >edited", "echo bad >edited; rm deleted; touch added", SUBMIT];
    let run = run(&mut recipe(&folder, "Snapshot", &commands)).ended("Submitted");
    assert_eq!(texts(&run, "note"), [""; 0]);
    assert_eq!(folder.read("work/edited"), "good\n");
    assert_eq!(shell(&folder, "git status --short; git log --format=%s"), " M edited\nfirst\n");
}
