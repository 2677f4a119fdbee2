"""Renaming the folders of an overlay's lower layer."""

import ctypes
import errno
import os

import pytest

from lab import kernel

OVERLAY = ["--set", "files.mode=overlay"]
DESCRIBE = "find . -mindepth 1 -printf '%p %y %m %T@ %l\\n' | sort; cat a/f a/sub/deep/g"


@pytest.fixture
def tree(user):
    user.write("old/a/f", "one\n")
    user.write("old/a/sub/deep/g", "two\n", mode=0o444)
    (user.workspace / "old/empty").mkdir()
    (user.workspace / "old/link").symlink_to("a/f")
    (user.workspace / "old/a/sub").chmod(0o555)
    return user.workspace / "old"


@pytest.mark.root
def test_a_static_program_renames_a_folder(user, lab, tree):
    probe = lab.compile("tests/support/probes/renames.c", "-static")
    flags = [*OVERLAY, "--read", probe.parent]
    before = user.host("sh", "-c", DESCRIBE, cwd="old", status=0).stdout
    r = user.run(*flags, sh=f"{probe} old/ $PWD/new && ls -A && cd new && {DESCRIBE}", status=0)
    assert r.stdout == "new\n" + before
    assert user.host("sh", "-c", DESCRIBE, cwd="old", status=0).stdout == before
    r = user.run(*flags, "--set", "files.rename_folders=no", "--", probe, "old", "new", status=1)
    assert "cross-device" in r.stderr


def test_git_mv(user, tree):
    git = "git -c user.name=a -c user.email=a@a.test"
    user.host("sh", "-ec", f"git init -q; git add .; {git} commit -qm one", status=0)
    r = user.run(*OVERLAY, sh="git mv old/a lib && git status --short", status=0)
    assert r.stdout == "R  old/a/f -> lib/f\nR  old/a/sub/deep/g -> lib/sub/deep/g\n"


def test_what_was_changed_hidden_or_open_stays_so(user, tree):
    user.write("old/.env", "made-up")
    user.write("other/x", "")
    os.setxattr(tree / "a", "user.note", b"kept")
    code = """
        import ctypes, os
        os.remove("old/link"); os.mkdir("old/a/made")
        folder, file = os.open("old/a", os.O_RDONLY), open("old/a/f", "a", buffering=1)
        os.rename("old", "new", src_dir_fd=os.open(".", os.O_PATH))
        file.write("more\\n")
        print(sorted(os.listdir("new")), sorted(os.listdir(folder)), open("new/a/f").read().split())
        print(os.getxattr("new/a", "user.note"), os.get_inheritable(folder))
        print(ctypes.CDLL(None).renameat2(-100, b"new", -100, b"other", 2), os.listdir("new"))
    """
    r = user.run(*OVERLAY, "--set", "files.hide=old/.env", py=code, status=0)
    lines = ["['a', 'empty'] ['f', 'made', 'sub'] ['one', 'more']", "b'kept' False", "0 ['x']"]
    assert r.stdout.splitlines() == lines


def test_apply_carries_a_rename_across_and_spares_what_was_hidden(user):
    user.write("old/sub/f", "text")
    user.write("old/.env", "made-up")
    user.run(*OVERLAY, "--set", "files.hide=old/.env", py="import os; os.rename('old', 'new')")
    user.run("apply", "last", status=0)
    files = {str(p.relative_to(user.workspace)) for p in user.workspace.rglob("*") if p.is_file()}
    assert files == {"new/sub/f", "old/.env"}


def test_a_rename_that_fails_loses_nothing(user, tree):
    user.write("full/x", "")
    user.write("holder/f", "")
    user.write("holder/out/g", "")
    code = """
        import errno, os
        def tree(): return sorted(os.path.join(d, n) for d, a, b in os.walk(".") for n in a + b)
        before = tree()
        for pair in ("old", "/tmp/x"), ("old", "full"), ("old", "old/a/x"), ("holder", "x"), "ab":
            try: os.rename(*pair)
            except OSError as e: print(errno.errorcode[e.errno], tree() == before)
    """
    r = user.run(*OVERLAY, "--write", "holder/out", py=code, status=0)
    assert r.stdout.split()[::2] == ["EXDEV", "ENOTEMPTY", "EINVAL", "EXDEV", "ENOENT"]
    assert set(r.stdout.split()[1::2]) == {"True"}


