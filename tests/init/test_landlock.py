"""Landlock holds where the first layer has a hole. The tests make the holes, from outside."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

LANDLOCK_CREATE_RULESET = 444
VERSION = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1)
LISTENER = """
import socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind("\\0outsider")
server.listen()
print("listening", flush=True)
sys.stdin.read()
server.setblocking(False)
try:
    print(server.accept()[0].recv(100).decode())
except BlockingIOError:
    print("nobody")
"""


def needs(version):
    return pytest.mark.skipif(version > VERSION, reason=f"the kernel lacks Landlock {version}")


def start(user, *flags, then):
    """A run that waits for a line before it goes on, and the pid of its agent."""
    r = user.spawn("-q", *flags, sh=f"echo ready; read go; {then}", stdin=PIPE).wait_for("ready")
    (agent,) = [p for p in r.descendants() if Path(f"/proc/{p}/comm").read_text() == "sh\n"]
    return r, agent


def enter(pid, *namespaces):
    return ["nsenter", "--target", str(pid), "--preserve-credentials", *namespaces]


@needs(2)
@pytest.mark.root
@pytest.mark.parametrize(("profile", "written"), [("default", False), ("nested", True)])
def test_stray_writable_mount_cannot_be_written(user, profile, written):
    """`nested` goes without the file rules, and is the control."""
    script = "touch /usr/share/new; echo tried >&2; read go"
    r, agent = start(user, "--set", f"sandbox.seccomp={profile}", then=script)
    mount = ["mount", "--no-mtab", "-t", "tmpfs", "stray", "/usr/share"]
    subprocess.run([*enter(agent, "--mount"), *mount], check=True)
    r.send("\n")
    r.wait_for("tried")
    assert Path(f"/proc/{agent}/root/usr/share/new").exists() == written
    assert ("Permission denied" in r.stderr) != written


@needs(6)
def test_stray_abstract_socket_cannot_be_reached(user):
    client = "echo hello | socat -u - ABSTRACT-CONNECT:outsider"
    r, agent = start(user, then=f"{client}; echo tried; read go")
    inside = enter(agent, "--net")
    for sandboxed, heard in [(True, "nobody"), (False, "hello")]:
        argv = [*inside, sys.executable, "-c", LISTENER]
        with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, text=True) as server:
            assert server.stdout.readline() == "listening\n"
            if sandboxed:
                r.send("\n")
                r.wait_for("tried")
            else:
                subprocess.run([*inside, "sh", "-c", client], check=True)
            assert server.communicate()[0].strip() == heard
    assert "Operation not permitted" in r.stderr


def test_writable_places_allow_every_operation(user):
    out = user.write("../out/kept", "").parent.resolve()
    cache = user.write("../cache/kept", "").parent.resolve()
    single = user.write("../single", "old").resolve()
    script = f"""
        set -e
        for dir in . ~ /tmp /dev/shm {out} {cache}; do (
            cd $dir; mkdir a b; echo x >a/f; ln a/f b/hard; ln -s f a/soft; mkfifo a/fifo
            python3 -ISc 'import os; os.rename("a/f", "b/f"); os.truncate("b/f", 0)'
            rm -r a b
        ) done
        echo new >{single}; echo name >/proc/self/comm; echo >/dev/null
    """
    user.run("--write", out, "--write", single, "--cache", cache, sh=script, status=0)
    assert single.read_text() == "new\n"


@pytest.mark.root
def test_files_that_have_no_path_still_open(user):
    code = """
        import ctypes, os, pathlib
        assert ctypes.CDLL(None).mq_open(b"/private", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0
        os.close(os.open("/proc/self/ns/net", os.O_RDONLY))
        program = os.memfd_create("echo")
        os.write(program, pathlib.Path("/bin/echo").read_bytes())
        os.execv(f"/proc/self/fd/{program}", ["echo", *os.listdir("/dev/mqueue")])
    """
    assert user.run(py=code, status=0).stdout == "private\n"
    assert ctypes.CDLL(None).mq_open(b"/private", os.O_RDONLY) == -1
