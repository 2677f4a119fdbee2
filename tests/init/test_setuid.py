"""Started by root, what the agent makes under `write` is root's. None of it may carry privilege."""

import os
import struct

import pytest

ATTEMPTS = """
    import ctypes, os, struct
    libc = ctypes.CDLL(None)
    def made(name): open(name, "w").close(); return name
    def at(name): return os.open(made(name), os.O_RDONLY)
    def unnamed():
        fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o6755)
        libc.linkat(-100, b"/proc/self/fd/%d" % fd, -100, b"unnamed", 0x400)
    how = struct.pack("3Q", os.O_CREAT | os.O_WRONLY, 0o6755, 0)
    capability = struct.pack("5I", 0x2000001, 1 << 7, 0, 0, 0)
    os.chdir("out")
    for attempt in (
        lambda: os.chmod(made("chmod"), 0o4755),
        lambda: os.fchmod(at("fchmod"), 0o2755),
        lambda: os.chmod(made("fchmodat"), 0o6755, dir_fd=os.open(".", os.O_PATH)),
        lambda: os.chmod("/proc/self/fd/%d" % at("proc"), 0o6755),
        lambda: libc.syscall(452, -100, made("fchmodat2").encode(), 0o6755, 0),
        lambda: os.open("open", os.O_CREAT, 0o6755),
        lambda: libc.creat(b"creat", 0o6755),
        lambda: os.mknod("mknod", 0o106755),
        lambda: libc.syscall(437, -100, b"openat2", how, ctypes.c_size_t(len(how))),
        unnamed,
        lambda: os.setxattr(made("capability"), "security.capability", capability),
    ):
        try: attempt()
        except OSError: pass
"""


def privileged(user, *flags):
    out = user.workspace / "out"
    out.mkdir()
    user.run("--write", out, "--set", "sandbox.user=root", *flags, py=ATTEMPTS, status=0)
    return {p.name for p in out.iterdir() if p.stat().st_mode & 0o6000 or os.listxattr(p)}


def test_those_attempts_work_where_the_files_are_the_callers_own(user):
    expected = "chmod fchmod fchmodat proc open creat mknod openat2 unnamed capability"
    assert privileged(user) >= set(expected.split())


@pytest.mark.parametrize("profile", ["default", "nested"])
def test_started_by_root_no_file_gets_privilege(root, profile):
    assert privileged(root, "--set", f"sandbox.seccomp={profile}") == set()
    for name in ("chmod", "fchmod", "fchmodat", "proc"):
        st = (root.workspace / "out" / name).stat()
        assert (st.st_uid, st.st_mode & 0o777) == (0, 0o755 if profile == "default" else 0o644)


def test_started_by_root_write_refuses_a_file_that_has_privilege_already(root):
    tool = root.write("out/bin/tool", "", mode=0o755)
    tool.parent.chmod(0o2755)
    root.run("--write", "out", "--", "true", status=0)
    os.setxattr(tool, "security.capability", struct.pack("5I", 0x2000001, 1 << 13, 0, 0, 0))
    assert "bin/tool is setuid" in root.run("--write", "out", "--", "true", status=125).stderr
    os.removexattr(tool, "security.capability")
    tool.chmod(0o4755)
    for path in ("out", tool):
        assert "is setuid" in root.run("--write", path, "--", "true", status=125).stderr


def test_started_by_root_an_overlay_of_the_agents_has_no_such_file_to_copy_up(root):
    tool = root.write("tool", "", mode=0o755)
    root.write("out/x", "")
    nested = ["--write", "out", "--set", "sandbox.seccomp=nested", "--", "true"]
    root.run(*nested, status=0)
    tool.chmod(0o4755)
    assert "tool is setuid" in root.run(*nested, status=125).stderr
    root.run("--write", "out", "--", "true", status=0)
