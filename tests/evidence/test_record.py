"""What a run leaves behind: its record, its result, and the ways to find and read them."""

import hashlib
import json
import shutil
import signal
import stat
import subprocess

import pytest

from lab import wait_until

FIXTURE_RUN = "0123456789ab"


@pytest.fixture
def stored(user, lab):
    """A run in the first stored format, in the user's state directory."""
    for path in (lab.source / "tests/fixtures/run-v1").iterdir():
        copy = user.write(f"run/{path.name}", path.read_bytes())
    (user.state / "runs").mkdir(parents=True)
    return shutil.move(copy.parent, user.state / "runs" / FIXTURE_RUN)


def logged_run(user, what, **options):
    first = user.run("log", what, "--json", status=0, **options).stdout.splitlines()[0]
    return json.loads(first)["run"]


def start_waiting(user, *args):
    process = user.spawn(*args, sh="echo ready; read x", stdin=subprocess.PIPE)
    process.wait_for("ready")
    return process


@pytest.mark.root
def test_the_chain_checks_with_any_sha256(user, net):
    net.http("good.test")
    script = "curl -s good.test; curl -s bad.test; exit 3"
    r = user.run("--allow", "good.test", "--result", "copy.json", sh=script, status=3)

    lines = (r.run_dir / "audit.jsonl").read_bytes().splitlines()
    prev = "0" * 64
    for seq, line in enumerate(lines, 1):
        event = json.loads(line)
        assert (event["seq"], event["prev"], event["run"]) == (seq, prev, r.run_dir.name)
        prev = hashlib.sha256(line).hexdigest()
    assert [json.loads(lines[i])["event"] for i in (0, -1)] == ["start", "exit"]
    assert r.result["record"] == {"events": len(lines), "hash": prev}
    assert (r.result["outcome"], r.result["exit_code"]) == ("exited", 3)
    assert r.result["denials"] == sum(e.get("count", 1) for e in r.events(decision="deny")) > 0
    assert json.loads((user.workspace / "copy.json").read_text()) == r.result
    assert user.run("log", "last", "--json", status=0).stdout_bytes.splitlines() == lines

    assert json.loads((r.run_dir / "run.json").read_text())["command"] == ["sh", "-c", script]
    policy = user.run("policy", "hash", r.run_dir / "policy.ini", status=0)
    assert policy.stdout.strip() == r.result["egress_hash"]


def test_the_suggested_flag_works(user, net):
    server = net.http("wanted.test")
    denied = user.run(sh="curl -s wanted.test; echo x > new", status=0)
    assert server.requests == []
    assert "exited with status 0" in denied.stderr and "1 file changed" in denied.stderr
    flag = denied.stderr.split(" add ")[1].splitlines()[0].split()
    assert user.run(*flag, "-q", sh="curl -s wanted.test", status=0).stderr == ""
    assert len(server.requests) == 1


def test_agent_text_stays_text(user):
    hostile = "\x1b]0;title\x07\x9b2J\x7f\r\nforged \u202e \udcff"
    r = user.run("--", "true", hostile, status=0)
    shown = user.run("log", "last", status=0).stdout
    assert "forged" in shown and f" mounts=({len(r.events('start')[0]['mounts'])})" in shown
    assert all(line.isascii() and line.isprintable() for line in shown.split("\n"))
    assert shown.count("\n") == len(r.events())


def test_last_is_per_directory(user):
    other = user.write("other/file", "").parent
    here = user.run("--", "true", status=0).run_dir.name
    assert "no run was started from" in user.run("log", "last", cwd=other, status=125).stderr
    there = user.run("--", "true", cwd=other, status=0).run_dir.name
    assert (logged_run(user, "last"), logged_run(user, "last", cwd=other)) == (here, there)
    assert logged_run(user, there[:8]) == there


def test_a_live_name_is_taken_until_its_run_ends(user):
    first = start_waiting(user, "--name", "web", "--group", "one")
    live = logged_run(user, "web")
    assert "still running" in user.run("log", "one/web", status=0).stderr
    refused = user.run("--name", "web", "--group", "one", "--", "true", status=125)
    assert live in refused.stderr and len(user.runs()) == 1
    user.run("--name", "web", "--group", "two", "--", "true", status=0)
    first.send("\n")
    first.wait(status=0)
    user.run("--name", "web", "--group", "one", "--", "true", status=0)
    assert logged_run(user, "one/web") != live


