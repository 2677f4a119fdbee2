"""The host's network as it really is: resolvers that change, search domains, proxies, loopback."""

import base64
import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from dnslib import SRV, TXT, DNSRecord

from gateway_agent import read_head
from lab import wait_until
from lab.proxy import Proxy
from network_agent import denials, evaluate, host_file, remote_control

NOERROR, NXDOMAIN = 0, 3
REAL = "addresses = real"


def test_a_resolver_that_changes_in_mid_run_is_followed(user, net, tmp_path):
    net.tcp("before.test", 7)
    office, listed, second = net.tcp("office.test", 7), net.tcp("other.test", 7), net.dns()
    second.add("vpn.test", office.address)
    with remote_control(user, net, "allow = *.test:7") as (_, ask):
        assert ask("echo('before.test', 7), echo('vpn.test', 7)") == ["ok", "EHOSTUNREACH"]
        with host_file("/etc/resolv.conf", f"nameserver {second.address}\n", tmp_path):
            assert ask("echo('vpn.test', 7)") == "ok"
        with host_file("/etc/hosts", f"{listed.address} new.test\n", tmp_path):
            assert ask("echo('new.test', 7)") == "ok"
    assert second.names == {"vpn.test"} and office.connections and listed.connections


@contextmanager
def searching(net, tmp_path, domains="a.test corp.test"):
    conf = f"# made by hand\r\nnameserver {net.resolver.address}\r\nsearch {domains}\r\n"
    with host_file("/etc/resolv.conf", conf, tmp_path):
        yield


def test_an_allowed_short_name_is_completed_as_on_the_host(user, net, tmp_path):
    wiki, secret = net.tcp("wiki.corp.test", 7), net.tcp("vault.corp.test", 7)
    rules = "allow = wiki:7, vault:7, absent.test:7; deny = vault.corp.test"
    with searching(net, tmp_path):
        got, _ = evaluate(user, rules, "[echo(n, 7) for n in ('wiki', 'vault', 'absent.test')]")
    assert got == ["ok", "EHOSTUNREACH", "EHOSTUNREACH"]
    assert len(wiki.connections) == 1 and secret.connections == []
    searched = {"wiki.a.test", "wiki.corp.test", "vault.a.test", "vault"}
    assert net.resolver.names == searched | {"absent.test"}


def test_a_short_name_stands_for_the_allowed_one(user, net, tmp_path):
    wiki, other = net.http("wiki.corp.test"), net.http("mail.corp.test")
    with searching(net, tmp_path):
        run = user.run("--allow", "wiki.corp.test", sh="curl -s wiki/; curl -s mail/", status=6)
    assert run.stdout == "hello from wiki.corp.test\n" and other.connections == []
    assert wiki.requests[0].headers["Host"] == "wiki"
    assert run.events("connect")[0]["target"] == "wiki.corp.test:80"
    assert net.resolver.names == {"wiki.corp.test"}


def test_a_host_without_ipv6_uses_the_other_address(user, net):
    server = net.tcp("both.test", 7)
    net.resolver.add("both.test", "2001:db8:1::77", server.address)
    net.resolver.add("six.test", "2001:db8:1::77")
    subprocess.run(["ip", "-6", "route", "add", "unreachable", "2001:db8:1::77"], check=True)
    try:
        got, run = evaluate(user, "allow = *:7", "echo('both.test', 7), echo('six.test', 7)")
    finally:
        subprocess.run(["ip", "-6", "route", "del", "2001:db8:1::77"], check=True)
    assert got == ["ok", "EHOSTUNREACH"] and denials(run) == []
    assert "six.test:7 is allowed, but failed: No route to host" in run.stderr


def records(user, rules, *questions):
    """Each reply over TCP, and the run."""
    code = f"[ask_raw(question(name, kind)).hex() for name, kind in {questions}]"
    replies, run = evaluate(user, rules, code)
    return [DNSRecord.parse(bytes.fromhex(reply)) for reply in replies], run


