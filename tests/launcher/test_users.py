"""`sandbox.users = many`: the map, the boundary between users, and the files that they leave."""

import json
import os
import signal
import stat
from pathlib import Path
from textwrap import dedent

import pytest

from lab import enter, kernel, wait_until
from many_users import AS_ROOT, MANY, become, host_id, needs_many
from sandboxes import Sandbox

pytestmark = needs_many
ROOTS_CAPABILITIES = "00000000800405fb"
LEAVE_FILES = f"""
    mkdir -m 700 theirs; chown 70:70 theirs
    {become(70)} sh -c 'umask 77; mkdir theirs/deep; echo kept > theirs/deep/file'
"""


def fields(status):
    return dict(line.split(":\t") for line in status.splitlines())


@pytest.mark.root
@pytest.mark.parametrize("flags", [MANY, AS_ROOT], ids=["self", "root"])
def test_every_id_exists_and_none_is_the_hosts_root(user, flags):
    r = user.run(*flags, sh="id -u; cat /proc/self/uid_map /proc/self/gid_map", status=0)
    own, *lines = r.stdout.splitlines()
    rows = [tuple(map(int, line.split())) for line in lines]
    assert sum(count for _, _, count in rows) == 2 * 65536
    assert all(host > 0 for _, host, _ in rows)
    assert (int(own), 65530 if user.is_root else user.uid, 1) in rows
    assert (1, host_id(user, 1)) in [row[:2] for row in rows]
    assert (r.result["users"], r.result["kernel"]) == ("many", "shared")


def test_the_result_and_the_attestation_name_the_users(user):
    assert user.run("--", "true", status=0).result["users"] == "one"
    for flags, users in ([], "one"), (MANY, "many"):
        said = json.loads(user.run("attest", "--json", *flags, status=0).stdout)
        assert (said["users"], said["kernel"], said["ok"]) == (users, "shared", True)


def test_with_one_user_the_first_faked_change_is_recorded(user):
    code = "import os; os.setuid(0); os.setresuid(-1, 70, -1); os.setuid(71); print(os.geteuid())"
    r = user.run("--set", "sandbox.user=root", py=code, status=0)
    assert [(e["by"], e["user"]) for e in r.events("faked_user")] == [("setresuid", "70")]
    assert r.stdout == "0\n" and "a change to user 70 was faked" in r.stderr
    r = user.run(*AS_ROOT, py="import os; os.setuid(70); print(os.geteuid())", status=0)
    assert r.stdout == "70\n" and r.events("faked_user") == [] and "faked" not in r.stderr
    box = Sandbox(user)
    for name in user.name, "missing", "nobody", "root":
        box.exec("--user", name, "--", "true")
    assert [(e["by"], e["user"]) for e in box.events("faked_user")] == [("exec", "nobody")]


def test_without_a_range_the_launch_is_refused_with_the_line_to_add(user, other_user):
    line = f"{enter.OTHER_USER}:{enter.SUBORDINATE + 65536}:65536"
    r = other_user.run(*MANY, sh="echo ran", status=125)
    assert r.stdout == "" and line in r.stderr and "/etc/subuid" in r.stderr
    for account, health in (other_user, "note"), (user, "ok"):
        checks = json.loads(account.run("doctor", "--json", status=0).stdout)["checks"]
        (found,) = [check for check in checks if check["check"] == "users"]
        assert found["status"] == health and (line in str(found)) == (health == "note")


@pytest.mark.parametrize("entry", ["0:65536", "52000:65536", "200000:1000"])
def test_a_range_with_root_or_the_caller_in_it_or_too_short_is_refused(user, entry):
    kernel.bind(user.write(user.tmp / "subuid", f"{user.name}:{entry}\n"), "/etc/subuid")
    try:
        assert "no range of 65536 ids" in user.run(*MANY, "--", "true", status=125).stderr
    finally:
        kernel.unmount("/etc/subuid")


def test_a_helper_that_is_missing_or_powerless_is_named(user, lab):
    r = user.run(*MANY, "--", "/bin/true", env={"PATH": "/nowhere"}, status=125)
    assert "install the package uidmap" in r.stderr
    r = user.host("setpriv", "--no-new-privs", lab.agentrun, *MANY, "--", "true", status=125)
    assert r.stderr.count("no_new_privs") == 1


