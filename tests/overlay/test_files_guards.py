"""What no policy, workspace or host layout may bring within the agent's reach."""

import os
import re
import socket
import subprocess

import pytest

from lab import kernel
from lab.files import changes, manifest, method_at, snapshot

RESERVED_UID = 65530

USE_ENDPOINTS = """
    import os, socket, sys
    try:
        socket.socket(socket.AF_UNIX).connect("{0}/socket")
        print("connected")
    except OSError:
        pass
    try:
        os.write(os.open("{0}/fifo", os.O_WRONLY | os.O_NONBLOCK), b"x")
        print("written")
    except OSError:
        pass
    print(open("{0}/file").read())
"""


def mount_tmpfs(path):
    path.mkdir(parents=True, exist_ok=True)
    kernel.mount("test", path, "tmpfs")
    return path


def mount_overlay(path, scratch):
    """What a container's root is: it can hold no overlay's layers, and takes no idmap."""
    mount_tmpfs(scratch)
    for name in ("lower", "upper", "work"):
        (scratch / name).mkdir()
    layers = f"lowerdir={scratch}/lower,upperdir={scratch}/upper,workdir={scratch}/work"
    kernel.mount("test", path, "overlay", options=layers + ",userxattr")


@pytest.mark.root
@pytest.mark.parametrize("how", ["read", "cache", "split", "write"])
def test_host_sockets_and_fifos_are_dead_unless_writable(user, how):
    folder = user.write(user.tmp / "shared/file", "there").parent
    if how == "split":
        mount_tmpfs(folder / "mounted")
    os.mkfifo(folder / "fifo")
    with (
        socket.socket(socket.AF_UNIX) as server,
        open(os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK), "rb", 0) as fifo,
    ):
        server.bind(str(folder / "socket"))
        server.listen()
        server.setblocking(False)
        flag = "--read" if how == "split" else f"--{how}"
        r = user.run(flag, folder, py=USE_ENDPOINTS.format(folder), status=0)
        if how == "write":
            assert (r.stdout, fifo.read(1)) == ("connected\nwritten\nthere\n", b"x")
            server.accept()[0].close()
        else:
            assert (r.stdout, fifo.read(1)) == ("there\n", None)
            with pytest.raises(BlockingIOError):
                server.accept()
    if how == "read":
        assert "--write" in user.run("--read", folder / "socket", sh="true", status=125).stderr


@pytest.mark.parametrize(
    ("flag", "target", "status"),
    [
        ("--read", "../tmp", 125),
        ("--cache", "../tmp", 125),
        ("--write", "../tmp", 125),
        ("--write", ".git", 125),
        ("--read", ".git", 0),
    ],
)
def test_a_symlink_left_in_the_workspace_chooses_no_mount(user, flag, target, status):
    user.write(".git/config", "")
    (user.workspace / "out").symlink_to(target)
    r = user.run(flag, "out", sh="true", status=status)
    assert ("is a symlink that an agent could have made" in r.stderr) == (status == 125)


def test_the_users_own_symlinks_are_followed(user):
    user.write(user.tmp / "real/file", "found")
    (user.home / "link").symlink_to(user.tmp / "real")
    assert user.run("--read", user.home / "link", sh="cat ~/link/file").stdout == "found"


def test_a_mount_point_behind_a_symlink_is_not_made_on_the_host(user):
    user.write(user.home / "data/file", "")
    (user.workspace / "out").symlink_to(user.tmp)
    user.run("--set", "files.read=~/data -> ${cwd}/out/new", sh="true", status=125)
    assert os.listdir(user.tmp) == []


@pytest.mark.root
@pytest.mark.parametrize("how", ["read", "cache", "workspace", "copy", "split", "alias"])
def test_the_state_directory_is_never_visible(user, how):
    top = user.tmp / "top"
    state = top / "deep/state"
    user.write(top / "deep/control", "")
    user.write(state / "key", "secret")
    state.chmod(0o700)
    if how == "split":
        mount_tmpfs(top / "deep/mounted")
    if how == "alias":
        user.host("true")  # hands the files over, which a mount would prevent
        (user.tmp / "alias").mkdir()
        kernel.bind(top, user.tmp / "alias")
        top = user.tmp / "alias"
    key = {"copy": "cache", "split": "read", "alias": "read"}.get(how, how)
    mode = "copy" if how == "copy" else "overlay"
    r = user.run(
        *("--set", f"files.{key}={top} -> /top", "--set", f"files.mode={mode}"),
        sh="ls -A /top/deep | grep -v mounted; cat /top/deep/state/key",
        env={"AGENTRUN_HOME": state},
        status=1,
    )
    assert r.stdout == "control\n"


