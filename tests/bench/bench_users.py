"""Start to exit with many users against one, in an image of 100,000 files."""

import sys

from lab import images, setups

from .harness import Figure

WARM_UP = 5  # the first makes the layer of owners


def measure(bench):
    if reason := setups.without_subordinate_ids():
        print(f"users: NOT measured: {reason}", file=sys.stderr)
        return
    files = [
        images.entry(f"data/{number // 100}/{number}", uid=1000 * (number % 10 == 0))
        for number in range(bench.size(100_000, quick=100))
    ]
    flags = [*images.add(bench.user, "large", *files), "--set", "sandbox.user=root"]
    many, one = bench.time_commands(
        WARM_UP + bench.size(300, quick=2),
        [bench.lab.agentrun, *flags, "--set", "sandbox.users=many", "--", "/bin/sleep", "0"],
        [bench.lab.agentrun, *flags, "--", "/bin/sleep", "0"],
    )
    name = "start to exit, with many users"
    yield Figure(name, "ms", many[WARM_UP:], "one user", one[WARM_UP:], ("<=", 1.3))
