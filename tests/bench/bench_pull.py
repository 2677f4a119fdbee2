"""From a registry to an image's first command, and the memory that a huge layer takes."""

import contextlib
import gzip
import hashlib
import json
import os
import random
import re
import time
from functools import partial
from pathlib import Path

from lab import Response, images
from lab.oci_registry import OCI, DockerRegistry, Registry

from .harness import Figure
from .podman import Podman

MIB = 1 << 20


def task_layer(seed):
    """What a task adds to its base: 200 files, 4 MiB in all."""
    text = random.Random(seed)
    return images.layer(
        *(images.entry(f"app/{n}.txt", text.randbytes(10_000).hex()) for n in range(200))
    )


def seconds(bench, *argv):
    os.sync()  # or else one side would wait for what the other wrote
    [[ms]] = bench.time_commands(1, argv)
    return ms / 1000


def first_commands(bench, podman):
    user, registry = bench.user, DockerRegistry(bench.lab, bench.net, bench.user)
    base = images.shell_layer() if bench.quick else images.debian_tarball().read_bytes()
    references = []
    for name in "first", "second":
        layout = images.Layout(user.tmp / name)
        layout.index(layout.image([base, task_layer(name)], pack=bytes))
        references.append(registry.push(layout.path, name, "--dest-compress"))

    def ours():
        script = 'agentrun image pull -q "$0" >/dev/null && '
        script += 'agentrun --set "sandbox.root=image:$0" -- sleep 0'
        times = [seconds(bench, "sh", "-c", script, each) for each in references]
        user.run("rm", *(run.name for run in user.runs()), status=0)
        for each in references:
            user.run("image", "rm", each, status=0)
        assert not [*user.state.glob("snapshots/trees/*")]
        return times

    def theirs():
        times = [seconds(bench, *podman.run(each, "sleep", "0")) for each in references]
        podman.host("rmi", "--all")
        return times

    sides = bench.alternate(bench.size(5, quick=1), ours, theirs)
    rows = [("empty store to a first command", 0.7), ("a second image on that base", 0.5)]
    for column, (name, target) in enumerate(rows):
        a, b = ([times[column] for times in side] for side in sides)
        yield Figure(name, "s", a, "podman", b, ("<=", target))


def serve_huge_layer(registry, mebibytes):
    """It is streamed, as many gzip members, so that the lab need not hold it."""
    block = random.Random(0).randbytes(MIB // 2).hex().encode()
    info, _ = images.entry("huge", size=mebibytes * MIB)
    plain = [info.tobuf(), *[block] * mebibytes, bytes(1024)]
    members = {part: gzip.compress(part, 1) for part in set(plain)}
    packed = [members[part] for part in plain]

    def digest(parts):
        state = hashlib.sha256()
        for part in parts:
            state.update(part)
        return f"sha256:{state.hexdigest()}"

    config = json.loads(images.configuration([]))
    config["rootfs"]["diff_ids"] = [digest(plain)]
    layer = {"mediaType": OCI + "layer.v1.tar+gzip", "digest": digest(packed)}
    layer["size"] = sum(map(len, packed))
    registry.intercept = lambda q: q.path.endswith(layer["digest"]) and Response(iter(packed))
    config = registry.blob(json.dumps(config).encode(), "config.v1+json")
    return registry.tag("huge", registry.document({"config": config, "layers": [layer]}))


def peak_mib(bench, command, clean_up):
    """The sum of each process's highest RSS, so shared libraries count once for each."""
    process, peaks = bench.user.host_spawn(*command, timeout=1200), {}
    while process.popen.poll() is None:
        with contextlib.suppress(OSError):
            for pid in [process.pid, *process.descendants()]:
                if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                    peaks[pid] = int(found[1])
        time.sleep(0.02)
    process.wait(0)
    bench.user.host(*clean_up, status=0, timeout=600)
    return sum(peaks.values()) / 1024


def measure(bench):
    podman = Podman(bench)
    yield from first_commands(bench, podman)
    registry = Registry(bench.net, "huge.test")
    registry.trust(bench.user)
    huge = serve_huge_layer(registry, bench.size(5000, quick=64))
    image = [bench.lab.agentrun, "image"]
    ours, theirs = bench.alternate(
        1,
        partial(peak_mib, bench, [*image, "pull", huge], [*image, "rm", huge]),
        partial(peak_mib, bench, podman.command("pull", huge), podman.command("rmi", huge)),
    )
    yield Figure("pull of a 5 GB layer: RSS", "MiB", ours, "podman", theirs, ("<", 64), True)
