"""Five thousand live sandboxes, each of which has made a request."""

from .bench_density import MEMORY_TARGET, idle_crowd
from .harness import Figure

COUNT = 5000


def measure(bench):
    bench.net.http("origin.test")
    sandbox = [bench.lab.agentrun, "-q", "--allow", "origin.test", "--"]
    ours, _ = idle_crowd(bench, sandbox, "curl -fsSo /dev/null http://origin.test", COUNT)
    theirs, _ = idle_crowd(bench, bench.bwrap(), "true", COUNT)
    yield Figure(f"each of {COUNT:,}", "MiB", ours, "bwrap", theirs, ("<=", MEMORY_TARGET), True)
