"""What the agent starts with, and how its end is reported."""

import json
import os
import shutil

import pytest

NAMESPACES = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]


@pytest.mark.root
def test_every_namespace_is_new(user):
    script = "readlink " + " ".join(f"/proc/self/ns/{name}" for name in NAMESPACES)
    outside = user.host("sh", "-c", script, status=0).stdout.split()
    inside = user.run(sh=script, status=0).stdout.split()
    assert len(inside) == len(outside) == len(NAMESPACES)
    assert not set(inside) & set(outside)


@pytest.mark.root
@pytest.mark.parametrize("process", ["self", "1"])
def test_no_capabilities_and_no_way_to_gain_any(user, process):
    text = user.run("--", "cat", f"/proc/{process}/status", status=0).stdout
    status = dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)
    for name in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]:
        assert int(status[name], 16) == 0, name
    assert status["NoNewPrivs"] == "1"


def test_the_environment_is_clean(run):
    env = {"TOKEN": "made-up-secret", "WANTED": "yes", "LANG": "C.UTF-8"}
    r = run("--env", "WANTED", "--env", "SET=a=b", "--", "env", env=env, status=0)
    inside = dict(line.split("=", 1) for line in r.stdout.splitlines())
    assert "made-up-secret" not in r.stdout
    assert (inside["WANTED"], inside["SET"], inside["LANG"]) == ("yes", "a=b", "C.UTF-8")
    assert inside["AGENTRUN_RUN"] == r.result["run"]


def test_only_the_standard_descriptors_are_inherited(user):
    with user.write("leak", "x").open() as leak:
        script = f"test -e /proc/self/fd/{leak.fileno()}"
        user.host("sh", "-c", script, pass_fds=[leak.fileno()], status=0)
        r = user.run(sh="ls /proc/$$/fd; true", pass_fds=[leak.fileno()], status=0)
    assert r.stdout.split() == ["0", "1", "2"]


@pytest.mark.root
def test_init_shows_nothing_and_takes_no_signal(user):
    r = user.run(
        py="""
        import os, signal
        print(open("/proc/1/cmdline").read().strip("\\0"))
        for look in (lambda: open("/proc/1/environ"), lambda: open("/proc/1/mem"),
                     lambda: os.readlink("/proc/1/fd/3"), lambda: os.readlink("/proc/1/exe")):
            try:
                look()
            except PermissionError:
                print("closed")
        for number in range(1, signal.NSIG):
            os.kill(1, number)
        print(len([name for name in os.listdir("/proc") if name.isdigit()]))
        """,
        status=0,
    )
    assert r.stdout.split() == ["agentrun-init", *["closed"] * 4, "2"]


def test_ignored_and_blocked_signals_are_not_inherited(user):
    script = "trap '' USR1 HUP; agentrun -- grep -E 'Sig(Ign|Blk)' /proc/self/status"
    r = user.host("sh", "-c", script, status=0)
    assert [int(line.split()[1], 16) for line in r.stdout.splitlines()] == [0, 0]


def test_orphans_are_reaped(run):
    run(
        sh="""
        orphan=$(sh -c 'true & echo $!')
        for i in $(seq 500); do test -e /proc/$orphan || exit 0; sleep 0.02; done; exit 1
        """,
        status=0,
    )


def test_what_the_agent_leaves_running_ends_with_it(lab, run):
    run(sh="setsid sleep 7531 & exit 0", status=0)
    assert ["sleep", "7531"] not in lab.processes().values()


@pytest.mark.parametrize(
    ("command", "status", "outcome", "signal"),
    [
        (["sh", "-c", "exit 0"], 0, "exited", None),
        (["sh", "-c", "exit 124"], 124, "exited", None),
        (["sh", "-c", "kill -KILL $$"], 137, "signaled", 9),
        (["no-such-command"], 127, "error", None),
        (["/etc/passwd"], 126, "error", None),
    ],
)
def test_exit_status_and_result_agree(user, command, status, outcome, signal):
    copy = user.home / "result.json"
    r = user.run("--result", copy, "--", *command, status=status)
    assert json.loads(copy.read_text()) == r.result
    assert [r.result[key] for key in ("outcome", "exit_code", "signal")] == [
        outcome,
        status,
        signal,
    ]
    assert r.events("exit")[0]["exit_code"] == status


def test_options_end_at_the_command(run):
    r = run("run", "-q", "echo", "--timeout", "-q", status=0)
    assert (r.stdout, r.stderr) == ("--timeout -q\n", "")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--alow", "x", "--", "true"], "unknown option --alow"),
        (["--timeout"], "--timeout needs a value"),
        (["-q"], "no command to run"),
        (["ls"], "agentrun -- ls"),
    ],
)
def test_misuse_is_explained(run, args, message):
    assert message in run(*args, status=125).stderr


def test_root_runs_the_agent_and_the_router_as_the_reserved_uid(root):
    agent = root.spawn(sh="echo up; sleep 60")
    agent.wait_for("up")
    pids = agent.descendants()
    assert len(pids) >= 3
    for pid in pids:
        with open(f"/proc/{pid}/status") as file:
            status = dict(line.split(":", 1) for line in file)
        assert status["Uid"].split() == status["Gid"].split() == ["65530"] * 4
        assert status["Groups"].split() == []
    assert "above 0" in root.run("--", "true", env={"AGENTRUN_UID": "0"}, status=125).stderr


@pytest.mark.parametrize(
    "part",
    [
        None,
        "libexec/agentrun/agentrun-init",
        "libexec/agentrun/agentrun-router",
        "share/agentrun/seccomp/router.bpf",
        "share/agentrun/seccomp/default.bpf",
    ],
)
def test_a_step_that_fails_keeps_the_agent_from_starting(lab, user, tmp_path, part):
    tree, out = shutil.copytree(lab.prefix, tmp_path / "tree"), user.home / "out"
    out.mkdir()
    if part:
        (tree / part).write_bytes(b"\xff" * 8)
    copy = user.home / "result.json"
    flags = ["--write", out, "--result", copy]
    user.host(tree / "bin/agentrun", *flags, "--", "touch", out / "ran", status=125 if part else 0)
    assert os.listdir(out) == ([] if part else ["ran"])
    assert json.loads(copy.read_text())["outcome"] == ("error" if part else "exited")
