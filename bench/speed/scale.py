"""Many tasks at once, with a model that takes its time."""

import json
import math
import time
from dataclasses import dataclass

from process import Process, busy_seconds, require
from programs import Setting, bashloop_batch, has_sandbox
from server import Server
from table import Table, duration, megabytes, number
from work import COMMAND, PROOF, make_tasks, results, solving

DELAY = 0.2


@dataclass
class Batch:
    seconds: float
    lost: int
    memory: list[int]
    # Processor time: the whole machine's, and the part of it that the server and the sampling took.
    busy: float
    measuring: float


def sample_memory(process: Process) -> list[int]:
    """Samples until the process ends, with pauses that keep the cost to a thirtieth of a core."""
    samples, pause = [], 0.2
    while not process.ends_within(pause):
        start = time.thread_time()
        samples.append(process.total_memory())
        pause = max(0.2, 30 * (time.thread_time() - start))
    return samples


def batch(setting: Setting, count: int, steps: int, delay: float, flags: list[str]) -> Batch:
    tasks, output = setting.folder(), setting.folder()
    scripts = dict.fromkeys(make_tasks(tasks, count), solving(steps))
    busy, measuring = busy_seconds(), time.process_time()
    with (
        Server(scripts, delay) as server,
        setting.start(bashloop_batch(setting, server, tasks, output, *flags)) as process,
    ):
        # Without a delay only the time is of interest.
        memory = sample_memory(process) if delay else []
        seconds = process.wait(codes=[0, 1])
        busy, measuring = busy_seconds() - busy, time.process_time() - measuring
    predicted = json.loads((output / "preds.json").read_text())
    whole = {result["instance_id"] for result in results(output).values() if result["resolved"]} & predicted.keys()
    kept = sum(server.conversations[name].last_request.count(PROOF) >= steps - 1 for name in whole)
    return Batch(seconds, count - kept, memory, busy, measuring)


def measure(setting: Setting) -> Table:
    count, steps, workers = (8, 5, 4) if setting.quick else (500, 40, 128)
    table = Table([f"{count} tasks of {steps} steps on {workers} workers", "bashloop", "Ratio"])
    waiting = math.ceil(count / workers) * steps * DELAY
    bare = setting.time(["bash", "-c", f"seq {count * steps} | xargs -n1 -P{workers} bash -c '{COMMAND}' >/dev/null"])
    table.add(f"The model's {duration(DELAY)} alone, calculated", duration(waiting))
    table.add("The bare commands alone", duration(bare))
    floor = max(waiting, bare)
    for name, confinement in [("Sandbox", []), ("`--no-sandbox`", ["--no-sandbox"])]:
        if not confinement and not has_sandbox():
            table.notes.append("Skipped the sandbox: bubblewrap is not installed, or cannot run here.")
            continue
        flags = ["-w", str(workers), *confinement]
        run = batch(setting, count, steps, DELAY, flags)
        table.add(f"{name}: tasks lost", str(run.lost))
        require(run.memory, "the batch ended before its memory was sampled")
        peak = max(run.memory)
        table.add(f"{name}: memory, highest of {len(run.memory)} samples", megabytes(peak))
        ratio = run.seconds / floor
        table.add(f"{name}: wall time", duration(run.seconds), f"{number(ratio)}x the longer")
        empty = batch(setting, workers, 1, 0, flags)
        require(empty.lost == 0, f"{empty.lost} tasks of one step were lost")
        fixed = empty.seconds / workers * count
        table.add(f"{name}: set-up and grading", duration(fixed), f"{fixed / run.seconds:.0%} of the wall time")
        share = f"{number(run.busy / run.seconds)} cores"
        table.add(f"{name}: processor time (measuring took {duration(run.measuring)})", duration(run.busy), share)
    table.notes.append(
        "A task is lost unless the model saw all its outputs, it is resolved and it is in `preds.json`. Memory is the "
        f"sum of PSS over the process tree. Set-up and grading is scaled from {workers} tasks that submit at once. "
        "Processor time is the whole machine's."
    )
    return table
