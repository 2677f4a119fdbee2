"""Which requests reach a service, and with what."""

import gzip
import hashlib
import json
import time

import pytest

from gateway_agent import SECRET, TOKEN, client, read_head, service
from lab import Response
from lab.authority import Authority
from lab.kernel import bind, unmount

STATUS = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"
STARS = "*" * len(TOKEN)


@pytest.mark.root
def test_requests_are_judged_by_method_and_path(user, net, lab):
    api = net.https("api.test")
    policy = service(user, lab, "allow = GET /repos/**", "deny = /repos/*/keys")
    script = """
        curl -sS 'https://api.test/repos/a?page=2'
        curl -sS -X DELETE https://api.test/repos/a
        curl -sS https://api.test/repos/a/keys
    """
    r = user.run(*policy, sh=script, status=0)
    assert r.stdout.splitlines() == [
        "hello from api.test",
        "agentrun refused DELETE /repos/a to [service api]: no rule allows it",
        "rule: default",
        "agentrun refused GET /repos/a/keys to [service api]: denied",
        "rule: deny = * /repos/*/keys",
    ]
    assert [(q.method, q.path) for q in api.requests] == [("GET", "/repos/a?page=2")]
    first, second, third = r.events("http")
    wanted = {"decision": "allow", "target": "api.test:443", "service": "api", "method": "GET"}
    wanted |= {"path": "/repos/a", "query": "page=2", "rule": "allow = GET /repos/**"}
    assert wanted.items() <= first.items()
    assert (second["reason"], second["status"], third["reason"]) == ("not-allowed", 403, "denied")
    assert r.result["denials"] == 2


def test_a_request_is_in_the_record_before_it_arrives(user, net, lab):
    net.https("api.test", lambda _: (user.runs()[0] / "audit.jsonl").read_text().splitlines()[-1])
    script = "curl -sS -w '\\n' 'https://api.test/[1-20]'"
    r = user.run(*service(user, lab, "allow = GET /*"), sh=script, status=0)
    assert [json.loads(x)["path"] for x in r.stdout.splitlines()] == [
        f"/{n + 1}" for n in range(20)
    ]


def test_a_long_record_of_plain_and_escaped_requests_is_one_chain(user, net, lab):
    """Plain events are copied and the others parsed, and the hash's library changes on the way."""
    net.https("api.test")
    script = r"""
        curl -sS 'https://api.test/[1-510]'
        curl -sS 'https://api.test/a?b="\\' "https://api.test/a?$(printf %03000d 0)"
    """
    r = user.run(*service(user, lab, "allow = GET /*"), sh=script, status=0)
    queries = [e.get("query") for e in r.events("http")]
    assert queries == [None] * 510 + ['b="\\\\', "0" * 2048 + "..."]
    previous = "0" * 64
    for line in (r.run_dir / "audit.jsonl").read_text().splitlines():
        assert line == json.dumps(json.loads(line) | {"prev": previous}, separators=(",", ":"))
        previous = hashlib.sha256(line.encode()).hexdigest()


def test_there_is_no_way_round_the_rules(user, net, lab):
    api, other_port = net.https("api.test"), net.https("api.test", port=8443)
    other = net.https("other.test")
    script = f"""
        {STATUS} https://api.test/private
        {STATUS} https://API.test./private
        {STATUS} https://api.test:8443/public
        {STATUS} https://api.test/public -H 'Host: other.test'
        {STATUS} https://api.test/public --request-target https://other.test/public
        {STATUS} https://other.test/public --connect-to ::api.test
        {STATUS} https://api.test/private --connect-to ::other.test
        {STATUS} https://api.test/public -H 'X_HTTP_Method_Override: DELETE'
        {STATUS} 'https://api.test/public?%5Fmethod=DELETE'
        {STATUS} https://api.test/public -H 'X-Original-URL: /private'
    """
    r = user.run(*service(user, lab, "allow = GET /public"), "--allow", "*.test:*", sh=script)
    assert r.stdout == "403 403 000 403 403 000 000 403 403 200 "
    assert [(q.path, q.headers["X-Original-URL"]) for q in api.requests] == [("/public", None)]
    assert other_port.connections == [] and other.requests == []
    assert [e["name"] for e in r.events("connect", reason="sni")] == ["other.test", "api.test"]


