"""Interactive runs, on a real pty under a real shell."""

import fcntl
import os
import signal
import struct
import termios

import pytest

from lab import wait_until

# Quotes split each marker, so that the echo of a command is not taken for its output.
AGENT = 'sh -c \'echo re""ady; while read line; do eval "$line"; done\''
# Not `sleep 60 & wait`, which sleeps on if the signal comes just before the wait.
UNTIL_TRAPPED = "until [ $trapped ]; do sleep .05; done"


class Shell:
    def __init__(self, user):
        self.process = user.host_spawn(
            "bash", "--norc", "--noediting", "-i", tty=True, env={"PS1": "prompt> "}
        )
        self.seen = 0
        self.expect("prompt> ")

    def type(self, text):
        self.process.send(text)

    def expect(self, text):
        try:
            wait_until(lambda: text in self.process.stdout[self.seen :])
        except (AssertionError, TimeoutError):
            pytest.fail(f"no {text!r} in {self.process.stdout[self.seen :]!r}")
        self.seen = self.process.stdout.index(text, self.seen) + len(text)

    def start(self, command=f"agentrun -- {AGENT}"):
        self.type(command + "\n")
        self.expect("ready")

    def expect_status(self, status):
        self.expect("prompt> ")
        self.type("echo status=$?.\n")
        self.expect(f"status={status}.")

    def resize(self, rows, columns):
        fcntl.ioctl(self.process.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def is_raw(self):
        return not termios.tcgetattr(self.process.master)[3] & termios.ICANON


@pytest.fixture
def shell(user):
    return Shell(user)


@pytest.mark.root
def test_agent_has_a_terminal_of_its_own(user):
    script = "test -t 0 -a -t 1 -a -t 2 && echo to-tty >/dev/tty && stat -Lc dev=%d. /dev/stdin"
    r = user.run(sh=script, tty=True, status=0)
    assert "to-tty\r\n" in r.stdout
    outside = user.host("sh", "-c", script, tty=True, status=0)
    assert outside.stdout.split()[1] not in r.stdout
    assert "dev=" in r.stdout


@pytest.mark.root
def test_piped_agent_cannot_reach_the_callers_terminal(user):
    script = "sh -c 'echo lea\"\"ked >/dev/tty' | cat"
    assert "leaked" in user.host("sh", "-c", script, tty=True).stdout
    inside = user.host("sh", "-c", f"agentrun -q -- {script}", tty=True).stdout
    assert "leaked" not in inside
    assert "No such device or address" in inside


def test_ctrl_c_reaches_a_piped_agent_once(shell):
    trap = 'trap "echo caught; trapped=1" INT; echo re""ady'
    shell.start(f"agentrun -- sh -c '{trap}; {UNTIL_TRAPPED}; sleep .3; exit 4' </dev/null")
    shell.type("\x03")
    shell.expect_status(4)
    assert shell.process.stdout.count("caught\r\n") == 1


def test_deadline_is_shown_first_and_only_on_a_terminal(user):
    before, _ = user.run("--timeout", "17m", sh="echo hi-", tty=True, status=0).stdout.split("hi-")
    assert "17m" in before
    quiet = user.run("--timeout", "17m", sh="true", status=0).stderr
    assert "17m" not in quiet.replace("17ms", "")


def test_modes_and_size_are_copied_and_resize_follows(shell):
    shell.resize(31, 97)
    shell.start(f"stty erase ^H; agentrun -- {AGENT}")
    shell.type("stty size; stty -a; trap 'stty size' WINCH\n")
    shell.type("echo wait''ing; while :; do sleep .1; done\n")
    shell.expect("31 97")
    shell.expect("erase = ^H")
    shell.expect("waiting")
    shell.resize(50, 120)
    shell.expect("50 120")


def test_ctrl_c_reaches_the_agent(shell):
    shell.start()
    shell.type("trap 'echo cau\"\"ght; trapped=1' INT\n")
    shell.type(f"echo ar''med; {UNTIL_TRAPPED}; trap - INT; echo ag''ain\n")
    shell.expect("armed")
    shell.type("\x03")
    shell.expect("caught")
    shell.expect("again")
    shell.type("\x03")
    shell.expect_status(130)


def test_ctrl_d_ends_input(shell):
    shell.start()
    shell.type("\x04")
    shell.expect_status(0)


@pytest.mark.parametrize(
    "launch",
    [
        "agentrun",
        "sh -c 'agentrun \"$@\"; exit' script",
        "agentrun -q -- true && agentrun replay --shell last",
    ],
)
def test_ctrl_z_and_fg(shell, launch):
    shell.start(f"{launch} -- {AGENT}")
    for rows in (40, 41):
        assert shell.is_raw()
        shell.type("\x1a")
        shell.expect("Stopped")
        shell.expect("prompt> ")
        shell.resize(rows, 80)
        shell.type("fg\n")
        wait_until(shell.is_raw)
        shell.type("stty size\n")
        shell.expect(f"{rows} 80")
    shell.type("exit 3\n")
    shell.expect_status(3)


def test_bg_keeps_running_and_fg_takes_the_keyboard_back(shell):
    shell.start()
    # Built-ins only: on any terminal, dash cannot stop while its vfork child is stopped.
    shell.type("trap 'echo conti\"\"nued' CONT; echo ar''med; until read a; do :; done; exit $a\n")
    shell.expect("armed")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.type("bg\n")
    shell.expect("continued")
    shell.type("jobs\n")
    shell.expect("Running")
    shell.expect("prompt> ")
    assert not shell.is_raw()
    shell.type("fg\n")
    wait_until(shell.is_raw)
    shell.type("3\n")
    shell.expect_status(3)


@pytest.mark.parametrize("key", ["\x1a", "\x1b[122;5u", "\x1b[27;5;122~"])
def test_editor_that_reads_ctrl_z_and_stops_itself(shell, key):
    shell.start()
    shell.type(f"stty raw; echo ar''med; head -c {len(key)} >/dev/null; kill -TSTP $$; exit 3\n")
    shell.expect("armed")
    shell.type(key)
    shell.expect("Stopped")
    shell.expect("prompt> ")
    shell.type("fg\n")
    shell.expect_status(3)


def test_agent_cannot_suspend_its_supervisor(shell):
    shell.start()
    shell.type("stty susp x; echo ar''med\n")
    shell.expect("armed")
    shell.type("x")
    shell.type("kill -STOP $$; echo conti''nued\n")
    shell.expect("continued")
    shell.type("\x04")
    shell.expect_status(0)
    assert "Stopped" not in shell.process.stdout


def test_shell_inside_has_job_control(shell):
    shell.type("agentrun --env 'PS1=inner> ' -- bash --norc\n")
    wait_until(shell.is_raw)
    shell.start(AGENT)
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.expect("inner> ")
    assert shell.is_raw()


@pytest.mark.parametrize("ending", ["exit", "timer", "missing", "SIGTERM", "SIGHUP", "SIGXCPU"])
def test_modes_are_restored(user, ending):
    # No interactive shell here: it would mend the modes itself.
    command = {
        "timer": "--timeout 1s -- sleep 60",
        "missing": "-- no-such-command",
        "exit": "-- stty raw -echo",
    }.get(ending, "-- sh -c 'echo ready; sleep 60'")
    script = f"ulimit -c 0; stty erase ^H; stty -g; agentrun {command}; stty -g"
    r = user.host_spawn("sh", "-c", script, tty=True)
    if ending.startswith("SIG"):
        r.wait_for("ready")
        assert not termios.tcgetattr(r.master)[3] & termios.ICANON
        with open(f"/proc/{r.pid}/task/{r.pid}/children") as children:
            os.kill(int(children.read()), signal.Signals[ending])
    r.wait(status=0)
    words = r.stdout.split()
    assert words[0] == words[-1]


def test_closed_window_hangs_the_agent_up(user):
    r = user.spawn(sh="echo ready; sleep 60", tty=True).wait_for("ready")
    r.hang_up()
    r.wait(status=128 + signal.SIGHUP)


def test_raw_terminal_is_byte_exact_both_ways(user):
    data = bytes(range(256)) * 64
    r = user.spawn("-q", sh=f"stty raw -echo; echo ready; head -c {len(data)}", tty=True)
    r.wait_for("ready\n").send(data)
    assert r.wait(status=0).stdout_bytes.endswith(b"ready\n" + data)


def test_last_screenful_is_not_lost(user):
    r = user.run("-q", "--", "seq", "20000", tty=True, status=0)
    assert r.stdout.endswith("".join(f"{n}\r\n" for n in range(1, 20001)))


def test_redirected_error_is_a_pipe(user):
    script = "test -t 1 -a -p /dev/stderr && echo a >&2"
    user.host("sh", "-c", f"agentrun -q -- sh -c '{script}' 2>err", tty=True, status=0)
    assert (user.workspace / "err").read_bytes() == b"a\n"


def test_keyboard_feeds_a_pipeline(shell):
    shell.start("agentrun -- sh -c 'test -t 0 || echo re\"\"ady; tr a-z A-Z' | cat")
    assert not shell.is_raw()
    shell.type("word\n\x04")
    shell.expect("WORD")


def test_background_job_is_not_stopped_by_the_keyboard(shell):
    shell.start(f"agentrun -- {AGENT} &")
    # While the first command sleeps, the second lies unread for the job to see.
    shell.type("sleep 0.5\njobs\n")
    shell.expect("Running")
    shell.type("echo tak''ing; fg\n")
    shell.expect("taking")
    shell.type("exit 3\n")
    shell.expect_status(3)
