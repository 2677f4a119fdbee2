"""What the agent finds in its filesystem, and what becomes of its writes."""

import json
import os
import subprocess

import pytest

from lab import kernel
from lab.files import changes, manifest, method_at, snapshot

MODES = ["overlay", "copy"]


@pytest.mark.root
def test_system_folders_are_read_only_and_the_rest_is_private(user):
    for folder in (user.home, user.tmp):
        user.write(folder / "private", "x")
    r = user.run(
        py=f"""
        import errno, grp, os, pty, pwd, socket

        for folder in "/", "/usr", "/usr/local", "/etc", "/etc/alternatives", "/dev", "/sys":
            if os.path.exists(folder):
                assert os.statvfs(folder).f_flag & os.ST_RDONLY, folder
        home = os.environ["HOME"]
        for folder in home, "/tmp", "/var/tmp", "/run", "/dev/shm":
            assert os.listdir(folder) == [], folder
            open(folder + "/left-behind", "w").close()
        for path in "{user.tmp}", "/etc/shadow", "/etc/ssl/private", "/opt":
            assert not os.path.lexists(path), path

        assert pwd.getpwuid(os.getuid()).pw_dir == home
        assert grp.getgrgid(os.getgid())
        assert {{p.pw_uid for p in pwd.getpwall() if p.pw_uid >= 1000}} == {{os.getuid(), 65534}}
        assert socket.gethostbyname("localhost") == "127.0.0.1"
        assert socket.gethostbyname(socket.gethostname()).startswith("127.")
        assert os.listdir("/dev/pts") == ["ptmx"]
        assert os.ttyname(pty.openpty()[1]) == "/dev/pts/0"
        assert open("/dev/zero", "rb").read(1) == bytes(1)
        assert len([p for p in os.listdir("/proc") if p.isdigit()]) <= 2
        print(*sorted(os.listdir("/dev")))
        """,
        status=0,
    )
    assert (
        r.stdout == "fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero\n"
    )
    assert os.listdir(user.home) == ["private"]
    assert not os.path.exists("/dev/shm/left-behind")


@pytest.mark.root
@pytest.mark.parametrize("mode", MODES)
def test_the_workspace_is_private_and_its_changes_are_counted(user, mode):
    for name in "edit chmod touch rewrite forge gone tree/a tree/b/c redo/a redo/b kind".split():
        user.write(name, "old\n", mode=0o644)
    before = snapshot(user.workspace)
    r = user.run(
        "--set",
        f"files.mode={mode}",
        sh="""
        set -e
        ls -A | xargs
        echo more >> edit; chmod +x chmod
        touch -r forge /tmp/time; echo new > forge; touch -r /tmp/time forge
        touch touch; echo old > rewrite
        rm -r gone tree redo kind
        mkdir redo kind empty; echo old > redo/a; chmod 644 redo/a; echo x > kind/x; ln -s / link
        """,
        status=0,
    )
    assert r.stdout == "chmod edit forge gone kind redo rewrite touch tree\n"
    assert snapshot(user.workspace) == before
    assert changes(r) == 11  # 3 added, 3 modified, 5 deleted
    (layer,) = manifest(r)["workspace"]
    assert layer["method"] == mode
    assert (r.run_dir / "files" / layer["layer"] / "edit").read_text() == "old\nmore\n"
    assert not list((r.run_dir / "files").glob("*.work"))


