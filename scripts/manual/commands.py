"""The commands' tables, as the programs print them for --describe."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[2]
# Each is called directly, since an emulated agentrun could not execute the others.
PROGRAMS = ("bin/agentrun", "libexec/agentrun/agentrun-tools", "libexec/agentrun/agentrun-keys")


@dataclass
class Option:
    name: str
    letter: str
    argument: str
    help: str
    only: str  # the subcommands that take it; empty for all

    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


class Command:
    def __init__(self, row: dict[str, Any]) -> None:
        self.name: str = row["name"]
        self.summary: str = row.get("summary", row["description"])
        self.forms: list[str] = row["usage"].split("\n")
        self.description: str = row["description"]
        self.notes: str = row["notes"]
        self.options = [Option(**option) for option in row["options"]]
        self.subcommands = [Command(sub) for sub in row["subcommands"]]

    def operands(self) -> list[tuple[int, str]]:
        """Return the position and placeholder of each, for every form."""
        bare = (re.sub(r" -\w \S+", "", form) for form in self.forms)
        return [at for form in bare for at in enumerate(re.findall(r"[A-Z][A-Z:|.]*", form), 1)]


def read_commands(emulator: str, build: str) -> list[Command]:
    rows: dict[str, dict[str, Any]] = {}
    for program in PROGRAMS:
        printed = subprocess.check_output([*emulator.split(), f"{build}/{program}", "--describe"])
        for row in map(json.loads, printed.splitlines()):
            rows.setdefault(row["name"], {}).update(row)
    return [Command(row) for row in rows.values()]
