"""The limits on amounts: memory, processes, output and upload."""

import os
import shutil
import signal
import tempfile
import time
import uuid
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from lab import wait_until


def limits(**values):
    return [word for key, value in values.items() for word in ("--set", f"limits.{key}={value}")]


def assert_aborted(r, reason, method):
    assert (r.returncode, r.result["outcome"], r.result["reason"]) == (124, "aborted", reason)
    assert [event["reason"] for event in r.events("abort")] == [reason]
    how = r.result["limits"][reason]
    assert (how["enforced_by"], how["best_effort"]) == (method, method == "sampling")


@pytest.fixture
def delegated(user):
    """An empty cgroup of the user's, below one that already hands both controllers down."""
    parent = Path(os.environ.get("AGENTRUN_TEST_CGROUP", "/sys/fs/cgroup"))
    control = parent / "cgroup.subtree_control"
    if not os.access(control, os.W_OK) or not {"memory", "pids"} <= {*control.read_text().split()}:
        pytest.skip(f"{parent} hands down no memory and pids controllers: set AGENTRUN_TEST_CGROUP")
    home = parent / f"agentrun-test-{uuid.uuid4().hex}"
    home.mkdir()
    for name in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"]:
        os.chown(home / name, user.uid, user.gid)
    yield home
    (home / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (home / "cgroup.events").read_text())
    for folder, _, _ in os.walk(home, topdown=False):
        os.rmdir(folder)


def spawn_in(cgroup, user, *args, script='exec "$@"'):
    """Starts agentrun as `systemd-run --scope` would."""
    wait = "until [ -e go$$ ]; do sleep 0.02; done; "
    process = user.host_spawn("sh", "-c", wait + script, "sh", "agentrun", *args, stdin=PIPE)
    callers = cgroup / "agentrun-callers"
    ((callers if callers.exists() else cgroup) / "cgroup.procs").write_text(str(process.pid))
    user.write(f"go{process.pid}", "")
    return process


@pytest.fixture(params=["sampling", "cgroup"])
def method(request):
    return request.param


@pytest.fixture
def hog(request, lab, user, method):
    probe = lab.compile(Path(__file__).parents[1] / "support/probes/hog.c", "-pthread")
    home = request.getfixturevalue("delegated") if method == "cgroup" else None

    def start(kind, amount, script='exec "$@"', **values):
        command = ["sh", "-c", script, "sh", probe, kind, str(amount)]
        args = [*limits(grace="10m", **values), "--read", probe, "--", *command]
        if home:
            return spawn_in(home, user, *args)
        return user.spawn(*args, stdin=PIPE, env={"AGENTRUN_CGROUP": "none"})

    return start


def finishes_well(process):
    process.wait_for("holding")
    process.close_stdin()
    process.wait(status=0)


@pytest.mark.parametrize(
    "kind",
    ["heap", "shared", "tmpfs", "memfd", "sysv", "leaderless", "undumpable", "own-descriptors"],
)
def test_a_hog_ends_its_own_run(hog, method, kind, setup):
    most = 120 if setup == "gvisor" else 24  # gVisor's own memory counts too
    neighbour = hog(kind, 8, memory=f"{most}M")
    neighbour.wait_for("holding")
    greedy = hog(kind, most + 16, memory=f"{most}M")
    greedy.wait()
    assert_aborted(greedy, "memory", method)
    assert greedy.result["limits"]["memory"]["limit_bytes"] == most << 20
    finishes_well(neighbour)


@pytest.mark.parametrize("kind", ["heap", "undumpable", "leaderless"])
def test_on_memory_kill_ends_the_largest_process_and_no_other(hog, method, kind):
    if (method, kind) == ("cgroup", "undumpable"):
        kind = "shared"  # the kernel does not count an unmapped memfd towards its holder
    script = """sleep 600 | "$1" heap 4 & small=$!
        for i in 1 2; do "$@"; echo "status $?"; done
        kill -0 $small && echo alive"""
    agent = hog(kind, 80, script, memory="48M", on_memory="kill")
    agent.wait(status=0)
    assert agent.stdout.count("status 137\n") == 2 and agent.stdout.endswith("alive\n")
    events = agent.events("oom_kill")
    assert sum(e["count"] for e in events) == agent.result["limits"]["memory"]["kills"] == 2
    assert "2 of the agent's processes were killed for lack of memory" in agent.stderr
    if method == "sampling":
        assert all(e["process"].startswith("hog") and e["bytes"] > 40 << 20 for e in events)


