"""Start to exit under gVisor, and the memory of a waiting sandbox, against bare `runsc do`."""

from functools import partial

from lab import setups

from .bench_memory import WAIT, helpers_pss
from .harness import Figure

WARM_UP = 2


def measure(bench):
    variables = setups.gvisor_variables(bench.lab)
    bench.user.env.update(variables)
    ours = [bench.lab.agentrun, "--set", "sandbox.kernel=gvisor", "--"]
    state = f"--root={bench.user.home}/runsc"
    bare = [variables["AGENTRUN_RUNSC"], state, "--rootless", "--network=none", "do"]
    times, bare_times = bench.time_commands(
        WARM_UP + bench.size(50, quick=1), [*ours, "/bin/true"], [*bare, "/bin/true"]
    )
    name = "start to exit, under gVisor"
    yield Figure(name, "ms", times[WARM_UP:], "runsc do", bare_times[WARM_UP:], ("<=", 1.3))
    sizes, bare_sizes = bench.alternate(
        bench.size(5, quick=1),
        partial(helpers_pss, bench, ours, WAIT),
        partial(helpers_pss, bench, bare, WAIT),
    )
    yield Figure("PSS under gVisor", "MiB", sizes, "runsc do", bare_sizes, ("<=", 1.3))
