"""Through a real Squid with its stock rules, which allow CONNECT only to port 443."""

import base64
import re

import pytest

from lab import clients

PASSWORD = "made-up-password"
HELPER = f"""#!/bin/sh
while read -r login; do [ "$login" = "ann {PASSWORD}" ] && echo OK || echo ERR; done
"""


@pytest.fixture
def squid(user, net, lab):
    """The flags that use it. Its log is squid.log in the user's tmp."""
    tree = clients.unpacked(lab, "squid")
    stock = (tree / "etc/squid/squid.conf").read_text()
    rules = re.findall(r"^(?:acl (?:SSL|Safe)_ports|http_access deny .*_ports).*", stock, re.M)
    assert "http_access deny CONNECT !SSL_ports" in rules
    address = net.host("proxy.test")
    settings = f"""
        auth_param basic program {user.write(user.tmp / "helper", HELPER, mode=0o755)}
        acl known proxy_auth REQUIRED
        http_access allow known
        http_port {address}:3128
        access_log stdio:{user.tmp}/squid.log
        cache_log /dev/null
        cache deny all
        pid_filename none
        pinger_enable off
        visible_hostname proxy.test
        mime_table /dev/null
        icon_directory {tree}/usr/share/squid/icons
        error_directory {tree}/usr/share/squid-langpack/en
        unlinkd_program {tree}/usr/lib/squid/unlinkd
        logfile_daemon /bin/cat
    """
    config = user.write(user.tmp / "squid.conf", "\n".join(rules) + settings)
    libraries = ":".join(map(str, tree.glob("**/*-linux-gnu")))
    with net.far_side():
        server = user.host_spawn(
            tree / "usr/sbin/squid", "-N", "-d1", "-f", config, env={"LD_LIBRARY_PATH": libraries}
        )
    server.wait_for("Accepting HTTP")
    user.env["HTTPS_PROXY"] = f"http://ann:{PASSWORD}@{address}:3128"
    return ["--set", "network.proxy=env"]


@pytest.mark.parametrize("flags", [[], ["--record"]])
def test_plain_http_and_https_go_through(user, net, squid, flags):
    plain = net.http("plain.test", lambda request: request.body or "hello\n")
    secure, api = net.https("secure.test"), net.http("api.test")
    script = """
        set -e; head -c 3000000 /dev/urandom >data
        curl -fsS plain.test/a 'plain.test/b?c=d' api.test/service; curl -fsSk https://secure.test
        curl -fsS --data-binary @data plain.test/sized | cmp - data
        curl -fsS -T - plain.test/chunked <data | cmp - data
    """
    service = ["--set", "service.api.host=api.test", "--set", "service.api.allow=GET /service"]
    flags = [*flags, *squid, *service, "--allow", "plain.test,secure.test"]
    run = user.run(*flags, sh=script, status=0)
    assert run.stdout == "hello\nhello\nhello from api.test\nhello from secure.test\n"
    assert [request.path for request in plain.requests] == ["/a", "/b?c=d", "/sized", "/chunked"]
    for request in plain.requests + api.requests:
        assert "squid" in request.headers["Via"] and "Proxy-Authorization" not in request.headers
    assert secure.connections[0].peer[0] != net.OWN_ADDRESS


def test_the_proxy_fetches_no_other_host_and_its_password_stays_outside(user, net, squid):
    good, bad = net.http("good.test"), net.http("bad.test")
    net.host("closed.test")
    code = r"""
        import socket
        second = b"GET http://bad.test/ HTTP/1.1\r\nHost: bad.test\r\n\r\n"
        for host, request in (
            ("good.test", b"GET /first HTTP/1.1\r\nHost: good.test\r\n\r\n"),
            ("mapped.test", b"GET /one HTTP/1.1\r\nHost: mapped.test\r\n\r\n" + second),
            ("mapped.test", second),
            ("mapped.test", b"CONNECT bad.test:443 HTTP/1.1\r\nHost: bad.test:443\r\n\r\n"),
            ("good.test", b"TRACE / HTTP/1.1\r\nHost: good.test\r\nMax-Forwards: 0\r\n\r\n"),
            ("closed.test", b"GET / HTTP/1.1\r\nHost: closed.test\r\n\r\n"),
        ):
            with socket.create_connection((host, 80)) as sock:
                sock.sendall(request)
                print(sock.makefile("rb").read())
    """
    rules = ["--allow", "good.test,closed.test", "--set", "network.map=mapped.test -> good.test"]
    run = user.run(*squid, *rules, py=code, status=0)
    assert [request.path for request in good.requests] == ["/first", "/one", "/"]
    assert bad.connections == [] and "bad.test" not in net.resolver.names
    assert "TRACE / HTTP/1.1" in run.stdout and "503 Service Unavailable" in run.stdout
    assert base64.b64encode(f"ann:{PASSWORD}".encode()).decode()[:8] not in run.stdout