def test_following_a_live_run(user):
    live = user.spawn(sh="echo ready; read x; curl -s a.test; read x", stdin=subprocess.PIPE)
    live.wait_for("ready")
    follower = user.spawn("log", "--follow", "--json").wait_for('"start"')
    live.send("\n")
    follower.wait_for("a.test")
    live.send("\n")
    live.wait(status=0)
    assert follower.wait(status=0).stdout == (live.run_dir / "audit.jsonl").read_text()
    assert follower.stderr == ""


def test_a_crash_never_reads_as_success(user):
    user.run("--result", "r.json", "--", "true", status=0)
    victim = start_waiting(user, "--result", "r.json", "--name", "victim")
    victim.signal(signal.SIGKILL)
    victim.wait()
    shown = user.run("log", "victim", status=0)
    assert "crashed" in shown.stderr and " start " in shown.stdout
    assert not (user.workspace / "r.json").exists()
    assert not (user.state / "runs" / logged_run(user, "victim") / "result.json").exists()


def test_a_record_that_cannot_grow_ends_the_run(user, net):
    server = net.http("good.test")
    script = "echo ready; read x; curl -s good.test/a; read x; curl -s good.test/b"
    r = user.spawn("--allow", "good.test", sh=script, stdin=subprocess.PIPE)
    r.wait_for("ready")
    r.send("\n")
    wait_until(lambda: r.events("close"))
    size = (user.runs()[0] / "audit.jsonl").stat().st_size
    user.host("prlimit", f"--pid={r.pid}", f"--fsize={size + 10}", status=0)
    r.send("\n")
    r.wait(status=125)
    assert "cannot write the record" in r.stderr
    assert r.result["outcome"] == "error"
    assert len(server.connections) == 1
    assert "incomplete" in user.run("log", "last", status=0).stderr


def test_the_state_directory_must_be_private(user):
    state = user.home / "new/state"
    user.env["AGENTRUN_HOME"] = str(state)
    user.run("--", "true", status=0)
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    state.chmod(0o777)
    assert "other users can write" in user.run("--", "true", status=125).stderr
    assert len(list((state / "runs").iterdir())) == 1


def test_a_stored_run_is_read_with_kinds_unknown_to_us(user, stored):
    r = user.run("log", "last", cwd="/", status=0)  # found through run.json
    assert [line.split(" ", 1)[1] for line in r.stdout.splitlines()[1:]] == [
        'connect allow good.test:80 rule="allow = good.test" reason=allowed',
        "dns     deny  bad.test rule=default reason=not-allowed count=2",
        'a-later-kind "two words"="\\u001B[2J" nested={"a":[1,true]}',
        "exit    outcome=exited exit_code=0",
    ]
    assert r.stderr == ""


def test_only_the_denials(user, stored):
    shown = user.run("log", FIXTURE_RUN, "--denied", "--json", status=0).stdout
    assert [json.loads(line)["seq"] for line in shown.splitlines()] == [3]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda lines: [x.replace("bad.test", "sad.test") for x in lines], "audit.jsonl:4: "),
        (lambda lines: lines[:2] + lines[3:], "missing or out of order"),
        (lambda lines: lines[:-1], "do not end as result.json says"),
        (lambda lines: [*lines[:-1], lines[-1].replace("exited", "edited")], "do not end as"),
        (lambda lines: [*lines, "{"], "do not end as"),
        (lambda lines: [x.replace('"format":1', '"format":2') for x in lines], "newer agentrun"),
    ],
)
def test_damage_is_reported(user, stored, damage, words):
    record = stored / "audit.jsonl"
    record.write_text("".join(damage(record.read_text().splitlines(keepends=True))))
    assert words in user.run("log", FIXTURE_RUN, status=125).stderr


@pytest.mark.parametrize("path", [{}, {"LD_LIBRARY_PATH": "/opt/lib:"}], ids=["unset", "cwd"])
def test_a_long_record_takes_no_library_from_where_the_agent_writes(user, net, path):
    net.http("api.test")
    policy = user.policy("[service api]\nhost = api.test:80\nallow = GET /**")
    env = {"LD_DEBUG": "files", **path}
    r = user.run("-p", policy, sh="curl -so /dev/null 'api.test/[1-510]'", env=env, status=0)
    assert len(r.events()) > 1000 and ("file=libcrypto" in r.stderr) == (not path)
    user.run("verify", "last", status=0)
