"""HTTP/2 through the gateway, on either side or both."""

import gzip
import os
from pathlib import Path

import pytest

from gateway_agent import SECRET, TOKEN, service
from http2_peers import NodeServer, frames_client
from lab import Response, wait_until
from lab.models import Provider, Say

PREFER = "prefer = h2"
CURL = "curl -sS -w ' %{http_version}\\n'"


@pytest.fixture
def anything(user, lab):
    return service(user, lab, "allow = /**", "deny = /no", "deny = DELETE /**", PREFER)


def test_any_client_reaches_any_server_in_its_own_version_if_it_can(user, net, lab):
    NodeServer(user, net, lab, "only.api.test")
    NodeServer(user, net, lab, "both.api.test", both=True)
    net.https("old.api.test", lambda q: "over 1.1\n")
    net.http("old.api.test", lambda q: "over 1.1\n")
    cases = {
        "--http1.1 https://only": "2.0 1.1",
        "--http2 https://only": "2.0 2",
        "--http1.1 https://both": "1.1 1.1",
        "--http2 https://both": "2.0 2",
        "--http2 https://old": "1.1 2",
        "--http1.1 https://old": "1.1 1.1",
        "--http1.1 http://only": "2.0 1.1",
        "--http2-prior-knowledge http://both": "2.0 2",
        "--http2-prior-knowledge http://old": "1.1 2",
    }
    script = "; ".join(f"echo $({CURL} {case}.api.test/)" for case in cases)
    flags = service(user, lab, "allow = GET /", PREFER, host="*.api.test")
    r = user.run(*flags, sh=script, status=0)
    assert r.stdout.splitlines() == [f"over {versions}" for versions in cases.values()]


def test_a_client_that_offers_both_versions_keeps_to_the_old_one_by_default(user, net, lab):
    NodeServer(user, net, lab, both=True)
    r = user.run(*service(user, lab, "allow = GET /"), sh=f"{CURL} https://api.test", status=0)
    assert r.stdout == "over 1.1\n 1.1\n"


def test_each_stream_is_judged_by_its_own_authority_method_and_path(user, net, anything):
    api, other = net.https("api.test", lambda q: q.path), net.https("other.test")
    code = r"""
        peer = Peer()
        for n, (line, host, *fields) in enumerate([
            ("GET /a/../first", "api.test", ("cookie", "a=1")),
            ("GET /", "other.test"),
            ("GET /", "api.test", ("host", "other.test")),
            ("GET /%6eo", "api.test"),
            ("delete /a", "api.test"),
            ("WEBSOCKET /a", "api.test"),
            ("GET /a/..%2fno", "api.test"),
            ("GET /", "api.test", ("x", "y" * 40000), ("z", "y" * 40000)),
            ("GET /", "api.test", *[("x", "y")] * 300),
            ("GET / HTTP/1.1", "api.test"),
            ("GET /", "api.test", ("x", "y\r\n\r\nGET /no HTTP/1.1")),
            ("POST /", "api.test", ("transfer-encoding", "chunked")),
            ("POST /", "api.test", ("content-length", "5")),
            ("GET /last", "API.test:443"),
        ]):
            peer.send(request(2 * n + 1, line, *fields, host=host))
            print(peer.answer(2 * n + 1)[:16])
    """
    r = user.run(*anything, "--allow", "other.test", py=frames_client(code), status=0)
    assert r.stdout.splitlines() == ["/first", *["agentrun refused"] * 8, *["reset 1"] * 4, "/last"]
    assert [q.path for q in api.requests] == ["/first", "/last"] and other.connections == []
    assert "Cookie" not in api.requests[0].headers
    assert {e["status"] for e in r.events("http", decision="deny")} == {400, 403, 431}


def test_a_body_that_is_not_of_its_declared_length_is_never_completed(user, net, anything):
    whole = []
    net.https("api.test", lambda q: whole.append(q.body) or "whole")
    code = """
        peer = Peer()
        for n, body in (1, b"abcGET /no"), (3, b"abc"):
            peer.send(request(n, "POST /", ("content-length", "3"), end=False))
            peer.send(frame(DATA, 1, n, body))
            print(peer.answer(n))
    """
    r = user.run(*anything, py=frames_client(code), status=0)
    assert r.stdout == "reset 1\nwhole\n" and b"".join(whole) == b"abc"