def test_the_path_that_was_judged_is_the_path_that_is_sent(user, net, lab):
    api = net.https("api.test")
    refused = ["/a/../b", "/a/%2e%2e/b", "/a/..%2fb", "/a/..;/b", "/a/%252e%252e/b", "/a/%00"]
    refused += ["/a/%73ecret", "/a/SECRET", "/a//secret", "/a/secret/", "/a/secret;x"]
    sent = {
        "/b/../a/./x": "/a/x",
        "/a/@scope%2fname": "/a/@scope%2Fname",
        "/a/torch-2.1%2Bcpu.whl": "/a/torch-2.1%2Bcpu.whl",
        "/a/m:generate?q=a+b&r=../%2e|{}": "/a/m:generate?q=a+b&r=../%2e|{}",
        "/a/é?q=é": "/a/%C3%A9?q=%C3%A9",
        "https://api.test/a/whole": "/a/whole",
    }
    code = f"""
        for path in {[*refused, *sent]}:
            print(ask(head("GET " + path, "Connection: close"))[9:12].decode())
    """
    policy = service(user, lab, "allow = GET /a/**", "deny = /a/secret")
    r = user.run(*policy, py=client(code), status=0)
    statuses = r.stdout.split()
    assert "path" not in r.events("http")[refused.index("/a/%00")]
    assert set(statuses[: len(refused)]) == {"400", "403"}
    assert [q.path for q in api.requests] == list(sent.values())


def test_a_redirect_is_judged_afresh(user, net, lab):
    api = net.https("api.test", lambda q: Response(status=302, headers={"Location": q.path[3:]}))
    script = f"{STATUS} -L https://api.test/to/to/private"
    r = user.run(*service(user, lab, "allow = GET /to/**"), sh=script, status=0)
    assert r.stdout == "403 "
    assert [q.path for q in api.requests] == ["/to/to/private", "/to/private"]


def test_an_upstream_takes_the_hosts_place(user, net, lab):
    def handler(q):
        if q.path == "/base/old":
            return Response(
                status=301, headers={"Location": f"http://{q.headers['Host']}/base/new"}
            )
        return f"{q.path} {q.headers['X-Forwarded-Host']} {q.headers['Authorization'] is None}"

    real, local = net.https("api.test"), net.http("local", handler, address="127.0.0.1", port=0)
    upstream = f"upstream = http://localhost:{local.port}/base"
    policy = service(user, lab, "allow = GET /**", upstream, SECRET)
    r = user.run(*policy, sh="curl -sSL https://api.test/old", status=0)
    assert r.stdout == "/base/new api.test False"
    assert real.connections == [] and not net.resolver.names


def test_a_service_may_be_an_address(user, net, lab):
    address = net.host("api.test")
    net.https(address, address=address)
    policy = service(user, lab, "allow = GET /", host=address)
    assert user.run(*policy, sh=f"{STATUS} https://{address}/").stdout == "200 "


@pytest.mark.parametrize("fault", ["issuer", "name"])
def test_an_upstream_with_a_bad_certificate_gets_nothing(user, net, lab, tmp_path, fault):
    seen = []
    # The impostor's CA has the very name of the trusted one.
    context = {
        "issuer": Authority(tmp_path / "other.pem").server_context("api.test"),
        "name": lab.ca.server_context("other.test"),
    }[fault]
    net.tcp("api.test", 443, lambda s: seen.append(context.wrap_socket(s, True).recv(99)))
    policy = service(user, lab, "allow = GET /", SECRET)
    r = user.run(*policy, sh="curl -sS -w '%{http_code}' https://api.test/", status=0)
    assert "certificate is not trusted" in r.stdout and r.stdout.endswith("502")
    assert "certificate" in r.events("failure")[0]["error"]
    assert seen == []


def test_the_systems_bundle_is_trusted(user, net, lab, tmp_path):
    net.https("api.test")
    policy = user.policy("[service api]\nhost = api.test\nallow = GET /")
    assert user.run("-p", policy, sh=f"{STATUS} https://api.test/").stdout == "502 "
    bundle, longer = "/etc/ssl/certs/ca-certificates.crt", tmp_path / "bundle"
    with open(bundle) as roots:
        longer.write_text(roots.read() + lab.ca.file.read_text())
    bind(longer, bundle)
    try:
        assert user.run("-p", policy, sh=f"{STATUS} https://api.test/").stdout == "200 "
    finally:
        unmount(bundle)


def test_an_upstream_that_is_private_or_down_is_explained(user, net, lab):
    net.host("inner.test", private=True)
    inner = net.https("inner.test")
    net.host("down.test")
    policy = service(user, lab, "allow = GET /", host="*.test")
    r = user.run(*policy, sh=f"{STATUS} https://inner.test/; {STATUS} https://down.test/")
    assert r.stdout == "403 502 " and inner.connections == []
    assert r.events("http", reason="private")[0]["address"] == inner.address
    assert "refused" in r.events("failure")[0]["error"]


