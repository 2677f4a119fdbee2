"""Finding the agentrun program, and calling its commands."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ._options import StrPath
from ._results import Error
from ._steps import Steps, Wait


def _installed_with_package() -> Path | None:
    package = Path(__file__).resolve().parent
    # Below `pip install --target`, or in PREFIX/lib/pythonX.Y/site-packages.
    for prefix in package.parents[0:4:3]:
        path = prefix / "bin/agentrun"
        if (prefix / "libexec/agentrun").is_dir() and path.is_file():
            return path if path.stat().st_uid == package.stat().st_uid else None
    return None


def program() -> str:
    """$AGENTRUN_PROGRAM, else the program that came with this package, else the one on PATH."""
    path = os.environ.get("AGENTRUN_PROGRAM") or _installed_with_package() or "agentrun"
    if found := shutil.which(path):
        return os.path.abspath(found)
    raise Error(f"cannot find {path}: install agentrun, or set AGENTRUN_PROGRAM to its path")


@dataclass(frozen=True)
class Caller:
    """The directory and environment that agentrun's commands run in."""

    cwd: StrPath
    environ: Mapping[str, str]
    wrapper: Sequence[str] = ()  # a command that runs agentrun

    @classmethod
    def of(cls, cwd: StrPath | None, environ: Mapping[str, str] | None) -> Caller:
        return cls(os.path.abspath(cwd or "."), dict(os.environ if environ is None else environ))

    def call(
        self, words: Sequence[str], if_abandoned: Callable[[bytes], object] | None = None
    ) -> Steps[bytes]:
        """Return what the command prints. If the wait is given up, it is ended; or else it runs
        on, and `if_abandoned` gets its output."""
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [*self.wrapper, program(), *words],
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            cwd=self.cwd,
            env=self.environ,
        )
        assert process.stdout and process.stderr
        out, err = bytearray(), bytearray()
        unfinished = {process.stdout.fileno(): out, process.stderr.fileno(): err}

        def see_out() -> None:
            rest, _ = process.communicate()
            if if_abandoned and process.returncode == 0:
                if_abandoned(bytes(out + rest))

        try:
            while unfinished:
                for fd in (yield Wait(list(unfinished))):
                    unfinished[fd] += (data := os.read(fd, 1 << 16))
                    if not data:
                        del unfinished[fd]
        except BaseException:
            if not if_abandoned:
                process.terminate()
            threading.Thread(target=see_out, daemon=True).start()
            raise
        process.communicate()
        if process.returncode != 0:
            complaint = err.decode(errors="replace").strip().removeprefix("agentrun: ")
            raise Error(complaint or f"agentrun {words[0]} ended with status {process.returncode}")
        return bytes(out)
