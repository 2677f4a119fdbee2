"""sandbox.kernel = gvisor. The tests named test_the_* run under every set-up."""

import json
import os
import re
import select
import shutil
import socket
from pathlib import Path
from subprocess import PIPE

import pytest

import manual
from docker_engine import Engine, add_image
from lab import images, setups, wait_until
from sandboxes import Sandbox

GVISOR = ("--set", "sandbox.kernel=gvisor")
NO_RUNSC = {"AGENTRUN_RUNSC": None, "PATH": "/nonexistent"}


@pytest.fixture
def runsc(user, lab):
    user.env.update(setups.gvisor_variables(lab))


def refusal(user, *flags, env):
    """The message of a launch that is refused. Its command has not run."""
    out = user.home / "out"
    out.mkdir(exist_ok=True)
    r = user.run(*GVISOR, *flags, "--write", out, "--", "/bin/touch", out / "ran", env=env)
    assert r.returncode == 125 and not (out / "ran").exists()
    return r.stderr


def test_without_runsc_nothing_runs(user):
    assert "runsc is not on PATH" in refusal(user, env=NO_RUNSC)
    assert "AGENTRUN_RUNSC is /etc" in refusal(user, env={"AGENTRUN_RUNSC": "/etc"})
    user.run("--", "/bin/true", env=NO_RUNSC, status=0)


def test_a_runsc_in_the_workspace_is_not_taken(user):
    user.write("runsc", "#!/bin/sh\n", mode=0o755)
    assert "runsc is not on PATH" in refusal(user, env={**NO_RUNSC, "PATH": ".:"})


def test_a_runsc_that_starts_nothing_is_a_refusal(user):
    message = refusal(user, env={"AGENTRUN_RUNSC": shutil.which("true")})
    assert "runsc did not start the sandbox" in message


@pytest.mark.parametrize(
    "setting",
    [
        "sandbox.users=many",
        "limits.processes=9",
        "limits.on_memory=kill",
    ],
)
def test_what_cannot_work_is_refused_by_name(user, setting):
    message = refusal(user, "--set", setting, env=NO_RUNSC)
    assert f"gvisor cannot be had with {setting.partition('=')[0]}" in message


def test_live_files_are_refused(user, runsc):
    assert "sandbox.kernel = gvisor" in refusal(user, "--set", "files.live=yes", env={})


def test_a_mount_that_gvisor_would_cover_is_refused(user):
    message = refusal(user, "--write", "/dev/zero", env={"AGENTRUN_RUNSC": shutil.which("true")})
    assert "cannot be had with a mount at /dev/zero" in message


def test_a_later_setting_cannot_take_it_away(user):
    demand = user.policy(manual.find("kernel", "[sandbox]").text)
    r = user.run("--policy", demand, "--set", "sandbox.kernel=shared", "--", "true", status=125)
    assert "an earlier setting demands gvisor" in r.stderr
    assert (
        "runsc"
        in user.run("--set", "sandbox.kernel=shared", *GVISOR, "--", "true", env=NO_RUNSC).stderr
    )


def test_the_kernel_is_the_one_that_is_reported(user, setup):
    kernel = "gvisor" if setup == "gvisor" else "shared"
    r = user.run("--", "cat", "/proc/version", status=0)
    with open("/proc/version") as ours:
        assert (r.stdout == ours.read()) == (kernel == "shared")
    assert r.result["kernel"] == kernel
    assert json.loads(user.run("attest", "--json", status=0).stdout)["kernel"] == kernel


def test_the_users_profile_binds_the_agent(user):
    profile = user.write("no.profile", "include default\ndeny EROFS mkdir mkdirat\n")
    user.run("--", "mkdir", "made", status=0)
    r = user.run("--set", f"sandbox.seccomp={profile}", "--", "mkdir", "made", status=1)
    assert "Read-only file system" in r.stderr


def test_the_agent_has_no_hold_on_init_or_the_system(user, setup):
    sets = "Inh|Prm|Eff" if setup == "many" else "..."  # there sudo needs a bounding set
    r = user.run(
        py=f"""
        import os, re, signal
        for path in "/proc/1/mem", "/proc/1/fd/3", "/new", "/etc/new", "/usr/new":
            try:
                open(path, "wb")
            except OSError:
                print("closed")
        for number in range(1, signal.NSIG):
            os.kill(1, number)
        print(*set(re.findall(r"Cap(?:{sets}):\\s(.*)", open("/proc/self/status").read())))
        """,
        status=0,
    )
    assert r.stdout.split() == [*["closed"] * 5, "0" * 16]


def test_the_memory_limit_ends_a_hog(user):
    hog = "import sys, time; held = b'x' * (int(sys.argv[1]) << 20); time.sleep(int(sys.argv[2]))"
    command = ("--set", "limits.memory=200M", "--", "python3", "-c", hog)
    user.run(*command, "20", "1", status=0)
    assert user.run(*command, "260", "30").result["reason"] == "memory"


def test_the_time_out_of_a_job_reaches_a_daemon_that_changes_its_limits(user):
    box = Sandbox(user)
    script = "setsid sh -c 'ulimit -m 100; echo up; exec sleep 604' & wait"
    assert box.exec("--timeout", "2s", sh=script, status=124).stdout == "up\n"
    wait_until(lambda: not box.has_process("^sleep 604"))


