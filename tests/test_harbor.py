"""A real `harbor run` on local Docker, with a scripted model."""

import csv
import json
import os
import shutil
import subprocess

import pytest

KEY = "made-up-key-for-the-scripted-model"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
SERVE = "python3 -m http.server --bind 127.0.0.1 8000 & until : </dev/tcp/127.0.0.1/8000; do sleep 0.1; done"
# Counts the files and environments that hold the key. The pattern does not match itself.
FIND_KEY = "echo key files: $(grep -rls 'made-up-ke[y]' /proc/[0-9]*/environ /installed-agent /logs /tmp | wc -l)"
# Each task's commands. A run may take four steps.
SCRIPTS = {
    "right": [f"echo 42 >answer; {SERVE}", f"id -un; ps -eww -o args; env; {FIND_KEY}", SUBMIT],
    "wrong": [f"echo 41 >answer; {SERVE}", SUBMIT],
    "limit": [f"echo 42 >answer; {SERVE}", "true", "true", "true", SUBMIT],
    "timeout": [f"echo 42 >answer; {SERVE}", "sleep 600"],
    "refused": [],
}


@pytest.fixture(scope="module")
def trials(project, tools, tmp_path_factory):
    """Runs one job of all the tasks, and returns each one's folder."""
    build = ["cargo", "build", "--quiet", "--release", "--target", "x86_64-unknown-linux-gnu", "--target-dir", "target"]
    subprocess.run(build, cwd=project, env=os.environ | {"RUSTFLAGS": "-C target-feature=+crt-static"}, check=True)
    work = tmp_path_factory.mktemp("harbor")
    template = shutil.copytree(project / "tests/harbor_task", work / "template")
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -out roots.pem -subj /CN=model"
    certify += " -addext subjectAltName=DNS:model -addext basicConstraints=critical,CA:FALSE"
    secret = subprocess.check_output(certify.split(), cwd=work)
    (template / "environment/server.pem").write_bytes(secret + (work / "roots.pem").read_bytes())
    image = ["docker", "build", "--quiet", "--network", "none", "--tag", "bashloop-test:harbor", "environment"]
    subprocess.run(image, cwd=template, check=True)
    for name, commands in SCRIPTS.items():
        task = shutil.copytree(template, work / "tasks" / name)
        (task / "instruction.md").write_text(f"Serve the zebra's answer.\n{json.dumps(commands)}\n")
        agent = f'[agent]\nuser = "worker"\ntimeout_sec = {30 if name == "timeout" else 300}\n'
        (task / "task.toml").write_text(f'{agent}[environment]\ndocker_image = "bashloop-test:harbor"\n')
    (work / "docker/cli-plugins").mkdir(parents=True)
    (work / "docker/cli-plugins/docker-compose").symlink_to(tools / "compose/bin/docker-compose")
    variables = {name: value for name, value in os.environ.items() if name in ["PATH", "DOCKER_HOST"]}
    variables |= {"HOME": work, "DOCKER_CONFIG": work / "docker", "PYTHONPATH": project / "bench/harbor"}
    variables |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "SSL_CERT_FILE": work / "roots.pem"}
    variables |= {"OPENAI_BASE_URL": "https://model:8443/v1", "OPENAI_API_KEY": KEY, "XAI_BASE_URL": "not-for-this-run"}
    command = [tools / "harbor/bin/harbor", "run", "-p", "tasks", "-o", "jobs", "-a", "bashloop_agent:Bashloop"]
    command += ["-m", "openai/scripted", "--ak", "flags=--step-limit 4 --price 2,10,1,2", "--n-concurrent", "3"]
    subprocess.run(command, cwd=work, env=variables, stdin=subprocess.DEVNULL, check=True)
    return {name: next(work.glob(f"jobs/*/{name}__*")) for name in SCRIPTS}


def result(trial):
    return json.loads((trial / "result.json").read_text())


@pytest.mark.parametrize(
    "name, reward, status, exception",
    [
        ("right", 1, "Submitted", None),
        ("wrong", 0, "Submitted", None),
        ("limit", 1, "LimitsExceeded", None),
        ("timeout", 1, None, "AgentTimeoutError"),
        ("refused", None, "Error", "AgentAuthenticationError"),
    ],
)
def test_endings(trials, tools, name, reward, status, exception):
    trial = result(trials[name])
    assert (trial["exception_info"] or {}).get("exception_type") == exception, trial["exception_info"]
    assert (trial["verifier_result"] and trial["verifier_result"]["rewards"]["reward"]) == reward
    assert trial["agent_result"]["metadata"]["exit_status"] == status
    validator = [tools / "harbor/bin/python", "-m", "harbor.utils.trajectory_validator", "agent/trajectory.json"]
    subprocess.run(validator, cwd=trials[name], env={"HARBOR_TELEMETRY": "0"}, check=True)


def test_tokens_and_cost(trials):
    spent = result(trials["right"])["agent_result"]
    assert (spent["n_input_tokens"], spent["n_cache_tokens"], spent["n_output_tokens"]) == (3000, 1200, 150)
    assert spent["cost_usd"] == pytest.approx(3 * (600 * 2 + 400 * 1 + 50 * 10) / 1e6)


def test_report_reads_the_job(trials, bench):
    rows = csv.DictReader(bench("report", trials["right"].parent, "--csv", "/dev/stdout").splitlines())
    rows_by_task = {row["task"]: row for row in rows}
    assert {task: (row["outcome"], row["exit_status"]) for task, row in rows_by_task.items()} == {
        "right": ("resolved", "Submitted"),
        "wrong": ("unresolved", "Submitted"),
        "limit": ("resolved", "LimitsExceeded"),
        "timeout": ("resolved", "TimeExceeded"),
        "refused": ("error", "Error"),
    }
    row = rows_by_task["right"]
    assert (row["name"], row["steps"], row["input_tokens"]) == ("bashloop scripted", "3", "3000")
    assert float(row["cost"]) == result(trials["right"])["agent_result"]["cost_usd"]
    assert float(row["seconds"]) > 0


def test_the_task_and_the_key_are_out_of_sight(trials):
    steps = json.loads((trials["right"] / "agent/trajectory.json").read_text())["steps"]
    seen = steps[3]["observation"]["results"][0]["content"]
    assert "\nworker\n" in seen and "--task-file" in seen and "OPENAI_BASE_URL" in seen
    assert not any(words in seen for words in ["zebra", "OPENAI_API_KEY=", "XAI_BASE_URL"])
    assert "key files: 0\n" in seen
    for name in ["record.jsonl", "trajectory.json", "log.txt"]:
        assert (trials["right"] / "agent" / name).stat().st_mode & 0o777 == 0o600
    assert "To go on" not in (trials["limit"] / "agent/log.txt").read_text()
    assert [path for path in trials["right"].rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []
