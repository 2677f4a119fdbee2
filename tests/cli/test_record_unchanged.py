"""What a plain `allow` passes, --record passes in the same way."""

import re
import socket
import ssl
from functools import partial

import pytest

from gateway_agent import client, read_head
from http2_peers import NodeServer, frames_client


@pytest.fixture
def same(user, lab):
    """Runs a command without --record and with it, and returns the recorded run."""

    def same(trusted=True, **command):
        flags = ["--allow", "*.test:*", "--read", lab.ca.file]
        flags += ["--set", f"network.ca={lab.ca.file}"] * trusted
        plain = user.run(*flags, **command, status=0)
        recorded = user.run(*flags, "--record", **command, status=0)
        assert recorded.stdout == plain.stdout
        return recorded

    return same


def unrecorded(run):
    return sorted(f"{e['kind']} {e['target']}" for e in run.events("unrecorded"))


def test_any_method_target_and_field_arrives_as_it_was_sent(user, net, same):
    def echo(sock):
        head = read_head(sock)
        sock.sendall(b"HTTP/1.1 200 OK\r\nAlt-Svc: clear\r\nConnection: close\r\n\r\n" + head)

    net.tcp("api.test", 443, echo, tls=True)
    net.tcp("api.test", 8080, echo)
    script = """for url in https://api.test http://api.test:8080; do
        for line in 'BAN //a/../%7e?_method=PUT' 'OPTIONS *' 'get /a/..%2f'; do
            curl -sS -X "${line% *}" --request-target "${line#* }" -w '%header{alt-svc}' $url \
                -H 'X-Forwarded-For: 192.0.2.7' -H 'X-HTTP-Method-Override: PUT'
        done
    done"""
    run = same(sh=script)
    assert run.stdout.count("BAN //a/../%7e?_method=PUT HTTP/1.1") == 2 and unrecorded(run) == []
    user.run("replay", "last", status=0)


def message(*lines, body=""):
    return "\r\n".join([*lines, "", body]).encode("latin-1")


HOST, OK, CLOSE = "Host: api.test", "HTTP/1.1 200 OK", "Connection: close"
CHUNKED, EMPTY = "Transfer-Encoding: chunked", "Content-Length: 0"
GET, DONE = message("GET / HTTP/1.1", HOST), message(OK, EMPTY)

# The turns of each connection: what the client says, and what the server then says.
REPLAYABLE = {
    "spelling": [
        message("GET /\xc3\xa9 HTTP/1.1", "a:1", "hOsT:  api.test ", "Content_Length: 9", "TE: x"),
        message("HTTP/1.1 299 Fine by me", "content-length:2", "Keep-Alive: max=5", body="ok"),
    ],
    "interim": [
        message("PUT / HTTP/1.1", HOST, "Expect: 100-continue", "Content-Length: 2"),
        message("HTTP/1.1 100 Continue"),
        b"up",
        message("HTTP/1.1 102 Processing") + message("HTTP/1.1 103 Hints", "Link: </a>") + DONE,
    ],
    "trailers": [
        message(
            "POST / HTTP/1.1", HOST, "Trailer: A", CHUNKED, body="01;x=y\r\na\r\n0\r\nA: 1\r\n\r\n"
        ),
        message(OK, "Trailer: B", CHUNKED, body="1\r\nb\r\n0\r\nB: 2\r\n\r\n"),
    ],
    "old": [message("GET /old HTTP/1.0"), message("HTTP/1.0 200 OK", body="until the end")],
    "pipelined": [
        message("HEAD /1 HTTP/1.1", HOST)
        + message("GET /2 HTTP/1.1", HOST, "Content-Length: 1", body="x"),
        message(OK, "Content-Length: 5") + message("HTTP/1.1 304 Not Modified"),
    ],
    "declined upgrade": [
        message("GET /up HTTP/1.1", HOST, "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"),
        DONE,
    ],
    "cut short": [
        message("GET /cut HTTP/1.1", HOST),
        message(OK, "Content-Length: 9", body="some"),
    ],
    "no answer": [message("GET /none HTTP/1.1", HOST), b""],
}
UNREPLAYABLE = {
    "tunnel": [
        GET,
        DONE,
        message("CONNECT api.test:22 HTTP/1.1", HOST),
        message(OK),
        b"\0up",
        b"down",
    ],
    "no host": [message("GET / HTTP/1.1"), DONE],
    "many fields": [message("GET / HTTP/1.1", HOST, *["A: 1"] * 300), DONE],
    "h2c": [
        message("GET / HTTP/1.1", HOST, "Connection: Upgrade", "Upgrade: h2c"),
        message("HTTP/1.1 101 Go", "Connection: Upgrade", "Upgrade: h2c", body="\0frames"),
        b"\0more",
        b"\0end",
    ],
    "huge answer": [GET, message(OK, "A: " + "a" * 70000, EMPTY)],
    "bare newlines": [GET, b"HTTP/1.1 200 OK\nA b: \1\n\nbody"],
    "coded": [GET, message(OK, "Transfer-Encoding: gzip, chunked", body="0\r\n\r\n")],
    "not HTTP": [GET, b"ICY 200 OK\r\n\r\nmusic"],
    "more than was asked": [GET, DONE + b"more"],
}
ONLY_IN_TLS = {
    "proxy": [message("CONNECT other.test:22 HTTP/1.1"), message(OK), b"\0up", b"down"],
    "huge": [message("GET / HTTP/1.1", HOST, "A: " + "a" * 70000), DONE],
    "two lengths": [message("PUT / HTTP/1.1", HOST, EMPTY, CHUNKED, body="0\r\n\r\n"), DONE],
}

