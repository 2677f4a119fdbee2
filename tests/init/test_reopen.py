"""Working directories and descriptors follow a folder of the host's that is renamed."""

import platform

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is built for x86-64")

OVERLAY = ["--set", "files.mode=overlay"]


@pytest.fixture(autouse=True)
def tree(user):
    user.write("d/f", "one\n")
    user.write("d/sub/g", "two\n")
    user.write("x/y", "three\n")


@pytest.mark.root
@pytest.mark.parametrize(
    "script",
    [
        "cd d; mv ../d ../e; ls; pwd -P; echo new > h; cat ../e/h",
        "cd d/sub; mv ../../d ../../e; cat g ../f; pwd -P",
        "exec 7< d/sub; mv d e; ls /dev/fd/7/; ls /proc/$$/fd",
        "cd d; mv ../d ../x/y; mv -T ../d ../x; ls; pwd -P",
    ],
)
def test_a_shell_follows(user, script):
    inside = user.run(*OVERLAY, sh=f"exec 2>&1; {script}")
    assert inside.stdout == user.host(sh=f"exec 2>&1; {script}").stdout != ""


def test_the_caller_follows(user):
    code = """
        import ctypes, os
        os.chdir("d/sub")
        print(ctypes.CDLL(None).renameat2(-100, b"../../d", -100, b"../../x", 2))
        print(os.getcwd().split("/")[-2:], os.listdir(), os.listdir("../../d"))
    """
    assert user.run(*OVERLAY, py=code, status=0).stdout == "0\n['x', 'sub'] ['g'] ['y']\n"


BYSTANDERS = """
import os, signal, subprocess, time

def start(wait):
    ready, tell = os.pipe()
    if pid := os.fork():
        os.read(ready, 1)
        return pid
    os.chdir("d/sub")
    folder = os.open("..", os.O_PATH)
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.write(tell, b".")
    wait()
    same = signal.pthread_sigmask(signal.SIG_BLOCK, []) == {signal.SIGUSR1}
    found = os.listdir() == ["g"] and os.access("f", os.R_OK, dir_fd=folder)
    os._exit(not (same and found and not os.get_inheritable(folder)))

def spin():
    while not os.path.exists(top + "/e"): sum(range(9999))

def spin_under_signals():
    signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
    spin()

top, (gate, opener) = os.getcwd(), os.pipe()
waits = [spin, spin_under_signals, lambda: os.read(gate, 1), lambda: signal.sigwait([10]), spin]
*pids, stopped = map(start, waits)
sleeper = subprocess.Popen(["sleep", "600"], cwd="d")
os.kill(stopped, signal.SIGSTOP)
os.waitpid(stopped, os.WUNTRACED)
os.rename("d", "e")
while open(f"/proc/{stopped}/stat").read().split()[2] != "T": time.sleep(0.001)
os.kill(stopped, signal.SIGCONT)
os.write(opener, b".")
os.kill(pids[3], signal.SIGUSR1)
print([os.waitpid(pid, 0)[1] for pid in (*pids, stopped)])
print(os.readlink(f"/proc/{sleeper.pid}/cwd") == top + "/e", sleeper.poll())
"""


def test_others_follow_whatever_they_were_doing(user):
    assert user.run(*OVERLAY, py=BYSTANDERS, status=0).stdout == "[0, 0, 0, 0, 0]\nTrue None\n"


def test_an_exec_job_follows(user):
    run = user.run("start", *OVERLAY, status=0).stdout.strip()
    r = user.run("exec", run, sh="cd d; mv ../d ../e; ls", status=0)
    user.run("stop", run)
    assert r.stdout == "f\nsub\n"


def test_a_program_with_a_filter_of_its_own_is_left_alive(user):
    code = """
        import ctypes, os, struct
        (ready, tell), (gate, opener) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            os.chdir("d")
            rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 81), (6, 0, 0, 1 << 31), (6, 0, 0, 0x7FFF0000)]
            kill_on_fchdir = ctypes.c_buffer(b"".join(struct.pack("HBBI", *r) for r in rules))
            program = struct.pack("HP", len(rules), ctypes.addressof(kill_on_fchdir))
            prctl = ctypes.CDLL(None).prctl
            failed = prctl(38, 1, 0, 0, 0) or prctl(22, 2, program)
            os.write(tell, b"."); os.read(gate, 1); os._exit(failed)
        os.read(ready, 1); os.rename("d", "e"); os.write(opener, b".")
        print(os.waitpid(pid, 0)[1])
    """
    assert user.run(*OVERLAY, py=code, status=0).stdout == "0\n"
