"""A fork of a sandbox that has changed 100 files, beside a plain start, for two sizes of image."""

from lab import images

from .harness import Figure

CHANGE = "i=0; while [ $i -lt 100 ]; do i=$((i+1)); echo $i > /changed$i; done"


def compare(bench, files):
    user = bench.user
    entries = (images.entry(f"data/{i // 1000}/{i}", b"x") for i in range(files))
    flags = images.add(user, f"fork{files}", *entries)
    parent = user.run("start", *flags, status=0).stdout.strip()
    user.run("exec", parent, sh=CHANGE, status=0)
    ours, theirs = bench.time_commands(
        bench.size(50, quick=2),
        [bench.lab.agentrun, "fork", parent],
        [bench.lab.agentrun, "start", *flags],
    )
    user.run("stop", *(run.name for run in user.runs()), status=0)
    return Figure(f"fork, image of {files:,} files", "ms", ours, "start", theirs, ("<=", 3))


def measure(bench):
    yield compare(bench, 100)
    yield compare(bench, bench.size(50_000, quick=200))
