"""Launches a second, 16 at once, while the state directory fills with the runs."""

import time
from functools import partial

from .harness import Figure

AT_ONCE = 16
TARGET = 0.7


def rate(bench, command, state=None):
    rounds = bench.size(63, quick=1)  # five of these make 5,040 runs
    stopwatch = bench.lab.compile("tests/bench/stopwatch.c")
    script = f'for i in $(seq {AT_ONCE}); do "$@" & done; wait'
    env = {"AGENTRUN_HOME": state or bench.user.state}
    crowd = bench.user.host_spawn(
        "sh", "-c", script, "-", stopwatch, rounds, *command, ";", env=env
    )
    start = time.monotonic()
    crowd.wait(0, timeout=600)
    seconds = time.monotonic() - start
    assert len(crowd.stdout.splitlines()) == AT_ONCE * rounds, crowd.stderr[-1000:]
    return AT_ONCE * rounds / seconds


def measure(bench):
    bench.user.write("README", "a workspace\n")
    agentrun = [bench.lab.agentrun, "-q", "--allow", "origin.test", "--", "/bin/true"]
    filling = partial(rate, bench, agentrun)
    ours, theirs = bench.alternate(
        bench.size(5, quick=1), filling, partial(rate, bench, [*bench.bwrap(), "/bin/true"])
    )
    yield Figure("launches, 16 at once", "/s", ours, "bwrap", theirs, (">=", TARGET))

    empty = (bench.user.tmp / f"state-{n}" for n in range(3))
    full, fresh = bench.alternate(bench.size(3, quick=1), filling, lambda: filling(next(empty)))
    yield Figure("launches after 5,000 runs", "/s", full, "new state", fresh, (">=", 0.9))
