"""Recording a run, and starting it again with no upstream."""

import gzip
import itertools
import json
import signal
import socket

import pytest

from lab import Response, wait_until
from lab.models import Provider, Say

POST = """
import json, sys, urllib.request, urllib.error
def post(body, path="/v1/chat/completions", host="model.test"):
    request = urllib.request.Request(f"http://{host}{path}", json.dumps(body).encode())
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return str(error.code)
"""


def counter():
    count = itertools.count(1)
    return lambda request: f"{request.path} {next(count)}\n"


def verdict(user, *arguments, status):
    return json.loads(user.run("replay", "--json", *arguments, status=status).stdout)


def kept_bytes(run):
    return b"".join(path.read_bytes() for path in (run.run_dir / "recording").iterdir())


@pytest.mark.root
def test_a_replay_has_the_same_files_input_and_answers(user, net, lab):
    web, other = net.https("web.test", counter()), net.http("other.test", counter(), port=8080)
    user.write("note", "first\n")
    cache = user.write(user.home / "cache/item", "cached\n").parent
    flags = ["--allow", "web.test,other.test:8080", "--set", f"network.ca={lab.ca.file}"]
    script = f"""cat - note {cache}/item; echo "$COLOUR" >&2
        curl -s https://web.test/a https://web.test/a other.test:8080/b | tee fetched; exit 3"""
    flags += ["--record", "-q", "--cache", cache, "--env", "COLOUR"]
    first = user.run(*flags, sh=script, input="piped\n", env={"COLOUR": "red"}, status=3)
    assert first.stdout == "piped\nfirst\ncached\n/a 1\n/a 2\n/b 1\n"

    user.write("note", "second\n")
    user.write(cache / "item", "changed\n")
    user.run("gc", status=0)
    seen = len(web.connections), len(other.connections), len(net.resolver.queries)
    for _ in range(2):  # the second time, `last` is the replay
        again = user.run("replay", "last", env={"COLOUR": "blue"}, status=0)
        assert again.stdout == first.stdout and again.stderr.startswith("red\n")
        for line in ("exit status: same (3)", "output: same", "changed files: same"):
            assert line in again.stderr
    assert (len(web.connections), len(other.connections), len(net.resolver.queries)) == seen
    assert "then agentrun apply --to DIR" in again.stderr
    assert "+/b 1" in user.run("diff", "last").stdout


def test_a_changed_prompt_diverges_at_its_request(user, net):
    net.http("model.test", Provider(lambda prompt: Say("Fine.")))
    policy = user.policy("[service m]\nhost = model.test\nkind = openai")
    code = f"""{POST}
for text in ("Good morning", sys.argv[1], "Goodbye"):
    messages = [{{"role": "user", "content": text}}]
    print("Fine" in post({{"model": "m", "stream": True, "messages": messages}}))"""
    user.run("--record", "-p", policy, "--", "python3", "-c", code, "Mend calc.py", status=0)
    changed = ("last", "--", "python3", "-c", code, "Delete calc.py")
    found = verdict(user, *changed, status=1)
    [divergence] = found["divergences"]
    assert (divergence["number"], divergence["nearest"]) == (2, 2)
    assert "Mend calc.py" in divergence["recorded"] and "Delete calc.py" in divergence["sent"]
    assert found["stdout"] == {"same": False, "line": 2, "recorded": "True", "replayed": "False"}
    assert "request 2 diverged: POST model.test:80" in user.run("replay", *changed).stderr


def test_matching_survives_order_dates_and_ids(user, net):
    def answer(request):
        reply = {
            "jsonrpc": "2.0",
            "id": request.json.get("id"),
            "result": request.json["params"][0],
        }
        return Response(iter([f"event: message\ndata: {json.dumps(reply)}\n\n"]))

    net.http("api.test", answer)
    code = f"""{POST}
import concurrent.futures, datetime, secrets, time, uuid
def call(number, name):
    noise = [str(uuid.uuid4()), datetime.datetime.now().isoformat(), time.time(), time.ctime(),
             secrets.token_hex(16) + "a", {{"request_id": "r" + secrets.token_hex(3)}}]
    body = {{"jsonrpc": "2.0", "id": number, "method": "m", "params": [name, noise]}}
    reply = json.loads(post(body, f"/?_={{time.time_ns()}}", "api.test").split("data:")[1])
    assert reply["id"] == number
    return name, reply["result"]
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    print(sorted(pool.map(call, range(8), sys.argv[1])))"""
    first = user.run("--record", "--allow", "api.test", "--", "python3", "-c", code, "abcdefgh")
    assert first.stdout == f"{[(name, name) for name in 'abcdefgh']}\n"
    user.run("replay", "last", "--", "python3", "-c", code, "hgfedcba", status=0)


