"""agentrun cp."""

import os

import pytest

from sandboxes import Sandbox


@pytest.fixture
def box(user):
    box = Sandbox(user)
    yield box
    box.stop()


def describe(tree):
    return {
        str(path.relative_to(tree)): os.readlink(path)
        if path.is_symlink()
        else (path.stat().st_mode, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in tree.rglob("*")
    }


@pytest.mark.root
def test_a_tree_there_and_back(user, box, tmp_path):
    user.write(tmp_path / "tree/bin/run", "#!/bin/sh\necho ran\n", mode=0o755)
    user.write(tmp_path / "tree/odd \n name", b"")
    user.write(tmp_path / "tree/large", os.urandom(1 << 20) * 50)
    (tmp_path / "tree/link").symlink_to("/nowhere")
    user.run("cp", tmp_path / "tree", f"{box.id}:/tmp/new/parents", status=0)
    assert box.exec("/tmp/new/parents/bin/run").stdout == "ran\n"
    user.run("cp", f"{box.id}:/tmp/new/parents", tmp_path / "back", status=0)
    assert describe(tmp_path / "back") == describe(tmp_path / "tree")


def test_where_a_copy_goes(user, box, tmp_path):
    user.write(tmp_path / "dir/a:b", "one")
    user.run("cp", "./dir", f"{box.id}:/tmp", cwd=tmp_path, status=0)
    user.run("cp", "./dir/.", f"{box.id}:", cwd=tmp_path, status=0)
    user.run("cp", "-", f"{box.id}:made/file", input="two", status=0)
    assert box.exec("cat", "/tmp/dir/a:b", "a:b", "made/file").stdout == "oneonetwo"
    assert user.run("cp", f"{box.id}:made/file", "-", status=0).stdout == "two"
    assert list(user.workspace.iterdir()) == []


@pytest.mark.root
def test_it_has_the_rights_and_the_root_of_the_agent(user, box, tmp_path):
    outside = user.write(user.home / "outside", "host only")
    large = user.write(tmp_path / "large", b"x" * (1 << 20))
    box.exec(sh=f"echo x >closed; chmod 0 closed; ln -s {outside} link", status=0)
    for source, destination, cause in [
        (f"{box.id}:closed", tmp_path / "got", "Permission denied"),
        (large, f"{box.id}:closed", "Permission denied"),
        (large, f"{box.id}:/usr/new", "Read-only"),
        (f"{box.id}:link", tmp_path / "got", "No such file"),
        (f"{box.id}:/proc/1/root{outside}", tmp_path / "got", "Permission denied"),
        (f"{box.id}:/tmp", "-", "Is a directory"),
        (f"{box.id}:/dev/zero", "-", "not a regular file"),
        (tmp_path / "missing", f"{box.id}:new", "No such file"),
    ]:
        assert cause in user.run("cp", source, destination, status=1).stderr
    user.run("cp", large, f"{box.id}:link", status=0)
    assert outside.read_text() == "host only"
    assert not (tmp_path / "got").exists()


def test_nothing_comes_out_through_a_link_or_setuid(user, box, tmp_path):
    victim = user.write(tmp_path / "victim/file", "untouched")
    box.exec(sh=f"mkdir out; ln -s {victim.parent} out/d; ln -s {victim} out/f", status=0)
    user.run("cp", f"{box.id}:out/.", tmp_path / "got", status=0)
    box.exec(sh="cd out; rm d f; mkdir d; echo new | tee d/file f; chmod 4755 f", status=0)
    user.run("cp", f"{box.id}:out/.", tmp_path / "got", status=0)
    assert victim.read_text() == "untouched"
    assert (tmp_path / "got/d/file").read_text() == "new\n"
    assert (tmp_path / "got/f").stat().st_mode & 0o7000 == 0


def test_a_link_from_one_copy_does_not_steer_the_next(user, box, tmp_path):
    mine = user.write(tmp_path / "mine", "mine")
    box.exec("sh", "-c", f"mkdir /tmp/out; ln -s {mine} /tmp/out/log; echo theirs > /tmp/log")
    user.run("cp", f"{box.id}:/tmp/out", tmp_path / "out", status=0)
    r = user.run("cp", f"{box.id}:/tmp/log", tmp_path / "out/log", status=1)
    assert "is a symlink" in r.stderr and mine.read_text() == "mine"


def test_only_the_users_own_links_lead_to_a_destination(user, box, tmp_path):
    mine = user.write(tmp_path / "mine/kept", "").parent
    (tmp_path / "own").symlink_to(mine)
    box.exec("sh", "-c", f"mkdir /tmp/out; ln -s {mine} /tmp/out/logs; echo theirs > /tmp/log")
    user.run("cp", f"{box.id}:/tmp/out", tmp_path / "out", status=0)
    for rest in ("", "log", "new/log"):
        r = user.run("cp", f"{box.id}:/tmp/log", f"{tmp_path}/out/logs/{rest}", status=1)
        assert "out/logs is a symlink" in r.stderr
    assert [path.name for path in mine.iterdir()] == ["kept"]
    user.run("cp", f"{box.id}:/tmp/log", tmp_path / "own/log", status=0)
    assert (mine / "log").read_text() == "theirs\n"


def test_holes_take_no_room_on_the_host(user, box, tmp_path):
    box.exec("sh", "-c", "truncate -s 4M /tmp/f; echo x >> /tmp/f; truncate -s 8M /tmp/f")
    user.run("cp", f"{box.id}:/tmp/f", tmp_path / "f", status=0)
    assert (tmp_path / "f").read_bytes() == (bytes(4 << 20) + b"x\n").ljust(8 << 20, b"\0")
    assert (tmp_path / "f").stat().st_blocks * 512 < 1 << 20
