"""A thousand live sandboxes, each of which has made a request: their memory, and their wake-ups.

Memory is what the whole machine gains that it cannot drop, the kernel's and the agents' included.
"""

import re
import time
from pathlib import Path
from subprocess import PIPE

from .harness import Figure

MEMORY_TARGET = 2
# Slab counts whole: a cached inode of a live mount is not free to go.
COUNTED = "AnonPages Shmem Slab PageTables VmallocUsed Percpu".split()
SERVICE = "[service api]\nhost = origin.test\nallow = GET /**\n[network]\nca = {ca}\n"
# Starts them one after another. They end when their common input does.
CROWD = """
import subprocess, sys
runs = []
for _ in range(int(sys.argv[1])):
    runs.append(subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE))
    assert runs[-1].stdout.readline() == b"ready\\n", f"only {len(runs) - 1} could start"
print("all ready", flush=True)
sys.exit(any([run.wait() for run in runs]))
"""


def memory_mib():
    fields = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    return sum(int(fields[name]) for name in COUNTED) / 1024


def switches(pids):
    texts = (
        task.read_text() for pid in pids for task in Path(f"/proc/{pid}/task").glob("*/status")
    )
    return sum(int(n) for text in texts for n in re.findall(r"ctxt_switches:\s+(\d+)", text))


def idle_crowd(bench, sandbox, request, count=1000):
    """MiB for each, and wake-ups of all in a minute."""
    count, quiet = bench.size(count, quick=2), bench.size(10, quick=0.1)
    time.sleep(quiet)  # the kernel is slow to free the namespaces of an earlier crowd
    before = memory_mib()
    agent = ["sh", "-ec", f"{request}; echo ready; read -r line || true"]
    crowd = bench.user.host_spawn("python3", "-c", CROWD, count, *sandbox, *agent, stdin=PIPE)
    crowd.wait_for("all ready", timeout=1200)
    # A gateway wakes once, a minute after its last request, to close its idle upstreams.
    time.sleep(bench.size(65, quick=0) if "https" in request else quiet)
    each = (memory_mib() - before) / count  # first, since each look into /proc leaves an inode
    pids = crowd.descendants()
    woken = -switches(pids)
    time.sleep(quiet)
    woken += switches(pids)
    crowd.close_stdin()
    crowd.wait(0, timeout=600)
    return [each], [woken * 60 / quiet]


def measure(bench):
    bench.net.http("origin.test"), bench.net.https("origin.test")
    policy = bench.user.policy(SERVICE.format(ca=bench.lab.ca.file))
    peer_memory, peer_wakes = idle_crowd(bench, bench.bwrap(), "true")
    for name, flags, scheme, bound in (
        ("", ["--allow", "origin.test"], "http", MEMORY_TARGET),
        (", with a service", ["-p", policy], "https", 6),
    ):
        sandbox = [bench.lab.agentrun, "-q", *flags, "--"]
        memory, wakes = idle_crowd(bench, sandbox, f"curl -fsSo /dev/null {scheme}://origin.test")
        yield Figure(
            f"each of 1,000{name}", "MiB", memory, "bwrap", peer_memory, ("<=", bound), True
        )
        yield Figure(f"idle wake-ups{name}", "/min", wakes, "bwrap", peer_wakes, ("<=", 0), True)
