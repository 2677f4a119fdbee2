"""Secrets: where they come from, when they are read again, and where they must never be."""

import base64
import json
import subprocess
import time
from urllib.parse import quote

import pytest

from lab import Response, wait_until
from lab.registries import GitHost

SECRET = "made-up-5f1c/9e+secret"
GET = "curl -s -o /dev/null -w '%{http_code}\\n' https://api.test/"
# The script never holds the secret whole, or it would find itself.
SEARCH = """
    head=made-up-5f1c; printf '%s\\n' "$head/9e+secret" > /tmp/needle
    cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2> /dev/null | grep -qaFf /tmp/needle && echo proc
    grep -rlsFf /tmp/needle . ~ /tmp /run /etc/[a-q]* /dev/shm $MORE | grep -v /tmp/needle
    echo searched
"""


@pytest.fixture
def service(user, lab):
    def policy(*lines):
        head = f"[network]\nca = {lab.ca.file}\n[service api]\nhost = api.test\nallow = * /**\n"
        return "-p", user.policy(head + "\n".join(lines) + "\n")

    return policy


def sent(server):
    return [request.headers["Authorization"] for request in server.requests]


def on_demand(user, *flags):
    """A live run, and a function that has it make one request and returns the status."""
    run = user.spawn(*flags, sh=f"echo up; while read _; do {GET}; done", stdin=subprocess.PIPE)
    run.wait_for("up\n")

    def request():
        done = run.stdout.count("\n")
        run.send("\n")
        wait_until(lambda: run.stdout.count("\n") > done)
        return int(run.stdout.split()[-1])

    return run, request


def assert_not_stored(user, run):
    assert SECRET not in run.stdout + run.stderr
    for path in user.state.rglob("*"):
        assert not path.is_file() or SECRET.encode() not in path.read_bytes(), path


@pytest.mark.root
@pytest.mark.parametrize("kind", ["env", "file", "cmd"])
def test_git_clones_and_pushes_with_a_token_that_no_search_finds(user, net, lab, service, kind):
    git = GitHost(lab).add("project", {"note": "first\n"})
    login = "Basic " + base64.b64encode(f"x-access-token:{SECRET}".encode()).decode()
    refusal = Response("", status=401, headers={"WWW-Authenticate": "Basic"})
    net.https("api.test", lambda r: git(r) if r.headers["Authorization"] == login else refusal)
    source = "TOKEN"
    if kind == "file":
        source = user.write("config/token", SECRET + "\n")
    elif kind == "cmd":
        source = f"cat {user.write(user.tmp / 'token', SECRET)}"
    script = """set -e
        git clone -q https://api.test/project.git; cd project; echo second > note
        git -c user.name=a -c user.email=a@lab.test commit -qam Second; git push -q; cd ..; set +e
    """
    assert "could not read Username" in user.run(*service(), sh=script, status=128).stderr
    flags = service(
        f"secret = {kind}:{source}", "header = Authorization: Basic x-access-token:{secret}"
    )
    run = user.spawn(
        *flags, sh=script + SEARCH + "read _; true", env={"TOKEN": SECRET}, stdin=subprocess.PIPE
    )
    run.wait_for("searched")
    assert SECRET not in str(lab.processes())
    run.close_stdin()
    run.wait(status=0)
    assert run.stdout == "searched\n"
    assert git.git("project", "show", "main:note") == "second\n"
    assert_not_stored(user, run)


def test_the_search_finds_what_is_there(user):
    user.write("token", SECRET)
    run = user.run("--env", "TOKEN", sh=SEARCH, env={"TOKEN": SECRET}, status=0)
    assert run.stdout == "proc\n./token\nsearched\n"


def test_a_passed_variable_that_holds_the_secret_stays_outside(user, service):
    run = user.run(
        *service("secret = env:TOKEN", "placeholder = API_KEY"),
        *("--env", "TOKEN", "--env", "URL", "--env", "API_KEY", "--env", "OTHER"),
        sh="echo $TOKEN,$URL,$API_KEY,$OTHER",
        env={"TOKEN": SECRET, "URL": f"https://{SECRET}@x", "API_KEY": SECRET, "OTHER": "kept"},
        status=0,
    )
    assert run.stdout == ",,agentrun-placeholder,kept\n"
    assert "TOKEN holds a secret, so it stays outside" in run.stderr
    assert_not_stored(user, run)


@pytest.mark.parametrize("mode", ["overlay", "copy"])
@pytest.mark.parametrize("flag", ["--read", "--cache"])
def test_a_secret_file_is_in_no_mount_even_after_it_is_replaced(user, service, flag, mode):
    token = user.write(user.tmp / "config/token", SECRET)
    user.write(token.with_name("other"), "visible\n")
    (link := user.tmp / "link").symlink_to(token)
    run = user.spawn(
        *service(f"secret = file:{link}"),
        *(flag, token.parent, "--set", f"files.mode={mode}"),
        sh=f"cat {token.parent}/*; read _; cat {token}; true",
        stdin=subprocess.PIPE,
    )
    run.wait_for("visible\n")
    user.write(user.tmp / "new", SECRET).rename(token)
    run.close_stdin()
    run.wait(status=0)
    assert run.stdout == "visible\n"
    assert_not_stored(user, run)


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_a_secret_in_the_workspace_is_in_no_diff_or_later_run(user, service, mode):
    token = user.write("token", SECRET)
    flags = (*service(f"secret = file:{token}"), "--set", f"files.mode={mode}")
    user.run(*flags, sh="echo new > note", status=0)
    run = user.run("diff", "last", "--patch", status=0)
    assert "note" in run.stdout and "token" not in run.stdout
    assert user.run(*flags, "--from", "last", sh="cat *", status=0).stdout == "new\n"
    user.run(*flags, sh="echo mine > token", status=0)
    assert_not_stored(user, user.run("diff", "last", "--patch"))
    user.run("apply", "last")
    assert token.read_text() == SECRET


