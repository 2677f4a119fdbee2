"""What the blocking and the asyncio sandbox share: their state, and each call as steps."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ._control import Connection, ask
from ._options import (
    Command,
    Options,
    Rules,
    StrPath,
    argv_of,
    check_keywords,
    flags_of,
    policy_argument,
)
from ._program import Caller
from ._results import Error, Facts, SandboxEnded, parse_events
from ._steps import Steps, Wait, block

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# After its last word, the supervisor still has its name to give up.
EXIT_PATIENCE = 2.0


def _stop_unwanted(output: bytes) -> None:
    with contextlib.suppress(Error):
        block(ask(Path(json.loads(output)["directory"]), {"request": "stop", "grace_ms": 0}))


class Handle:
    def __init__(
        self, command: Command | None = None, *, tie: bool = True, **options: Unpack[Options]
    ) -> None:
        """Describe a sandbox, which starts on entering a `with` block or on `start()`.

        It ends with `command`, if there is one. If `tie`, it also ends with this process.
        """
        self._words = [*flags_of(options), "--", *([] if command is None else argv_of(command))]
        self._tie = tie
        self._caller = Caller.of(options.get("cwd"), options.get("environ"))
        self._facts: Facts | None = None
        self.result: Facts | None = None
        """The contents of result.json, once `stop()` or `wait()` has returned."""

    def _fact(self, key: str) -> str:
        if self._facts is None:
            raise Error("the sandbox has not been started: use `with`, or call start()")
        return str(self._facts[key])

    @property
    def id(self) -> str:
        return self._fact("run")

    @property
    def directory(self) -> Path:
        """Holds audit.jsonl and, in the end, result.json."""
        return Path(self._fact("directory"))

    def _start(self) -> Steps[None]:
        if self._facts is None:
            words = ["start", "--json", *[f"--tie={os.getpid()}"] * self._tie, *self._words]
            self._facts = json.loads((yield from self._caller.call(words, _stop_unwanted)))

    def _attach(self, run: str) -> Steps[None]:
        self._facts = json.loads((yield from self._caller.call(["ps", "--json", "--", run])))

    def _fork(self, command: Command | None, name: str | None, group: str | None) -> Steps[Self]:
        given = {"tie": self._tie and os.getpid(), "name": name, "group": group}
        flags = [f"--{key}={value}" for key, value in given.items() if value]
        rest = [] if command is None else ["--", *argv_of(command)]
        words = ["fork", "--json", *flags, self.id, *rest]
        facts = json.loads((yield from self._call_live(words, _stop_unwanted)))
        fork = copy.copy(self)
        fork._facts, fork.result = facts, None
        return fork

    def _status(self) -> Steps[Facts]:
        return ask(self.directory, {"request": "status"})

    def _call_live(
        self, words: Sequence[str], if_abandoned: Callable[[bytes], object] | None = None
    ) -> Steps[bytes]:
        try:
            return (yield from self._caller.call(words, if_abandoned))
        except Error:
            yield from self._status()  # raises SandboxEnded if that was the cause
            raise

    def _copy(self, path: StrPath, host: StrPath, inward: bool, user: str | None) -> Steps[bytes]:
        ends = [f"{self.id}:{os.fspath(path)}", os.path.join(os.getcwd(), host)]
        flags = [f"--user={user}"] if user else []
        return self._call_live(["cp", *flags, "--", *(reversed(ends) if inward else ends)])

    def _set_policy(self, policy: StrPath, rules: Rules) -> Steps[Facts]:
        check_keywords(rules, Rules)
        flags = flags_of(cast(Options, rules))
        words = ["policy", "set", "--json", *flags, "--", self.id, policy_argument(policy)]
        answer: Facts = json.loads((yield from self._call_live(words)))
        return answer

    def _events(self, kind: str | None) -> Steps[list[Facts]]:
        return parse_events((yield from self._caller.call(["log", "--json", self.id])), kind)

    def _diff(self) -> Steps[bytes]:
        return self._caller.call(["diff", "--patch", self.id])

    def _wait(self, timeout: float | None) -> Steps[Facts]:
        if self.result is not None:
            return self.result
        with Connection(self.directory) as connection:
            try:
                yield from connection.connect()
                if not (yield Wait([connection.fd], timeout=timeout)) and timeout is not None:
                    raise subprocess.TimeoutExpired(f"sandbox {self.id}", timeout)
                try:
                    yield from connection.receive()
                except SandboxEnded:
                    yield Wait([connection.fd], timeout=EXIT_PATIENCE)
                    raise
            except SandboxEnded as ended:
                self.result = ended.result
                return self.result
        raise Error("the sandbox answered what was not asked")

    def _stop(self, grace: float | None) -> Steps[Facts]:
        request: Facts = {} if grace is None else {"grace_ms": round(grace * 1000)}
        with contextlib.suppress(SandboxEnded):
            yield from ask(self.directory, {"request": "stop", **request})
        return (yield from self._wait(None))
