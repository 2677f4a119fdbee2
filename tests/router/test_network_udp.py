"""udp:// rules, and rules for IPv6 addresses."""

import pytest

from network_agent import denials, evaluate, start


def test_udp_reaches_only_what_a_udp_rule_names(user, net):
    good, other_port, bad = net.udp("a.test", 123), net.udp("a.test", 124), net.udp("b.test", 123)
    tcp = net.tcp("a.test", 123)
    seen, run = evaluate(
        user,
        "allow = udp://a.test:123, b.test:123",
        "datagram('a.test', 123), datagram('a.test', 124), datagram('b.test', 123), "
        f"datagram('{good.address}', 123), echo('a.test', 123)",
    )
    assert seen == ["ok"] + ["ECONNREFUSED"] * 4
    assert good.datagrams == [b"ping"]
    assert other_port.datagrams == bad.datagrams == tcp.connections == []
    [allowed], [closed] = run.events("connect", decision="allow"), run.events("close")
    assert allowed["target"] == closed["target"] == "udp://a.test:123"
    assert (closed["bytes_up"], closed["bytes_down"]) == (4, 4)


@pytest.mark.parametrize("ipv6", [False, True])
def test_datagrams_of_any_size_arrive_whole_and_in_order(user, net, ipv6):
    address = net.host("a.test", ipv6=ipv6)
    server = net.udp("a.test", 7)
    sizes = [0, 1, 511, 1472, 9000, 60000]
    code = f"""
        sock = socket.socket(socket.AF_INET{"6" * ipv6}, socket.SOCK_DGRAM)
        sock.connect(({address!r}, 7))
        for size in {sizes}:
            data = bytes(i % 251 for i in range(size))
            sock.send(data)
            assert sock.recv(65536) == data, size
    """
    host = f"[{address}]" if ipv6 else address
    run = start(user, f"allow = udp://{host}:7", code)
    run.wait(status=0)
    assert [len(data) for data in server.datagrams] == sizes
    assert len(run.events("connect")) == 1


def test_udp_obeys_map_deny_and_private(user, net):
    local = net.udp("local", 0, address="127.0.0.1")
    net.host("lan.test", private=True)
    lan, denied = net.udp("lan.test", 7), net.udp("no.test", 7)
    seen, run = evaluate(
        user,
        f"allow = udp://*.test:7-8; deny = udp://no.test:7; "
        f"map = udp://m.test:7 -> 127.0.0.1:{local.port}",
        "[datagram(name, 7) for name in ('m.test', 'lan.test', 'no.test')]",
    )
    assert seen == ["ok", "ECONNREFUSED", "ECONNREFUSED"]
    assert local.datagrams == [b"ping"] and lan.datagrams == denied.datagrams == []
    assert denials(run) == [("udp://lan.test:7", "private"), ("udp://no.test:7", "denied")]


def test_a_closed_udp_port_looks_closed(user, net):
    net.host("a.test")
    assert evaluate(user, "allow = udp://a.test:9", "datagram('a.test', 9)")[0] == "ECONNREFUSED"


def test_ipv6_address_rules(user, net):
    good, bad = (net.host(name, ipv6=True) for name in ("good.test", "bad.test"))
    reached, spared = net.tcp("good.test", 7), net.tcp("bad.test", 7)
    local = net.tcp("local", 0, address="127.0.0.1")
    seen, run = evaluate(
        user,
        f"allow = [2001:db8:1::/64]:7; deny = {bad}; "
        f"map = [2001:db8:2::1]:7 -> 127.0.0.1:{local.port}",
        f"echo('{good}', 7), echo('{good}', 8), echo('{bad}', 7), echo('2001:db8:2::1', 7)",
    )
    assert seen == ["ok", "ECONNREFUSED", "ECONNREFUSED", "ok"]
    assert len(reached.connections) == len(local.connections) == 1 and spared.connections == []
    assert denials(run) == [(f"[{good}]:8", "not-allowed"), (f"[{bad}]:7", "denied")]


def test_an_ipv6_tripwire_trips(user, net):
    address = net.host("a.test", ipv6=True)
    server = net.tcp("a.test", 7)
    run = start(user, f"tripwire = {address}", f"echo('{address}', 7)")
    run.wait(status=124)
    assert run.result["reason"] == "tripwire" and server.connections == []


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("network.allow=udp://a.test", "write udp://HOST:PORT"),
        ("network.map=a.test:7 -> udp://b.test:7", "differ in protocol"),
    ],
)
def test_bad_rules(user, setting, message):
    assert message in user.run("--set", setting, "--", "true", status=125).stderr
