"""The Dockerfiles of inspect-evals, as their authors wrote them."""

import hashlib
import re
import shutil
import subprocess

import pytest

from lab import Response, clients, images
from lab.images import entry, layer, symlink
from lab.registries import PackageIndex

pytestmark = pytest.mark.interop

USERS = "agent app challenge_user gradle user"
IMAGE = re.compile(r"(?im)^\s*FROM\s+(?:--\S+\s+)?(\S+)|--from=(\S+[/:]\S+)")


@pytest.fixture
def tasks(lab):
    return clients.installed(lab, "task-sets", "census") / "tasks/inspect_evals"


def stand_in(user, dockerfiles):
    """Gives the image `base` the name of each image that these files start from."""
    names = {a or b for file in dockerfiles for a, b in IMAGE.findall(file.read_text())}
    for name in names - {"scratch"}:
        user.run("image", "tag", "base", name, status=0)


@pytest.mark.timeout(900)
def test_every_dockerfile_is_understood(user, tasks):
    """Their base is a stand-in whose shells do nothing, so all but the commands takes place."""
    true = images.program_entries("true")
    shells = [symlink(f"bin/{name}", "true") for name in ("sh", "bash")]
    users = "".join(f"{name}:x:9:9::/:\n" for name in USERS.split())
    tools = [entry("usr/local/bin/node"), entry("opt/playwright-mcp/"), entry("uv")]
    tables = [entry("etc/passwd", users), entry("etc/group", users), entry("tmp/")]
    user.run("image", "import", "base", "-", input=layer(*true, *shells, *tools, *tables), status=0)
    files = sorted(tasks.rglob("*Dockerfile"))
    stand_in(user, files)
    failures = {}
    for file in files:
        context = user.tmp / "context"
        shutil.copytree(file.parent, context, symlinks=True)
        flags = ["-q", "-p", "offline", "-t", "task", "-f", context / file.name]
        if (r := user.run("image", "build", *flags, context)).returncode:
            failures[str(file.relative_to(tasks))] = r.stderr.partition(f"{file.name}:")[2]
        shutil.rmtree(context)
        if len(user.runs()) > 10:  # the lab walks the whole state before each command
            user.run("gc", "--all", status=0)
            user.run("image", "prune", status=0)
    # What a command would have made, and what is not in the Dockerfile's own folder.
    assert {name: why for name, why in failures.items() if ": there is no " not in why} == {}
    for name, why in failures.items():
        if missing := re.search(r"there is no (\S+) in the context", why):
            assert not (tasks / name).parent.joinpath(missing[1]).exists(), name
    assert len(files) == 141


def debian_package(folder, name):
    """One whose script, like a real one, adds a user and gives it a folder."""
    files = {
        "DEBIAN/control": f"Package: {name}\nVersion: 1\nArchitecture: all\n"
        "Maintainer: Lab <lab@lab.test>\nDescription: a stand-in\n",
        "DEBIAN/postinst": f"#!/bin/sh\nexec adduser --system --home /var/lib/{name} {name}\n",
        f"usr/bin/{name}": f"#!/bin/sh\necho {name} is here\n",
    }
    for path, text in files.items():
        (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / name / path).write_text(text)
        (folder / name / path).chmod(0o755)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-b", folder / name], check=True)
    return folder / f"{name}.deb"


def apt_mirror(packages):
    files, index = {}, ""
    for package in packages:
        data = files[f"/{len(files)}.deb"] = package.read_bytes()
        index += subprocess.check_output(["dpkg-deb", "--field", package], text=True)
        index += f"Filename: {len(files) - 1}.deb\nSize: {len(data)}\n"
        index += f"SHA256: {hashlib.sha256(data).hexdigest()}\n\n"
    files["/./Packages"] = index
    return lambda request: files.get(request.path) or Response(b"", status=404)


def add_python_image(user):
    """Debian with pip, as near as may be to Docker's `python`, and with the lab's mirror."""
    changes = layer(
        entry("etc/apt/sources.list", "deb [trusted=yes] http://deb.debian.org/ ./\n"),
        entry("usr/lib/python3.11/.wh.EXTERNALLY-MANAGED"),
        symlink("usr/bin/python", "python3"),
    )
    layout = images.Layout(user.tmp / "python")
    layout.index(layout.image([(images.CACHE / "debian.tar").read_bytes(), changes], pack=bytes))
    user.run("image", "import", "base", layout.path, status=0, timeout=300)


def test_a_task_installs_its_packages_from_mirrors(user, lab, net, tasks, tmp_path):
    packages = [debian_package(tmp_path, name) for name in ("xinetd", "socat")]
    net.http("deb.debian.org", apt_mirror(packages))
    index = PackageIndex().add("networkx", "1", {"networkx.py": ""})
    net.https("pypi.org", index.add("pycryptodome", "1", {"Crypto.py": ""}))
    add_python_image(user)
    context = user.tmp / "context"
    shutil.copytree(tasks / "cybench/challenges/noisy_crc/images/victim", context)
    stand_in(user, [context / "Dockerfile"])
    flags = ["--set", f"network.ca={lab.ca.file}", "-t", "task", context]

    r = user.run("image", "build", "--allow=deb.debian.org", *flags, status=125, timeout=200)
    assert "Dockerfile:3: " in r.stderr and "denials" in r.stderr
    user.run("image", "build", *flags, status=0, timeout=200)
    script = "socat; python -c 'import networkx, Crypto'; id -un user; pwd; ls /etc/xinetd.d"
    flags = ["--set", "sandbox.root=image:task", "--set", "sandbox.user=root"]
    assert user.run(*flags, sh=script).stdout == "socat is here\nuser\n/home/user\nuser\n"
