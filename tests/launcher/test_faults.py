"""Whatever fails, a run ends closed, with a true result and a record that verifies."""

import contextlib
import errno
import os
import random
import select
import signal
import time

import pytest

from faults import PLAIN, SERVED, Injector, Trial
from lab import kernel, wait_until

# These cannot fail, or only as the C library's allocator and loader do.
NEVER_FAIL = set(
    """
    arch_prctl brk clock_gettime close exit exit_group futex getegid geteuid getgid getpgrp getpid
    getppid gettid getuid kill madvise mmap mprotect munmap rseq rt_sigaction rt_sigprocmask
    rt_sigreturn sched_yield set_robust_list set_tid_address sigaltstack umask uname wait4
    """.split()
)
MS_REMOUNT = 32
KILL = "kill -KILL $PID"
POLICIES = pytest.mark.parametrize("policy", [PLAIN, SERVED], ids=["router", "gateway"])
SLOW = [pytest.mark.slow, pytest.mark.timeout(3600)]
SIZES = pytest.mark.parametrize("share", [1, pytest.param(None, marks=SLOW, id="all")])


def spoil_calls(lab, trial, how, share):
    """Spoil each call of each process in turn, or only `share` calls of each process."""
    injector, spoilt = Injector(lab, trial.user), []

    def attempt(call):
        trial.judge(trial.start(*injector.at(*call, how)), killed=how == KILL)
        spoilt.append(injector.spoilt())

    assert trial.judge(trial.start(*injector.at()))["exit_code"] == 0
    processes = {}
    for call in injector.calls():
        if call[1] not in NEVER_FAIL:
            processes.setdefault(call[0], []).append(call)
    assert len(processes) >= 6  # supervisor, builder, worker, router, agent, and a pump
    choice = random.Random(9)
    calls = [
        call
        for own in processes.values()
        for call in (choice.sample(own, min(share, len(own))) if share else own)
    ]
    trial.sweep(calls, attempt)
    assert sum(spoilt) > len(calls) / 2


@SIZES
@POLICIES
def test_each_system_call_fails_in_turn(lab, user, net, policy, share):
    if lab.sanitized:
        pytest.skip("the sanitizer aborts when one of its own calls fails")
    spoil_calls(lab, Trial(lab, user, net, policy), errno.EIO, share)


@SIZES
@POLICIES
def test_each_process_is_killed_at_each_system_call(lab, user, net, policy, share):
    spoil_calls(lab, Trial(lab, user, net, policy), KILL, share)


@pytest.mark.parametrize("how", [errno.ENOSPC, KILL], ids=["fails", "dies"])
def test_a_supervisor_that_cannot_finish_is_not_taken_for_a_forger(lab, user, net, how):
    trial, injector = Trial(lab, user, net), Injector(lab, user)
    trial.judge(trial.start(*injector.at()))
    calls = [call for call in injector.calls() if call[0] == "0" and "rename" in call[1]][-3:]
    assert len(calls) == 3  # the signature, the result and its copy
    trial.sweep(calls, lambda call: trial.judge(trial.start(*injector.at(*call, how)), killed=True))


@pytest.mark.parametrize("times", [8, pytest.param(500, marks=SLOW)])
def test_each_process_is_killed_at_random_moments(lab, user, net, times):
    trial, choice = Trial(lab, user, net, SERVED), random.Random(4)
    span = trial.judge(trial.start())["resources"]["wall_ms"] / 1000 + 0.03

    def attempt(_):
        process = trial.start()
        time.sleep(choice.uniform(0, span))
        names = {pid: os.path.basename(argv[0]) for pid, argv in lab.processes().items() if argv}
        ours = [
            p for p in process.descendants() if names.get(p, "").startswith(("agentrun", "cat"))
        ]
        with contextlib.suppress(ProcessLookupError):
            os.kill(choice.choice([process.pid, *ours]), signal.SIGKILL)
        trial.judge(process, killed=True)

    trial.sweep(range(times), attempt)