def test_on_memory_kill_of_the_agent_itself_reads_as_a_signal(hog):
    agent = hog("heap", 80, memory="48M", on_memory="kill")
    agent.wait(status=137)
    assert (agent.result["outcome"], agent.result["limits"]["memory"]["kills"]) == ("signaled", 1)


@pytest.mark.parametrize("method", ["sampling"])
def test_on_memory_kill_aborts_when_no_death_would_help(hog):
    agent = hog("tmpfs", 80, '"$@"; sleep 600', memory="48M", on_memory="kill")
    agent.wait()
    assert_aborted(agent, "memory", "sampling")


def wake_ups(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])


@pytest.mark.parametrize("method", ["sampling"])
@pytest.mark.parametrize(
    "script", ['exec "$@" later', 'read x; "$@"', 'head -c1; "$@"'], ids=["old", "forked", "next"]
)
def test_an_idle_sandbox_is_seldom_sampled_and_its_limit_still_holds(hog, script):
    agent = hog("heap", 40, f"echo up; {script}", memory="24M", processes=10)
    agent.wait_for("up")

    def dozes():
        before = wake_ups(agent.pid)
        time.sleep(0.5)
        return wake_ups(agent.pid) - before <= 2

    wait_until(dozes)
    agent.send("\n")
    agent.wait()
    assert_aborted(agent, "memory", "sampling")


def test_shared_pages_count_once(hog):
    agent = hog("each-once", 12, memory="44M")
    agent.wait_for("holding")
    time.sleep(0.6)  # samples are taken, and the forked processes come of age
    finishes_well(agent)


@pytest.mark.root
@pytest.mark.parametrize(("kind", "amount"), [("bomb", 600), ("threads", 11)])
def test_too_many_tasks_end_their_own_run(hog, method, kind, amount):
    neighbour = hog(kind, 10, processes=10, memory="1G")
    neighbour.wait_for("holding")
    bomb = hog(kind, amount, processes=10, memory="1G")
    bomb.wait()
    assert_aborted(bomb, "processes", method)
    finishes_well(neighbour)


@pytest.mark.root
def test_forks_fail_even_when_no_sample_is_taken(lab, user):
    probe = lab.compile(Path(__file__).parents[1] / "support/probes/hog.c", "-pthread")
    script = f"echo up; read go; ulimit -u 9999 || exec {probe} threads 400"
    agent = user.spawn(
        *limits(processes=10), "--read", probe, "--", "bash", "-c", script,
        stdin=PIPE, env={"AGENTRUN_CGROUP": "none"},
    )  # fmt: skip
    agent.wait_for("up")
    argv = lab.processes()
    pid = next(pid for pid in agent.descendants() if argv.get(pid, [""])[0] == "bash")
    agent.signal(signal.SIGSTOP)
    with open(f"/proc/{pid}/fd/0", "w") as pipe:
        pipe.write("\n")
    wait_until(lambda: len(os.listdir(f"/proc/{pid}/task")) > 200)
    wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "S")
    assert len(os.listdir(f"/proc/{pid}/task")) < 10 + 256
    agent.signal(signal.SIGCONT)
    agent.wait()
    assert_aborted(agent, "processes", "sampling")


def test_the_agent_cannot_raise_its_cgroup_limits(user, delegated):
    script = (
        "mkdir /tmp/c && mount -t cgroup2 none /tmp/c && echo mounted;"
        "echo max >/tmp/c/memory.max; echo max >/tmp/c/pids.max; mkdir /tmp/c/x; echo tried; read x"
    )
    flags = [*limits(memory="64M", processes=20), "--set", "sandbox.seccomp=nested"]
    agent = spawn_in(delegated, user, *flags, "--", "unshare", "-UrmC", "sh", "-c", script)
    agent.wait_for("tried")
    (cgroup,) = delegated.glob("agentrun-????????????")
    assert "mounted" in agent.stdout
    assert (cgroup / "memory.max").read_text() == f"{64 << 20}\n"
    assert (cgroup / "pids.max").read_text() == "21\n"
    agent.send("\n")
    agent.wait(status=0)
    assert not cgroup.exists()


@pytest.mark.parametrize("marked", [False, True])
def test_other_processes_are_moved_only_in_a_cgroup_marked_delegated(user, delegated, marked):
    if marked:
        os.setxattr(delegated, "user.delegate", b"1")
    agent = spawn_in(delegated, user, *limits(processes=9), "--", "true", script='"$@"; exit')
    agent.wait(status=0)
    assert (delegated / "agentrun-callers").exists() == marked
    assert (delegated / "cgroup.type").read_text() == "domain\n"
    assert agent.result["limits"]["processes"]["enforced_by"] == ["sampling", "cgroup"][marked]