def test_an_mcp_stream_is_replayed_through_its_guard(user, net):
    def answer(request):
        result = {"content": [{"type": "text", "text": "found"}]}
        reply = json.dumps({"jsonrpc": "2.0", "id": request.json["id"], "result": result})
        return Response(iter([f"data: {reply}\n\n"]), headers={"Content-Type": "text/event-stream"})

    server = net.http("mcp.test", answer)
    policy = user.policy("[service tools]\nhost = mcp.test\nkind = mcp\ntool = search")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search"}}
    curl = ["curl", "-s", "--json", json.dumps(call), "mcp.test/mcp"]
    assert "found" in user.run("--record", "-p", policy, "--", *curl, status=0).stdout
    again = user.run("replay", "last", status=0)
    assert again.events("mcp", decision="allow", name="search") and len(server.requests) == 1


def test_a_terminal_changes_only_what_it_must(user):
    script = "test -t 1 && echo terminal; echo out; echo error >&2"
    user.run("--record", sh=script, status=0)
    assert "output: same" in user.run("replay", "last", tty=True, status=0).stdout
    assert "typed at the terminal" in user.run("--record", sh=script, tty=True, status=0).stdout
    assert "output: not compared" in user.run("replay", "last", status=0).stderr


def test_a_read_may_be_repeated_but_not_a_write(user, net):
    net.http("web.test", counter())
    script = "curl -s web.test/a; curl -s -d x web.test/b"
    user.run("--record", "--allow", "web.test", sh=script, status=0)
    again = user.run("replay", "last", sh=f"{script}; {script}", status=1)
    assert again.stdout.startswith("/a 1\n/b 2\n/a 1\nagentrun refused POST /b: this is a replay")


def test_no_secret_is_kept_or_needed(user, net, lab):
    def echo(request):
        cookie = {"Set-Cookie": "session=made-up-cookie; Path=/"}
        return Response(request.headers["Authorization"][:6] + " made-up-secret", headers=cookie)

    api = net.https("api.test", echo)
    net.http("web.test", lambda request: Response("hi", headers={"Set-Cookie": "a=made-up-cookie"}))
    policy = user.policy(f"""
        [network]
        ca = {lab.ca.file}
        allow = web.test
        [service api]
        host = api.test
        allow = GET /**
        secret = env:KEY
    """)
    user.write(".env", "made-up-hidden")
    env = {"KEY": "made-up-secret", "OWN_TOKEN": "made-up-own"}
    script = 'curl -s https://api.test/; curl -s -H "Authorization: $OWN_TOKEN" web.test/?key=12345'
    flags = ["--record", "-p", policy, "--env", "OWN_TOKEN", "--set", "files.hide=.env"]
    first = user.run(*flags, sh=script, env=env, status=0)
    assert "made-up-secret" in api.requests[0].headers["Authorization"]
    assert b"Bearer ****" in kept_bytes(first)
    assert b"made-up" not in kept_bytes(first) and b"key=12345" not in kept_bytes(first)
    assert "made-up" not in (first.run_dir / "recipe.json").read_text()
    assert list((user.state / "snapshots").rglob(".env")) == []
    assert "could read OWN_TOKEN" in user.run("export", "last", user.home / "b", status=0).stderr
    user.run("replay", "last", status=0)


