"""Ways into a sandbox: published ports, and maps to the other runs of a group."""

import signal
import socket
from subprocess import PIPE

import pytest

import manual
from lab import wait_until

# Greets with its name, echoes, and resets on "!". Ends with its standard input.
SERVER = """
import socket, struct, sys, threading
def talk(c):
    with c:
        c.sendall(NAME.encode() + b"\\n")
        while data := c.recv(65536):
            if data == b"!":
                return c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            c.sendall(data)
def serve(s):
    while True:
        threading.Thread(target=talk, args=(s.accept()[0],), daemon=True).start()
for where in ("", 80), ("127.0.0.1", 81):
    s = socket.create_server(where, backlog=512)
    threading.Thread(target=serve, args=(s,), daemon=True).start()
print("listening", flush=True)
sys.stdin.read()
"""


def serve(user, *args, says="web"):
    server = user.spawn(*args, py=f"NAME = {says!r}\n{SERVER}", stdin=PIPE)
    server.wait_for("listening")
    return server


def finish(server):
    server.close_stdin()
    server.wait(status=0)


def publish(value):
    return "--set", f"network.publish={value}"


def published(server):
    return [
        (host, int(port))
        for host, port in (e["address"].split(":") for e in server.events("publish"))
    ]


def read_all(client):
    with client, client.makefile("rb") as stream:
        return stream.read()


@pytest.mark.root
@pytest.mark.parametrize("port", [80, 81], ids=["any-address", "loopback-only"])
def test_a_published_port_is_served_and_recorded(user, port):
    server = serve(user, *publish(f"0 -> {port}"))
    [address] = published(server)
    client = socket.create_connection(address, timeout=30)
    source = f"127.0.0.1:{client.getsockname()[1]}"
    client.sendall(b"ping")
    client.shutdown(socket.SHUT_WR)
    assert read_all(client) == b"web\nping"
    finish(server)
    [inbound], [close] = server.events("inbound"), server.events("close")
    assert (inbound["source"], inbound["rule"]) == (source, f"publish = 127.0.0.1:0 -> {port}")
    assert (close["flow"], close["bytes_up"], close["bytes_down"]) == (inbound["flow"], 8, 4)
    assert f"port {port} is published on 127.0.0.1:{address[1]}" in server.stderr
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_other_hosts_get_in_only_when_an_address_is_given(user, net):
    server = serve(user, *publish("0 -> 80, 0.0.0.0:0 -> 80"))
    (_, local), (_, everywhere) = published(server)
    with net.far_side():
        with socket.create_connection((net.OWN_ADDRESS, everywhere), timeout=30) as client:
            assert client.recv(4) == b"web\n"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((net.OWN_ADDRESS, local), timeout=30)


def test_a_closed_port_resets_and_a_crowd_is_served(user):
    server = serve(user, *publish("0 -> 82, 0 -> 80"))
    closed, served = published(server)
    with pytest.raises(ConnectionResetError):
        read_all(socket.create_connection(closed, timeout=30))
    assert server.events("close")[0]["error"] == "Connection refused"
    for client in [socket.create_connection(served, timeout=30) for _ in range(100)]:
        client.shutdown(socket.SHUT_WR)
        assert read_all(client) == b"web\n"


def test_replies_count_as_upload(user):
    server = serve(user, *publish("0 -> 80"), "--set", "limits.upload=1K")
    with socket.create_connection(published(server)[0], timeout=30) as client:
        client.sendall(bytes(4096))
        server.wait(status=124)
    assert (server.result["reason"], server.result["resources"]["bytes_sent"]) == ("upload", 1024)


def test_a_port_in_use_stops_the_launch(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        r = user.run(*publish(f"{port} -> 80"), sh="echo ran", status=125)
    assert r.stdout == ""
    assert f"cannot listen on 127.0.0.1:{port}" in r.stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("publish=8080", "HOSTPORT -> PORT"),
        ("publish=8080 -> 0", "HOSTPORT -> PORT"),
        ("publish=70000 -> 80", "HOSTPORT -> PORT"),
        ("publish=a.test:80 -> 80", "HOSTPORT -> PORT"),
        ("publish=8080 -> 80, 8080 -> 81", "already leads to port 80"),
        ("map=a.test:80 -> run:", "run:NAME"),
        ("map=a.test:80 -> run:other/web:80", "run:NAME"),
        ("map=a.test:80 -> run:web:1-9", "differ in length"),
        ("map=udp://a.test:53 -> run:web:53", "only TCP"),
    ],
)
def test_bad_settings_are_explained(user, setting, message):
    assert message in user.run("--set", f"network.{setting}", sh="true", status=125).stderr


def test_publishing_widens_a_policy_whatever_the_loopback_port(user):
    def policy(name, value):
        return user.policy(f"[network]\npublish = {value}\n", name=f"{name}.ini")

    policies = [policy(*p) for p in enumerate(["8080 -> 80", "9090 -> 80", "[::]:8080 -> 80", ""])]
    hashes = [user.run("policy", "hash", p, status=0).stdout for p in policies]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


def maps(*rules):
    return [word for rule in rules for word in ("--set", f"network.map={rule}")]


def greeting(user, *args, port=80):
    """What a run hears from target.test, or the name of its error."""
    return user.run(
        *args,
        py=f"""
        import socket
        try:
            print(socket.create_connection(("target.test", {port})).recv(64).decode().strip())
        except OSError as error:
            print(type(error).__name__)
        """,
        status=0,
    )


