"""Streams, summaries, snapshots, `best-of` and `import-commits`, at a usual size and at ten times that or more."""

import subprocess
from collections.abc import Callable
from functools import partial
from statistics import median

from process import require
from programs import Setting, Skipped, bashloop, bashloop_batch, has_sandbox
from server import Conversation, Server, chat, response, script
from streams import encode_streams
from table import Table, duration
from work import COMMAND, SUBMIT, make_tasks, require_outputs, resolved, solving

STREAM_COUNT = 10
HISTORY_SCRIPT = """git init -q . && mkdir tests
for number in $(seq 0 "$0"); do
    echo "$number" >value && echo "grep -x $number value" >tests/check.sh
    git add . && git -c user.name=speed -c user.email= commit -qm "Set the value to $number"
done"""


def run_script(setting: Setting, replies: list[bytes], *flags: str) -> Conversation:
    with Server({"solo": replies}) as server:
        setting.time([*bashloop(setting, server, setting.folder() / "record.jsonl"), *flags])
    return server.conversations["solo"]


def time_streamed_step(setting: Setting, token_count: int, api: str) -> float:
    replies = encode_streams([*[COMMAND] * STREAM_COUNT, SUBMIT], api, token_count)
    conversation = run_script(setting, replies, "--api", api, "--param", "stream=true")
    require_outputs(conversation, STREAM_COUNT)
    return median(conversation.steps())


def time_summary(setting: Setting, step_count: int) -> float:
    """The outputs are empty, so that there is none to elide first."""
    *steps, submission = script([*[f": {'x' * 1000}"] * step_count, SUBMIT])
    overflow = response({"error": {"message": "maximum context length is exceeded"}}, "400 Bad Request")
    conversation = run_script(setting, [*steps, overflow, chat("The summary."), submission])
    require(b"The summary." in conversation.last_request, "the last request has no summary")
    return sum(conversation.steps()[-2:])


def time_snapshot(setting: Setting, file_count: int) -> float:
    """An error saves the tree, and the same command restores it."""
    tasks, output = setting.folder(), setting.folder()
    [task_id] = make_tasks(tasks, 1, file_count)
    edit, submission = script(["echo right >value", SUBMIT])
    with Server({task_id: [edit, response({}, "401 Unauthorized"), submission]}) as server:
        command = bashloop_batch(setting, server, tasks, output)
        with setting.start(command) as process:
            seconds = process.wait(codes=[1])
        require((output / task_id / "snapshot.json").exists(), "the error left no snapshot")
        seconds += setting.time(command)
    require(resolved(output) == 1, "the resumed task is not resolved")
    return seconds


def time_best_of(setting: Setting, task_count: int) -> float:
    tasks, repeats, output = setting.folder(), setting.folder(), setting.folder() / "best"
    replies = [*script([f"echo other >value; {SUBMIT}", f"echo another >value; {SUBMIT}"]), *solving(1)]
    with Server(dict.fromkeys(make_tasks(tasks, task_count), replies)) as server:
        setting.time(bashloop_batch(setting, server, tasks, repeats, "--repeat", "3"))
    seconds = setting.time([setting.bench_binary, "best-of", repeats, "--check", "grep right value", "-o", output])
    require(resolved(output) == task_count, "`best-of` selected a patch that fails")
    return seconds


def time_import(setting: Setting, commit_count: int) -> float:
    repository, tasks = setting.folder(), setting.folder() / "tasks"
    subprocess.run(["bash", "-ec", HISTORY_SCRIPT, str(commit_count)], cwd=repository, check=True)
    seconds = setting.time([setting.bench_binary, "import-commits", repository, "-o", tasks, "--test", "bash {tests}"])
    require(len(list(tasks.glob("*/problem.md"))) == commit_count, "not every commit became a task")
    return seconds


def measure(setting: Setting) -> Table:
    if not has_sandbox():
        raise Skipped("bubblewrap is not installed, or cannot run here.")
    table = Table(["Work", "Small input", "Time", "Large input", "Time"])

    def add_row(work: str, time_work: Callable[[Setting, int], float], unit: str, small: int, large: int) -> None:
        large = 2 * small if setting.quick else large
        small_time, large_time = (duration(time_work(setting, size)) for size in (small, large))
        table.add(work, f"{small:,} {unit}", small_time, f"{large:,} {unit}", large_time)

    for api in ("chat", "responses", "messages"):
        add_row(f"A streamed step, `--api {api}`", partial(time_streamed_step, api=api), "events", 200, 20_000)
    add_row("A summary, from the overflow to the next step", time_summary, "steps", 50, 1000)
    add_row("`run` to an error, and again from its snapshot", time_snapshot, "files", 200, 2000)
    add_row("`best-of`, three distinct patches a task", time_best_of, "tasks", 3, 30)
    add_row("`import-commits`, all valid", time_import, "commits", 3, 30)
    return table
