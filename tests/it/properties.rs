//! Seeded random inputs against rules that must always hold, and the stated size limits.

use crate::model::empty_answers;
use crate::resume::{forgetful, recover, resume};
use crate::server::{Api, Call, Reply, Server, TASK, Turn, bash, body, list, say, submit, text};
use crate::support::{BASHLOOP, Folder, MARKER, Random, Run, SUBMIT, assert_has, entries, run};
use serde_json::{Value, json};
use std::fs::File;

pub fn pick<T: Clone>(random: &mut Random, choices: &[T]) -> T {
    choices[random.below(choices.len())].clone()
}

#[test]
fn the_model_sees_both_ends_of_any_output_and_the_true_count_between() {
    let pieces: [&[u8]; 9] =
        [b"a", b"word ", b"\n", b"\r\n", b"\0", b"\xff", "日本".as_bytes(), b"\x1b[2J", b"000"];
    let edges = [0, 1, 9_999, 10_000, 10_001, 65_535, 65_536, 131_072, 196_608, 196_609, 400_000];
    let (mut random, folder) = (Random(1), Folder::new());
    let sizes = Vec::from_iter(edges.into_iter().chain((0..30).map(|_| 1 << random.below(19))));
    let (mut outputs, mut commands) = (Vec::new(), Vec::new());
    for (index, size) in sizes.into_iter().enumerate() {
        let size = if index < edges.len() { size } else { random.below(size) };
        let bytes = std::iter::repeat_with(|| pick(&mut random, &pieces)).flatten().take(size);
        let (bytes, code) = (Vec::from_iter(bytes.copied()), random.below(256));
        let file = folder.write(&format!("output{index}"), &bytes);
        let (block, stream) = (pick(&mut random, &[61, 4096, 70_000]), 1 + random.below(2));
        commands.push(format!("dd if={file} bs={block} >&{stream} 2>/dev/null; exit {code}"));
        outputs.push((bytes, code));
    }
    let commands = Vec::from_iter(commands.iter().map(String::as_str).chain([SUBMIT]));
    let run = run(&mut folder.replay(&commands)).ended("Submitted");
    for (index, (bytes, code)) in outputs.iter().enumerate() {
        assert_eq!(run.all("result")[index]["exit_code"], *code);
        let (shown, lossy) = (run.output(index), String::from_utf8_lossy);
        if bytes.len() <= 10_000 {
            assert_eq!(shown, lossy(bytes));
            continue;
        }
        let (head, tail) = (lossy(&bytes[..5000]), lossy(&bytes[bytes.len() - 5000..]));
        let gap = shown.strip_prefix(&*head).and_then(|rest| rest.strip_suffix(&*tail));
        let gap = gap.unwrap_or_else(|| panic!("output {index} lost one of its ends"));
        assert!(gap.len() < 100);
        assert_has(gap, &format!(" {} ", bytes.len() - 10_000));
    }
}

/// A reply, and the command that it holds by construction.
fn fenced_reply(random: &mut Random) -> (String, Option<String>) {
    let prose = ["", "So.", "Use `ls` or ```bash inline.", "```python\nprint()\n```", "é 日本"];
    let plain = [": a", "", "  : 'é'", "# ```bash", ": \"``\"", "\t: $((1 << 2))"];
    let nested = [": <<'E'\n```\nE", ": <<'E'\n```bash\nls\n```\nE", ": '\n```\n'"];
    let mut lines = Vec::from_iter((0..random.below(4)).map(|_| pick(random, &plain)));
    let (kind, before, after) = (random.below(6), pick(random, &prose), pick(random, &prose[..3]));
    lines.push(if kind < 2 { pick(random, &nested) } else { ": last" });
    let (command, fence) = (lines.join("\n"), pick(random, &["```", "````", "`````"]));
    let (block, sound) = match kind {
        0 => (format!("````bash\n{command}\n````"), true),
        // The fence inside looks like the block's end. Half of the command must not run.
        1 => (format!("```bash\n{command}\n```"), false),
        2 => (format!("{fence}bash\n{command}"), false),
        3 => (format!("{fence}bash\n{command}\n{fence}\nOr:\n```bash\n:\n```"), false),
        _ => (format!("{fence}bash \n{command}\n{fence} "), true),
    };
    let reply = format!("{before}\n{block}\n{after}").replace('\n', pick(random, &["\n", "\r\n"]));
    (reply, sound.then_some(command))
}

