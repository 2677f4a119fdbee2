"""The jobs, copies and phases of a long-lived sandbox, recorded and repeated."""

import json
import os
import signal
import subprocess

import pytest

from lab import wait_until

RANDOM = "od -An -N8 -tu1 /dev/urandom"


def start(user, *flags):
    return user.run("start", "--record", "--set=limits.grace=1s", *flags, status=0).stdout.strip()


def verdict(user, *arguments, status=0, **options):
    return json.loads(user.run("replay", "--json", *arguments, status=status, **options).stdout)


def export(user, box):
    """Returns the bundle, and the environment of a state directory that has never seen the run."""
    bundle = user.tmp / "sample.bundle"
    user.run("export", box, bundle, status=0)
    return bundle, {"AGENTRUN_HOME": str(user.home / "elsewhere")}


def steps(user, box):
    lines = (user.state / "runs" / box / "recording/jobs.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines[1:]]


@pytest.mark.root
def test_jobs_copies_and_phases_travel_in_a_bundle(user, net):
    web = net.http("web.test")
    user.write(user.home / "task/sub/given", "given\n")
    box = start(user, "--allow", "web.test")
    user.run("cp", user.home / "task", f"{box}:/tmp/task", status=0)
    user.run("cp", "-", f"{box}:/tmp/task/note", input="note\n", status=0)
    script = 'cat - sub/given note >made; curl -s web.test; echo "$WORD"; date +%s.%N; exit 3'
    flags = "--cwd=/tmp/task", "--env=WORD=word"
    first = user.run("exec", box, *flags, sh=script, input="typed\n", status=3)
    assert first.stdout.startswith("hello from web.test\nword\n")
    user.run("policy", "set", box, "offline", status=0)
    user.run("exec", box, sh="cp /tmp/task/made answer; curl -s web.test", status=6)
    user.run("exec", box, "--", "no-such-program", status=127)
    user.run("cp", f"{box}:/tmp/task", user.home / "out", status=0)
    assert user.run("cp", f"{box}:answer", "-", status=0).stdout == "typed\ngiven\nnote\n"
    user.run("stop", box, status=0)
    user.run("verify", box, status=0)

    bundle, elsewhere = export(user, box)
    found = verdict(user, bundle, env=elsewhere)
    assert found["jobs"] == {"same": True, "count": 7, "differ": []}
    assert found["files"]["same"] and found["unreplayable"] == [] and len(web.requests) == 1
    assert "+typed" in user.run("diff", found["run"], env=elsewhere, status=0).stdout

    look = 'pwd; echo "$WORD"; ls; exit 9'
    before = user.run("replay", "--shell=3", bundle, input=look, env=elsewhere, status=9)
    assert before.stdout == "/tmp/task\nword\nnote\nsub\n"
    assert "stopped before job 3: sh -c 'cat - sub/given" in before.stderr
    last = user.run("replay", "--shell=last", bundle, sh="cat /tmp/task/made", env=elsewhere)
    assert last.stdout == "typed\ngiven\nnote\n"
    assert "there is no job 8: 7 were" in user.run("replay", "--shell=8", box, status=125).stderr

    (user.state / "runs" / box / "recording/jobs.data").write_bytes(b"changed")
    assert "jobs.data" in (failed := user.run("verify", box, status=1)).stdout + failed.stderr


def test_the_first_job_that_differs_is_named(user):
    box = start(user)
    user.run("exec", box, sh=f"mkdir /tmp/d; {RANDOM} | tee /tmp/d/n >&2", status=0)
    user.run("exec", box, sh="echo steady; cat /tmp/d/n", status=0)
    user.run("cp", f"{box}:/tmp/d", user.home / "out", status=0)
    user.run("exec", box, sh='test -z "$EXTRA"', status=0)
    user.run("stop", box, status=0)
    said = user.run("replay", box, status=1).stderr
    assert "jobs: 2 of 4 differ, first job 2: sh -c 'echo steady; cat /tmp/d/n'" in said
    assert "output, from line 2" in said and "--shell=2 stops before it" in said
    assert verdict(user, "--env=EXTRA=1", box, status=1)["jobs"]["differ"] == [2, 3, 4]


def test_jobs_that_overlapped_do_so_again(user):
    box = start(user)
    script = "mkfifo /tmp/f; echo ready; cat /tmp/f; read b; echo $b >/tmp/b; echo done"
    server = user.spawn("exec", box, sh=f"{script}; exec sleep 60", stdin=subprocess.PIPE)
    server.wait_for("ready")
    user.run("exec", box, sh="test -p /tmp/f && echo first >/tmp/f", status=0)
    server.send("second\n")
    server.wait_for("done")
    assert user.run("exec", box, sh="cat /tmp/b", status=0).stdout == "second\n"
    server.signal(signal.SIGTERM)
    server.wait(status=143)
    chatter = "while :; do echo line; sleep 0.01; done"
    user.run("exec", box, "--timeout=100ms", sh=chatter, status=124)
    killed = user.spawn("exec", box, sh="echo ready; exec sleep 60")
    killed.wait_for("ready")
    killed.signal(signal.SIGKILL)
    wait_until(lambda: sum(step["step"] == "exit" for step in steps(user, box)) == 5)
    left = user.spawn("exec", box, sh=chatter)
    left.wait_for("line")
    user.run("stop", box, status=0)
    assert verdict(user, box)["jobs"] == {"same": True, "count": 6, "differ": []}


def test_a_pause_is_kept_only_while_something_runs(user):
    box = start(user)
    user.run("exec", box, sh="true", status=0)
    user.run("exec", box, sh="(sleep 0.3; echo late; touch ready) &", status=0)
    wait_until(lambda: list((user.state / "runs" / box).glob("files/**/ready")))
    user.run("exec", box, sh="until test -e ready; do sleep 0.05; done", status=0)
    user.run("stop", box, status=0)
    pauses = [step.get("after_ms", 0) for step in steps(user, box) if step["step"] == "exec"]
    assert pauses[:2] == [0, 0] and pauses[2] > 0
    assert verdict(user, box)["same"]


@pytest.mark.slow
def test_large_streams_pass_whole_and_little_output_is_kept(user):
    data = os.urandom(20 << 20)
    box = start(user)
    assert user.run("exec", box, sh="cat", input=data, status=0).stdout_bytes == data
    user.run("exec", box, sh="head -c 1", input=data, status=0)
    assert user.host("sh", "-c", f"agentrun exec {box} -- yes | head -1").stdout == "y\n"
    user.run("stop", box, status=0)
    kept = [s["length"] for s in steps(user, box) if s["step"] == "output" and s["job"] == 1]
    assert sum(kept) <= 16 << 20
    assert verdict(user, box)["jobs"]["same"]


def test_a_client_may_read_only_after_the_result(user, lab):
    box = start(user)
    client = """if True:
        import fcntl, json, os, socket, struct, sys
        os.chdir(sys.argv[1])
        control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        control.connect("control")
        job, (reader, writer) = os.memfd_create("job"), os.pipe()
        os.write(job, b"ahead\\0a-c100000\\0a/dev/zero\\0")
        request = struct.pack("I", 1) + b'{"request": "exec", "streams": 2}'
        socket.send_fds(control, [request], [job, writer])
        print(json.loads(control.recv(9999)[4:])["exit_code"])
        print(len(os.read(reader, fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ))))
    """
    done = user.host("python3", "-c", client, user.state / "runs" / box, status=0)
    assert done.stdout == "0\n100000\n"
    user.run("stop", box, status=0)


def test_a_secret_among_a_jobs_variables_is_not_kept(user):
    policy = user.policy("[service s]\nhost = s.test\nallow = GET /\nsecret = env:HELD\n")
    user.env["HELD"] = "made-up-and-held-outside"
    box = start(user, "-p", policy)
    flags = "--env=API_TOKEN=made-up-1234", f"--env=PLAIN={user.env['HELD']}"
    user.run("exec", box, *flags, sh='echo "${#API_TOKEN}"', status=0)
    user.run("stop", box, status=0)
    assert b"made-up" not in (user.state / "runs" / box / "recording/jobs.data").read_bytes()
    assert "could read API_TOKEN" in user.run("export", box, "b", status=0).stderr
    assert verdict(user, box, status=1)["jobs"]["first"]["replayed"] == "20"
    assert verdict(user, "--env=API_TOKEN=made-up-5678", box)["same"]


def test_a_terminal_is_given_again_but_not_what_was_typed(user):
    box = start(user)
    user.run("exec", box, "--tty", sh="test -t 0 && test -t 1", status=0)
    user.run("exec", box, "--tty", "--", "cat", input="typed\n", status=0)
    user.run("stop", box, status=0)
    found = verdict(user, box)
    assert found["unreplayable"] == ["what was typed at a job's terminal"]


@pytest.mark.slow
def test_a_sandbox_that_ran_out_of_time_is_stopped_after_its_last_job(user):
    box = start(user, "--set=limits.wall=2s")
    user.run("exec", box, sh="touch made; exec sleep 60", status=125)
    user.run("wait", box, status=124)
    said = user.run("replay", "--pause=1s", "--set=limits.wall=1m", box, status=0).stderr
    assert "exit status: not compared" in said and "changed files: same" in said


def test_jobs_beside_the_runs_own_command(user):
    script = "mkfifo /tmp/f; echo ready; cat /tmp/f; read line; echo $line"
    first = user.spawn("run", "--record", "--name=it", sh=script, stdin=subprocess.PIPE)
    first.wait_for("ready")
    user.run("exec", "it", sh="exec 3>/tmp/f; echo job >&3; sleep 60 &", status=0)
    first.wait_for("job")
    user.run("stop", "it", status=0)
    assert verdict(user, "it")["jobs"]["same"]


@pytest.mark.parametrize(
    "line",
    [
        {"step": "exec", "job": 3},
        {"step": "exec", "job": 2, "length": 1 << 40},
        {"step": "input", "job": 1},
        {"step": "signal", "job": 9, "signal": 9},
        {"step": "host-command"},
        {"step": "policy"},
    ],
)
def test_damaged_steps_are_refused_before_anything_runs(user, line):
    box = start(user)
    user.run("exec", box, sh="true", status=0)
    user.run("stop", box, status=0)
    with (user.state / "runs" / box / "recording/jobs.jsonl").open("a") as file:
        print(json.dumps(line), file=file)
    said = user.run("replay", box, status=125).stderr
    assert "is damaged at line" in said or "policy.1.ini is missing" in said
    assert len(user.runs()) == 1


def test_format_1_still_replays(user, lab):
    bundle = user.write("b", (lab.source / "tests/fixtures/bundle-jobs-v1.tar.zst").read_bytes())
    assert verdict(user, bundle)["jobs"] == {"same": True, "count": 2, "differ": []}
    last = user.run("replay", "--shell=last", bundle, sh="cat answer", status=0)
    assert last.stdout == "piped\nfrozen\ncopied\n"