def test_other_traffic_passes_and_is_listed(user, net):
    servers = net.tcp("db.test", 5432), net.tcp("mail.test", 25, lambda s: s.sendall(b"220\n"))
    net.udp("time.test", 123)
    code = f"""
        import socket
        db = socket.create_connection(("db.test", 5432)); db.sendall(b"ping"); print(db.recv(9))
        print(socket.create_connection(("mail.test", 25)).recv(9))
        udp = socket.socket(type={int(socket.SOCK_DGRAM)})
        udp.sendto(b"now", ("time.test", 123)); print(udp.recv(9))
    """
    allow = "db.test:5432,mail.test:25,udp://time.test:123"
    first = user.run("--record", "--allow", allow, py=code, status=0)
    assert first.stdout == "b'ping'\nb'220\\n'\nb'now'\n"
    assert "cannot be replayed: traffic other than HTTP to db.test:5432" in first.stderr
    found = verdict(user, "last", status=1)
    assert len(found["unreplayable"]) == 3 and not found["status"]["same"]
    assert [len(server.connections) for server in servers] == [1, 1]


def test_a_websocket_passes_and_is_listed(user, net):
    def serve(sock):
        sock.recv(4096)
        sock.sendall(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")

    server = net.tcp("live.test", 80, serve)
    script = "curl -si -H 'Connection: Upgrade' -H 'Upgrade: websocket' live.test/feed"
    first = user.run("--record", "--allow", "live.test", sh=script)
    assert first.stdout.startswith("HTTP/1.1 101")
    found = verdict(user, "last", status=1)
    assert found["unreplayable"] == ["a WebSocket to live.test:80"]
    assert [d["line"] for d in found["divergences"]] == ["WEBSOCKET live.test:80/feed"]
    assert len(server.connections) == 1


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_a_compressed_request_matches_by_what_it_holds(user, net, packer):
    web = net.http("web.test", counter())

    def send(text):
        header = f"-H 'Content-Encoding: {packer}'"
        return f"echo {text} | {packer} | curl -s {header} --data-binary @- web.test"

    user.run("--record", "--allow", "web.test", sh=send("mend 2001-02-03"), status=0)
    assert packer != "gzip" or gzip.decompress(web.requests[0].body) == b"mend 2001-02-03\n"
    user.run("replay", "last", sh=send("mend 2004-05-06"), status=0)
    [found] = verdict(user, "last", "--", "sh", "-c", send("break"), status=1)["divergences"]
    assert "mend" in found["recorded"] and "break" in found["sent"]


def test_standard_error_is_reported_but_does_not_count(user):
    user.run("--record", sh="echo out; cat /proc/sys/kernel/random/uuid >&2", status=0)
    said = user.run("replay", "last", status=0).stderr
    assert "output: same" in said and "which does not count: differs from line 1" in said


def test_the_signature_covers_the_recording(user, net):
    net.http("web.test")
    run = user.run("--record", "--allow", "web.test", sh="cat; curl web.test", input="x", status=0)
    for path in [run.run_dir / "recipe.json", *(run.run_dir / "recording").iterdir()]:
        good = path.read_bytes()
        path.write_bytes(good[:-1] + b"!")
        assert f"{path.name} is not the one that was signed" in user.run("verify", status=1).stdout
        path.write_bytes(good)
    user.run("verify", status=0)
    user.run("replay", "last", status=0)
    user.run("verify", "last", status=0)
    (run.run_dir / "recording/bodies").unlink()
    assert "shortened" in user.run("verify", run.run_dir, status=1).stdout


def test_a_run_that_continues_another_is_recorded(user):
    user.write("undone", "host\n")
    user.write("gone", "")
    user.run("--name", "one", sh="rm gone; echo one | tee kept again undone dropped", status=0)
    script = "ls; cat *; echo two > again; echo host > undone; rm dropped"
    two = user.run("--record", "--name", "two", "--from", "one", sh=script, status=0)
    assert two.stdout == "again\ndropped\nkept\nundone\n" + "one\n" * 4
    user.run("rm", "one", status=0)
    user.run("export", "two", user.home / "b", status=0)
    for what in ("two", user.home / "b"):
        user.run("replay", what, status=0)
    other = verdict(user, "two", "--", "true", status=1)
    assert sorted(other["files"]["paths"]) == ["again", "dropped", "undone"]
    shell = user.run("replay", "--shell=last", "two", input="cat *", status=0)
    assert shell.stdout == two.stdout + "two\none\nhost\n"


def test_a_map_keeps_its_name_and_a_failure_its_status(user, net):
    server = net.http("target.test", address="127.0.0.1", port=0)
    net.host("closed.test")
    flags = [
        "--allow",
        "closed.test",
        "--set",
        f"network.map=target.test:80 -> 127.0.0.1:{server.port}",
    ]
    first = user.run("--record", *flags, sh="curl -s target.test closed.test", status=0)
    assert server.requests[0].headers["Host"] == "target.test"
    assert "could not serve" in first.stdout
    user.run("replay", "last", status=0)


def test_equal_bodies_are_stored_once(user, net):
    body = bytes(range(256)) * 2000
    net.http("web.test", lambda request: body)
    first = user.run("--record", "--allow", "web.test", sh="curl -s web.test/[1-9] | cksum")
    assert len(body) < (first.run_dir / "recording/bodies").stat().st_size < 2.1 * len(body)
    user.run("replay", "last", status=0)


def test_a_difference_in_files_is_named_and_the_host_is_not_written(user):
    out = user.write(user.home / "out/log", "").parent
    script = f"echo same > a; head -c 9 /dev/urandom > b; echo line >> {out}/log; cat {out}/log"
    user.run("--record", "--write", out, sh=script, status=0)
    found = verdict(user, "last", status=1)
    assert found["files"] == {"same": False, "paths": ["b"]} and found["stdout"]["same"]
    assert (out / "log").read_text() == "line\n"


@pytest.mark.parametrize("flags", [["--record"], []])
def test_live_uses_the_real_network(user, net, flags):
    net.http("web.test", counter())
    user.run(*flags, "--allow", "web.test", "--env", "A=b\\x41", sh='curl -s web.test; echo "$A"')
    live = user.run("replay", "--live", "last", status=1 if flags else 0)
    assert live.stdout == "/ 2\nb\\x41\n"


def test_a_shell_in_the_first_or_last_state(user):
    user.write("note", "first\n")
    user.write("other", "kept\n")
    user.run("--record", "--name", "it", sh="echo last > note", status=0)
    user.write("other", "changed since\n")
    for flag, note in (("--shell", "first"), ("--shell=last", "last")):
        shell = user.run("replay", flag, "it", input="cat note other; exit 7", status=7)
        assert shell.stdout == f"{note}\nkept\n"


def test_another_command_takes_the_place_of_the_jobs(user, net):
    net.http("web.test", counter())
    box = user.run("start", "--record", "--allow", "web.test", status=0).stdout.strip()
    user.run("exec", box, sh="curl -s web.test", status=0)
    assert "still running" in user.run("replay", box, status=125).stderr
    user.run("stop", box, status=0)
    assert "jobs: same (1)" in user.run("replay", box, status=0).stderr
    by_hand = user.run("replay", box, sh="curl -s web.test")
    assert by_hand.stdout == "/ 1\n" and "cannot be replayed: the jobs of exec" in by_hand.stderr


def test_a_signal_to_the_replay_reaches_the_agent(user):
    user.run("--record", sh="true", status=0)
    script = "trap 'echo caught; exit 7' USR1; echo ready; while :; do sleep 0.05; done"
    replay = user.spawn("replay", "last", sh=script)
    replay.wait_for("ready")
    replay.signal(signal.SIGUSR1)
    done = replay.wait()
    assert done.stdout == "ready\ncaught\n" and "differs (was 0, now 7)" in done.stderr


def test_a_killed_replay_leaves_no_sandbox(user):
    user.run("--record", sh="true", status=0)
    replay = user.spawn("replay", "last", sh="echo ready; sleep 60")
    replay.wait_for("ready")
    assert user.run("ps", status=0).stdout != ""
    replay.signal(signal.SIGKILL)
    wait_until(lambda: user.run("ps", status=0).stdout == "")


def test_the_policy_of_a_replay_stays_protected(user):
    user.run("--record", sh="true", status=0)
    inside, outside = user.write("mine.ini", ""), user.write(user.home / "mine.ini", "")
    flags = ["--write", f"{user.workspace} -> /out", "last"]
    user.run("replay", "-p", outside, *flags, status=0)
    assert "could replace the policy" in user.run("replay", "-p", inside, *flags, status=125).stderr
