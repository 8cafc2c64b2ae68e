"""The two batch runners in Docker: one step under conda, and whole recorded runs."""

import json
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from process import Command, Failed, require
from programs import Setting, Skipped, bashloop_batch, mini_batch, need_images
from server import Conversation, Server, chat, script, tagged
from table import BESIDE_MINI, Table, duration
from work import COMMAND, SUBMIT, require_outputs, results

CONDA = "bashloop-test:conda"
WORKERS = 2
# A task's image as the official ones are: its .bashrc activates conda. The task's own Python still comes first.
WITH_CONDA = f"""FROM {CONDA}
RUN rm -r /testbed
COPY --from=TASK /testbed /testbed
COPY --from=TASK /opt/testbed /opt/testbed
COPY --from=TASK /root/.bashrc /root/.task
RUN cat /root/.task >>/root/.bashrc
STOPSIGNAL SIGKILL
"""
# Its stock settings for fenced replies, with the fence that these replies use and the BASH_ENV of swebench.yaml.
MINI_FENCED = [
    "swebench_backticks.yaml",
    "model.model_class=litellm_textbased",
    r"model.action_regex=```bash\s*\n(.*?)\n```",
    "environment.env.BASH_ENV=/root/.bashrc",
]


@dataclass
class Batch:
    # From the launch to the last write of preds.json.
    seconds: float
    output: Path
    conversations: dict[str, Conversation]


def run_both(
    setting: Setting, rows: Sequence[Mapping[str, str]], scripts: Mapping[str, Sequence[bytes]], fenced: bool
) -> tuple[Batch, Batch]:
    """bashloop's batch and mini-swe-agent's, in containers with no network."""
    file = setting.folder() / "test.jsonl"
    with file.open("w") as lines:
        for row in rows:
            name, task = row["instance_id"], tagged(row["instance_id"], row["problem_statement"])
            print(json.dumps({"instance_id": name, "problem_statement": task, "image_name": row["image"]}), file=lines)

    def timed(server: Server, output: Path, command: Command) -> Batch:
        start = time.time()
        setting.time(command)
        return Batch((output / "preds.json").stat().st_mtime - start, output, server.conversations)

    with Server(scripts) as server:
        command = bashloop_batch(setting, server, file, output := setting.folder(), "-w", str(WORKERS))
        ours = timed(server, output, [*command, "--api", "text" if fenced else "chat"])
    label = f"bashloop-speed={setting.scratch.name}"
    settings = MINI_FENCED if fenced else ["swebench.yaml"]
    docker = "environment.run_args=" + json.dumps(["--rm", "--network=none", "--pull=never", f"--label={label}"])
    try:
        with Server(scripts) as server:
            output = setting.folder()
            return ours, timed(server, output, mini_batch(server, file, output, WORKERS, *settings, docker))
    finally:
        remove_containers(label)


def remove_containers(label: str) -> None:
    """mini-swe-agent's containers outlive it."""
    if left := subprocess.check_output(["docker", "ps", "-aq", "--filter", f"label={label}"], text=True).split():
        subprocess.run(["docker", "rm", "-f", *left], capture_output=True, check=False)


def step(setting: Setting) -> Table:
    setting.need_mini()
    need_images([CONDA], "run `.ci/images base conda`")
    count = 3 if setting.quick else 30
    row = {"instance_id": "conda", "problem_statement": "Follow the script.", "image": CONDA}
    replies = script([*[f"{COMMAND}; command -v python"] * count, SUBMIT])
    medians = []
    for batch in run_both(setting, [row], {"conda": replies}, fenced=False):
        require_outputs(batch.conversations["conda"], count, b"/envs/testbed/bin/python")
        medians.append(median(batch.conversations["conda"].steps()))
    table = Table(BESIDE_MINI)
    table.compare(f"A step in a container that activates conda, median of {count}", medians[0], medians[1], duration)
    table.notes.append("Under both, every command found the Python of the activated environment.")
    return table


def read_lines(path: Path | None, flag: str, *keys: str) -> dict[str, Any]:
    """The objects of a JSON Lines file, by instance_id."""
    if path is None:
        raise Skipped(f"give {flag} FILE.")
    try:
        objects = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        return {each["instance_id"]: {key: each[key] for key in ("instance_id", *keys)} for each in objects}
    except FileNotFoundError:
        raise Skipped(f"there is no {path}.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failed(f"{flag} takes JSON Lines with instance_id, {' and '.join(keys)}; {path} gave {error!r}") from None


def our_work(output: Path, name: str) -> tuple[int, str]:
    """How many commands ran, and the diff that the last one printed."""
    entries = map(json.loads, (output / name / "record.jsonl").read_bytes().splitlines())
    return sum("exit_code" in entry for entry in entries), results(output)[output / name / "result.json"]["submission"]


def their_work(output: Path, name: str) -> tuple[int, str]:
    require((path := output / name / f"{name}.traj.json").exists(), f"mini-swe-agent did not start {name}")
    trajectory = json.loads(path.read_text())
    # The command that submits leaves the exit message in place of an output.
    extras = [message.get("extra", {}) for message in trajectory["messages"]]
    ran = sum("returncode" in extra or extra.get("exit_status") == "Submitted" for extra in extras)
    return ran, trajectory["info"]["submission"]


def changes(diff: str) -> list[str]:
    return [line for line in diff.splitlines() if line.startswith(("+", "-"))]


def with_conda(image: str) -> str:
    """Builds on an image from tests/real/prepare.py. Returns the new one's id."""
    build = ["docker", "build", "--quiet", "--force-rm", "--network=none", "-"]
    done = subprocess.run(build, input=WITH_CONDA.replace("TASK", image), capture_output=True, text=True, check=False)
    require(done.returncode == 0, f"cannot add conda to {image}: {done.stderr}")
    return done.stdout.strip()


def replay(setting: Setting, conda: bool = False) -> Table:
    setting.need_mini()
    rows = read_lines(setting.rows, "--rows", "problem_statement", "image")
    recorded = read_lines(setting.replies, "--replies", "replies", "submission")
    names = sorted(rows.keys() & recorded.keys())[: 1 if setting.quick else None]
    require(names, "no instance_id is in both --rows and --replies")
    need_images([rows[name]["image"] for name in names], "tests/real/prepare.py builds them")
    if conda:
        need_images([CONDA], "run `.ci/images base conda`")
        rows = {name: rows[name] | {"image": with_conda(rows[name]["image"])} for name in names}
    scripts = {name: [chat(reply) for reply in recorded[name]["replies"]] for name in names}
    ours, theirs = run_both(setting, [rows[name] for name in names], scripts, fenced=True)

    table = Table(BESIDE_MINI)
    work = f"Replaying recorded runs ({len(names)}) on {WORKERS} workers, start to `preds.json`"
    table.compare(work, ours.seconds, theirs.seconds, duration)
    stepping, commands, alike = [], [], []
    for batch, read in [(ours, our_work), (theirs, their_work)]:
        done = {name: read(batch.output, name) for name in names}
        for name in names:
            require(batch.conversations[name].last_request, f"{name} was not replayed by both")
        stepping.append(sum(sum(conversation.steps()) for conversation in batch.conversations.values()))
        commands.append(str(sum(ran for ran, _ in done.values())))
        alike.append(
            str(sum(changes(diff) == changes(recorded[name]["submission"]) for name, (_, diff) in done.items()))
        )
    table.compare("The steps alone, summed over the runs", stepping[0], stepping[1], duration)
    table.add(f"Commands run, from {sum(map(len, scripts.values()))} replies", *commands)
    table.add("Runs whose submitted diff has the recorded one's changes", *alike)
    return table
