"""Under an allowed name, the TLS server name and the HTTP Host must be that name."""

import hashlib

import pytest

from lab import wait_until
from network_agent import denials, evaluate, start

RESET = "ECONNRESET"


def received(server):
    wait_until(lambda: all(connection.closed for connection in server.connections))
    return [bytes(connection.received) for connection in server.connections]


def test_curl_cannot_front_another_site(user, net, lab):
    web, tls = net.http("a.test"), net.https("a.test")
    script = f"""
        curl -s http://a.test/own
        curl -s --cacert {lab.ca.file} https://a.test/own
        curl -s -H 'Host: b.test' http://a.test/fronted || echo refused
        curl -sk --connect-to b.test:443:a.test:443 https://b.test/fronted || echo refused
    """
    run = user.run("--allow", "a.test", "--allow", "b.test", "--read", str(lab.ca.file), sh=script)
    assert run.stdout == "hello from a.test\n" * 2 + "refused\n" * 2
    assert [request.path for request in web.requests + tls.requests] == ["/own", "/own"]
    assert "b.test" not in [connection.sni for connection in tls.connections]
    assert denials(run) == [("a.test:80", "host"), ("a.test:443", "sni")]
    assert [event["name"] for event in run.events("connect", decision="deny")] == ["b.test"] * 2


@pytest.mark.parametrize("record_size", [1, 100, 16384])
def test_client_hello_in_pieces(user, net, record_size):
    server = net.tcp("a.test", 443)
    attempts = f"""
        [send('a.test', 443, *each_byte(client_hello(name, {record_size})))
         for name in ('b.test', 'A.TEST', None)]
    """
    got, run = evaluate(user, "allow = a.test", attempts)
    assert got == [RESET, "ok", "ok"]
    assert len(received(server)[0]) < 5  # not even a record's header
    assert denials(run) == [("a.test:443", "sni")]


def test_request_heads(user, net):
    get = "GET / HTTP/1.1\r\n"
    heads = {
        get + "Host: A.Test.:80\r\n\r\n": None,
        "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n": None,
        "GET / HTTP/1.0\r\n\r\n": None,
        get + "Cookie: " + "x" * 30000 + "\r\nHost: a.test\r\n\r\n": None,
        get + "Host: b.test\r\n\r\n": "host",
        get + "Host: a.test.b.test\r\n\r\n": "host",
        "\r\nGET http://b.test/ HTTP/1.0\r\n\r\n": "host",
        "CONNECT b.test:443 HTTP/1.1\r\n\r\n": "host",
        "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n": "malformed",
        get + "Host: a.test\r\nHost: b.test\r\n\r\n": "malformed",
        get + "Cookie: " + "x" * 70000 + "\r\nHost: b.test\r\n\r\n": "malformed",
    }
    server = net.tcp("a.test", 80)
    user.write("heads", "|".join(heads).encode())
    attempts = "[send('a.test', 80, head) for head in open('heads', 'rb').read().split(b'|')]"
    got, run = evaluate(user, "allow = a.test", attempts)
    assert got == [RESET if reason else "ok" for reason in heads.values()]
    assert [reason for _, reason in denials(run)] == list(filter(None, heads.values()))
    assert not any(b"b.test" in data for data in received(server))


def test_later_requests_on_a_connection_are_judged(user, net):
    server = net.http("a.test", lambda request: hashlib.sha256(request.body).hexdigest())
    code = """
        import hashlib, http.client, random
        web, data = http.client.HTTPConnection("a.test"), random.randbytes(3_000_000)
        for body in data, iter([data[:7], data[7:2_000_000], data[2_000_000:]]), data:
            web.request("POST", "/own", body)
            assert web.getresponse().read().decode() == hashlib.sha256(data).hexdigest()
        web.request("GET", "/fronted", headers={"Host": "b.test"})
        assert outcome(web.getresponse) == "ECONNRESET"
    """
    run = start(user, "allow = a.test", code)
    run.wait(status=0)
    assert [request.path for request in server.requests] == ["/own"] * 3
    assert len(server.connections) == 1 and denials(run) == [("a.test:80", "host")]


def test_head_ended_by_half_close_is_judged(user, net):
    server = net.tcp("a.test", 80)
    attempt = """
        (sock := connect('a.test', 80)).sendall(b'GET / HTTP/1.1\\r\\nHost: b.test'),
        sock.shutdown(socket.SHUT_WR), outcome(read_all, sock)
    """
    got, _ = evaluate(user, "allow = a.test", attempt)
    assert got[-1] == RESET and received(server) == [b""]


def test_map_and_address_rules_take_any_name(user, net):
    server = net.tcp("real.test", 80)
    rules = f"map = a.test:80 -> {server.address}:80; allow = {server.address}"
    attempts = f"""
        [send(host, 80, first) for host in ('a.test', '{server.address}')
         for first in (client_hello('b.test'), b'GET / HTTP/1.1\\r\\nHost: b.test\\r\\n\\r\\n')]
    """
    assert evaluate(user, rules, attempts)[0] == ["ok"] * 4


def test_other_protocols_wait_for_nothing(user, net):
    net.tcp("a.test", 7)
    net.tcp("a.test", 25, lambda sock: sock.sendall(b"220 ready\r\n"))
    attempts = """
        read_all(connect('a.test', 25)).decode(),
        [send('a.test', 7, first) for first in (b'G', b'hello there', b'PING\\r\\n', b'\\x16')]
    """
    assert evaluate(user, "allow = a.test:*", attempts)[0] == ["220 ready\r\n", ["ok"] * 4]


def test_server_that_spoke_first_does_not_lift_the_check(user, net):
    net.tcp("a.test", 443, lambda sock: (sock.sendall(b"hi"), sock.recv(1)))
    attempt = """
        (sock := connect('a.test', 443)).recv(2).decode(), sock.sendall(client_hello('b.test')),
        outcome(sock.recv, 1)
    """
    got, run = evaluate(user, "allow = a.test", attempt)
    assert got == ["hi", None, RESET] and denials(run) == [("a.test:443", "sni")]
