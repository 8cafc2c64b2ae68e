"""Measures bashloop beside mini-swe-agent against a scripted model on loopback, and prints Markdown. Linux only."""

import argparse
import fcntl
import functools
import os
import platform
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import containers
import features
import growth
import others
import proxy
import scale
import steps
import task_cpu
from process import Failed, proc_field, succeeds
from programs import ROOT, Setting, Skipped
from table import Table

SECTIONS: dict[str, Callable[[Setting], Table]] = {
    "steps": steps.measure,
    "container": containers.step,
    "replay": containers.replay,
    "replay-conda": functools.partial(containers.replay, conda=True),
    "task-cpu": task_cpu.measure,
    "scale": scale.measure,
    "growth": growth.measure,
    "others": others.measure,
    "features": features.measure,
    "proxy": proxy.measure,
}
EXIT_CODES = "Exit codes: 0 done, even with sections skipped; 1 a section failed; 2 wrong usage."


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/speed/run", description=__doc__, epilog=EXIT_CODES)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    parser.add_argument(
        "--binaries",
        type=Path,
        metavar="DIRECTORY",
        help="measure the bashloop and bashloop-bench in DIRECTORY (default: build this checkout in release mode)",
    )
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the command")
    parser.add_argument("--rows", type=Path, metavar="FILE", help="for replay: SWE-bench rows with local images")
    parser.add_argument(
        "--replies", type=Path, metavar="FILE", help="for replay: JSON Lines of instance_id, replies and submission"
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    for name in given.sections:
        if name not in SECTIONS:
            parser.error(f"unknown section {name!r}: choose from {', '.join(SECTIONS)}")
    for name in ("bashloop", "bashloop-bench"):
        if given.binaries and not (given.binaries / name).is_file():
            parser.error(f"--binaries: {given.binaries} does not contain {name}")
    return given


def isolate() -> None:
    """Starts again in a network with only loopback, so that nothing can be fetched. Returns if there can be none."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    if succeeds([*unshare, "true"]):
        os.execvp("unshare", [*unshare, sys.executable, __file__, "--isolated", *sys.argv[1:]])


def switch_on_loopback() -> None:
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def hardware() -> str:
    processor = proc_field("cpuinfo", "model name") or platform.machine()
    memory = int(proc_field("meminfo", "MemTotal").split()[0]) / 2**20
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {processor}, {memory:.0f} GiB, Linux {platform.release()}"


def section(name: str, given: argparse.Namespace) -> bool:
    """Prints one section. False means that it failed."""
    print(f"\n## {name}\n", flush=True)
    start, load = time.monotonic(), os.getloadavg()[0]
    with tempfile.TemporaryDirectory(prefix="bashloop-speed-") as scratch:
        # The path must be absolute, because each program starts in a temporary working directory.
        binary_directory = (given.binaries or ROOT / "target/release").absolute()
        setting = Setting(Path(scratch), given.quick, given.isolated, given.rows, given.replies, binary_directory)
        try:
            table = SECTIONS[name](setting)
        except (Skipped, Failed) as reason:
            print(f"{type(reason).__name__}: {reason}", flush=True)
            return isinstance(reason, Skipped)
    print(table.format_markdown())
    took = time.monotonic() - start
    print(f"\nLoad average: {load:.2f} before, {os.getloadavg()[0]:.2f} after. Took {took:.0f} s.", flush=True)
    return True


def main() -> int:
    given = arguments()
    if given.isolated:
        switch_on_loopback()
    else:
        build = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
        if not given.binaries and subprocess.run(build, cwd=ROOT, check=False).returncode:
            return 1
        isolate()
    print(f"# Speed\n\n{hardware()}. The model is a script served from loopback.")
    if given.binaries:
        print(f"\nThe binaries are from `{given.binaries}`.")
    if given.quick:
        print("\nThis is a quick run with small sizes.")
    passed = [section(name, given) for name in given.sections or SECTIONS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
