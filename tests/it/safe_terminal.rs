//! Pasting, approving and interrupting, on a pseudo-terminal.

use crate::support::*;
use crate::terminal::Terminal;

/// Sends each chunk of keys, with a pause after it, and returns the task.
fn enter_task(chunks: &[&str]) -> String {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, &folder.script(&[SUBMIT]), "-y", &[]);
    wait_until("it asks", || terminal.screen().contains("What is the task?"));
    for chunk in chunks {
        terminal.press(chunk);
        let last_word = chunk.rsplit(|c: char| !c.is_alphabetic()).next().unwrap();
        wait_until("the keys are echoed", || terminal.screen().contains(last_word));
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    terminal.finish(0).all("user")[0]["text"].as_str().unwrap().into()
}

#[test]
fn a_pasted_task_arrives_whole() {
    let long_line = "é word".repeat(2000);
    let task = format!("First line.\n\n\tIndented.\n{long_line}\nNo newline here");
    for newline in ["\n", "\r", "\r\n"] {
        let keys = task.replace('\n', newline);
        assert_eq!(enter_task(&[&keys, "\r"]), task);
        assert_eq!(
            enter_task(&["\x1b[200~", &keys, newline, "\x1b[201~", "and typed\r"]),
            format!("{task}\nand typed")
        );
    }
}

#[test]
fn a_paste_does_not_start_the_task_before_enter() {
    for keys in ["one\rtwo", "one\rtwo\r", "one\ntwo\n", "\x1b[200~one\rtwo\r\x1b[201~"] {
        let folder = Folder::new();
        let mut terminal = Terminal::open(&folder, &folder.script(&[SUBMIT]), "-y", &[]);
        wait_until("it asks", || terminal.screen().contains("What is the task?"));
        terminal.press(keys);
        std::thread::sleep(std::time::Duration::from_millis(1500));
        assert_lacks(&terminal.screen(), "Recording");
        terminal.press("\r");
        assert_eq!(terminal.finish(0).all("user")[0]["text"], "one\ntwo");
    }
}

#[test]
fn a_typed_task_can_be_corrected() {
    assert_eq!(enter_task(&["wrong\x15Fix thé\x7fe big\x17\x1b[Dbug\r"]), "Fix the bug");
}

#[test]
fn y_and_yes_approve_and_other_text_refuses() {
    let answers =
        [("y", true), ("YES", true), (" yes ", true), ("n", false), ("yes, but not that", false)];
    let commands: Vec<String> = (0..answers.len()).map(|index| format!("touch {index}")).collect();
    let commands: Vec<&str> = commands.iter().map(String::as_str).chain([SUBMIT]).collect();
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, &folder.script(&commands), "-t task", &[]);
    for (answer, _) in answers {
        terminal.answer(&format!("{answer}\r"));
    }
    terminal.answer("\r");
    terminal.finish(0);
    for (index, (answer, is_approved)) in answers.into_iter().enumerate() {
        assert_eq!(folder.has(&format!("work/{index}")), is_approved, "{answer}");
    }
}

#[test]
fn ctrl_c_at_a_prompt_stops_the_run_and_runs_nothing() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, &folder.script(&["touch ran"]), "-t task", &[]);
    terminal.answer("\x03");
    assert_has(&terminal.finish(1).stdout, "To go on");
    assert!(!folder.has("work/ran"));
}

#[test]
fn no_command_can_take_the_terminal() {
    let take_foreground = "python3 -c \"import os, signal; signal.signal(signal.SIGTTOU, signal.SIG_IGN); \
        os.tcsetpgrp(os.open('/dev/tty', os.O_RDWR), os.getpgrp())\"";
    let disable_ctrl_c = "trap '' TTOU; stty -isig </dev/tty";
    let commands =
        [take_foreground, disable_ctrl_c, "bash -ic true", "touch ready; sleep 600", SUBMIT];
    let folder = Folder::new();
    let flags = format!("-t task --timeout 0 --after {}", quote(take_foreground));
    let mut terminal = Terminal::open(&folder, &folder.script(&commands), &flags, &[]);
    for _ in 0..4 {
        terminal.answer("\r");
    }
    wait_until("the last command runs", || folder.has("work/ready"));
    terminal.press("\x03");
    assert_eq!(terminal.finish(130).all("result").len(), 3);
}