def test_the_state_directory_is_masked_in_the_system_folders(user):
    state = "/usr/src/state"
    if not os.path.isdir("/usr/src"):
        pytest.skip("needs /usr/src to mount over")
    kernel.mount("test", "/usr/src", "tmpfs")
    try:
        os.mkdir(state, 0o700)
        os.chown(state, user.uid, user.gid)
        r = user.run(sh=f"ls -A /usr/src {state}", env={"AGENTRUN_HOME": state}, status=0)
        assert r.stdout.split() == ["/usr/src:", "state", f"{state}:"]
        assert "runs" in os.listdir(state)
    finally:
        kernel.unmount("/usr/src")


def test_the_state_directory_and_the_policy_cannot_be_mounted_or_replaced(user):
    def refusal(*flags, **options):
        return user.run(*flags, sh="true", status=125, **options).stderr

    assert "never visible" in refusal("--read", user.state)
    assert "never visible" in refusal("--cache", user.state / "runs")
    assert "could replace the state directory" in refusal("--write", user.dir)
    policy = user.policy("[policy]\nname = x\n")
    assert "could replace the policy" in refusal("-p", policy, "--write", policy.parent)
    user.run("-p", policy, "--write", user.tmp, "--read", policy.parent, sh="true", status=0)


def test_home_and_slash_are_a_workspace_only_when_named(user):
    user.write(user.home / "notes", "mine\n")
    env = {"AGENTRUN_HOME": user.home / ".state"}
    for cwd in (user.home, user.dir, "/"):
        r = user.run(sh="true", cwd=cwd, env=env, status=125)
        assert f"--set files.workspace={cwd} " in r.stderr
    r = user.run(
        *("--set", f"files.workspace={user.home}"), sh="ls -A; rm notes", cwd=user.home, env=env
    )
    assert (r.returncode, r.stdout) == (0, "notes\n")
    assert (user.home / "notes").exists()


@pytest.mark.root
def test_trees_are_split_around_the_mounts_beneath_them(user):
    if user.is_root and [*map(int, re.findall(r"\d+", os.uname().release))] < [6, 3]:
        pytest.skip("tmpfs cannot be idmapped before Linux 6.3")
    for top in (user.workspace, user.tmp):
        user.write(top / "file", "1")
        user.write(top / "plain/file", "2")
        user.write(top / "hidden", "secret")
        (top / "link").symlink_to("file")
        mounted = mount_tmpfs(top / "deep/mount point")
        for path in (mounted, user.write(mounted / "file", "3")):
            os.chown(path, user.uid, user.gid)
        kernel.bind(user.write(user.home / f"{top.name}-bound", "4"), user.write(top / "bound", ""))
    before = snapshot(user.workspace)
    r = user.run(
        *("--read", user.tmp, "--set", f"files.hide=hidden, {user.tmp}/hidden"),
        *("--set", "files.mode=overlay"),
        sh=f"""
        for top in . {user.tmp}; do
            cd $top
            cat link plain/file deep/*/file bound hidden
            for f in file plain/file deep/*/file bound new; do (echo > "$f") && printf w; done
            echo
        done 2> /dev/null
        """,
        status=0,
    )
    assert r.stdout == "1234wwwww\n1234\n"
    assert snapshot(user.workspace) == before
    assert changes(r) == 5  # 1 added, 4 modified
    assert sorted(x["method"] for x in manifest(r)["workspace"]) == 2 * ["overlay"] + 2 * ["split"]


def test_a_proc_beneath_a_named_folder_stays_empty(user):
    user.write(user.tmp / "chroot/file", "")
    (user.tmp / "chroot/proc").mkdir()
    kernel.mount("proc", user.tmp / "chroot/proc", "proc")
    for flag in ("--read", "--cache", "--write"):
        r = user.run(flag, user.tmp, sh=f"ls {user.tmp}/chroot/file; ls {user.tmp}/chroot/proc")
        assert r.stdout == f"{user.tmp}/chroot/file\n"


