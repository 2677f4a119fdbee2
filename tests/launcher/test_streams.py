"""Standard input, output and error when there is no terminal."""

import fcntl
import os
import random
import signal
import socket
from pathlib import Path
from subprocess import PIPE

import pytest

from lab import wait_until

DATA = random.Random(0).randbytes(3_000_001)


@pytest.mark.root
def test_pipes_are_byte_exact(user):
    assert user.run("-q", "--", "cat", input=DATA, status=0).stdout_bytes == DATA


def test_output_and_error_stay_apart(user):
    r = user.run("-q", sh="printf out; printf err >&2", status=0)
    assert (r.stdout, r.stderr) == ("out", "err")


def test_one_destination_keeps_the_order(user):
    script = "for i in $(seq 500); do echo out $i; echo err $i >&2; done"
    r = user.host("sh", "-c", f"agentrun -q -- sh -c '{script}' 2>&1", status=0)
    assert r.stdout == "".join(f"out {i}\nerr {i}\n" for i in range(1, 501))


@pytest.mark.root
def test_dev_names_open(user):
    r = user.run("-q", sh="cat /dev/stdin >/dev/stdout; echo e >/dev/stderr", input="i", status=0)
    assert (r.stdout, r.stderr) == ("i", "e\n")


def test_callers_files_cannot_be_reopened(user):
    script = "echo changed >/proc/self/fd/0; echo new >/proc/self/fd/1"
    for prefix, source, log in [
        ("agentrun -q --", "kept\n", "old\nnew\n"),
        ("", "changed\n", "new\n"),
    ]:
        paths = user.write("in", "kept\n"), user.write("log", "old\n")
        user.host("sh", "-c", f"{prefix} sh -c '{script}' <in >>log")
        assert [path.read_text() for path in paths] == [source, log]


@pytest.mark.parametrize("lines", [3, 100_000])
def test_unread_part_of_a_file_is_left_for_the_next_reader(user, lines):
    text = "".join(f"{i}\n" for i in range(lines))
    user.write("in", text)
    r = user.host("sh", "-c", "{ agentrun -q -- sh -c 'read a; echo got $a'; cat; } <in", status=0)
    assert r.stdout == "got " + text


def test_agent_cannot_rewind_past_where_it_began(user):
    user.write("in", "before\nafter\n")
    agent = "agentrun -q -- sh -c 'printf abc >/proc/self/fd/0'"
    assert user.host("sh", "-c", f"{{ read a; {agent}; cat; }} <in").stdout == "after\n"


def test_closed_reader_gives_sigpipe(user):
    r = user.host("sh", "-c", "agentrun -q -- yes | head -n 1", status=0)
    assert r.stdout == "y\n"
    assert '"signaled"' in (user.runs()[0] / "result.json").read_text()
    reader, writer = os.pipe()
    os.close(reader)
    user.run("--", "yes", stdout=writer, status=128 + signal.SIGPIPE)
    os.close(writer)


def test_stalled_reader_does_not_stall_the_timer(user):
    reader, writer = os.pipe()
    r = user.spawn("--timeout", "1s", "--", "yes", stdout=writer)
    assert os.read(reader, 2) == b"y\n"
    assert not fcntl.fcntl(writer, fcntl.F_GETFL) & os.O_NONBLOCK
    r.wait(status=124)
    assert r.result["reason"] == "wall"
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("blocking", [True, False])
def test_late_reader_gets_everything(user, lab, blocking):
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    r = user.spawn(sh="head -c 100000 /dev/zero; echo written >&2", stdout=writer)
    os.close(writer)
    r.wait_for("written")
    wait_until(lambda: not any(argv[:1] == ["sh"] for argv in lab.processes().values()))
    with open(reader, "rb") as stream:
        assert stream.read() == bytes(100_000)
    r.wait(status=0)


def test_open_input_does_not_hold_the_run(user):
    r = user.spawn("-q", sh="read a; echo got $a", stdin=PIPE)
    r.send("line\n")
    r.wait_for("got line")
    assert r.popen.wait(timeout=30) == 0


def test_socket_for_both_directions(user):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        r = user.spawn(sh="test -p /dev/stdin && tr a-z A-Z", stdin=theirs, stdout=theirs)
        ours.sendall(b"hello")
        ours.shutdown(socket.SHUT_WR)
        r.wait(status=0)
        assert ours.recv(100) == b"HELLO"


@pytest.mark.parametrize("redirect", ["<&- >&- 2>&-", "</dev/null >/dev/null 2>&1"])
def test_closed_and_null_streams(user, redirect):
    script = "cat && echo x >/dev/stderr && test -c /dev/stdin -a -c /dev/stdout && exit 7"
    user.host("sh", "-c", f"agentrun -- sh -c '{script}' {redirect}", status=7)


def test_discarded_output_is_still_activity(user):
    script = "for i in $(seq 25); do echo; sleep 0.1; done"
    command = f"agentrun --set limits.idle=2s -- sh -c '{script}' >/dev/null"
    user.host("sh", "-c", command, status=0)


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH"])
def test_signal_is_forwarded(user, name):
    r = user.spawn("-q", sh=f"trap 'echo caught; exit 9' {name}; echo ready; sleep 60 & wait")
    r.wait_for("ready").signal(signal.Signals[f"SIG{name}"])
    assert r.wait(status=9).stdout == "ready\ncaught\n"


def test_sigtstp_stops_agentrun_and_the_agent_but_not_the_caller(user):
    def state(pid):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]

    # A group with a parent in its session: the kernel drops SIGTSTP for any other.
    command = "agentrun -q -- sh -c 'echo ready; read a'; echo status $?"
    r = user.host_spawn("sh", "-c", command, stdin=PIPE, process_group=0).wait_for("ready")
    supervisor, *_, agent = r.descendants()
    os.kill(supervisor, signal.SIGTSTP)
    wait_until(lambda: state(supervisor) == state(agent) == "T")
    assert state(r.pid) != "T"
    os.kill(supervisor, signal.SIGCONT)
    r.send("go\n")
    r.wait_for("status 0")


def test_agent_starts_with_no_signal_blocked_or_ignored(user):
    r = user.run("--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", status=0)
    assert [int(mask, 16) for mask in r.stdout.split()[1::2]] == [0, 0]


def test_lost_output_is_not_success(user):
    r = user.host("sh", "-c", "agentrun -- echo hello >/dev/full", status=125)
    assert "No space left on device" in r.stderr