#[test]
fn a_fenced_reply_gives_its_whole_command_or_none() {
    let mut random = Random(2);
    let cases = Vec::from_iter((0..120).map(|_| fenced_reply(&mut random)));
    let script = cases.chunks(2).flat_map(|two| [say(&two[0].0), say(&two[1].0), bash(":")]);
    let server = Server::new(Api::Text, script.chain([submit("done")]));
    let run = server.drive(&Folder::new(), &[]).ended("Submitted");
    for (index, (reply, command)) in cases.iter().enumerate() {
        let found = run.all("reply")[index + index / 2]["calls"][0]["command"].as_str();
        assert_eq!(found, command.as_deref(), "{reply}");
    }
}

#[test]
fn a_record_cut_at_any_byte_resumes() {
    for api in Api::ALL {
        let (mut random, server, folder) = (Random(api as u64), forgetful(api), Folder::new());
        server.drive(&folder, &["-o", &folder.path("whole")]).ended("Submitted");
        let whole = folder.read("whole");
        // Each line's end is tried with and without its newline, and so is the middle of a character.
        let ends = whole.match_indices('\n').flat_map(|(at, _)| [at, at + 1]);
        let inside = Vec::from_iter((0..12).map(|_| random.below(whole.len())));
        for at in ends.chain(inside).chain([0, 1, whole.rfind('語').unwrap() + 1]) {
            let kept = &whole.as_bytes()[..at];
            println!("{api:?}, cut at byte {at}");
            let run = recover(&server, &folder, &folder.write("cut", kept)).ended("Submitted");
            assert_eq!(run.all("user").len(), 1);
            let lines = kept.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            assert!(folder.read("cut").starts_with(&whole[..lines]));
        }
    }
}

#[test]
fn a_record_cut_at_every_byte_keeps_its_whole_lines_and_answers_each_call() {
    let folder = Folder::new();
    let whole = run(&mut folder.replay(&["echo 日本語", "exit 3", SUBMIT])).ended("Submitted");
    let bytes = std::fs::read(text(&whole.result["record"])).unwrap();
    let model = folder.script(&[]);
    for at in 0..bytes.len() {
        let path = folder.write("cut", &bytes[..at]);
        // The script has no reply, so the resume only repairs the record and adds an instruction.
        let flags = ["-m", &model, "-y", "-t", "Go on.", "--resume", &path];
        assert_eq!(folder.bashloop().args(flags).output().unwrap().status.code(), Some(1));
        // An entry that lacks only its newline is whole.
        let kept = bytes[..=at].iter().filter(|&&byte| byte == b'\n').count();
        let entries = entries(&path);
        assert_eq!(entries[..kept], whole.entries[..kept], "cut at byte {at}");
        let open = kept > 0 && entries[kept - 1]["type"] == "reply";
        let added = Vec::from_iter(entries[kept..].iter().map(|entry| text(&entry["type"])));
        let expected = open.then_some("result").into_iter().chain(["start", "user", "end"]);
        assert_eq!(added, Vec::from_iter(expected), "cut at byte {at}");
    }
}

