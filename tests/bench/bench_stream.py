"""One TCP stream to a server on loopback: from a sandbox, and with nothing in between."""

from functools import partial

from .harness import Figure


def measure(bench):
    user = bench.user
    stream = bench.lab.compile("tests/bench/stream.c")
    port = int(user.host_spawn(stream, "serve").wait_for("\n").stdout)
    route = f"network.map=stream.test:{port} -> 127.0.0.1:{port}"
    sandbox = [bench.lab.agentrun, "--read", stream.parent, "--set", route, "--"]

    def rate(prefix, direction, host):
        client = [stream, direction, host, port, bench.size(1000, quick=20)]
        return float(user.host(*prefix, *client, status=0).stdout) * 8 / 1e9

    for direction in ("download", "upload"):
        ours, direct = bench.alternate(
            bench.size(7, quick=1),
            partial(rate, sandbox, direction, "stream.test"),
            partial(rate, [], direction, "127.0.0.1"),
        )
        yield Figure(f"TCP {direction}", "Gbit/s", ours, "loopback", direct, (">=", 0.8))