@pytest.mark.parametrize("how", ["read", "write"])
def test_the_hosts_sockets_and_fifos_are_reached_only_if_writable(user, how):
    folder = user.write(user.tmp / "shared/file", "").parent
    os.mkfifo(folder / "fifo")
    code = f"""
        import contextlib, os, socket
        with contextlib.suppress(OSError):
            socket.socket(socket.AF_UNIX).connect("{folder}/socket")
        with contextlib.suppress(OSError):
            os.write(os.open("{folder}/fifo", os.O_WRONLY | os.O_NONBLOCK), b"x")
        """
    with (
        socket.socket(socket.AF_UNIX) as server,
        open(os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK), "rb", 0) as fifo,
    ):
        server.bind(str(folder / "socket"))
        server.listen()
        user.run(f"--{how}", folder, py=code, status=0)
        assert fifo.read(1) == (b"x" if how == "write" else None)
        assert bool(select.select([server], [], [], 0)[0]) == (how == "write")


def test_the_root_may_be_an_image_whose_root_user_writes_to_it(user):
    flags = [
        *images.add(user, "small", images.entry("marker", b"old")),
        "--set",
        "sandbox.user=root",
    ]
    script = "cat /marker; echo new >/marker; cat /marker"
    for _ in range(2):
        assert user.run(*flags, sh=script, status=0).stdout == "oldnew\n"


def test_the_terminal_has_its_signal_keys_back_after_raw_mode(user):
    script = """
        trap 'echo caught; read word; test "$word" = yes && exit 3; exit 1' INT
        stty raw -echo; echo raw; head -c 3 </dev/tty | od -An -tx1; stty -raw; echo cooked
        while :; do sleep 0.1; done
        """
    r = user.spawn("-q", sh=script, tty=True)
    r.wait_for("raw").send(b"\x03\x1a\x1c")
    r.wait_for("cooked").send(b"\x03")
    r.wait_for("caught").send(b"yes\n")
    assert r.wait(status=3).stdout.split()[:5] == ["raw", "03", "1a", "1c", "cooked"]


def test_the_cgroup_holds_every_process(root, user):
    limit = ("--set", "limits.cpu_time=1m")
    if root.run(*limit, "--", "true").result["limits"]["cpu_time"]["enforced_by"] != "cgroup":
        pytest.skip("root can make no cgroup here")
    root.setup, root.env = user.setup, user.env | root.env
    r = root.spawn(*limit, sh="echo ready; cat", stdin=PIPE)
    r.wait_for("ready")
    inside = [pid for pid in r.descendants() if "/sandbox\n" in proc(pid, "cgroup")]
    outside = {proc(pid, "comm") for pid in r.descendants() if pid not in inside}
    r.close_stdin()
    assert r.wait(status=0).result["limits"]["cpu_time"]["enforced_by"] == "cgroup"
    assert inside and outside == {"agentrun-router\n"}


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


@pytest.mark.slow
def test_manuals_commands(user, runsc):
    r = user.host("sh", "-ec", manual.find("kernel", "uname").text, status=0)
    assert r.stdout.startswith("Linux sandbox") and os.uname().version not in r.stdout
    assert "gvisor" in r.stdout


@pytest.mark.slow
def test_doctor_tries_it(user, runsc):
    def finding(**env):
        checks = json.loads(user.run("doctor", "--json", env=env, status=0).stdout)["checks"]
        return next(f"{c['status']} {c['detail']}" for c in checks if c["check"] == "gvisor")

    assert finding().startswith("ok ")
    assert re.match("note .*runsc is not on PATH", finding(**NO_RUNSC))
    assert re.match("note .*did not start", finding(AGENTRUN_RUNSC=shutil.which("true")))


@pytest.mark.slow
def test_a_build_has_one_user_and_says_so(user, runsc):
    images.add(user, "base", Env=["PATH=/bin"])
    user.write("Dockerfile", "FROM base\nRUN cat /proc/version >/one\nRUN cat /one >/two\n")
    build = ("image", "build", "-t", "app", *GVISOR)
    assert "gvisor has one user" in user.run(*build, ".", status=0).stderr
    seen = user.run("--set", "sandbox.root=image:app", "--", "cat", "/two", status=0).stdout
    assert seen.startswith("Linux") and seen != Path("/proc/version").read_text()
    r = user.run(*build, "--no-cache", "--set", "sandbox.users=many", ".")
    assert r.returncode != 0 and "cannot be had with sandbox.users = many" in r.stderr


@pytest.mark.slow
@pytest.mark.parametrize("chooser", ["operator", "client"])
def test_a_container_runs_under_it(user, lab, runsc, chooser):
    add_image(user)
    engine = Engine(
        lab, user, *(GVISOR if chooser == "operator" else ("--set", "sandbox.users=one"))
    )
    host = {"Memory": 1 << 30} | ({"Runtime": "runsc"} if chooser == "client" else {})
    engine.start("one", HostConfig=host)
    seen = engine.sh("one", "cat /proc/version")
    assert seen.startswith("Linux") and seen != Path("/proc/version").read_text()
    assert engine.sh("one", "bash -c 'echo $UID'", User="1000") == "1000\n"
    engine.api("POST", "/containers/one/kill", status=204)
    assert engine.wait("one") == 137
