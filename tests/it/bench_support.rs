//! What the tests of `run`, `grade` and `check` share. None of them can reach a registry or the rows API.

use crate::server::{self, Api, Request, Server};
use crate::support::*;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

pub const BENCH: &str = env!("CARGO_BIN_EXE_bashloop-bench");
pub const BASE: &str = "bashloop-test:base";
/// Solves a task that `Site::task` wrote.
pub const FIX: &str = "echo fixed >state";

/// Docker with no way to pull, which marks its containers as this test's.
const DOCKER: &str = r#"case $1 in
pull) echo 'the tests pull nothing' >&2; exit 1 ;;
run) exec docker run --label "site=$site" "${@:2}" ;;
*) exec docker "$@" ;;
esac"#;

/// An engine whose containers are empty folders. It has every image that is not called `missing`,
/// and that one too once the file `pullable` exists.
const PRETEND: &str = r#"[[ $1 == exec ]] || echo "$*" >>"$site/engine.log"
case $1 in
image) [[ $* != *missing* ]] ;;
pull) [[ -e $site/pullable ]] || { echo 'manifest unknown' >&2; exit 1; } ;;
run)
  while [[ $1 != --name ]]; do shift; done
  mkdir -p "$site/boxes/$2/testbed"; touch "$site/boxes/$2/testbed/README"; echo started; read -r ;;
