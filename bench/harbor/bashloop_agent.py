"""bashloop as a Harbor agent (docs/harbor.md): harbor run -a bashloop_agent:Bashloop -m PROVIDER/NAME ..."""

import asyncio
import json
import os
import shlex
import subprocess
from pathlib import Path

import certifi
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field, FilePath

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
BUILD = PROJECT / "target/x86_64-unknown-linux-gnu/release"
REMOTE = "/installed-agent"


class Options(InstalledAgentOptions):
    flags: str = Field(default="", description="More flags for bashloop, quoted as in a shell.")
    binary: FilePath = Field(
        default=BUILD / "bashloop", validate_default=True, description="A static bashloop for the task's image."
    )
    bench: FilePath = Field(
        default=BUILD / "bashloop-bench", validate_default=True, description="A bashloop-bench for this machine."
    )


class Bashloop(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True)
    options_model = Options
    options: Options

    @staticmethod
    def name() -> str:
        return "bashloop"

    def get_version_command(self) -> str:
        return f"{REMOTE}/bashloop --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        roots = Path(os.environ.get("SSL_CERT_FILE") or certifi.where())
        for name, source in {"bashloop": self.options.binary, "run.sh": HERE / "run.sh", "roots.pem": roots}.items():
            await environment.upload_file(source.resolve(), f"{REMOTE}/{name}")
        await self.exec_as_root(environment, f"chmod -R a+rX {REMOTE} && chmod a+x {REMOTE}/bashloop")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self.model_name:
            raise ValueError("bashloop needs a model: give -m PROVIDER/NAME")
        # As a file, the task is in no argument list, where the model's own `pkill -f` could match it.
        task = self.render_instruction(instruction)
        await self._upload_config_text(environment, content=task, remote_path=f"{REMOTE}/task.md", filename="task.md")
        provider = find_provider(self.model_name)
        await self.upload_key(environment, provider["keys"])
        base_urls = {name: os.environ[name] for name in provider["urls"] if name in os.environ}
        logs = str(self.environment_logs_dir)
        command = ["bash", f"{REMOTE}/run.sh", logs, "--model", self.model_name, *shlex.split(self.options.flags)]
        try:
            await self.exec_as_agent(environment, shlex.join(command), env=base_urls)
        except asyncio.CancelledError:
            # Harbor's timeout ends only its own client. bashloop would go on spending, and editing under the verifier.
            await environment.exec(f'kill -KILL "$(cat {shlex.quote(logs)}/pid)"')
            raise

    async def upload_key(self, environment: BaseEnvironment, variable_names: list[str]) -> None:
        """As a variable, the key would be in an argument list on the host and in /proc beside the model's commands."""
        name = next((name for name in variable_names if os.environ.get(name)), None)
        if name is None:
            return
        directory = f"{REMOTE}/key"
        owner = shlex.quote(str(environment.default_user or ""))
        await self.exec_as_root(environment, f"mkdir -p -m 700 {directory}")
        await self._upload_config_text(
            environment, content=os.environ[name], remote_path=f"{directory}/{name}", filename=name
        )
        if environment.default_user is None:
            # Commands run as the image's own user.
            owner = shlex.quote((await self.exec_as_agent(environment, "id -u")).stdout.split()[-1])
        await self.exec_as_root(environment, f"chown -R {owner} {directory}")

    def populate_context_post_run(self, context: AgentContext) -> None:
        show = [self.options.bench.resolve(), "show", self.logs_dir / "record.jsonl", "--format", "atif"]
        shown = subprocess.run(list(map(str, show)), capture_output=True, check=False)
        if shown.returncode != 0:
            self.logger.warning("No trajectory: %s", shown.stderr.decode(errors="replace"))
            return
        trajectory_path = self.logs_dir / "trajectory.json"
        trajectory_path.touch(mode=0o600)
        trajectory_path.write_bytes(shown.stdout)
        trajectory = json.loads(shown.stdout)
        totals = trajectory["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals["total_cost_usd"]
        context.metadata = trajectory["extra"]


def find_provider(model: str) -> dict[str, list[str]]:
    """Returns the names of the key and base URL variables of the model's provider, and of no other."""
    providers = json.loads((PROJECT / "src/model/providers.json").read_text())
    provider: dict[str, list[str]] = next((each for each in providers if model.startswith(f"{each['name']}/")), {})
    return {"keys": provider.get("keys", []), "urls": provider.get("urls", [])}
