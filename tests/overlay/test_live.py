"""files.live: what reaches the host, and what it cannot be combined with."""

import subprocess

import pytest

LIVE = ("--set", "files.live=yes")


@pytest.mark.root
def test_edits_go_both_ways_at_once(user):
    r = user.spawn(*LIVE, sh="echo agent >a; echo up; read _; cat b", stdin=subprocess.PIPE)
    r.wait_for("up")
    assert (user.workspace / "a").read_text() == "agent\n"
    user.write("b", "host\n").chmod(0o644)
    r.send("\n")
    r.wait(status=0)
    assert r.stdout == "up\nhost\n"
    assert sorted(p.name for p in user.workspace.iterdir()) == ["a", "b"]


@pytest.mark.parametrize(
    "flags, named",
    [
        (["--set", "files.workspace=none"], "a workspace that is none"),
        (["--set", "files.mode=copy"], "files.mode"),
        (["--set", "sandbox.seccomp=nested"], "nested"),
        (["--record"], "--record"),
        (["--write", "sub"], "write "),
    ],
)
def test_what_it_cannot_be_combined_with_is_named(user, flags, named):
    user.write("sub/file", "")
    r = user.run(*LIVE, *flags, sh="touch ran", status=125)
    assert "files.live cannot be combined with" in r.stderr and named in r.stderr
    assert not (user.workspace / "ran").exists()
