"""One TCP stream to a server on loopback: from a sandbox, and with nothing in between."""

from functools import partial

from .harness import Figure

TARGET = 0.8


def rate(bench, prefix, direction, host, port):
    stream = bench.lab.compile("tests/bench/stream.c")
    client = [stream, direction, host, port, bench.size(1000, quick=20)]
    return float(bench.user.host(*prefix, *client, status=0).stdout) * 8 / 1e9


def measure(bench):
    user = bench.user
    stream = bench.lab.compile("tests/bench/stream.c")
    port = int(user.host_spawn(stream, "serve").wait_for("\n").stdout)
    route = f"network.map=stream.test:{port} -> 127.0.0.1:{port}"
    sandbox = [bench.lab.agentrun, "--read", stream.parent, "--set", route, "--"]

    for direction in ("download", "upload"):
        ours, direct = bench.alternate(
            bench.size(7, quick=1),
            partial(rate, bench, sandbox, direction, "stream.test", port),
            partial(rate, bench, [], direction, "127.0.0.1", port),
        )
        yield Figure(f"TCP {direction}", "Gbit/s", ours, "loopback", direct, (">=", TARGET))