def test_the_credential_is_attached_and_blanked_in_trailers_too(user, net, lab):
    api = NodeServer(user, net, lab)
    script = f"""
        curl -sS -D- -H 'Authorization: mine' -d 'a {TOKEN} b' https://api.test/
        curl -sS -D- --http1.1 -H 'TE: trailers' -d c https://api.test/
        curl -sS -H 'Content-Type: application/grpc' -d '' https://api.test/compressed ||
            echo broken
    """
    r = user.run(*service(user, lab, "allow = /**", SECRET, PREFER), sh=script, status=0)
    blank = "*" * len(TOKEN)
    assert f"a {blank} b" in r.stdout and r.stdout.count(f"x-late: Bearer {blank}") == 2
    assert {q["headers"]["authorization"] for q in api.requests} == {f"Bearer {TOKEN}"}
    assert r.stdout.endswith("broken\n") and "compressed gRPC" in r.events("failure")[0]["error"]


def framed(flags, message):
    return bytes([flags]) + len(message).to_bytes(4, "big") + message


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_compressed_messages_do_not_carry_a_credential_inside(user, net, lab, version):
    def answer(q):
        kind, field = q.path[1:].split("/")
        packed = gzip.compress(q.headers["Authorization"].encode())
        headers = {"Content-Type": f"application/{kind}", field: "gzip"}
        return Response(framed(1, packed) + framed(0, b"end"), headers=headers)

    api = net.https("api.test", answer)
    paths = "grpc/grpc-encoding grpc-web/grpc-encoding connect+json/connect-content-encoding"
    script = f"""for path in {paths}; do curl -sS {version} -d '' \
        -H 'Grpc-Accept-Encoding: gzip' -H 'Connect-Accept-Encoding: gzip' https://api.test/$path
    done"""
    r = user.run(*service(user, lab, "allow = /**", SECRET, PREFER), sh=script, status=0)
    assert r.stdout_bytes == 3 * (framed(0, b"Bearer " + b"*" * len(TOKEN)) + framed(0, b"end"))
    assert not any("gzip" in str(q.headers.items()) for q in api.requests)


def test_a_compressed_message_that_cannot_be_checked_never_arrives(user, net, lab):
    packed = gzip.compress(TOKEN.encode(), 0)
    cases = {
        "cannot be checked": ("snappy", framed(1, packed)),
        "is damaged": ("gzip", framed(1, packed[:-9])),
        "cut short": ("gzip", framed(1, packed)[:-9]),
        "larger than 64 MiB": ("gzip", framed(1, gzip.compress(bytes(1 << 20)) * 65)),
    }
    answers = [Response(body, headers={"Grpc-Encoding": how}) for how, body in cases.values()]
    net.https("api.test", lambda q: answers[int(q.path[1:])])
    r = user.run(*service(user, lab, "allow = /**", SECRET), sh="curl -s https://api.test/[0-3]")
    assert r.stdout == ""
    assert all(why in e["error"] for why, e in zip(cases, r.events("failure"), strict=True))


@pytest.mark.parametrize("size", [5, 3 << 20])
def test_the_first_request_to_a_server_with_only_http2_may_have_a_body(user, net, lab, size):
    api = NodeServer(user, net, lab)
    user.write("body", os.urandom(size))
    script = "curl -sSf -H Expect: --data-binary @body http://api.test | cmp - body"
    user.run(*service(user, lab, "allow = POST /"), sh=script, status=0)
    assert [q["version"] for q in api.requests] == ["2.0"]


def test_streams_share_a_connection_and_end_apart(user, net, lab, anything):
    api = NodeServer(user, net, lab)
    code = """
        peer = Peer()
        peer.send(request(1, "GET /forever") + request(3, "GET /broken"))
        print(peer.answer(3))
        peer.send(request(5, "PUT /declined", end=False) + frame(DATA, 1, 5, b"again"))
        print(peer.answer(5))
        peer.send(frame(RESET, 0, 1, bytes(4)) + request(7, "GET /"))
        print(peer.answer(7), "done", flush=True)
        time.sleep(60)
    """
    run = user.spawn(*anything, py=frames_client(code))
    run.wait_for("done")
    assert run.stdout == "somereset 2\nagain\nover 2.0 done\n"
    api.process.wait_for('"closed"')
    assert {q["sessions"] for q in api.requests} == {1}


