"""agentrun policy set."""

import json
import subprocess
import threading

import pytest

from lab import Response, wait_until
from sandboxes import Sandbox

TALKER = """
import socket, sys
s = socket.create_connection((sys.argv[1], 7))
for line in sys.stdin:
    try:
        s.sendall(line.encode())
        print(s.recv(100).decode() or "ended", flush=True)
    except OSError:
        print("reset", flush=True)
"""


def talk(box, host):
    talker = box.spawn("python3", "-c", TALKER, host, stdin=subprocess.PIPE)
    talker.send("before\n")
    return talker.wait_for("before")


def set_policy(box, *args, status=0):
    return json.loads(box.user.run("policy", "set", "--json", box.id, *args, status=status).stdout)


def hash_of(user, *args):
    return user.run("policy", "hash", *args, status=0).stdout.strip()


@pytest.mark.root
def test_set_up_with_a_mirror_then_offline(user, net):
    mirror = net.http("mirror.test")
    box = Sandbox(user, "--allow", "mirror.test")
    first, second = hash_of(user, "offline", "--allow", "mirror.test"), hash_of(user, "offline")
    address = box.exec(sh="curl -s mirror.test >&2; getent hosts mirror.test").stdout.split()[0]
    answer = set_policy(box, "offline")
    box.exec("curl", "mirror.test", status=6)
    box.exec("curl", "--resolve", f"mirror.test:80:{address}", "mirror.test", status=7)
    assert len(mirror.connections) == 1
    assert box.status()["egress_hash"] == second

    refusal = set_policy(box, "offline", "--allow", "mirror.test", status=125)["error"]
    assert "mirror.test" in refusal
    assert "widen = yes" in refusal
    set_policy(box, "offline", "--set", "network.widen=yes", status=125)
    box.exec("curl", "mirror.test", status=6)

    result = box.stop()
    expected = {"previous_hash": first, "egress_hash": second, "change": "narrower"}
    assert answer == expected | {"file": "policy.1.ini"}
    assert [event.items() >= answer.items() for event in box.events("policy")] == [True]
    assert (result["egress_hash"], result["phases"], result["widened"]) == (first, [answer], False)
    assert hash_of(user, box.directory / "policy.1.ini") == second
    user.run("verify", box.id, status=0)


@pytest.mark.parametrize("how", ["dropped", "address denied", "sent elsewhere"])
def test_connections_that_are_no_longer_allowed_are_cut(user, net, how):
    kept, cut = net.tcp("kept.test", 7), net.tcp("cut.test", 7)
    box = Sandbox(user, "--allow", "kept.test:7,cut.test:7", "--set", "network.widen=yes")
    to_kept, to_cut = talk(box, "kept.test"), talk(box, "cut.test")
    change = {
        "dropped": [],
        "address denied": ["--allow", "cut.test:7", "--set", f"network.deny={cut.address}"],
        "sent elsewhere": ["--set", "network.map=cut.test:7 -> kept.test:7"],
    }
    set_policy(box, "offline", "--allow", "kept.test:7", *change[how])
    assert [(e["target"], e["error"]) for e in box.events("close")] == [
        ("cut.test:7", "the policy changed")
    ]
    for talker, reply in (to_kept, "after"), (to_cut, "reset"):
        talker.send("after\n")
        talker.wait_for(reply)
    wait_until(lambda: cut.connections[0].closed)
    assert cut.connections[0].received == b"before\n"
    assert kept.connections[0].received == b"before\nafter\n"


def test_widening_needs_leave_and_is_reported(user, net):
    origin, echo = net.http("origin.test"), net.udp("echo.test", 7)
    box = Sandbox(user, "--set", "network.widen=yes")
    assert set_policy(box, "offline")["change"] == "same"
    box.exec("curl", "origin.test", status=6)
    assert set_policy(box, "offline", "--allow", "*,udp://echo.test:7")["change"] == "wider"
    box.exec("bash", "-c", "curl origin.test && echo hi >/dev/udp/echo.test/7", status=0)
    wait_until(lambda: echo.datagrams)
    assert set_policy(box, "offline")["change"] == "narrower"
    box.exec("curl", "origin.test", status=6)
    assert len(origin.requests) == 1
    assert box.stop()["widened"] is True


def test_what_the_launch_fixed_stays(user):
    box = Sandbox(user, "--set", "network.widen=yes", "--env", "KEPT=1")
    for setting, cause in [
        ("network.publish=8080 -> 80", "network.publish"),
        ("network.resolver=203.0.113.9", "network.resolver"),
        ("service.api.host=api.test", "no [service]"),
        ("no.such=key", "no.such"),
    ]:
        assert cause in set_policy(box, "offline", "--set", setting, status=125)["error"]
    assert box.events("policy") == []
    set_policy(box, "offline", "--timeout", "1ms", "--env", "KEPT=2")
    assert box.exec("printenv", "KEPT").stdout == "1\n"
    assert box.stop()["outcome"] == "stopped"
    assert "ended" in set_policy(box, "offline", status=125)["error"]


def test_a_service_changes_and_its_open_response_is_cut(user, net, lab):
    finish = threading.Event()

    def slowly():
        yield b"begun\n" * 100
        finish.wait(30)
        yield b"the rest\n"

    api = net.https("api.test", lambda q: Response(slowly()) if q.path == "/slow" else "ok")

    def rules(*lines, secret="env:TOKEN"):
        head = f"[network]\nca = {lab.ca.file}\n[service api]\nhost = api.test\nsecret = {secret}"
        return user.policy("\n".join([head, *lines]))

    first = rules("allow = GET /**", "header = X-Key: one {secret}")
    box = Sandbox(user, "-p", first, "--set", "network.widen=yes", env={"TOKEN": "made-up-token"})
    reader = box.spawn("curl", "-sN", "https://api.test/slow").wait_for("begun")
    set_policy(box, rules("allow = GET /kept", "header = X-Key: two {secret}"))
    finish.set()
    assert reader.wait().returncode != 0
    assert "the rest" not in reader.stdout
    box.exec("curl", "-s", "https://api.test/kept", "https://api.test/other", status=0)
    assert [(q.path, q.headers["X-Key"]) for q in api.requests] == [
        ("/slow", "one made-up-token"),
        ("/kept", "two made-up-token"),
    ]
    other_secret = rules("allow = GET /kept", "header = X-Key: {secret}", secret="env:OTHER")
    assert "secret" in set_policy(box, other_secret, status=125)["error"]
    assert box.stop()["outcome"] == "stopped"


def test_no_phase_is_looser_than_expected(user):
    box = Sandbox(user, "--set", "network.widen=yes", "--set", "policy.expect=scoped")
    set_policy(box, "offline", "--allow", "one.test")
    assert "scoped" in set_policy(box, "offline", "--allow", "*", status=125)["error"]
