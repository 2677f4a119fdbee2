"""AGENTRUN_POLICY: the operator's policies, which apply after a task's own in every sandbox."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from ._harness import BASE_POLICY, PUBLIC, Settings, call
from ._options import StrPath, flags_of
from ._results import Error, Facts

PUBLIC_POLICY = Path(__file__).with_name("public.ini")
# A harness may change its directory later, and a relative path is meant from this one.
FIRST_DIRECTORY = Path.cwd()


async def resolve(policies: list[StrPath]) -> Facts:
    """What these policies come to, as `policy show --json` gives it."""
    flags = flags_of({"policy": policies})
    resolved: Facts = json.loads(await call("policy", "show", "--json", *flags, str(BASE_POLICY)))
    return resolved


def _asks_to_record() -> bool:
    word = os.environ.get("AGENTRUN_RECORD", "").strip().lower()
    if word not in ("", "0", "no", "false", "1", "yes", "true"):
        raise Error(f"AGENTRUN_RECORD is {word!r}; set it to yes or no")
    return word in ("1", "yes", "true")


@dataclass
class Operator:
    policies: list[StrPath] = field(default_factory=list)
    public: list[str] = field(default_factory=lambda: [PUBLIC])
    """What a task gets that asks for the whole internet: the operator's `allow`, if it has one."""
    clears_allow: bool = False
    limits: frozenset[str] = frozenset()
    records: bool = field(default_factory=_asks_to_record)

    @classmethod
    async def from_environment(cls) -> Operator:
        names = filter(None, map(str.strip, os.environ.get("AGENTRUN_POLICY", "").split(":")))
        policies: list[StrPath] = [
            FIRST_DIRECTORY / os.path.expanduser(n) if "/" in n or n.endswith(".ini") else n
            for n in names
        ]
        if not policies:
            return cls()
        try:
            alone = await resolve(policies)
            over_public = await resolve([PUBLIC_POLICY, *policies])
        except Error as error:
            raise Error(f"AGENTRUN_POLICY: {error}") from None
        allow, clears = alone["network"]["allow"], PUBLIC not in over_public["network"]["allow"]
        limits = {f"limits.{key}" for key, value in alone["limits"].items() if value != "none"}
        return cls(policies, allow if allow or clears else [PUBLIC], clears, frozenset(limits))

    def overrule(self, settings: Settings) -> Settings:
        """Flags apply after every policy, so a task's limit is left out where these have one."""
        return {key: value for key, value in settings.items() if key not in self.limits}
