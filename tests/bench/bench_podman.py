"""Start, exec and memory in an image, beside rootless podman with runc and no network."""

from lab import images

from .bench_memory import pss_mib
from .harness import Figure
from .podman import Podman

NOTHING = ["sh", "-c", ":"]


def pss_of_new(bench, start):
    """The id that `start` prints, and the PSS of what it leaves running, but for the command."""
    before = bench.lab.processes()
    name = bench.user.host(*start, status=0).stdout.strip()
    new = [
        pid
        for pid, argv in bench.lab.processes().items()
        if pid not in before and argv[:1] != ["sleep"]
    ]
    return name, [sum(map(pss_mib, new))]


def measure(bench):
    user, agentrun, podman = bench.user, bench.lab.agentrun, Podman(bench)
    user.write(podman.env["REGISTRY_AUTH_FILE"], "{}")
    layout = images.layout_with_history(user.tmp / "base", [images.shell_layer()])
    user.run("image", "import", "base", layout, status=0)
    podman.host("tag", podman.host("pull", "-q", f"oci:{layout}").stdout.strip(), "base")
    flags = ["-q", "--set", "sandbox.root=image:base"]

    rounds = bench.size(30, quick=1)
    ours, theirs = bench.time_commands(
        rounds, [agentrun, *flags, "--rm", "--", *NOTHING], podman.run("base", *NOTHING)
    )
    yield Figure("start to exit, in an image", "ms", ours, "podman", theirs, ("<=", 1))

    run, size = pss_of_new(bench, [agentrun, "start", *flags[1:]])
    container, peer_size = pss_of_new(
        bench, podman.command("run", "-d", "--network=none", "base", "sleep", "600")
    )
    yield Figure("PSS of a waiting sandbox", "MiB", size, "podman", peer_size, ("<=", 4), True)
    ours, theirs = bench.time_commands(
        rounds, [agentrun, "exec", run, "--", *NOTHING], podman.command("exec", container, *NOTHING)
    )
    yield Figure("exec, from the command line", "ms", ours, "podman", theirs, ("<=", 1))
    user.run("stop", run, status=0)
    podman.host("rm", "--force", "--time=0", container)
