"""The work that is timed: commands, task folders and finished runs."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from process import Command, require
from programs import Setting, bashloop_batch
from server import Conversation, Server, script, tagged

# Prints 4 kB. PROOF is in the output and not in the command.
COMMAND = "seq 100000 100570"
PROOF = b"100569"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
SOLUTION = "--- a/value\n+++ b/value\n@@ -1 +1 @@\n-wrong\n+right\n"


def require_outputs(conversation: Conversation, count: int, proof: bytes = PROOF) -> None:
    seen = conversation.last_request.count(proof)
    require(seen >= count, f"the model was shown {seen} of {count} outputs")


def converse(
    setting: Setting, command: Callable[[Server], Command], commands: Sequence[str], api: str = "chat"
) -> tuple[float, Conversation]:
    """Has an agent run commands that print PROOF, and submit. Gives the seconds to its first request too."""
    with Server({"solo": script([*commands, SUBMIT], api)}) as server, setting.start(command(server)) as agent:
        agent.wait()
    conversation = server.conversations["solo"]
    require(conversation.arrivals, f"{agent.name} sent no request")
    require_outputs(conversation, len(commands))
    return conversation.arrivals[0] - agent.start, conversation


def make_tasks(folder: Path, count: int, files: int = 1) -> list[str]:
    """Task folders with this many files in each repository. Returns their names."""
    names = [f"task-{number:05}" for number in range(count)]
    for name in names:
        contents = {f"repo/part{n // 50}/file{n}.py": f"value = {n}\n" * 300 for n in range(1, files)}
        contents |= {"problem.md": tagged(name), "repo/value": "wrong\n", "solution.patch": SOLUTION}
        contents["tests/test.sh"] = "grep -q right value\n"
        for path, content in contents.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_text(content)
    return names


def solving(steps: int) -> list[bytes]:
    """A script that resolves a task from `make_tasks` in its last step."""
    return script([*[COMMAND] * (steps - 1), f"echo right >value; {SUBMIT}"])


def results(output: Path) -> dict[Path, Any]:
    return {path: json.loads(path.read_text()) for path in output.glob("*/result.json")}


def resolved(output: Path) -> int:
    return sum(result["resolved"] is True for result in results(output).values())


def finished_run(setting: Setting, count: int) -> tuple[Path, Command]:
    """The output folder of a run of 40-step tasks, and its command. One task is run; the rest link to its files."""
    tasks, output = setting.folder(), setting.folder()
    first, *rest = make_tasks(tasks, count)
    with Server({first: solving(40)}) as server:
        setting.time(bashloop_batch(setting, server, tasks, output, "--no-sandbox", "--slice", "0:1"))
    [result] = results(output).values()
    for name in rest:
        (output / name).mkdir()
        (output / name / "result.json").write_text(json.dumps(result | {"instance_id": name}))
        for file in ("problem.md", "record.jsonl", "patch.diff"):
            os.link(output / first / file, output / name / file)
    require(resolved(output) == count, "the task that was run is not resolved")
    return output, bashloop_batch(setting, server, tasks, output, "--no-sandbox")
