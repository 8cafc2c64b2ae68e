"""The programs under test: what they need, and how each is started."""

import os
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from process import Command, Process, succeeds
from server import Server, tagged

ROOT = Path(__file__).resolve().parents[2]
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MINI = Path(os.environ.get("BASHLOOP_CACHE") or USER_CACHE / "bashloop-ci").absolute() / "mini/bin"
# A name that litellm has a price for, so that mini-swe-agent takes its usual path.
MODEL = "openai/gpt-4o"
# Everything else is dropped: keys, proxies and settings of the user's own.
KEPT = ("PATH", "HOME", "LANG", "TMPDIR", "DOCKER_HOST", "DOCKER_CONFIG", "DOCKER_CONTEXT")
ENVIRONMENT = {name: os.environ[name] for name in KEPT if name in os.environ} | {
    "OPENAI_API_KEY": "scripted-model-needs-no-key",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
}


class Skipped(Exception):
    """Something that the section needs is missing."""


@dataclass
class Setting:
    """What a section is given."""

    scratch: Path
    quick: bool
    isolated: bool
    rows: Path | None
    replies: Path | None
    binary_directory: Path

    @property
    def agent_binary(self) -> Path:
        return self.binary_directory / "bashloop"

    @property
    def bench_binary(self) -> Path:
        return self.binary_directory / "bashloop-bench"

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def start(self, command: Command) -> Process:
        own = {"MSWEA_GLOBAL_CONFIG_DIR": str(self.scratch / "mini"), "HF_HOME": str(self.scratch / "hub")}
        return Process(command, self.folder(), ENVIRONMENT | own)

    def time(self, command: Command, runs: int = 1) -> float:
        """The median of the seconds from launch to exit."""
        seconds = []
        for _ in range(runs):
            with self.start(command) as process:
                seconds.append(process.wait())
        return statistics.median(seconds)

    def need_mini(self) -> None:
        if not (MINI / "mini").exists():
            raise Skipped("mini-swe-agent is not installed; run `.ci/tools mini`.")
        if not self.isolated:
            raise Skipped("mini-swe-agent runs only in a private network, and `unshare --net` cannot make one here.")


def need_images(images: Sequence[str], advice: str) -> None:
    if not succeeds(["docker", "ps"]):
        raise Skipped("Docker is not running.")
    for image in images:
        if not succeeds(["docker", "image", "inspect", "--", image]):
            raise Skipped(f"there is no local image {image}; {advice}.")


def has_sandbox() -> bool:
    return succeeds(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"])


def agent_flags(server: Server) -> list[str]:
    return ["--base-url", server.url, "--step-limit", "0", "--cost-limit", "0"]


def bashloop(setting: Setting, server: Server, record: Path, verb: str = "--output") -> Command:
    """Follows the script named `solo`, as `mini` does."""
    return [setting.agent_binary, "-m", MODEL, "-y", "-t", tagged("solo"), verb, record, *agent_flags(server)]


def mini(_setting: Setting, server: Server, record: Path) -> Command:
    settings = mini_settings(server, "mini.yaml")
    return [MINI / "mini", "--agent-class", "default", "-m", MODEL, "-t", tagged("solo"), "-o", record, *settings]


def bashloop_batch(setting: Setting, server: Server, tasks: Path, output: Path, *flags: str) -> Command:
    return [setting.bench_binary, "run", tasks, "-m", MODEL, "-o", output, *flags, "--", *agent_flags(server)]


def mini_batch(server: Server, rows: Path, output: Path, workers: int, *settings: str) -> Command:
    """`rows` is a file named test.jsonl, alone in its folder."""
    choice: Command = ["--subset", rows.parent, "--split", "test", "-w", str(workers)]
    return [MINI / "mini-extra", "swebench", *choice, "-m", MODEL, "-o", output, *mini_settings(server, *settings)]


def mini_settings(server: Server, *settings: str) -> list[str]:
    return [word for each in [*settings, f"model.model_kwargs.api_base={server.url}"] for word in ("-c", each)]
