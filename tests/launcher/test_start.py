"""agentrun start, wait, stop and ps, and the control socket itself."""

import errno
import json
import os
import signal

import pytest

from lab import wait_until
from sandboxes import Sandbox


def listed(user, *options):
    lines = user.run("ps", "--json", *options, status=0).stdout.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.root
def test_start_to_stop(user, lab):
    before = set(lab.processes())
    box = Sandbox(user, "--name", "box")
    box.exec(sh="sleep 60 &", status=0)
    assert "still running" in user.run("wait", "box", "--timeout", "10ms", status=125).stderr
    waiter = user.spawn("wait", "box")
    result = box.stop()
    assert result["outcome"] == "stopped"
    assert result == json.loads((box.directory / "result.json").read_text()) == box.stop()
    waiter.wait(status=143)
    wait_until(lambda: all(pid in before for pid, argv in lab.processes().items() if argv))
    Sandbox(user, "--name", "box").stop()


def test_a_command_is_waited_for(user):
    box = Sandbox(user, sh="echo out; echo err >&2; exit 3")
    user.run("wait", box.id, status=3)
    assert (box.directory / "output.log").read_text() == "out\nerr\n"


def test_start_fails_as_run_does(user):
    for args, status, cause in [
        (["--", "no-such-command"], 127, "not found"),
        (["--read", "/nowhere"], 125, "/nowhere"),
        (["--set", "no.such=key"], 125, "no.such"),
        (["--tie", "4000000"], 125, "--tie"),
    ]:
        failed = user.run("start", *args, status=status)
        assert cause in failed.stderr
        assert failed.stdout == ""
    assert listed(user) == []


def test_start_keeps_no_descriptor_of_the_caller(user):
    script = (
        "{ agentrun start >/dev/null; } 3>&1 | cat; id=$(agentrun start 2>&1); agentrun stop $id"
    )
    user.host("sh", "-c", script, status=0, timeout=20)


def test_a_tied_sandbox_ends_with_its_creator(user):
    creator = user.host_spawn("sleep", "60")
    tied, free = Sandbox(user, "--tie", creator.pid), Sandbox(user)
    tied.exec("true", status=0)
    creator.signal(signal.SIGKILL)
    assert "tied" in user.run("wait", "--json", tied.id, status=143).stdout
    free.exec("true", status=0)


def test_stop_gives_a_grace_and_then_kills(user):
    box = Sandbox(user, sh="trap 'echo asked' TERM; echo up; while :; do sleep 1; done")
    log = box.directory / "output.log"
    wait_until(log.read_text)
    stopping = user.spawn("stop", box.id, "--grace", "1h")
    wait_until(lambda: "asked" in log.read_text())
    assert box.status()["state"] == "ending"
    assert box.stop("--grace", "0")["outcome"] == "stopped"
    stopping.wait(status=0)


def test_a_plain_run_can_be_reached_too(user):
    run = user.spawn("--name", "plain", sh="echo hello >/tmp/x; echo up; sleep 60").wait_for("up")
    assert user.run("exec", "plain", "cat", "/tmp/x").stdout == "hello\n"
    user.run("stop", "plain", status=0)
    assert run.wait(status=143).result["outcome"] == "stopped"


def test_ps(user):
    assert listed(user) == []
    user.run("--", "false")
    one = Sandbox(user, "--name", "one", "--group", "g", "--", "sh", "-c", "sleep 60", "\x1b[2J")
    two = Sandbox(user)
    assert [(r["run"], r["state"]) for r in listed(user)] == [(b.id, "running") for b in (one, two)]
    assert [row["name"] for row in listed(user, "--group", "g")] == ["one"]
    table = user.run("ps", status=0).stdout
    assert "g/one" in table
    assert "\x1b" not in table
    os.kill(two.status()["pid"], signal.SIGKILL)
    assert '"crashed"' in user.run("wait", "--json", two.id, status=125).stdout
    wait_until(lambda: [r["state"] for r in listed(user, "-a")] == ["ended", "running", "crashed"])
    assert "no run" in user.run("stop", "nothing", one.id, status=125).stderr
    assert listed(user) == []


CLIENT = """
import os, socket, sys
os.chdir(sys.argv[1])
s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
s.connect("control")
for text in sys.argv[2:]:
    s.send((1).to_bytes(4, sys.byteorder) + text.encode())
    print(s.recv(65540)[4:].decode())
"""


def ask(account, box, *requests):
    return account.host("python3", "-c", CLIENT, box.directory, *requests)


def test_bad_requests_are_refused_and_the_run_goes_on(user):
    box = Sandbox(user)
    cases = {
        "{": errno.EBADMSG,
        '{"request": "nothing"}': errno.ENOSYS,
        '{"request": "exec"}': errno.EBADMSG,
        '{"request": "stop", "grace_ms": -1}': errno.EINVAL,
        '{"request": "status"}': None,
    }
    answers = map(json.loads, ask(user, box, *cases).stdout.splitlines())
    assert [answer.get("errno") for answer in answers] == list(cases.values())


def test_only_the_owner_is_answered(user, root):
    box = Sandbox(user)
    assert "{}" not in ask(root, box, '{"request": "stop"}').stdout
    assert box.id not in ask(root, box, '{"request": "status"}').stdout
    assert '"running"' in ask(user, box, '{"request": "status"}').stdout
    assert box.directory.stat().st_mode & 0o077 == 0


def test_the_socket_is_not_inside(user):
    box = Sandbox(user, "--read", user.state.parent)
    assert (box.directory / "control").is_socket()
    box.exec("test", "-e", box.directory / "control", status=1)


def test_ps_keeps_its_columns_beside_a_long_name(user):
    for name in "a", "a-name-as-long-as-compose-gives-a-container":
        user.run("--group", "eval", "--name", name, "--", "true", status=0)
    heading, *rows = user.run("ps", "-a", status=0).stdout.splitlines()
    assert [row.index("exited") for row in rows] == [heading.index("STATE")] * 2
