"""The manual's guides as they are written, with the real Inspect, Docker client and Claude Code."""

import pytest

import manual
import reproduce_guide
from lab import clients, images

# Inspect finds this by its entry point. It tries two hosts, and then repeats what its tool said.
MODEL = """
from inspect_ai.model import ModelAPI, ModelOutput, modelapi

@modelapi(name="lab")
class Scripted(ModelAPI):
    def __init__(self, model_name, **_):
        super().__init__(model_name)

    async def generate(self, input, *_, **__):
        if input[-1].role == "tool":
            return ModelOutput.from_content("lab", input[-1].text)
        look = "wget -qO- deb.debian.org; wget -qO- www.debian.org; cat /etc/os-release"
        return ModelOutput.for_tool_call("lab", "bash", {"command": look})
"""


@pytest.fixture
def task(user, harness, docker):
    release = images.entry("etc/os-release", "VERSION_CODENAME=bookworm\n")
    debian = [docker.base, images.layer(*images.program_entries("bash"), release)]
    docker.hub.add("debian:12", debian, Env=["PATH=/bin"])
    python, site = harness("inspect"), user.tmp / "site"
    user.write(site / "scripted.py", MODEL)
    user.write(site / "scripted-0.dist-info/METADATA", "Name: scripted\nVersion: 0\n")
    user.write(site / "scripted-0.dist-info/entry_points.txt", "[inspect_ai]\nlab = scripted\n")
    user.write(site / "bin/inspect", f'#!/bin/sh\nexec {python} -m inspect_ai "$@"\n', mode=0o755)
    user.env["PATH"] = f"{site}/bin:{python.parent}:{user.env['PATH']}"
    user.env["INSPECT_EVAL_MODEL"] = "lab/scripted"
    files = {"task.py": "@task", "compose.yaml": "services:", "eval.ini": "[network]"}
    for name, words in files.items():
        user.write(name, manual.find("benchmark", words).text)


def test_a_benchmark(task, user, net):
    packages, answers = net.http("deb.debian.org"), net.http("www.debian.org")
    for words in "agentrun docker", "agentrun log", "agentrun prepare":
        manual.follow(user, "benchmark", words)
    assert len(packages.requests) == 2 and answers.connections == []
    assert "www.debian.org" in (user.workspace / "report.html").read_text()
    assert "v1:ba209f23" in (user.workspace / "policy.md").read_text()


def test_the_readmes_benchmark_and_a_replay_of_its_sample(task, user):
    script = manual.find("README", "agentrun docker").text.replace(" docker", " docker --record")
    assert "1.000" in user.host("sh", "-ec", script, status=0, timeout=280).stdout
    assert (user.workspace / "report.html").exists()
    assert "is the same as run" in user.run("replay", "last", status=0).stderr


def test_reproducing_a_run(lab, net, user, other_user):
    reproduce_guide.follow(lab, net, user, other_user, clients.agent(lab, "claude")[0])
