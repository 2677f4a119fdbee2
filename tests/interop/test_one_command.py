"""From an empty store to a score, against a real registry and with no other container tool."""

import json

from lab import images, oci_registry

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox
from agentrun.inspect import AgentrunSandboxEnvironment

@solver
def set_up_once_and_try_twice():
    async def solve(state, generate):
        pulled = await sandbox("data").read_file("/pulled")
        await sandbox().write_file("/set-up", pulled)
        parent = sandbox().as_type(AgentrunSandboxEnvironment).sandbox
        for _ in range(2):
            async with await parent.fork() as fork:
                job = await fork.exec(state.input_text, shell=True, text=True, check=True)
                state.output.completion += job.stdout
        return state
    return solve

@task
def lab():
    scripts = ["echo -n 'tried ' >>/built; cat /built /set-up", "cat /pulled"]
    return Task(
        dataset=[Sample(input=script, target="built tried pulled " * 2) for script in scripts],
        solver=set_up_once_and_try_twice(),
        scorer=includes(),
        sandbox="docker",
    )
"""


def test_pull_build_fork_and_score(user, lab, net, harness):
    registry = oci_registry.DockerRegistry(lab, net, user)
    layers = [images.shell_layer(), images.layer(images.entry("pulled", "pulled "))]
    layout = images.oci_layout(user.tmp / "base", layers)
    base, data = (registry.push(layout, f"team/{name}:1") for name in ("base", "data"))
    user.write("Dockerfile", f"FROM {base}\nRUN echo -n 'built ' >/built\n")
    user.write("compose.yaml", f"services: {{default: {{build: .}}, data: {{image: '{data}'}}}}")
    user.write("task.py", TASK)
    (tools := user.tmp / "only-agentrun").mkdir()
    (tools / "agentrun").symlink_to(lab.agentrun)

    def evaluate():
        flags = ["--sandbox=agentrun", "--model=mockllm/model", "--log-format=json"]
        argv = [harness("inspect"), "-m", "inspect_ai", "eval", "task.py", "--display=plain"]
        user.host(*argv, *flags, env={"PATH": tools}, timeout=280)
        return json.loads(max(user.workspace.glob("logs/*.json")).read_text())

    login = user.home / ".docker/config.json"
    saved = login.read_text()
    login.unlink()
    assert "log in" in evaluate()["error"]["message"].replace("login", "log in")
    assert user.run("image", "ls", "--json", status=0).stdout.strip() == "[]"

    user.write(login, saved)
    log = evaluate()
    assert log["status"] == "success", log["error"]["traceback"]
    assert [sample["scores"]["includes"]["value"] for sample in log["samples"]] == ["C", "I"]
    accounts = [sample["metadata"]["agentrun"]["sandboxes"] for sample in log["samples"]]
    runs = [json.loads((run / "result.json").read_text()) for run in user.runs()]
    parents = sorted(run["parent"] for run in runs if "parent" in run)
    assert parents == sorted([account["default"]["run"] for account in accounts] * 2)
    assert user.run("ps", "--json", status=0).stdout == ""