def test_output_is_cut_at_the_limit(run):
    r = run("-q", *limits(output="100K"), sh="yes | head -c 60K; yes | head -c 9M >&2; sleep 60")
    assert_aborted(r, "output", "counter")
    assert len(r.stdout) + len(r.stderr) == 100 << 10


@pytest.mark.parametrize("stdout", [{}, {"stdout": DEVNULL}])
@pytest.mark.parametrize(("size", "status"), [(1024, 0), (1025, 124)])
def test_the_last_byte_of_output_counts_though_the_agent_exits(run, size, status, stdout):
    run(*limits(output="1K"), "--", "head", "-c", str(size), "/dev/zero", status=status, **stdout)


@pytest.mark.parametrize(("each", "status"), [(300_000, 0), (3_000_000, 124)])
def test_upload_is_summed_over_connections_and_stops_at_the_limit(run, net, each, status):
    got = []

    def sink(sock):
        while data := sock.recv(1 << 20):
            got.append(len(data))

    server = net.tcp("sink.test", 9, sink)
    send = f"head -c {each} /dev/zero >/dev/tcp/sink.test/9"
    script = f"trap '' TERM; head -c 400000 /dev/zero >/dev/tcp/sink.test/9; {send}; {send}; true"
    r = run(
        "--allow", "sink.test:9", *limits(upload="1M"), "--", "bash", "-c", script, status=status
    )
    wait_until(lambda: all(connection.closed for connection in server.connections))
    if status:
        assert_aborted(r, "upload", "counter")
        assert 400_000 < sum(got) <= sum(e["bytes_up"] for e in r.events("close")) == 1 << 20
    else:
        wait_until(lambda: sum(got) == 1_000_000)


@pytest.mark.parametrize(("requests", "status"), [(3, 0), (300, 124)])
def test_allowed_requests_cannot_grow_the_record_without_bound(run, net, requests, status):
    server = net.http("good.test")
    script = f"trap '' TERM; for i in $(seq {requests}); do curl -s good.test; done"
    r = run("--allow", "good.test", *limits(record="20K", grace="1m"), sh=script, status=status)
    assert (r.run_dir / "audit.jsonl").stat().st_size < 40 << 10
    if status:
        assert_aborted(r, "record", "counter")
        assert 3 < len(server.requests) < requests
    run("verify", r.result["run"], status=0)


def test_the_record_is_bounded_by_default(run):
    assert run("--", "true", status=0).result["limits"]["record"]["limit_bytes"] == 2 << 30


def test_a_process_that_hides_its_files_from_the_sampler_is_reported(user):
    """A program that only root can read is closed to its user, even in a user namespace."""
    sealed = Path(tempfile.mkdtemp(dir="/var/tmp")) / "sleep"
    flags = [*limits(memory="64M", disk="8M"), "--write", sealed.parent]
    try:
        sealed.parent.chmod(0o755)
        shutil.copy("/bin/sleep", sealed)
        if sealed.stat().st_uid == user.uid:
            pytest.skip("it takes root to make a file of another user")
        for mode, incomplete in [(0o755, None), (0o711, True)]:
            sealed.chmod(mode)
            r = user.run(*flags, "--", sealed, "0.3", env={"AGENTRUN_CGROUP": "none"}, status=0)
            for key in ("memory", "disk"):
                assert r.result["limits"][key].get("incomplete") == incomplete
                assert (f"limits.{key} may have counted too little" in r.stderr) == bool(incomplete)
    finally:
        shutil.rmtree(sealed.parent)


def test_limits_that_need_no_sampling_cause_no_wake_ups(user):
    agent = user.spawn(*limits(output="1M", upload="1M"), sh="echo up; read x", stdin=PIPE)
    agent.wait_for("up")

    def slept_through():
        status = Path(f"/proc/{agent.pid}/status")
        before = status.read_text().split("voluntary_ctxt_switches")[1:]
        time.sleep(1.1)
        return status.read_text().split("voluntary_ctxt_switches")[1:] == before

    wait_until(slept_through)


@pytest.mark.parametrize(
    "setting", ["processes=0", "memory=0", "output=-1", "upload=lots", "on_memory=ignore"]
)
def test_a_limit_that_makes_no_sense_is_refused(run, setting):
    r = run("--set", f"limits.{setting}", "--", "true", status=125)
    assert f"limits.{setting.split('=')[0]}" in r.stderr
