"""agentrun exec."""

import os
import re
import signal
import subprocess
import time

import pytest

from lab import wait_until
from sandboxes import Sandbox


@pytest.fixture
def box(user):
    box = Sandbox(user)
    yield box
    box.stop()


@pytest.mark.root
def test_streams_and_status(box):
    job = box.exec(sh="cat; echo err >/dev/stderr; exit 7", input="in", status=7)
    assert (job.stdout, job.stderr) == ("in", "err\n")
    data = os.urandom(3 << 20)
    assert box.exec("cat", input=data, status=0).stdout_bytes == data
    box.exec("true", input=data, status=0)


def test_streams_flow_while_it_runs(box):
    job = box.spawn("cat", stdin=subprocess.PIPE)
    job.send("first\n")
    job.wait_for("first")
    job.close_stdin()
    job.wait(status=0)


def test_a_closed_reader_ends_the_job_and_lost_output_is_an_error(user, box):
    piped = user.host("sh", "-c", f"agentrun exec {box.id} yes | head -1", status=0)
    assert piped.stdout == "y\n"
    full = user.host("sh", "-c", f"agentrun exec {box.id} echo hi >/dev/full", status=125)
    assert "output was lost" in full.stderr


CONFINEMENT = """
grep -E '^(Cap|Seccomp|NoNewPrivs|Sig(Blk|Ign)|Umask)' /proc/self/status
readlink /proc/self/ns/mnt /proc/self/ns/net /proc/self/ns/pid
cat /proc/self/cgroup; grep -v locks /proc/self/limits; ls /proc/self/fd
unshare -U true 2>&1; touch /usr/x 2>&1
"""


@pytest.mark.root
def test_a_job_is_confined_as_the_agent_is(user):
    own = CONFINEMENT + "id; pwd; env | sort; readlink /proc/self/ns/user\n"
    box = Sandbox(user, "--set", "limits.processes=200", sh=own + "echo done; sleep 60")
    log = box.directory / "output.log"
    wait_until(lambda: log.read_text().endswith("done\n"))
    assert "Seccomp:\t2" in log.read_text()
    # A job has one more filter, which keeps its mark.
    marked = re.sub(r"(?<=Seccomp_filters:\t)\d+", lambda n: str(int(n[0]) + 1), log.read_text())
    assert box.exec(sh=own).stdout + "done\n" == marked
    assert marked.startswith(box.exec("--user", "nobody", sh=CONFINEMENT).stdout or "?")


def test_a_job_has_the_network_rules(user, net):
    good, bad = net.http("good.test"), net.http("bad.test")
    box = Sandbox(user, "--allow", "good.test")
    box.exec(sh="curl -s good.test; curl -s bad.test", status=6)
    assert len(good.requests) == 1
    assert bad.connections == []


def test_cwd_and_environment_are_its_own(user, box):
    box.exec("mkdir", "sub", status=0)
    flags = ["--cwd", "sub", "--env", "A=made-up secret", "--env", "B"]
    job = box.exec(*flags, sh='echo "$(pwd) $A $B"', env={"B": "b"})
    assert job.stdout == f"{user.workspace}/sub made-up secret b\n"
    assert box.exec(sh='echo "$(pwd) $A"').stdout == f"{user.workspace} \n"
    assert box.events("exec")[1]["env"] == ["A", "B"]
    assert "made-up secret" not in (box.directory / "audit.jsonl").read_text()
    assert [event["exit_code"] for event in box.events("exec_exit")] == [0, 0, 0]


@pytest.mark.root
def test_another_user(box):
    job = box.exec("--user", "nobody", sh="id -un; echo $USER", status=0)
    assert job.stdout == "nobody\nnobody\n"


def test_each_way_to_end_has_its_result(box):
    for args, expected in [
        (["sh", "-c", "exit 125"], ("exited", 125, None)),
        (["sh", "-c", "kill -9 $$"], ("signaled", 137, None)),
        (["--timeout", "50ms", "sleep", "60"], ("aborted", 124, "timeout")),
        (["no-such-command"], ("error", 127, "exec")),
        (["/etc/passwd"], ("error", 126, "exec")),
        (["--cwd", "/nowhere", "true"], ("error", 125, "cwd")),
        (["--user", "no-such-user", "true"], ("error", 125, "user")),
        (["--env", "=x", "true"], ("error", 125, "failed")),
    ]:
        result = box.job_result(*args)
        assert (result["outcome"], result["exit_code"], result.get("reason")) == expected


@pytest.mark.parametrize("as_user", [[], ["--user", "nobody"]])
def test_a_time_out_kills_its_whole_tree_and_no_other(box, as_user):
    box.exec(sh="sleep 601 &", status=0)
    script = "(setsid sleep 602 &); trap '' TERM; sleep 602"
    box.exec("--timeout", "300ms", *as_user, sh=script, status=124)
    wait_until(lambda: not box.has_process("^sleep 602"))
    assert box.has_process("^sleep 601")


