"""A long-lived sandbox, for asyncio."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from ._handle import Handle
from ._job import OUTPUT_LIMIT, execute, operate
from ._options import Command, JobOptions, Rules, StrPath
from ._results import CompletedJob, Facts
from ._steps import drive

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncSandbox(Handle):
    """As Sandbox, with no thread. Cancelling a job kills all that it started."""

    @classmethod
    async def attach(cls, run: str, *, environ: Mapping[str, str] | None = None) -> Self:
        sandbox = cls(environ=os.environ if environ is None else environ)
        await drive(sandbox._attach(run))
        return sandbox

    async def start(self) -> Self:
        await drive(self._start())
        return self

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @overload
    async def exec(
        self, args: Command, *, text: Literal[False] = False, **options: Unpack[JobOptions]
    ) -> CompletedJob[bytes]: ...
    @overload
    async def exec(
        self, args: Command, *, text: Literal[True], **options: Unpack[JobOptions]
    ) -> CompletedJob[str]: ...
    async def exec(
        self, args: Command, *, text: bool = False, **options: Unpack[JobOptions]
    ) -> CompletedJob[Any]:
        return await drive(execute(self.directory, args, text, options))

    async def read_file(
        self, path: StrPath, *, limit: int = OUTPUT_LIMIT, user: str | None = None
    ) -> bytes:
        options = JobOptions(output_limit=limit, user=user)
        return await drive(operate(self.directory, "read", os.fspath(path), options))

    async def write_file(
        self, path: StrPath, data: str | bytes, *, user: str | None = None
    ) -> None:
        await drive(
            operate(self.directory, "write", os.fspath(path), JobOptions(input=data, user=user))
        )

    async def copy_in(self, host_path: StrPath, path: StrPath, *, user: str | None = None) -> None:
        await drive(self._copy(path, host_path, True, user))

    async def copy_out(self, path: StrPath, host_path: StrPath, *, user: str | None = None) -> None:
        await drive(self._copy(path, host_path, False, user))

    async def fork(
        self, command: Command | None = None, *, name: str | None = None, group: str | None = None
    ) -> Self:
        return await drive(self._fork(command, name, group))

    async def set_policy(self, policy: StrPath, **rules: Unpack[Rules]) -> Facts:
        return await drive(self._set_policy(policy, rules))

    async def status(self) -> Facts:
        return await drive(self._status())

    async def events(self, kind: str | None = None) -> list[Facts]:
        return await drive(self._events(kind))

    async def diff(self) -> bytes:
        return await drive(self._diff())

    async def wait(self, timeout: float | None = None) -> Facts:
        return await drive(self._wait(timeout))

    async def stop(self, grace: float | None = None) -> Facts:
        return await drive(self._stop(grace))
