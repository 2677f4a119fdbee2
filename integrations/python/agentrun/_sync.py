"""A long-lived sandbox, for code that blocks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from ._handle import Handle
from ._job import OUTPUT_LIMIT, execute, operate
from ._options import Command, JobOptions, Rules, StrPath
from ._results import CompletedJob, Facts
from ._steps import block

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Sandbox(Handle):
    """Threads may share it. A call on a sandbox that has ended raises SandboxEnded."""

    @classmethod
    def attach(cls, run: str, *, environ: Mapping[str, str] | None = None) -> Self:
        """Find a run, live or not, by its id or name."""
        sandbox = cls(environ=os.environ if environ is None else environ)
        block(sandbox._attach(run))
        return sandbox

    def start(self) -> Self:
        block(self._start())
        return self

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @overload
    def exec(
        self, args: Command, *, text: Literal[False] = False, **options: Unpack[JobOptions]
    ) -> CompletedJob[bytes]: ...
    @overload
    def exec(
        self, args: Command, *, text: Literal[True], **options: Unpack[JobOptions]
    ) -> CompletedJob[str]: ...
    def exec(
        self, args: Command, *, text: bool = False, **options: Unpack[JobOptions]
    ) -> CompletedJob[Any]:
        """Run a command inside to its end, and collect its output."""
        return block(execute(self.directory, args, text, options))

    def read_file(
        self, path: StrPath, *, limit: int = OUTPUT_LIMIT, user: str | None = None
    ) -> bytes:
        """Raises OSError as open() would inside, and with EFBIG past `limit` bytes."""
        options = JobOptions(output_limit=limit, user=user)
        return block(operate(self.directory, "read", os.fspath(path), options))

    def write_file(self, path: StrPath, data: str | bytes, *, user: str | None = None) -> None:
        """Makes missing parents."""
        block(operate(self.directory, "write", os.fspath(path), JobOptions(input=data, user=user)))

    def copy_in(self, host_path: StrPath, path: StrPath, *, user: str | None = None) -> None:
        """A file or a tree, as `agentrun cp` copies it."""
        block(self._copy(path, host_path, True, user))

    def copy_out(self, path: StrPath, host_path: StrPath, *, user: str | None = None) -> None:
        block(self._copy(path, host_path, False, user))

    def fork(
        self, command: Command | None = None, *, name: str | None = None, group: str | None = None
    ) -> Self:
        """Start another sandbox with this one's policy, and its files as they are now."""
        return block(self._fork(command, name, group))

    def set_policy(self, policy: StrPath, **rules: Unpack[Rules]) -> Facts:
        """Replace the network rules and services. Returns both hashes, and `change`."""
        return block(self._set_policy(policy, rules))

    def status(self) -> Facts:
        """`egress_hash`, `denials` and `jobs`, as they are now."""
        return block(self._status())

    def events(self, kind: str | None = None) -> list[Facts]:
        """The record so far, or its events of one kind."""
        return block(self._events(kind))

    def diff(self) -> bytes:
        """The changes to the workspace, as a patch."""
        return block(self._diff())

    def wait(self, timeout: float | None = None) -> Facts:
        """Return the result once the sandbox has ended, or raise TimeoutExpired."""
        return block(self._wait(timeout))

    def stop(self, grace: float | None = None) -> Facts:
        """End the sandbox, unless it has ended, and return the result."""
        return block(self._stop(grace))