@pytest.mark.root
@pytest.mark.parametrize("mode", MODES)
def test_two_runs_on_one_cache_share_neither_writes_nor_ports(user, mode, setup):
    cache = user.write(user.home / "cache/shared", "host").parent
    script = f"""
        import os, socket, sys
        me, port, other = os.environ["ME"], int(os.environ["PORT"]), int(os.environ["OTHER"])
        os.chdir("{cache}")
        for name in me, "shared", "/tmp/" + me, "/dev/shm/" + me:
            with open(name, "a") as f:
                f.write(me)
        servers = [socket.create_server(("127.0.0.1", p)) for p in (8000, port)]
        print("ready", flush=True)
        input()
        reached = [socket.socket().connect_ex(("127.0.0.1", p)) == 0 for p in (port, other)]
        seen = sorted(os.listdir()) + os.listdir("/tmp") + os.listdir("/dev/shm")
        print(open("shared").read(), *seen, *reached, flush=True)
        input()
    """
    runs = {
        me: user.spawn(
            *("--cache", cache, "--set", f"files.mode={mode}", "--set", "files.workspace=none"),
            *("--env", f"ME={me}", "--env", f"PORT={port}", "--env", f"OTHER={other}"),
            py=script,
            stdin=subprocess.PIPE,
        )
        for me, port, other in (("a", 8001, 8002), ("b", 8002, 8001))
    }
    for r in runs.values():
        r.wait_for("ready")
    for r in runs.values():
        r.send(b"\n")
        r.wait_for("host")
    for me, r in runs.items():
        r.send(b"\n")
        r.wait(status=0)
        assert r.stdout == f"ready\nhost{me} {me} shared {me} {me} True False\n"
        owners = ["users.json"] if user.is_root and setup == "many" else []  # root keeps them
        assert sorted(os.listdir(r.run_dir / "files")) == ["manifest.json", *owners]
    assert {p.name: p.read_text() for p in cache.iterdir()} == {"shared": "host"}


@pytest.mark.root
@pytest.mark.parametrize("mode", MODES)
def test_read_write_and_hide(user, mode):
    data = user.write(user.tmp / "da,t:a/task", "task\n", mode=0o600).parent
    user.write(data / "answers/key", "secret")
    one = user.write(user.tmp / "one", "one\n")
    for name in (".env", "sub/a.pem", "out/token"):
        user.write(name, "secret")
    user.write("sub/kept", "kept\n")
    policy = user.policy(f"""
        [files]
        mode = {mode}
        read = "{data}" -> /tasks
        read = {one} -> ${{cwd}}/new/one
        read = optional:/no/such/folder
        cache = {one} -> /cached
        write = ${{cwd}}/out
        hide = .env, sub/a.pem, out/token, /tasks/answers, absent/file
    """)
    r = user.run(
        "-p",
        policy,
        sh="""
        echo two >> /cached
        cat /tasks/task new/one /cached sub/kept out/token
        echo $(ls -A . /tasks sub)
        for f in /tasks/task /tasks/new new/one out/token; do (echo > $f) 2>&- && echo $f; done
        echo result > out/result
        """,
        status=0,
    )
    assert r.stdout == "task\none\none\ntwo\nkept\n.: new out sub /tasks: task sub: kept\n"
    result = user.workspace / "out/result"
    assert (result.read_text(), result.stat().st_uid) == ("result\n", user.uid)
    assert one.read_text() == "one\n"
    assert not (user.workspace / "new").exists()
    assert "was not counted" in r.stderr and "changed nothing" in user.run("diff").stderr


def test_the_manifest_keeps_its_format(user, lab):
    user.write(".env", "secret")
    user.write("out/a", "")
    r = user.run("--write", "out", "--set", "files.hide=.env", sh="true", status=0)
    fixture = (lab.source / "tests/fixtures/manifest-v1.json").read_text()
    expected = json.loads(fixture.replace("/home/me/project", str(user.workspace)))
    assert manifest(r) | {"started_ns": expected["started_ns"]} == expected