def test_srv_and_txt_records_of_allowed_names(user, net):
    long = [b"x" * 255, b"\x00\xff" * 100, b"y" * 255]
    net.resolver.add("db.test", TXT([b"replicaSet=one"]), TXT(long))
    net.resolver.add("_mongodb._tcp.db.test", SRV(1, 2, 27017, "shard.db.test"))
    for name in ("bad.test", "_mongodb._tcp.bad.test", "api.test"):
        net.resolver.add(name, TXT([b"no"]), SRV(1, 2, 3, "no.test"))
    (txt, srv, *refused, mapped, web), run = records(
        user,
        "allow = db.test:27017; map = api.test -> 127.0.0.1:1",
        ("db.test", 16),
        ("_mongodb._tcp.db.test", 33),
        ("bad.test", 16),
        ("_mongodb._tcp.bad.test", 33),
        ("_mongodb._tcp.db.test", 16),
        ("_this-is-no-service-name._tcp.db.test", 33),
        ("api.test", 16),
        ("_http._tcp.db.test", 33),
    )
    assert [record.rdata.data for record in txt.rr] == [[b"replicaSet=one"], long]
    assert [str(record.rdata) for record in srv.rr] == ["1 2 27017 shard.db.test."]
    assert [reply.header.rcode for reply in refused] == [NXDOMAIN] * 4
    assert [(reply.header.rcode, reply.rr) for reply in (mapped, web)] == [(NOERROR, [])] * 2
    assert set(net.resolver.queries) == {("db.test", "TXT"), ("_mongodb._tcp.db.test", "SRV")}
    asked = [(e["target"], e["type"]) for e in run.events("dns", decision="allow") if "type" in e]
    assert asked == [("db.test", "TXT"), ("_mongodb._tcp.db.test", "SRV")]


def test_a_star_shows_no_records_and_says_so(user, net):
    hosts = ("ad.corp.test", "db.test", "one.cloud.test")
    for host in hosts:
        net.resolver.add(host, TXT([b"v=1"]))
        net.resolver.add(f"_ldap._tcp.{host}", SRV(1, 2, 389, "dc.corp.test"))
    questions = [q for host in hosts for q in ((f"_ldap._tcp.{host}", 33), (host, 16))]
    replies, run = records(user, "allow = *, db.test, *.cloud.test", *questions)
    got = [(reply.header.rcode, len(reply.rr)) for reply in replies]
    assert got == [(NOERROR, 0)] * 2 + [(NOERROR, 1)] * 4 and denials(run) == []
    assert not [name for name in net.resolver.names if "corp" in name]
    assert "to show those of ad.corp.test, add --allow ad.corp.test\n" in run.stderr


def test_a_long_record_reaches_a_real_client_by_way_of_tcp(user, net, lab):
    net.resolver.add("db.test", TXT([b"x" * 250] * 4))
    script = "require('dns').resolveTxt('db.test', (e, r) => console.log(r[0].join('').length))"
    run = user.run("--allow", "db.test", "--", lab.need("node"), "-e", script, status=0)
    assert run.stdout == "1000\n"


def test_real_addresses_are_given_and_still_judged_by_name(user, net):
    good, bad = net.tcp("good.test", 80), net.tcp("bad.test", 80)
    closed = net.tcp("good.test", 22)
    net.host("inner.test", private=True)
    net.tcp("inner.test", 80)
    attempts = f"""
        echo('{good.address}', 80), socket.gethostbyname('good.test'), echo('good.test', 80),
        echo('good.test', 22), echo('{bad.address}', 80),
        send('good.test', 80, b'GET / HTTP/1.1\\r\\nHost: bad.test\\r\\n\\r\\n'),
        [socket.gethostbyname(name)[:7] for name in ('inner.test', 'mapped.test')],
        ask_udp(question('bad.test'))[0], echo('inner.test', 80)
    """
    rules = f"{REAL}; allow = good.test, inner.test; map = mapped.test -> 127.0.0.1:1"
    got, run = evaluate(user, rules, attempts)
    refused = "ECONNREFUSED"
    assert got[:6] == [refused, good.address, "ok", refused, refused, "ECONNRESET"]
    assert got[6:] == [["198.18."] * 2, NXDOMAIN, refused]
    assert bad.connections == closed.connections == []
    assert b"bad.test" not in b"".join(c.received for c in good.connections)
    assert ("good.test:22", "not-allowed") in denials(run)
    assert net.resolver.names == {"good.test", "inner.test"}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_names_that_share_a_real_address_keep_their_own_rules(user, net, lab, scheme):
    server = getattr(net, scheme)("api.test")
    for name in ("www.test", "bad.test"):
        net.resolver.add(name, server.address)
    policy = user.policy(f"""
        [network]
        {REAL}
        ca = {lab.ca.file}
        allow = www.test
        [service api]
        host = api.test
        allow = GET /open
    """)
    script = f"""
        get() {{ curl -sk -o /dev/null -w '%{{http_code}} ' \
            --resolve $1:{server.port}:{server.address} {scheme}://$1$2; }}
        getent hosts api.test www.test | cut -d' ' -f1
        get api.test /open; get api.test /shut; get www.test /page; get bad.test /never
        getent hosts api.test >/dev/null; get www.test /again; get api.test /shut
    """
    run = user.run("-p", policy, sh=script, status=0)
    assert run.stdout.split() == [server.address] * 2 + "200 403 200 000 200 403".split()
    assert [request.path for request in server.requests] == ["/open", "/page", "/again"]


