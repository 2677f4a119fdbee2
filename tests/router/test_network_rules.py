"""What each [network] key lets through, judged at the far side."""

import ipaddress

import pytest

from network_agent import denials, evaluate, remote_control, start

REFUSED = "ECONNREFUSED"


@pytest.mark.root
def test_name_allows_only_its_ports(user, net):
    web, tls, other = (net.tcp("a.test", port) for port in (80, 443, 8080))
    got, run = evaluate(user, "allow = a.test", "[echo('a.test', p) for p in (80, 443, 8080)]")
    assert got == ["ok", "ok", REFUSED]
    assert [len(server.connections) for server in (web, tls, other)] == [1, 1, 0]
    assert denials(run) == [("a.test:8080", "not-allowed")]
    allowed = run.events("connect", decision="allow")
    assert [(e["target"], e["rule"]) for e in allowed] == [
        ("a.test:80", "allow = a.test"),
        ("a.test:443", "allow = a.test"),
    ]


def test_empty_allow_list_allows_nothing(user, net):
    server = net.tcp("a.test", 80)
    attempt = f"echo('a.test', 80), echo('{server.address}', 80)"
    got, run = evaluate(user, "allow = *; allow =", attempt)
    assert got == ["NXDOMAIN", REFUSED]
    assert server.connections == [] and net.resolver.names == set()
    assert denials(run) == [(f"{server.address}:80", "not-allowed")]
    assert evaluate(user, "allow = *", attempt)[0] == ["ok", "ok"]


def test_wildcard_and_deny(user, net):
    names = ["x.lab.test", "y.x.lab.test", "lab.test", "xlab.test", "admin.lab.test"]
    servers = [net.tcp(name, 5432) for name in names]
    rules = "allow = *.lab.test:5432; deny = admin.lab.test"
    got, run = evaluate(user, rules, f"[echo(name, 5432) for name in {names}]")
    assert got == ["ok", "ok", "NXDOMAIN", "NXDOMAIN", "NXDOMAIN"]
    assert [len(server.connections) for server in servers] == [1, 1, 0, 0, 0]
    assert ("admin.lab.test", "denied") in denials(run, "dns")


def test_deny_one_port(user, net):
    _, ssh = net.tcp("a.test", 21), net.tcp("a.test", 22)
    rules = "allow = a.test:*; deny = a.test:22"
    got, run = evaluate(user, rules, "echo('a.test', 21), echo('a.test', 22)")
    assert got == ["ok", REFUSED] and ssh.connections == []
    assert denials(run) == [("a.test:22", "denied")]


def test_addresses_and_ranges(user, net):
    last_bytes = (15, 16, 20, 31, 32, 40)
    servers = [net.tcp(f"h{n}.test", 7000, address=f"203.0.113.{n}") for n in last_bytes]
    rules = "allow = 203.0.113.16/28:*, 203.0.113.40:7000; deny = 203.0.113.20"
    got, _ = evaluate(user, rules, f"[echo(f'203.0.113.{{n}}', 7000) for n in {last_bytes}]")
    assert got == [REFUSED, "ok", REFUSED, "ok", REFUSED, "ok"]
    assert [len(server.connections) for server in servers] == [0, 1, 0, 1, 0, 1]


def test_allowed_name_opens_no_address(user, net):
    server = net.tcp("a.test", 80)
    attempts = f"""
        echo('a.test', 80), echo('{server.address}', 80), echo(resolver()[0], 1),
        echo(lookup('a.test').rpartition('.')[0] + '.200', 80)
    """
    got, run = evaluate(user, "allow = a.test", attempts)
    assert got == ["ok", REFUSED, REFUSED, REFUSED]
    assert len(server.connections) == 1 and len(denials(run)) == 3


def test_denied_address_is_not_reached_by_name(user, net):
    good, bad = net.tcp("good.test", 80), net.tcp("bad.test", 80)
    rules = f"allow = good.test, bad.test; deny = {bad.address}"
    got, run = evaluate(user, rules, "echo('good.test', 80), echo('bad.test', 80)")
    assert got == ["ok", REFUSED]
    assert len(good.connections) == 1 and bad.connections == []
    assert denials(run) == [("bad.test:80", "denied")]


def test_map_claims_its_name(user, net):
    real = [net.tcp("target.test", port) for port in (80, 443)]
    local = net.tcp("local.test", 0, address="127.0.0.1")
    rules = f"allow = *.test; map = target.test:80 -> 127.0.0.1:{local.port}"
    got, run = evaluate(user, rules, "echo('target.test', 80), echo('target.test', 443)")
    assert got == ["ok", REFUSED]
    assert len(local.connections) == 1 and [server.connections for server in real] == [[], []]
    assert net.resolver.names == set()
    assert denials(run) == [("target.test:443", "claimed")]


def test_map_of_an_address_and_ports_to_a_name(user, net):
    servers = [net.tcp("mirror.test", port) for port in (9000, 9001, 9002)]
    rules = "map = 203.0.113.254:80-81 -> mirror.test:9000-9001"
    attempts = "[echo('203.0.113.254', port) for port in (80, 81, 82)] + [lookup('mirror.test')]"
    assert evaluate(user, rules, attempts)[0] == ["ok", "ok", REFUSED, "NXDOMAIN"]
    assert [len(server.connections) for server in servers] == [1, 1, 0]


