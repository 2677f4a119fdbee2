import json
import shutil

import pytest
import tomllib

from docker_clients import Docker
from inspect_tasks import TASK
from lab import clients, images, oci_registry


@pytest.fixture
def harness(user, lab):
    """Gives the Python of a harness's environment, with our package and its entry points added."""
    site = user.tmp / "site"
    shutil.copytree(lab.source / "integrations/python/agentrun", site / "agentrun")
    project = tomllib.loads((lab.source / "pyproject.toml").read_text())["project"]
    points = "".join(f"{k} = {v}\n" for k, v in project["entry-points"]["inspect_ai"].items())
    user.write(site / "agentrun-0.dist-info/METADATA", "Name: agentrun\nVersion: 0\n")
    user.write(site / "agentrun-0.dist-info/entry_points.txt", f"[inspect_ai]\n{points}")
    user.env["PYTHONPATH"] = str(site)
    return lambda name: clients.installed(lab, "venv", name) / "bin/python"


@pytest.fixture
def evaluate(user, harness):
    def evaluate(samples, *flags, sandbox="agentrun", tools="bash(timeout=60)"):
        user.write("task.py", TASK.format(samples=samples, sandbox=sandbox, tools=tools))
        argv = ["-m", "inspect_ai", "eval", "task.py", "--display=plain", "--log-format=json"]
        done = user.host(harness("inspect"), *argv, *flags, timeout=280)
        logs = sorted(user.workspace.glob("logs/*.json"))
        assert logs, done.stdout + done.stderr
        assert user.run("ps", "--json", status=0).stdout == ""
        return json.loads(logs[-1].read_text()), " ".join((done.stdout + done.stderr).split())

    return evaluate


LOGGING_AGENTRUN = """#!/bin/sh
case "$1 $2" in "image pull" | "image build") echo "$*" >>"$0.calls" ;; esac
exec agentrun "$@"
"""


@pytest.fixture
def hub(user, net):
    """Stands in for Docker Hub."""
    registry = oci_registry.Registry(net, "registry-1.docker.io", auth="public")
    registry.trust(user)
    return registry


@pytest.fixture
def image_calls(user, hub):
    """Serves a small image under a few names, and gives a function that lists pulls and builds."""
    layers = [images.shell_layer(), images.layer(images.entry("app/from-image", "pulled"))]
    image = hub.image(layers, WorkingDir="/app")
    for name in "base", "team/task:1", "python:3.12-bookworm":
        hub.tag(name, image)
    program = user.write(user.tmp / "logging-agentrun", LOGGING_AGENTRUN, mode=0o755)
    calls = user.write(f"{program}.calls", "")
    user.env["AGENTRUN_PROGRAM"] = str(program)
    return lambda: sorted(calls.read_text().splitlines())


@pytest.fixture
def docker(lab, user, net, hub):
    return Docker(lab, user, net, hub)