def test_a_server_that_speaks_first_is_reached_on_a_shared_address(user, net):
    server = net.tcp("a.test", 22, lambda sock: sock.sendall(b"hello"))
    net.resolver.add("b.test", server.address)
    code = "lookup('b.test') and read_all(connect('a.test', 22)).decode()"
    got, run = evaluate(user, f"{REAL}; allow = a.test:22, b.test:22", code)
    assert got == "hello" and [e["target"] for e in run.events("connect")] == ["a.test:22"]


def test_a_replay_looks_nothing_up_and_its_addresses_still_look_public(user, net):
    net.http("good.test")
    code = """
        import ipaddress, socket, urllib.request
        assert ipaddress.ip_address(socket.gethostbyname("good.test")) not in \
            ipaddress.ip_network("198.18.0.0/15")
        print(urllib.request.urlopen("http://good.test/").read())
    """
    flags = ["--record", "--allow", "good.test", "--set", "network.addresses=real"]
    user.run(*flags, py=code, status=0)
    asked = net.resolver.queries
    assert "hello from good.test" in user.run("replay", "last", status=0).stdout
    assert net.resolver.queries == asked


def test_names_under_localhost_are_the_sandboxs_own(user, net):
    code = """
        (server := socket.create_server(('127.0.0.1', 0))).getsockname()[0],
        connect('shop.localhost', server.getsockname()[1]).getpeername()[0],
        socket.getaddrinfo('a.b.localhost', 1, socket.AF_INET6)[0][4][0]
    """
    got, run = evaluate(user, "allow = *", code)
    assert got == ["127.0.0.1", "127.0.0.1", "::1"]
    assert run.events("dns") == [] and net.resolver.names == set()


@pytest.mark.root
def test_a_map_from_localhost_reaches_the_hosts_server(user, net):
    database, other = (net.tcp(n, 0, address="127.0.0.1") for n in ("database", "other"))
    rules = f"map = localhost:5432 -> localhost:{database.port}, "
    rules += f"127.0.0.2:{database.port} -> 127.0.0.1"
    attempts = f"""
        [echo(host, 5432) for host in ('localhost', '127.0.0.1', '::1')],
        echo('127.0.0.2', {database.port}), echo('localhost', {other.port})
    """
    got, run = evaluate(user, rules, attempts)
    assert got == [["ok"] * 3, "ok", "ECONNREFUSED"]
    assert len(database.connections) == 4 and other.connections == []
    assert run.events("connect")[0]["target"] == "localhost:5432"
    assert "warning" not in run.stderr


def test_a_later_policy_adds_and_takes_away_a_map_from_localhost(user, net):
    database = net.tcp("database", 0, address="127.0.0.1")
    base = "[network]\nallow = control.test:7\nwiden = yes\n"
    with remote_control(user, net, "widen = yes") as (_, ask):
        assert ask("echo('localhost', 5432)") == "ECONNREFUSED"
        rule = f"map = localhost:5432 -> localhost:{database.port}"
        user.run("policy", "set", "last", user.policy(base + rule), status=0)
        wait_until(lambda: ask("echo('localhost', 5432)") == "ok")
        user.run("policy", "set", "last", user.policy(base), status=0)
        assert ask("echo('localhost', 5432)") != "ok"
    assert len(database.connections) == 1


def test_the_summary_names_what_was_allowed_and_failed(user, net):
    net.http("good.test"), net.host("closed.test"), net.host("inner.test", private=True)
    flags = ["--allow", "good.test,gone.test,closed.test,inner.test"]
    flags += ["--set", "service.api.host=api.test", "--set", "service.api.allow=GET /"]
    hosts = "good.test gone.test gone.test closed.test inner.test api.test"
    run = user.run(*flags, sh=f"for host in {hosts}; do curl -s $host; done", status=0)
    assert [line for line in run.stderr.splitlines() if "is allowed" in line] == [
        "agentrun: gone.test:80 is allowed, but failed (2 times): Domain name not found",
        "agentrun: closed.test:80 is allowed, but failed: Connection refused",
        "agentrun: api.test:80 is allowed, but failed: cannot connect to the upstream: "
        "Domain name not found",
    ]
    assert "proxy" not in run.stderr


