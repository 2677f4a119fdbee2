"""Harnesses that know only Docker, as their authors wrote them."""

import json

from docker_clients import FETCH_BOTH, FETCHED, PATH
from inspect_tasks import SELF_CHECK, TASK, answers
from lab import clients, images
from many_users import needs_many

URLOPEN = """python3 -c "
import urllib.request as r
print(r.urlopen('http://good.test/').read().decode(), end='')
try: r.urlopen('http://bad.test/')
except OSError: print('refused')
" """


def python_of(lab, name):
    return clients.installed(lab, "venv", name) / "bin/python"


def add_testbed(docker):
    """An image in the hub with bash, git, GNU timeout and a project that has a fault."""
    programs = images.program_entries("bash git timeout")
    link = images.symlink("usr/bin/timeout", "/bin/timeout")
    layer = images.layer(*programs, link, images.entry("testbed/sum", "3\n"))
    return docker.hub.add("lab/testbed:1", [docker.base, layer], Env=[PATH], WorkingDir="/testbed")


DOCKER_PY = f"""
import docker, io
client = docker.from_env()
image, _ = client.images.build(fileobj=io.BytesIO(b"FROM alpine\\nRUN echo built > /note"))
box = client.containers.run(image, "sleep 600", detach=True)
print(box.exec_run(["sh", "-c", "cat /note; " + {FETCH_BOTH!r}]).output.decode(), end="")
box.remove(force=True)
"""


def test_docker_py(docker, lab):
    done = docker(python_of(lab, "docker"), "-c", DOCKER_PY)
    assert done.stdout == "built\n" + FETCHED
    docker.assert_only_the_allowed_host_was_reached(done)


MINI_SWE_AGENT = """
import json, sys
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models.test_models import DeterministicModel, make_output

model = DeterministicModel(outputs=[make_output("", [{"command": c}], 0.1) for c in sys.argv[2:]])
environment = DockerEnvironment(image=sys.argv[1], cwd="/testbed")
agent = DefaultAgent(model, environment, system_template="Mend it.", instance_template="{{task}}")
json.dump([agent.run("2 + 2"), agent.messages], open("trajectory.json", "w"))
"""


def test_mini_swe_agent(docker, user, lab):
    submit = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; git diff"
    script = ["git init -q && git add . && echo 4 > sum", FETCH_BOTH, submit]
    done = docker(python_of(lab, "docker"), "-c", MINI_SWE_AGENT, add_testbed(docker), *script)
    outcome, messages = json.loads((user.workspace / "trajectory.json").read_text())
    assert outcome["exit_status"] == "Submitted" and outcome["submission"].endswith("-3\n+4\n")
    assert any(FETCHED in message["content"] for message in messages)
    docker.assert_only_the_allowed_host_was_reached(done)


SWE_REX = """
import asyncio, json, sys
from swerex.deployment.docker import DockerDeployment
from swerex.runtime.abstract import BashAction, Command, CreateBashSessionRequest

async def main():
    deployment = DockerDeployment(image="rex", docker_args=["-v", f"{sys.prefix}:/venv:ro"])
    await deployment.start()
    runtime = deployment.runtime
    await runtime.create_session(CreateBashSessionRequest(startup_timeout=30))
    await runtime.run_in_session(BashAction(command="export KEPT=yes"))
    kept = await runtime.run_in_session(BashAction(command="echo $KEPT"))
    fetched = await runtime.execute(Command(command=sys.argv[1], shell=True))
    await deployment.stop()
    json.dump([kept.output.strip(), fetched.stdout], open("outputs.json", "w"))

asyncio.run(main())
"""


def test_swe_rex(docker, user, lab):
    images.add_debian(user, "debian_12")
    server = '#!/bin/sh\nexec /venv/bin/python -m swerex "$@"\n'
    user.write("rex/swerex-remote", server, mode=0o755)
    user.write("rex/Dockerfile", "FROM debian:12\nCOPY swerex-remote /usr/local/bin/\n")
    docker("docker", "build", "-t", "rex", "rex")
    done = docker(python_of(lab, "docker"), "-c", SWE_REX, URLOPEN)
    assert json.loads((user.workspace / "outputs.json").read_text()) == ["yes", FETCHED]
    docker.assert_only_the_allowed_host_was_reached(done)


