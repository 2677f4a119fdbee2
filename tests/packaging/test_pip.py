"""Installs by pip, as an ordinary user, each used with the checkout out of sight."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from installed import check_files, check_jobs
from lab import images

OFFLINE = ["--quiet", "--disable-pip-version-check", "--no-index", "--no-cache-dir"]
FROM_PYTHON = """
import agentrun
agentrun.run(["cat", "/built"], settings={"sandbox.root": "image:task"}, check=True)
"""
NOT_IN_DEBIAN = "archive cares curl event_core git2 inih jansson nghttp2 nl-3 sodium yaml"


@pytest.fixture
def bare_debian(user, root):
    """A Debian with little but Python, and a function that runs a command there as the user."""
    tree = root.tmp / "debian"
    (tree / user.dir.relative_to("/")).mkdir(parents=True)
    subprocess.run(["tar", "-C", tree, "-xf", images.debian_tarball()], check=True)
    for name in "passwd", "group", "resolv.conf":
        shutil.copy(f"/etc/{name}", tree / "etc")
    enter = ["bwrap", "--bind", tree, "/", "--dev-bind", "/dev", "/dev"]
    for folder in "/proc", "/sys", user.dir:
        enter += ["--bind", folder, folder]
    enter += ["setpriv", f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups"]

    def host(*argv, env=None, **options):
        user.host("true")  # hands the test's files to the user
        return root.host(*enter, *argv, env=user.env | (env or {}), cwd=user.workspace, **options)

    return tree, host


def test_the_wheel_works_without_our_libraries(lab, user, net, bare_debian):
    tree, host = bare_debian
    for name in NOT_IN_DEBIAN.split():
        assert [*tree.glob(f"usr/lib/*/lib{name}[.-]*")] == []
    pip = [sys.executable, "-m", "pip", "wheel", *OFFLINE, "--no-build-isolation"]
    settings = {"PATH": user.env["PATH"], "MAKEFLAGS": f"BUILD={lab.build.relative_to(lab.source)}"}
    subprocess.run([*pip, "-w", user.tmp, lab.source], env=settings, check=True)
    [wheel] = user.tmp.glob("*.whl")

    host("pip", "install", *OFFLINE, "--user", "--break-system-packages", wheel, status=0)
    prefix = user.home / ".local"
    check_files(lab, prefix)
    check_jobs(lab, user, net, prefix, host)
    assert host("python3", "-c", FROM_PYTHON, status=0).stdout == "built\n"
    # Python and apt bring a few of the libraries, but those copies are not the ones in use.
    listing = host("ldd", prefix / "bin/agentrun", *prefix.glob("libexec/agentrun/agentrun-*"))
    loaded = re.findall(r"(lib[\w+-]+)\S* => (\S+)", listing.stdout)
    outside = {name for name, path in loaded if not Path(path).is_relative_to(prefix)}
    assert "libc" in outside and outside <= {"libc", "libm", "libresolv"}


@pytest.mark.timeout(1200)
def test_pip_installs_from_a_git_url(lab, user, net):
    origin, venv = user.tmp / "agentrun.git", user.home / "venv"
    subprocess.run(["git", "clone", "--quiet", "--bare", lab.source.as_uri(), origin], check=True)
    user.host("python3", "-m", "venv", venv, status=0, timeout=300)
    # The lab has no index to fetch the build backend from.
    [backend] = lab.venv.glob("lib/python*/site-packages")
    install = [
        venv / "bin/pip",
        "install",
        *OFFLINE,
        "--no-build-isolation",
        f"git+file://{origin}",
    ]
    user.host(*install, env={"PYTHONPATH": backend, "TMPDIR": user.tmp}, status=0, timeout=1000)
    shutil.rmtree(origin)
    check_files(lab, venv)
    with lab.hidden(lab.source), lab.hidden(lab.prefix):
        check_jobs(lab, user, net, venv)
        assert user.host(venv / "bin/python", "-c", FROM_PYTHON, status=0).stdout == "built\n"
