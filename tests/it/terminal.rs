//! The agent on a pseudo-terminal, which util-linux's `script` provides.

use crate::support::*;
use serde_json::json;
use std::io::Write;
use std::process::Stdio;

pub struct Terminal {
    script: Running,
    record: String,
    answered: usize,
}

impl Terminal {
    /// `rest` is the end of a shell command: more flags, or redirections.
    pub fn open(folder: &Folder, model: &str, rest: &str, variables: &[(&str, &str)]) -> Self {
        let record = folder.path(&format!("{:x}.jsonl", generate_id()));
        let words = [BASHLOOP, "-m", model, "-o", &record].map(quote).join(" ");
        let mut script = folder.command("script");
        script.args(["-qefc", &format!("exec env --default-signal {words} {rest}"), "/dev/null"]);
        script.env("TERM", "xterm").envs(variables.iter().copied()).stdin(Stdio::piped());
        Self { script: start(&mut script), record, answered: 0 }
    }

    pub fn screen(&self) -> String {
        self.script.printed("stdout")
    }

    pub fn press(&mut self, keys: &str) {
        self.script.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn await_prompt(&self) {
        wait_until("it asks", || self.screen().matches("Enter").count() > self.answered);
    }

    pub fn answer(&mut self, keys: &str) {
        self.await_prompt();
        self.press(keys);
        self.answered += 1;
    }

    /// The whole screen is in `stdout`.
    pub fn finish(self, code: i32) -> Run {
        let run = self.script.finish();
        assert_eq!(run.code, Some(code), "{}", run.stdout);
        Run { entries: entries(&self.record), ..run }
    }
}

/// The screen without the agent's own colours and the terminal's line ends.
fn plain(screen: &str) -> String {
    let mut pieces = screen.split("\x1b[");
    let mut text = pieces.next().unwrap().to_string();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        text += &rest.strip_prefix('m').map_or(format!("\x1b[{piece}"), String::from);
    }
    text.replace("\r\n", "\n")
}

#[test]
fn enter_runs_a_command_and_text_refuses_it() {
    let folder = Folder::new();
    let script = folder.script(&["touch first", "touch second", SUBMIT]);
    let mut terminal = Terminal::open(&folder, &script, "-t task", &[]);
    terminal.await_prompt();
    assert_has(&terminal.screen(), "touch first");
    assert!(!folder.has("work/first"));
    for keys in ["\r", "no, use \"é\" instead\r", "\r"] {
        terminal.answer(keys);
    }
    let run = terminal.finish(0);
    assert!(folder.has("work/first") && !folder.has("work/second"));
    assert_has(run.told(1), "no, use \"é\" instead");
}

#[test]
fn s11_an_early_enter_confirms_nothing() {
    let folder = Folder::new();
    let slow = "touch begun; while [ -e begun ]; do sleep 0.05; done";
    let script = folder.script(&[slow, "touch unseen", SUBMIT]);
    let mut terminal = Terminal::open(&folder, &script, "-t task --step-limit 2", &[]);
    terminal.answer("\r");
    wait_until("the command runs", || folder.has("work/begun"));
    let before = terminal.screen().len();
    terminal.press("\r");
    wait_until("the terminal echoes it", || terminal.screen().len() > before);
    std::fs::remove_file(folder.path("work/begun")).unwrap();
    terminal.answer("no\r");
    terminal.finish(3);
    assert!(!folder.has("work/unseen"));
}

#[test]
fn the_end_of_input_is_no_consent() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, &folder.script(&["touch ran"]), "-t task", &[]);
    terminal.answer("\x04");
    terminal.finish(1);
    assert!(!folder.has("work/ran"));
}

#[test]
fn with_no_terminal_it_needs_yolo() {
    let folder = Folder::new();
    let run = run(folder.bashloop().args(["-m", &folder.script(&["touch ran"]), "-t", "task"]));
    assert_eq!((run.code, folder.has("work/ran")), (Some(2), false));
    assert_has(&run.stderr, "-y");
}

