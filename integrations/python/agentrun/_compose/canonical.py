"""One form for each key of a service that has several, with absolute paths.

Lists whose items have an identity become dicts, so that merging two files is merging dicts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._results import Facts
from . import values
from .source import Override, Text, like, refusal

REMOTE = re.compile(r"[a-z]+://|git@")


def absolute(path: str, folder: Path) -> Text:
    return like(path, os.path.normpath(folder / os.path.expanduser(path)))


def _build(value: Any, key: str, folder: Path) -> Facts:
    build: Facts = {"context": value} if isinstance(value, str) else values.mapping(value, key)
    if "context" in build and not REMOTE.match(values.text(build["context"], "build.context")):
        build["context"] = absolute(build["context"], folder)
    if "args" in build and not isinstance(build["args"], Override):
        build["args"] = values.assignments(build["args"], "build.args")
    return build


def _named(value: Any, key: str, _: Path) -> Facts:
    """A list of names, or a mapping from each to its options."""
    if isinstance(value, dict):
        return {name: values.mapping(options, name) for name, options in value.items()}
    return {name: {} for name in values.texts(value, key)}


def _env_files(value: Any, key: str, folder: Path) -> Facts:
    files: Facts = {}
    for item in values.sequence(value, key):
        options = {"path": item} if isinstance(item, str) else values.mapping(item, key)
        values.only(options, ("path", "required", "format"), key)
        files[absolute(values.required(options, "path", key), folder)] = Override(options)
    return files


def _extra_hosts(value: Any, key: str, _: Path) -> Facts:
    if isinstance(value, dict):
        return {host: values.texts(addresses, host) for host, addresses in value.items()}
    hosts: Facts = {}
    for item in values.texts(value, key):
        host, separator, address = item.partition("=" if "=" in item else ":")
        if not separator:
            raise refusal(item, f"{item!r} is not NAME=ADDRESS")
        hosts.setdefault(like(item, host), []).append(like(item, address))
    return hosts


def _short_volume(item: str) -> Facts:
    parts = item.split(":")
    if len(parts) > 3 or not all(parts):
        raise refusal(item, f"the volume {item!r} is not [SOURCE:]TARGET[:MODE]")
    if len(parts) == 1:
        return {"type": "volume", "target": item}
    modes = parts[2].split(",") if len(parts) == 3 else []
    if unknown := set(modes) - {
        "ro",
        "rw",
        "nocopy",
        "z",
        "Z",
        "cached",
        "delegated",
        "consistent",
    }:
        raise refusal(item, f"the volume {item!r} has a mode that is not supported: {min(unknown)}")
    return {
        "type": "bind" if item.startswith(("/", ".", "~")) else "volume",
        "source": like(item, parts[0]),
        "target": like(item, parts[1]),
        "read_only": str("ro" in modes),
        "volume": {"nocopy": str("nocopy" in modes)},
        "bind": {"create_host_path": "true"},
    }


def _volumes(value: Any, key: str, folder: Path) -> Facts:
    volumes: Facts = {}
    for item in values.sequence(value, key):
        volume = _short_volume(item) if isinstance(item, str) else values.mapping(item, key)
        target = values.required(volume, "target", key)
        if not target.startswith("/"):
            raise refusal(target, f"a volume's target must be an absolute path, not {target!r}")
        if values.required(volume, "type", key) == "bind":
            volume["source"] = absolute(values.required(volume, "source", key), folder)
        volumes[like(target, os.path.normpath(target))] = Override(volume)
    return volumes


def _granted_files(value: Any, key: str, _: Path) -> Facts:
    files: Facts = {}
    for item in values.sequence(value, key):
        options = {"source": item} if isinstance(item, str) else values.mapping(item, key)
        source = values.required(options, "source", key)
        target = values.text(options.get("target", source), f"{key}.target")
        files[os.path.join("/run/secrets" if key == "secrets" else "/", target)] = source
    return files


def _healthcheck(value: Any, key: str, _: Path) -> Facts:
    check = values.mapping(value, key)
    if isinstance(test := check.get("test"), str):
        check["test"] = [like(test, "CMD-SHELL"), test]
    if isinstance(check.get("test"), list):
        check["test"] = Override(check["test"])
    return check


def _extension(value: Any, key: str, folder: Path) -> Facts:
    extension = values.mapping(value, key)
    for name in extension:
        if name not in ("policy", "allow"):
            raise refusal(name, f"`x-agentrun` takes `policy` and `allow`, not `{name}`")
    policies = values.texts(extension.get("policy"), "policy")
    return {
        "policy": [absolute(p, folder) if "/" in p or p.endswith(".ini") else p for p in policies],
        "allow": values.texts(extension.get("allow"), "allow"),
    }


FORMS: dict[str, Callable[[Any, str, Path], Any]] = {
    "build": _build,
    "command": lambda value, key, _: Override(values.words(value, key)),
    "configs": _granted_files,
    "depends_on": _named,
    "entrypoint": lambda value, key, _: Override(values.words(value, key)),
    "env_file": _env_files,
    "environment": lambda value, key, _: values.assignments(value, key),
    "extra_hosts": _extra_hosts,
    "healthcheck": _healthcheck,
    "links": lambda value, key, _: values.texts(value, key),
    "networks": _named,
    "profiles": lambda value, key, _: values.texts(value, key),
    "secrets": _granted_files,
    "volumes": _volumes,
    "x-agentrun": _extension,
}


def service(spec: Any, name: str, folder: Path) -> Facts:
    if not isinstance(spec, dict):
        raise refusal(name, f"the service {name} needs its keys, such as `image`")
    result: Facts = {}
    for key, value in spec.items():
        inner = value.value if isinstance(value, Override) else value
        if inner is None and key in ("image", "build") and inner is value:
            if not any(spec.get(other) for other in ("image", "build", "extends")):
                raise refusal(key, f"`{key}` has no value")
        elif key in FORMS and (inner is not None or key == "x-agentrun" and inner is value):
            form = FORMS[key](inner, key, folder)
            result[key] = form if inner is value else Override(form)
        elif value is not None:
            result[key] = value
    return result


def merge(earlier: Any, later: Any) -> Any:
    """Mappings merge, lists add up, and anything else replaces. No Override is left."""
    if isinstance(later, Override):
        return merge(None, later.value)
    if isinstance(later, dict):
        merged = dict(earlier) if isinstance(earlier, dict) else {}
        for key, value in later.items():
            if value == Override(None):
                merged.pop(key, None)
            else:
                merged[key] = merge(merged.get(key), value)
        return merged
    if isinstance(later, list):
        kept = earlier if isinstance(earlier, list) else []
        return [*kept, *(merge(None, item) for item in later)]
    return later
