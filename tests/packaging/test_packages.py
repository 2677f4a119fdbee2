"""The Debian packages of `make deb`, and a clone, each used with the checkout out of sight."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from installed import check_files, check_jobs
from lab import kernel

PROFILE = Path("/etc/apparmor.d/usr.bin.agentrun")


@pytest.fixture
def packages(lab):
    found = sorted(lab.build.glob("deb/*.deb"))
    assert found, "run make deb"
    return [path for path in found if "dbgsym" not in path.name]


@pytest.fixture
def scratch_system(root):
    """Until the test ends, what the lab writes to the system's folders goes to a scratch layer."""
    with contextlib.ExitStack() as mounts:
        for folder in map(Path, ("/usr", "/var/lib", "/var/cache", "/var/log", "/etc")):
            layer = root.tmp / folder.name
            if folder.name == "etc":  # an overlay would hide the lab's own files there
                subprocess.run(["cp", "-a", folder, layer], check=True)
                kernel.bind(layer, folder)
            else:
                for part in ("upper", "work"):
                    (layer / part).mkdir(parents=True)
                options = f"lowerdir={folder},upperdir={layer}/upper,workdir={layer}/work"
                kernel.mount("scratch", folder, "overlay", options=options)
            mounts.callback(kernel.unmount, folder)
        Path("/etc/dpkg/dpkg.cfg.d/zz-everything").write_text("path-include=*\n")
        # This hides the machine's own AppArmor, so that nothing is loaded into its kernel.
        root.write("/usr/bin/aa-enabled", "#!/bin/sh\nexit 1\n", mode=0o755)
        yield


def dpkg(root, *arguments):
    root.host("dpkg", *arguments, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, status=0)


def check_demo(user, prefix):
    demo = f"{prefix}/share/doc/agentrun/demo/demo.py"
    done = user.host("python3", demo, f"{prefix}/bin/agentrun", env={"TMPDIR": user.tmp}, status=0)
    assert "reached docs.test: 1" in done.stdout and "reached billing.test: 0" in done.stdout
    assert "still says: Helo, world" in done.stdout
    for page in ("agentrun", "agentrun-policy", "libagentrun"):
        found = user.host("man", "-w", page, env={"PATH": f"{prefix}/bin:/usr/bin"}, status=0)
        assert found.stdout.startswith(f"{prefix}/share/man/")


def test_lintian_finds_nothing(lab, packages):
    (changes,) = lab.build.glob("deb/*.changes")
    command = ["lintian", "--allow-root", "--fail-on=error,warning", changes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_packages_work_and_go_without_a_trace(lab, user, net, root, packages, scratch_system):
    names = [path.name.split("_")[0] for path in packages]
    assert names == ["agentrun", "libagentrun-dev", "libagentrun0"]
    dpkg(root, "--install", *packages)
    check_files(lab, Path("/usr"))
    example = re.search(r"(?s)```c\n(.*?)```", (lab.source / "docs/library.md").read_text())
    user.write("example.c", example[1])
    with lab.hidden(lab.source), lab.hidden(lab.prefix):
        check_demo(user, "/usr")
        check_jobs(lab, user, net, Path("/usr"))
        build = "cc example.c $(pkg-config --cflags --libs agentrun) && ./a.out"
        assert user.host(sh=build, status=0).stdout == "0: Linux\n"
        user.host("man", "-w", "agentrun_spawn", status=0)
        assert "doctor" in user.host("fish", "-c", "complete -C 'agentrun doc'", status=0).stdout
        user.host("zsh", "-fc", "autoload +X _agentrun", status=0)
    dpkg(root, "--purge", *names)
    assert [path for path in (root.tmp / "usr/upper").rglob("*agentrun*") if path.is_file()] == []


@pytest.mark.parametrize("understood", [True, False])
def test_the_profile_is_linked_only_for_apparmor_4(root, packages, scratch_system, understood):
    shutil.rmtree(PROFILE.parent, ignore_errors=True)
    root.write(PROFILE.parent / "abi" / ("4.0" if understood else "3.0"), "")
    dpkg(root, "--install", packages[0])
    assert PROFILE.is_symlink() == understood
    assert not understood or "userns," in PROFILE.read_text()
    dpkg(root, "--remove", "agentrun")
    assert not PROFILE.is_symlink()


@pytest.mark.timeout(1200)
def test_a_clone_by_url_installs_and_runs_the_demo(lab, user):
    clone, prefix = lab.dir / "clone", user.home / ".local"
    subprocess.run(["git", "clone", "--quiet", lab.source.as_uri(), clone], check=True)
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    make = ["make", "--silent", jobs, "-C", clone, "install", f"PREFIX={prefix}"]
    subprocess.run(make, env=os.environ | {"MAKEFLAGS": ""}, check=True)
    shutil.rmtree(clone)
    with lab.hidden(lab.source), lab.hidden(lab.prefix):
        check_demo(user, prefix)
