"""Two invariants, in a form that holds under every set-up. tests/core.txt names the other six."""

from pathlib import Path

import pytest


def test_a_mount_that_fails_keeps_the_agent_from_starting(user):
    """Invariant 2. A mount point is never made in a folder of the host's."""
    (user.tmp / "there").mkdir()
    for place, status, said in ("there", 0, "ran\n"), ("missing", 125, ""):
        mounts = ["--write", user.tmp, "--read", f"{user.home} -> {user.tmp / place}"]
        r = user.run(*mounts, sh="echo ran", status=status)
        assert r.stdout == said
    assert r.result["outcome"] == "error"


@pytest.mark.root
def test_no_process_is_the_hosts_root(user):
    """Invariant 8."""
    agent = user.spawn(sh="echo up; sleep 60")
    agent.wait_for("up")
    pids = agent.descendants()
    assert len(pids) >= 3
    for pid in pids:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        assert "0" not in f"{status['Uid']} {status['Gid']} {status['Groups']}".split()
