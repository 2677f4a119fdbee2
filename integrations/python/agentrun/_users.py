"""Real users for a task: whether this machine has them, and the files that they leave behind."""

from __future__ import annotations

import functools
import logging
from pathlib import Path

from ._harness import BASE_POLICY, Settings, add_mount
from ._options import flags_of
from ._program import Caller
from ._results import Error
from ._steps import block

MANY_POLICY = Path(__file__).with_name("many-users.ini")
REFUSAL = "sandbox.users = many"

logger = logging.getLogger(__name__)


def _run_as_root(settings: Settings, *argv: str) -> None:
    """In a sandbox with many users, and this machine's own programs."""
    settings = settings | {"sandbox.user": "root"}
    flags = flags_of({"policy": [BASE_POLICY, MANY_POLICY], "settings": settings})
    block(Caller.of("/", None).call(["run", "--quiet", "--rm", *flags, "--", *argv]))


@functools.cache
def why_not_many() -> str:
    """Empty if this machine can give a sandbox many users."""
    try:
        _run_as_root({}, "true")
    except Error as error:
        if not str(error).startswith(REFUSAL):
            raise
        return str(error)
    return ""


@functools.cache
def warn_of_one_user(reason: str) -> None:
    logger.warning(
        "agentrun: tasks run with one user, so a score may be wrong where a task needs su, sshd, "
        "a database or a file that only root may read. %s",
        reason,
    )


def reclaim(folder: Path) -> None:
    """Give the caller all that other users left in a host folder. This follows no link."""
    settings: Settings = {}
    add_mount(settings, folder, "/mnt/folder", read_only=False)
    _run_as_root(settings, "chown", "-hRP", "0:0", "/mnt/folder")
