"""The set-ups of a sandbox, under each of which the core tests run.

tests/core.txt lists those tests. To add a set-up, add a row to SETUPS: its settings are put into
every command of such a test that launches a sandbox.
"""

import dataclasses
import fnmatch
import functools
import os
import shutil
from collections.abc import Callable

from . import clients, enter, images

LAUNCHING = ("run", "start", "attest")


def without_subordinate_ids():
    if os.geteuid() != 0:
        return "only a lab started by root can give out subordinate ids"
    if not shutil.which("newuidmap") or not os.path.exists("/etc/subuid"):
        return "the package uidmap is not installed"
    return None


def gvisor_variables(lab):
    """Names Debian 13's runsc. Debian 12's is too old."""
    args = ("--alone", "--suite", "trixie", images.ARCHITECTURE, "gvisor")
    tree = clients.installed(lab, "unpack-packages", *args)
    return {"AGENTRUN_RUNSC": str(tree / "usr/bin/runsc")}


@dataclasses.dataclass(frozen=True)
class Setup:
    settings: tuple[str, ...] = ()
    missing: Callable[[], str | None] = lambda: None  # why this machine cannot have it
    invariants_only: bool = False  # the other tests expect the agent to be the caller
    prefix: tuple[str, ...] = ()  # goes before the agent's command
    variables: Callable[..., dict[str, str]] = lambda lab: {}  # for the user's environment

    def add_to(self, args):
        """The arguments of an agentrun command, with the settings if it launches a sandbox."""
        flags = [word for setting in self.settings for word in ("--set", setting)]
        named = int(bool(args) and args[0] in LAUNCHING)
        if not named and not (args and str(args[0]).startswith("-")):
            return args
        command = args.index("--") + 1 if "--" in args else len(args)
        if self.prefix and args[command:]:  # it needs its settings, so they come last and win
            return [*args[: command - 1], *flags, "--", *self.prefix, *args[command:]]
        return [*args[:named], *flags, *args[named:]]


DEFAULT = "one"
BECOME = ("setpriv", "--reuid=70", "--regid=70", "--clear-groups")
MANY_ROOT = ("sandbox.users=many", "sandbox.user=root")
SETUPS = {
    DEFAULT: Setup(),
    "many": Setup(("sandbox.users=many",), without_subordinate_ids),
    "many_root": Setup(MANY_ROOT, without_subordinate_ids, invariants_only=True),
    "many_other": Setup(MANY_ROOT, without_subordinate_ids, invariants_only=True, prefix=BECOME),
    "gvisor": Setup(("sandbox.kernel=gvisor",), variables=gvisor_variables),
}


@functools.cache
def _rows():
    lines = (enter.SOURCE / "tests/core.txt").read_text().splitlines()
    return [line.split(maxsplit=3) for line in lines if line and not line.startswith("#")]


def _matches(pattern, test):
    return fnmatch.fnmatchcase(test, pattern if "::" in pattern else f"{pattern}::*")


def _listed(test, *kinds):
    """Whether a row of one of these kinds names the test, given without its parameters."""
    return any(row[0] in kinds and _matches(row[1], test) for row in _rows())


def names_for(test, chosen):
    """The set-ups that a test runs under. `chosen` is the value of --setups, or None."""
    if not (_listed(test, "core", "invariant") if chosen else _listed(test, "sample")):
        return []
    names = list(SETUPS) if chosen in (None, "all") else chosen.split(",")
    invariant = _listed(test, "invariant")
    return [name for name in names if invariant or not SETUPS[name].invariants_only]


def reason_to_skip(test, name):
    for kind, pattern, *rest in _rows():
        if kind == "skip" and name in rest[0].split(",") and _matches(pattern, test):
            return f"under {name}: {rest[1]}"
    return SETUPS[name].missing()
