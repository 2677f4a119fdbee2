"""What an interactive run tells the user, and the prompt that Ctrl-] opens."""

import json
import time

import pytest

from lab import wait_until
from lab.tmux import Tmux

ASK = ("--set", "network.ask=yes")
KEY = b"\x1d"
QUESTION = "refuse it"
GAP = 0.3  # keys that come closer together are taken for pasted text

# Asks for each host in a thread, and reports every byte that it is given, until a full stop.
AGENT = """
import fcntl, os, socket, sys, termios, threading, tty
tty.setraw(0)
def reach(host):
    with socket.socket() as s:
        os.write(1, f"<{host} {s.connect_ex((host, 80))}>".encode())
for host in sys.argv[1:]:
    threading.Thread(target=reach, args=(host,), daemon=True).start()
os.write(1, b"<ready>")
got = b""
while not got.endswith(b"."):
    got += os.read(0, 100)
    if got.endswith(b"!"):
        os.write(1, b"\\x1d2")
        for byte in b"\\x1d2":
            try:
                fcntl.ioctl(0, termios.TIOCSTI, bytes([byte]))
            except OSError:
                pass
        os.write(1, b"<injected>")
os.write(1, f"<got {got!r}>".encode())
"""


def start(user, *hosts, options=ASK):
    r = user.spawn(*options, "--", "python3", "-c", AGENT, *hosts, tty=True).wait_for("<ready>")
    wait_until(lambda: len(r.events("ask")) == len(hosts))
    return r


def press(r, key, until):
    before = r.stdout.count(until)
    r.send(key)
    wait_until(lambda: r.stdout.count(until) > before)


def finish(r):
    r.send(b".")
    return r.wait(status=0).stdout.partition("<got ")[2].partition("'>")[0] + "'"


@pytest.mark.parametrize(
    ("key", "two"),
    [
        (KEY, b"2"),
        (b"\x1b[57442;5u\x1b[93;5u\x1b[93;5:3u", b"\x1b[50;129u"),
        (b"\x1b[27;5;93~", b"2"),
    ],
    ids=["plain", "kitty", "modifyOtherKeys"],
)
def test_the_key_opens_a_prompt_that_the_agent_never_hears_of(user, net, key, two):
    server = net.http("new.test")
    r = start(user, "new.test").wait_for("press Ctrl-] to allow or refuse new.test:80")
    press(r, key, QUESTION)
    assert server.connections == []
    press(r, two, "<new.test 0>")
    assert finish(r) in ("b'.'", r"b'\x1b[57442;5u.'")
    assert [phase["answer"] for phase in r.result["phases"]] == ["run"]
    assert r.stdout.count("\x1b[?1049h") == r.stdout.count("\x1b[?1049l") == 1


def test_replies_pastes_and_the_agents_own_bytes_answer_nothing(user, net):
    server = net.http("new.test")
    r = start(user, "new.test")
    press(r, b"!", "<injected>")
    r.send(b"\x1b[200~\x1d2\x1b[201~")
    press(r, KEY + b"2", QUESTION)
    replies = [b"\x1b[2;2R", b"\x1b[?62;2c", b"\x1b]l2\x1b\\", b"\x1bP1$r2\x1b\\", b"\x1b[?2u"]
    for data in (*replies, b"\x1b[200~2\x1b[201~", b"22", b"2\r"):
        r.send(data)
        assert json.loads(user.run("status", "--json").stdout)["questions"]
    assert r.events("policy") == [] and server.connections == []
    wait_until(lambda: time.sleep(GAP) or r.events("policy") or r.send(b"n"))
    r.wait_for("<new.test 111>")
    assert repr(b"".join(replies))[2:-1] in finish(r)
    assert [phase["answer"] for phase in r.result["phases"]] == ["no"]


def test_several_questions_make_one_prompt(user, net):
    net.http("a.test")
    r = start(user, "a.test", *(f"n{i}.test" for i in range(20))).wait_for("and 20 more")
    press(r, KEY, "next of 21")
    press(r, b"1", "next of 20")
    press(r, b"x", "\x1b[?1049l")
    finish(r)
    once, no = r.result["phases"]
    assert (len(once["destinations"]), len(no["destinations"])) == (1, 20)
    assert r.stdout.count("\x1b[?1049h") == 1 and r.stdout.count("\a") == 1


