"""A project's services, as sandboxes. A key that cannot be honoured is an error or a warning."""

from __future__ import annotations

import difflib
import re
from pathlib import Path

from .._harness import user_of
from .._images import Build, Image
from .._results import Facts
from .._service import CONDITIONS, Health, Service
from . import networks, resources, values
from .canonical import REMOTE
from .project import Project
from .source import key_of, refusal, where_is

POLICY_FILE = "agentrun.ini"
SERVICE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")

HONOURED = """image build command entrypoint working_dir user environment env_file volumes networks
    network_mode depends_on healthcheck mem_limit pids_limit deploy profiles extra_hosts links
    container_name cpuset restart pull_policy secrets configs devices gpus""".split()
NEEDLESS = """init stop_grace_period stop_signal expose tty stdin_open platform labels annotations
    logging attach develop mem_reservation memswap_limit shm_size""".split()
IGNORED = "cpus cpu_shares ports ulimits tmpfs cap_add cap_drop security_opt runtime".split()
KNOWN = [*HONOURED, *NEEDLESS, *IGNORED, "hostname"]
BUILD_KEYS = """context dockerfile dockerfile_inline args target no_cache pull tags labels
    cache_from cache_to platforms shm_size""".split()
FIXES = {
    "privileged": "a sandbox has no privileges; such a task needs a virtual machine",
    "volumes_from": "give both services a named volume",
}


def _check_keys(name: str, spec: Facts) -> None:
    if not SERVICE_NAME.fullmatch(name):
        raise refusal(name, f"{name!r}: a service's name is up to 64 letters, digits and ._-")
    for key, value in spec.items():
        if key not in KNOWN and not key.startswith("x-") and values.is_set(value):
            near = [f"did you mean `{k}`?" for k in difflib.get_close_matches(key, KNOWN, 1, 0.8)]
            fix = FIXES.get(key) or next(iter(near), "remove it")
            raise refusal(key, f"service {name}: `{key}` is not supported: {fix}")


def _build(build: Facts) -> Build:
    values.only(build, BUILD_KEYS, "build")
    if REMOTE.match(build["context"]):
        raise refusal(build["context"], "a build's context must be a folder: clone it first")
    context = Path(build["context"]).resolve()
    dockerfile = context / values.text(build.get("dockerfile") or "Dockerfile", "build.dockerfile")
    inline = values.text(build.get("dockerfile_inline", ""), "build.dockerfile_inline")
    if not context.is_dir():
        raise refusal(build["context"], f"the build's context {context} is not a folder")
    if not inline and not dockerfile.is_file():
        raise refusal(build.get("dockerfile", build["context"]), f"{dockerfile} is missing")
    target = values.text(build.get("target", ""), "build.target")
    return Build(context, dockerfile, tuple(sorted(build["args"].items())), target, inline)


def _image(spec: Facts, project: Project) -> Image | None:
    """An image that another service builds under that name is not pulled."""
    if "build" in spec:
        return Image(build=_build(spec["build"]))
    if "image" not in spec:
        return None
    reference = values.text(spec["image"], "image")
    if not re.fullmatch(r"[A-Za-z0-9\[]\S*", reference):
        unset = [n for n, at in project.variables.unset.items() if at == where_is(reference)]
        why = f": {unset[0]} is not set" if unset else ""
        raise refusal(reference, f"{reference!r} is not the name of an image{why}")
    for other in project.services.values():
        if "build" in other and other.get("image") == reference:
            return Image(build=_build(other["build"]))
    is_local = values.flag(spec.get("x-local")) or spec.get("pull_policy") == "never"
    return Image(reference=reference, is_local=is_local)


def _health(check: Facts) -> Health:
    test = values.texts(check.get("test"), "healthcheck.test")
    if test[:1] == ["NONE"] or values.flag(check.get("disable")):
        return Health(["NONE"])
    if test and (test[0] not in ("CMD", "CMD-SHELL") or len(test) < 2):
        raise refusal(
            test, "`healthcheck.test` is text, or a list: CMD or CMD-SHELL, and a command"
        )
    return Health(
        test,
        values.seconds(check.get("interval", "0")),
        values.seconds(check.get("timeout", "0")),
        values.seconds(check.get("start_period", "0")),
        values.integer(check.get("retries", 0)),
    )


def _conditions(spec: Facts) -> dict[str, str]:
    conditions = {}
    for name, options in spec.get("depends_on", {}).items():
        condition = conditions[name] = options.get("condition", CONDITIONS[0])
        if condition not in CONDITIONS:
            raise refusal(condition, f"`condition` is one of {', '.join(CONDITIONS)}")
    return conditions


def _restarts(spec: Facts) -> int | None:
    policy = values.text(spec.get("restart") or "no", "restart")
    if not (match := re.fullmatch(r"no|false|always|unless-stopped|on-failure(:\d{1,9})?", policy)):
        raise refusal(policy, "`restart` is one of no, always, unless-stopped, on-failure[:COUNT]")
    return 0 if policy in ("no", "false") else int(match[1][1:]) if match[1] else None


def _service(name: str, project: Project) -> Service:
    spec = project.services[name]
    _check_keys(name, spec)
    values.text(spec.get("user", ""), "user")
    service = Service(
        name,
        image=_image(spec, project),
        user=user_of(spec),
        env=spec["environment"],
        entrypoint=spec.get("entrypoint"),
        command=spec.get("command"),
        restarts=_restarts(spec),
        health=_health(spec.get("healthcheck", {})),
        after=_conditions(spec),
        warnings=[f"`{key}` has no effect" for key in IGNORED if key in spec],
    )
    if "hostname" in spec:
        service.warnings.append("`hostname` only names it for other services")
    if folder := values.text(spec.get("working_dir", ""), key_of(spec, "working_dir")):
        service.settings["sandbox.cwd"] = folder
    if "x-agentrun" in spec:
        service.policies += spec["x-agentrun"]["policy"]
        service.allow = spec["x-agentrun"]["allow"]
    resources.add_volumes(service, project)
    resources.add_granted_files(service, project)
    resources.add_limits(service, spec)
    networks.add_network(service, project)
    return service


def services_of(project: Project) -> list[Service]:
    """The default one comes first."""
    specs = project.services
    names = sorted(
        specs, key=lambda n: (not values.flag(specs[n].get("x-default")), n != "default")
    )
    services = [_service(name, project) for name in names]
    for name, where in project.variables.unset.items():
        services[0].warnings.append(f"{name} is not set, and counts as empty. {where}".strip())
    return services
