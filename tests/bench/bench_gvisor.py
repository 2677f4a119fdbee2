"""Start to exit under gVisor, and the memory of a waiting sandbox, against bare `runsc do`.

Without root, `runsc do` uses the host's network, as agentrun has it do. It then compiles its
seccomp filter at each start. With --network=none it has one ready, so that is timed as well.
"""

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
    runsc = [variables["AGENTRUN_RUNSC"], state, "--rootless"]
    bare, offline = [*runsc, "--network=host", "do"], [*runsc, "--network=none", "do"]
    times, *peers = bench.time_commands(
        WARM_UP + bench.size(50, quick=1), *([*way, "/bin/true"] for way in (ours, bare, offline))
    )
    for peer, theirs in zip(("runsc do", "runsc --network=none do"), peers, strict=True):
        name = f"start to exit under gVisor, against {peer}"
        yield Figure(name, "ms", times[WARM_UP:], peer, theirs[WARM_UP:], ("<=", 1.3))
    sizes, bare_sizes = bench.alternate(
        bench.size(5, quick=1),
        partial(helpers_pss, bench, ours, WAIT),
        partial(helpers_pss, bench, offline, WAIT),
    )
    yield Figure(
        "PSS under gVisor", "MiB", sizes, "runsc --network=none do", bare_sizes, ("<=", 1.3)
    )
