"""The limits that abort a run."""

import signal
import threading
import time
from pathlib import Path

import pytest

from lab import wait_until


def limits(**values):
    return [word for key, value in values.items() for word in ("--set", f"limits.{key}={value}")]


def assert_aborted(r, reason):
    assert (r.returncode, r.result["outcome"], r.result["reason"]) == (124, "aborted", reason)
    assert [event["reason"] for event in r.events("abort")] == [reason]


@pytest.mark.root
def test_wall_sends_term_and_waits_for_the_clean_up(user):
    script = "(trap 'sleep 0.2; echo saved; exit' TERM; sleep 60 & wait) & sleep 60"
    r = user.run(*limits(wall="1s", grace="30s"), sh=script)
    assert_aborted(r, "wall")
    assert r.stdout == "saved\n"
    assert r.result["limits"]["wall"]["limit_ms"] == 1000


def test_after_the_grace_everything_is_killed(lab, run):
    script = "trap '' TERM; (setsid sleep 7532 &); echo up; sleep 7532"
    r = run(*limits(wall="1s", grace="200ms"), sh=script)
    assert_aborted(r, "wall")
    assert r.stdout == "up\n"
    assert ["sleep", "7532"] not in lab.processes().values()


def test_the_deadline_holds_while_the_supervisor_is_stopped(lab, user):
    agent = user.spawn(*limits(wall="2s", grace="0"), sh="echo up; exec sleep 7533")
    agent.wait_for("up")
    agent.signal(signal.SIGSTOP)
    wait_until(lambda: ["sleep", "7533"] not in lab.processes().values())
    agent.signal(signal.SIGCONT)
    agent.wait()
    assert_aborted(agent, "wall")


@pytest.mark.parametrize(
    ("limit", "script", "reason"),
    [
        ({"wall": "1s"}, "sleep 0.2", None),
        ({"wall": "1s"}, "sleep 1.1", "wall"),
        ({"cpu_time": "200ms"}, "ulimit -t 1; (while :; do :; done); true", "cpu_time"),
    ],
)
def test_an_exit_that_a_stopped_supervisor_hears_late_is_judged_by_its_time(
    user, limit, script, reason
):
    agent = user.spawn(*limits(**limit), sh=f"echo up; sleep 0.1; {script}")
    agent.wait_for("up")
    agent.signal(signal.SIGSTOP)
    time.sleep(1.2)
    states = [Path(f"/proc/{pid}/stat") for pid in agent.descendants()]
    wait_until(lambda: any("(agentrun-init) Z" in s.read_text() for s in states if s.exists()))
    agent.signal(signal.SIGCONT)
    agent.wait(status=124 if reason else 0)
    assert agent.result["reason"] == reason


def test_idle_counts_silence_and_output_resets_it(run):
    r = run(*limits(idle="1500ms"), sh="for i in $(seq 10); do echo $i; sleep 0.2; done; sleep 60")
    assert_aborted(r, "idle")
    assert r.stdout.split()[-1] == "10"


def test_waiting_for_an_answer_is_not_idle(run, net):
    net.http("slow.test", lambda request: str(threading.Event().wait(2.5)))
    script = "curl -s slow.test >/tmp/answer; cat /tmp/answer; sleep 60"
    r = run("--allow", "slow.test", *limits(idle="1500ms"), sh=script)
    assert_aborted(r, "idle")
    assert r.stdout == "False"


@pytest.mark.root
def test_cpu_time_counts_the_whole_tree(user):
    # No process lives long enough to reach the limit by itself.
    burn = "i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done"
    r = user.run(*limits(cpu_time="300ms"), sh=f"while :; do ({burn}); done")
    assert_aborted(r, "cpu_time")
    assert r.result["resources"]["cpu_ms"] >= 300
    how = r.result["limits"]["cpu_time"]
    assert (how["enforced_by"], how["best_effort"]) in [("cgroup", False), ("sampling", True)]


def test_sleeping_uses_no_cpu_time(run, setup):
    ms = 1000 if setup == "gvisor" else 300  # gVisor's start counts too
    run(*limits(cpu_time=f"{ms}ms"), "--", "sleep", str(2 * ms / 1000), status=0)


@pytest.mark.parametrize(("tries", "status"), [(2, 0), (3, 124)])
def test_denials(run, tries, status):
    script = f"for i in $(seq {tries}); do curl -s 203.0.113.$i; done; true"
    r = run(*limits(denials=3), sh=script, status=status)
    assert r.result["denials"] == tries
    assert r.result["reason"] == ("denials" if status else None)


@pytest.mark.parametrize("afterwards", ["sleep 60", "exit 0"])
def test_a_look_up_trips_the_wire(run, net, afterwards):
    net.http("answers.test")
    flags = ["--allow", "*.test", "--set", "network.tripwire=answers.test"]
    r = run(*flags, sh=f"getent hosts answers.test; {afterwards}")
    assert_aborted(r, "tripwire")
    assert "answers.test" in r.result["message"]
    assert "answers.test" not in net.resolver.names


def test_term_is_the_agents_to_handle_until_the_grace_ends(user):
    agent = user.spawn(
        *limits(grace="1s"), sh="trap 'echo no' TERM; echo up; sleep 60 & wait; wait"
    )
    agent.wait_for("up")
    agent.signal(signal.SIGTERM)
    agent.wait(status=128 + signal.SIGTERM)
    assert agent.stdout == "up\nno\n"
    assert agent.result["outcome"] == "stopped"
