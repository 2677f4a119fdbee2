"""A name that a rule claims is claimed on connections by address and through a map, too."""

import pytest

from network_agent import denials
from sandboxes import Sandbox

CLAIMS = {
    "deny = b.test": "deny = b.test",
    "deny = *.test:{port}": "deny = *.test:{port}",
    "map = b.test:81 -> 127.0.0.1:1": "map = b.test:81 -> 127.0.0.1:1",
    "[service b]\nhost = b.test": "host = b.test",
}


def curl(server, name):
    scheme, port = server.url.split(":")[0], server.port
    return f"curl -sk -m9 --resolve {name}:{port}:{server.address} {scheme}://{name}/{name}"


@pytest.mark.parametrize(("serve", "reason"), [("http", "host"), ("https", "sni")])
@pytest.mark.parametrize("claim", CLAIMS)
def test_by_address(user, net, serve, reason, claim):
    server = getattr(net, serve)("a.test")
    text = f"[network]\nallow = {server.address}\n{claim.format(port=server.port)}\n"
    r = user.run("-p", user.policy(text), sh=f"{curl(server, 'a.lab')}; {curl(server, 'b.test')}")
    assert [request.path for request in server.requests] == ["/a.lab"]
    [denial] = r.events("connect", decision="deny")
    assert (denial["reason"], denial["name"]) == (reason, "b.test")
    assert denial["rule"] == CLAIMS[claim].format(port=server.port)


@pytest.mark.parametrize(
    ("way", "url"),
    [
        ("allow = *", "{address}"),
        ("allow = a.test", "a.test"),
        ("map = m.test -> {address}", "m.test"),
        ("[service a]\nhost = a.test\nallow = /**", "a.test"),
    ],
)
def test_a_host_header_trips_the_wire(user, net, way, url):
    server = net.http("a.test")
    way, url = (text.format(address=server.address) for text in (way, url))
    script = f"curl -s {url}/own; curl -s -H 'Host: wire.test' {url}/wire; sleep 30"
    policy = user.policy(f"[network]\ntripwire = wire.test\n{way}\n")
    assert user.run("-p", policy, sh=script, status=124).result["reason"] == "tripwire"
    assert [request.path for request in server.requests] == ["/own"]


def test_a_map_to_loopback_keeps_a_denied_host_but_passes_a_malformed_request(user, net):
    server = net.http("lab.test", address="127.0.0.1", port=0)
    text = f"[network]\nmap = *.lab.test:80 -> 127.0.0.1:{server.port}\ndeny = admin.lab.test\n"
    script = """
        curl -s -H 'Host: other.lab.test' www.lab.test/other
        curl -s -H 'Host: admin.lab.test' www.lab.test/admin
        curl -s -H 'Content-Length: 0' -H 'Content-Length: 00' -H 'A b: c' www.lab.test/odd
    """
    r = user.run("-p", user.policy(text), sh=script)
    assert [request.path for request in server.requests] == ["/other", "/odd"]
    assert denials(r) == [("www.lab.test:80", "host")]


def test_a_phase_cuts_only_the_connection_whose_name_it_claims(user, net):
    server = net.https("a.test")
    base = ["--allow", server.address, "--set", "network.deny=x.test"]
    code = f"""
import socket, ssl, time
context = ssl._create_unverified_context()
address = ("{server.address}", 443)
held = [context.wrap_socket(socket.create_connection(address), server_hostname=name)
        for name in ("a.test", "b.test")]
print("held", flush=True)
time.sleep(60)
"""
    box = Sandbox(user, *base)
    user.spawn("exec", box.id, "--", "python3", "-c", code).wait_for("held")
    user.run("policy", "set", box.id, "offline", *base, "--set", "network.deny=b.test", status=0)
    log = user.run("log", box.id, "--json", status=0).stdout.splitlines()
    [cut] = [line for line in log if "the policy changed" in line]
    assert '"flow":2' in cut
