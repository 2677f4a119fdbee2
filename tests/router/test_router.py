"""The router's own workings: how it finds an upstream, what it costs, and its limits."""

import resource
import socket
import struct
import time
from pathlib import Path

import pytest

from lab import wait_until
from network_agent import denials, evaluate, host_file, remote_control, start
from network_probe import PATIENCE, read_all


def test_hosts_file_and_localhost_need_no_resolver(user, net, tmp_path):
    far, near = net.tcp("far.test", 7), net.tcp("near.test", 0, address="127.0.0.1")
    rules = f"allow = listed.test:7; map = local.test:7 -> localhost:{near.port}"
    with host_file("/etc/hosts", f"{far.address} Listed.Test\n", tmp_path):
        got, _ = evaluate(user, rules, "echo('listed.test', 7), echo('local.test', 7)")
    assert got == ["ok", "ok"] and net.resolver.names == set()


def test_silent_and_private_addresses_are_passed_over(user, net):
    net.host("inner.test", private=True)
    inner, good = net.tcp("inner.test", 7), net.tcp("good.test", 7)
    silent = net.host("silent.test")
    net.resolver.add("many.test", inner.address, silent, good.address)
    with net.far_side():
        listener = socket.create_server((silent, 7), backlog=0)
    # With its queue full, the listener drops each further SYN.
    with listener, socket.create_connection((silent, 7)):
        got, run = evaluate(user, "allow = many.test:7", "echo('many.test', 7)")
    assert got == "ok" and inner.connections == [] and denials(run) == []
    assert run.events("close")[0]["address"] == good.address


def test_close_event_tells_how_it_went(user, net):
    server = net.tcp("a.test", 7)
    _, run = evaluate(user, "allow = a.test:*", "echo('a.test', 7), echo('a.test', 8)")
    closes = {event["flow"]: event for event in run.events("close")}
    served, closed = (closes[event["flow"]] for event in run.events("connect"))
    assert (served["address"], served["bytes_up"], served["bytes_down"]) == (server.address, 5, 5)
    assert "error" not in served and closed["error"] == "Connection refused"


def test_server_that_speaks_and_resets_at_once_is_heard(user, net):
    def rude(sock):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.sendall(b"busy")
        sock.close()

    net.tcp("a.test", 7, rude)
    code = """
        for _ in range(10):
            with socket.socket() as sock:
                sock.connect_ex(("a.test", 7))
                assert sock.recv(4) == b"busy"
    """
    start(user, "allow = a.test:7", code).wait(status=0)


def test_many_queries_on_one_connection_are_all_answered(user, net):
    code = """
        import threading
        query, count = question("a.test"), 5000
        sock = connect(*resolver())
        def send_all():
            sock.sendall((struct.pack("!H", len(query)) + query) * count)
            sock.shutdown(socket.SHUT_WR)
        threading.Thread(target=send_all).start()
        assert len(read_all(sock)) == (2 + len(query) + 16) * count
    """
    start(user, "allow = a.test", code).wait(status=0)


def test_reverse_look_up_is_no_denial(user, net):
    got, run = evaluate(user, "allow = a.test", "socket.gethostbyaddr(lookup('a.test'))[0]")
    assert got == "a.test" and run.result["denials"] == 0


def test_flood_of_names_is_counted_and_cannot_hide_a_tripwire(user, net):
    code = """
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.connect(resolver())
            for i in range(0, 20000, 50):
                for j in range(50):
                    sock.send(question(f"n{i + j}.test"))
                for j in range(50):
                    sock.recv(512)
        lookup("answers.test")
        import signal; signal.pause()
    """
    run = start(user, "tripwire = answers.test", code)
    run.wait(status=124)
    flood = run.events("dns", reason="not-allowed")
    assert sum(event.get("count", 1) for event in flood) == 20000
    assert len(flood) < 20000 and "*" in {event["target"] for event in flood}
    assert run.events("dns", reason="tripwire")[0]["target"] == "answers.test"


def router_proc(run):
    procs = (Path(f"/proc/{pid}") for pid in run.descendants())
    return next(proc for proc in procs if (proc / "comm").read_text() == "agentrun-router\n")


def test_idle_router_never_wakes(user, net):
    def switches():
        return [line for line in (proc / "status").read_text().splitlines() if "ctxt" in line]

    def sleeps_through(seconds):
        before = switches()
        time.sleep(seconds)
        return switches() == before

    with remote_control(user, net, "") as (run, ask):
        assert ask("lookup('other.test')") == "NXDOMAIN"
        proc = router_proc(run)
        wait_until(lambda: sleeps_through(1.2))


@pytest.mark.slow
def test_ten_thousand_connections(user, net):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    count = min(10000, (hard - 256) // 2)
    if count < 9000:
        pytest.skip(f"the hard limit on open files is only {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    address = net.host("a.test")
    with net.far_side():
        listener = socket.create_server((address, 7), backlog=4096)
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, ({count + 100}, {count + 100}))
        address = lookup("a.test")
        socks = [connect(address, 7) for _ in range({count})]
        for i, sock in enumerate(socks):
            sock.sendall(b"%d" % i)
    """
    run = start(user, "allow = a.test:7", code)
    with listener:
        listener.settimeout(PATIENCE)
        socks = [listener.accept()[0] for _ in range(count)]
    for i, sock in enumerate(socks):
        with sock:
            assert read_all(sock) == b"%d" % i
    run.wait(status=0)
    assert len(run.events("close")) == count


def test_session_tickets_do_not_end_the_wait_for_an_answer(user, net):
    """Finished and the request leave in one write, so the tickets come after both."""
    net.https("a.test", lambda request: time.sleep(3) or "late")
    code = """
        import signal
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        sock, inward, outward = connect("a.test", 443), ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(inward, outward, server_hostname="a.test")
        def drive(step):
            while True:
                try:
                    return step()
                except ssl.SSLWantReadError:
                    sock.sendall(outward.read())
                    inward.write(sock.recv(65536))
        drive(tls.do_handshake)
        tls.write(b"GET / HTTP/1.1\\r\\nHost: a.test\\r\\n\\r\\n")
        print(tls.version(), drive(tls.read).split()[1].decode())
        signal.pause()
    """
    run = start(user, "allow = a.test", code, "--set", "limits.idle=2s")
    run.wait(status=124)
    assert run.stdout == "TLSv1.3 200\n" and run.result["reason"] == "idle"