@pytest.mark.root
def test_each_user_has_only_their_own_capabilities(user):
    box = Sandbox(user, *MANY)
    for who, held in ([], "0" * 16), (["--user", "70"], "0" * 16), (["--user", "root"], None):
        for _ in range(2):  # a second job may start by another path
            status = fields(box.exec(*who, "--", "cat", "/proc/self/status", status=0).stdout)
            assert status["CapPrm"] == status["CapEff"] == (held or ROOTS_CAPABILITIES)
            assert status["CapBnd"] == ROOTS_CAPABILITIES
            assert status["CapInh"] == status["CapAmb"] == "0" * 16
            assert status["Seccomp"] == "2"
    r = box.exec("--user", "root", sh="kill -9 1; readlink /proc/1/fd/3 || echo closed", status=0)
    assert r.stdout == "closed\n"
    assert box.stop()["outcome"] == "stopped"


@pytest.mark.root
def test_exec_and_cp_as_a_user_are_boundaries(user):
    box = Sandbox(user, *AS_ROOT)
    box.exec(sh="umask 77; echo 42 > /tmp/answer; sleep 99 >&- 2>&- & echo $! > /tmp/pid", status=0)
    pid = box.exec("--", "cat", "/tmp/pid", status=0).stdout.strip()
    for script in "cat /tmp/answer", "rm -f /tmp/answer", f"kill {pid}", f"cat /proc/{pid}/environ":
        assert box.exec("--user", "70", sh=script, status=1).stdout == ""
    r = user.run("cp", "--user", "70", f"{box.id}:/tmp/answer", "out")
    assert r.returncode != 0 and "Permission denied" in r.stderr
    assert not (user.workspace / "out").exists()
    user.run("cp", f"{box.id}:/tmp/answer", "out", status=0)
    assert (user.workspace / "out").read_text() == "42\n"
    assert user.run("cp", "--user", "70", "out", f"{box.id}:/root/in").returncode != 0
    user.run("cp", "--user", "70:80", "out", f"{box.id}:/tmp/in", status=0)
    r = box.exec("--user", "70", sh="stat -c %u:%g /tmp/in > /dev/stdout; id -G", status=0)
    assert r.stdout == "70:80\n70\n"


@pytest.mark.slow
def test_a_time_out_kills_every_users_processes(user):
    box = Sandbox(user, *AS_ROOT)
    script = f"setsid {become(70)} sleep 777 >&- 2>&- & sleep 99"
    job = box.spawn("--timeout", "2s", sh=script)
    wait_until(lambda: box.has_process("^sleep 777"))
    job.wait(124)
    wait_until(lambda: not box.has_process("^sleep 777"))


@pytest.mark.root
def test_what_other_users_leave_is_applied_as_the_callers(user):
    r = user.run(*AS_ROOT, sh=LEAVE_FILES + "cp /bin/true tool; chmod 6755 tool", status=0)
    assert r.result["changes"]["added"] == 2
    assert "+kept" in user.run("diff", status=0).stdout
    user.run("apply", status=0)
    made = user.workspace / "theirs/deep/file"
    assert made.read_text() == "kept\n" and made.stat().st_uid == user.uid
    assert not (user.workspace / "tool").stat().st_mode & 0o6000
    user.host("rm", "-r", r.run_dir, status=0)


@pytest.mark.parametrize("remove", [["rm", "last"], ["gc", "--all"]], ids=["rm", "gc"])
def test_a_live_or_crashed_run_can_be_read_and_removed(user, lab, remove):
    p = user.spawn(*AS_ROOT, sh=LEAVE_FILES + "echo ready; sleep 99")
    p.wait_for("ready")
    assert "+kept" in user.run("diff", status=0).stdout
    p.signal(signal.SIGKILL)
    p.wait()
    (file,) = user.state.glob("runs/*/files/*/theirs/deep/file")
    assert file.stat().st_uid == host_id(user, 70)
    (saved,) = user.state.glob("runs/*/files/users.json")
    fixture = lab.source / "tests/fixtures/users-v1.json"
    assert json.loads(saved.read_text()) == json.loads(fixture.read_text())
    r = user.run(*AS_ROOT, "--rm", "--from", "last", sh="cat theirs/deep/file", status=0)
    assert r.stdout == "kept\n"
    (run,) = user.runs()
    user.run("apply", run.name, status=0)
    assert (user.workspace / "theirs/deep/file").stat().st_uid == user.uid
    user.run(*[run.name if word == "last" else word for word in remove], status=0)
    assert user.runs() == [] and not list(user.state.glob("trash/*"))