def test_what_the_host_mounts_later_stays_outside(user):
    shared = mount_tmpfs(user.tmp / "shared")
    kernel.mount(None, shared, flags=1 << 20)  # MS_SHARED
    (shared / "later").mkdir()
    r = user.spawn(
        "--write", shared, sh=f"echo ready; read x; ls {shared}/later", stdin=subprocess.PIPE
    )
    r.wait_for("ready")
    (mount_tmpfs(shared / "later") / "file").touch()
    r.send(b"\n")
    assert r.wait(status=0).stdout == "ready\n"


@pytest.mark.root
def test_in_a_container_auto_falls_back_to_a_copy(user):
    mount_overlay(user.state, user.dir / "layers")
    os.chown(user.state, user.uid, user.gid)
    user.state.chmod(0o700)
    user.write("folder/file", "old\n")
    r = user.run(py="import os; os.rename('folder', 'moved')", status=0)
    assert method_at(r, user.workspace) == "copy"
    assert changes(r) == 2  # 1 added, 1 deleted
    assert os.listdir(user.workspace) == ["folder"]
    assert "files.mode=copy" in user.run("--set", "files.mode=overlay", sh=":", status=125).stderr


def test_started_by_root_the_agent_owns_only_what_was_named(root):
    root.write("mine", "mine\n", mode=0o600)
    os.chown(root.write("theirs", "theirs\n", mode=0o600), 1234, 1234)
    kernel.mount("test", "/usr/src", "tmpfs")
    try:
        root.write("/usr/src/roots", "root's\n", mode=0o600)
        root.write("/usr/src/public", "public\n", mode=0o644)
        for mode in ("overlay", "copy"):
            r = root.run(
                *("--set", f"files.mode={mode}"),
                sh="cat mine theirs /usr/src/*; touch new",
                status=0,
            )
            assert r.stdout == "mine\npublic\n"
            (new,) = r.run_dir.glob("files/*/new")
            assert new.stat().st_uid == RESERVED_UID
    finally:
        kernel.unmount("/usr/src")


@pytest.mark.parametrize("lacking", ["idmap", "CAP_SYS_ADMIN"])
def test_started_by_root_without_idmaps_it_copies_and_refuses_write(root, lacking):
    prefix = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
    if lacking == "idmap":
        prefix = []
        kernel.mount("test", root.workspace, "ramfs")
    root.write("mine", "mine\n", mode=0o600)
    root.write("public/file", "public\n")
    (root.workspace / "out").mkdir()
    r = root.host(
        *(*prefix, "agentrun", "--set", "files.read=public -> /public", "--"),
        sh="cat mine /public/file; rm mine",
        status=0,
    )
    assert r.stdout == "mine\npublic\n"
    assert (method_at(r, root.workspace), method_at(r, "/public")) == ("copy", "overlay")
    assert (root.workspace / "mine").exists()
    r = root.host(*prefix, "agentrun", "--write", "out", "--", "true", status=125)
    assert "needs an idmapped mount" in r.stderr


def test_a_sandbox_runs_inside_another(user, lab):
    user.write("file", "outer\n")
    profile = user.write(user.tmp / "launcher.profile", "include nested\nallow socket\n")
    r = user.run(
        *("--read", lab.prefix, "--set", f"sandbox.seccomp={profile}"),
        sh=f"{lab.agentrun} -q -- sh -c 'cat file; echo inner > file; cat file'; cat file",
        status=0,
    )
    assert r.stdout == "outer\ninner\nouter\n", r.stderr


def test_create_makes_no_folder_behind_an_agents_link(user):
    user.host("sh", "-ec", "mkdir ../elsewhere; ln -s ../elsewhere out", status=0)
    user.run("--set", "files.write=create:out/sub", "--", "true", status=125)
    assert not (user.dir / "elsewhere/sub").exists()
    user.run("--set", "files.write=create:new/sub", "--", "touch", "new/sub/f", status=0)
    assert (user.workspace / "new/sub/f").exists()
