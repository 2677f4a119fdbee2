"""Prints how agentrun and `docker-compose config` read each Compose file, in one form.

Usage: compose_reading.py DOCKER-COMPOSE FILE...   It runs in a harness's Python.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from agentrun import Error, _compose
from agentrun._compose import values

PLAIN = "image command entrypoint working_dir user network_mode container_name hostname".split()
PLAIN += "cpuset restart profiles links runtime cap_add".split()


def common(spec, networks):
    """The keys whose shape is the same on both sides."""
    check = spec.get("healthcheck", {})
    limits = spec.get("deploy", {}).get("resources", {}).get("limits", {})
    joined = {} if spec.get("network_mode") else spec.get("networks") or {"default": {}}
    build = spec.get("build")
    return {key: spec.get(key) for key in PLAIN} | {
        "environment": {k: v for k, v in spec.get("environment", {}).items() if v is not None},
        "build": build
        and [
            build["context"],
            build.get("dockerfile", "Dockerfile"),
            {k: v for k, v in build.get("args", {}).items() if v is not None},
            build.get("target"),
        ],
        "depends_on": {
            name: options.get("condition", "service_started")
            for name, options in spec.get("depends_on", {}).items()
        },
        "networks": {
            name: [options or {}, values.flag(networks.get(name, {}).get("internal"))]
            for name, options in joined.items()
        },
        "health": [check.get("test"), int(check.get("retries", 0))]
        + [values.seconds(check.get(key, "0")) for key in ("interval", "timeout", "start_period")],
        "memory": values.size(spec.get("mem_limit") or limits.get("memory") or 0),
        "privileged": values.flag(spec.get("privileged")),
    }


def mount(volume):
    return [volume["type"], volume.get("source"), values.flag(volume.get("read_only"))]


def ours(path):
    try:
        project = _compose.load([path], path.parent, os.environ)
    except Error as error:
        return str(error), str(error)
    reading = {}
    for name, spec in project.services.items():
        hosts = spec.get("extra_hosts", {})
        reading[name] = common(spec, project.networks) | {
            "volumes": {target: mount(v) for target, v in spec.get("volumes", {}).items()},
            "extra_hosts": sorted(f"{host}={a}" for host in hosts for a in hosts[host]),
        }
    try:
        _compose.services_of(project)
    except Error as error:
        return reading, str(error)
    return reading, None


def theirs(program, path, *flags):
    argv = [program, "-p", "census", "-f", path, "config", "--format=json", *flags]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode != 0 and "undefined network" in done.stderr and not flags:
        return theirs(program, path, "--no-consistency")  # a file that is there to be included
    if done.returncode != 0:
        return done.stderr
    project = json.loads(done.stdout.replace("$$", "$"))  # its output is escaped, to be read again
    return {
        name: common(spec, project.get("networks", {}))
        | {
            "volumes": {volume["target"]: mount(volume) for volume in spec.get("volumes", [])},
            "extra_hosts": sorted(spec.get("extra_hosts", [])),
        }
        for name, spec in project["services"].items()
    }


for file in sys.argv[2:]:
    reading, refusal = ours(Path(file))
    row = {"file": file, "ours": reading, "refusal": refusal, "theirs": theirs(sys.argv[1], file)}
    print(json.dumps(row))