exec) cd "$site/boxes/${*: -3:1}/testbed" && TMPDIR=${PWD%/*} exec setsid -w bash -p ;;
esac"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Host,
    Sandbox,
    Docker,
}

/// Runs each named function of a `&Site` in all three places.
macro_rules! everywhere {
    ($($test:ident)*) => {
        mod host {
            use crate::bench_support::*;
            $(#[test] fn $test() { super::$test(&Site::new(Place::Host)) })*
        }
        mod sandbox {
            use crate::bench_support::*;
            $(#[test] #[ignore = "needs bubblewrap"]
            fn $test() { super::$test(&Site::new(Place::Sandbox)) })*
        }
        mod docker {
            use crate::bench_support::*;
            $(#[test] #[ignore = "needs Docker"]
            fn $test() { super::$test(&Site::new(Place::Docker)) })*
        }
    };
}
pub(crate) use everywhere;

/// A folder whose `work/` holds `tasks/` or `rows.jsonl`, and the output folder `out/`.
pub struct Site {
    pub folder: Folder,
    pub place: Place,
}

impl Site {
    pub fn new(place: Place) -> Self {
        let mut site = Self { folder: Folder::new(), place };
        site.use_place(place);
        site
    }

    pub fn use_place(&mut self, place: Place) {
        let engine = if place == Place::Docker { DOCKER } else { PRETEND };
        self.folder.program("engine", &format!("site={}\n{engine}", quote(&self.folder.path("."))));
        self.place = place;
    }

    /// A site on the host with these tasks.
    pub fn with(ids: &[&str]) -> Self {
        let site = Self::new(Place::Host);
        ids.iter().for_each(|id| site.task(id));
        site
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.folder.write(&format!("work/{name}"), content)
    }

    pub fn read(&self, name: &str) -> String {
        self.folder.read(&format!("work/{name}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.has(&format!("work/{name}"))
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path(&format!("work/{name}"))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        self.read(name).parse().unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn result(&self, id: &str) -> Value {
        self.json(&format!("out/{id}/result.json"))
    }

    /// The ids in `preds.json`.
    pub fn predicted(&self, dir: &str) -> Vec<String> {
        self.json(&format!("{dir}/preds.json")).as_object().unwrap().keys().cloned().collect()
    }

    pub fn patch(&self, id: &str) -> String {
        self.json("out/preds.json")[id]["model_patch"].as_str().unwrap().into()
    }

    /// What the model was told of each of its commands.
    pub fn told(&self, id: &str) -> Vec<String> {
        let entries = entries(&self.path(&format!("out/{id}/record.jsonl")));
        let results = entries.iter().filter(|entry| entry["type"] == "result");
        results.map(|result| server::text(&result["text"]).into()).collect()
    }

    /// A figure in the report on these folders, as it is shown.
    #[track_caller]
    pub fn figure(&self, folders: &str, name: &str) -> String {
        let report = run(&mut self.bench(&format!("report {folders}"))).stdout;
        let figure = report.lines().find_map(|line| line.trim().strip_prefix(name));
        figure.unwrap_or_else(|| panic!("no {name} in:\n{report}")).trim().into()
    }

    /// Writes a task whose problem is its id, and which `FIX` solves.
    pub fn task(&self, id: &str) {
        self.write(&format!("tasks/{id}/problem.md"), format!("{id}\n"));
        self.write(&format!("tasks/{id}/repo/state"), "broken\n");
        self.write(&format!("tasks/{id}/tests/test.sh"), "grep -x fixed state\n");
        self.limits(id, json!({}));
    }

    /// Writes a task's `task.json`.
    pub fn limits(&self, id: &str, mut limits: Value) {
        if self.place == Place::Docker && limits["image"].is_null() {
            limits["image"] = json!(BASE);
        }
        self.write(&format!("tasks/{id}/task.json"), limits.to_string());
    }

    pub fn rows(&self, rows: &[Value]) {
        self.write("rows.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    }

    /// Any program, in the environment that the bench gets.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.folder.command(program);
        command.env("BASHLOOP_ENGINE", self.folder.path("engine")).env("BASHLOOP_ROWS_API", "none");
        command.env("BASHLOOP_GRADER", self.folder.path("grader"));
        command.envs(std::env::vars().filter(|(name, _)| name.starts_with("DOCKER_")));
        command
    }

    /// The bench with these words, which spaces divide.
    pub fn bench(&self, words: &str) -> Command {
        let mut bench = self.command(BENCH);
        let mut arguments = words.split_whitespace();
        let subcommand = arguments.next().unwrap();
        let opens_workspaces =
            ["run", "grade", "check", "best-of", "import-commits"].contains(&subcommand);
        bench.arg(subcommand);
        bench.args((self.place == Place::Host && opens_workspaces).then_some("--no-sandbox"));
        bench.args(arguments);
        bench
    }

    /// `run` into `out/`, with a model that gives these commands and then submits.
    pub fn replay(&self, words: &str, commands: &[&str]) -> Command {
        let model = self.folder.script(&[commands, &[SUBMIT]].concat());
        let mut bench = self.bench(&format!("run -o out -m {model}"));
        bench.args(words.split_whitespace());
        bench
    }

    /// `run` into `out/` against a server. Flags for the agent may be added.
    pub fn served(&self, words: &str, server: &Server) -> Command {
        let (url, api) = (server.url(), server.api.name());
        let agent = format!("-- --api {api} --base-url {url}");
        self.bench(&format!("run -o out -m hosted_vllm/scripted {words} {agent}"))
    }

    /// `run` into `out/` with another harness.
    pub fn other(&self, harness: &str, words: &str) -> Command {
        let mut bench = self.bench("run tasks -o out -m some/model");
        bench.args(["--agent", harness]).args(words.split_whitespace());
        bench
    }

    /// The output of a script, run in `work/`, that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut bash = self.command("bash");
        let done = run(bash.args(["-ec", &format!("{GIT}{script}")]));
        assert_eq!(done.code, Some(0), "{script}\n{}{}", done.stdout, done.stderr);
        done.stdout
    }

    /// Builds an image from a local one. `script` runs in it, and `more` ends the Dockerfile.
    pub fn image(&self, name: &str, script: &str, more: &str) -> String {
        let run = json!(["bash", "-ec", format!("{GIT}{script}")]);
        self.write("image/Dockerfile", format!("FROM {BASE}\nRUN {run}\n{more}\n"));
        let image = format!("bashloop-test:{name}");
        let build = format!("docker build -q --force-rm --network none -t {image} image");
        self.sh(&format!("docker image inspect {BASE}; {build}"));
        image
    }

    /// This site's containers, the stopped ones too if `flags` is `-a`.
    pub fn containers(&self, flags: &str) -> String {
        let label = quote(&format!("label=site={}", self.folder.path(".")));
        self.sh(&format!("docker ps -q {flags} --filter {label}"))
    }
}

const GIT: &str = "git() { command git -c user.name=test -c user.email= \"$@\"; }\n";

/// Runs the bench, checks its exit code, and returns what it said.
#[track_caller]
pub fn exits(code: i32, bench: &mut Command) -> String {
    let done = run(bench);
    assert_eq!(done.code, Some(code), "{:.5000}", done.stderr);
    done.stderr
}

/// A row whose problem is its id.
pub fn row(id: &str, more: Value) -> Value {
    let mut row = json!({"instance_id": id, "problem_statement": id, "eval_script": "true"});
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

pub fn task_of(request: &Request) -> String {
    let task_text = request.told().remove(0);
    task_text.split("\n\nHidden tests will decide").next().unwrap().into()
}

/// How many replies the model has given in this conversation.
pub fn step_of(request: &Request) -> usize {
    request.messages().iter().filter(|message| message["role"] == "assistant").count()
}

/// The reply of a model that solves a task in one step and submits in the next.
pub fn solve(request: &Request) -> server::Reply {
    if step_of(request) == 0 { server::bash(FIX) } else { server::submit("done") }
}

pub fn solver() -> Server {
    Server::with(Api::Chat, solve)
}

/// The tasks that were begun, in order.
pub fn begun(server: &Server) -> Vec<String> {
    server.requests().iter().filter(|request| step_of(request) == 0).map(task_of).collect()
}

/// The paths that a patch changes. They must need no quotes.
pub fn changed(patch: &str) -> Vec<&str> {
    let headers = patch.lines().filter(|line| line.starts_with("diff --git "));
    headers.map(|line| line.rsplit_once(" b/").unwrap().1).collect()
}

pub fn project(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).to_str().unwrap().into()
}

/// A path in the folder where `.ci/` puts what it installs. It must be there.
pub fn installed(path: &str) -> String {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let user = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home + "/.cache"));
    let cache = variable("BASHLOOP_CACHE").or(user.map(|user| user + "/bashloop-ci"));
    let path = format!("{}/{path}", cache.unwrap());
    assert!(Path::new(&path).exists(), "{path} is missing; .ci/run prepares it");
    path
}
