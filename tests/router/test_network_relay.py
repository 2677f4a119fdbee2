"""An allowed connection behaves like a direct one."""

import hashlib
import random
import socket
import struct
import threading

import pytest

from lab import wait_until
from network_agent import evaluate, remote_control, start
from network_probe import PATIENCE, fill, read_all

MIB = 1 << 20


def test_half_close_by_the_agent(user, net):
    net.tcp("a.test", 7, lambda sock: sock.sendall(read_all(sock).upper()))
    attempt = """
        (sock := connect('a.test', 7)).sendall(b'question'), sock.shutdown(socket.SHUT_WR),
        read_all(sock).decode()
    """
    assert evaluate(user, "allow = a.test:7", attempt)[0][-1] == "QUESTION"


def test_the_link_is_not_paced_whatever_the_hosts_default(user, net):
    net.tcp("a.test", 7)
    attempt = "connect('a.test', 7).getsockopt(6, socket.TCP_CONGESTION, 4).decode()"
    assert evaluate(user, "allow = a.test:7", attempt)[0] == "reno"


def test_half_close_by_the_server(user, net):
    heard = []
    net.tcp("a.test", 7, lambda s: (s.shutdown(socket.SHUT_WR), heard.append(read_all(s))))
    attempt = "read_all(sock := connect('a.test', 7)).decode(), sock.sendall(b'late'), sock.close()"
    assert evaluate(user, "allow = a.test:7", attempt)[0][0] == ""
    assert wait_until(lambda: heard) == [b"late"]


def test_last_bytes_arrive_after_the_agent_has_gone(user, net):
    heard = []
    net.tcp("a.test", 7, lambda sock: heard.append(len(read_all(sock))))
    evaluate(user, "allow = a.test:7", f"connect('a.test', 7).sendall(bytes({4 * MIB}))")
    assert wait_until(lambda: heard) == [4 * MIB]


def test_reset_and_closed_port_look_as_they_are(user, net):
    def reset(sock):
        sock.recv(1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    net.tcp("a.test", 7, reset)
    got, run = evaluate(user, "allow = a.test:*", "echo('a.test', 7), echo('a.test', 8)")
    assert got == ["ECONNRESET", "ECONNREFUSED"] and run.result["denials"] == 0


@pytest.mark.parametrize("ipv6", [False, True])
def test_both_directions_at_once_are_exact(user, net, ipv6):
    net.host("a.test", ipv6=ipv6)
    server = net.tcp("a.test", 7)
    code = f"""
        import hashlib, random, threading
        data, sock = random.Random(1).randbytes({16 * MIB}), connect("a.test", 7)
        threading.Thread(target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR))).start()
        print(hashlib.sha256(read_all(sock)).hexdigest())
    """
    run = start(user, "allow = a.test:7", code)
    run.wait(status=0)
    assert run.stdout.strip() == hashlib.sha256(random.Random(1).randbytes(16 * MIB)).hexdigest()
    assert (":" in server.connections[0].peer[0]) == ipv6
    (close,) = run.events("close")
    assert close["bytes_up"] == close["bytes_down"] == 16 * MIB


def test_either_family_will_do(user, net):
    four, six = net.host("four.test"), net.host("six.test", ipv6=True)
    servers = [net.tcp("four.test", 4), net.tcp("six.test", 6)]
    net.resolver.add("both.test", four, six)
    got, _ = evaluate(user, "allow = both.test:*", "echo('both.test', 4), echo('both.test', 6)")
    assert got == ["ok", "ok"] and [len(server.connections) for server in servers] == [1, 1]


def test_slow_server_holds_the_agent_back(user, net):
    go, heard = threading.Event(), []
    net.tcp("a.test", 7, lambda sock: (go.wait(PATIENCE), heard.append(len(read_all(sock)))))
    net.tcp("a.test", 8)
    with remote_control(user, net, "allow = a.test:*") as (_, ask):
        sent = ask("fill(sock := connect('a.test', 7))")
        assert 0 < sent < 128 * MIB
        assert ask("echo('a.test', 8)") == "ok"
        go.set()
        ask("sock.close()")
        assert wait_until(lambda: heard) == [sent]


def test_slow_agent_holds_the_server_back(user, net):
    sent = []
    net.tcp("a.test", 7, lambda sock: sent.append(fill(sock)))
    with remote_control(user, net, "allow = a.test:7") as (_, ask):
        ask("sock := connect('a.test', 7)")
        assert 0 < wait_until(lambda: sent)[0] < 128 * MIB
        assert ask("len(read_all(sock))") == sent[0]


def test_many_connections_at_once(user, net):
    server = net.tcp("a.test", 7)
    code = """
        address, socks = lookup("a.test"), [socket.socket() for _ in range(200)]
        for sock in socks:
            sock.setblocking(False)
            sock.connect_ex((address, 7))
        for i, sock in enumerate(socks):
            sock.settimeout(PATIENCE)
            sock.sendall(bytes([0, i]))
        assert all(sock.recv(2) == bytes([0, i]) for i, sock in enumerate(socks))
    """
    run = start(user, "allow = a.test:7", code)
    run.wait(status=0)
    assert len(server.connections) == len(run.events("connect", decision="allow")) == 200


def test_port_can_be_used_again_at_once(user, net):
    net.tcp("a.test", 7, lambda sock: sock.sendall(b"bye"))
    code = """
        for _ in range(20):
            with socket.socket() as sock:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                sock.bind(("", 4000))
                while (error := outcome(sock.connect, ("a.test", 7))) == "EADDRNOTAVAIL":
                    pass  # the last one is still closing
                assert (error, read_all(sock)) == (None, b"bye")
    """
    start(user, "allow = a.test:7", code, "--timeout", "30s").wait(status=0)
