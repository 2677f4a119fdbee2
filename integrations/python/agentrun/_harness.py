"""What the providers for harnesses share: settings, mounts, and the account of a sandbox."""

from __future__ import annotations

import errno
import json
from collections import Counter
from pathlib import Path

from ._aio import AsyncSandbox
from ._options import Setting
from ._program import Caller
from ._results import Facts
from ._steps import drive

BASE_POLICY = Path(__file__).with_name("harness.ini")
PUBLIC = "*:*"
GPU_KIND = "nvidia.com/gpu"
DENIED_TARGETS_MAX = 100

Settings = dict[str, Setting | list[Setting]]


async def call(*words: str) -> bytes:
    """Return what this agentrun command prints."""
    return await drive(Caller.of(None, None).call(words))


def root_settings(image: Facts) -> Settings:
    return {"sandbox.root": f"image:{image['name']}", "sandbox.user": "root"}


def gpu_names(count: int) -> list[str]:
    return [f"{GPU_KIND}={number}" for number in range(count)]


def user_of(description: Facts) -> str | None:
    """An image's or a service's USER[:GROUP]."""
    return str(description.get("user") or "") or None


def add_mount(
    settings: Settings, source: Path, target: str, read_only: bool, create: bool = False
) -> None:
    """`create` makes a missing source, and the points of other mounts inside it."""
    mounts = settings.setdefault("files.read" if read_only else "files.write", [])
    assert isinstance(mounts, list)
    paths = " -> ".join(json.dumps(p, ensure_ascii=False) for p in (str(source), target))
    mounts.append(f"create:{paths}" if create else paths)


def status_of_unstarted(error: OSError) -> int:
    """What a shell would give for a job that could not be started."""
    return 127 if error.errno == errno.ENOENT else 126


async def conclude(sandbox: AsyncSandbox) -> Facts:
    """Stop it, and return what belongs next to a score."""
    result = await sandbox.stop()
    denied: Counter[str] = Counter()
    for event in await sandbox.events() if result.get("denials") else []:
        if event.get("decision") == "deny":
            denied[event.get("target") or event["event"]] += event.get("count", 1)
    keys = ("run", "outcome", "reason", "egress_hash", "phases", "widened", "denials", "users")
    return {key: result[key] for key in keys if key in result} | {
        "denied": dict(denied.most_common(DENIED_TARGETS_MAX)),
        "inference": "external",
        "directory": str(sandbox.directory),
    }
