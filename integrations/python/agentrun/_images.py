"""The images that tasks need: their names in the store, and pulling or building each one once."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import functools
import hashlib
import json
import logging
import os
import re
import shlex
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path

from ._harness import call
from ._results import Error, Facts

NAME_MAX = 120
LOCK_INTERVAL = 0.1  # seconds
FAILURE_MEMORY = 60  # seconds for which later samples get a failure without another attempt
COMPLAINT_LINES = 40

# Running a task changes these, so they count in a build's name only if the Dockerfile names them.
BY_PRODUCTS = {".git", ".venv", "__pycache__", "logs", "jobs"}
READS_CONTEXT = re.compile(rb"(?i)\b(COPY|ADD)\b|--mount")

logger = logging.getLogger(__name__)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]


def image_name(reference: str) -> str:
    """The name that a container image is stored under: `team/task:1` is `team_task_1`."""
    name = re.sub(r"[^A-Za-z0-9._-]", "_", reference.removesuffix(":latest"))
    return name if len(name) <= NAME_MAX else f"{name[:100]}-{_digest(reference)}"


def _describe_file(path: Path) -> str:
    """One that cannot be read may be in .dockerignore; if it is not, the build says so."""
    try:
        if path.is_symlink():
            return f"link {os.readlink(path)}"
        if not path.is_file():
            return "folder"
        content = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                content.update(chunk)
        return f"file {path.stat().st_mode & 0o111 != 0} {content.hexdigest()}"
    except OSError:
        return "unreadable"


def _describe_context(context: Path, dockerfile: bytes) -> Iterator[str]:
    skipped = {name for name in BY_PRODUCTS if name.encode() not in dockerfile}
    for folder, folders, files in os.walk(context):
        here = skipped if folder == str(context) else skipped & {"__pycache__"}
        folders[:] = sorted(set(folders) - here)
        for path in (Path(folder, name) for name in [*folders, *sorted(files)]):
            yield f"{path.relative_to(context)}\0{_describe_file(path)}"


@dataclass(frozen=True)
class Build:
    context: Path
    dockerfile: Path
    args: tuple[tuple[str, str], ...] = ()
    target: str = ""
    inline: str = ""  # a Dockerfile's text, in place of the file
    name: str = ""  # given by a harness that has hashed the context itself

    def is_plain(self) -> bool:
        return not (self.args or self.target or self.inline)

    def import_name(self) -> str:
        """An image that somebody imported under this name is used in place of a build."""
        if self.name or not self.is_plain():
            return self.name or self.content_name()
        text = self.dockerfile.read_text(errors="surrogateescape")
        return "build-" + _digest(f"{self.dockerfile}\0{text}")

    def content_name(self) -> str:
        """It holds no path, so a store that is prepared once serves every checkout of a task."""
        if self.name:
            return self.name
        text = self.inline.encode() or self.dockerfile.read_bytes()
        parts = [hashlib.sha256(text).hexdigest(), json.dumps([self.args, self.target])]
        if READS_CONTEXT.search(text):
            parts += _describe_context(self.context, text)
        return "build-" + _digest("\0".join(parts))

    def flags(self, name: str, dockerfile: Path) -> list[str]:
        flags = ["-t", name, "-f", str(dockerfile)]
        flags += [word for key, value in self.args for word in ("--build-arg", f"{key}={value}")]
        return [*flags, *(["--target", self.target] if self.target else []), str(self.context)]


async def _stored(*names: str) -> Facts | None:
    images = {image["name"]: image for image in json.loads(await call("image", "ls", "--json"))}
    return next((images[name] for name in names if name in images), None)


def _state_directory() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(os.environ.get("AGENTRUN_HOME") or Path(home, "agentrun"))


@contextlib.asynccontextmanager
async def _exclusive(name: str) -> AsyncIterator[None]:
    """Among all processes that use this state directory. The lock ends with its holder."""
    folder = _state_directory() / "image-locks"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / name).open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(LOCK_INTERVAL)
        yield


_attempts: dict[Image, asyncio.Task[Facts]] = {}
_failures: dict[Image, tuple[float, str]] = {}
_built_names: dict[Image, str] = {}  # so that a context is read once, and all samples agree


def _note_end(image: Image, attempt: asyncio.Task[Facts]) -> None:
    _attempts.pop(image, None)
    if not attempt.cancelled() and isinstance(error := attempt.exception(), Error):
        _failures[image] = (time.monotonic(), str(error))


@dataclass(frozen=True)
class Image:
    """A reference to pull, or else a build."""

    reference: str = ""
    is_local: bool = False  # the task says that no registry has it
    build: Build | None = None

    def __str__(self) -> str:
        return str(self.build.dockerfile) if self.build else self.reference

    async def require(self) -> Facts:
        """Return its entry in `image ls`, having pulled or built it if the store lacked it."""
        when, reason = _failures.get(self, (0.0, ""))
        if reason and time.monotonic() - when < FAILURE_MEMORY:
            raise Error(reason)
        attempt = _attempts.get(self)
        if attempt is None or attempt.get_loop() is not asyncio.get_running_loop():
            attempt = _attempts[self] = asyncio.create_task(self._obtain())
            attempt.add_done_callback(functools.partial(_note_end, self))
        # A sample that is cancelled must not end the pull that others wait for.
        return await asyncio.shield(attempt)

    async def _obtain(self) -> Facts:
        if self.build is None:
            name = image_name(self.reference)
        elif not (name := _built_names.get(self, "")):
            if found := await _stored(await asyncio.to_thread(self.build.import_name)):
                return found
            name = _built_names[self] = await asyncio.to_thread(self.build.content_name)
        if found := await self._find(name):
            return found
        async with _exclusive(name):
            if not await self._find(name):
                await (self._build(self.build, name) if self.build else self._pull(name))
        if found := await self._find(name):
            return found
        raise Error(f"the image {name} was removed as soon as it was stored")

    async def _find(self, name: str) -> Facts | None:
        """`a/b_c` and `a_b/c` have one name, and agentrun knows whether two references are one."""
        found = await _stored(name)
        if found and not self.build and found.get("reference", self.reference) != self.reference:
            try:
                await call("image", "inspect", self.reference)
            except Error:
                return None
        return found

    async def _pull(self, name: str) -> None:
        source = shlex.quote(f"docker://{self.reference}")
        recipe = f"skopeo copy {source} oci:{name} && agentrun image import {name} ./{name}"
        if self.is_local:
            fix = f"agentrun image build -t {name} FOLDER, or agentrun image import {name} SOURCE"
            raise Error(f"the task does not let {self} be pulled. Store it first: {fix}")
        logger.warning("agentrun: pulling %r", str(self))
        try:
            await call("image", "pull", self.reference, "--name", name)
        except Error as error:
            raise _failure(f"cannot pull {self}", error, recipe) from None

    async def _build(self, build: Build, name: str) -> None:
        logger.warning("agentrun: building %r", str(self))
        with tempfile.NamedTemporaryFile("w", suffix=".Dockerfile") as inline:
            inline.write(build.inline)
            inline.flush()
            dockerfile = Path(inline.name) if build.inline else build.dockerfile
            try:
                await call("image", "build", *build.flags(name, dockerfile))
            except Error as error:
                name = build.import_name()
                # The values of arguments may be secrets, and this message goes into logs.
                flags = Build(build.context, build.dockerfile).flags(name, build.dockerfile)
                rest = "" if build.is_plain() else " ...its arguments and target..."
                recipe = f"podman build{rest} {shlex.join(flags)} && podman save {name}"
                recipe += f" | agentrun image import {name} -"
                raise _failure(f"cannot build {self}", error, recipe) from None


def _failure(what: str, error: Error, recipe: str) -> Error:
    cause = "\n".join(str(error).splitlines()[-COMPLAINT_LINES:])
    return Error(f"{what}: {cause}\nOr bring the image by other means:\n  {recipe}")
