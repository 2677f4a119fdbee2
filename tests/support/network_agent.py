"""Starts agents that use network_probe.py under a [network] section."""

import json
import queue
import subprocess
import textwrap
import threading
from contextlib import contextmanager
from pathlib import Path

from network_probe import PATIENCE

PROBE = Path(__file__).with_name("network_probe.py").read_text()
PRELUDE = "import json\nfrom probe import *\nsocket.setdefaulttimeout(PATIENCE)\n"


def start(user, rules, code, *flags):
    """`rules` are lines of the section, or one line with "; " between them."""
    user.write("probe.py", PROBE)
    policy = user.policy("[network]\n" + rules.replace("; ", "\n") + "\n")
    program = PRELUDE + textwrap.dedent(code)
    return user.spawn("-p", str(policy), *flags, "--", "python3", "-uBSc", program)


def evaluate(user, rules, expression, *flags):
    """The value that the expression has in the sandbox, and the finished run."""
    run = start(user, rules, f"print(json.dumps(({expression})))", *flags)
    run.wait(status=0)
    return json.loads(run.stdout), run


def denials(run, kind="connect"):
    return [(event["target"], event["reason"]) for event in run.events(kind, decision="deny")]


@contextmanager
def remote_control(user, net, rules):
    """A live run, and a function that evaluates in it over a connection through the router."""
    sockets, done = queue.Queue(), threading.Event()
    net.tcp("control.test", 7, lambda sock: (sockets.put(sock), done.wait()))
    code = """
        with connect("control.test", 7).makefile("rw") as line:
            for expression in line:
                value = eval(expression, globals())
                print(json.dumps([value], default=repr), file=line, flush=True)
    """
    run = start(user, f"allow = control.test:7; {rules}", code)
    try:
        sock = sockets.get(timeout=PATIENCE)
        sock.settimeout(2 * PATIENCE)
        with sock.makefile("r") as replies:

            def ask(expression):
                sock.sendall(f"({expression})\n".encode())
                return json.loads(replies.readline() or '["ended"]')[0]

            assert ask("1 + 1") == 2
            yield run, ask
    finally:
        done.set()


@contextmanager
def host_file(path, text, tmp_path):
    stand_in = tmp_path / "stand-in"
    stand_in.write_text(text)
    subprocess.run(["mount", "--bind", stand_in, path], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
