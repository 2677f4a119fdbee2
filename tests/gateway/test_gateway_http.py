"""HTTP/1.1 through the gateway: streaming, reuse, and peers that misbehave."""

import gzip
import hashlib
import itertools
import threading
from pathlib import Path

import pytest

from gateway_agent import SECRET, client, read_head, service
from lab import Response, wait_until


@pytest.fixture
def anything(user, lab):
    return service(user, lab, "allow = /**", "deny = /no")


def test_connections_are_reused_on_both_sides(user, net, anything):
    api = net.https("api.test")
    script = "for i in 1 2; do curl -sS 'https://api.test/{a,no,b}'; done"
    r = user.run(*anything, sh=script, status=0)
    assert len(api.requests) == 4 and len(api.connections) == 1
    closes = r.events("close")
    assert len(closes) == 2 and all("error" not in e and e["bytes_down"] > 0 for e in closes)
    assert closes[1]["address"] == api.address


def test_pipelined_requests_are_each_judged_and_answered_in_order(user, net, anything):
    api = net.https("api.test", lambda q: f"<{q.path} {q.body.decode()}>")
    code = r"""
        sys.stdout.buffer.write(ask(
            head("POST /1", "Content-Length: 2", "X-Empty:") + b"ab\r\n"
            + head("GET /no") + head("HEAD /2")
            + head("PUT /3", "Transfer-Encoding: chunked") + b"1;x=y\r\nc\r\n0\r\nLate: 1\r\n\r\n"
            + head("GET /4", "Connection: Upgrade", "Upgrade: h2c") + b"GET /5 HTTP/1.0\r\n\r\n"))
    """
    answers = user.run(*anything, py=client(code), status=0).stdout.split("HTTP/1.1 ")[1:]
    assert [a[:3] for a in answers] == ["200", "403", "200", "200", "200", "200"]
    bodies = [a.partition("\r\n\r\n")[2] for a in answers]
    assert bodies[:1] + bodies[2:] == ["</1 ab>", "", "</3 c>", "</4 >", "</5 >"]
    assert api.requests[0].headers["X-Empty"] == "" and "Upgrade" not in api.requests[3].headers


def test_continue_is_sent_only_for_an_allowed_request(user, net, anything):
    net.https("api.test", lambda q: q.body)
    code = r"""
        for path in "/no", "/yes":
            sock = connect()
            sock.sendall(head("PUT " + path, "Content-Length: 2", "Expect: 100-continue"))
            print(until(sock, b"\r\n\r\n")[9:12].decode())
        sock.sendall(b"<>")
        print(until(sock, b"<>")[9:12].decode())
    """
    assert user.run(*anything, py=client(code), status=0).stdout.split() == ["403", "100", "200"]


def test_a_refusal_reaches_a_client_that_writes_a_large_body_first(user, net, anything):
    api = net.https("api.test")
    code = """
        link = http.client.HTTPSConnection("api.test", context=context)
        link.request("POST", "/no", bytes(20 << 20))
        print(link.getresponse().status)
    """
    assert user.run(*anything, py=client(code), status=0).stdout == "403\n"
    assert api.connections == []


def test_large_bodies_pass_slow_readers_in_bounded_memory(user, net, lab):
    block = hashlib.shake_128().digest(1 << 20)
    bomb = gzip.compress(bytes(1 << 20)) * 64

    def handler(q):
        if q.path == "/bomb":
            return Response(bomb, headers={"Content-Encoding": "gzip"})
        return str(q.body == block * 64) if q.body else Response(itertools.repeat(block, 64))

    net.https("api.test", handler)
    code = """
        import hashlib
        block = hashlib.shake_128().digest(1 << 20)
        link = http.client.HTTPSConnection("api.test", context=context)
        for path, wanted in ("/down", block), ("/bomb", bytes(1 << 20)):
            link.request("GET", path)
            time.sleep(0.3)
            print(link.getresponse().read() == wanted * 64)
        link.request("PUT", "/up", iter([block] * 64))
        print(link.getresponse().read().decode(), "done", flush=True)
        time.sleep(60)
    """
    run = user.spawn(*service(user, lab, "allow = /**", SECRET), py=client(code))
    run.wait_for("done")
    assert run.stdout.split() == ["True", "True", "True", "done"]
    commands = lab.processes()
    (pid,) = (p for p in run.descendants() if commands.get(p) == ["agentrun-gateway"])
    peak_kib = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert lab.sanitized or peak_kib < 20 << 10


