"""What files.live costs in a large repository, in units of `git status`."""

import json
import statistics

from .harness import Figure

LIVE = ["--set", "files.live=yes"]
TIME_STATUS = """
import json, subprocess, time
def ms():
    start = time.perf_counter()
    subprocess.run(["git", "status"], check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)
print(json.dumps(sorted(ms() for _ in range(3))[1]))
"""
# Milliseconds from a launch until its agent speaks.
TIME_START = """
import json, subprocess, sys, time
start = time.perf_counter()
argv = ["agentrun", *sys.argv[1:], "-q", "--", "echo"]
with subprocess.Popen(argv, stdout=subprocess.PIPE) as run:
    run.stdout.readline()
    print(json.dumps(1000 * (time.perf_counter() - start)))
sys.exit(run.returncode)
"""


def measure(bench):
    user, count = bench.user, bench.size(100_000, quick=200)
    user.write(".gitignore", "*.o\n/build/\n")
    user.write("build/ignored.o", "")
    # `git add` would take minutes over so many files.
    commit = "commit refs/heads/main\ncommitter me <me@lab.test> 0 +0000\ndata 0\n" + "".join(
        f"M 644 inline files/{i // 100}/{i % 100}\ndata 7\n{i:06}\n" for i in range(count)
    )
    check_out = "git init -qb main && git fast-import --quiet --depth=0 && git reset -q --hard"
    user.host(sh=f"{check_out} && sleep 1 && git status", input=commit, status=0, timeout=600)

    def number(process):
        return json.loads(process.stdout)

    def start(*flags):
        return number(user.host("python3", "-c", TIME_START, *flags, status=0, timeout=600))

    def start_after_edits(*words):
        user.host(sh="for i in $(seq 20); do echo more >>files/0/$i; done; git add -u", status=0)
        return start(*words)

    first = start(*LIVE)
    live, pair, plain, inside, outside = bench.alternate(
        bench.size(5, quick=1),
        lambda: start_after_edits(*LIVE),
        lambda: start_after_edits("pair"),
        start,
        lambda: number(user.run(*LIVE, py=TIME_STATUS, status=0)),
        lambda: number(user.host(py=TIME_STATUS, status=0)),
    )
    launch = statistics.median(plain)
    added = [ms - launch for ms in live]
    yield Figure(
        f"live start, added, {count:,} files", "ms", added, "git status", outside, ("<=", 2)
    )
    added = [ms - launch for ms in pair]
    yield Figure(
        f"pair's start, added, {count:,} files", "ms", added, "git status", outside, ("<=", 2)
    )
    yield Figure(
        "a project's first live start, added",
        "ms",
        [first - launch],
        "git status",
        outside,
        ("<=", 2),
    )
    yield Figure("git status in a live workspace", "ms", inside, "outside", outside, ("<=", 1.05))
