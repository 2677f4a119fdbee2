"""agentrun status, log --short and the groups of --help."""

import json
import re
import signal
import termios

from lab import wait_until
from lab.models import Provider, Say
from sandboxes import Sandbox

POLICY = """
    [network]
    ask = yes
    allow = good.test
    deny = bad.test
    ca = {ca}
    [service model]
    host = api.anthropic.com
    kind = anthropic
"""
WORK = """
    curl -s good.test good.test; curl -s good.test; curl -s bad.test
    curl -s https://api.anthropic.com/v1/messages -H 'content-type: application/json' \\
        -d '{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}'
    echo new > "$(printf 'new\\033[2J')"; rm old
"""


def busy_sandbox(user, lab, net):
    net.http("good.test"), net.https("api.anthropic.com", Provider([Say("Hello.")]))
    user.write("old", "old")
    box = Sandbox(user, "-p", user.policy(POLICY.format(ca=lab.ca.file)), "--timeout=1h")
    box.exec(sh=WORK, status=0)
    return box


def test_status_and_the_short_log_of_a_live_and_an_ended_run(user, lab, net):
    box = busy_sandbox(user, lab, net)
    box.spawn("curl", "-s", "new.test")
    wait_until(lambda: box.events("ask") and box.events("inference"))
    live = json.loads(user.run("status", "--json", status=0).stdout)
    assert (live["state"], live["requests"], live["tokens"]) == ("running", 1, 120)
    assert live["denials"] == box.status()["denials"] > 0
    assert live["elapsed_ms"] + live["left_ms"] in range(3599990, 3600010)
    assert [q["target"] for q in live["questions"]] == ["new.test:80"]
    assert {f["kind"] for f in live["changes"]["files"]} == {"added", "deleted"}
    text = user.run("status", box.id, status=0).stdout
    for words in ("new.test:80 waits", "deny = bad.test", "good.test:80", r"new\x1b[2J", "left"):
        assert words in text and "\x1b" not in text

    user.run("allow", "--refuse", box.id, "new.test", status=0)
    user.run("cp", "-", f"{box.id}:/tmp/note", status=0)
    box.stop()
    assert "stopped with status 143 after" in user.run("status", tty=True, status=0).stdout
    *lines, totals = user.run("log", "--short", status=0).stdout.splitlines()
    said = [" ".join(line.split()[1:]) for line in lines]
    assert all(re.match(r"\d\d:\d\d:\d\d  \w", line) for line in lines)
    for words in (
        "reached good.test:80",
        "denied bad.test (denied)",
        "called m at api.anthropic.com:443",
        "answered new.test:80: refused for this run",
        "ran agentrun's own write /tmp/note",
    ):
        assert said.count(words) == 1, said
    assert totals.endswith("120 tokens") and totals in user.run("status").stdout


def test_the_live_view_takes_answers_and_ends_with_the_run(user, net):
    net.http("new.test")
    box = Sandbox(user, "--set", "network.ask=yes", "--timeout=1h")
    view = user.spawn("status", tty=True).wait_for("0 connections")
    job = box.spawn(sh="curl -s new.test && touch made")
    view.wait_for("The agent asks for new.test:80").send(b"3")
    job.wait(status=0)
    view.wait_for("added     made").send(b"e")
    view.wait_for("extended  by 30m00s")
    assert "new.test:80" in next(user.state.glob("projects/*/allow.ini")).read_text()

    other = user.spawn("status", tty=True).wait_for("q leaves")
    other.signal(signal.SIGTERM)
    other.wait_for("\x1b[?1049l")
    wait_until(lambda: termios.tcgetattr(other.master)[3] & termios.ECHO)
    box.stop()
    assert "1 connection" in view.wait(status=0).stdout.partition("\x1b[?1049l")[2]


def test_help_is_grouped_by_job(user):
    groups = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", user.run("--help", status=0).stdout)
    assert len(groups) > 4 and all(rows.count("\n") <= 10 for _, rows in groups)
    assert any("  status " in rows and "  allow " in rows for _, rows in groups)
    user.run("", status=125)