def test_events_pass_one_by_one_and_a_client_that_leaves_is_noticed(user, net, lab):
    seen, left = threading.Event(), threading.Event()

    def serve(sock):
        read_head(sock)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
        seen.wait(30)
        sock.sendall(b"data: 2\n\n")
        try:
            sock.recv(1)
        finally:
            left.set()

    net.tcp("api.test", 443, serve, tls=True)
    code = r"""
        with connect() as sock:
            sock.sendall(head("GET /"))
            for event in b"data: 1\n\n\r\n", b"data: 2\n\n\r\n":
                print(until(sock, event)[-11:], flush=True)
        time.sleep(60)
    """
    run = user.spawn(*service(user, lab, "allow = GET /", SECRET), py=client(code))
    run.wait_for("data: 1")
    seen.set()
    run.wait_for("data: 2")
    assert left.wait(30) and run.popen.poll() is None


def test_what_an_upstream_breaks_looks_broken(user, net, anything):
    ok = b"HTTP/1.1 200 OK\r\n"
    replies = {
        "to-the-end": (ok + b"\r\nall", "0:200"),
        "hints": (b"HTTP/1.1 103 Hints\r\n\r\n" + ok + b"Content-Length: 0\r\n\r\n", "0:200"),
        "unchanged": (b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", "0:304"),
        "short": (ok + b"Content-Length: 9\r\n\r\nsome", "1:200"),
        "chunks": (ok + b"Transfer-Encoding: chunked\r\n\r\n4\r\nsome\r\n", "1:200"),
        "silent": (b"", "0:502"),
        "garbage": (b"SSH-2.0\r\n", "0:502"),
        "twice": (ok + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", "0:502"),
        "huge": (ok + b"X: " + b"x" * 70000 + b"\r\n\r\n", "0:502"),
        "switch": (
            b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
            "0:502",
        ),
    }

    def serve(sock):
        sock.sendall(replies[read_head(sock).split()[1][1:].decode()][0])

    net.tcp("api.test", 443, serve, tls=True)
    net.tcp("api.test", 80, serve)
    script = f"""
        for url in {" ".join(f"https://api.test/{x} http://api.test/{x}" for x in replies)}; do
            code=$(curl -s -o /dev/null -w '%{{http_code}}' $url); echo $(($? != 0)):$code
        done
    """
    r = user.run(*anything, sh=script, status=0)
    assert r.stdout.split() == [wanted for _, wanted in replies.values() for _ in range(2)]
    assert len(r.events("failure")) == 14


def test_only_a_harmless_request_is_repeated_when_a_kept_connection_dies(user, net, anything):
    seen = []

    def serve(sock):
        seen.append(read_head(sock).split()[1].decode())
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        seen.append(read_head(sock).split()[1].decode())

    net.tcp("api.test", 443, serve, tls=True)
    curl = "-s -o /dev/null -w '%{http_code} ' https://api.test"
    r = user.run(*anything, sh=f"curl {curl}/a --next {curl}/b --next -X POST {curl}/c", status=0)
    assert r.stdout == "200 200 502 " and seen == ["/a", "/b", "/b", "/c"]


def test_the_body_of_a_get_cannot_become_a_request(user, net, anything):
    seen = []

    def ignores_bodies(sock):
        while request := read_head(sock):
            seen.append(request.split()[1])
            sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            if b"Connection: close" in request:
                return

    api = net.tcp("api.test", 443, ignores_bodies, tls=True)
    code = """
        inner = head("GET /no")
        ask(head("GET /", f"Content-Length: {len(inner)}", "Connection: close") + inner)
    """
    user.run(*anything, py=client(code), status=0)
    wait_until(lambda: api.connections[0].closed)
    assert seen == [b"/"]


def test_a_bad_request_ends_one_connection_with_a_status_and_a_line(user, net, anything):
    api = net.https("api.test")
    cases = {
        'head("GET /", "X: " + "x" * 70000)': 431,
        'head("GET /", *["X: 1"] * 300)': 431,
        'head("GET /" + "x" * 20000)': 414,
        'head("GET /" + "x" * 70000)': 414,
        'head("POST /1", "Content-Length: 1", "Transfer-Encoding: chunked")': 400,
        'head("POST /2", "Content-Length: 1", "Content-Length: 2")': 400,
        'head("POST /3", "Content-Length: +1")': 400,
        'head("POST /4", "Transfer-Encoding: gzip, chunked")': 400,
        'head("POST /5", "Transfer-Encoding : chunked")': 400,
        'head("POST /6", "Content-Length: 18446744073709551615")': 400,
        r'b"POST /7 HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"': 400,
        r'head("GET /", "A: 1\nB: 2")': 400,
        r'head("GET /", "A: 1\0")': 400,
        'head("GET /", "Host: other.test")': 400,
        r'b"GET / HTTP/1.1\r\n\r\n"': 400,
        r'b"\xff\xfe\0\1"': 400,
        'head("CONNECT other.test:443")': 405,
        r'b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"': 505,
    }
    code = f"""
        for request in {", ".join(cases)}, head("GET /fine", "Connection: close"):
            print(ask(request)[9:12].decode())
    """
    r = user.run(*anything, py=client(code), status=0)
    assert [int(status) for status in r.stdout.split()] == [*cases.values(), 200]
    denials = r.events("http", decision="deny")
    assert [e["status"] for e in denials] == list(cases.values())
    assert all(e["error"] for e in denials)
    assert [q.path for q in api.requests] == ["/fine"]


def test_a_malformed_chunk_never_completes_its_request(user, net, anything):
    whole = []
    net.https("api.test", lambda q: whole.append(q.body) or "")
    code = r"""
        start = head("POST /", "Transfer-Encoding: chunked", "Connection: close") + b"1\r\na\r\n"
        for more in b"1\r\nbXX", b"-1\r\n", b"1;" + b"x" * 200000, b"":
            print(ask(start + more + b"0\r\n\r\n")[9:12].decode())
    """
    r = user.run(*anything, py=client(code), status=0)
    assert r.stdout.split() == ["400", "400", "431", "200"] and whole == [b"a"]


def test_a_slow_sender_is_cut_off_while_a_long_pause_in_a_response_is_not(user, net, anything):
    go_on = threading.Event()

    def events():
        yield "first"
        go_on.wait(50)
        yield "second"

    net.https("api.test", lambda _: Response(events()))
    code = r"""
        patient, slow, mute = connect(), connect(), socket.create_connection(("api.test", 443))
        patient.sendall(head("GET /"))
        until(patient, b"first")
        mute.sendall(b"\x16\x03")
        slow.sendall(b"GET / HTTP/1.1\r\nX: ")
        slow.settimeout(0.5)
        for _ in range(60):
            try:
                slow.sendall(b"x")
                print(slow.recv(12).decode(), flush=True)
                break
            except TimeoutError:
                pass
        until(patient, b"second")
    """
    run = user.spawn(*anything, py=client(code))
    run.wait_for("HTTP/1.1 408")
    go_on.set()
    run.wait(status=0)
    assert {e["reason"] for e in run.events("http", decision="deny")} == {"too-slow"}
    assert "the TLS handshake was not finished" in [e.get("error") for e in run.events("close")]


def test_a_client_may_close_its_side_after_the_request(user, net, anything):
    net.http("api.test")
    code = """
        sock = socket.create_connection(("api.test", 80))
        sock.sendall(head("GET /"))
        sock.shutdown(socket.SHUT_WR)
        print(rest(sock).decode())
    """
    assert "hello from api.test" in user.run(*anything, py=client(code), status=0).stdout


def test_a_run_without_a_service_loads_no_tls_library(user, lab):
    for program, wanted in ("router", False), ("gateway", True):
        linked = user.host("ldd", lab.prefix / f"libexec/agentrun/agentrun-{program}").stdout
        assert ("libssl" in linked or "libcrypto" in linked) == wanted
