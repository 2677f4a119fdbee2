"""The router as a resolver, and what it asks of the host's."""

import ipaddress

import pytest

from network_agent import denials, evaluate

NOERROR, NXDOMAIN = 0, 3
TYPES = {"NS": 2, "CNAME": 5, "PTR": 12, "MX": 15, "TXT": 16, "AAAA": 28, "SRV": 33, "HTTPS": 65}


def test_udp_and_tcp_give_the_same_synthetic_addresses(user, net):
    names = ["a.test", "A.Test", "b.test", "other.test"]
    for name in names:
        net.host(name)
    questions = f"""
        [ask_udp(question(name)) for name in {names}], ask_tcp(*map(question, {names}))
    """
    (udp, tcp), run = evaluate(user, "allow = a.test, b.test", questions)
    assert udp == tcp
    a, upper_a, b, other = udp
    assert a == upper_a != b and other == [NXDOMAIN, None]
    for rcode, address in (a, b):
        assert rcode == NOERROR
        assert ipaddress.ip_address(address) in ipaddress.ip_network("198.18.0.0/15")
    assert denials(run, "dns") == [("other.test", "not-allowed")] * 2
    assert {e["target"] for e in run.events("dns", decision="allow")} == {"a.test", "b.test"}


def test_refused_name_is_never_looked_up(user, net):
    """Invariant 6, by every way that a name can reach the router."""
    net.tcp("good.test", 80), net.tcp("good.test", 443), net.host("bad.test")
    attempts = f"""
        [ask_udp(question(name, kind))[0] for kind in {[1, *TYPES.values()]}
         for name in ('bad.test', 'secret.good.test', 'denied.any.test')],
        ask_tcp(question('bad.test')),
        send('good.test', 80, b'GET / HTTP/1.1\\r\\nHost: bad.test\\r\\n\\r\\n'),
        send('good.test', 443, client_hello('bad.test')),
        echo('secret.any.test', 22), datagram('secret.any.test', 80), ping('secret.any.test'),
        echo('good.test', 80)
    """
    rules = "allow = good.test, *.any.test; deny = denied.any.test; tripwire = answers.test"
    (rcodes, *_, control), _ = evaluate(user, rules, attempts)
    assert set(rcodes) == {NXDOMAIN} and control == "ok"
    assert net.resolver.names == {"good.test"}


def test_other_record_types_are_empty_and_stay_local(user, net):
    net.host("a.test", ipv6=True)
    kinds = [kind for name, kind in TYPES.items() if name not in ("SRV", "TXT")]
    questions = f"[ask_udp(question('a.test', kind)) for kind in {kinds}]"
    got, _ = evaluate(user, "allow = a.test", questions)
    assert got == [[NOERROR, None]] * len(kinds)
    assert net.resolver.names == set()


def test_bad_questions_do_not_stop_the_resolver(user, net):
    questions = """
        ask_udp(*[b'xx' + question('a.test')[2:cut] for cut in range(2, 24)],
                b'xx' + question('a.test')[2:12] + b'\\xc0\\x0c\\0\\1\\0\\1', b'',
                question('a.test')),
        ask_udp(question('a.test').replace(b'\\1a\\4test', b'\\6a.test')),
        ask_udp(question('\\x1b[2J.test'))
    """
    (after, dotted, escape), run = evaluate(user, "allow = *.test", questions)
    assert after[0] == NOERROR and after[1]
    assert dotted[1] is None and escape[1] is None
    assert "\x1b" not in run.stderr and net.resolver.names == set()


@pytest.mark.parametrize("port", [53, 5353])
def test_resolver_key_replaces_the_hosts(user, net, port):
    real, mirror = net.tcp("a.test", 80), net.tcp("mirror.test", 80)
    resolver = net.dns(port)
    resolver.add("a.test", mirror.address)
    rules = f"allow = a.test; resolver = {resolver.address}" + f":{port}" * (port != 53)
    assert evaluate(user, rules, "echo('a.test', 80)")[0] == "ok"
    assert len(mirror.connections) == 1 and real.connections == []
    assert resolver.names == {"a.test"} and net.resolver.names == set()


def test_answer_too_long_for_udp(user, net):
    server = net.tcp("a.test", 80)
    net.resolver.add("a.test", *[server.address] * 60)
    assert evaluate(user, "allow = a.test", "echo('a.test', 80)")[0] == "ok"


def test_allowed_name_that_does_not_exist_is_no_denial(user, net):
    got, run = evaluate(user, "allow = gone.test", "echo('gone.test', 80)")
    assert got == "EHOSTUNREACH" and net.resolver.names == {"gone.test"}
    assert run.result["denials"] == 0


def test_slow_look_up_holds_up_no_other(user, net):
    net.tcp("quick.test", 80)
    net.resolver.silent.add("slow.test")
    attempts = """
        (slow := socket.socket()).setblocking(False), slow.connect_ex(('slow.test', 80)),
        echo('quick.test', 80), outcome(slow.getpeername)
    """
    got, _ = evaluate(user, "allow = *.test", attempts)
    assert got[2:] == ["ok", "ENOTCONN"] and "slow.test" in net.resolver.names


def test_the_name_and_address_that_were_judged_are_those_used(user, net):
    """Invariant 5: one spelling from the record to the resolver, and no second look-up."""
    server = net.tcp("a.test", 80)
    got, run = evaluate(user, "allow = a.test", "echo('A.tESt.', 80)")
    assert got == "ok" and len(net.resolver.queries) == len(set(net.resolver.queries)) == 2
    assert net.resolver.names == {"a.test"}
    assert [event["target"] for event in run.events("connect")] == ["a.test:80"]
    assert run.events("close")[0]["address"] == server.address


def test_loopback_in_another_form_is_still_private(user, net):
    """Invariant 5."""
    local = net.tcp("local.test", 0, address="127.0.0.1")
    net.resolver.add("mapped.test", "::ffff:7f00:1")
    net.resolver.add("zero.test", "0.0.0.0")
    attempts = f"echo('mapped.test', {local.port}), echo('zero.test', {local.port})"
    got, run = evaluate(user, "allow = *.test:*", attempts)
    assert got == ["ECONNREFUSED"] * 2 and local.connections == []
    assert [e["address"] for e in run.events("connect", reason="private")] == [
        "127.0.0.1",
        "0.0.0.0",
    ]
    got, _ = evaluate(user, "allow = *.test:*; private = 127.0.0.0/8, 0.0.0.0", attempts)
    assert got == ["ok"] * 2
