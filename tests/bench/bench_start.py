"""Start to exit of `true`, with an allow-list or a service, against bubblewrap with no network."""

from .harness import Figure

WARM_UP = 5
TARGET = 1.25
SERVICE_TARGET = 1.6
SERVICE = "[service api]\nhost = api.test\nallow = GET /**\nsecret = env:TOKEN\n"


def measure(bench):
    bench.user.write("README", "a workspace\n")
    bench.user.env["TOKEN"] = "made-up-token"
    for name, flags, bound in (
        ("start to exit", ["--allow", "origin.test"], TARGET),
        ("start to exit, with a service", ["-p", bench.user.policy(SERVICE)], SERVICE_TARGET),
    ):
        ours, theirs = bench.time_commands(
            WARM_UP + bench.size(300, quick=2),
            [bench.lab.agentrun, *flags, "--", "/bin/true"],
            [*bench.bwrap(), "/bin/true"],
        )
        yield Figure(name, "ms", ours[WARM_UP:], "bwrap", theirs[WARM_UP:], ("<=", bound))