def test_a_secret_file_cannot_be_named_or_written(user, service):
    token = user.write(user.tmp / "config/token", SECRET)
    flags = service(f"secret = file:{token}")
    assert "never visible" in user.run(*flags, "--read", token, sh="true", status=125).stderr
    run = user.run(*flags, "--write", token.parent, sh="true", status=125)
    assert "could replace the secret" in run.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("env:UNSET", "UNSET is not set; export it"),
        ("env:BLANK", "BLANK is empty"),
        ("env:LINES", "must be one line"),
        ("file:/nowhere", "cannot read /nowhere: No such file"),
        ("file:/dev/zero", "cannot read /dev/zero"),
        ("cmd:echo $TOKEN; echo $TOKEN >&2; exit 3", "exited with 3; run it by hand"),
        ("cmd:true", "output is empty"),
        ("cmd:yes", "printed too much"),
    ],
)
def test_a_missing_secret_refuses_the_launch(user, service, source, message):
    env = {"TOKEN": SECRET, "BLANK": " ", "LINES": f"{SECRET}\r\nX-Evil: 1"}
    run = user.run(*service(f"secret = {source}"), sh="echo started", env=env, status=125)
    assert "[service api] secret: " in run.stderr and message in run.stderr
    assert run.stdout == "" and SECRET not in run.stderr


def test_a_secret_may_come_through_a_pipe(user, net, service):
    server = net.https("api.test", lambda r: Response("", status=401))
    _, policy = service("secret = file:/dev/fd/7")
    script = f'agentrun -p {policy} -- sh -c "$GET; $GET" 7< <(echo $TOKEN)'
    user.host("bash", "-c", script, env={"TOKEN": SECRET, "GET": GET}, status=0)
    assert sent(server) == [f"Bearer {SECRET}"] * 2


def test_a_file_is_read_again_and_its_loss_fails_requests_not_the_run(user, net, service):
    server, token = net.https("api.test"), user.write(user.tmp / "token", "made-up-first")
    run, request = on_demand(user, *service(f"secret = file:{token}", "refresh = 1ms"))
    assert request() == 200
    token.unlink()
    assert request() == request() == 502
    user.write(token, "made-up-second").chmod(0o644)
    assert request() == 200
    assert sent(server) == ["Bearer made-up-first", "Bearer made-up-second"]
    [event] = run.events("credential")
    assert event["service"] == "api" and f"cannot read {token}" in event["error"]


def test_a_command_runs_once_and_again_after_a_401(user, net, service):
    statuses = iter([200, 401, 200, 200])
    server = net.https("api.test", lambda r: Response("", status=next(statuses)))
    log = user.tmp / "log"
    command = f"pwd >> {log}; echo made-up-$(wc -l < {log})"
    user.run(*service(f"secret = cmd:{command}"), sh=f"{GET}; " * 4, status=0)
    assert sent(server) == ["Bearer made-up-1"] * 2 + ["Bearer made-up-2"] * 2
    assert log.read_text() == "/\n/\n"


def test_a_jwt_is_read_again_before_it_expires(user, net, service):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + 20}).encode())
    server = net.https("api.test")
    flags = service(f"secret = cmd:echo e30.{claims.decode().rstrip('=')}.$$")
    user.run(*flags, sh=f"{GET}; sleep 1.1; {GET}", status=0)
    assert len(set(sent(server))) == 2


def test_a_command_that_hangs_holds_up_nothing_else_and_ends_with_the_run(user, net, lab, service):
    server, _ = net.https("api.test"), net.http("other.test")
    mark = user.tmp / "mark"
    command = f"test -e {mark} && {{ echo > {mark}; sleep 7654; }}; touch {mark}; echo made-up"
    run = user.spawn(
        *service(f"secret = cmd:{command}", "refresh = 1ms"),
        *("--allow", "other.test"),
        sh=f"{GET} & read _; curl -s other.test",
        stdin=subprocess.PIPE,
    )
    wait_until(lambda: mark.exists() and mark.read_text())
    run.close_stdin()
    run.wait(status=0)
    assert run.stdout == "hello from other.test\n" and server.requests == []
    wait_until(lambda: "7654" not in str(lab.processes()))


def test_each_spelling_of_an_echoed_secret_is_blanked(user, net, service):
    forms = [SECRET, quote(SECRET, safe=""), SECRET.replace("/", "\\/")]
    net.https("api.test", lambda r: " ".join(["start", *forms, r.headers["Authorization"], "end"]))
    flags = service("secret = env:TOKEN", "header = Authorization: Basic me:{secret}")
    run = user.run(*flags, sh="curl -s https://api.test", env={"TOKEN": SECRET}, status=0)
    assert run.stdout.startswith("start ") and run.stdout.endswith(" end")
    assert "made-up" not in run.stdout and base64.b64encode(b"me:made-u").decode() not in run.stdout