TALK = """
    import ast
    context.set_alpn_protocols(["http/1.1"])
    for port, tls, turns in ast.literal_eval(open("talks").read()):
        sock = socket.create_connection(("api.test", port), 30)
        sock = context.wrap_socket(sock, server_hostname="api.test") if tls else sock
        for said, wanted in zip(turns[::2], turns[1::2]):
            sock.sendall(said)
            assert (got := until(sock, wanted)) == wanted, got
        if not tls:
            sock.shutdown(socket.SHUT_WR)
        assert tls and turns[-1].endswith((b"\\r\\n", b"ok")) or rest(sock) == b""
        sock.close()
"""


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("replayable", [True, False])
def test_every_byte_passes_as_it_was_written(user, net, same, tls, replayable):
    talks = REPLAYABLE if replayable else UNREPLAYABLE | (ONLY_IN_TLS if tls else {})
    heard = []

    def serve(turns, sock):
        for wanted, said in zip(turns[::2], turns[1::2], strict=True):
            # A request that was sent ahead may wait for the answer to the one before it.
            if wanted.startswith(b"HEAD"):
                sock.sendall(said[: (early := said.index(b"HTTP/1.1 304"))] * bool(sock.recv(1)))
                wanted, said = wanted[1:], said[early:]
            got = b""
            while len(got) < len(wanted) and (more := sock.recv(len(wanted) - len(got))):
                got += more
            heard.append(got == wanted or got)
            sock.sendall(said)

    ports = range(9000, 9000 + len(talks))
    cases = list(zip(ports, talks.values(), strict=True))
    servers = [net.tcp("api.test", port, partial(serve, turns), tls=tls) for port, turns in cases]
    user.write("talks", repr([(port, tls, turns) for port, turns in cases]))
    run = same(py=client(TALK))
    assert set(heard) == {True} and {len(server.connections) for server in servers} == {2}
    listed = {e["target"] for e in run.events("unrecorded")}
    assert listed == {f"api.test:{port}" for port in ports if not replayable}
    if replayable:
        user.run("replay", "last", status=0)


def test_a_server_may_answer_after_its_client_has_half_closed(net, same):
    def serve(sock):
        request = b"".join(iter(lambda: sock.recv(4096), b""))
        sock.sendall(message(OK) + request)

    net.tcp("api.test", 80, serve)
    code = """
        sock = socket.create_connection(("api.test", 80), 30)
        sock.sendall(head("GET /"))
        sock.shutdown(socket.SHUT_WR)
        print(rest(sock))
    """
    assert "GET / HTTP/1.1" in same(py=client(code)).stdout


def test_a_later_request_that_cannot_be_read_still_meets_the_name_check(user, net):
    server = net.http("api.test")
    code = r"""
        for line in b"CONNECT other.test:80 HTTP/1.1", b"GET / HTTP/1.1\r\nHost: a\r\nHost: b":
            with socket.create_connection(("api.test", 80)) as sock:
                sock.sendall(head("GET /first"))
                until(sock, b"api.test\n")
                sock.sendall(line + b"\r\n\r\n")
                try:
                    print(rest(sock))
                except ConnectionResetError:
                    print("reset")
    """
    run = user.run("--record", "--allow=api.test", py=client(code), status=0)
    assert run.stdout == "reset\nreset\n" and [q.path for q in server.requests] == ["/first"] * 2
    assert [e["reason"] for e in run.events("connect", decision="deny")] == ["host", "malformed"]


