"""A large snapshot against a small one, and work on an overlay against the same outside."""

import json

from .harness import Figure

WARM_UP = 2
FIRST_STATUS_TARGET = 1.5
EDITS = "for i in $(seq 20); do echo more >> 0/$i; done"
GIT = "git -c user.name=me -c user.email=me@lab.test -c gc.auto=0"
# Timed where it runs, so that the launch is left out. Each build starts clean.
STOPWATCH = """
import json, subprocess, sys, time
def ms(*argv):
    start = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)
times = [ms("git", "status") for _ in range(5)]
build = None
if sys.argv[1:] != ["status"]:
    build = ms("make", "-s")
    ms("make", "-s", "clean")
print(json.dumps([times[0], sorted(times[1:])[2], build]))
"""
MAKEFILE = """\
all: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -shared -o all.so $^
clean:
\trm -f *.o all.so
"""


def fill(bench, folder, count):
    code = f"""
        import os
        for i in range({count}):
            os.makedirs(f"{folder}/{{i // 100}}", exist_ok=True)
            with open(f"{folder}/{{i // 100}}/{{i % 100}}", "w") as file:
                print(i, file=file)
        os.makedirs("{folder}", exist_ok=True)
        """
    bench.user.host(py=code, status=0, timeout=600)


def snapshots(bench):
    user, agentrun, large = bench.user, bench.lab.agentrun, bench.size(100_000, quick=200)
    for name, count in ("large", large), ("small", 100), ("empty", 0):
        fill(bench, user.tmp / name, count)
        user.run("snapshot", "create", name, user.tmp / name, status=0, timeout=600)

    def on(name):
        return ["--set", f"files.workspace=snapshot:{name}"]

    rounds = WARM_UP + bench.size(200, quick=2)
    ours, theirs = bench.time_commands(
        rounds, *([agentrun, *on(name), "--", "/bin/true"] for name in ("large", "empty"))
    )
    yield Figure(
        f"start on {large:,} files", "ms", ours[WARM_UP:], "none", theirs[WARM_UP:], ("<=", 1.1)
    )
    # The list is made as the run ends, so that counts too.
    work = '"$0" "$@" && "$0" diff'
    ours, theirs = bench.time_commands(
        rounds // 4 + WARM_UP,
        *(
            ["/bin/sh", "-c", work + " >/dev/null", agentrun, *on(name), "--", "sh", "-c", EDITS]
            for name in ("large", "small")
        ),
    )
    yield Figure(
        f"20 edits and their diff in {large:,} files",
        "ms",
        ours[WARM_UP:],
        "in 100",
        theirs[WARM_UP:],
        ("<=", 1.1),
    )


def make_repository(bench):
    user = bench.user
    fill(bench, "files", bench.size(10_000, quick=100))
    user.write("Makefile", MAKEFILE)
    for i in range(bench.size(40, quick=2)):
        user.write(f"{i}.c", f'#include <stdio.h>\nint f{i}(void) {{ return puts("{i}"); }}\n')
    # Git rereads each file that is no older than its index.
    script = f"git init -q; git add .; {GIT} commit -qm all; sleep 1.1; git status"
    user.host(sh=script, status=0, timeout=600)


def work(bench):
    user = bench.user
    make_repository(bench)
    overlay, copy, outside = bench.alternate(
        bench.size(11, quick=1),
        lambda: json.loads(user.run(py=STOPWATCH, status=0).stdout),
        lambda: json.loads(
            user.run("--rm", "--set", "files.mode=copy", py=STOPWATCH, status=0).stdout
        ),
        lambda: json.loads(user.host(py=STOPWATCH, status=0).stdout),
    )
    for mode, inside in ("overlay", overlay), ("copy", copy):
        for i, name in enumerate(("a run's first git status", "git status", "C build")):
            ours, theirs = ([row[i] for row in rows] for rows in (inside, outside))
            target = ("<=", 1.15 if i else FIRST_STATUS_TARGET)
            yield Figure(f"{name}, {mode}", "ms", ours, "outside", theirs, target)


def measure(bench):
    yield from work(bench)
    yield from snapshots(bench)
