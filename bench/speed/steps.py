"""One agent on the host: its launch, its steps and its memory."""

import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from process import Command, require
from programs import ENVIRONMENT, Setting, bashloop, mini
from server import Server, script
from table import BESIDE_MINI, Table, duration, megabytes
from work import COMMAND, SUBMIT, converse, require_outputs

Agent = Callable[[Setting, Server, Path], Command]


@dataclass
class Run:
    steps: list[float]
    memory: int
    helpers: int


def launch(setting: Setting, agent: Agent, runs: int) -> float:
    """One more launch comes first and does not count, since it fills the caches."""
    times = [
        converse(setting, lambda server: agent(setting, server, setting.folder() / "record"), [])[0]
        for _ in range(runs + 1)
    ]
    return median(times[1:])


def long_run(setting: Setting, agent: Agent, count: int) -> Run:
    """After the timed steps comes a pause, in which the processes around a running command can be weighed."""
    memory: list[int] = []
    with (
        Server({"solo": script([*[COMMAND] * count, "sleep 1", SUBMIT])}) as server,
        setting.start(agent(setting, server, setting.folder() / "record")) as process,
    ):
        weigh = threading.Timer(0.5, lambda: memory.extend([process.peak_memory(), process.helpers_memory()]))
        server.after_steps[count] = weigh.start
        process.wait()
    conversation = server.conversations["solo"]
    require_outputs(conversation, count)
    require(memory and all(memory), f"the memory of {process.name} could not be read")
    return Run(conversation.steps()[:count], *memory)


def bare(command: str, count: int) -> float:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        subprocess.run(
            ["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=ENVIRONMENT, check=True
        )
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def measure(setting: Setting) -> Table:
    setting.need_mini()
    launches, early, count = (1, 5, 10) if setting.quick else (5, 50, 250)
    table = Table(BESIDE_MINI)
    first = launch(setting, bashloop, launches), launch(setting, mini, launches)
    table.compare(f"Launch to first request, median of {launches}", *first, duration)
    ours, theirs = long_run(setting, bashloop, count), long_run(setting, mini, count)
    work = f"A step with 4 kB of output, median of the first {early}"
    table.compare(work, median(ours.steps[:early]), median(theirs.steps[:early]), duration)
    table.compare(f"The same, median of {count}", median(ours.steps), median(theirs.steps), duration)
    table.compare(f"Peak memory at {count} steps", ours.memory, theirs.memory, megabytes)
    table.compare(
        "The same, with helper processes", ours.memory + ours.helpers, theirs.memory + theirs.helpers, megabytes
    )
    table.notes.append(
        f"A step is the time from one request to the next. Bare `bash -c '{COMMAND}'` takes "
        f"{duration(bare(COMMAND, count))}. Memory is the agent's peak resident size; helpers add their PSS while a "
        "command runs, the command included."
    )
    return table