@pytest.mark.root
def test_no_setuid_file_reaches_a_write_folder(user):
    shared = user.tmp / "shared"
    shared.mkdir()
    script = f"""
        chmod 777 {shared}; cp /usr/bin/id /tmp/id; chmod 4755 /tmp/id
        cp -p /tmp/id {shared}/copied
        {become(70)} sh -c 'cp /tmp/id {shared}/own; chmod 6755 {shared}/own; /tmp/id -u'
        {become(70)} chmod 4777 /tmp/id || stat -c %a /tmp/id
    """
    assert user.run(*AS_ROOT, "--write", shared, sh=script, status=0).stdout == "0\n4755\n"
    assert [stat.S_IMODE(path.stat().st_mode) for path in shared.iterdir()] == [0o755] * 2
    assert (shared / "own").stat().st_uid == host_id(user, 70)
    nested = ["--set", "sandbox.seccomp=nested", "--write", shared]
    assert "setuid" in user.run(*AS_ROOT, *nested, "--", "true", status=125).stderr


@pytest.mark.root
def test_a_write_folder_that_another_user_took_serves_again_and_can_be_emptied(user):
    volume = user.tmp / "volume"
    volume.mkdir()
    flags = [*AS_ROOT, "--write", volume]
    user.run(*flags, sh=f"cd {volume}; {LEAVE_FILES} chown 70:70 .; chmod 700 .", status=0)
    r = user.run(*flags, sh=f"{become(70)} cat {volume}/theirs/deep/file", status=0)
    assert r.stdout == "kept\n"
    user.run(*flags, "--", "find", volume, "-mindepth", "1", "-delete", status=0)
    user.host("rmdir", volume, status=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value", "hog"),
    [
        ("disk", "4M", "head -c 50M /dev/zero > theirs/big; sleep 30"),
        ("memory", "64M", 'python3 -c "import time; x = b\\"x\\" * 2**28; time.sleep(30)"'),
        ("processes", "20", "for i in $(seq 40); do sleep 30 & done; wait"),
    ],
    ids=["disk", "memory", "processes"],
)
def test_limits_count_every_user(user, key, value, hog):
    script = f"{LEAVE_FILES}\n{become(70)} sh -c '{hog}'"
    r = user.run(*AS_ROOT, "--set", f"limits.{key}={value}", sh=script)
    assert (r.result["outcome"], r.result["reason"]) == ("aborted", key)


def test_processes_spread_over_many_users_count_together(user):
    """No user comes near RLIMIT_NPROC, and there is no cgroup."""
    code = """
        import os, sys, time
        for uid in range(1, int(sys.argv[1])):
            if os.fork() == 0:
                os.setuid(uid)
                time.sleep(60)
        time.sleep(float(sys.argv[2]))
        """
    command = [*AS_ROOT, "--set", "limits.processes=20", "--", "python3", "-c", dedent(code)]
    user.run(*command, "20", "0.2", env={"AGENTRUN_CGROUP": "none"}, status=0)
    r = user.run(*command, "21", "30", env={"AGENTRUN_CGROUP": "none"})
    assert (r.result["outcome"], r.result["reason"]) == ("aborted", "processes")


def test_a_quarantine_holds_every_user(user):
    p = user.spawn(*AS_ROOT, sh=f"{become(70)} sh -c 'echo ready; while :; do sleep 1; done'")
    p.wait_for("ready")
    user.run("quarantine", "last", status=0)
    theirs = [pid for pid in p.descendants() if os.stat(f"/proc/{pid}").st_uid == host_id(user, 70)]
    states = {Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] for pid in theirs}
    assert "t" in states and states <= {"t", "Z", "D"}
