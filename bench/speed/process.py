"""Runs programs, and reads their memory from /proc."""

import os
import resource
import select
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

Command = Sequence[str | Path]
# Seconds after which a program counts as hung.
PATIENCE = 900


class Failed(Exception):
    """A program did not do the work, so its time would mean nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


def succeeds(command: Command) -> bool:
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


class Process:
    """A running program, with its output going to a file. Leaving the `with` block ends it."""

    def __init__(self, command: Command, folder: Path, env: dict[str, str]) -> None:
        self.name = Path(command[0]).name
        self.log = log = open(os.memfd_create("log"), "w+b")  # noqa: SIM115
        self.start = time.perf_counter()
        self.child = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()
        self.log.close()

    def ends_within(self, seconds: float) -> bool:
        """Wakes at the very end, where Popen.wait with a timeout would poll."""
        with open(os.pidfd_open(self.child.pid), "rb") as handle:
            ended = bool(select.select([handle], [], [], seconds)[0])
        require(ended or time.perf_counter() - self.start < PATIENCE, f"{self.name} ran for over {PATIENCE} s")
        return ended

    def wait(self, codes: Sequence[int] = (0,)) -> float:
        """The seconds from launch to exit."""
        self.ends_within(PATIENCE)
        seconds = time.perf_counter() - self.start
        if (code := self.child.wait()) not in codes:
            self.log.seek(0)
            raise Failed(f"{self.name} exited with {code}:\n{self.log.read()[-2000:].decode(errors='replace')}")
        return seconds

    def peak_memory(self) -> int:
        """Its own highest resident size so far. (The one from wait4 would include ours, from before the exec.)"""
        return memory_field(f"{self.child.pid}/status", "VmHWM")

    def helpers_memory(self) -> int:
        """The sum of PSS, which counts a shared page once, over its descendants."""
        return sum(map(pss, descendants(self.child.pid)))

    def total_memory(self) -> int:
        return pss(self.child.pid) + self.helpers_memory()


def read_proc(path: str) -> str:
    """Empty for a process that has ended."""
    try:
        return Path("/proc", path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def proc_field(path: str, name: str) -> str:
    pairs = (line.partition(":") for line in read_proc(path).splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), "")


def memory_field(path: str, name: str) -> int:
    return int(proc_field(path, name).removesuffix("kB") or 0) * 1024


def pss(pid: int) -> int:
    return memory_field(f"{pid}/smaps_rollup", "Pss")


def descendants(root: int) -> list[int]:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if stat := read_proc(f"{pid}/stat"):
            children[int(stat.rpartition(")")[2].split()[1])].append(int(pid))
    family = [root]
    for member in family:
        family += children.pop(member, [])
    return family[1:]


def busy_seconds() -> float:
    """The processor time that the whole machine has used."""
    user, nice, system, _idle, _waiting, *interrupts = map(int, read_proc("stat").split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def read_child_cpu_seconds() -> float:
    """The user and system time of all our descendants that have ended and were waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
