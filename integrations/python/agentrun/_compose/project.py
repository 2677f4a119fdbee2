"""Several files as one project: overrides, `include`, `extends` and profiles."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._results import Error, Facts
from . import canonical, values
from .canonical import absolute, merge
from .source import (
    DEPTH_MAX,
    Override,
    from_python,
    key_of,
    like,
    read_documents,
    refusal,
    where_is,
)
from .variables import Variables

SECTIONS = ("services", "networks", "volumes", "secrets", "configs")
FILES_MAX = 256
SERVICES_MAX = 256


@dataclass
class Project:
    """Each section maps names to options, and a service's keys are in their canonical form."""

    folder: Path
    services: Facts
    networks: Facts
    volumes: Facts
    secrets: Facts
    configs: Facts
    variables: Variables


def _section(document: Facts, name: str) -> Facts:
    section = document.get(name)
    if isinstance(section, dict):
        return section
    return values.mapping(section, key_of(document, name))


def _resolve_environment(spec: Facts, variables: Variables) -> None:
    """A name with no value takes the caller's, and `environment` wins over `env_file`."""
    given = {
        name: variables.values.get(name) if value is None else value
        for name, value in spec.get("environment", {}).items()
    }
    own = {name: value for name, value in given.items() if value is not None}
    env: dict[str, str] = {}
    for path, options in spec.pop("env_file", {}).items():
        if options.get("format", "raw") != "raw":
            raise refusal(options["format"], "the only `format` of an env_file is raw")
        if Path(path).exists():
            known = variables.beneath(env | own)
            env |= known.read_file(Path(path), path, raw="format" in options)
        elif values.flag(options.get("required"), True):
            raise refusal(
                path, f"the env_file {path} is missing: make it, or set `required: false`"
            )
    spec["environment"] = {name: env[name] for name in env if name not in given} | own


def _complete(spec: Facts, folder: Path, variables: Variables) -> None:
    """Fill in what depends on the project that the service came from."""
    _resolve_environment(spec, variables)
    if "build" in spec:
        build = spec["build"]
        build.setdefault("context", like(key_of(spec, "build"), str(folder)))
        args = values.assignments(build.get("args"), "build.args")
        args = {k: variables.values.get(k) if v is None else v for k, v in args.items()}
        build["args"] = {name: value for name, value in args.items() if value is not None}
    for link in spec.get("links", []):
        spec.setdefault("depends_on", {}).setdefault(like(link, link.partition(":")[0]), {})


class _Loader:
    def __init__(self) -> None:
        self.documents: dict[Path, list[Any]] = {}
        self.reads = 0

    def read(self, name: str | Path, variables: Variables) -> list[Facts]:
        path = Path(name)
        self.reads += 1
        if self.reads > FILES_MAX:
            raise refusal(name, f"the project includes or extends files over {FILES_MAX} times")
        if path not in self.documents:
            self.documents[path] = read_documents(path, name)
        documents = [document for document in self.documents[path] if document is not None]
        if not documents or not all(isinstance(document, dict) for document in documents):
            raise Error(f"{path}: a Compose file needs `services`, each with its keys")
        return [variables.interpolate(document) for document in documents]

    def service(
        self, name: str, specs: Facts, folder: Path, variables: Variables, trail: list[str]
    ) -> Facts:
        """It is still to be merged, unless it extends another."""
        spec = canonical.service(specs[name], name, folder)
        if (extends := spec.pop("extends", None)) is None:
            return spec
        if isinstance(extends, str):
            extends = {"service": extends}
        extends = values.mapping(extends, "extends")
        base = values.required(extends, "service", "extends")
        step = f"{folder} {where_is(base)} {name}"
        if step in trail or len(trail) > DEPTH_MAX:
            raise refusal(base, f"`extends` goes in a circle, or over {DEPTH_MAX} levels deep")
        if "file" in extends:
            path = absolute(values.text(extends["file"], "extends.file"), folder)
            specs, folder = _section(self.read(path, variables)[0], "services"), Path(path).parent
        if base not in specs:
            raise refusal(base, f"{name} extends {base}, which is not a service")
        inherited = self.service(key_of(specs, base), specs, folder, variables, [*trail, step])
        merged: Facts = merge(merge(None, inherited), spec)
        return _restore_overrides(merged)

    def sections(self, document: Facts, folder: Path, variables: Variables) -> Facts:
        for key in document:
            if key == "x-agentrun":
                raise refusal(key, "`x-agentrun` is not supported at the top: move it to a service")
            if key not in (*SECTIONS, "include", "name", "version") and not key.startswith("x-"):
                raise refusal(key, f"`{key}` is not supported at the top: remove or indent it")
        specs = _section(document, "services")
        if len(specs) > SERVICES_MAX:
            raise refusal(specs, f"a project may have {SERVICES_MAX} services")
        model: Facts = {"services": {}}
        for name, spec in specs.items():
            is_reset = spec == Override(None)
            model["services"][name] = (
                spec if is_reset else self.service(name, specs, folder, variables, [])
            )
        for section in SECTIONS[1:]:
            model[section] = {}
            for name, given in _section(document, section).items():
                options = model[section][name] = values.mapping(merge(None, given), name)
                if "file" in options:
                    options["file"] = absolute(values.text(options["file"], "file"), folder)
        return model

    def include(self, item: Any, folder: Path, outer: Variables, trail: list[str]) -> Facts:
        """An included file is a project of its own, with its own folder and .env."""
        options = {"path": item} if isinstance(item, str) else values.mapping(item, "include")
        values.only(options, ("path", "project_directory", "env_file"), "include")
        names = values.texts(options.get("path"), "include.path")
        if not names or any(map(canonical.REMOTE.match, names)):
            raise refusal(item, "`include` needs the path of a file on this machine")
        paths = [absolute(name, folder) for name in names]
        if paths[0] in trail or len(trail) > DEPTH_MAX:
            raise refusal(paths[0], f"`include` goes in a circle: {', '.join([*trail, paths[0]])}")
        home = Path(paths[0]).parent
        if "project_directory" in options:
            home = Path(absolute(values.required(options, "project_directory", "include"), folder))
        env_files = [absolute(n, folder) for n in values.texts(options.get("env_file"), "env_file")]
        variables = _with_env_files(outer, home, env_files)
        documents = [document for path in paths for document in self.read(path, variables)]
        return self.model(documents, home, variables, [*trail, paths[0]])

    def model(
        self, documents: list[Facts], folder: Path, variables: Variables, trail: list[str]
    ) -> Facts:
        """A file's own keys apply on top of what it includes."""
        model: Facts = {section: {} for section in SECTIONS}
        for document in documents:
            for item in values.sequence(document.get("include"), "include"):
                for section, members in self.include(item, folder, variables, trail).items():
                    for name, member in members.items():
                        if model[section].get(name) == member:
                            continue
                        again = _restore_overrides(member) if section == "services" else member
                        model[section][name] = merge(model[section].get(name), again)
            model = merge(model, self.sections(document, folder, variables))
        for spec in model["services"].values():
            _complete(spec, folder, variables)
        return model