EVALUATION = f"""#!/bin/bash
cd /testbed
{FETCH_BOTH}
: '>>>>> Start Test Output'
if grep -qx 4 sum; then echo PASSED test_sum; else echo FAILED test_sum; fi
: '>>>>> End Test Output'
"""


def test_swe_bench(docker, user, lab):
    common = {"image": add_testbed(docker), "repo": "lab/sum", "version": "1"}
    common |= {"FAIL_TO_PASS": ["test_sum"], "PASS_TO_PASS": [], "eval_script": EVALUATION}
    common |= {"log_parser": "parse_log_pytest", "eval_type": "pass_and_fail"}
    sums = {"lab__sum-1": 4, "lab__sum-2": 5}
    user.write("tasks.json", json.dumps([common | {"instance_id": name} for name in sums]))
    patch = "--- a/sum\n+++ b/sum\n@@ -1 +1 @@\n-3\n+{}\n"
    predictions = [
        {"instance_id": name, "model_name_or_path": "lab", "model_patch": patch.format(value)}
        for name, value in sums.items()
    ]
    user.write("predictions.json", json.dumps(predictions))
    options = ["--dataset_name=tasks.json", "--predictions_path=predictions.json", "--run_id=one"]
    done = docker(python_of(lab, "docker"), "-m", "swebench.harness.run_evaluation", *options)
    report = json.loads(next(user.workspace.rglob("lab.one.json")).read_text())
    logs = "".join(path.read_text() for path in user.workspace.rglob("run_instance.log"))
    assert report["resolved_ids"] == ["lab__sum-1"], logs
    assert report["unresolved_ids"] == ["lab__sum-2"]
    docker.assert_only_the_allowed_host_was_reached(done)


@needs_many
def test_inspects_self_check(docker, user, lab):
    """The checks want a default user who must obey a file's mode."""
    images.add_debian(user, "debian_12")
    service = "{image: 'debian:12', user: nobody, working_dir: /tmp, init: true, "
    service += "command: tail -f /dev/null, x-local: true, stop_grace_period: 1s}"
    user.write("compose.yaml", f"services: {{default: {service}}}")
    script = SELF_CHECK.replace('("agentrun")', '("docker")').replace(
        "    boxes = ", '    await provider.task_init("check", "compose.yaml")\n    boxes = '
    )
    done = docker(python_of(lab, "inspect"), "-c", script, timeout=280)
    results = json.loads(done.stdout.splitlines()[-1])
    assert len(results) >= 46
    assert {name: why for name, why in results.items() if why} == {}


COMPOSE = """
services:
  default: {build: ., init: true, command: tail -f /dev/null, depends_on: [web]}
  web: {image: alpine, command: httpd -f -h /etc, stop_grace_period: 1s}
"""


def test_an_inspect_evaluation(docker, user, lab):
    user.write("Dockerfile", f"FROM {add_testbed(docker)}\nRUN echo 4 > sum\n")
    user.write("compose.yaml", COMPOSE)
    scripts = [f"cat sum; {FETCH_BOTH}", "wget -qO- http://web/group | head -1"]
    samples = [{"input": script} for script in scripts]
    user.write("task.py", TASK.format(samples=samples, sandbox="docker", tools="bash(timeout=60)"))
    options = ["--display=plain", "--log-format=json"]
    done = docker(python_of(lab, "inspect"), "-m", "inspect_ai", "eval", "task.py", *options)
    log = json.loads(next(user.workspace.glob("logs/*.json")).read_text())
    assert answers(log) == ["4\n" + FETCHED, "root:x:0:root\n"]
    docker.assert_only_the_allowed_host_was_reached(done)
