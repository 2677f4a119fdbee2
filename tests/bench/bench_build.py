"""Building a task's image again, when nothing has changed."""

import random

from lab import images

from .harness import Figure
from .podman import Podman

DOCKERFILE = """FROM base
ENV LANG=C.UTF-8
WORKDIR /app
COPY requirements.txt .
RUN mkdir /opt/task && cat requirements.txt >/opt/task/installed
COPY src/ src/
RUN chmod -R go-w src && find src -type f >files
CMD ["sh"]
"""


def measure(bench):
    user, podman = bench.user, Podman(bench)
    user.write(podman.env["REGISTRY_AUTH_FILE"], "{}")
    base = images.shell_layer() if bench.quick else (images.CACHE / "debian.tar").read_bytes()
    layout = images.layout_with_history(user.tmp / "base", [base])
    user.run("image", "import", "base", layout, status=0, timeout=600)
    podman.host("tag", podman.host("pull", "-q", f"oci:{layout}").stdout.strip(), "base")

    text = random.Random(0)
    for n in range(200):
        user.write(f"src/{n}.txt", text.randbytes(10_000).hex())
    user.write("requirements.txt", "example==1.0\n")
    user.write("Dockerfile", DOCKERFILE)
    commands = (
        [bench.lab.agentrun, "image", "build", "-q", "-t", "task", "."],
        podman.command("build", "-q", "--network=none", "--pull-never", "-t", "task", "."),
    )
    first = [user.host(*command, status=0, timeout=600).stdout for command in commands]
    silent = (["sh", "-c", 'exec "$@" >/dev/null', "sh", *command] for command in commands)
    ours, theirs = bench.time_commands(bench.size(10, quick=1), *silent)
    assert [user.host(*command, status=0).stdout for command in commands] == first
    yield Figure("an unchanged rebuild", "ms", ours, "podman", theirs, ("<=", 0.25))
