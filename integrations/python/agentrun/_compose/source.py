"""YAML 1.2 as dicts, lists and text, in which every key and scalar knows its file and line."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._results import Error

FILE_MAX = 1 << 20  # bytes
NODES_MAX = 100_000  # once aliases are written out
DEPTH_MAX = 64
CORE = "tag:yaml.org,2002:"


class Text(str):
    """A key or a scalar. Numbers and booleans are text too, since a variable may stand for one."""

    where = ""


@dataclass
class Override:
    """A value tagged `!override`, or None for `!reset`: it replaces what an earlier file gave."""

    value: Any


def located(text: str, where: str) -> Text:
    result = Text(text)
    result.where = where
    return result


def where_is(value: object) -> str:
    if isinstance(value, dict | list):
        return next(filter(None, map(where_is, value)), "")
    return value.where if isinstance(value, Text) else ""


def like(original: object, text: str) -> Text:
    return located(text, where_is(original))


def refusal(culprit: object, reason: str) -> Error:
    where = where_is(culprit)
    return Error(f"{where}: {reason}" if where else reason)


def key_of(mapping: Mapping[str, Any], name: str) -> str:
    """The key as the file has it, with its line."""
    return next((key for key in mapping if key == name), name)


def _spell(kind: str, text: str) -> str:
    """Compose writes a number out again, so that 1.0 becomes 1. It reads 010 as octal."""
    try:
        if kind == "int":
            return str(int(text, 8 if text.isdigit() and text[0] == "0" else 0))
        if kind == "float":
            return repr(float(text)).removesuffix(".0")
    except ValueError:
        return text
    return text.lower() if kind == "bool" else text


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.nodes = path, 0

    def place(self, node: Any) -> str:
        return f"{self.path}:{node.start_mark.line + 1}"

    def value(self, node: Any, depth: int = 0) -> Any:
        self.nodes += 1
        if self.nodes > NODES_MAX or depth > DEPTH_MAX:
            limits = f"{NODES_MAX} values or {DEPTH_MAX} levels"
            raise Error(f"{self.place(node)}: with its aliases, the file has over {limits}")
        kind = str(node.tag).removeprefix(CORE)
        if kind in ("null", "!reset"):
            return None if kind == "null" else Override(None)
        if kind.startswith("!") and kind != "!override":
            raise Error(f"{self.place(node)}: unknown tag {kind}; put the value in quotes")
        value: Any
        if node.id == "mapping":
            value = self.mapping(node, depth + 1)
        elif node.id == "sequence":
            value = [self.value(item, depth + 1) for item in node.value]
        elif "\0" in node.value:
            raise Error(f"{self.place(node)}: a value cannot hold a NUL character")
        else:
            value = located(_spell(kind, node.value), self.place(node))
        return Override(value) if kind == "!override" else value

    def mapping(self, node: Any, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, item in node.value:
            value = self.value(item, depth)
            if not isinstance(key.value, str):
                raise Error(f"{self.place(key)}: a key must be plain text")
            if key.tag == CORE + "merge":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise Error(f"{self.place(key)}: `<<` takes a mapping, or a list of them")
                    inherited = other | inherited
            elif key.value in own:
                first = where_is(key_of(own, key.value))
                raise Error(f"{self.place(key)}: `{key.value}` is already given at {first}")
            else:
                own[located(key.value, self.place(key))] = value
        return own | {key: value for key, value in inherited.items() if key not in own}


def read_bytes(path: Path, named_by: object = None) -> bytes:
    try:
        if path.exists() and not path.is_file() and path != Path("/dev/null"):
            raise refusal(named_by, f"{path} is not a file")
        with path.open("rb") as file:
            data = file.read(FILE_MAX + 1)
    except OSError as error:
        raise refusal(named_by, f"cannot read {path}: {error.strerror}") from None
    if len(data) > FILE_MAX:
        raise refusal(named_by, f"{path} is larger than {FILE_MAX >> 20} MiB")
    return data


def read_documents(path: Path, named_by: object = None) -> list[Any]:
    try:  # Neither harness brings this library, and a task with no Compose file runs without it.
        from ruamel.yaml import YAML
        from ruamel.yaml.error import MarkedYAMLError, YAMLError
    except ModuleNotFoundError:
        raise Error(f"{path}: reading it takes a library: run pip install ruamel.yaml") from None
    data, reader = read_bytes(path, named_by), _Reader(path)
    try:
        return [reader.value(node) for node in YAML(typ="safe", pure=True).compose_all(data)]
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise Error(f"{path}:{line}: not valid YAML: {cause}") from None
    except YAMLError as error:
        raise Error(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise Error(f"{path}: the file has over {DEPTH_MAX} levels") from None


def from_python(value: Any) -> Any:
    """A document that a harness made, in the form of one that was read."""
    if isinstance(value, dict):
        return {Text(key): from_python(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [from_python(item) for item in value]
    return None if value is None else Text(_spell(type(value).__name__, str(value)))
