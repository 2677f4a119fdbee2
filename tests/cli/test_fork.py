"""`agentrun fork`: set a sandbox up once, and start many from it."""

import json
from pathlib import Path

import pytest

from lab import images, wait_until
from many_users import AS_ROOT, needs_many
from sandboxes import Sandbox

# What a copy of an upper layer could lose: a whiteout, an opaque folder, a link, a closed mode.
SET_UP = """set -e; rm /old; rm -r /dir; mkdir /dir; echo new > /dir/new; echo one > /a; ln /a /b
echo closed > /closed; chmod 000 /closed; mkfifo /fifo"""
LOOK = "ls /old; ls /dir; echo two >> /a; cat /b; chmod 600 /closed; cat /closed; ls /fifo"


def tools():
    return [
        images.entry(f"bin/{n}", Path(f"/usr/bin/{n}").read_bytes(), mode=0o755)
        for n in ("ln", "mkfifo")
    ]


def fork(user, parent, *options):
    runs = user.run("fork", parent.id, *options, status=0).stdout.split()
    return [Sandbox(user, run=run) for run in runs]


def out(sandbox, script, *options):
    return sandbox.exec(*options, sh=script, status=0).stdout


@pytest.mark.root
def test_a_fork_has_the_root_and_the_workspace_and_then_goes_its_own_way(user, setup):
    entries = images.entry("old", b"old"), images.entry("dir/old", b"old")
    user.write("file", "host\n")
    workspace = f"files.workspace={user.workspace} -> /work"
    parent = Sandbox(user, *images.add(user, "base", *entries, *tools()), "--set", workspace)
    out(parent, f"{SET_UP}; echo parent > file")
    first, second = fork(user, parent, "-n", "2", "--name", "try")
    out(parent, "echo later >> /a; echo later > file")
    fifo = "" if setup == "gvisor" else "/fifo\n"  # there it is not on the disk
    assert out(first, f"{LOOK}; cat file") == f"new\none\ntwo\nclosed\n{fifo}parent\n"
    [hold] = parent.events("hold")
    assert (hold["tasks"] == 0) == (setup != "gvisor")  # whose own threads are held
    parent.stop()
    user.run("rm", parent.id, status=0)
    assert user.run("exec", "try-2", sh="cat /a", status=0).stdout == "one\n"
    assert second.events("start")[0]["parent"] == second.stop()["parent"] == parent.id
    user.run("verify", second.id, status=0)
    user.run("apply", second.id, status=0)
    assert (user.workspace / "file").read_text() == "parent\n"
    assert "is a fork" in user.run("replay", second.id, status=125).stderr
    assert "is a fork" in user.run("export", second.id, "x", status=125).stderr


@needs_many
@pytest.mark.root
def test_a_fork_keeps_owners(user):
    flags = images.add(user, "base", images.entry("app/old", b"old"), WorkingDir="/app")
    parent = Sandbox(user, *flags, *AS_ROOT, "--set", "files.workspace=image:/app")
    out(parent, "for f in /x /app/x; do echo > $f; chown 70:71 $f; chmod 4700 $f; done; rm old")
    [child] = fork(user, parent)
    assert out(child, "stat -c '%u:%g %a' /x /app/x; ls /app") == "70:71 4700\n" * 2 + "x\n"
    child.stop()
    user.run("rm", child.id, status=0)


def test_files_are_copied_at_one_moment_and_the_parent_goes_on(user):
    count = "i=0; while :; do i=$((i+1)); echo $i >> a; echo $i >> z; done"
    parent = Sandbox(user, sh=count)
    wait_until(lambda: parent.exec(sh="test -s z").returncode == 0)
    [child] = fork(user, parent)
    a, z = map(int, out(child, "wc -l < a; wc -l < z").split())
    assert a - z in (0, 1)
    wait_until(lambda: int(out(parent, "wc -l < z")) > a + 1)


def test_a_fork_has_the_present_policy_and_its_own_authority(user, net, lab):
    net.https("api.test")
    setup = net.http("setup.test")
    service = f"[network]\nca = {lab.ca.file}\n[service api]\nhost = api.test\nallow = GET /**\n"
    parent = Sandbox(user, "-p", user.policy(service), "--allow", "setup.test")
    out(parent, "curl -sf setup.test")
    user.run("policy", "set", parent.id, user.policy(service), status=0)
    [child] = fork(user, parent)
    assert out(child, "curl -sf https://api.test") == "hello from api.test\n"
    child.exec(sh="curl -sf setup.test", status=6)
    assert len(setup.requests) == 1


def test_what_cannot_be_forked_is_refused_with_the_reason(user):
    parent = Sandbox(user, *images.add(user, "base"))
    user.run("quarantine", parent.id, status=0)
    assert "is in quarantine" in user.run("fork", parent.id, status=125).stderr
    user.run("release", parent.id, status=0)
    assert "1 to 10000" in user.run("fork", parent.id, "-n", "0", status=125).stderr
    images.add(user, "other", images.entry("other", b""))
    user.run("image", "tag", "other", "base", status=0)
    assert "has been replaced" in user.run("fork", parent.id, status=125).stderr
    assert out(parent, "echo alive") == "alive\n"
    parent.stop()
    assert "has ended" in user.run("fork", parent.id, status=125).stderr


def test_each_option_reaches_every_fork(user):
    parent, tie = Sandbox(user), user.host_spawn("sleep", "60")
    flags = ("-n2", "--json", "--rm", "--group", "tries", "--tie", str(tie.pid))
    said = user.run("fork", parent.id, *flags, status=0).stdout
    forks = {json.loads(line)["run"] for line in said.splitlines()}
    listed = user.run("ps", "--group", "tries", status=0).stdout
    for group, count in ("tr*", 2), ("tr", 0):
        assert user.run("ps", "--json", "--group", group, status=0).stdout.count("\n") == count
    assert len(forks) == 2 and all(run in listed for run in forks) and parent.id not in listed
    tie.signal(9)
    wait_until(lambda: [run.name for run in user.runs()] == [parent.id])