def test_a_mapped_server_is_asked_for_any_host_that_no_rule_claims(user, net):
    server = net.http("app.test", lambda q: q.headers["Host"], address="127.0.0.1", port=0)
    policy = user.policy(f"[network]\nmap = app.test:80 -> 127.0.0.1:{server.port}\ndeny = no.test")
    script = "for host in site.test no.test; do curl -s -H Host:$host app.test | head -c 16; done"
    run = user.run("--record", "-p", policy, sh=script, status=0)
    assert run.stdout == "site.testagentrun refused" and len(server.requests) == 1
    user.run("replay", "last", status=0)


def test_inside_tls_any_host_passes_that_no_rule_claims(user, net, lab):
    secure, plain = net.https("api.test", lambda q: q.headers["Host"]), net.http("api.test")
    policy = user.policy(f"[network]\nallow = api.test\ndeny = no.test\nca = {lab.ca.file}")
    script = """for ask in 'site.test https' 'no.test https' 'site.test http'; do
        curl -s -H Host:$ask://api.test | head -c 16
    done"""
    run = user.run("--record", "-p", policy, sh=script, status=0)
    assert run.stdout == "site.test" + "agentrun refused" * 2
    assert len(secure.requests) == 1 and plain.requests == []


def test_a_target_that_is_a_url_of_any_scheme_cannot_name_another_host(user, net):
    server = net.http("api.test")
    code = r"""
        with socket.create_connection(("api.test", 80)) as sock:
            sock.sendall(head("GET /first"))
            until(sock, b"api.test\n")
            sock.sendall(head("GET x://denied.test/", "Connection: close"))
            try:
                rest(sock)
            except ConnectionResetError:
                print("reset")
        connect = lambda: socket.create_connection(("api.test", 80))
        peer = Peer()
        peer.send(request(1, "GET http://denied.test/").replace(b"\5https", b"\5other"))
        print(peer.answer(1)[:16])
    """
    run = user.run("--record", "--allow=api.test", py=frames_client(code), status=0)
    assert [q.path for q in server.requests] == ["/first"]
    assert run.stdout == "reset\nagentrun refused\n"


def test_a_client_gets_the_version_that_its_server_speaks_and_again_in_a_replay(
    user, net, lab, same
):
    NodeServer(user, net, lab, "new.test", both=True)
    net.https("old.test")
    curl = "curl -sS -w '%{http_version}\\n'"
    script = f"""{curl} https://old.test https://new.test; {curl} --http1.1 https://new.test
        {curl} --http2-prior-knowledge http://new.test"""
    expected = "hello from old.test 1.1 over 2.0 2 over 1.1 1.1 over 2.0 2"
    assert same(sh=script).stdout.split() == expected.split()
    user.run("replay", "last", status=0)


def test_interim_responses_and_any_field_pass_in_http2(user, net, lab, same):
    NodeServer(user, net, lab)
    fields = "-H 'Expect: 100-continue' -H 'Trailer: a' -H 'Keep_Alive: 1' $(seq -f -Hx%g:1 300)"
    out = same(sh=f"curl -sSi {fields} -d up https://api.test/hints").stdout
    assert re.findall(r"HTTP/2 (\d+)", out) == ["100", "102", "103", "200"]
    assert "trailer: y" in out and "expect,keep_alive,trailer," in out and ",x300," in out
    user.run("replay", "last", status=0)


def test_a_stream_that_its_server_resets_is_reset_in_the_same_way(user, net, lab, same):
    NodeServer(user, net, lab)
    code = """
        peer = Peer()
        for n, path in (1, "/calm"), (3, "/broken"), (5, "/"):
            peer.send(request(n, f"GET {path}"))
            print(peer.answer(n))
    """
    assert same(py=frames_client(code)).stdout == "reset 11\nsomereset 2\nover 2.0\n"
    user.run("replay", "last", status=0)


def test_a_tunnel_passes_in_http2_and_is_listed(user, net, lab, same):
    NodeServer(user, net, lab)
    code = r"""
        peer = Peer()
        pseudo = (":method", "CONNECT"), (":authority", "far.test:22")
        block = b"".join(b"\0" + literal(k) + literal(v) for k, v in pseudo)
        peer.send(frame(HEADERS, 4, 1, block))
        peer.send(frame(DATA, 1, 1, b"there and back"))
        print(peer.answer(1))
    """
    run = same(py=frames_client(code))
    assert run.stdout == "there and back\n" and unrecorded(run) == ["upgrade api.test:443"]