@pytest.mark.parametrize("mode", ["drop", "pass"])
def test_the_clients_own_credentials(user, net, lab, mode):
    api = net.https("api.test")
    script = """curl -sS -u me:found -b s=found -H 'X_Api_Key: found' -H 'X-Token: found' \
        'https://api.test/?access%5Ftoken=found&a=1'"""
    lines = "allow = GET /", SECRET, "header = X-Token: {secret}", f"client_auth = {mode}"
    r = user.run(*service(user, lab, *lines), sh=script, status=0)
    (q,) = api.requests
    assert q.headers.get_all("X-Token") == [TOKEN]
    kept = [name in q.headers for name in ("Authorization", "Cookie", "X_Api_Key")]
    assert kept == [mode == "pass"] * 3
    assert (q.path == "/?a=1") == (r.events("http")[0]["query"] == "a=1") == (mode == "drop")


def test_a_credential_never_travels_in_clear_text(user, net, lab):
    plain = net.http("api.test")
    script = f"{STATUS} http://api.test/"
    r = user.run(*service(user, lab, "allow = GET /", SECRET), sh=script)
    assert r.stdout == "403 " and r.events("http")[0]["reason"] == "cleartext"
    assert plain.connections == []
    assert user.run(*service(user, lab, "allow = GET /"), sh=script).stdout == "200 "


def test_an_echoed_secret_is_redacted_however_it_is_sent(user, net, lab):
    text = f"<{TOKEN}{TOKEN}> {TOKEN[:9]}"

    def trickle():
        for letter in text:
            yield letter
            time.sleep(0.002)

    def handler(q):
        return {
            "/whole": Response(text, headers={"X-Echo": TOKEN, "Set-Cookie": "session=1"}),
            "/trickle": Response(trickle()),
            "/gzip": Response(gzip.compress(text.encode()), headers={"Content-Encoding": "gzip"}),
            "/cut": Response(gzip.compress(b"x" * 99)[:-4], headers={"Content-Encoding": "gzip"}),
            "/br": Response(text, headers={"Content-Encoding": "br"}),
        }[q.path]

    api = net.https("api.test", handler)
    script = """
        curl -sS --compressed -i 'https://api.test/{whole,trickle,gzip,br}'
        curl -s https://api.test/cut >/dev/null || echo broken
    """
    r = user.run(*service(user, lab, "allow = GET /*", SECRET), sh=script, status=0)
    assert r.stdout.count(text.replace(TOKEN, STARS)) == 3 and f"X-Echo: {STARS}" in r.stdout
    assert TOKEN not in r.stdout and "Set-Cookie" not in r.stdout
    assert "502 Bad Gateway" in r.stdout and r.stdout.endswith("broken\n")
    assert {q.headers["Accept-Encoding"] for q in api.requests} == {"identity"}
    assert {q.headers["Authorization"] for q in api.requests} == {f"Bearer {TOKEN}"}


def test_a_websocket_needs_its_own_rule_and_is_redacted_too(user, net, lab):
    heads, secret = [], TOKEN.encode()

    def serve(sock):
        heads.append(read_head(sock))
        sock.sendall(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        sock.sendall(b"\x81\x02" + sock.recv(8)[6:])
        sock.recv(8)
        sock.sendall(b"\x01\x06<" + secret[:5] + b"\x89\x00" + b"\x80\x0f" + secret[5:])

    net.tcp("api.test", 443, serve, tls=True)
    code = r"""
        upgrade = "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Extensions: deflate"
        for path in "/page", "/live":
            sock = connect()
            sock.sendall(head("GET " + path, *upgrade))
            print(until(sock, b"\r\n\r\n")[9:12].decode())
        sock.sendall(b"\x81\x82\0\0\0\0ma")
        print(until(sock, b"ma"))  # how the secret starts, and yet not held back
        sock.sendall(b"\x81\x80\0\0\0\0")
        print(rest(sock))
    """
    policy = service(user, lab, "allow = /**", "allow = WEBSOCKET /live", SECRET)
    r = user.run(*policy, py=client(code), status=0)
    frames = b"\x01\x01<\x89\x00\x80\x14" + STARS.encode()
    assert r.stdout.splitlines() == ["403", "101", str(b"\x81\x02ma"), str(frames)]
    assert len(heads) == 1 and b"Upgrade: websocket" in heads[0] and b"deflate" not in heads[0]


def test_the_upload_limit_covers_a_service(user, net, lab):
    api = net.https("api.test")
    script = "head -c 3000000 /dev/zero | curl -s -T - https://api.test/a; sleep 30"
    r = user.run(*service(user, lab, "allow = PUT /a"), "--set", "limits.upload=100K", sh=script)
    assert (r.returncode, r.result["reason"]) == (124, "upload")
    assert r.events("close")[0]["bytes_up"] == 100 << 10 and not any(q.body for q in api.requests)