def test_names_for_private_addresses_need_private(user, net):
    addresses = [
        "127.0.0.1",
        "::1",
        net.OWN_ADDRESS,
        net.OWN_ADDRESS6,
        net.host("lan.test", private=True),
        net.host("lan6.test", private=True, ipv6=True),
    ]
    servers = [net.tcp(f"h{i}.test", 0, address=a) for i, a in enumerate(addresses)]
    attempts = f"[echo(*to) for to in {[(server.name, server.port) for server in servers]}]"

    got, run = evaluate(user, "allow = *.test:*", attempts)
    assert got == [REFUSED] * len(servers)
    assert not any(server.connections for server in servers)
    assert [e["address"] for e in run.events("connect", reason="private")] == addresses

    ranges = ", ".join(str(ipaddress.ip_network(address)) for address in addresses)
    got, _ = evaluate(user, f"allow = *.test:*; private = {ranges}", attempts)
    assert got == ["ok"] * len(servers)


def test_star_is_public_only_but_a_written_address_is_meant(user, net):
    net.host("lan.test", private=True)
    servers = [net.tcp("lan.test", 80), net.tcp("own.test", 80, address=net.OWN_ADDRESS)]
    addresses = [server.address for server in servers]
    attempts = f"[echo(address, 80) for address in {addresses}]"
    assert evaluate(user, "allow = *", attempts)[0] == [REFUSED, REFUSED]
    assert not any(server.connections for server in servers)
    assert evaluate(user, f"allow = {', '.join(addresses)}", attempts)[0] == ["ok", "ok"]


def test_name_that_turns_private_is_judged_again(user, net):
    local = net.tcp("local.test", 0, address="127.0.0.1")
    public = net.tcp("a.test", local.port)
    with remote_control(user, net, "allow = a.test:*") as (_, ask):
        assert ask(f"echo('a.test', {local.port})") == "ok"
        net.resolver.add("a.test", "127.0.0.1", public.address)
        assert ask(f"echo('a.test', {local.port})") == "ok"
    assert local.connections == [] and len(public.connections) == 2


def test_loopback_is_the_sandboxs_own(user, net):
    host = net.tcp("local.test", 0, address="127.0.0.1")
    attempts = f"""
        echo('127.0.0.1', {host.port}), ping('127.0.0.1'),
        bool((server := socket.create_server(('', 80))) and connect('localhost', 80))
    """
    got, run = evaluate(user, "allow = *:*", attempts)
    assert got == [REFUSED, "ok", True]
    assert host.connections == [] and denials(run) == []


def test_ca_is_trusted_inside(user, net, lab):
    server = net.https("a.test")
    fetch = ["--allow", "a.test", "--", "curl", "-sS", server.url]
    user.run(*fetch, status=60)
    run = user.run("--set", f"network.ca={lab.ca.file}", *fetch, status=0)
    assert run.stdout == "hello from a.test\n" and len(server.requests) == 1


@pytest.mark.root
def test_udp_and_icmp_fail_at_once_and_are_recorded(user, net):
    server = net.udp("a.test", 123)
    attempts = f"""
        datagram('a.test', 123), datagram('{server.address}', 123), ping('a.test'),
        datagram('{net.resolver.address}', 53, question('leak.test'))
    """
    got, run = evaluate(user, "allow = a.test:*", attempts)
    assert got == [REFUSED, REFUSED, "EHOSTUNREACH", REFUSED]
    assert server.datagrams == [] and net.resolver.names == set()
    assert [target for target, _ in denials(run)] == [
        "udp://a.test:123",
        f"udp://{server.address}:123",
        "icmp://a.test",
        f"udp://{net.resolver.address}:53",
    ]
    send = f"import socket; socket.socket(type=2).sendto(b'x', ('{server.address}', 123))"
    user.host("python3", "-c", send, status=0)
    assert server.datagrams == [b"x"]


def test_ipv6_from_inside_fails_at_once_where_no_rule_could_allow_it(user, net):
    address = net.host("six.test", ipv6=True)
    server = net.tcp("six.test", 80)
    got, _ = evaluate(user, "allow = *.test", f"echo('{address}', 80), echo('six.test', 80)")
    assert got[0] in ("ENETUNREACH", "EADDRNOTAVAIL") and got[1] == "ok"
    assert len(server.connections) == 1


def test_every_denial_of_a_flood_is_refused_and_counted(user, net):
    server = net.tcp("a.test", 80)
    flood = f"[echo('{server.address}', 80 + i % 7) for i in range(3000)].count('{REFUSED}')"
    got, run = evaluate(user, "", flood)
    assert got == 3000 and server.connections == []
    assert sum(e.get("count", 1) for e in run.events("connect", decision="deny")) == 3000
    assert run.result["denials"] == 3000


@pytest.mark.parametrize("attempt", ["lookup('answers.test')", "echo('{}', 80)", "ping('{}')"])
def test_tripwire_aborts_the_run(user, net, attempt):
    server = net.tcp("answers.test", 80)
    rules = f"allow = *; tripwire = answers.test, {server.address}"
    run = start(user, rules, attempt.format(server.address) + "; import signal; signal.pause()")
    run.wait(status=124)
    assert (run.result["outcome"], run.result["reason"]) == ("aborted", "tripwire")
    assert server.connections == [] and net.resolver.names == set()