fn malformed_reply(random: &mut Random, api: Api) -> Reply {
    if random.below(5) == 0 {
        let mut response = pick(random, &empty_answers(api));
        response["usage"] = json!({"input_tokens": 9, "output_tokens": 0});
        return body(response);
    }
    // Calls in one reply may share an id.
    let same = format!("same{}", random.below(1 << 30));
    let ids = [json!(""), Value::Null, json!(3), json!(same), json!(format!("a b/é{same}"))];
    let names = [json!("python"), json!(""), Value::Null, json!("a.b c"), json!(["bash"])];
    let broken = ["", "{", "{}", "[]", "null", "\"ls\"", "{}{}", r#"{"command":"a\u0000"}"#];
    let others = [json!({"command": ":"}), json!({}), json!([]), json!(7), Value::Null];
    let mut turn = Turn {
        text: pick(random, &["", " \n", "So.", "```bash", MARKER, "\0"]).into(),
        thinks: random.below(2) == 0,
        cut: random.below(5) == 0,
        usage: pick(random, &[None, Some(json!([])), Some(json!({"prompt_tokens": -1}))]),
        ..Turn::default()
    };
    for _ in 0..random.below(4) {
        let mut call = Call::bash(":");
        match random.below(5) {
            0 => call.id = pick(random, &ids),
            1 => call.name = pick(random, &names),
            2 => call.arguments = json!(pick(random, &broken)),
            3 => call.arguments = pick(random, &others),
            _ => {}
        }
        turn.calls.push(call);
    }
    // With neither content nor usage, it would be an outage.
    if turn.calls.is_empty() && turn.text.trim().is_empty() {
        turn.usage = None;
    }
    Reply::Turn(turn)
}

#[test]
fn the_history_stays_acceptable_to_every_api_under_any_mix_of_malformed_replies() {
    for api in Api::ALL {
        let (mut random, folder, mut script) = (Random(api as u64), Folder::new(), Vec::new());
        for _ in 0..25 {
            script.extend([0, 1].map(|_| malformed_reply(&mut random, api)));
            script.push(bash(":"));
        }
        let server = Server::new(api, script);
        let run = server.drive(&folder, &["--step-limit", "75"]).ended("LimitsExceeded");
        let asked = run.all("reply").into_iter().flat_map(|reply| list(&reply["calls"]));
        let answered = run.all("result").into_iter().map(|result| &result["id"]);
        assert!(asked.map(|call| &call["id"]).eq(answered));
        for next in Api::ALL {
            let (server, fork) = (Server::new(next, [submit("done")]), folder.path(next.name()));
            let flags = ["-o", &fork, "-m", "hosted_vllm/other"];
            resume(&server, &folder, text(&run.result["record"]), &flags).ended("Submitted");
        }
    }
}

/// Runs the agent in 300 MiB of address space, with endless zeros on stdin.
fn in_little_memory(server: &Server, folder: &Folder, flags: &[&str]) -> Run {
    let mut agent = folder.command("bash");
    agent.args(["-c", r#"ulimit -v 307200; exec "$@" < /dev/zero"#, "bash", BASHLOOP]);
    run(agent.args(server.flags()).args(["-y", "--json"]).args(flags))
}

#[test]
fn a_task_over_16_mib_or_a_record_over_1_gib_is_refused_unread() {
    let (server, folder) = (Server::new(Api::Chat, []), Folder::new());
    for (name, size) in [("task", 16 << 20), ("record", 1 << 30)] {
        File::create(folder.path(&format!("work/{name}"))).unwrap().set_len(size + 1).unwrap();
    }
    let cases = [
        (&["--task-file", "task"][..], "16 MiB"),
        (&["--task-file", "record"], "16 MiB"),
        (&["--task-file", "-"], "16 MiB"),
        (&["-t", TASK, "--system", "/dev/zero"], "16 MiB"),
        (&["--resume", "record"], "limit"),
        (&["-t", TASK, "-m", "replay/record"], "limit"),
    ];
    for (flags, words) in cases {
        let run = in_little_memory(&server, &folder, flags);
        assert_eq!(run.code, Some(2), "{flags:?}: {}", run.stderr);
        assert_has(&run.stderr, words);
    }
}

#[test]
fn a_reply_over_16_mib_is_refused_and_not_retried() {
    let reply = Reply::Http(200, String::new(), " ".repeat((16 << 20) + 1));
    let server = Server::new(Api::Chat, [reply]);
    let run = in_little_memory(&server, &Folder::new(), &["-t", TASK]).ended("Error");
    assert_has(&run.stderr, "16 MiB");
}
