"""quarantine and release."""

import json
import os
import signal
import time

import pytest

from lab import wait_until
from sandboxes import Sandbox


@pytest.fixture
def restless(user, lab):
    """Starts the probe, in a sandbox unless told otherwise; gives it and a reader of its count."""
    program = lab.compile(lab.source / "tests/support/probes/restless.c", "-pthread")
    counter = user.write("out/counter", bytes(8))

    def start(mode, *flags, sandbox=True):
        command = (program, mode, "out/counter")
        if sandbox:
            p = user.spawn("--write", "out", "--read", program, *flags, "--", *command)
        else:
            p = user.host_spawn(*command)
        assert moves(counter.read_bytes)
        return p, counter.read_bytes

    return start


def moves(count):
    before = count()
    return wait_until(lambda: count() != before)


def stands_still(count):
    before = count()
    time.sleep(0.15)
    return count() == before


def test_the_probe_shrugs_off_sigstop(restless):
    p, count = restless("plain", sandbox=False)
    p.signal(signal.SIGSTOP)
    assert moves(count) and moves(count) and moves(count)


@pytest.mark.root
@pytest.mark.parametrize("mode", ["plain", "threads", "traced", "forking", "vfork"])
def test_nothing_runs_until_the_release(user, restless, mode):
    p, count = restless(mode)
    for _ in range(2):
        user.run("quarantine", "last", "--reason", "a look", status=0)
        assert stands_still(count)
        user.run("release", "last", status=0, timeout=15)
        assert moves(count)
    assert [e["message"] for e in p.events("quarantine")] == ["a look"] * 2
    assert len(p.events("release")) == 2


def test_connections_are_cut_and_new_ones_work_after_the_release(user, net):
    echo = net.tcp("echo.test", 7)
    p = user.spawn(
        "--allow",
        "echo.test:7",
        py="""
        import socket, time
        s = socket.create_connection(("echo.test", 7))
        s.send(b"a"); s.recv(1); print("connected", flush=True)
        try:
            s.recv(1)
        except ConnectionResetError:
            while (s := socket.socket()).connect_ex(("echo.test", 7)):
                time.sleep(0.1)
            s.send(b"b"); print(s.recv(1))
        """,
    )
    p.wait_for("connected")
    facts = json.loads(user.run("quarantine", "--json", "last", status=0).stdout)
    assert facts["connections"] == 1
    wait_until(lambda: echo.connections[0].closed)
    assert len(echo.connections) == 1
    user.run("release", "last", status=0)
    p.wait(status=0)
    assert p.stdout == "connected\nb'b'\n" and p.result["quarantined"]


def test_the_state_can_be_inspected_but_no_job_runs(user):
    box = Sandbox(user)
    box.exec(sh="echo x >note", status=0)
    for _ in range(2):
        user.run("quarantine", box.id, status=0)
    assert box.status()["state"] == "quarantined"
    assert "note" in user.run("diff", box.id).stdout
    assert "in quarantine" in box.exec("--", "true", status=125).stderr
    user.run("release", box.id, status=0)
    assert "not in quarantine" in user.run("release", box.id, status=125).stderr
    box.exec("--", "true", status=0)
    box.stop()
    assert "has ended" in user.run("quarantine", box.id, status=125).stderr


@pytest.mark.slow
def test_timers_halt(user, restless):
    p, _ = restless("plain", "--timeout", "3s", "--set", "limits.grace=0s")
    user.run("quarantine", "last", status=0)
    time.sleep(5.2)  # past init's own backstop too
    user.run("release", "last", status=0)
    p.wait(status=124)
    assert p.result["reason"] == "wall"


@pytest.mark.parametrize("how", ["stop", signal.SIGINT, signal.SIGKILL])
def test_a_held_run_ends_without_running_again(user, lab, restless, how):
    p, count = restless("threads", "--set", "limits.grace=1h")
    user.run("quarantine", "last", status=0)
    held, processes = count(), set(p.descendants())
    if how == "stop":
        user.run("stop", "last", status=0)
    else:
        p.signal(how)
    p.wait()
    wait_until(lambda: not processes & set(lab.processes()))
    assert count() == held


