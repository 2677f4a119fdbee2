"""An agent that does its worst: timers fire, what it costs is bounded, neighbours work."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import pytest

import network_agent
from lab import wait_until
from sandboxes import Sandbox

LATE_MS = 2000  # as much as a busy machine may add
FLOODS = {
    "refused names": "udp.sendto(question(f'n{i}.' + 'x' * 60 + '.test'), server)",
    "allowed names": "udp.sendto(question(f'n{i}.wild.test'), server)",
    "garbage": "udp.sendto(os.urandom(i % 1400), server)",
    "refused ports": "dial('203.0.113.9', 1 + i % 65535)",
    "datagrams": "udp.sendto(bytes(1400), ('203.0.113.9', 1 + i % 65535))",
    "closed ports": "dial(target, 9)",
    "resolver connections": "dial(*server)",
    "refused requests": "ask(f'GET /{i}/{\"x\" * 4000} HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n')",
    "signals": "os.kill(1, 1 + i % 64)",
    "orphans": "os.fork() or os._exit(os.fork() and 0); os.wait()",
}
FLOOD = """
import collections, contextlib, os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
udp, server, held = socket.socket(type=socket.SOCK_DGRAM), resolver(), collections.deque(maxlen=500)
target = lookup("far.test")
def dial(*address):
    held.append(socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
    held[-1].connect_ex(address)
def ask(request):
    with connect("api.test", 80) as sock:
        sock.sendall(request.encode())
        sock.recv(1)
print("flooding")
for i in range(50_000_000):
    with contextlib.suppress(OSError):
        %s
"""
RULES = "allow = *.wild.test, far.test:9; [service api]; host = api.test; allow = GET /ok"


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize(
    ("kinds", "seconds"),
    [
        pytest.param(list(FLOODS), 2, id="all at once"),
        *(pytest.param([kind], 10, marks=pytest.mark.slow, id=kind) for kind in FLOODS),
    ],
)
def test_a_flood(lab, user, net, kinds, seconds):
    net.http("far.test")
    api = net.http("api.test")
    neighbour = Sandbox(user, "--allow", "far.test")
    code = FLOOD % "; ".join(FLOODS[kind] for kind in kinds)
    flags = "--timeout", f"{seconds}s", "--set", "limits.grace=0.1s"
    run = network_agent.start(user, RULES, code, *flags).wait_for("flooding")
    table = lab.processes()
    helpers = [p for p in run.descendants() if "".join(table.get(p, [])).startswith("agentrun")]
    assert neighbour.exec(sh="curl -sm 10 far.test", status=0).stdout == "hello from far.test\n"
    peak = 0
    with contextlib.suppress(OSError, TypeError):  # until they are gone
        for _ in range(seconds * 10 + 100):
            peak = max(peak, *map(peak_mib, [run.pid, *helpers]))
            time.sleep(0.1)
    run.wait(status=124)
    size = (run.run_dir / "audit.jsonl").stat().st_size
    print(f"{kinds}: {run.result['resources']['wall_ms']} ms, {peak:.0f} MiB, {size >> 10} KiB")
    assert run.result["reason"] == "wall"
    assert run.result["resources"]["wall_ms"] < seconds * 1000 + LATE_MS
    assert lab.sanitized or peak < 64
    assert size < 16 << 20 or {"allowed names", "closed ports"} & set(kinds)
    assert api.connections == [] and set(net.resolver.names) <= {"far.test"}
    user.run("verify", run.run_dir.name, status=0)
    assert neighbour.stop()["denials"] == 0


def test_the_disk_limit_bounds_the_record_of_what_is_allowed(user):
    code = FLOOD % 'lookup(f"n{i}.wild.test")'
    run = network_agent.start(user, RULES, code, "--set", "limits.disk=256K").wait(status=124)
    assert run.result["reason"] == "disk"
    assert 200 << 10 < (run.run_dir / "audit.jsonl").stat().st_size < 16 << 20
    user.run("verify", status=0)


@pytest.fixture
def hostile(lab):
    program = lab.compile("tests/support/probes/hostile.c")
    return "--read", program, "--", program


@pytest.mark.parametrize("setting", ["seccomp=default", "seccomp=nested", "user=root"])
def test_init_can_be_neither_slowed_nor_limited(user, hostile, setting):
    r = user.run("--set", f"sandbox.{setting}", *hostile, "init")
    to_its_own, to_init = r.stdout.split("and to init:\n")
    if setting == "user=root":  # it can only make its own sandbox the first to go
        to_init = re.sub(r"write\(open\(path.*\n", "", to_init)
    assert to_init == "" and r.returncode == 0
    assert len(to_its_own.splitlines()) >= 6


@pytest.mark.parametrize(
    ("profile", "rounds"),
    [("default", 1), *(pytest.param(p, 30, marks=pytest.mark.slow) for p in ("default", "nested"))],
)
def test_every_system_call_with_wild_arguments(user, hostile, profile, rounds):
    neighbour = Sandbox(user)
    flags = "--set", f"sandbox.seccomp={profile}", "--set", "limits.processes=100"
    r = user.run(*flags, *hostile, "calls", rounds, status=0, timeout=250)
    assert r.stdout == "done\n" and list(user.workspace.iterdir()) == []
    user.run("verify", r.run_dir.name, status=0)
    neighbour.exec("--", "true", status=0)


@pytest.mark.root
@pytest.mark.parametrize("tty", [False, True])
def test_no_signal_gets_out_of_the_sandbox(user, tty):
    neighbour = Sandbox(user, "--", "sleep", "60")
    r = user.spawn(
        "--timeout=30s",
        py="""
        import contextlib, os, signal
        assert open("/proc/1/comm").read() == "agentrun-init\\n"
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        for number in sorted(signal.valid_signals()):
            own = [0] if number not in (signal.SIGKILL, signal.SIGSTOP) else []
            for pid in [-1, *own, *map(int, input().split())] if number == 9 else [-1, *own]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        print("sent")
        """,
        tty=tty,
        **({} if tty else {"stdin": subprocess.PIPE}),
    )
    wait_until(lambda: len(r.descendants()) >= 3)
    r.send(" ".join(str(pid) for pid in [r.pid, *r.descendants()] if pid > 2) + "\n")
    assert "sent" in r.wait(status=0).stdout
    assert neighbour.has_process("sleep 60")


ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b2J\u202e\rforged"


def test_escapes_stay_text_in_every_command(user, net):
    net.http("mcp.test", lambda request: {"jsonrpc": "2.0", "id": 1, "result": {}})
    net.http("model.test", lambda request: {"model": ESCAPES})
    policy = user.policy("""
        [network]
        allow = plain.test
        [service tools]
        host = mcp.test
        kind = mcp
        tool = search
        [service model]
        host = model.test
        kind = openai
        models = gpt-*
    """)
    net.http("plain.test")
    user.write("probe.py", network_agent.PROBE)
    code = f"""
        import json, os
        from probe import *
        bad = {ESCAPES!a}
        def post(host, path, body, named=None):
            body = json.dumps(body)
            head = f"POST {{path}} HTTP/1.1\\r\\nHost: {{named or host}}\\r\\n"
            head += "Connection: close\\r\\n"
            head += f"Content-Type: application/json\\r\\nContent-Length: {{len(body)}}\\r\\n\\r\\n"
            with connect(host, 80) as sock:
                sock.sendall((head + body).encode())
                outcome(read_all, sock)
        os.mkdir(bad)
        open(f"{{bad}}/{{bad}}", "w").write("text")
        os.symlink(bad, "link")
        os.chdir(bad)
        name = bad.encode()
        ask_udp(question("a")[:12] + bytes([len(name)]) + name + b"\\4test\\0\\0\\1\\0\\1")
        post("plain.test", "/", 0, bad.replace("\\r", ""))
        for path in bad, "/" + "".join(f"%{{byte:02x}}" for byte in name), "/%c2%9b?%1b":
            post("mcp.test", path, 0)
        for tool in "search", bad:
            params = dict(name=tool, arguments={{bad: bad}})
            post("mcp.test", "/mcp", dict(jsonrpc="2.0", id=1, method="tools/call", params=params))
        post("mcp.test", "/mcp", dict(jsonrpc="2.0", id=1, method=bad))
        hosted = dict(model="gpt-1", tools=[dict(type=bad)])
        for body in dict(model=bad), dict(model="gpt-" + bad), hosted:
            post("model.test", "/v1/chat/completions", dict(body, messages=[]))
        # {ESCAPES.replace(chr(13), "")}
    """
    r = user.run("-p", policy, py=code, status=0)
    assert {"dns", "mcp", "inference"} <= {e["event"] for e in r.events() if "owned" in str(e)}
    run, said = r.run_dir.name, {"run": r.stderr}
    for command in [
        *(f"log {run} {flag}" for flag in ("", "--denied", "--json", "--against offline")),
        *(f"{verb} {run} {flag}" for verb in ("diff", "policy learn") for flag in ("", "--json")),
        *(f"diff {run} --patch", f"diff {run} --stat", f"report {run} -o -", f"verify {run}"),
        *("ps --all", "ps --all --json", f"wait {run}", f"apply {run} --dry-run", f"apply {run}"),
        *(f"apply {run}", f"snapshot commit {run} . kept", "snapshot ls", f"rm {run}"),
    ]:
        shown = user.run(*command.split(), tty=True)
        assert "--help" not in shown.stdout, shown
        said[command] = re.sub(r"\x1b\[\d*m|\r\n", "", shown.stdout)
    assert [c for c, text in said.items() if re.search("[\x07\x1b\x9b\u202e\r]", text)] == []
    assert sum("owned" in text for text in said.values()) >= 8
