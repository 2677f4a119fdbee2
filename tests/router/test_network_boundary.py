"""What holds even if a rule, the record or the router goes wrong."""

import contextlib
import ctypes
import fcntl
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from lab import wait_until
from network_agent import remote_control

SYS_PIDFD_GETFD = 438
SIOCGSKNS = 0x894C


def router_of(run, lab):
    processes = lab.processes()
    (pid,) = (p for p in run.descendants() if "agentrun-router" in "".join(processes[p][:1]))
    return pid


def open_router_namespace(pid):
    """No process lives there, so it is found through the router's raw socket."""
    pidfd = os.pidfd_open(pid)
    try:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if os.path.exists(link) and link.is_socket():
                copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, int(link.name), 0)
                with socket.socket(fileno=copy) as sock:
                    if (sock.family, sock.type) == (socket.AF_INET, socket.SOCK_RAW):
                        return os.fdopen(fcntl.ioctl(sock, SIOCGSKNS))
    finally:
        os.close(pidfd)
    raise AssertionError("the router has no raw socket")


def run_in(namespace, script):
    command = ["nsenter", "--net=/proc/self/fd/0", "sh", "-ec", script]
    return subprocess.run(command, stdin=namespace, stdout=subprocess.PIPE, check=True).stdout


def test_without_packet_rules_nothing_opens(user, net, lab):
    """Invariant 1: the router's namespace has no uplink."""
    lab.need("nft")
    tcp, udp = net.tcp("a.test", 80), net.udp("a.test", 80)
    with (
        remote_control(user, net, f"allow = {tcp.address}") as (run, ask),
        open_router_namespace(router_of(run, lab)) as namespace,
    ):
        assert ask(f"echo('{tcp.address}', 80)") == "ok"
        links = json.loads(run_in(namespace, "ip -json link show up"))
        assert [link["ifname"] for link in links] == ["lo", "sandbox"]
        run_in(namespace, "nft flush ruleset; echo 1 >/proc/sys/net/ipv4/ip_forward")
        assert ask(f"echo('{tcp.address}', 80)") == "ECONNREFUSED"
        assert ask(f"datagram('{tcp.address}', 80)") == "ECONNREFUSED"
    assert len(tcp.connections) == 1 and udp.datagrams == []


CHANGES = """
PATH=$PATH:/usr/sbin:/sbin
try() { if "$@" >&2; then echo changed; else echo refused; fi; }
try ip link set lo mtu 2000
try ip address add 203.0.113.254/32 dev lo
try ip route add blackhole 203.0.113.253
try ip link add one type veth peer name two
try nft add table ip mine
try sh -c 'echo 9 >/proc/sys/net/ipv4/ip_default_ttl'
try python3 -Sc 'from socket import *; socket(AF_INET, SOCK_RAW, IPPROTO_RAW)'
try python3 -Sc 'from socket import *; s = socket(); s.setsockopt(SOL_IP, IP_TRANSPARENT, 1)
assert s.getsockopt(SOL_IP, IP_TRANSPARENT)'
"""


@pytest.mark.root
@pytest.mark.parametrize("nested", [[], ["unshare", "-Ur"]], ids=["plain", "nested"])
@pytest.mark.parametrize("inside", ["self", "root"])
def test_agent_cannot_change_its_network(user, lab, nested, inside):
    """Invariant 1: not even as the sandbox's root, or as that of a nested user namespace."""
    lab.need("nft")
    flags = ["--set", "sandbox.seccomp=nested", "--set", f"sandbox.user={inside}"]
    run = user.run(*flags, "--", *nested, "sh", "-c", CHANGES, status=0)
    assert run.stdout.split() == ["refused"] * 8


def test_those_changes_work_in_a_network_of_ones_own(user, lab):
    lab.need("nft")
    run = user.host("unshare", "-Urn", "sh", "-c", CHANGES, status=0)
    assert run.stdout.split() == ["changed"] * 8


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def test_nothing_goes_upstream_before_it_is_recorded(user, net):
    """Invariant 4. The supervisor alone writes the record, so stopping it must stop the look-up."""
    server = net.tcp("a.test", 80)
    with remote_control(user, net, "allow = a.test") as (run, ask):
        address = ask("lookup('a.test')")
        run.signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(run.pid))
        ask("(sock := socket.socket()).setblocking(False)")
        ask(f"sock.connect_ex(('{address}', 80))")
        assert ask("select.select([], [sock], [], 0.3)[1]") == []
        assert server.connections == [] and "a.test" not in net.resolver.names

        run.signal(signal.SIGCONT)
        wait_until(lambda: server.connections)
        assert len(run.events("connect", decision="allow", target="a.test:80")) == 1


def test_run_ends_when_the_record_cannot_be_written(user, net):
    """Invariant 4."""
    server = net.tcp("a.test", 80)
    with remote_control(user, net, f"allow = {server.address}") as (run, ask):
        assert ask(f"echo('{server.address}', 80)") == "ok"
        size = (run.run_dir / "audit.jsonl").stat().st_size
        user.host("prlimit", f"--pid={run.pid}", f"--fsize={size}", status=0)
        with contextlib.suppress(ConnectionError):
            assert ask(f"echo('{server.address}', 80)") != "ok"
        run.wait(status=125)
    assert len(server.connections) == 1 and "record" in run.stderr


@pytest.mark.root
def test_router_is_locked_down(user, net, lab):
    with remote_control(user, net, "") as (run, _):
        proc = Path(f"/proc/{router_of(run, lab)}")
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        fields = ("CapPrm", "CapEff", "CapInh", "NoNewPrivs", "Seccomp")
        assert [int(status[field], 16) for field in fields] == [0, 0, 0, 1, 2]
        assert "0" not in status["Uid"].split()
        assert list((proc / "root").iterdir()) == []
        (mount,) = (proc / "mountinfo").read_text().splitlines()
        assert mount.split()[5].startswith("ro,")
        for kind in ("user", "mnt", "pid"):
            assert os.readlink(proc / "ns" / kind) != os.readlink(f"/proc/{run.pid}/ns/{kind}")