def test_ps_is_the_inventory(user):
    policy = user.policy("""
        [policy]
        owner = evals
        expect = scoped
        [network]
        allow = mirror.test
    """)
    box = Sandbox(user, "-p", policy)
    box.exec("--", "getent", "ahostsv4", "elsewhere.test")
    wait_until(lambda: box.status()["denials"])
    live = box.status()
    box.stop()
    for row in live, box.status():
        assert (row["owner"], row["class"], row["attested"]) == ("evals", "scoped", True)
        assert row["identity"] == f"spiffe://agentrun.local/owner/evals/run/{box.id}"
        assert row["reach"]["destinations"] == ["mirror.test"]
        assert row["egress_hash"].startswith("v1:") and row["denials"] >= 1

    row = Sandbox(user, "--env", "API_TOKEN=made-up").status()
    assert (row["owner"], row["class"], row["attested"]) == (user.name, "open", False)


def test_a_later_policy_is_held_to_expect_and_shows_in_the_inventory(user):
    box = Sandbox(user, "--set", "policy.expect=scoped", "--set", "network.widen=yes")
    wide, listed = (
        user.policy(f"[network]\nwiden = yes\nallow = {x}", f"{len(x)}.ini")
        for x in ("*", "a.test")
    )
    assert "the wildcard" in user.run("policy", "set", box.id, wide, status=125).stderr
    assert (box.status()["class"], box.status()["reach"]["destinations"]) == ("scoped", [])
    user.run("policy", "set", box.id, listed, status=0)
    row = box.status()
    assert (row["class"], row["reach"]["destinations"]) == ("scoped", ["a.test"])


def test_the_run_dies_with_its_freezer(user, restless):
    p, count = restless("plain")
    before = set(p.descendants())
    user.run("quarantine", "last", status=0)
    held, [freezer] = count(), set(p.descendants()) - before
    os.kill(freezer, signal.SIGKILL)
    p.wait(status=125)
    assert "could not be held" in p.stderr and count() == held


def test_where_ptrace_is_forbidden_the_run_is_killed_at_once(user, lab):
    pretend = lab.compile("tests/support/probes/pretend.c", "-lseccomp")
    user.env["ASAN_OPTIONS"] = "detect_leaks=0"  # that takes ptrace too
    p = user.host_spawn(pretend, "no-ptrace", "agentrun", "--", sh="echo up | tee kept; sleep 30")
    p.wait_for("up")
    assert "could not be held" in user.run("quarantine", "last", status=125).stderr
    p.wait(status=125)
    assert p.result["resources"]["wall_ms"] < 8000 and p.events("quarantine") == []
    assert "kept" in user.run("diff", "last").stdout


def test_the_report_tells_of_a_quarantine(user):
    box = Sandbox(user)
    user.run("quarantine", box.id, status=0)
    box.stop()
    assert "Was put in quarantine" in user.run("report", box.id, "-o", "-", status=0).stdout


def test_the_freezer_and_the_disk_meter_hold_no_secret(user, lab):
    secret = "made-up-secret-of-the-helpers"
    service = ["--set", "service.api.host=api.test", "--set", "service.api.secret=env:KEY"]
    flags = [*service, "--set", "service.api.header=X-Key: {secret}", "--set", "limits.disk=1G"]
    p = user.spawn(*flags, sh="echo up; sleep 50", env={"KEY": secret})
    p.wait_for("up")
    user.run("quarantine", "last", status=0)

    def holds_secret(pid):
        with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb") as memory:
            spans = [line.split()[0] for line in maps if line.endswith(("[heap]\n", "[stack]\n"))]
            limits = [[int(end, 16) for end in span.split("-")] for span in spans]
            return any(secret.encode() in os.pread(memory.fileno(), b - a, a) for a, b in limits)

    helpers = [pid for pid, argv in lab.processes().items() if argv[:1] == ["agentrun-helper"]]
    assert len(helpers) == 2 and holds_secret(p.pid)
    assert not any(holds_secret(pid) for pid in helpers)
