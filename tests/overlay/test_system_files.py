"""The usual paths and accounts, the shared /etc, and advice on what was left outside."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import kernel, wait_until

PASSWD = """\
root:x:0:0:root:/root:/bin/bash
daemon:x:1:1:Some Name:/usr/sbin:/usr/sbin/nologin
early:x:501:501::/home/early:/bin/bash
service:x:998:998::/:/usr/sbin/nologin
person:x:1000:1000::/home/person:/bin/bash
"""
GROUP = "root:x:0:\ndaemon:x:1:\nsudo:x:27:person\nearly:x:501:\nperson:x:1000:\n"


@contextlib.contextmanager
def replaced(path):
    """An empty folder in place of one of the lab's."""
    kernel.mount("test", path, "tmpfs", options="mode=755")
    try:
        yield Path(path)
    finally:
        kernel.unmount(path)


def put(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


@pytest.fixture
def etc(user):
    with replaced("/etc") as folder, replaced("/var/lib"):
        put(folder / "passwd", PASSWD)
        put(folder / "group", GROUP)
        put(folder / "perl/settings", "one\n")
        yield folder


def trees(user):
    return [path for path in (user.state / "etc").iterdir() if path.is_dir()]


def settle(user):
    """Runs until a tree is kept for the next run, which takes a moment after a change."""
    wait_until(lambda: user.run("--", "true") and any(map(Path.is_file, user.state.glob("etc/*"))))


@pytest.mark.root
def test_the_usual_paths(user, setup):
    script = "test /var/run -ef /run; test -d /var/log; touch /dev/null; cat /etc/machine-id"
    first, second = (user.run(sh=f"set -e; {script}", status=0).stdout for _ in "12")
    assert re.fullmatch(r"[0-9a-f]{32}\n", first) and first != second
    if setup != "gvisor":  # whose /dev/null is not the host's
        assert "not permitted" in user.run(sh="chmod 666 /dev/null", status=1).stderr
    if shutil.which("dpkg"):
        script = "grep -x /bin/sh /etc/shells; dpkg -S /usr/bin/sort; cat /etc/host.conf"
        assert user.run(sh=script, status=0).stdout == user.host(sh=script).stdout


def test_system_accounts_come_in_and_people_do_not(user, etc):
    users, groups = user.run(sh="cat /etc/passwd; echo; cat /etc/group").stdout.split("\n\n")
    assert re.findall(r"(?m)^\w+", users) == [user.name, "root", "nobody", "daemon", "service"]
    assert "Some Name" not in users
    assert groups.splitlines()[3:] == ["daemon:x:1:", "sudo:x:27:"]


@pytest.mark.root
def test_only_what_a_package_shipped_and_anyone_may_read_comes_in(user, etc):
    key = (
        "-----BEGIN PRIVATE KEY-----\n"
        + "bWFkZSB1cCwg9Zm9y4IGEgdGVzdA7" * 2
        + "\n-----END PRIVATE KEY-----\n"
    )
    names = "tool/plain tool/edited tool/closed vault/open tool/pem npmrc".split()
    lines = ""
    for name in names:
        text = key if name == "tool/pem" else "shipped\n"
        put(etc / name, text)
        lines += f" /etc/{name} {hashlib.md5(text.encode()).hexdigest()}\n"
    put(Path("/var/lib/dpkg/status"), f"Package: tool\nConffiles:\n{lines}Description: x\n")
    put(etc / "tool/edited", "password\n")
    put(etc / "tool/local", "password\n")
    put(etc / "perl/closed", "password\n", mode=0o600)
    (etc / "tool/closed").chmod(0o640)
    (etc / "vault").chmod(0o750)
    r = user.run(sh="cd /etc; find tool vault npmrc perl -type f")
    assert r.stdout == "tool/plain\nperl/settings\n"
    assert "add --read /etc/tool/edited" in user.run("--", "cat", "/etc/tool/edited").stderr
    r = user.run("--read", "/etc/tool/edited", sh="cat /etc/tool/*", status=0)
    assert r.stdout == "password\nshipped\n"
    assert user.run("--set", "files.hide=/etc/tool/plain", sh="cat /etc/tool/plain").stdout == ""


def test_each_run_sees_the_host_as_it_is_and_keeps_what_it_saw(user, etc):
    show = "cat /etc/perl/* /etc/python9/*"
    settle(user)
    [tree] = trees(user)
    early = user.spawn(sh=f"echo ready; read x; {show}", stdin=subprocess.PIPE)
    early.wait_for("ready")
    assert trees(user) == [tree]
    for path, text, expected in [
        ("perl/settings", "two\n", "two\n"),
        ("perl/the-next", "three\n", "two\nthree\n"),
        ("python9/new", "four\n", "two\nthree\nfour\n"),
    ]:
        settle(user)
        put(etc / path, text)
        assert user.run(sh=show).stdout == expected
    assert len(trees(user)) == 2 and tree in trees(user)
    early.send(b"\n")
    assert early.wait().stdout == "ready\none\n"


def test_runs_that_start_at_once_share_one_tree(user):
    user.state.mkdir(mode=0o700, exist_ok=True)
    runs = [user.spawn(sh="find /etc/ | wc -l; grep -c ' /etc' /proc/mounts") for _ in range(6)]
    [output] = {run.wait(status=0).stdout for run in runs}
    assert int(output.split()[1]) <= 8
    assert len(trees(user)) == 1


@pytest.mark.root
def test_a_state_directory_with_little_room_gives_the_same_etc(user):
    script = "find /etc/ | sort; ! touch /etc/new"
    expected = user.run(sh=script, status=0).stdout
    kernel.mount("small", user.state, "tmpfs", options="size=4M,mode=700")
    os.chown(user.state, user.uid, user.gid)
    assert user.run(sh=script, status=0).stdout == expected
    assert trees(user) == []


FEDORA = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
SUSE = "/var/lib/ca-certificates/ca-bundle.pem"


@pytest.mark.parametrize(
    "bundle, link, anchors",
    [
        (FEDORA, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/source/anchors"),
        (FEDORA, None, "/etc/pki/ca-trust/source/anchors"),
        (SUSE, "/etc/ssl/ca-bundle.pem", "/etc/pki/trust/anchors"),
    ],
)
def test_the_ca_is_trusted_on_other_layouts(user, net, lab, etc, bundle, link, anchors):
    net.https("good.test")
    put(Path(bundle), "# the system's\n")
    Path(anchors).mkdir(parents=True)
    if link:
        Path(link).parent.mkdir(parents=True)
        Path(link).symlink_to(bundle)
    script = f"""set -e; head -1 {bundle}; for file in {link or bundle} {anchors}/*; do
        env -i curl -sS --cacert $file https://good.test; done"""
    flags = ["--set", f"network.map=good.test:443 -> {net.host('good.test')}:443"]
    r = user.run(*flags, "--set", f"network.ca={lab.ca.file}", sh=script, status=0)
    assert r.stdout == "# the system's\n" + "hello from good.test\n" * 2


def test_a_home_behind_a_symlink_has_both_names(user):
    user.write(user.home / "project/file", "work\n")
    user.write(user.home / "tools/real", "tool\n")
    user.write(user.home / "tools/private", "password\n")
    (user.home / "tools/link").symlink_to(user.home / "tools/real")
    link = user.tmp / "me"
    link.symlink_to(user.home)
    r = user.run(
        *("--read", "~/tools", "--read", f"{user.home}/tools -> ~/again"),
        *("--set", "files.hide=~/again/private"),
        sh="echo $HOME; cat ~/project/file ~/tools/link; ls ~/again; touch ~/project/new",
        cwd=user.home / "project",
        env={"HOME": str(link)},
        status=0,
    )
    assert r.stdout == f"{link}\nwork\ntool\nlink\nreal\n"
    assert "1 added" in r.stderr


def test_the_callers_terminal_is_known_inside(user, lab):
    source = user.write(user.tmp / "source", "lab-term|a test,\n\tcolors#77,\n")
    user.host(lab.need("tic"), "-o", user.home / ".terminfo", source, status=0)
    user.write(user.home / ".terminfo/l/lab-other", "not a description")
    script = "tput colors; echo $COLORTERM; find ~ -type f | wc -l"
    r = user.run(sh=script, env={"TERM": "lab-term", "COLORTERM": "truecolor"})
    assert r.stdout == "77\ntruecolor\n1\n"
    assert user.run(sh=script, env={"TERM": "lab-other"}).stdout == "\n0\n"


def test_a_link_out_of_the_workspace_gets_its_flag(user):
    user.write(user.home / "common/pad", "padded\n")
    (user.workspace / "modules").symlink_to(user.home / "common")
    flag = f"--read {user.home}/common"
    assert flag in user.run("--", "cat", "modules/pad", status=1).stderr
    r = user.run(*flag.split(), sh="cat modules/pad; false")
    assert r.stdout == "padded\n" and "--read" not in r.stderr
    r = user.run("--set", f"files.hide={user.home}/common", "--", "cat", "modules/pad")
    assert "--read" not in r.stderr


@pytest.mark.parametrize("manager", [".local/share/mise", ".some-manager"])
def test_a_version_managers_shim_works_with_the_flags_named(user, manager):
    top = user.home / manager
    user.write(top / "shims/tidy", f"#!/bin/sh\nexec {top}/installs/tidy\n", mode=0o755)
    user.write(top / "installs/tidy", "#!/bin/sh\necho tidied\n", mode=0o755)
    env = {"PATH": f"{top}/shims:{user.env['PATH']}"}
    assert f"add --read {top}\n" in user.run(sh="true && tidy", env=env, status=127).stderr
    flags = ("-p", "dev") if "mise" in manager else ("--read", top)
    assert user.run(*flags, "--", "tidy", env=env, status=0).stdout == "tidied\n"


def test_a_program_in_a_nix_store_needs_the_whole_store(user):
    with replaced("/opt") as top:
        folder = top / "store" / f"{'a' * 32}-tidy/bin"
        put(folder / "tidy", "#!/bin/sh\n", mode=0o755)
        r = user.run("--", "tidy", env={"PATH": f"{folder}:{user.env['PATH']}"}, status=127)
    assert "add --read /opt/store" in r.stderr and "aaaa" not in r.stderr


@pytest.mark.root
def test_the_package_database_shows_only_what_anyone_may_read(user, etc):
    dpkg = Path("/var/lib/dpkg")
    put(dpkg / "info/tool.list", "public\n")
    put(dpkg / "lock", "closed\n", mode=0o640)
    put(dpkg / "methods/ftp/vars", "closed\n")
    (dpkg / "methods").chmod(0o700)
    if not user.is_root and dpkg.stat().st_uid == user.uid:
        pytest.skip("without root, the lab's files are the user's own")
    script = f"grep -rhs . {dpkg}; touch {dpkg}/info/new"
    assert user.run(sh=script, status=1).stdout == "public\n"
    assert user.run("--set", f"files.hide={dpkg}/info", sh=script, status=1).stdout == ""
