"""The recipes in bench/agents/, with the real harnesses, the metering proxy and a scripted model."""

import json
import os
import shutil
import subprocess
import threading
from http.server import ThreadingHTTPServer

import pytest
from scripted_model import INPUT_TOKENS, OUTPUT_TOKENS, ScriptedModel

# For each recipe: its environment, the path in it that the recipe takes, and further flags.
RECIPES = {
    "claude-code": ("claude", "lib/*/site-packages/claude_agent_sdk/_bundled/claude", ""),
    "codex": ("codex", "lib/*/site-packages/codex_cli_bin/bin/codex", ""),
    # The scripted model is not in litellm's registry, so mini-swe-agent needs its context window.
    "mini-swe-agent": ("mini", None, "-c mini.yaml -c model.context_window=100000"),
    "aider": ("aider", None, ""),
}


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_recipe(project, tools, binaries, server, tmp_path):
    """Runs a recipe on one task, and returns its result with the bench's exit code, the log and the patch."""
    agents = project / "bench/agents"
    task = shutil.copytree(project / "bench/tasks/01-mean", tmp_path / "01-mean")
    url = f"http://127.0.0.1:{server.server_port}/v1"
    variables = {"OPENAI_BASE_URL": url, "OPENAI_API_BASE": url, "OPENAI_API_KEY": "sk-scripted-0123456789"}

    def run_recipe(recipe, model, *, flags=("--price", "2,10"), image=None, prefix=(), bench_flags=(), edit=str):
        name, pattern, recipe_flags = RECIPES[recipe]
        path = next((tools / name).glob(pattern)) if pattern else tools / name
        if image:
            (task / "task.json").write_text(json.dumps({"image": image}))
        agent = tmp_path / recipe
        agent.write_text(edit((agents / recipe).read_text()))
        agent.chmod(0o755)
        command = [*prefix, binaries / "bashloop-bench", "run", task, "-m", f"openai/{model}", "-o", tmp_path / "out"]
        command += ["--mount", agent, "--mount", tools / name, "--agent", f"{agent} {path} {recipe_flags}"]
        command += [*bench_flags, "--", "--time-limit", "300", *flags]
        exit_code = subprocess.run(command, env=os.environ | variables, check=False).returncode
        trial = tmp_path / "out/01-mean"
        texts = {path.stem: path.read_text() for path in trial.glob("*") if path.name in ("log.txt", "patch.diff")}
        return json.loads((trial / "result.json").read_text()) | texts | {"exit_code": exit_code}

    return run_recipe


def get_outcome(result):
    return result["exit_code"], result["exit_status"], result["resolved"]


@pytest.mark.parametrize(
    ("recipe", "image"),
    [*((recipe, None) for recipe in RECIPES), ("claude-code", "bashloop-test:base"), ("codex", "bashloop-test:base")],
)
def test_a_recipe_resolves_a_task_and_is_metered_exactly(run_recipe, server, recipe, image):
    result = run_recipe(recipe, "scripted", image=image)
    assert get_outcome(result) == (0, "Submitted", True), result["log"]
    step_count = 1 if recipe == "aider" else 2
    assert result["steps"] == len(server.requests) == step_count
    assert result["tokens"] == {"input": INPUT_TOKENS * step_count, "cached": 0, "output": OUTPUT_TOKENS * step_count}
    assert result["cost"] == pytest.approx(0.003 * step_count)
    assert result["request_settings"]["models"] == ["scripted"]
    assert (result["patch"].count("diff --git"), result["binaries"]) == (1, [])


@pytest.mark.parametrize("recipe", ["claude-code", "codex"])
def test_a_harness_is_killed_at_the_step_limit(run_recipe, server, recipe):
    result = run_recipe(recipe, "looping", flags=["--step-limit", "3"])
    assert get_outcome(result) == (0, "LimitsExceeded", True), result["log"]
    assert result["steps"] == len(server.requests) == 3


@pytest.mark.parametrize("recipe", ["mini-swe-agent", "aider"])
def test_a_model_that_cannot_be_used_is_an_error(run_recipe, recipe):
    result = run_recipe(recipe, "locked")
    assert get_outcome(result) == (1, "Error", None)
    assert "401 Unauthorized" in result["error"]


def test_an_outage_until_the_time_limit_is_an_error(run_recipe):
    result = run_recipe("claude-code", "vanishing", flags=["--time-limit", "30"])
    assert get_outcome(result) == (1, "Error", None)
    assert (result["steps"], "503" in result["error"]) == (1, True)


def test_truncated_replies_get_a_verdict(run_recipe):
    assert get_outcome(run_recipe("mini-swe-agent", "wordy")) == (0, "AgentFailed", False)


def test_the_web_search_of_claude_code_is_refused(run_recipe, server):
    run_recipe("claude-code", "searching", edit=lambda text: text.replace("WebSearch,", ""))
    assert "provider-side tools are off: web_search" in json.dumps(server.requests[-1])
    assert not [tool for request in server.requests for tool in request["tools"] if "type" in tool]


def test_the_web_search_of_codex_is_removed(run_recipe, server):
    result = run_recipe("codex", "scripted", edit=lambda text: text.replace("web_search=disabled", "web_search=live"))
    assert result["request_settings"]["removed"] == ["web_search"]
    assert "web_search" not in [tool["type"] for request in server.requests for tool in request["tools"]]


def test_a_harness_with_its_own_network_and_key_runs_unmetered(run_recipe, project, server):
    prefix = [project / "bench/agents/private-network", str(server.server_port)]
    bench_flags = ["--network", "--pass-env=OPENAI_API_BASE", "--pass-env=OPENAI_API_KEY"]
    result = run_recipe("aider", "scripted", flags=[], prefix=prefix, bench_flags=bench_flags)
    assert (*get_outcome(result), result["steps"]) == (0, "Submitted", True, None), result["log"]
