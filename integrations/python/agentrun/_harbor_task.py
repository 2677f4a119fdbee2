"""The services of a Harbor task, from its environment folder."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harbor.environments.definition import (
    COMPOSE_FILE_NAME,
    DOCKERFILE_NAME,
    environment_content_hash,
    should_use_prebuilt_docker_image,
)
from harbor.models.task.config import EnvironmentConfig, StepConfig, TaskOS
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition
from harbor.utils.env import resolve_env_vars

from . import _compose
from ._images import Build, Image
from ._results import Error, Facts
from ._service import Service

MAIN = "main"
IDLE = ["sh", "-c", "sleep infinity"]  # what Harbor gives a container in place of its Cmd


def _harbor_variables(folder: Path, config: EnvironmentConfig, content_hash: str) -> dict[str, str]:
    """Those that Harbor's Docker environment gives a Compose file."""
    given = {
        "CONTEXT_DIR": folder,
        "MAIN_IMAGE_NAME": f"build-{content_hash[:12]}",
        "PREBUILT_IMAGE_NAME": config.docker_image,
        "CPUS": config.cpus,
        "MEMORY": config.memory_mb and f"{config.memory_mb}M",
    }
    return {name: str(value) for name, value in given.items() if value}


def read_services(
    folder: Path,
    config: EnvironmentConfig,
    content_hash: str,
    variables: Mapping[str, str],
    overlays: Sequence[Path] = (),
    image: str | None = None,
    force_build: bool = False,
) -> list[Service]:
    """`main` comes first. As in Harbor, the task's Compose file applies on top of a plain one."""
    folder = folder.resolve()
    files = [*filter(Path.exists, [folder / COMPOSE_FILE_NAME]), *overlays]
    plain: Facts = {"command": IDLE}
    reference = config.docker_image
    if should_use_prebuilt_docker_image(folder, docker_image=reference, force_build=force_build):
        plain["image"] = "${PREBUILT_IMAGE_NAME}"
    elif (folder / DOCKERFILE_NAME).exists():
        plain["build"] = "."
    variables = {**os.environ, **variables, **_harbor_variables(folder, config, content_hash)}
    project = _compose.load([{"services": {MAIN: plain}}, *files], folder, variables)
    services = sorted(_compose.services_of(project), key=lambda service: service.name != MAIN)
    main = services[0]
    if image:
        main.image = Image(image)
    if main.name != MAIN or main.image is None:
        fix = f"add a {DOCKERFILE_NAME}, or set docker_image in task.toml"
        raise Error(f"{folder}: the service {MAIN} has no image: {fix}")
    build = main.image.build
    if build and build == Build(folder, folder / DOCKERFILE_NAME):
        main.image = Image(build=dataclasses.replace(build, name=f"build-{content_hash[:12]}"))
    for service in services:
        if service.allow:
            raise Error(
                f"{folder}: `x-agentrun.allow` is for Inspect: use allowed_hosts in task.toml"
            )
    return services


def all_services(task_folder: Path) -> Iterator[Service]:
    """Those of the agent's environment, and of each verifier that has one of its own."""
    task = Task(task_folder)
    environments = [(task.paths.environment_dir, task.config.environment)]
    steps: Sequence[StepConfig | None] = task.config.steps or []
    for step in steps or [None]:
        if verifier := resolve_verifier_environment_definition(task.config, task.paths, step):
            environments.append((verifier.directory, verifier.config))
    for folder, config in environments:
        if config.os != TaskOS.LINUX or config.tpu:
            raise Error("it needs Windows or a TPU")
        content_hash = environment_content_hash(folder, docker_image=config.docker_image)
        yield from read_services(folder, config, content_hash, resolve_env_vars(config.env))
