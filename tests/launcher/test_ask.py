"""network.ask, and agentrun allow, publish and extend."""

import json
import socket
import subprocess
import urllib.request

import pytest

from lab import wait_until
from sandboxes import Sandbox

ASK = ("--set", "network.ask=yes")
TALKER = """
import socket, sys
s = socket.create_connection((sys.argv[1], 7))
for line in sys.stdin:
    s.sendall(line.encode())
    print(s.recv(100).decode() or "ended", flush=True)
"""


def asked(box, count=1):
    wait_until(lambda: len(box.events("ask")) >= count)
    return [event["target"] for event in box.events("ask")]


def fetch(box, url, asks=1):
    job = box.spawn("curl", "-s", url)
    asked(box, asks)
    return job


def test_ask_counts_as_widen(user):
    def hash_of(*args):
        return user.run("policy", "hash", "offline", *args, status=0).stdout

    assert hash_of(*ASK) == hash_of("--set", "network.widen=yes") != hash_of()
    assert json.loads(user.run("attest", "--json", *ASK).stdout)["class"] == "open"
    assert "ask" not in user.run("policy", "show", "offline", status=0).stdout
    assert "2m at most" in user.run("--set=network.ask_timeout=none", sh=":", status=125).stderr


@pytest.mark.root
@pytest.mark.parametrize("addresses", ["stand-in", "real"])
def test_nothing_leaves_until_it_is_allowed(user, net, addresses):
    server = net.http("new.test")
    r = user.spawn(*ASK, f"--set=network.addresses={addresses}", sh="curl -s new.test new.test")
    r.wait_for("the agent asks for new.test:80; answer with agentrun allow")
    assert server.connections == [] and "new.test" not in net.resolver.names
    assert user.run("allow", "last", "new.test", status=0).stdout == (
        "new.test: allowed for this run\n"
    )
    assert r.wait(status=0).stdout == "hello from new.test\n" * 2
    kinds = [e["event"] for e in r.events() if e["event"] in ("ask", "policy", "connect")]
    assert kinds[:3] == ["ask", "policy", "connect"] and kinds.count("ask") == 1
    (phase,) = r.result["phases"]
    assert (phase["answer"], phase["destinations"]) == ("run", ["new.test"])
    assert r.result["widened"] and r.result["denials"] == 0
    assert "allow = new.test" in (r.run_dir / phase["file"]).read_text()
    user.run("verify", status=0)


def test_once_lasts_for_that_connection_alone(user, net):
    server = net.tcp("echo.test", 7)
    box = Sandbox(user, *ASK)
    talker = box.spawn("python3", "-c", TALKER, "echo.test", stdin=subprocess.PIPE)
    asked(box)
    user.run("allow", "--once", box.id, "echo.test", status=0)
    talker.send("first\n")
    talker.wait_for("first")
    user.run("allow", box.id, "other.test", status=0)
    talker.send("second\n")
    talker.wait_for("second")

    again = fetch(box, "echo.test:7", asks=2)
    user.run("allow", "--refuse", box.id, "echo.test:7", status=0)
    again.wait(status=7)
    box.exec("curl", "-s", "echo.test:7", status=7)
    assert len(asked(box)) == 2 and len(server.connections) == 1
    assert [(p["answer"], p["change"]) for p in box.stop()["phases"]] == [
        ("once", "wider"),
        ("run", "wider"),
        ("no", "same"),
    ]


def test_once_does_not_open_a_denied_name_by_address(user, net):
    server = net.http("shared.test")
    box = Sandbox(user, *ASK, "--set", "network.deny=secret.test")
    for asks, (host, status) in enumerate([("shared.test", 0), ("secret.test", 56)], 1):
        job = box.spawn("curl", "-s", "-H", f"Host: {host}", server.address)
        asked(box, asks)
        user.run("allow", "--once", box.id, server.address, status=0)
        job.wait(status=status)
    assert [q.headers["Host"] for q in server.requests] == ["shared.test"]


def test_a_replay_has_what_was_allowed_and_asks_nothing(user, net):
    servers = [net.http(f"{name}.test") for name in "abc"]
    r = user.spawn(*ASK, "--record", sh="curl -s a.test; curl -s b.test; curl -s c.test")
    for name, flags in [("a.test", ["--once"]), ("b.test", []), ("c.test", ["--refuse"])]:
        r.wait_for(f"asks for {name}")
        user.run("allow", *flags, "last", name, status=0)
    assert r.wait(status=7).stdout == "hello from a.test\nhello from b.test\n"
    assert user.run("replay", "last", status=0).events("ask") == []
    assert [len(server.requests) for server in servers] == [1, 1, 0]


