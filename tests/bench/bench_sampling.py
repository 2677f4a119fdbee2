"""What a sampled memory limit costs in a thousand idle sandboxes."""

import time
from pathlib import Path
from subprocess import PIPE

from .bench_density import CROWD
from .harness import Figure

SAMPLED = {"AGENTRUN_CGROUP": "none"}


def cpu_seconds(pids):
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def idle_load(bench, sandbox):
    """The share of one core, in per cent, that all the crowd's processes take together."""
    count, quiet = bench.size(1000, quick=2), bench.size(10, quick=0.1)
    agent = ["sh", "-c", "echo ready; read -r line || true"]
    argv = ["python3", "-c", CROWD, count, *sandbox, *agent]
    crowd = bench.user.host_spawn(*argv, stdin=PIPE, env=SAMPLED)
    crowd.wait_for("all ready", timeout=1200)
    time.sleep(quiet)
    pids, loads = crowd.descendants(), []
    for _ in range(3):
        began, before = time.monotonic(), cpu_seconds(pids)
        time.sleep(quiet)
        ended = time.monotonic()
        loads.append(100 * (cpu_seconds(pids) - before) / (ended - began))
    crowd.close_stdin()
    crowd.wait(0, timeout=600)
    return loads


def measure(bench):
    limited = idle_load(bench, [bench.lab.agentrun, "-q", "--set", "limits.memory=64M", "--"])
    peer = idle_load(bench, bench.bwrap())
    name = "1,000 idle, with a sampled memory limit"
    yield Figure(name, "% of a core", limited, "bwrap", peer, ("<", 5), True)
