"""A real distribution as the root. `make check-slow` makes it, with scripts/debian-root."""

import hashlib
import os

import pytest

from lab import Response, images
from lab.images import entry, layer
from lab.registries import PackageIndex

pytestmark = pytest.mark.slow

CONTROL = """\
Package: lab-daemon
Version: {version}
Architecture: all
Maintainer: Lab <lab@mirror.test>
Depends: adduser
Description: adds a user
"""
POSTINST = """\
#!/bin/sh -e
adduser --system --group --home /var/lib/labd labd
chown -R labd:labd /var/lib/labd /usr/share/lab-daemon
install -d -o labd -g adm -m 2750 /var/log/labd
chmod 4755 /usr/share/lab-daemon/tool
"""


def package(version):
    control = CONTROL.format(version=version)
    scripts = layer(entry("./control", control), entry("./postinst", POSTINST, mode=0o755))
    files = layer(
        *(entry(name) for name in ("./", "./usr/", "./usr/share/", "./usr/share/lab-daemon/")),
        entry("./usr/share/lab-daemon/tool", f"{version}\n", uid=1, gid=42, mode=0o2755),
    )
    deb = b"!<arch>\n"
    for name, data in [("debian-binary", b"2.0\n"), ("control.tar", scripts), ("data.tar", files)]:
        deb += f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data
    sha256 = hashlib.sha256(deb).hexdigest()
    return deb, f"{control}Filename: {version}.deb\nSize: {len(deb)}\nSHA256: {sha256}\n\n"


def mirror(request):
    (one, first), (two, second) = package("1"), package("2")
    files = {"Packages": first + second, "1.deb": one, "2.deb": two}
    return files.get(request.path.rpartition("/")[2], Response("", status=404))


def fingerprint(top):
    paths = (os.path.join(d, n) for d, folders, files in os.walk(top) for n in folders + files)
    return {path: (st.st_mode, st.st_ctime_ns) for path in paths for st in [os.lstat(path)]}


@pytest.mark.root
def test_apt_dpkg_adduser_and_pip_work_and_the_image_stays(user, net, lab):
    index = PackageIndex()
    index.add("lab-lib", "2.0", {"lab_lib.py": "WORD = 'installed'"})
    apt, _ = net.http("mirror.test", mirror), net.https("index.test", index)
    flags = [*images.add_debian(user, "debian"), "--set", "sandbox.user=root"]
    before = fingerprint(user.state / "snapshots/trees")
    (user.workspace / "out").mkdir()
    script = """
        exec 3>&1 >&2
        echo 'deb [trusted=yes] http://mirror.test/ ./' >/etc/apt/sources.list
        apt-get update
        apt-get install -y lab-daemon=1
        apt-get upgrade -y
        adduser --disabled-password --gecos '' someone
        pip install --break-system-packages --index-url https://index.test/simple/ lab-lib
        update-ca-certificates --fresh
        dpkg --purge python3-pip
        exec >&3
        id -un labd; ls -d ~someone; cat /usr/share/lab-daemon/tool
        python3 -c 'import lab_lib; print(lab_lib.WORD)'
    """
    network = ["--allow", "mirror.test,index.test", "--set", f"network.ca={lab.ca.file}"]
    command = ["--write", "out -> /out", "--", "sh", "-ec", script]
    r = user.run(*flags, *network, *command, status=0, timeout=300)
    assert r.stdout.split() == ["labd", "/home/someone", "2", "installed"]
    assert sum(request.path.endswith(".deb") for request in apt.requests) == 2
    assert fingerprint(user.state / "snapshots/trees") == before
    assert "no such user" in user.run(*flags, "--", "id", "labd", status=1).stderr


def test_a_job_runs_as_a_user_that_adduser_made(user):
    flags = [*images.add_debian(user, "debian"), "--set", "sandbox.user=root"]
    run = user.run("start", *flags, status=0).stdout.strip()
    user.run("exec", run, "--", "adduser", "--disabled-password", "--gecos=x", "someone", status=0)
    script = "id -un; touch ~/mine; stat -c %U ~/mine"
    r = user.run("exec", run, "--user", "someone", sh=script, status=0)
    assert r.stdout.split() == ["someone", "someone"]
    user.run("stop", run, status=0)