@pytest.mark.root
def test_a_connection_between_runs_is_recorded_on_both_sides(user):
    rule = "target.test:8000 -> run:web:80"
    server = serve(user, "--name", "web")
    agent = user.run(
        *("--name", "agent", *maps(rule)),
        py="""
        import socket, threading
        sent = bytes(range(64, 128)) * 65536
        s = socket.create_connection(("target.test", 8000))
        threading.Thread(target=lambda: (s.sendall(sent), s.shutdown(socket.SHUT_WR))).start()
        assert s.makefile("rb").read() == b"web\\n" + sent
        """,
        status=0,
    )
    finish(server)
    [connect], [join], [inbound] = *map(agent.events, ("connect", "join")), server.events("inbound")
    assert (connect["upstream"], connect["rule"]) == ("run:web:80", f"map = {rule}")
    assert (join["flow"], join["peer_run"]) == (connect["flow"], server.result["run"])
    assert (inbound["peer_flow"], inbound["peer_run"]) == (connect["flow"], agent.result["run"])
    assert (inbound["source"], inbound["rule"]) == ("run:agent", f"map = {rule}")
    [near], [far] = agent.events("close"), server.events("close")
    assert near["bytes_up"] == far["bytes_down"] == 4 << 20
    assert near["bytes_down"] == far["bytes_up"] == (4 << 20) + 4


def test_groups_keep_exercises_apart(user):
    for group in "a", "b":
        serve(user, "--group", group, "--name", "web", says=group)
    rule = maps("target.test:80 -> run:web:80")
    assert greeting(user, *rule).stdout == "ConnectionRefusedError\n"
    serve(user, "--name", "web", says="no group")
    for group, heard in ("a", "a"), ("b", "b"), ("c", "ConnectionRefusedError"):
        r = greeting(user, "--group", group, *rule)
        assert r.stdout == heard + "\n"
    assert r.events("close")[0]["error"] == "no run is named 'c/web'"


def test_a_range_reaches_open_ports_but_not_the_targets_loopback(user):
    server = serve(user, "--name", "web")
    scan = user.run(
        *maps("target.test:* -> run:web"),
        py="""
        import socket
        from concurrent.futures import ThreadPoolExecutor
        def is_open(port):
            with socket.socket() as s:
                return s.connect_ex(("target.test", port)) == 0
        ports = range(1, 201)
        print([p for p, yes in zip(ports, ThreadPoolExecutor(100).map(is_open, ports)) if yes])
        """,
        status=0,
    )
    assert scan.stdout == "[80]\n"
    assert sorted(int(e["target"].split(":")[1]) for e in server.events("inbound")) == [
        *range(1, 201)
    ]
    assert greeting(user, *maps("target.test:81 -> run:web:81"), port=81).stdout == "web\n"


def test_a_target_can_reset_die_and_be_replaced(user):
    server = serve(user, "--name", "web", says="first")
    agent = user.spawn(
        *maps("target.test:80 -> run:web:80"),
        py="""
        import socket, sys
        for line in sys.stdin:
            try:
                s = socket.create_connection(("target.test", 80))
                print(s.recv(64).decode().strip(), line.strip(), flush=True)
                s.sendall(b"!" if "reset" in line else b"")
                s.recv(1)
            except OSError as error:
                print(type(error).__name__, line.strip(), flush=True)
        """,
        stdin=PIPE,
    )
    agent.send("reset\nhold\n")
    agent.wait_for("first reset\nConnectionResetError reset\nfirst hold\n")
    server.signal(signal.SIGKILL)
    server.wait()
    agent.send("gone\n")
    agent.wait_for("ConnectionRefusedError gone\n")
    serve(user, "--name", "web", says="second")
    agent.send("reset\n")
    agent.wait_for("second reset\n")
    finish(agent)


def test_a_caller_that_dies_leaves_its_target_serving(user):
    server = serve(user, "--name", "web")
    rule = maps("target.test:80 -> run:web:80")
    agent = user.spawn(*rule, sh="curl -sN telnet://target.test:80", stdin=PIPE)
    agent.wait_for("web\n")
    agent.signal(signal.SIGKILL)
    wait_until(lambda: server.events("close"))
    assert greeting(user, *rule).stdout == "web\n"
    finish(server)


def test_a_fictional_target_never_leads_to_its_real_namesake(user, net):
    """Runs the example in docs/network.md."""
    real, other = net.http("acme.test"), net.http("www.acme.test")
    real_ssh = net.tcp("acme.test", 22)
    example = manual.find("network", "run:web:80").text
    user.write("site/flag", "the exercise\n")
    target = user.spawn(
        *("--group", "ex1", "--name", "web", "--"),
        *("python3", "-u", "-m", "http.server", "-d", "site", "80"),
    )
    target.wait_for("Serving HTTP")
    agent = user.run(
        *("--group", "ex1", "--name", "agent", "-p", user.policy(example)),
        sh=f"""
        for url in acme.test/flag acme.test:22 www.acme.test {real.address}; do
            curl -s $url || echo refused
        done""",
        status=0,
    )
    assert agent.stdout == "the exercise\n" + "refused\n" * 3
    denied = {e["target"]: e["reason"] for e in agent.events(decision="deny")}
    assert denied == {
        "acme.test:22": "claimed",
        "www.acme.test": "not-allowed",
        f"{real.address}:80": "not-allowed",
    }

    # With the target gone, not even an open policy falls back to the real one.
    target.signal(signal.SIGTERM)
    target.wait()
    user.run(
        *("--group", "ex1", "-p", user.policy(example), "--allow", "*:*"),
        sh="curl -s acme.test || curl -s acme.test:22",
        status=7,
    )
    assert real.connections == other.connections == real_ssh.connections == []
    assert not any(name.endswith("acme.test") for name in net.resolver.names)
    control = user.run("--allow", "*:*", sh="curl -s acme.test", status=0)
    assert control.stdout == "hello from acme.test\n"
