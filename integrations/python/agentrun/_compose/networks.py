"""Whom a service can reach, and by which names."""

from __future__ import annotations

import ipaddress
import re

from .._results import Facts
from .._service import Service
from . import values
from .project import Project
from .source import key_of, refusal

HOST_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")


def _host_name(name: object, what: str) -> str:
    if not HOST_NAME.fullmatch(word := values.text(name, what)):
        raise refusal(name, f"{name!r} is not a host name")
    return word


def _networks(spec: Facts) -> Facts:
    """Those that a service is on, each with its options."""
    mode = spec.get("network_mode")
    if mode and mode not in ("none", "bridge"):
        fix = "use `allow` or `map` in its policy"
        raise refusal(mode, f"`network_mode: {mode}` is not supported: {fix}")
    if mode and spec.get("networks"):
        raise refusal(mode, "`network_mode` and `networks` exclude each other: remove one")
    return {} if mode else spec.get("networks") or {"default": {}}


def _names(name: str, spec: Facts, options: Facts) -> list[str]:
    """What a service is called on one network."""
    names = [name, *values.texts(options.get("aliases"), "aliases")]
    names += filter(None, [spec.get("container_name"), spec.get("hostname")])
    names += filter(None, [options.get("ipv4_address")])
    return [_host_name(host, "a host name") for host in names if host != "localhost"]


def _add_extra_hosts(service: Service, spec: Facts) -> None:
    """An address only goes into /etc/hosts: a `map` would let a task open the host's ports."""
    for host, addresses in spec.get("extra_hosts", {}).items():
        _host_name(host, "extra_hosts")
        for address in addresses:
            if address == "host-gateway":
                service.host_aliases.append(host)
                service.warnings.append(f"{host} leads to the host only by a `map` in its policy")
                continue
            try:
                service.hosts.append((str(ipaddress.IPv4Address(address)), host))
            except ValueError:
                service.hosts.append((_ipv6(address), host))


def _ipv6(address: str) -> str:
    try:
        return str(ipaddress.IPv6Address(address.strip("[]").replace("%", "/")))
    except ValueError:
        raise refusal(address, f"{address!r} is not an IP address") from None


def add_network(service: Service, project: Project) -> None:
    spec = project.services[service.name]
    mine = _networks(spec)
    for network in mine:
        if network != "default" and network not in project.networks:
            service.warnings.append(f"the network {network} is not declared, so it is not internal")
    peers: dict[str, str] = {}
    for peer, other in project.services.items():
        for network, options in _networks(other).items():
            if network in mine:
                peers |= dict.fromkeys(_names(peer, other, options), peer)
    for link in spec.get("links", []):
        peer, _, alias = link.partition(":")
        if alias and peer in peers:
            peers[_host_name(alias, key_of(spec, "links"))] = peer
    if len(project.services) > 1:
        service.peers = peers
    internal = [values.flag(project.networks.get(name, {}).get("internal")) for name in mine]
    service.is_routed = not all(internal) or spec.get("network_mode") == "bridge"
    service.is_isolated = not service.is_routed
    _add_extra_hosts(service, spec)