def test_the_callers_proxy_is_named_and_then_used(user, net):
    proxy = Proxy(net, login="ann:made-up-pass")
    far, near = proxy.route(net.https("far.test"), "beyond.test"), net.https("wiki.corp.test")
    env = {
        "HTTPS_PROXY": f"http://ann:made-up-pass@{proxy.at}/",
        "no_proxy": "localhost, <local>,10.*,.corp.test,::1",
    }
    allow = ["--allow", "beyond.test,wiki.corp.test"]
    script = "curl -sk https://beyond.test; curl -sk https://wiki.corp.test; env"
    first = user.run(*allow, sh=script, env=env, status=0)
    assert "your HTTPS_PROXY was not used" in first.stderr and proxy.asked == []
    assert first.stderr.count("--set network.proxy=env") == 1

    second = user.run(*allow, "--set", "network.proxy=env", sh=script, env=env, status=0)
    assert proxy.asked == ["CONNECT beyond.test:443"]
    assert (len(far.requests), len(near.requests)) == (1, 2)
    stored = b"".join(p.read_bytes() for p in Path(second.run_dir).iterdir() if p.is_file())
    assert "made-up-pass" not in second.stdout + second.stderr + json.dumps(stored.decode("latin1"))


def test_the_callers_proxy_may_be_absent_but_not_of_another_kind(user):
    flags = ["--set", "network.proxy=env"]
    user.run(*flags, sh="true", status=0)
    run = user.run(*flags, sh="true", env={"ALL_PROXY": "socks5://u:pw@127.0.0.1:9"}, status=125)
    assert "ALL_PROXY: expected http://" in run.stderr and "pw" not in run.stderr


def test_a_rule_against_one_port_of_a_name_holds_with_real_addresses(user, net):
    servers = [net.tcp(name, 22) for name in ("good.test", "denied.test", "wired.test")]
    net.resolver.add("neighbour.test", servers[1].address)
    rules = f"{REAL}; allow = *:22, *:80; deny = denied.test:22"
    code = "echo('good.test', 22), lookup('neighbour.test') and echo('denied.test', 22)"
    got, _ = evaluate(user, rules, code)
    assert got == ["ok", "ECONNREFUSED"]
    flags = ["--allow=*:*", "--set=network.addresses=real", "--set=network.tripwire=wired.test:22"]
    assert user.run(*flags, sh="curl -sm9 wired.test:22").result["reason"] == "tripwire"
    assert [len(server.connections) for server in servers] == [1, 0, 0]


def test_a_later_rule_against_a_name_holds_for_the_real_address_that_it_was_given(user, net):
    server = net.tcp("a.test", 22)
    with remote_control(user, net, f"{REAL}; allow = *:22") as (_, ask):
        assert ask("echo('a.test', 22)") == "ok"
        later = user.policy("[network]\nallow = control.test:7, *:22\ndeny = a.test")
        user.run("policy", "set", "last", later, status=0)
        assert ask(f"echo('{server.address}', 22)") == "ECONNREFUSED"
    assert len(server.connections) == 1


def test_a_short_name_is_never_passed_to_the_resolver_as_it_is(user, net, tmp_path):
    with searching(net, tmp_path, "corp.test"):
        records(user, "allow = *.corp.test", ("db.corp.test", 33), ("data", 33), ("data", 16))
    assert net.resolver.names == {"db.corp.test"}


def test_a_proxys_password_is_neither_shown_nor_confirmed_piece_by_piece(user, net):
    token = base64.b64encode(b"ann:made-up-password")

    def proxy(sock):
        method, url, _ = read_head(sock).split(b" ", 2)
        if method == b"CONNECT":
            return sock.sendall(b"HTTP/1.1 403 No\r\n\r\n")
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        if url.endswith(b"/slow"):
            sock.sendall(b"Basic " + token[:9])
            time.sleep(0.3)  # as when a packet is lost
            return sock.sendall(token[9:] + b" and more")
        sock.sendall(url.split(b"/", 3)[3] + b" end")

    port = net.tcp("proxy", 0, proxy, address="127.0.0.1").port
    flags = ["--allow=a.test", f"--set=network.proxy=http://ann:made-up-password@127.0.0.1:{port}"]
    guess = token[:20].decode()
    run = user.run(*flags, sh=f"curl -s -w '|' a.test/plain a.test/{guess} a.test/slow")
    assert run.stdout == f"plain end|{guess} end|Basic |"


def test_a_proxys_refusal_of_tls_on_8443_is_in_the_summary(user, net):
    flags = ["--allow=a.test:8443", f"--set=network.proxy=http://{Proxy(net).at}"]
    run = user.run(*flags, sh="curl -s https://a.test:8443", status=7)
    assert "a.test:8443 is allowed, but failed: the proxy forbids" in run.stderr
