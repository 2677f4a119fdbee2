"""What only a whole machine can show. These change machine-wide settings, so they need the VM."""

import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

from lab import kernel, wait_until

pytestmark = pytest.mark.skipif(
    "AGENTRUN_TEST_VM" not in os.environ, reason="this is not the machine of `make check-vm`"
)


@pytest.fixture
def switch_off():
    before = {}

    def to_zero(name):
        path = Path("/proc/sys", name.replace(".", "/"))
        before[path] = path.read_text()
        path.write_text("0")

    yield to_zero
    for path, value in before.items():
        path.write_text(value)


def findings(user, status):
    report = json.loads(user.run("doctor", "--json", status=status).stdout)
    return {check["check"]: check for check in report["checks"]}


def test_an_ordinary_users_first_run_loads_the_modules(user, net):
    assert "nf_tables" not in Path("/proc/modules").read_text(), "this test must come first"
    server = net.http("good.test")
    r = user.run("--allow", "good.test", sh="curl -sS good.test", status=0)
    assert r.stdout == "hello from good.test\n" and len(server.requests) == 1


@pytest.mark.root
def test_the_stock_kernel_has_all_that_is_used(user):
    wanting = {name for name, check in findings(user, 0).items() if check["status"] != "ok"}
    # These ask for more than a kernel: a delegated cgroup, subordinate ids, and runsc.
    assert wanting <= {"cgroup", "users", "gvisor"}


@pytest.mark.parametrize(
    ("user", "switch"),
    [
        ("labuser", "kernel.unprivileged_userns_clone"),
        ("labuser", "user.max_user_namespaces"),
        ("root", "user.max_user_namespaces"),
    ],
    indirect=["user"],
)
def test_without_user_namespaces_nothing_starts(user, net, switch_off, switch):
    server = net.http("good.test")
    flags = ["--allow", "good.test", "--write", user.workspace, "--result", user.tmp / "result"]
    command = ["--", "sh", "-c", "touch started; curl -s good.test"]
    user.run(*flags, *command, status=0)
    (user.workspace / "started").unlink()

    switch_off(switch)
    for verb in ("run", "start"):
        r = user.run(verb, *flags, *command, status=125)
        assert r.stdout == ""
        assert f"{switch} is 0" in r.stderr and f"sysctl -w {switch}=" in r.stderr
        assert json.loads((user.tmp / "result").read_text())["outcome"] == "error"
    assert not (user.workspace / "started").exists() and len(server.requests) == 1
    assert f"{switch} is 0" in findings(user, 1)["userns"]["detail"]


def test_root_needs_no_unprivileged_user_namespaces(root, switch_off):
    switch_off("kernel.unprivileged_userns_clone")
    assert root.run(sh="echo started", status=0).stdout == "started\n"


@pytest.mark.root
def test_state_and_workspace_on_tmpfs(user):
    """Before Linux 6.3 it cannot be idmapped, and before 6.6 it has no user attributes."""
    for folder in (user.state, user.workspace):
        kernel.mount("test", folder, "tmpfs", options=f"mode=700,uid={user.uid},gid={user.gid}")
    os.chown(user.write("old/file", ""), user.uid, user.gid)
    os.chown(user.workspace / "old", user.uid, user.gid)
    r = user.run(sh="rm -r old && mkdir old && echo new >old/other && ls old", status=0)
    assert r.stdout == "other\n" and os.listdir(user.workspace / "old") == ["file"]
    user.run("apply", "last", status=0)
    assert os.listdir(user.workspace / "old") == ["other"]


@pytest.mark.root
def test_without_overlays_the_same_is_private_and_read_only(user, switch_off):
    """For root this is the path taken before Linux 5.19: the idmap works, an overlay on it not."""
    switch_off("kernel.modprobe")
    wait_until(lambda: subprocess.run(["/tools/modprobe", "-r", "overlay"]).returncode == 0)
    kept = user.write("kept", "host\n", mode=0o600)
    shown = user.write(user.tmp / "data/shown", "read\n", mode=0o600)
    script = f"cat kept {shown}; echo agent >kept; echo agent >{shown}"
    r = user.run("--read", shown.parent, sh=script, status=2)
    assert r.stdout == "host\nread\n" and "Read-only" in r.stderr
    assert (kept.read_text(), shown.read_text()) == ("host\n", "read\n")
    manifest = json.loads((r.run_dir / "files/manifest.json").read_text())
    assert [layer["method"] for layer in manifest["workspace"]] == ["copy"]


@pytest.mark.timeout(1000)
def test_one_run_holds_ten_thousand_connections(user, lab):
    """This needs a hard limit on open files that a container may not have."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 65536))
    hoard = user.write("hoard.py", (lab.source / "tests/support/hoard.py").read_text())
    port = int(user.host_spawn("python3", hoard, "serve").wait_for("\n").stdout)
    route = f"network.map=hoard.test:{port} -> 127.0.0.1:{port}"
    r = user.run("--set", route, "python3", hoard, "hoard.test", port, 10_000, timeout=900)
    assert r.stdout == "10000\n" and len(r.events("connect", decision="allow")) == 10_000
