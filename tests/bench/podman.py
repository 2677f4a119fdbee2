"""Rootless podman with runc, as the lab's user."""

import os
import subprocess

from lab import kernel

SUBORDINATE_IDS = "200000:65536"


class Podman:
    def __init__(self, bench):
        self.user, self.program = bench.user, bench.lab.need("podman")
        self.dir = self.user.tmp / "podman"
        # Only root can give the lab's user a range. Without one, all files get the one owner.
        self.has_range = os.geteuid() == 0
        for name in ("subuid", "subgid") if self.has_range else ():
            file = bench.lab.dir / f"podman-{name}"
            file.write_text(f"{self.user.name}:{SUBORDINATE_IDS}\n")
            file.chmod(0o644)
            kernel.bind(file, f"/etc/{name}")
        (self.dir / "run").mkdir(parents=True, mode=0o700)
        self.env = {
            "XDG_RUNTIME_DIR": str(self.dir / "run"),
            "TMPDIR": str(self.dir),
            "REGISTRY_AUTH_FILE": str(self.user.home / ".docker/config.json"),
        }
        self.host("info")  # its first call starts the process that keeps its namespaces

    def command(self, *args):
        flags = ["--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
        flags += [f"--root={self.dir}/store", "--storage-driver=overlay"]
        flags += [] if self.has_range else ["--storage-opt=overlay.ignore_chown_errors=true"]
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return ["env", *variables, self.program, *flags, *args]

    def run(self, image, *command):
        """The command line that runs a container, and pulls its image if need be."""
        return self.command("run", "-q", "--rm", "--network=none", image, *command)

    def host(self, *args):
        return self.user.host(*self.command(*args), status=0, timeout=600, stdin=subprocess.DEVNULL)
