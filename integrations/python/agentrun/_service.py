"""What a task asks of one sandbox, whichever harness or file it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ._harness import PUBLIC, Settings
from ._images import Image
from ._options import StrPath
from ._results import Facts

STARTED, HEALTHY, COMPLETED = CONDITIONS = (
    "service_started",
    "service_healthy",
    "service_completed_successfully",
)


class Health(NamedTuple):
    """A health check, with times in seconds. What is empty or 0 is left to the image."""

    test: Sequence[str] = ()
    interval: float = 0
    timeout: float = 0
    start_period: float = 0
    retries: int = 0

    def completed_by(self, image: Facts) -> Health:
        own = image.get("healthcheck") or {}
        return Health(
            self.test or own.get("Test") or ["NONE"],
            self.interval or own.get("Interval", 0) / 1e9 or 30,
            self.timeout or own.get("Timeout", 0) / 1e9 or 30,
            self.start_period or own.get("StartPeriod", 0) / 1e9,
            self.retries or own.get("Retries") or 3,
        )

    def command(self) -> list[str]:
        """Empty if there is no check."""
        kind, *words = self.test
        return {"CMD": words, "CMD-SHELL": ["/bin/sh", "-c", *words]}.get(kind, [])


class Volume(NamedTuple):
    """A folder that lasts as long as the group. Services that give one name share it."""

    name: str
    target: str
    read_only: bool
    is_seeded: bool  # it starts with what the image has at the target


@dataclass
class Service:
    name: str
    image: Image | None = None
    policies: list[StrPath] = field(default_factory=list)
    settings: Settings = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    user: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    restarts: int | None = 0  # after a failure; None for no limit
    health: Health = Health()
    after: dict[str, str] = field(default_factory=dict)  # other services, each with a condition

    volumes: list[Volume] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # read-only, by their path inside
    cpuset: str | None = None

    is_routed: bool = False  # Docker would give it the internet
    is_isolated: bool = False  # Docker would give it no more than the other services
    allow: list[str] | None = None  # from x-agentrun
    peers: dict[str, str] = field(default_factory=dict)  # host names, each with its service
    hosts: list[tuple[str, str]] = field(default_factory=list)  # addresses, each with a name
    host_aliases: list[str] = field(default_factory=list)  # names that Docker leads to the host

    def argv(self, image: Facts) -> list[str]:
        """An entrypoint of the service's own also sets the image's Cmd aside."""
        if self.entrypoint is not None:
            return [*self.entrypoint, *(self.command or [])]
        command = image.get("cmd", []) if self.command is None else self.command
        return [*image.get("entrypoint", []), *command]

    def name_rules(self, allow: list[str], later_policies: list[StrPath]) -> Settings:
        """A name that the task means for the host must not lead to its owner on the internet.

        A policy may `map` such a name, and `deny` would overrule that.
        """
        rules: Settings = {}
        if self.peers:
            rules["network.map"] = [f"{host}:* -> run:{peer}" for host, peer in self.peers.items()]
        if self.host_aliases and PUBLIC in allow and not self.policies and not later_policies:
            rules["network.deny"] = [*self.host_aliases]
        return rules
