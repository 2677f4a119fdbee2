"""From the start of a sandbox to its first allowed response, and then its exit."""

from .harness import Figure

# A shell's own client, since curl takes longer to load than a sandbox does to start.
FETCH = r"""
    exec 3<>/dev/tcp/origin.test/80
    printf 'GET / HTTP/1.0\r\nHost: origin.test\r\n\r\n' >&3
    read -r _ status _ <&3 && test "$status" = 200
"""


def measure(bench):
    bench.user.write("README", "a workspace\n")
    bench.net.http("origin.test")
    ours, theirs = bench.time_commands(
        bench.size(300, quick=2),
        [bench.lab.agentrun, "-q", "--allow", "origin.test", "--", "bash", "-ec", FETCH],
        [*bench.bwrap()[:-1], "--share-net", "--", "bash", "-ec", FETCH],
    )
    yield Figure(
        "start to a first response", "ms", ours, "bwrap, host's network", theirs, ("<=", 2)
    )
