"""The host folder that holds one group's volumes and generated files."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import logging
import os
import subprocess
import tempfile
from pathlib import Path

from ._aio import AsyncSandbox
from ._harness import BASE_POLICY, add_mount, root_settings
from ._results import Error, Facts
from ._service import Service
from ._users import MANY_POLICY, reclaim

PREFIX = "agentrun-volumes-"
HOSTS = "127.0.0.1 localhost\n127.0.1.1 sandbox\n::1 localhost\n"
SEED_POINT = "/.agentrun-volume"

logger = logging.getLogger(__name__)


def _remove_own(folder: Path) -> None:
    """An agent chose the depth and modes in here. These programs take any, and follow no link."""
    for command in ["chmod", "-R", "u+rwX"], ["rm", "-rf"]:
        subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL, check=False)


def _remove(folder: Path) -> None:
    _remove_own(folder)
    if folder.exists():
        try:
            reclaim(folder)
        except Error as error:
            logger.warning("agentrun: cannot remove the volumes in %s: %s", folder, error)
        _remove_own(folder)


def _remove_abandoned(parent: Path) -> None:
    """A harness that was killed leaves its folders, with content and without their locks."""
    for folder in parent.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, fd)
            if os.fstat(fd).st_uid == os.geteuid() and os.listdir(fd):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(folder)


def _is_empty(folder: Path) -> bool:
    """One that is closed to the caller has been given an image's owner already."""
    return os.access(folder, os.R_OK) and not any(folder.iterdir())


async def _seed(service: Service, image: Facts, many: bool, target: str, folder: Path) -> None:
    """As under Docker, an empty volume starts with what the image has in its place."""
    settings = root_settings(image)
    add_mount(settings, folder, SEED_POINT, read_only=False)
    policies = [BASE_POLICY, MANY_POLICY] if many else [BASE_POLICY]
    async with AsyncSandbox(policy=policies, settings=settings) as sandbox:
        try:
            await sandbox.read_file(target, limit=0)
        except FileNotFoundError:
            return
        except IsADirectoryError:
            pass
        except OSError as error:
            raise Error(f"cannot put a volume on {target}: {error.strerror}") from None
        if many:
            try:
                job = await sandbox.exec(["cp", "-a", f"{target}/.", SEED_POINT], text=True)
            except FileNotFoundError:
                service.warnings.append(f"its image has no cp, so root owns all of {target}")
            else:
                if job.returncode:
                    raise Error(f"cannot fill the volume on {target}: {job.stderr.strip()!r}")
                return
        await sandbox.copy_out(f"{target}/.", folder)


class Volumes:
    """Nothing is made until a service needs it."""

    def __init__(self) -> None:
        self._top: Path | None = None
        self._lock = -1
        self._paths: dict[str, Path] = {}

    def _path(self, key: str) -> Path:
        if self._top is None:
            # /tmp is often in memory, and a volume may hold a database.
            parent = Path(os.environ.get("TMPDIR") or "/var/tmp")
            self._top = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
            self._lock = os.open(self._top, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        return self._paths.setdefault(key, self._top / str(len(self._paths)))

    def folder(self, name: str) -> Path:
        path = self._path(f"volume {name}")
        if not path.exists():
            path.mkdir()
            path.chmod(0o755)
        return path

    async def provide(self, service: Service, image: Facts, has_many_users: bool) -> None:
        """Add the service's mounts to its settings. No service of the group may be running yet."""
        files = dict(service.files)
        if service.hosts:
            files["/etc/hosts"] = HOSTS + "".join(f"{a} {name}\n" for a, name in service.hosts)
        for target, content in files.items():
            path = self._path(f"file {service.name} {target}")
            path.write_text(content)
            path.chmod(0o644)  # for every user inside; the folder keeps the host's others out
            add_mount(service.settings, path, target, read_only=True)
        empty = []
        for volume in service.volumes:
            folder = self.folder(volume.name)
            add_mount(
                service.settings, folder, volume.target, volume.read_only, not volume.read_only
            )
            if image and volume.is_seeded and _is_empty(folder):
                empty.append((volume.target, folder))
        for target, folder in empty:
            await _seed(service, image, has_many_users, target, folder)

    async def remove(self) -> None:
        if (top := self._top) is None:
            return
        self._top = None
        os.close(self._lock)
        await asyncio.to_thread(_remove, top)
        await asyncio.to_thread(_remove_abandoned, top.parent)
