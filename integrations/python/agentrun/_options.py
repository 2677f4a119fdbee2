"""Keyword arguments, and the command lines that they stand for."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

StrPath = str | os.PathLike[str]
Command = StrPath | Sequence[StrPath]
Setting = StrPath | float | bool


class Rules(TypedDict, total=False):
    """What `set_policy` takes beside the policy."""

    allow: str | Sequence[str]
    settings: Mapping[str, Setting | Sequence[Setting]]


class Options(Rules, total=False):
    """How to build a sandbox."""

    policy: StrPath | Sequence[StrPath]
    read: StrPath | Sequence[StrPath]
    write: StrPath | Sequence[StrPath]
    cache: StrPath | Sequence[StrPath]
    env: Mapping[str, str | None]
    name: str
    group: str
    record: bool
    flags: Sequence[str]
    cwd: StrPath
    environ: Mapping[str, str]


class JobOptions(TypedDict, total=False):
    """How to run a command in a sandbox that is live."""

    input: str | bytes | None
    cwd: StrPath | None
    env: Mapping[str, str] | None
    user: str | int | None
    timeout: float | None
    check: bool
    shell: bool
    merge_output: bool
    output_limit: int
    on_output: Callable[[int, bytes], object] | None


def check_keywords(given: Mapping[str, object], known: Any) -> None:
    """A misspelt option must not give a sandbox that lacks it."""
    if unknown := sorted(given.keys() - known.__optional_keys__):
        choices = ", ".join(sorted(known.__optional_keys__))
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; expected one of {choices}")


def _many(value: Any) -> Sequence[Any]:
    if value is None:
        return ()
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _spell(value: Setting) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if isinstance(value, int | float) else os.fspath(value)


def variable(name: str, value: str | None) -> str:
    if not name or "=" in name:
        raise ValueError(f"{name!r} is not the name of a variable")
    return name if value is None else f"{name}={value}"


def policy_argument(policy: StrPath) -> str:
    """A bare word names a shipped policy, which a Path never means."""
    return policy if isinstance(policy, str) else os.path.join(".", policy)


def flags_of(options: Options) -> list[str]:
    check_keywords(options, Options)
    flags = [word for p in _many(options.get("policy")) for word in ("-p", policy_argument(p))]
    for key in ("allow", "read", "write", "cache", "name", "group"):
        flags += [f"--{key}={os.fspath(value)}" for value in _many(options.get(key))]
    flags += [f"--env={variable(*item)}" for item in (options.get("env") or {}).items()]
    for key, values in (options.get("settings") or {}).items():
        flags += [f"--set={key}={_spell(value)}" for value in _many(values) or [""]]
    flags += ["--record"] if options.get("record") else []
    return [*flags, *_many(options.get("flags"))]


def argv_of(command: Command, shell: bool = False) -> list[str]:
    words = [os.fspath(word) for word in _many(command)]
    if not words:
        raise ValueError("the command is empty")
    return ["/bin/sh", "-c", *words] if shell else words


def milliseconds(seconds: float) -> int:
    """At least one, since agentrun reads 0 as no limit."""
    return max(1, math.ceil(seconds * 1000))
