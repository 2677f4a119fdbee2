"""`proxy`: public hosts are reached through a CONNECT proxy, whose password stays outside."""

import pytest

from lab.proxy import Proxy
from network_agent import evaluate

PASSWORD = "made-up p@ss:word"
IN_URL = "made-up%20p%40ss:word"


def stored(user):
    return b"".join(path.read_bytes() for path in user.state.rglob("*") if path.is_file())


def test_only_what_the_policy_allows_is_asked_of_the_proxy(user, net):
    proxy = Proxy(net, greeting=b"220 hello\n")
    server = proxy.route(net.tcp("a.test", 25), "only-the-proxy-knows.test")
    seen, _ = evaluate(
        user,
        f"proxy = {proxy.at}; allow = only-the-proxy-knows.test:25, forbidden.test:25",
        "connect('only-the-proxy-knows.test', 25).recv(99).decode(), "
        "echo('forbidden.test', 25), echo('a.test', 25), "
        f"echo('{server.address}', 25)",
    )
    assert seen == ["220 hello\n", "ECONNREFUSED", "NXDOMAIN", "ECONNREFUSED"]
    assert proxy.asked == ["CONNECT only-the-proxy-knows.test:25", "CONNECT forbidden.test:25"]


def test_private_addresses_are_judged_here_and_never_proxied(user, net):
    proxy = Proxy(net)
    net.host("lan.test", private=True)
    lan, local = proxy.route(net.tcp("lan.test", 7)), net.tcp("local", 0, address="127.0.0.1")
    seen, _ = evaluate(
        user,
        f"proxy = {proxy.at}; allow = lan.test:7; map = m.test:7 -> 127.0.0.1:{local.port}",
        "echo('lan.test', 7), echo('m.test', 7)",
    )
    assert seen == ["ECONNREFUSED", "ok"]
    assert proxy.asked == lan.connections == []


@pytest.mark.parametrize("where", ["url", "env"])
def test_the_password_reaches_the_proxy_and_nothing_else(user, net, where):
    proxy = Proxy(net, f"ann@corp:{PASSWORD}")
    server = proxy.route(net.http("a.test"))
    login = f":{IN_URL}@{proxy.at}" if where == "url" else f"@{proxy.at}\nproxy_secret = env:PW"
    policy = user.write("p.ini", f"[network]\nallow = a.test\nproxy = http://ann%40corp{login}\n")
    user.env["PW"] = PASSWORD
    run = user.run("-p", policy, sh="curl -fsS a.test; env; grep -r made. .; true", status=0)
    assert run.stdout.startswith("hello from a.test\n") and proxy.asked == ["CONNECT a.test:80"]
    shown = user.run("policy", "show", policy, status=0).stdout
    assert f"proxy = http://ann%40corp@{proxy.at}" in shown
    assert "made-up" not in run.stdout + run.stderr + shown + str(server.requests[0].headers)
    assert b"made-up" not in stored(user)


def test_a_wrong_password_is_named_in_the_record_and_nothing_goes_direct(user, net):
    proxy = Proxy(net, "ann:other")
    server = proxy.route(net.tcp("a.test", 7))
    rules = f"allow = a.test:7; proxy = http://ann:{IN_URL}@{proxy.at}"
    seen, run = evaluate(user, rules, "echo('a.test', 7)")
    assert seen == "EHOSTUNREACH" and "(407)" in run.events("close")[0]["error"]
    proxy.server.close()
    seen, run = evaluate(user, rules, "echo('a.test', 7)")
    assert run.events("close")[0]["error"] == "the proxy cannot be reached"
    assert server.connections == []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("https://ann:made-up@p.test:3128", "expected http://"),
        ("http://ann:made-up@p.test", "its port"),
        ("http://ann:made-up%0a@p.test:3128", "malformed"),
        ("http://ann:made-up", "expected http://"),
        ("http://ann@p.test:3128", "add proxy_secret"),
    ],
)
def test_a_bad_proxy_refuses_the_launch_without_quoting_it(user, value, message):
    run = user.run("--set", f"network.proxy={value}", "--", "true", status=125)
    assert message in run.stderr and "made-up" not in run.stderr


def test_a_service_goes_through_it_with_its_own_credential(user, net, lab):
    proxy = Proxy(net, "ann:made-up")
    server = proxy.route(net.https("a.test"))
    policy = user.policy(f"""
        [network]
        proxy = http://ann:made-up@{proxy.at}
        ca = {lab.ca.file}
        [service a]
        host = a.test
        allow = GET /
        secret = env:TOKEN
    """)
    user.run("-p", policy, sh="curl -fsS https://a.test", env={"TOKEN": "other"}, status=0)
    assert proxy.asked == ["CONNECT a.test:443"]
    headers = server.requests[0].headers
    assert headers["Authorization"] == "Bearer other" and "Proxy-Authorization" not in headers