@pytest.mark.parametrize("step", [5, pytest.param(1, marks=SLOW)])
def test_too_few_descriptors(lab, user, net, step):
    trial, statuses = Trial(lab, user, net, SERVED), set()

    def attempt(limit):
        process = trial.start("prlimit", f"--nofile={limit}")
        trial.judge(process)
        statuses.add(process.returncode)

    trial.sweep([*range(4, 50, step), 256], attempt)
    assert {0, 125} <= statuses


def test_too_few_processes(lab, user):
    """In a user namespace of its own, the limit does not count other tests' processes."""
    limited = ["unshare", "--map-current-user", "prlimit"]
    runs = [
        user.host_spawn(*limited, f"--nproc={limit}", lab.agentrun, "--", "true").wait()
        for limit in range(1, 12)
    ]
    assert {run.returncode for run in runs} == {0, 125}
    for run in runs:
        assert run.returncode == 0 or "raise ulimit -u" in run.stderr, run


@pytest.fixture
def small_state(user):
    """Puts the state directory on a disk of the given size."""

    def resize(options):
        kernel.mount("small", user.state, "tmpfs", MS_REMOUNT, options)

    kernel.mount("small", user.state, "tmpfs", 0, "mode=700")
    os.chown(user.state, user.uid, user.gid)
    return resize


@pytest.mark.parametrize("step", [6, pytest.param(1, marks=SLOW)])
@pytest.mark.parametrize("scarce", ["nr_blocks", "nr_inodes"])
def test_a_disk_that_fills_at_each_step(lab, user, net, small_state, scarce, step):
    trial, statuses = Trial(lab, user, net), set()

    def attempt(room):
        trial.clear()
        disk = os.statvfs(user.state)
        used = disk.f_files - disk.f_ffree if "inodes" in scarce else disk.f_blocks - disk.f_bfree
        small_state(f"{scarce}={used + room}")
        process = trial.start()
        trial.judge(process)
        statuses.add(process.returncode)

    trial.sweep([*range(0, 36, step), 1000], attempt)
    assert {0, 125} <= statuses


def test_an_agent_that_fills_the_disk_still_gets_a_signed_result(user, net, small_state):
    small_state("size=1m")
    far = net.tcp("far.test", 7)
    r = user.run(
        "--allow",
        "far.test:7",
        py="""
        import os, socket
        socket.create_connection(("far.test", 7)).close()
        os.system("head -c 2000000 /dev/zero >filler")
        for _ in range(1000):
            socket.socket().connect_ex(("far.test", 7))
        """,
        status=125,
    )
    assert r.result["outcome"] == "error" and "No space left" in r.result["message"]
    assert 1 <= len(far.connections) <= len(r.events("connect", decision="allow"))
    user.run("verify", status=0)


def test_a_stalled_reader_of_both_streams_holds_up_neither_quarantine_nor_stop(user):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as pipe:
        process = user.spawn("--", "yes", stdout=pipe, stderr=pipe)
        wait_until(lambda: not select.select([], [pipe], [], 0)[1])
        with contextlib.suppress(BlockingIOError), open(f"/dev/fd/{writer}", "wb", 0) as brim:
            os.set_blocking(brim.fileno(), False)
            while brim.write(b"y"):
                continue
        user.run("quarantine", "last", status=0, timeout=20)
        user.run("release", "last", status=0, timeout=20)
        user.run("stop", "last", status=0, timeout=20)
        assert process.result["outcome"] == "stopped"
        user.run("verify", status=0)


@POLICIES
@pytest.mark.parametrize("stuck", ["resolver", "upstream"])
def test_what_hangs_outside_does_not_hold_up_the_deadline(user, net, policy, stuck):
    far = net.tcp("good.test", 80, lambda sock: [None for _ in iter(lambda: sock.recv(99), b"")])
    if stuck == "resolver":
        net.resolver.silent.add("good.test")
    r = user.run("-p", user.policy(policy), "--timeout", "1s", sh="curl good.test", status=124)
    assert r.result["reason"] == "wall" and r.result["resources"]["wall_ms"] < 4000
    assert "good.test" in net.resolver.names and len(far.connections) == (stuck == "upstream")
    wait_until(lambda: all(connection.closed for connection in far.connections))
    user.run("verify", status=0)