def test_a_stream_that_is_not_read_holds_up_no_other_and_takes_little_memory(
    user, net, lab, anything
):
    NodeServer(user, net, lab)
    code = """
        import subprocess
        peer = Peer()
        peer.send(frame(WINDOW, 0, 0, struct.pack(">I", 1 << 30)) + request(1, "GET /large"))
        next(f for f in peer.frames() if f[0] == DATA)
        echo = "head -c 30000000 /dev/zero | curl -sS -T- https://api.test/ | wc -c"
        subprocess.run(f"{echo}; curl -sS https://api.test/large | wc -c", shell=True)
        peer.send(request(3, "GET /"))
        print(peer.answer(3), "done", flush=True)
        time.sleep(60)
    """
    run = user.spawn(*anything, py=frames_client(code))
    run.wait_for("done")
    assert run.stdout == f"30000000\n{48 << 20}\nover 2.0 done\n"
    commands = lab.processes()
    (pid,) = (p for p in run.descendants() if commands.get(p) == ["agentrun-gateway"])
    peak_kib = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert lab.sanitized or peak_kib < 20 << 10


def test_a_model_call_is_guarded_and_metered(user, net, lab):
    provider = Provider([Say("Done.")])
    net.https("api.test", provider)
    ask = f"{CURL} -o /dev/null -w '%{{http_code}}/%{{http_version}} '"
    ask += " -H content-type:application/json https://api.test/v1/chat/completions -d"
    messages = '"stream": true, "messages": [{"role": "user", "content": "Hi"}]'
    script = "; ".join(f"""{ask} '{{"model": "{m}", {messages}}}'""" for m in ("other", "m"))
    r = user.run(*service(user, lab, "kind = openai", "models = m", SECRET, PREFER), sh=script)
    assert r.stdout == "400/2 200/2 " and [p.model for p in provider.prompts] == ["m"]
    assert r.events("inference", decision="allow")[0]["usage"]


def test_a_client_past_a_limit_loses_its_connection(user, net, anything):
    net.https("api.test")
    code = """
        def flood(frames):
            peer = Peer()
            next(peer.frames())
            peer.send(b"".join(frames))
            print(peer.answer(None) or "closed")

        flood(request(n, "GET /no") + frame(RESET, 0, n, bytes(4)) for n in range(1, 4000, 2))
        flood(request(n, "POST /no", end=False) for n in range(1, 2 * 257, 2))
        flood([frame(HEADERS, 0, 1), *[frame(CONTINUATION, 0, 1)] * 20])
        peer = Peer()
        peer.send(request(1, "GET /"))
        print(peer.answer(1))
    """
    r = user.run(*anything, py=frames_client(code), status=0)
    assert r.stdout == "goaway 2\ngoaway 1\nclosed\nhello from api.test\n"
    assert r.events("connect", decision="deny", reason="malformed")


def test_a_refusal_reaches_a_client_in_the_middle_of_its_upload(user, net, anything):
    net.https("api.test", lambda q: Response(str(len(q.body))))
    post = "curl -sS -w ' %{http_code}\\n' -H 'Expect: 100-continue' --data-binary @big"
    script = f"""head -c 3000000 /dev/zero >big; {post} https://api.test/yes
        {post} -o /dev/null https://api.test/no
        curl -sS -w ' %{{http_code}}\\n' -T big -o /dev/null https://api.test/no"""
    assert user.run(*anything, sh=script, status=0).stdout == "3000000 200\n 403\n 403\n"


def test_the_upload_limit_holds(user, net, lab, anything):
    api = NodeServer(user, net, lab)
    script = "head -c 3000000 /dev/zero | curl -sS -T- https://api.test/ | wc -c; sleep 30"
    r = user.run(*anything, "--set", "limits.upload=100K", sh=script)
    assert r.result["reason"] == "upload" and wait_until(lambda: api.requests)
    assert sum(e["bytes_up"] for e in r.events("close")) == 100 << 10
