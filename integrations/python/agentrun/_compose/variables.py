"""Compose's interpolation, and its files of variables."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from .source import DEPTH_MAX, FILE_MAX, Override, like, located, read_bytes, refusal, where_is

NAME = "[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(rf"\$(?:\$|(?P<bare>{NAME})|(?P<brace>\{{))")
BRACED = re.compile(rf"({NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
BRACE = re.compile("[{}]")
OPENING_QUOTE = re.compile(r"[^=]*=[ \t]*(['\"]?)")


def _closing_brace(text: str, start: int) -> int:
    """The one that balances the brace before `start`; failing that the last, or -1."""
    depth, last = 1, -1
    for brace in BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        last = brace.start() if brace[0] == "}" else last
        if depth == 0:
            break
    return last


@dataclass
class Variables:
    values: Mapping[str, str]
    unset: dict[str, str] = field(default_factory=dict)
    """Each name that was used with no value and no default, and where."""

    def beneath(self, defaults: Mapping[str, str]) -> Variables:
        return Variables({**defaults, **self.values}, self.unset)

    def interpolate(self, value: Any) -> Any:
        if isinstance(value, Override):
            return Override(self.interpolate(value.value))
        if isinstance(value, dict):
            return {key: self.interpolate(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.interpolate(item) for item in value]
        return None if value is None else like(value, self._expand(value, value, 0))

    def _expand(self, text: str, whole: str, depth: int) -> str:
        """A dollar sign that starts no name, as in `$1` or `$(date)`, stays."""
        parts, position = [], 0
        while match := REFERENCE.search(text, position):
            parts.append(text[position : match.start()])
            position = match.end()
            if match["brace"]:
                end = _closing_brace(text, position)
                braced = BRACED.fullmatch(text, position, end) if end >= 0 else None
                if not braced or depth > DEPTH_MAX:
                    forms = "${NAME} or ${NAME:-DEFAULT}, or $$ for a dollar sign"
                    raise refusal(whole, f"cannot expand {whole[:200]!r}: write {forms}")
                parts.append(self._substitute(braced, whole, depth + 1))
                position = end + 1
            else:
                parts.append(self._look_up(match["bare"], whole) if match["bare"] else "$")
        if sum(map(len, parts)) > FILE_MAX:
            raise refusal(whole, f"with its variables, this value is over {FILE_MAX >> 20} MiB")
        return "".join(parts) + text[position:]

    def _look_up(self, name: str, whole: str) -> str:
        if name not in self.values:
            self.unset.setdefault(name, where_is(whole))
        return self.values.get(name, "")

    def _substitute(self, braced: re.Match[str], whole: str, depth: int) -> str:
        name, colon, operator, word = braced.groups()
        if not operator:
            return self._look_up(name, whole)
        is_given = bool(self.values.get(name)) if colon else name in self.values
        if operator == "+":
            return self._expand(word, whole, depth) if is_given else ""
        if is_given:
            return self.values[name]
        if operator == "?":
            reason = self._expand(word, whole, depth) or "give it a value"
            raise refusal(whole, f"the variable {name} is not set: {reason}")
        return self._expand(word, whole, depth)

    def read_file(self, path: Path, named_by: object = None, raw: bool = False) -> dict[str, str]:
        """Values may use these variables and the file's earlier ones, except in single quotes."""
        try:
            content = read_bytes(path, named_by).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise refusal(named_by, f"{path} is not UTF-8: save it in that encoding") from None
        if "\0" in content:
            raise refusal(named_by, f"{path} is not UTF-8: save it in that encoding")
        if raw:
            lines = (line.lstrip().partition("=") for line in content.splitlines())
            return {name: value for name, equals, value in lines if equals and name[:1] != "#"}
        found: dict[str, str] = {}
        known = dict(self.values)
        for binding in parse_stream(io.StringIO(content, newline=None)):
            original, name = binding.original.string, binding.key
            blank_lines = original[: len(original) - len(original.lstrip())].count("\n")
            where = f"{path}:{binding.original.line + blank_lines}"
            if binding.error:
                raise refusal(located("", where), "expected NAME=VALUE")
            if name and binding.value is not None and (quote := OPENING_QUOTE.match(original)):
                value = binding.value.replace("\\$", "$$") if quote[1] == '"' else binding.value
                if quote[1] != "'":
                    value = Variables(known, self.unset).interpolate(located(value, where))
                found[name] = value
                known[name] = self.values.get(name, value)
            elif name and name in self.values:
                found[name] = self.values[name]
        return found