def _restore_overrides(spec: Facts) -> Facts:
    """Make a merged service fit to be merged onto another, where a command must still replace."""
    again = {k: Override(v) if k in ("command", "entrypoint") else v for k, v in spec.items()}
    if "test" in spec.get("healthcheck", {}):
        again["healthcheck"] = spec["healthcheck"] | {"test": Override(spec["healthcheck"]["test"])}
    if "volumes" in spec:
        again["volumes"] = {target: Override(volume) for target, volume in spec["volumes"].items()}
    return again


def _with_env_files(variables: Variables, folder: Path, files: Sequence[str]) -> Variables:
    found: dict[str, str] = {}
    for name in files or ([str(folder / ".env")] if (folder / ".env").is_file() else []):
        found |= variables.beneath(found).read_file(Path(name), name)
    return variables.beneath(found)


def _enabled(specs: Facts, variables: Variables) -> Facts:
    """The services of the active profiles, whose dependencies must be among them."""
    active = {word.strip() for word in variables.values.get("COMPOSE_PROFILES", "").split(",")}
    enabled = {
        name: spec
        for name, spec in specs.items()
        if not spec.get("profiles") or "*" in active or active.intersection(spec["profiles"])
    }
    for name, spec in enabled.items():
        for other, options in list(spec.get("depends_on", {}).items()):
            if other in enabled:
                continue
            if values.flag(options.get("required"), True):
                why = "in no active profile" if other in specs else "not a service"
                raise refusal(other, f"{name} depends on {other}, which is {why}")
            del spec["depends_on"][other]
    graph = {name: spec.get("depends_on", {}) for name, spec in enabled.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        raise refusal(circle, f"`depends_on` goes in a circle: {', '.join(circle)}") from None
    return enabled


def load(sources: Sequence[Path | Facts], folder: Path, environ: Mapping[str, str]) -> Project:
    """Each source is a file or a document, and applies on top of those before it."""
    loader, documents = _Loader(), []
    variables = _with_env_files(Variables(environ), folder, [])
    for source in sources:
        if isinstance(source, Path):
            documents += loader.read(source, variables)
        else:
            documents.append(variables.interpolate(from_python(source)))
    files = [str(source) for source in sources if isinstance(source, Path)]
    model = loader.model(documents, folder, variables, files[:1])
    model["services"] = _enabled(model["services"], variables)
    if not 0 < len(model["services"]) <= SERVICES_MAX:
        need = f"a Compose file needs `services`: 1 to {SERVICES_MAX} in the active profiles"
        raise Error(": ".join([*files[-1:], need]))
    return Project(folder=folder, variables=variables, **model)
