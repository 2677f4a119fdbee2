"""What a service gets of the machine: mounts, files, memory, processors and devices."""

from __future__ import annotations

import re
from pathlib import Path

from .._harness import GPU_KIND, add_mount, gpu_names
from .._results import Facts
from .._service import Service, Volume
from . import values
from .project import Project
from .source import like, refusal

GPUS_MAX = 256
CDI_NAME = re.compile(r"[\w.-]+/[\w.-]+=[\w.:-]+")
CPU_LIST = re.compile(r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*")


def _add_bind(service: Service, volume: Facts, target: str, project: Project) -> None:
    source, read_only = Path(volume["source"]), values.flag(volume.get("read_only"))
    if source.name == "docker.sock":
        raise refusal(target, "a sandbox cannot be given Docker's socket, which controls the host")
    is_outside = not source.resolve().is_relative_to(project.folder.resolve())
    if is_outside and not read_only:
        service.warnings.append(f"it can write to {source}, outside the task's folder")
    may_create = values.flag(values.mapping(volume.get("bind"), "bind").get("create_host_path"))
    create = may_create and not (is_outside or read_only or source.is_file())
    if not create and not source.exists():
        raise refusal(target, f"the volume's source {source} is missing")
    add_mount(service.settings, source, target, read_only, create)


def _add_volume(service: Service, volume: Facts, target: str, project: Project) -> None:
    options = values.mapping(volume.get("volume"), "volume")
    values.only(options, ("nocopy", "labels"), "volume")
    if name := values.text(volume.get("source", ""), "source"):
        if name not in project.volumes:
            fix = "add it to `volumes` at the top, or write ./FOLDER:PATH"
            raise refusal(name, f"the volume {name} is not a host path, nor declared: {fix}")
        declared = project.volumes[name]
        values.only(declared, ("name", "labels", "driver"), f"volumes.{name}")
        if declared.get("driver", "local") != "local":
            raise refusal(declared["driver"], "the only volume `driver` is local")
    seeded = volume["type"] == "volume" and not values.flag(options.get("nocopy"))
    read_only = values.flag(volume.get("read_only"))
    service.volumes.append(Volume(name or f"{service.name}:{target}", target, read_only, seeded))


def add_volumes(service: Service, project: Project) -> None:
    for target, volume in project.services[service.name].get("volumes", {}).items():
        if volume["type"] == "bind":
            _add_bind(service, volume, target, project)
        elif volume["type"] in ("volume", "tmpfs"):
            _add_volume(service, volume, target, project)
        else:
            raise refusal(volume["type"], f"a volume of type {volume['type']} is not supported")


def add_granted_files(service: Service, project: Project) -> None:
    for section, declared in ("secrets", project.secrets), ("configs", project.configs):
        for target, name in project.services[service.name].get(section, {}).items():
            if name not in declared:
                raise refusal(name, f"{name} is not in `{section}` at the top")
            options = declared[name]
            values.only(options, ("file", "content", "environment", "name", "labels"), section)
            if "file" in options:
                if not Path(options["file"]).exists():
                    raise refusal(options["file"], f"{options['file']} is missing")
                add_mount(service.settings, Path(options["file"]), target, read_only=True)
            elif "content" in options:
                service.files[target] = values.text(options["content"], "content")
            else:
                variable = values.required(options, "environment", f"{section}.{name}")
                if variable not in project.variables.values:
                    raise refusal(variable, f"the variable {variable} is not set")
                service.files[target] = project.variables.values[variable]


def _requested_devices(request: Facts, what: str) -> list[str]:
    """The CDI names for one of Docker's device requests."""
    ids, count = values.texts(request.get("device_ids"), "device_ids"), request.get("count", "all")
    driver = request.get("driver", "nvidia")
    if driver == "cdi":
        return ids
    if driver != "nvidia":
        raise refusal(driver, f"the `driver` of `{what}` is nvidia, or cdi with `device_ids`")
    if not ids and count not in ("all", "-1"):
        if not 0 <= values.integer(count) <= GPUS_MAX:
            raise refusal(count, f"`count` is all, or a number up to {GPUS_MAX}")
        return gpu_names(int(count))
    return [like(name, f"{GPU_KIND}={name}") for name in ids or ["all"]]


def _add_devices(service: Service, spec: Facts, reservations: Facts) -> None:
    names = values.texts(spec.get("devices"), "devices")
    gpus = [{}] if spec.get("gpus") == "all" else spec.get("gpus")
    for what, requests in ("gpus", gpus), ("devices", reservations.get("devices")):
        for request in values.sequence(requests, what):
            names += _requested_devices(values.mapping(request, what), what)
    for name in names:
        if not CDI_NAME.fullmatch(name):
            raise refusal(
                name, f"a device is given by its CDI name, such as {GPU_KIND}=0: {name!r}"
            )
    if names:
        service.settings["sandbox.devices"] = [*dict.fromkeys(names)]


def add_limits(service: Service, spec: Facts) -> None:
    deploy = values.mapping(spec.get("deploy"), "deploy")
    resources = values.mapping(deploy.get("resources"), "deploy.resources")
    limits = values.mapping(resources.get("limits"), "deploy.resources.limits")
    if memory := values.size(spec.get("mem_limit") or limits.get("memory") or 0):
        service.settings["limits.memory"] = memory
    if (processes := values.integer(spec.get("pids_limit") or limits.get("pids") or 0)) > 0:
        service.settings["limits.processes"] = processes
    if "cpus" in limits:
        service.warnings.append("`cpus` has no effect")
    if values.integer(deploy.get("replicas", 1)) != 1:
        service.warnings.append("`replicas` has no effect: a service is one sandbox")
    if cpus := values.text(spec.get("cpuset", ""), "cpuset"):
        if not CPU_LIST.fullmatch(cpus):
            raise refusal(cpus, f"{cpus!r} is not a list of processors, such as 0-3,8")
        service.cpuset = cpus
    _add_devices(service, spec, values.mapping(resources.get("reservations"), "reservations"))