#[test]
fn the_task_is_asked_for() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, &folder.script(&[SUBMIT]), "-y", &[]);
    wait_until("it asks", || terminal.screen().contains("task"));
    terminal.press("Mend the fence.\r");
    assert_eq!(terminal.finish(0).all("user")[0]["text"], "Mend the fence.");
}

#[test]
fn a_gate_comes_before_the_question() {
    let folder = Folder::new();
    let script = folder.script(&["touch ran", SUBMIT]);
    let mut terminal = Terminal::open(&folder, &script, "-t task --before '! grep touch'", &[]);
    terminal.answer("\r");
    assert_eq!(terminal.finish(0).stdout.matches("Enter").count(), 1);
    assert!(!folder.has("work/ran"));
}

#[test]
fn colour_is_for_terminals_without_no_color() {
    let folder = Folder::new();
    let script = folder.script(&["echo hello", SUBMIT]);
    let screen =
        |rest, variables| Terminal::open(&folder, &script, rest, variables).finish(0).stdout;
    assert_has(&screen("-y -t task", &[]), "\x1b[");
    assert_has(&screen("-y -t task", &[("NO_COLOR", "")]), "\x1b[");
    let colourless = screen("-y -t task", &[("NO_COLOR", "1")]);
    assert_eq!(screen("-y -t task 2>log", &[]), "");
    for text in [colourless, folder.read("work/log")] {
        assert_has(&text, "hello");
        assert_lacks(&text, "\x1b");
    }
}

#[test]
fn s11_escape_sequences_are_inert_wherever_they_come_from() {
    let hostile = "\x1b[2J\x1b]0;title\x07\x1b[8m\r\x08\u{9b}2K\u{202e}";
    let command = format!("printf %s 'command{hostile}' | tee written");
    let call = |command: &str| json!([{"id": "a", "command": command}]);
    let replies = [
        json!({"type": "start", "format": 1}),
        json!({"type": "reply", "text": format!("words{hostile}"), "calls": call(&command)}),
        json!({"type": "reply", "calls": call(&format!("{SUBMIT}; cat written"))}),
    ];
    let folder = Folder::new();
    let script = folder.write("script.jsonl", replies.map(|reply| format!("{reply}\n")).concat());
    let flags = "-t task --after 'cat written'";
    let mut terminal = Terminal::open(&folder, &format!("replay/{script}"), flags, &[]);
    terminal.answer("\r");
    terminal.answer("\r");
    let screen = terminal.finish(0).stdout;
    assert_lacks(&screen, "\x1b[8m");
    let screen = plain(&screen);
    assert!(!screen.contains(['\x1b', '\x07', '\r', '\x08', '\u{9b}', '\u{202e}']), "{screen:?}");
    assert_has(&screen, "words");
    assert_eq!(folder.read("work/written"), format!("command{hostile}"));
}

#[test]
fn s11_the_whole_command_is_shown_before_the_question() {
    let lines = Vec::from_iter((0..100).map(|line| format!(": {} end{line}.", "x".repeat(300))));
    let folder = Folder::new();
    let terminal = Terminal::open(&folder, &folder.script(&[&lines.join("\n")]), "-t task", &[]);
    terminal.await_prompt();
    let screen = terminal.screen();
    lines.iter().for_each(|line| assert_has(&screen, line));
}

#[test]
fn s7_a_command_that_reads_the_terminal_returns_and_gets_nothing() {
    let folder = Folder::new();
    let script = folder.script(&["read -r line </dev/tty && touch got", "cat /dev/tty", SUBMIT]);
    let mut terminal = Terminal::open(&folder, &script, "-y -t task --timeout 0", &[]);
    terminal.press("typed\r");
    assert_lacks(terminal.finish(0).told(1), "typed");
    assert!(!folder.has("work/got"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_sandbox_cannot_reach_the_terminal() {
    let folder = Folder::new();
    let script = folder
        .script(&["for tty in /dev/tty /dev/console; do echo $((6 * 7))nd >$tty; done", SUBMIT]);
    let run = Terminal::open(&folder, &script, "-y -t task --sandbox", &[]).finish(0);
    assert_has(run.told(0), "/dev/tty");
    assert_lacks(&run.stdout, "42nd");
}
