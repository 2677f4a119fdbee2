"""How many of 10,000 connections one run holds at once. Each takes two of the router's files."""

import resource
import sys

from .harness import Figure

WANTED = 10_000


def measure(bench):
    user, count = bench.user, bench.size(WANTED, quick=10)
    hoard = user.write("hoard.py", (bench.lab.source / "tests/support/hoard.py").read_text())
    port = int(user.host_spawn("python3", hoard, "serve").wait_for("\n").stdout)
    route = f"network.map=hoard.test:{port} -> 127.0.0.1:{port}"
    ours, direct = (
        [int(user.host(*prefix, "python3", hoard, host, port, count, status=0, timeout=600).stdout)]
        for prefix, host in (
            ([bench.lab.agentrun, "--set", route, "--"], "hoard.test"),
            ([], "127.0.0.1"),
        )
    )
    if ours < direct:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        print(f"the hard limit on open files is {limit}", file=sys.stderr)
    yield Figure("connections held", "", ours, "loopback", direct, (">=", WANTED), absolute=True)