def test_the_wait_is_bounded_and_a_late_answer_counts(user, net):
    server = net.http("new.test")
    box = Sandbox(user, *ASK, "--set", "network.ask_timeout=0.2s")
    box.exec("curl", "-s", "new.test", status=7)
    (denial,) = wait_until(lambda: box.events("connect"))
    assert (denial["reason"], denial["error"]) == ("not-allowed", "nobody answered in time")
    assert server.connections == [] and "new.test" not in net.resolver.names
    user.run("allow", "--once", box.id, "new.test", status=0)
    box.exec("curl", "-s", "new.test", status=0)
    box.exec("curl", "-s", "new.test", status=7)


def test_deny_tripwire_and_private_addresses_are_never_asked_about(user, net):
    bad, private = net.http("bad.test"), net.host("inner.test", private=True)
    rules = ["--set=network.deny=bad.test,*:25", "--set=network.tripwire=trap.test"]
    box = Sandbox(user, *ASK, *rules)
    box.exec("curl", "-s", "bad.test", status=6)
    box.exec("curl", "-s", "new.test:25", status=7)
    box.exec("curl", "-s", private, status=7)
    for name in ("bad.test", "trap.test"):
        assert "would have no effect" in user.run("allow", box.id, name, status=125).stderr
    fetch(box, "new.test")
    box.exec("curl", "-s", "trap.test")
    assert json.loads(user.run("wait", "--json", box.id).stdout)["reason"] == "tripwire"
    assert asked(box) == ["new.test:80"] and bad.connections == []


def test_a_flood_of_names_is_told_once(user, net):
    flood = """
        import socket, sys
        held = [socket.socket() for _ in range(300)]
        for i, s in enumerate(held):
            s.setblocking(False)
            s.connect_ex((f"n{i}.flood.test", 443))
        print("sent", flush=True)
        sys.stdin.read()
    """
    r = user.spawn(*ASK, py=flood, stdin=subprocess.PIPE)
    r.wait_for("sent").wait_for("asks for n0.flood.test:443")
    assert len(json.loads(user.run("status", "--json").stdout)["questions"]) == 64
    r.close_stdin()
    assert r.wait(status=0).stderr.count("asks for") == 1
    assert len(r.events("ask")) == 64 and r.result["denials"] == 300
    assert not any("flood" in name for name in net.resolver.names)


def test_saved_answers_belong_to_one_project(user, net):
    net.http("new.test")
    quick = (*ASK, "--set", "network.ask_timeout=0.1s")
    box = Sandbox(user, *ASK)
    saved = json.loads(user.run("allow", "--save", "--json", box.id, "new.test").stdout)["saved"]
    (file,) = user.state.glob("projects/*/allow.ini")
    assert str(file) == saved and list(user.workspace.iterdir()) == []
    file.write_text(file.read_text() + "[env]\nset = A=b")
    user.run("allow", "--save", box.id, "new.test", "b.test:8080", status=0)
    assert file.read_text().count("new.test") == 1
    assert "allow = b.test:8080" in user.run("policy", "show", file, status=0).stdout

    assert user.run(*quick, sh="curl -s new.test", status=0).events("ask") == []
    user.run(sh="curl -s new.test", status=6)
    other = user.write(user.home / "other/file", "").parent
    user.run(*quick, sh="curl -s new.test", cwd=other, status=7)
    user.run(*quick, "--", "test", "-e", file, status=1)


def test_bad_answers_change_nothing(user):
    plain, box = Sandbox(user), Sandbox(user, *ASK, "--set", "policy.expect=scoped")
    assert "ask = yes" in user.run("allow", "--save", plain.id, "a.test", status=125).stderr
    for args, words in [
        (["a.test\n[files]\nwrite = /"], "a.test"),
        ([""], "empty"),
        (["--once", "a.test"], "is not asking"),
        (["--once", "--save", "a.test"], "choose one"),
        (["--save", "*"], "scoped"),
    ]:
        assert words in user.run("allow", box.id, *args, status=125).stderr
    assert plain.stop()["phases"] == box.stop()["phases"] == []
    assert list(user.state.glob("projects/*/allow.ini")) == []
    assert "has ended" in user.run("allow", box.id, "a.test", status=125).stderr