def test_a_full_disk_undoes_the_half_that_was_moved(user):
    for name in "abcdefgh":
        user.write(f"old/{name}", bytes(1 << 20))
    user.state.mkdir(exist_ok=True)
    kernel.mount("small", user.state, "tmpfs", options="size=4M,mode=700")
    os.chown(user.state, user.uid, user.gid)
    script = 'python3 -c \'import os; os.rename("old", "new")\''
    r = user.run(*OVERLAY, sh=f"{script}; ls -A . old; rm -r old", status=0)
    assert r.stdout.split() == [".:", "old", "old:", *"abcdefgh"]


def test_threads_and_signals(user):
    for n in range(8):
        for k in range(20):
            user.write(f"d{n}/s{k}/f", "")
    code = """
        import os, signal, threading
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        threads = [threading.Thread(target=os.rename, args=(f"d{n}", f"e{n}")) for n in range(1, 8)]
        for thread in threads: thread.start()
        os.rename("d0", "e0")
        for thread in threads: thread.join()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(*sorted(os.listdir(".")), sum(len(files) for _, _, files in os.walk(".")))
    """
    assert user.run(*OVERLAY, py=code, status=0).stdout == "e0 e1 e2 e3 e4 e5 e6 e7 160\n"


def test_under_a_debugger(user, lab, tree):
    probe = lab.compile("tests/support/probes/renames.c", "-static")
    script = f"{lab.need('strace')} -e trace=/rename {probe} old new && ls"
    r = user.run(*OVERLAY, "--read", probe.parent, sh=script, status=0)
    assert r.stdout == "new\n" and r.stderr.count("= 0") == 1


def test_the_nested_profile_keeps_the_listener_free_unless_asked(user, lab, tree):
    listener = lab.compile("tests/support/probes/listener.c")
    flags = [*OVERLAY, "--read", listener.parent, "--set", "sandbox.seccomp=nested"]
    user.run(*flags, "--", listener, status=0)
    rename = 'unshare -Urm python3 -Sc \'import os; os.rename("old", os.getcwd() + "/new")\''
    r = user.run(*flags, "--set", "files.rename_folders=yes", sh=f"{rename}; ls; {listener}")
    assert r.stdout == "new\n" and "busy" in r.stderr


WATCH = """
import os
seen = {len(os.listdir("old"))}
print(flush=True)
try:
    while sum(range(9999)): seen.add(len(os.listdir("old")))
except FileNotFoundError: print(seen)
"""


def test_nobody_sees_a_folder_half_moved(user):
    for n in range(300):
        user.write(f"old/{n}", "")
    user.write("watch.py", WATCH)
    code = """
        import os, subprocess
        watcher = subprocess.Popen(["python3", "watch.py"], stdout=subprocess.PIPE, text=True)
        watcher.stdout.readline()
        os.rename("old", "new")
        print(watcher.stdout.read().strip(), os.waitpid(watcher.pid, os.WUNTRACED)[1])
    """
    assert user.run(*OVERLAY, py=code, status=0).stdout == "{300} 0\n"


def test_no_signal_fails_a_rename_where_no_folder_needs_help(user):
    user.write("0", "")
    code = """
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        for n in range(3000): os.rename(str(n), str(n + 1))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    user.run(*OVERLAY, py=code, status=0)


def kernel_restarts_notified_calls():
    """The kernel checks a filter's flags before it finds that there is no filter."""
    seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    set_mode_filter, new_listener, restart_before_recv = 1, 1 << 3, 1 << 6
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall(seccomp, set_mode_filter, new_listener | restart_before_recv, None)
    return ctypes.get_errno() == errno.EFAULT


@pytest.mark.skipif(not kernel_restarts_notified_calls(), reason="it needs Linux 7.4")
def test_no_signal_fails_a_rename_or_a_link(user):
    user.write("0", ""), user.write("old/file", "")
    code = """
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        for n in range(3000):
            os.rename(str(n), str(n + 1))
            os.link(str(n + 1), "link")
            os.unlink("link")
        os.rename("old", "new")
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(*sorted(os.listdir(".")))
    """
    assert user.run(*OVERLAY, py=code, status=0).stdout == "3000 new\n"
