"""docker-py's own integration tests. DOCKER_PY_ARGS narrows them, as in `-k exec`."""

import collections
import fnmatch
import os
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from docker_clients import PATH
from lab import clients

FILES = [f"api_{name}_test.py" for name in ("container", "exec", "image", "network", "volume")]
FILES += [f"models_{name}_test.py" for name in ("containers", "images", "networks", "volumes")]
CAUSES = Path(__file__).with_name("docker_py_causes.txt")
REFUSED = "refused: "
SHARE_MIN = 0.8


def known_causes():
    """By a pattern of test names, why those fail."""
    causes, cause = {}, None
    for line in CAUSES.read_text().splitlines():
        if line.startswith(" "):
            causes |= dict.fromkeys(line.split(), cause)
        elif not line.startswith("#"):
            cause = line
    return causes


def outcomes(report):
    """By name, None for a test that passed and else its message. Skipped ones are left out."""
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname').rpartition('.')[2]}.{case.get('name')}"
        faults = [child.get("message") for child in case if child.tag in ("failure", "error")]
        if faults or case.find("skipped") is None:
            found[name] = found.get(name) or (" ".join(faults[0].split()) if faults else None)
    return found


@pytest.mark.timeout(1800)
def test_its_integration_tests(docker, user, lab, capsys):
    narrowed = shlex.split(os.environ.get("DOCKER_PY_ARGS", ""))
    docker.hub.add("hello-world", [docker.base], Env=[PATH], Cmd=["echo", "Hello from Docker!"])
    python = clients.installed(lab, "venv", "docker") / "bin/python"
    paths = [docker.top / "suite/tests/integration" / name for name in FILES]
    options = ["-q", "--tb=no", "--timeout=40", "-p", "no:cacheprovider", "--junitxml=report.xml"]
    done = docker(python, "-m", "pytest", *options, *narrowed, *paths, status=None, timeout=1700)
    assert done.returncode in (0, 1), done.stdout + done.stderr

    results, causes = outcomes(user.workspace / "report.xml"), known_causes()
    failed = collections.defaultdict(list)
    for name, message in results.items():
        if message:
            known = (why for pattern, why in causes.items() if fnmatch.fnmatch(name, f"*{pattern}"))
            cause = next(known, None)
            failed[cause].append(name if cause else f"{name}: {message[:330]}")
    refused = sum(len(names) for why, names in failed.items() if (why or "").startswith(REFUSED))
    passed, counted = list(results.values()).count(None), len(results) - refused
    with capsys.disabled():
        print(f"\ndocker-py: {passed} of {counted} pass, and {refused} more need what is refused")
        for cause, names in failed.items():
            print(f"{cause or 'unexplained'} ({len(names)})", *names, sep="\n    ")
    assert None not in failed
    assert narrowed or (counted > 200 and passed >= SHARE_MIN * counted)
