"""A release's library, programs and live sandboxes, mixed with the present ones."""

import shutil
import subprocess

import pytest

import releases
from lab import images

ACTS = ["results", "files", "threads", "burst", "polling", "events", "handles"]


@pytest.fixture(params=releases.TREES, ids=lambda path: path.name)
def tree(request):
    return request.param


@pytest.fixture
def prefix(lab, tree):
    return releases.install(lab, tree)


@pytest.fixture
def harness(lab, tree, prefix):
    """The release's own test of its library, compiled against its header and linked with it."""
    program = prefix / "library_host"
    if not program.exists():
        [source] = tree.glob("tests/**/library_host.c")
        flags = ["-D_GNU_SOURCE", f"-I{tree}", f"-L{prefix}/lib", "-lagentrun", "-pthread"]
        sanitizers = ["-fsanitize=address,undefined"] if lab.sanitized else []
        subprocess.run(["cc", "-o", program, source, *flags, *sanitizers], check=True)
    return program


def run_harness(user, harness, act, libraries):
    env = {"LD_LIBRARY_PATH": libraries, "LD_BIND_NOW": "1"}
    assert f"=> {libraries}/libagentrun.so" in user.host("ldd", harness, env=env, status=0).stdout
    done = user.host(harness, act, env=env, status=0)
    assert done.stdout == done.stderr == ""


@pytest.mark.parametrize("act", ACTS)
def test_a_program_built_for_the_release_runs_with_the_present_library(lab, user, harness, act):
    run_harness(user, harness, act, lab.prefix / "lib")


@pytest.mark.parametrize("act", ACTS)
def test_the_releases_library_drives_the_present_programs(user, prefix, harness, act):
    # With no programs beside it, the library takes those on PATH.
    run_harness(user, harness, act, shutil.copytree(prefix / "lib", user.tmp / "lib"))


@pytest.mark.parametrize("starter", ["release", "present"])
def test_a_live_sandbox_outlasts_a_change_of_version(lab, user, net, prefix, starter):
    old, new = prefix / "bin/agentrun", lab.agentrun
    first, second = (old, new) if starter == "release" else (new, old)
    web = net.http("web.test")
    run = user.host(first, "start", "--allow", "web.test", status=0).stdout.strip()

    def call(*args, status=0):
        return user.host(second, *args, status=status).stdout

    assert run in call("ps")
    call("cp", user.write(user.tmp / "note", "copied\n"), f"{run}:/tmp/note")
    script = "cat /tmp/note > added; curl -s web.test"
    assert call("exec", run, "--", "sh", "-c", script) == "hello from web.test\n"
    call("policy", "set", run, "offline")
    assert call("exec", run, "--", "sh", "-c", "curl -s web.test || echo refused") == "refused\n"
    assert len(web.requests) == 1
    call("stop", run)
    call("verify", run)
    call("apply", run)
    assert (user.workspace / "added").read_text() == "copied\n"


def test_an_image_with_its_own_programs_runs_and_travels_in_a_bundle(user, prefix):
    old, bundle = prefix / "bin/agentrun", user.home / "run.bundle"
    layers = [images.shell_layer(), images.layer(images.entry("app/note", "in the image\n"))]
    layout = images.oci_layout(user.tmp / "oci", layers)
    user.host(old, "image", "import", "whole", layout, status=0)
    flags = ["--set", "sandbox.root=image:whole", "--set", "sandbox.user=root"]
    flags += ["--set", "files.workspace=image:/app", "--", "sh", "-c", "id -u; cat note; rm note"]
    user.host(old, "--record", *flags, status=0)
    user.host(old, "export", "last", bundle, status=0)

    assert user.run(*flags, status=0).stdout == "0\nin the image\n"
    again = user.run("replay", bundle, env={"AGENTRUN_HOME": user.tmp / "empty"}, status=0)
    assert again.stdout == "0\nin the image\n" and "changed files: same" in again.stderr