def test_the_key_reaches_the_agent_when_pressed_twice_or_without_ask(user):
    r = start(user)
    press(r, KEY, "not asking for anything")
    press(r, KEY, "\x1b[?1049l")
    press(r, KEY, "not asking for anything")
    press(r, b"e", "\x1b[?1049l")
    assert finish(r) == r"b'\x1d.'" and r.events("extend")[0]["added_ms"] == 1800000
    r = start(user, options=())
    r.send(KEY)
    assert finish(r) == r"b'\x1d.'"


def test_a_run_that_ends_under_the_prompt_loses_no_output(user):
    r = user.spawn(*ASK, sh="trap 'echo last words; exit' TERM; echo up; sleep 60 & wait", tty=True)
    press(r.wait_for("up\r"), KEY, "not asking")
    user.run("stop", "last", status=0)
    assert "last words" in r.wait().stdout.partition("\x1b[?1049l")[2]


def test_only_an_interactive_run_is_warned_of_its_deadline(user):
    runs = [user.spawn("--timeout=2s", "--", "sleep", "60", tty=tty) for tty in (True, False)]
    for r in runs:
        r.wait(status=124)
    assert "the run ends in 1s; to add time: agentrun extend " in runs[0].stdout
    assert "ends in" not in runs[1].stderr


@pytest.mark.parametrize("flags", [(), ("-t",)])
def test_exec_on_a_terminal_tells_of_questions_and_the_deadline(user, net, flags):
    net.http("new.test")
    run = user.run("start", "--timeout=1m", *ASK, status=0).stdout.strip()
    unseen = user.spawn("exec", run, "--", "curl", "-s", "new.test")
    job = user.spawn("exec", *flags, run, "--", "curl", "-s", "new.test", tty=True)
    job.wait_for(f"agentrun: a connection waits for: agentrun allow {run} new.test:80")
    job.wait_for(f"to add time: agentrun extend {run} 30m")
    user.run("allow", run, "new.test:80", status=0)
    job.wait(status=0)
    unseen.wait(status=0)
    assert "hello from new.test" in job.stdout and unseen.stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "typed"),
    [
        ("vim -u NONE -n text", ":call job_start('curl -s new.test')|echo ''"),
        ("env PS1=$ bash --norc", "cat text; (curl -so /dev/null new.test &)"),
    ],
    ids=["vim", "bash"],
)
def test_the_display_is_as_it_was_in_tmux(user, lab, net, program, typed):
    server = net.http("new.test")
    lab.need("vim")
    user.write("text", "".join(f"line {i} of the text\n" for i in range(40)))
    with Tmux(user, lab, f"agentrun {' '.join(ASK)} -- {program}") as tmux:
        tmux.shows("line 0" if "vim" in program else "$")
        tmux.keys(typed, "Enter")
        tmux.shows("press Ctrl-]")
        tmux.keys("C-]")
        assert "of the text" not in tmux.shows(QUESTION)
        tmux.keys("2")
        wait_until(lambda: server.requests)
        first = 0 if "vim" in program else 20
        text = "".join(f"line {i} of the text\n" for i in range(first, first + 20))
        tmux.until(lambda screen: text in screen and "agentrun" not in screen)


def test_a_file_that_was_set_aside_is_shown_whole_and_brought_back(user):
    r = start(user, options=(*ASK, "--set", "files.live=yes"))
    user.host(sh="seq 500 >mise.toml; printf 'mine\\033[2J%100s' end >.envrc", status=0)
    wait_until(lambda: len(r.events("guard", action="set-aside")) == 2)
    press(r, KEY, "it is mine")
    assert r"mine\x1b[2J" in r.stdout and " end" in r.stdout
    r.send(b"t")
    wait_until(lambda: r.events("guard", action="replaced", path=".envrc"))
    time.sleep(GAP)
    press(r, KEY, "--trust mise.toml")
    time.sleep(GAP)
    press(r, b"t", "--trust mise.toml")
    press(r, b"l", "\x1b[?1049l")
    finish(r)
    assert [path.name for path in user.workspace.iterdir()] == [".envrc"]


LEASE = """
import fcntl, os, signal, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
os.system("echo text >draft")
fd = os.open("draft", os.O_RDONLY)
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
os.rename("draft", ".envrc")
time.sleep(60)
"""


@pytest.mark.slow
def test_a_lease_on_a_file_that_was_set_aside_does_not_hold_the_prompt_up(user):
    r = start(user, options=(*ASK, "--set", "files.live=yes"))
    user.host_spawn(py=LEASE)
    wait_until(lambda: r.events("guard", action="set-aside"))
    press(r, KEY, "--trust .envrc")
    time.sleep(GAP)
    press(r, b"l", "\x1b[?1049l")
    finish(r)
