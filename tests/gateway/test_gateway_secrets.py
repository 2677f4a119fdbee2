"""Ways in which an agent might get a secret back from an origin that stores or echoes text."""

import json
import re
import threading

from gateway_agent import SECRET, TOKEN, client, read_head, service
from lab import Response

PAGE = f"{'<' * 40}{TOKEN}{'>' * 40}"
REDACTED = PAGE.replace(TOKEN, "*" * len(TOKEN))

FETCH = """
    import json
    link = http.client.HTTPSConnection("api.test", context=context)
    for method, path, headers in json.load(sys.stdin):
        link.request(method, path, None, headers)
        r = link.getresponse()
        print(json.dumps([r.status, r.getheader("Content-Range"), r.read().decode()]))
"""


def fetch(user, lab, requests):
    policy = service(user, lab, "allow = /**", SECRET)
    r = user.run(*policy, py=client(FETCH), input=json.dumps(requests), status=0)
    return [json.loads(line) for line in r.stdout.splitlines()]


def serve_parts(q):
    asked = q.headers["Range"] or q.headers["X-Ms-Range"] or q.headers["X-Part"] or ""
    if not (match := re.fullmatch(r"bytes=(\d*)-(\d*)", asked)):
        return PAGE
    first, last = match.groups()
    start = int(first) if first else max(len(PAGE) - int(last), 0)
    part = PAGE[start : int(last) + 1 if first and last else None]
    part = part[:50] if q.path == "/capped" else part
    where = f"bytes {start}-{start + len(part) - 1}/{len(PAGE)}"
    return Response(part, status=206, headers={"Content-Range": where})


def test_a_secret_is_redacted_in_every_part_of_a_page(user, net, lab):
    net.https("api.test", serve_parts)
    parts = {f"{at}-{at + 6}": (at, min(at + 6, 99)) for at in range(0, 100, 7)}
    parts |= {"45-": (45, 99), "-50": (50, 99), "-500": (0, 99), "50-50": (50, 50)}
    for name in "Range", "x-ms-range":
        got = fetch(user, lab, [["GET", "/", {name: f"bytes={part}"}] for part in parts])
        assert got == [[206, f"bytes {a}-{b}/100", REDACTED[a : b + 1]] for a, b in parts.values()]


def test_a_part_that_cannot_be_checked_is_not_served(user, net, lab):
    api = net.https("api.test", serve_parts)
    requests = [
        ["GET", "/", {"Range": "bytes=40-45,46-60"}],
        ["GET", "/", {"X-Part": "bytes=41-70"}],
        ["GET", "/", {"Range": "bytes=100-"}],
        ["GET", "/capped", {"Range": "bytes=0-"}],
        ["TRACE", "/", {}],
    ]
    several, unasked, beyond, capped, trace = fetch(user, lab, requests)
    assert several == [200, None, REDACTED] and unasked[0] == 502
    assert beyond == [416, "bytes */100", ""]
    assert capped == [206, "bytes 0-30/100", PAGE[:31]]
    assert trace[0] == 403 and "TRACE" not in [q.method for q in api.requests]


def test_what_is_held_back_does_not_confirm_a_guess(user, net, lab):
    seen = threading.Semaphore(0)

    def echo(sock):
        guess = read_head(sock).split()[1][1:]
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n<" + guess)
        seen.acquire(timeout=30)

    net.tcp("api.test", 443, echo, tls=True)
    code = rf"""
        for guess in {TOKEN[:9]!r}, {TOKEN[:8] + "x"!r}, "plain":
            sock = connect()
            sock.sendall(head("GET /" + guess))
            until(sock, b"\r\n\r\n")
            print(sock.recv(99))
    """
    r = user.run(*service(user, lab, "allow = /**", SECRET), py=client(code), status=0)
    seen.release(3)
    right, wrong, plain = r.stdout.splitlines()
    assert right == wrong and "<plain" in plain


def test_no_spelling_overrides_the_method_or_brings_a_password(user, net, lab):
    api = net.https("api.test")
    names = "$httpMethod", "%24httpHeaders", "_HttpMethod", "a=1;_method", ".method", "_method[]"
    requests = [["POST", f"/?{name}=DELETE", {}] for name in names]
    requests += [["POST", "/", {"X.HTTP.Method.Override": "DELETE"}]]
    requests += [["POST", "/?method=a;b&access.token=1&c=2;api_key=3", {"X.Api.Key": "4"}]]
    assert [status for status, *_ in fetch(user, lab, requests)] == [403] * 7 + [200]
    (q,) = api.requests
    assert q.path == "/?method=a;b&c=2" and "X.Api.Key" not in q.headers