@pytest.mark.parametrize("expect, host", [("model-only", "a.test"), ("scoped", "api.openai.com")])
def test_once_is_held_to_the_expected_class(user, net, expect, host):
    server = net.tcp(host, 443)
    box = Sandbox(user, *ASK, f"--set=policy.expect={expect}")
    job = fetch(box, f"https://{host}")
    assert f"expects {expect}" in user.run("allow", "--once", box.id, host, status=125).stderr
    user.run("allow", "--refuse", box.id, host, status=0)
    job.wait(status=7)
    assert server.connections == [] and not box.stop()["widened"]


def test_a_later_policy_settles_questions_and_keeps_asking(user, net):
    net.http("a.test"), net.http("b.test")
    box = Sandbox(user, *ASK)
    first, second = fetch(box, "a.test"), fetch(box, "b.test", asks=2)
    user.run("policy", "set", box.id, "offline", "--allow=a.test", "--set=network.deny=b.test")
    first.wait(status=0), second.wait(status=7)
    fetch(box, "c.test", asks=3)
    assert "still asks" not in user.run("allow", box.id, "c.test", status=0).stderr
    fetch(box, "c.test:8080", asks=4)
    assert "still asks for c.test:8080" in user.run("allow", box.id, "c.test", status=0).stderr


def publish(box, spec):
    return json.loads(box.user.run("publish", "--json", box.id, spec, status=0).stdout)["address"]


@pytest.mark.root
def test_publish_reaches_a_server_on_the_sandboxs_loopback(user):
    user.write("page", "dev server")
    box = Sandbox(user, "--set", "network.publish=0 -> 9")
    server = box.spawn("python3", "-um", "http.server", "-b", "127.0.0.1", "5173")
    server.wait_for("Serving")
    assert publish(box, "5173") == publish(box, "5173") == "127.0.0.1:5173"
    assert publish(box, "8123:5173") == "127.0.0.1:8123"
    user.run("policy", "set", box.id, "offline", "--set", "network.publish=0 -> 9", status=0)
    for port in (5173, 8123):
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read() == b"dev server"
    assert [event["port"] for event in box.events("publish")] == [9, 5173, 5173]
    result = box.stop()
    assert [p["change"] for p in result["phases"]] == ["wider", "wider", "same"]
    assert result["phases"][0]["egress_hash"] != result["egress_hash"]


def test_publish_with_a_port_in_use_or_against_the_class(user):
    box, strict = Sandbox(user), Sandbox(user, "--set", "policy.expect=offline")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in user.run("publish", box.id, f"{port}:80", status=125).stderr
        assert publish(box, str(port)) != f"127.0.0.1:{port}"
    for bad in ("0", "x", "70000", "1:2:3:4", ""):
        assert "is not [HOSTPORT:]PORT" in user.run("publish", box.id, bad, status=125).stderr
    assert "offline" in user.run("publish", strict.id, str(port), status=125).stderr
    socket.create_server(("127.0.0.1", port)).close()
    assert strict.events("publish") == [] and strict.stop()["phases"] == []


def test_extend(user):
    box = Sandbox(user, "--timeout", "1h")
    assert user.run("extend", box.id, "30m", status=0).stdout in ("1h29m left\n", "1h30m left\n")
    for bad in ("0", "soon", "9999d"):
        user.run("extend", box.id, bad, status=125)
    assert [(e["added_ms"], e["limit_ms"]) for e in box.events("extend")] == [(1800000, 5400000)]
    assert box.stop()["limits"]["wall"]["limit_ms"] == 5400000
    endless = Sandbox(user, "--timeout", "none")
    assert "no deadline" in user.run("extend", endless.id, "1m", status=125).stderr


@pytest.mark.slow
def test_an_extended_run_outlives_the_sandboxs_own_deadline(user):
    r = user.spawn("--timeout=3s", "--set=limits.grace=0s", sh="echo up; exec sleep 60")
    r.wait_for("up")
    user.run("extend", "last", "4s", status=0)
    r.wait(status=124)
    assert r.result["resources"]["wall_ms"] >= 7000 and "7s" in r.result["message"]
