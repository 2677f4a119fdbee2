"""The policy's monitor, and log --follow."""

import json
import re
import textwrap

import pytest

from gateway_agent import client
from lab import wait_until


def monitor(user, body):
    """Flags for a monitor that runs `body` for each event `e`."""
    code = "import json, sys\nfor e in map(json.loads, sys.stdin):\n"
    path = user.write(user.home / "monitor.py", code + textwrap.indent(textwrap.dedent(body), " "))
    return "--set", f"monitor.command=python3 -u {path}"


def on_denial(user, order):
    return monitor(user, f"if e.get('decision') == 'deny': print({order!r}, e['target'])")


@pytest.mark.root
def test_it_gets_every_event_but_the_exit_even_if_it_falls_behind(user):
    copy = user.tmp / "copy"
    r = user.run(
        "--set",
        f"monitor.command=sleep 0.5; cat >{copy}",
        py="""
        import socket
        for port in range(1000, 1600):
            socket.socket().connect_ex(("203.0.113.9", port))
        """,
        status=0,
    )
    assert copy.stat().st_size > 65536
    assert [json.loads(line) for line in copy.read_text().splitlines()] == r.events()[:-1]


@pytest.mark.parametrize("then", ["sleep 30", "true"])
def test_it_can_abort_even_an_agent_that_has_just_ended(user, then):
    flags = on_denial(user, "abort")
    user.run(*flags, sh="true", status=0)
    r = user.run(*flags, sh=f"getent ahostsv4 answers.test; {then}", status=124)
    assert r.result["reason"] == "monitor" and "abort: answers.test" in r.result["message"]


def test_it_can_quarantine_and_log_follows_along(user):
    p = user.spawn(*on_denial(user, "quarantine"), sh="getent ahostsv4 answers.test; sleep 30")
    p.wait_for("in quarantine")
    follower = user.spawn("log", "--follow", "last")
    follower.wait_for("by=monitor message=answers.test")
    user.run("stop", "last", status=0)
    follower.wait(status=0)
    assert "outcome=stopped" in follower.stdout


def test_a_quarantine_loads_no_library_that_the_agent_wrote(user):
    script = "echo no library >libc.so.6; echo ready; sleep 30"
    env = {"LD_LIBRARY_PATH": "/opt/lib:"}  # an empty entry is the working directory
    user.spawn("--set", "files.live=yes", sh=script, env=env).wait_for("ready")
    user.run("quarantine", "last", status=0)
    assert "libc.so.6" in user.host("/bin/true", env=env, status=127).stderr
    user.run("stop", "last", status=0)


