"""The same `docker` client against `agentrun docker` and `podman system service`, with runc.

Neither side's containers have a network, since podman's may not start in the lab. Memory is what
the whole machine gains, the server and the containers' own commands included.
"""

import json
import signal
import time

from lab import clients, images, wait_until

from .bench_density import memory_mib
from .harness import Figure
from .podman import Podman

RUN = ["run", "--network=none"]
# A harness keeps its client, so this leaves out the start of the `docker` program.
EXEC_BY_LIBRARY = """
import docker, json, sys, time
engines = [docker.DockerClient(f"unix://{path}") for path in sys.argv[2:]]
sides = [(engine.containers.get("live"), []) for engine in engines]
for turn in range(int(sys.argv[1])):
    for container, samples in sides[:: -1 if turn % 2 else 1]:
        began = time.perf_counter()
        assert container.exec_run(["sleep", "0"]).exit_code == 0
        samples.append(1000 * (time.perf_counter() - began))
print(json.dumps([samples for _, samples in sides]))
"""


def client(bench, socket):
    wait_until(socket.exists)
    top = clients.installed(bench.lab, "docker-clients", "docker-clients")
    return [top / "tools/bin/docker", f"--host=unix://{socket}"]


def exec_by_library(bench, sockets):
    python = clients.installed(bench.lab, "venv", "docker") / "bin/python"
    rounds = bench.size(40, quick=2)
    done = bench.user.host(python, "-c", EXEC_BY_LIBRARY, rounds, *sockets, status=0, timeout=600)
    ours, theirs = json.loads(done.stdout)
    return Figure("exec through docker-py", "ms", ours, "podman", theirs, ("<=", 0.2))


def each_mib(bench, docker, image, count):
    script = 'n=$0; for i in $(seq $n); do "$@" >/dev/null || exit; done'
    time.sleep(bench.size(10, quick=0))  # the kernel is slow to free earlier namespaces
    before = memory_mib()
    start = [*docker, *RUN, "-d", image, "sleep", "3600"]
    bench.user.host("sh", "-c", script, count, *start, status=0, timeout=1200)
    each = (memory_mib() - before) / count
    ids = bench.user.host(*docker, "ps", "-q", status=0).stdout.split()
    assert len(ids) == count
    bench.user.host(*docker, "kill", *ids, status=0, timeout=600)
    return [each]


def measure(bench):
    user, podman = bench.user, Podman(bench)
    archive = user.write(user.tmp / "image.tar", images.docker_archive([images.shell_layer()]))
    user.run("image", "import", "test", archive, status=0)
    podman.host("load", "-i", archive)
    sockets = user.tmp / "ours.sock", user.tmp / "podman.sock"
    servers = [
        user.spawn("docker", "--socket", sockets[0]),
        user.host_spawn(*podman.command("system", "service", "-t", "0", f"unix://{sockets[1]}")),
    ]
    sides = [client(bench, socket) for socket in sockets]

    def compare(name, target, *args):
        commands = ([*docker, *args, "sleep", "0"] for docker in sides)
        ours, theirs = bench.time_commands(bench.size(40, quick=2), *commands)
        return Figure(name, "ms", ours, "podman", theirs, ("<=", target))

    yield compare("docker run --rm", 0.25, *RUN, "--rm", "test")
    for docker in sides:
        user.host(*docker, *RUN, "-d", "--name=live", "test", "sleep", "3600", status=0)
    yield compare("docker exec", 0.2, "exec", "live")
    yield exec_by_library(bench, sockets)
    for docker in sides:
        user.host(*docker, "kill", "live", status=0)
    ours = each_mib(bench, sides[0], "test", bench.size(500, quick=2))
    servers[0].signal(signal.SIGTERM)
    servers[0].wait(0, timeout=600)
    theirs = each_mib(bench, sides[1], "test", bench.size(50, quick=2))
    yield Figure("each of 500 containers", "MiB", ours, "podman", theirs, ("<", 3), absolute=True)
