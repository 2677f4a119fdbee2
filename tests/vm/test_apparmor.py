"""The shipped AppArmor profile, loaded into a kernel that mediates user namespaces.

Only Ubuntu's kernels restrict programs that have no profile. So for a command on the host these
tests check the label, which is what that restriction goes by.
"""

import os
import subprocess
from pathlib import Path

import pytest

from lab import wait_until
from sandboxes import Sandbox

PARSER = Path("/kernel/usr/sbin/apparmor_parser")
LABEL = "cat /proc/self/attr/apparmor/current"
NESTED = ["--set", "sandbox.seccomp=nested"]

pytestmark = pytest.mark.skipif(
    "AGENTRUN_TEST_VM" not in os.environ or not PARSER.exists(),
    reason="this is not the machine of `make check-apparmor`",
)


def parser(action, profile, *flags):
    (libraries,) = Path("/kernel/usr/lib").glob("*-linux-gnu")
    (loader,) = libraries.glob("ld-linux*")
    options = ["--config-file=/dev/null", "--skip-cache", "-I", "/kernel/etc/apparmor.d", *flags]
    argv = [loader, "--library-path", libraries, PARSER, *options, action]
    subprocess.run(argv, input=profile, text=True, check=True)


@pytest.fixture
def profile(user):
    text = user.run("doctor", "--apparmor", status=0).stdout
    parser("--replace", text)
    yield text
    parser("--remove", text)


def label_of(pid):
    return Path(f"/proc/{pid}/attr/apparmor/current").read_text().strip()


def test_the_installed_file_loads_as_it_is(lab):
    text = (lab.prefix / "share/agentrun/apparmor/agentrun").read_text()
    parser("--replace", text)
    assert "agentrun (enforce)" in Path("/sys/kernel/security/apparmor/profiles").read_text()
    parser("--remove", text)


def test_commands_on_the_host_leave_the_profile(user, lab, net, profile):
    server = net.https("api.test")
    seen = user.tmp / "monitor"
    policy = user.policy(f"""
        [network]
        ca = {lab.ca.file}
        [service api]
        host = api.test
        allow = GET /**
        secret = cmd:{LABEL}
        [monitor]
        command = {LABEL} >{seen}.part && mv {seen}.part {seen}; cat >/dev/null
    """)
    script = "curl -fsS https://api.test/; read x"
    agent = user.spawn("-p", policy, sh=script, stdin=subprocess.PIPE)
    agent.wait_for("hello from api.test", timeout=200)
    wait_until(seen.exists)
    assert seen.read_text() == "unconfined\n"
    assert server.requests[0].headers["authorization"] == "Bearer unconfined"
    argv = lab.processes()
    labels = {argv[pid][0]: label_of(pid) for pid in agent.descendants() if argv.get(pid)}
    assert label_of(agent.pid) == labels["agentrun-gateway"] == "agentrun (enforce)"
    assert labels["agentrun-init"] == "agentrun-init (enforce)"
    agent.send("\n")
    agent.wait(status=0)


@pytest.mark.root
def test_the_agent_gets_user_namespaces_only_if_the_administrator_says_so(user, profile, tmp_path):
    r = user.run(*NESTED, sh=f"{LABEL}; unshare -U true", status=1)
    assert r.stdout == "agentrun-init//&agentrun-job (enforce)\n"
    assert "unshare failed: Permission denied" in r.stderr

    (tmp_path / "local").mkdir()
    (tmp_path / "local/agentrun-job").write_text("userns,\n")
    parser("--replace", profile, "-I", tmp_path)
    user.run(*NESTED, sh="unshare -U true", status=0)


def test_a_program_at_agentruns_path_inside_gains_nothing(user, lab, profile):
    inside = lab.prefix / "bin/agentrun"
    r = user.run(*NESTED, "--read", f"/usr/bin/unshare -> {inside}", "--", inside, "-U", "true")
    assert r.returncode == 1 and "unshare failed: Permission denied" in r.stderr


def test_jobs_limits_and_changes_work_under_it(user, profile):
    user.write("folder/file", "old\n")
    box = Sandbox(user, *NESTED, "--set", "limits.memory=1G", "--set", "limits.disk=1G")
    for flags in ([], ["--user", "nobody"]):
        r = box.exec(*flags, sh="id -u; unshare -U true", status=1)
        assert r.stdout == f"{65534 if flags else user.uid}\n" and "Permission denied" in r.stderr
    box.exec("-t", sh="mv folder moved && echo new >moved/file", status=0)
    assert not any(limit.get("incomplete") for limit in box.stop()["limits"].values())
    user.run("apply", box.id, status=0)
    assert (user.workspace / "moved/file").read_text() == "new\n"


def test_the_profile_of_earlier_releases_still_runs_and_is_inherited(user, lab):
    old = f'abi <abi/4.0>, profile agentrun "{lab.agentrun}" flags=(unconfined) {{ userns, }}'
    parser("--replace", old)
    try:
        r = user.run(*NESTED, sh=f"{LABEL}; unshare -U true", status=0)
        assert r.stdout == "agentrun (unconfined)\n"
        assert "hands user namespaces" in user.run("doctor", status=0).stdout
    finally:
        parser("--remove", old)
