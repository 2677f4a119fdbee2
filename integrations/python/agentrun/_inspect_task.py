"""The services of an Inspect task, from its sandbox's configuration. This imports no Inspect."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from . import _compose
from ._harness import PUBLIC
from ._images import Image
from ._operator import Operator, resolve
from ._results import Facts
from ._service import Service

COMPOSE_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"]

# What Inspect's Docker provider gives a task with no Compose file.
DEFAULT_IMAGE = "python:3.12-bookworm"
PLAIN_SERVICE = {"command": "tail -f /dev/null", "network_mode": "none"}


def default_services() -> list[Service]:
    return [Service("default", Image(DEFAULT_IMAGE), is_isolated=True)]


def is_compose_file(path: Path) -> bool:
    return path.suffix in (".yaml", ".yml")


def read_services(
    source: Path | Facts, folder: Path, variables: Mapping[str, str]
) -> list[Service]:
    """From a Compose file, a Dockerfile or a document. The default service comes first."""
    if isinstance(source, Path) and not is_compose_file(source):
        build = {"dockerfile": source.name.replace("$", "$$")}
        source = {"services": {"default": {"build": build, **PLAIN_SERVICE}}}
    services = _compose.services_of(_compose.load([source], folder, variables))
    if (policy := folder / _compose.POLICY_FILE).is_file():
        services[0].policies.insert(0, policy)
    return services


async def _keep_own_rules(service: Service, operator: Operator) -> None:
    """The operator's policies may take from what an isolated service reaches, but add nothing."""
    own = await resolve(service.policies)
    both = await resolve([*service.policies, *operator.policies])
    for key in "allow", "map", "private":
        kept = [rule for rule in own["network"][key] if rule in both["network"][key]]
        given = service.settings.get(f"network.{key}", [])
        assert isinstance(given, list)
        service.settings[f"network.{key}"] = ["", *kept, *given]
    if not own.get("service"):
        service.settings["network.services"] = ""


async def add_network(service: Service, operator: Operator) -> None:
    """A service that has no rules of its own gets what Docker would give it."""
    allow = service.allow or []
    if service.is_routed and service.allow is None and not service.policies:
        allow = [PUBLIC] if operator.public == [PUBLIC] else []
        if allow:
            service.warnings.append(
                "it can reach the whole internet, as under Docker. Narrow that with "
                "`x-agentrun: {allow: [HOST]}`, `network_mode: none` or AGENTRUN_POLICY"
            )
    if allow and not operator.clears_allow:
        service.settings["network.allow"] = [*allow]
    service.settings |= service.name_rules(allow, operator.policies)
    if service.is_isolated and operator.policies:
        await _keep_own_rules(service, operator)
