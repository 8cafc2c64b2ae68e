"""Every other command and option, on a small and a large input."""

import json
from collections.abc import Iterator
from statistics import median

from process import require
from programs import Setting, bashloop, bashloop_batch, has_sandbox
from server import Server
from steps import bare
from table import Table, duration
from work import COMMAND, converse, finished_run, make_tasks, require_outputs, resolved, results, solving

Times = Iterator[tuple[str, float]]
LARGE_COMMAND = f": {'x' * 32_000}; {COMMAND}; seq 150000"
HOOK = "cat >/dev/null"


def a_step(setting: Setting, command: str, sandbox: bool) -> Times:
    count = 3 if setting.quick else 30

    def step(api: str, *flags: str) -> float:
        record = setting.folder() / "record.jsonl"
        _, run = converse(
            setting, lambda server: [*bashloop(setting, server, record), "--api", api, *flags], [command] * count, api
        )
        return median(run.steps())

    yield "Bare `bash -c`", bare(command, count)
    for api in ("chat", "responses", "messages", "text"):
        yield f"A step, `--api {api}`", step(api)
    for flags in [["--before", HOOK], ["--after", HOOK], *[["--sandbox"]] * sandbox]:
        yield f"A step, `{flags[0]}`", step("chat", *flags)


def a_record(setting: Setting, steps: int) -> Times:
    record = setting.folder() / "record.jsonl"
    converse(setting, lambda server: bashloop(setting, server, record), [COMMAND] * steps)
    for form in ("text", "mini", "atif", "chat"):
        yield f"`show --format {form}`", setting.time([setting.bench_binary, "show", record, "--format", form], runs=3)
    seconds, run = converse(setting, lambda server: [*bashloop(setting, server, record, "--resume"), "-C", "."], [])
    require_outputs(run, steps)
    yield "`--resume`, to its first request", seconds


def task_folders(setting: Setting, count: int, files: int, sandbox: bool) -> Times:
    tasks, output = setting.folder(), setting.folder()
    names, flags = make_tasks(tasks, count, files), [] if sandbox else ["--no-sandbox"]
    yield "`check`", setting.time([setting.bench_binary, "check", tasks, *flags])
    with Server(dict.fromkeys(names, solving(1))) as server:
        yield "`run`, one step a task", setting.time(bashloop_batch(setting, server, tasks, output, *flags))
    for path, result in results(output).items():
        path.write_text(json.dumps(result | {"resolved": None}))
    yield "`grade`", setting.time([setting.bench_binary, "grade", output, *flags])
    require(resolved(output) == count, "`grade` did not resolve every task")


def a_report(setting: Setting, count: int) -> Times:
    output, _ = finished_run(setting, count)
    yield "`report`", setting.time([setting.bench_binary, "report", output], runs=3)
    yield "`report --csv`", setting.time([setting.bench_binary, "report", output, "--csv", "trials.csv"], runs=3)
    yield "`report --html`", setting.time([setting.bench_binary, "report", output, "--html", "report.html"], runs=3)


def measure(setting: Setting) -> Table:
    steps, files, tasks = (30, 100, 20) if setting.quick else (1000, 2000, 500)
    table, sandbox = Table(["Work", "Small input", "Time", "Large input", "Time"]), has_sandbox()

    def add(small: str, small_times: Times, large: str, large_times: Times) -> None:
        for (work, little), (_, much) in zip(small_times, large_times, strict=True):
            table.add(work, small, duration(little), large, duration(much))

    add("4 kB out", a_step(setting, COMMAND, sandbox), "32 kB in, 1 MB out", a_step(setting, LARGE_COMMAND, sandbox))
    add("10 steps", a_record(setting, 10), f"{steps:,} steps", a_record(setting, steps))
    large = f"3 tasks of {files:,} files"
    add("1 task of 1 file", task_folders(setting, 1, 1, sandbox), large, task_folders(setting, 3, files, sandbox))
    add("5 tasks of 40 steps", a_report(setting, 5), f"{tasks} tasks of 40 steps", a_report(setting, tasks))
    table.notes.append(f"The command of `--before` and `--after` is `{HOOK}`. A report's tasks are copies of one.")
    if not sandbox:
        table.notes.append(
            "Skipped `--sandbox`, and ran tasks unconfined: bubblewrap is not installed, or cannot run here."
        )
    return table
