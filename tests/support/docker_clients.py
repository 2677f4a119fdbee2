"""Unmodified clients under `agentrun docker`, with a policy that allows one of two hosts."""

import functools
import subprocess

from lab import clients, images

PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
FETCH_BOTH = "wget -qO- http://good.test/; wget -qO- http://bad.test/ 2>/dev/null || echo refused"
FETCHED = "hello from good.test\nrefused\n"

# conda-forge's build calls its version "dev", which Inspect cannot compare.
PLUGIN = """#!/bin/sh
[ "$*" != "compose version --format json" ] || exec echo '{"version": "v5.5.1"}'
"""


@functools.cache
def busybox_layer(lab):
    """What tests expect of alpine."""
    program = clients.unpacked(lab, "busybox") / "usr/bin/busybox"
    names = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    return images.layer(
        *map(images.entry, ["home/", "mnt/", "var/opt/", "usr/bin/"]),
        images.entry("tmp/", mode=0o1777),
        images.entry("root/", mode=0o700),
        images.entry("etc/passwd", "root:x:0:0::/root:/bin/sh\npostgres:x:70:70::/:/bin/sh\n"),
        images.entry("etc/group", "root:x:0:root\npostgres:x:70:\n"),
        images.entry("bin/busybox", program.read_bytes(), mode=0o755),
        *(images.symlink(f"bin/{name}", "busybox") for name in sorted(names)),
    )


class Docker:
    """Calling it runs a command under `agentrun docker`. The hub serves `alpine` and `busybox`."""

    def __init__(self, lab, user, net, hub):
        self.user, self.net, self.hub = user, net, hub
        self.top = clients.installed(lab, "docker-clients", "docker-clients")
        self.good, self.bad = net.http("good.test"), net.http("bad.test")
        self.policy = user.policy("[network]\nallow = good.test\n")
        self.base = busybox_layer(lab)
        image = hub.image([self.base], Env=[PATH], Cmd=["/bin/sh"])
        for name in "alpine", "alpine:3.10", "busybox":
            hub.tag(name, image)
        for name in "docker-compose", "docker-buildx":
            plugin = PLUGIN + f'exec {self.top}/tools/bin/{name} "$@"\n'
            user.write(user.home / ".docker/cli-plugins" / name, plugin, mode=0o755)
        user.env["PATH"] = f"{self.top}/tools/bin:{user.env['PATH']}"
        # A client that is started by mistake outside `agentrun docker` must find no engine.
        user.env["DOCKER_HOST"] = f"unix://{user.tmp}/no-engine"

    def __call__(self, *argv, flags=(), sh=None, status=0, timeout=240, **options):
        argv = ["sh", "-ec", sh] if sh else argv
        command = ["docker", "-p", self.policy, *flags, "--", *argv]
        done = self.user.run(*command, status=status, timeout=timeout, **options)
        assert self.user.run("ps", "--json", status=0).stdout == ""
        return done

    def assert_only_the_allowed_host_was_reached(self, done):
        assert self.good.requests
        assert self.bad.connections == [] and "bad.test" not in self.net.resolver.names
        assert "bad.test" in done.stderr
