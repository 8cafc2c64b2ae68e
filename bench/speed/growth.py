"""How a very long run and a very large batch weigh."""

import json
from functools import partial
from statistics import median

from process import Command, require
from programs import Setting, bashloop
from server import Server, script
from table import Table, duration, megabytes, number
from work import COMMAND, SUBMIT, finished_run, require_outputs


def long_run(setting: Setting, table: Table, marks: list[int]) -> None:
    record = setting.folder() / "record.jsonl"
    sizes: dict[int, int] = {}
    memory: dict[int, int] = {}

    def weigh(mark: int) -> None:
        sizes[mark], memory[mark] = record.stat().st_size, process.peak_memory()

    with Server({"solo": script([*[COMMAND] * marks[-1], SUBMIT])}) as server:
        server.after_steps = {mark: partial(weigh, mark) for mark in marks}
        with setting.start(bashloop(setting, server, record)) as process:
            process.wait()
    require_outputs(conversation := server.conversations["solo"], marks[-1])
    for mark in marks:
        step = duration(median(conversation.steps()[:mark][-50:]))
        table.add(
            f"At {mark:,} steps: record, peak memory, a step",
            f"{megabytes(sizes[mark])}, {megabytes(memory[mark])}, {step}",
        )

    first, middle, last = marks
    bend = (sizes[last] - sizes[middle]) / (last - middle) / ((sizes[middle] - sizes[first]) / (middle - first))
    table.add("Record added by a late step, over an early one", f"{number(bend)}x")
    slope = (memory[last] - memory[first]) / (sizes[last] - sizes[first])
    table.add("Memory added, over record added", f"{number(slope)}x")


def large_batch(setting: Setting, table: Table, count: int) -> None:
    output, rerun = finished_run(setting, count)
    report: Command = [setting.bench_binary, "report", output]
    for work, command in [("A rerun with nothing to do", rerun), ("`report`", report)]:
        seconds = setting.time(command, runs=3)
        table.add(f"{work}, {count:,} tasks", duration(seconds))
    require(len(json.loads((output / "preds.json").read_text())) == count, "the rerun left tasks out of preds.json")
    table.notes.append(
        "One task of the batch was run, and the others are copies of it. The files are in the page cache."
    )


def measure(setting: Setting) -> Table:
    table = Table(["Work", "bashloop"])
    long_run(setting, table, [10, 40, 100] if setting.quick else [250, 1000, 2500])
    large_batch(setting, table, 50 if setting.quick else 5000)
    return table
