"""What a plain `allow` passes, --record passes in the same way."""

import socket
import ssl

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
        head = read_head(sock).replace(b"Connection: close\r\n", b"")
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


def test_a_target_that_is_a_url_of_any_scheme_cannot_name_another_host(user, net):
    server = net.http("api.test")
    code = r"""
        with socket.create_connection(("api.test", 80)) as sock:
            sock.sendall(head("GET /first"))
            until(sock, b"api.test\n")
            sock.sendall(head("GET x://denied.test/", "Connection: close"))
            print(rest(sock).split()[1].decode())
        connect = lambda: socket.create_connection(("api.test", 80))
        peer = Peer()
        peer.send(request(1, "GET http://denied.test/").replace(b"\5https", b"\5other"))
        print(peer.answer(1)[:16])
    """
    run = user.run("--record", "--allow=api.test", py=frames_client(code), status=0)
    assert [q.path for q in server.requests] == ["/first"]
    assert run.stdout == "400\nagentrun refused\n"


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
        context.set_alpn_protocols(["mqtt"])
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
