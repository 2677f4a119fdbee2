"""A fork of a sandbox that has changed 100 files, beside a plain start, for two sizes of image."""

import time

from lab import images

from .harness import Figure

CHANGE = "i=0; while [ $i -lt 100 ]; do i=$((i+1)); echo $i > /changed$i; done"


def compare(bench, files):
    user = bench.user
    entries = (images.entry(f"data/{i // 1000}/{i}", b"x") for i in range(files))
    flags = images.add(user, f"fork{files}", *entries)
    parent = user.run("start", *flags, status=0).stdout.strip()
    user.run("exec", parent, sh=CHANGE, status=0)

    def timed(*command):
        began = time.perf_counter()
        run = user.run(*command, "--rm", status=0).stdout.strip()
        took = (time.perf_counter() - began) * 1000
        user.run("stop", run)
        return took

    ours, theirs = bench.alternate(
        bench.size(30, quick=2), lambda: timed("fork", parent), lambda: timed("start", *flags)
    )
    user.run("stop", parent, status=0)
    return Figure(f"fork, image of {files:,} files", "ms", ours, "start", theirs, ("<=", 3))


def measure(bench):
    yield compare(bench, 100)
    yield compare(bench, bench.size(50_000, quick=200))