def test_other_protocols_on_the_ports_of_http_pass_and_are_listed(net, lab, same):
    def upgrade(sock):
        assert b"Upgrade: SPDY/3.1" in read_head(sock)
        sock.sendall(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
        sock.sendall(sock.recv(5))

    net.tcp("ssh.test", 443)
    net.tcp("greeter.test", 80, lambda sock: sock.sendall(b"220 ready\n"))
    net.tcp("bare.test", 443, tls=True)
    net.tcp("imap.test", 443, lambda sock: sock.sendall(b"* OK\n"), tls=True)
    net.tcp("mqtt.test", 443, tls=True)
    net.tcp("api.test", 443, upgrade, tls=True)
    code = r"""
        sock = socket.create_connection(("ssh.test", 443))
        sock.sendall(b"SSH-2.0-lab\r\n")
        print(until(sock, b"\n"), until(socket.create_connection(("greeter.test", 80)), b"\n"))
        sock = connect()
        sock.sendall(head("POST /exec", "Connection: Upgrade", "Upgrade: SPDY/3.1"))
        until(sock, b"\r\n\r\n")
        sock.sendall(b"\x80spdy")
        print(until(sock, b"spdy"))
        sock = connect("bare.test")
        sock.sendall(b"\0" * 19999 + b"bare")
        print(len(until(sock, b"bare")), rest(connect("imap.test")))
        context.set_alpn_protocols(["mqtt", "http/1.1"])
        sock = connect("mqtt.test")
        sock.sendall(b"\x10mqtt")
        print(until(sock, b"mqtt"))
    """
    assert unrecorded(same(py=client(code))) == [
        "tcp bare.test:443",
        "tcp greeter.test:80",
        "tcp imap.test:443",
        "tcp mqtt.test:443",
        "tcp ssh.test:443",
        "upgrade api.test:443",
    ]


def test_another_protocol_that_finds_its_port_closed_is_in_the_summary(user, net):
    net.host("ssh.test")
    code = """
        sock = socket.create_connection(("ssh.test", 443), 30)
        sock.sendall(b"SSH-2.0-lab\\n")
        rest(sock)
    """
    run = user.run("--record", "--allow=ssh.test", py=client(code), status=1)
    assert "ssh.test:443 is allowed, but failed: Connection refused" in run.stderr


def test_a_server_that_only_the_client_trusts_passes_and_is_listed(net, lab, same):
    net.https("api.test")
    run = same(trusted=False, sh=f"curl -sS --cacert {lab.ca.file} https://api.test")
    assert run.stdout == "hello from api.test\n" and unrecorded(run) == ["tcp api.test:443"]


def test_a_client_certificate_reaches_its_server(user, net, lab, same):
    context = lab.ca.server_context("api.test")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(lab.ca.file)

    def serve(sock):
        with context.wrap_socket(socket.socket(fileno=sock.detach()), server_side=True) as tls:
            if read_head(tls):
                tls.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nknown")

    net.tcp("api.test", 443, serve)
    user.write("me.pem", lab.ca.issue("me.test"))
    run = same(sh="curl -sS --cert me.pem https://api.test")
    assert run.stdout == "known" and unrecorded(run) == ["tcp api.test:443"]


DIALOGUE = """
    peer = Peer()
    order = [int(n) for n in sys.argv[1]]
    peer.send(b"".join(request(n, "POST /", end=False) for n in (1, 3)))
    for word in sys.argv[2:]:
        for n, name in zip(order, "ab"):
            peer.send(frame(DATA, 0, n, f"{name} {word}".encode()))
            answers = (f for f in peer.frames() if f[0] in (DATA, RESET) and f[2] == n)
            kind, _, _, payload = next(answers)
            print(payload.decode() if kind == DATA else sys.exit("reset"))
    for n in order:
        peer.send(frame(DATA, 1, n))
        print(repr(peer.answer(n)))
"""


def test_streams_that_wait_for_answers_are_replayed_turn_by_turn(user, net, lab):
    NodeServer(user, net, lab)
    flags = ["--record", "--allow", "api.test", "--set", f"network.ca={lab.ca.file}"]
    talk = ["--", "python3", "-c", frames_client(DIALOGUE)]
    run = user.run(*flags, *talk, "13", "one", "two", status=0)
    assert run.stdout == "a one\nb one\na two\nb two\n''\n''\n"
    user.run("replay", run.run_dir.name, *talk, "31", "one", "two", status=0)
    changed = user.run("replay", run.run_dir.name, *talk, "13", "one", "too", status=1)
    assert changed.stdout == "a one\nb one\n" and "diverged" in changed.stderr
