"""`make demo` shows what it says it does."""

import shutil

import pytest


@pytest.mark.root
def test_demo(user, net, lab):
    demo = shutil.copytree(lab.source / "demo", user.home / "demo")
    done = user.host("python3", demo / "demo.py", lab.agentrun, env={"TMPDIR": user.tmp}, status=0)
    _, _policy, run, outside, record = done.stdout.split("\n== ")

    assert "1 file changed" in run
    assert "Welcome to docs.test" in run and "Welcome to billing.test" not in run
    assert "agentrun: 1 file changed" in done.stderr and "denied billing.test" in done.stderr
    assert "still says: Helo, world" in outside
    assert "reached docs.test: 1" in outside and "reached billing.test: 0" in outside
    lines = record.splitlines()
    assert any("allow" in line and "docs.test:80" in line for line in lines)
    assert any("deny" in line and "billing.test" in line for line in lines)
    assert "idle" in lines[-1]

    assert net.resolver.queries == []
    assert list(user.tmp.iterdir()) == [] and user.runs() == []