@pytest.mark.parametrize(
    "call",
    [
        "libc.setrlimit(LOCKS, new)",
        "libc.prlimit(0, LOCKS, new, old)",
        "libc.syscall({'x86_64': 160, 'aarch64': 164}[os.uname().machine], LOCKS, new)",
    ],
)
def test_a_job_cannot_shed_its_time_out_by_changing_a_limit(box, call):
    code = f"""import ctypes, os, resource
libc, LOCKS = ctypes.CDLL(None), 10
new, old = (ctypes.c_uint64 * 2)(100, 100), (ctypes.c_uint64 * 2)()
if os.fork() == 0:
    os.setsid()
    {call}
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("changed", resource.getrlimit(LOCKS)[1] > 100, flush=True)
    os.execlp("sleep", "sleep", "604")
os.wait()"""
    assert box.exec("--timeout", "700ms", py=code, status=124).stdout == "changed True\n"
    wait_until(lambda: not box.has_process("^sleep 604"))


def test_a_job_that_outlives_its_time_out_under_a_stopped_supervisor_is_aborted(box):
    supervisor = box.status()["pid"]
    job = box.spawn("--timeout", "1s", sh="setsid sleep 605 & echo up; sleep 1.1; echo late")
    job.wait_for("up")
    os.kill(supervisor, signal.SIGSTOP)
    job.wait_for("late")
    time.sleep(0.1)
    os.kill(supervisor, signal.SIGCONT)
    job.wait(status=124)
    wait_until(lambda: not box.has_process("^sleep 605"))


def test_what_is_left_behind_may_go_on_writing(box):
    box.exec(sh="(until [ -e go ]; do sleep .02; done; seq 100000 && touch written) &", status=0)
    box.exec(sh="touch go; until [ -e written ]; do sleep .02; done", status=0, timeout=20)
    box.exec(sh="timeout 20 yes >&2 &", stderr=subprocess.DEVNULL, status=0, timeout=10)


def test_signals_are_passed_on_and_a_killed_caller_takes_the_job(box):
    job = box.spawn(sh="trap 'echo got' USR1; setsid sleep 603 & echo up; while :; do wait; done")
    wait_until(lambda: box.has_process("^sleep 603"))
    job.signal(signal.SIGUSR1)
    job.wait_for("got")
    assert box.has_process("^sleep 603")
    job.signal(signal.SIGKILL)
    wait_until(lambda: not box.has_process("^sleep 603"))


def test_a_terminal_on_request(box):
    # The program that answers is the one interrupted: dash can lose a ^C while it starts a command.
    job = box.spawn("-t", sh="stty size; tty; exec sed 's/^/got /'", tty=True)
    job.wait_for("/dev/pts/").send("word\r")
    job.wait_for("got word").send("\x03")
    assert "24 80" in job.wait(status=130).stdout
    assert box.exec("-t", sh="test -t 0 && cat >/dev/null", input="x\n", status=0).stdout == "x\r\n"
    box.exec(sh="test -t 0", tty=True, status=1)


@pytest.mark.parametrize("how", ["stop", "supervisor killed", "wall"])
def test_a_dead_sandbox_is_not_a_failed_command(user, tmp_path, how):
    box = Sandbox(user, "--timeout", "2s" if how == "wall" else "1h")
    job = box.spawn("--result", tmp_path / "during.json", sh="echo up; sleep 60")
    if how == "stop":
        job.wait_for("up")
        box.stop()
    elif how == "supervisor killed":
        job.wait_for("up")
        os.kill(box.status()["pid"], signal.SIGKILL)
    job.wait(status=125)
    assert '"sandbox-ended"' in (tmp_path / "during.json").read_text()
    assert box.job_result("true", status=125)["reason"] == "sandbox-ended"
    user.run("cp", f"{box.id}:/etc/passwd", "-", status=125)


def test_a_long_argument_list(box):
    job = box.exec("--", "sh", "-c", 'echo "$@" | wc -c', "-", *["x" * 65535] * 16, status=0)
    assert int(job.stdout) == 1 << 20
    assert len(box.events("exec")[0]["command_sha256"]) == 64


def test_idle_waits_for_a_job(user):
    box = Sandbox(
        user,
        "--set",
        "limits.idle=1s",
        "--",
        "sh",
        "-c",
        "until [ -e go ]; do echo; sleep .1; done; sleep 60",
    )
    box.exec(sh="touch go; sleep 1.5", status=0)
    assert '"reason":"idle"' in user.run("wait", "--json", box.id, status=124).stdout