def test_naming_the_working_directory_replaces_the_default_workspace(user):
    user.run("--read", ".", sh="touch a", status=1)
    user.run("--write", ".", sh="touch b", status=0)
    assert os.listdir(user.workspace) == ["b"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--read", "/no/such"), "read /no/such: No such file or directory; create it first"),
        (("--read", "/proc/self"), "its own /proc"),
        (("--set", "files.read=/proc -> /p"), "view of the host's kernel"),
        (("--set", "files.read=file -> /usr/new"), "cannot mount on /usr/new"),
        (("--write", "out", "--set", "files.read=file -> ${cwd}/out/new"), "cannot mount on"),
        (("--set", "files.workspace=file"), "not a directory"),
        (("--set", "files.hide=${cwd}"), "hide covers all of"),
        (("--set", "sandbox.cwd=/nowhere"), "cannot start in /nowhere"),
        (("--set", "network.ca=file"), "no PEM certificate"),
    ],
)
def test_a_mount_that_cannot_be_had_ends_the_run(user, flags, message):
    user.write("file", "")
    (user.workspace / "out").mkdir()
    r = user.run(*flags, sh="echo started", status=125)
    assert message in r.stderr
    assert r.stdout == ""
    assert os.listdir(user.workspace / "out") == []


@pytest.mark.root
def test_a_directory_as_the_root(user):
    image = user.tmp / "image"
    user.write(image / "etc/passwd", "daemon:x:1:1::/:/bin/false\n")
    user.write(image / "tmp/stale", "")
    user.write(image / "srv/file", "image\n")
    (image / "etc/resolv.conf").symlink_to("/run/resolver/resolv.conf")
    (image / "usr").mkdir()
    kernel.bind("/usr", image / "usr", read_only=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    before = sorted(os.listdir(image))
    r = user.run(
        *("--set", f"sandbox.root={image}", "--set", "sandbox.cwd=/srv"),
        sh="""
        cat file; id -u daemon; id -un > /dev/null && echo known; cut -c-10 /etc/resolv.conf
        ls -A /tmp; touch /new /srv/new /etc/new 2>&1 | grep -c Read-only
        """,
        status=0,
    )
    assert r.stdout == "image\n1\nknown\nnameserver\n3\n"
    assert sorted(os.listdir(image)) == before


def test_ca_joins_the_bundle_without_its_key(user, net, lab):
    server = net.https("good.test")
    key = "-----BEGIN PRIVATE KEY-----\nTUFERVVQ\n-----END PRIVATE KEY-----\n"
    ca = user.write(user.tmp / "ca.pem", key + lab.ca.file.read_text())
    script = "grep -rs TUFERVVQ /etc/ssl/certs; curl -s https://good.test"
    user.run("--allow", "good.test", sh=script, status=60)
    assert server.requests == []
    r = user.run("--allow", "good.test", "--set", f"network.ca={ca}", sh=script, status=0)
    assert r.stdout == "hello from good.test\n"


def test_a_missing_command_gets_the_flags_that_bring_it_in(user):
    prefix = user.home / "tools/it 1"
    user.write(prefix / "lib/text", "works\n")
    user.write(prefix / "bin/it", f"#!/bin/sh\ncat '{prefix}/lib/text'\n", mode=0o755)
    links = user.home / ".local/bin"
    links.mkdir(parents=True)
    (links / "it").symlink_to("../../tools/it 1/bin/it")
    env = {"PATH": f"{links}:{user.env['PATH']}"}
    flags = f"--read {links} --read '{prefix}'"
    assert flags in user.run("--", "it", env=env, status=127).stderr
    assert user.host(sh=f"agentrun {flags} -- it", env=env, status=0).stdout == "works\n"
    assert "--read" not in user.run("--", "nowhere-at-all", status=127).stderr


@pytest.mark.parametrize("mode", MODES)
def test_deep_and_closed_trees_are_counted_and_dropped(user, mode):
    cache = user.home / "cache"
    cache.mkdir()
    r = user.run(
        *("--cache", cache, "--set", f"files.mode={mode}"),
        py=f"""
        import os
        for top in os.getcwd(), "{cache}":
            os.chdir(top)
            for _ in range(100):
                os.mkdir("d" * 100)
                os.chdir("d" * 100)
                os.chmod("..", 0)
            os.close(os.open("file", os.O_CREAT, 0))
        """,
        status=0,
    )
    assert changes(r) == 1  # 1 added
    assert len([p for p in (r.run_dir / "files").iterdir() if p.is_dir()]) == 1
    assert method_at(r, cache) == mode