@pytest.mark.parametrize("setting", ["files.live=yes", "files.write=."])
def test_the_supervisor_loads_no_library_that_the_agent_wrote(user, setting):
    """The supervisor loads libpsl for a policy's first wildcard, and the loader shows its tries."""
    env = {"LD_LIBRARY_PATH": "/opt/lib:", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": user.tmp / "ld"}
    script = "echo no library >libpsl.so.5; echo ready; sleep 30"
    p = user.spawn("--set", setting, "--set", "network.widen=yes", sh=script, env=env)
    p.wait_for("ready")
    user.run("allow", "last", "*.origin.test", status=0)
    user.run("stop", "last", status=0)
    p.wait()
    tries = (user.tmp / f"ld.{p.pid}").read_text()
    assert "trying file=libpsl.so.5" in tries and re.search(r"calling init: /.*/libpsl", tries)
    assert ("LD_LIBRARY_PATH has an empty entry" in p.stderr) == ("live" in setting)


def test_a_monitor_runs_nothing_from_a_live_workspace(user):
    user.write("check.sh", f"touch {user.tmp}/ran; cat >/dev/null")
    flags = ["--set", "monitor.command=sh ./check.sh"]
    live = user.run(*flags, "--set", "files.live=yes", sh="sleep 30", status=125)
    assert "with files.live, it starts in /" in live.stderr and not (user.tmp / "ran").exists()
    user.run(*flags, sh="true", status=0)
    assert (user.tmp / "ran").exists()


def test_a_run_whose_monitor_is_gone_is_not_released(user, lab):
    p = user.spawn("--set", "monitor.command=echo quarantine", sh="sleep 30")
    p.wait_for("in quarantine")
    wait_until(lambda: not any(argv[:1] == ["/bin/sh"] for argv in lab.processes().values()))
    assert "lost its monitor" in user.run("release", "last", status=125).stderr


@pytest.mark.parametrize(
    ("command", "agent", "complaint"),
    [
        ("true", "sleep 30", "ended with status 0 while the agent ran"),
        ("no-such-monitor", "true", "ended with status 127"),
        ("sleep 30", "true", "did not exit in time"),
        ("cat", "sleep 30", "not a line with abort"),
        ("echo allow me; cat >/dev/null", "sleep 30", "not a line with abort"),
        ("head -c 5000 /dev/zero; cat >/dev/null", "sleep 30", "not a line with abort"),
    ],
)
def test_a_broken_monitor_fails_the_run(user, command, agent, complaint):
    timeout = "0.2s" if "in time" in complaint else "30s"
    flags = ("--set", f"monitor.command={command}", "--set", f"monitor.timeout={timeout}")
    assert complaint in user.run(*flags, sh=agent, status=125).stderr


def test_approval_needs_a_monitor(user):
    r = user.run("--set", "monitor.approve=yes", sh="true", status=125)
    assert "needs a monitor.command" in r.stderr


def test_a_recording_puts_allowed_hosts_to_it_too(user, net, lab):
    api, _ = net.https("api.test"), net.tcp("bare.test", 443, tls=True)
    flags = monitor(
        user,
        """
        if e["event"] == "approval":
            print("allow" if e["path"] == "/yes" else "deny", e["request"])
        """,
    )
    code = r"""
        for path in "/no", "/yes":
            print(ask(head(f"GET {path}", "Connection: close")).split()[1].decode())
        sock = connect("bare.test")
        sock.sendall(b"\0bare")
        until(sock, b"bare")
    """
    settings = ["--set=monitor.approve=yes", f"--set=network.ca={lab.ca.file}", "--allow=*.test"]
    r = user.run("--record", *settings, *flags, py=client(code), status=0)
    assert r.stdout == "403\n200\n" and [q.path for q in api.requests] == ["/yes"]


def test_only_what_it_approves_goes_upstream(user, net):
    api = net.http("api.test")
    policy = user.policy("""
        [monitor]
        approve = yes
        timeout = 2s
        [service api]
        host = api.test
        allow = /**
    """)
    flags = monitor(
        user,
        """
        if e["event"] == "approval" and e["path"] != "/silence":
            print("allow" if e["path"] == "/yes" else "deny", e["request"])
        """,
    )
    curl = "curl -so /dev/null -w '%{http_code} ' "
    script = "; ".join(f"{curl} api.test/{rest}" for rest in ("silence", "no", "yes -d hi", "yes"))
    r = user.run("-p", policy, *flags, sh=script, status=0)
    assert r.stdout == "403 403 200 200 "
    assert [(q.path, q.body) for q in api.requests] == [("/yes", b"hi"), ("/yes", b"")]
    assert [e["reason"] for e in r.events("http", decision="deny")] == ["monitor-silent", "monitor"]
    assert [e["path"] for e in r.events("http", decision="allow")] == ["/yes"] * 2


def test_it_sees_the_arguments_of_a_tool_before_the_server_does(user, net):
    server = net.http("mcp.test", lambda q: {"jsonrpc": "2.0", "id": 1, "result": {}})
    policy = user.policy("""
        [monitor]
        approve = yes
        [service tools]
        host = mcp.test
        kind = mcp
        tool = search
    """)
    flags = monitor(
        user, "if 'body' in e: print('deny' if 'answers' in e['body'] else 'allow', e['request'])"
    )
    for query in "answers", "manual":
        params = {"name": "search", "arguments": {"q": query}}
        call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        user.run("-p", policy, *flags, "--", "curl", "-s", "--json", call, "mcp.test/mcp", status=0)
    assert [q.json["params"]["arguments"]["q"] for q in server.requests] == ["manual"]
