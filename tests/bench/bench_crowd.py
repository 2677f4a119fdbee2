"""Five thousand live sandboxes, each of which has made a request.

Each stream that a run relays takes a thread, and so a process id. Their two outputs are joined, so
that they fit in the 32,768 ids that the kernel has by default.
"""

from .bench_density import MEMORY_TARGET, idle_crowd
from .harness import Figure

COUNT = 5000


def measure(bench):
    bench.net.http("origin.test")
    joined = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
    sandbox = [*joined, bench.lab.agentrun, "-q", "--allow", "origin.test", "--"]
    ours, _ = idle_crowd(bench, sandbox, "curl -fsSo /dev/null http://origin.test", COUNT)
    theirs, _ = idle_crowd(bench, bench.bwrap(), "true", COUNT)
    yield Figure(f"each of {COUNT:,}", "MiB", ours, "bwrap", theirs, ("<=", MEMORY_TARGET), True)
