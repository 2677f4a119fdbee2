"""What a benchmark is given, and what it gives back."""

import operator
import statistics
from dataclasses import dataclass
from pathlib import Path

from lab import enter

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


@dataclass
class Figure:
    """Samples of agentrun and of a peer. The target is on their medians' ratio, unless absolute."""

    name: str
    unit: str
    samples: list
    peer: str
    peer_samples: list
    target: tuple  # such as ("<=", 2.0)
    absolute: bool = False

    @property
    def median(self):
        return statistics.median(self.samples)

    @property
    def peer_median(self):
        return statistics.median(self.peer_samples)

    @property
    def ratio(self):
        return self.median / self.peer_median if self.peer_median else None

    @property
    def met(self):
        comparison, bound = self.target
        return COMPARISONS[comparison](self.median if self.absolute else self.ratio, bound)


class Bench:
    def __init__(self, lab, scene, quick):
        self.lab = lab
        self.net = scene.net
        self.user = scene.account(enter.USER)
        self.quick = quick

    def size(self, full, quick):
        return quick if self.quick else full

    def alternate(self, rounds, *contenders):
        """Call each in turn, in reverse every other round; return a list of results for each."""
        turns = [(contender, []) for contender in contenders]
        for number in range(rounds):
            for contender, results in turns[:: -1 if number % 2 else 1]:
                results.append(contender())
        return [results for _, results in turns]

    def time_commands(self, rounds, *commands):
        """Milliseconds from start to exit for each, alternating, with no Python in between."""
        stopwatch = self.lab.compile("tests/bench/stopwatch.c")
        words = [word for command in commands for word in (*command, ";")]
        done = self.user.host(stopwatch, rounds, *words, status=0, timeout=600)
        # A command may print a word of its own, such as the id of a run.
        rows = [line.split() for line in done.stdout.splitlines() if " " in line]
        return [
            [float(ms) for command, ms in rows if int(command) == i] for i in range(len(commands))
        ]

    def bwrap(self):
        """A bubblewrap command line with mounts like those of agentrun's default policy."""
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        for path in map(Path, ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib64")):
            if path.is_symlink():
                argv += ["--symlink", path.readlink(), path]
            elif path.exists():
                argv += ["--ro-bind", path, path]
        argv += ["--proc", "/proc", "--dev", "/dev"]
        for path in ("/tmp", "/run", self.user.home):
            argv += ["--tmpfs", path]
        return [*argv, "--bind", self.user.workspace, self.user.workspace, "--"]
