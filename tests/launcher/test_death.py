"""When one of a run's own processes dies, the sandbox dies, and nothing reads as success."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest

from lab import wait_until

AGENT = "setsid sleep 7534 & echo up; exec sleep 7534"


def leftovers(lab):
    def ours(argv):
        return argv == ["sleep", "7534"] or any(
            Path(w).name.startswith(("agentrun", "runsc")) for w in argv[:1]
        )

    return {pid: argv for pid, argv in lab.processes().items() if ours(argv) or AGENT in argv}


@pytest.mark.root
@pytest.mark.parametrize("victim", ["agentrun-router", "agentrun-init"])
def test_a_dead_helper_ends_the_run_as_an_error(lab, user, victim):
    agent = user.spawn(sh=AGENT)
    agent.wait_for("up")
    (pid,) = [pid for pid in agent.descendants() if lab.processes().get(pid) == [victim]]
    os.kill(pid, signal.SIGKILL)
    agent.wait(status=125)
    assert agent.result["outcome"] == "error"
    assert victim.removeprefix("agentrun-") in agent.result["message"]
    assert leftovers(lab) == {}


def kill_at_random(lab, user, times):
    mounts = Path("/proc/self/mountinfo").read_text()
    begun = time.monotonic()
    control = user.spawn(sh=AGENT)
    control.wait_for("up")
    start_up = time.monotonic() - begun
    wait_until(lambda: len(leftovers(lab)) >= 4)  # one that is amid an exec has no arguments
    control.signal(signal.SIGKILL)

    moments = random.Random(2)
    for _ in range(times):
        agent = user.spawn(sh=AGENT)
        time.sleep(moments.uniform(0, min(start_up, 0.04)))
        agent.signal(signal.SIGKILL)
        agent.wait(status=-signal.SIGKILL)
    wait_until(lambda: not leftovers(lab))
    assert Path("/proc/self/mountinfo").read_text() == mounts
    assert user.runs()
    assert [json.loads(path.read_text()) for path in user.state.rglob("result.json")] == []


@pytest.mark.root
def test_killing_the_supervisor_leaves_nothing(lab, user):
    kill_at_random(lab, user, 40)


@pytest.mark.slow
@pytest.mark.root
def test_killing_the_supervisor_at_500_moments_leaves_nothing(lab, user):
    kill_at_random(lab, user, 500)
