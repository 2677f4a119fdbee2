"""The lab itself: every other test's verdict rests on these."""

import errno
import json
import os
import socket
import subprocess
import sys

import pytest

from lab import Response, kernel, topology


def test_routes_lead_only_to_the_far_side():
    for family in ("-4", "-6"):
        routes = json.loads(subprocess.check_output(["ip", "-json", family, "route"]))
        assert {route["dev"] for route in routes} == {"lab0"}
        assert "default" not in {route["dst"] for route in routes}


def test_a_further_link_is_noticed():
    topology.check_sealed()
    subprocess.run("ip link add extra0 up type veth peer name extra1".split(), check=True)
    try:
        with pytest.raises(RuntimeError, match="extra0"):
            topology.check_sealed()
    finally:
        subprocess.run("ip link delete extra0".split(), check=True)


def test_pytest_refuses_to_run_outside(lab):
    with kernel.network_namespace():
        command = [sys.executable, "-m", "pytest", "--collect-only", __file__]
        done = subprocess.run(command, capture_output=True, text=True, cwd=lab.source)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "refusing to run" in done.stderr


def test_the_user_is_ordinary(user):
    user.write("deep/file", "old")
    script = "echo new > deep/file; id -un; grep -E 'Cap(Eff|Prm|Amb)' /proc/self/status"
    name, *capabilities = user.host(sh=f"set -e; {script} >/dev/stdout", status=0).stdout.split()
    assert name == user.name and user.uid != 0
    assert {int(value, 16) for value in capabilities[1::2]} == {0}


@pytest.mark.root
def test_the_marker_switches_account(user):
    assert user.host("id", "-u").stdout == f"{user.uid}\n"
    assert (user.uid == 0) == user.is_root


def test_mounted_files_keep_their_owner(user, lab):
    (lab.dir / "foreign").mkdir()
    (lab.dir / "foreign/file").touch()
    (user.workspace / "mounted").mkdir()
    kernel.bind(lab.dir / "foreign", user.workspace / "mounted")
    user.host("true", status=0)
    assert (lab.dir / "foreign/file").stat().st_uid == os.geteuid()


@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("private", [False, True])
def test_origins_answer_and_log(user, net, lab, ipv6, private):
    net.host("a.test", ipv6=ipv6, private=private)
    web = net.https("a.test", lambda request: Response(iter([request.body, "!"])))
    done = user.host("curl", "-sS", "--cacert", lab.ca.file, "-d", "hi", f"{web.url}/x", status=0)
    assert done.stdout == "hi!"
    assert [(request.method, request.path) for request in web.requests] == [("POST", "/x")]
    assert [connection.sni for connection in web.connections] == ["a.test"]
    assert net.resolver.names == {"a.test"}


def test_origins_are_not_on_the_lab_host(net):
    with socket.socket() as sock, pytest.raises(OSError) as caught:
        sock.bind((net.host("a.test"), 0))
    assert caught.value.errno == errno.EADDRNOTAVAIL


def test_echo_servers(net):
    tcp, udp = net.tcp("a.test", 7), net.udp("a.test", 7)
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        with socket.socket(type=kind) as sock:
            sock.connect(("a.test", 7))
            sock.send(b"ping")
            assert sock.recv(4) == b"ping"
    assert tcp.connections[0].received == b"ping"
    assert udp.datagrams == [b"ping"]


def test_a_terminal_is_the_controlling_one(user):
    shell = user.host_spawn(sh="echo ready >/dev/tty; read x; echo got $x", tty=True)
    shell.wait_for("ready").send("this\n")
    assert "got this" in shell.wait(0).stdout


def test_the_user_can_use_the_venv(user, lab):
    assert user.host(lab.venv / "bin/python", "-c", "import dnslib").returncode == 0


@pytest.mark.parametrize(
    ("sanitizer", "statement", "report"),
    [
        ("address", "char *volatile p = malloc(1); return p[argc];", "heap-buffer-overflow"),
        ("undefined", "return (INT_MAX + argc) / 7;", "signed integer overflow"),
    ],
)
def test_sanitizer_reports_are_caught(user, lab, sanitizer, statement, report):
    source = user.write(
        "faulty.c",
        f"#include <limits.h>\n#include <stdlib.h>\nint main(int argc, char **v) {{{statement}}}",
    )
    program = lab.compile(source, f"-fsanitize={sanitizer}", "-w")
    user.host(sh=f"env -i {program}; true", status=0)
    assert report in user.processes.pop().close()
