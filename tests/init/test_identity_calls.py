"""Calls that name another user or process give what the host gives."""

import platform

import pytest

CALLS = """
import errno, os, resource as r, socket as s, subprocess
child = subprocess.Popen(["sleep", "60"])
file = os.open("mine", os.O_CREAT)
for call in [
    lambda: os.chown("mine", 1234, -1),
    lambda: os.chown("mine", -1, 1234),
    lambda: os.chown("mine", os.getuid(), os.getgid()),
    lambda: os.chown("missing", 1234, 1234),
    lambda: os.lchown("mine", 0, 0),
    lambda: os.fchown(file, 0, 0),
    lambda: os.fchown(99, 0, 0),
    lambda: os.setuid(0),
    lambda: os.setgid(1234),
    lambda: os.setresuid(-1, 1234, -1),
    lambda: os.setuid(os.getuid()),
    lambda: s.socket(s.AF_INET, s.SOCK_RAW, s.IPPROTO_ICMP),
    lambda: s.socket(s.AF_PACKET, s.SOCK_RAW),
    lambda: s.socketpair(s.AF_INET),
    lambda: r.prlimit(os.getpid(), r.RLIMIT_NOFILE, (90, 90)) and r.getrlimit(r.RLIMIT_NOFILE),
    lambda: r.prlimit(child.pid, r.RLIMIT_NOFILE, (80, 90)),
    lambda: r.prlimit(child.pid, r.RLIMIT_NOFILE),
    lambda: r.prlimit(child.pid, r.RLIMIT_NOFILE, (80, 91)),
    lambda: r.prlimit(2**22 - 1, r.RLIMIT_NOFILE, (80, 90)),
    lambda: subprocess.getoutput("bash -c 'ulimit -x 100; ulimit -x'"),
]:
    try: print(call())
    except OSError as error: print(errno.errorcode[error.errno])
child.kill()
"""


def test_results_and_errnos_are_the_hosts(user, lab):
    inside = user.run(py=CALLS, status=0).stdout
    assert inside.startswith("EPERM\nEPERM\nNone\nENOENT\n") and "(80, 90)" in inside
    if not lab.started_by_root:
        pytest.skip("only a lab started by root has other users, as a real host does")
    assert inside == user.host("python3", "-c", CALLS, status=0).stdout


def test_without_a_listener_limits_are_only_read_by_process_id(user):
    script = "prlimit --pid $$ --nofile && echo read; prlimit --pid 1 --nofile=9 || echo refused"
    r = user.run("--set", "sandbox.seccomp=nested", sh=script, status=0)
    assert r.stdout.endswith("read\nrefused\n")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="i386 is x86-64's")
@pytest.mark.parametrize("command", [["./old"], ["sh", "-c", "./old; exit $?"]])
def test_a_32_bit_program_is_named_as_the_cause(user, command):
    user.write("old.s", ".globl _start\n_start: movl $1, %eax\nmovl $0, %ebx\nint $0x80\n")
    user.host(sh="as --32 old.s -o old.o && ld -m elf_i386 old.o -o old", status=0)
    if user.host(sh="./old").returncode != 0:
        pytest.skip("this kernel has no i386 emulation")
    assert "32-bit programs do not run" in user.run("--", *command, status=159).stderr
