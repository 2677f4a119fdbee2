"""The types of Compose's values. Each function returns one, or says what was expected and where."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from typing import Any

from .._results import Facts
from .source import like, refusal

NUMBER = r"\d+\.?\d*|\.\d+"
SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
DURATION_PART = re.compile(f"({NUMBER})({'|'.join(SECONDS)})")
SIZE = re.compile(rf"(?i)({NUMBER}) ?([kmgt]?)i?b?")


def text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise refusal(value or what, f"`{what}` takes one value, such as a word or a number")
    return value


def mapping(value: Any, what: str) -> Facts:
    """A key with no value is as good as absent."""
    if value is not None and not isinstance(value, dict):
        raise refusal(value or what, f"`{what}` takes a mapping of KEY: VALUE")
    return {key: item for key, item in (value or {}).items() if item is not None}


def sequence(value: Any, what: str) -> list[Any]:
    if isinstance(value, dict):
        raise refusal(value or what, f"`{what}` takes a list")
    return [value] if isinstance(value, str) else list(value or [])


def texts(value: Any, what: str) -> list[str]:
    items = sequence(value, what)
    for item in items:
        if not isinstance(item, str):
            raise refusal(item or what, f"an item of `{what}` must be text: put it in quotes")
    return items


def required(options: Facts, key: str, what: str) -> str:
    if not options.get(key):
        raise refusal(options or what, f"`{what}` needs `{key}`")
    return text(options[key], f"{what}.{key}")


def only(options: Facts, known: Collection[str], what: str) -> None:
    for key, value in options.items():
        if key not in known and not key.startswith("x-") and is_set(value):
            raise refusal(key, f"`{what}.{key}` is not supported: remove it")


def is_set(value: Any) -> bool:
    return bool(value) and value not in ("false", "0")


def flag(value: Any, default: bool = False) -> bool:
    if value is None:
        return default
    word = str(value).lower()
    if word not in ("true", "yes", "y", "on", "false", "no", "n", "off"):
        raise refusal(value, f"{value!r} is neither true nor false")
    return word in ("true", "yes", "y", "on")


def integer(value: Any) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", str(value)):
        raise refusal(value, f"{value!r} is not a whole number")
    return int(value)


def seconds(value: Any) -> float:
    parts = DURATION_PART.findall(str(value)[:100])
    if value != "0" and (not parts or "".join(map("".join, parts)) != value):
        raise refusal(value, f"{value!r} is not a duration, such as 30s")
    return sum(float(number) * SECONDS[unit] for number, unit in parts)


def size(value: Any) -> int:
    if len(str(value)) > 30 or not (match := SIZE.fullmatch(str(value))):
        raise refusal(value, f"{value!r} is not a size, such as 512m")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2].lower() or " ")))


def words(value: Any, what: str) -> list[str]:
    if not isinstance(value, str):
        return texts(value, what)
    try:
        return [like(value, word) for word in shlex.split(value)]
    except ValueError as error:
        raise refusal(value, f"cannot split `{what}` into words: {error}") from None


def assignments(value: Any, what: str) -> dict[str, str | None]:
    """From NAME: VALUE or a list of NAME=VALUE. A name alone gives None."""
    pairs: dict[str, str | None] = {}
    if isinstance(value, dict):
        pairs = {name: None if item is None else text(item, name) for name, item in value.items()}
    else:
        for item in texts(value, what):
            name, equals, rest = item.partition("=")
            pairs[like(item, name)] = like(item, rest) if equals else None
    for name in pairs:
        if not name or "=" in name:
            raise refusal(name, f"{name!r} is not the name of a variable")
    return pairs
