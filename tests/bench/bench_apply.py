"""apply of many changed files, against `git apply` and a sync of the same change."""

import os

from .harness import Figure

# Of ten changed files, eight are edited, one is added and one is deleted.
FILES = """
import os, sys
count, changed = int(sys.argv[1]), sys.argv[2] == "changed"
for i in range(count):
    path = f"{i // 100}/{i % 100}"
    if i % 100 == 0:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    if i % 10 != changed:
        with open(path, "w") as file:
            file.write(f"line of file {i}\\n" * 20 + "more\\n" * changed)
    elif changed:
        os.unlink(path)
"""
PATIENT = {"status": 0, "timeout": 1800}


def milliseconds(bench, script):
    os.sync()
    return bench.time_commands(1, ["/bin/sh", "-ec", script])[0][0]


def one_round(bench, count, with_git):
    """Each round has new folders, since the runs know the host's files by their inodes."""
    user, times = bench.user, []
    for name in ["ours", "theirs"][: 1 + with_git]:
        (user.workspace / name).mkdir()
        user.host("python3", "-c", FILES, count, "base", cwd=user.workspace / name, **PATIENT)
    user.run("--", "python3", "-c", FILES, count, "changed", cwd=user.workspace / "ours", **PATIENT)
    if with_git:
        user.host(sh="cd ours; agentrun diff --patch > ../patch", **PATIENT)
    times.append(milliseconds(bench, "cd ours; agentrun apply > /dev/null"))
    if with_git:
        times.append(milliseconds(bench, "cd theirs; git apply ../patch; sync"))
        user.host("diff", "-r", "ours", "theirs", **PATIENT)
    user.host(sh="agentrun gc --all; rm -rf ours theirs patch", **PATIENT)
    return times


def measure(bench):
    small, large = bench.size(10_000, quick=100), bench.size(100_000, quick=1000)
    rounds = [one_round(bench, small, with_git=True) for _ in range(bench.size(5, quick=1))]
    ours, theirs = map(list, zip(*rounds, strict=True))
    yield Figure(f"apply {small:,} files", "ms", ours, "git apply, sync", theirs, ("<=", 2))
    many = [one_round(bench, large, with_git=False)[0] for _ in range(bench.size(3, quick=1))]
    yield Figure(f"apply {large:,} files", "ms", many, f"{small:,}", ours, ("<=", 12))
