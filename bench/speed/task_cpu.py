"""The CPU time that the bench and all its processes spend on one task, set-up and grading included."""

from statistics import median

from process import read_child_cpu_seconds, require
from programs import Setting, Skipped, bashloop_batch, has_sandbox
from server import Server
from table import Table, duration
from work import make_tasks, resolved, solving

RUN_COUNT = 3


def measure_task(setting: Setting, task_count: int, file_count: int, step_count: int) -> float:
    """Returns the median over RUN_COUNT batches of the CPU seconds for each task."""
    task_directory = setting.folder()
    scripts = dict.fromkeys(make_tasks(task_directory, task_count, file_count), solving(step_count))
    samples = []
    for _ in range(RUN_COUNT):
        output_directory = setting.folder()
        earlier_seconds = read_child_cpu_seconds()
        with Server(scripts) as server:
            setting.time(bashloop_batch(setting, server, task_directory, output_directory))
        samples.append((read_child_cpu_seconds() - earlier_seconds) / task_count)
        require(resolved(output_directory) == task_count, f"not all {task_count} tasks were resolved")
    return median(samples)


def measure(setting: Setting) -> Table:
    if not has_sandbox():
        raise Skipped("bubblewrap is not installed, or cannot run here.")
    task_count, file_count = (2, 200) if setting.quick else (10, 20_000)
    table = Table(["A sandboxed task in a plain directory", "CPU"])
    table.add("1 file, 1 step", duration(measure_task(setting, task_count, 1, 1)))
    table.add("1 file, 40 steps", duration(measure_task(setting, task_count, 1, 40)))
    table.add(f"{file_count:,} files, 1 step", duration(measure_task(setting, 1, file_count, 1)))
    table.notes.append(
        "User and system time of the bench and its descendants, with set-up and grading; the median of "
        f"{RUN_COUNT} batches. A batch has {task_count} tasks of 1 file, or one large task."
    )
    return table
