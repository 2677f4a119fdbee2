"""Hard links to the files of an overlay's lower layer."""

import pytest

OVERLAY = ["--set", "files.mode=overlay"]


@pytest.mark.root
@pytest.mark.parametrize(
    "script",
    [
        "ln a b; cp a b; cp b a; test a -ef b; cat a b; stat -c %h a b",
        "echo more >> a; ln a sub/b; ln a c; cp a sub/b; cp c a; cat a; stat -c %h a",
        "exec 3>> a; ln a b; echo late >&3; cat a b; ls -A",
        "ln -L link b; ln -P link c; test a -ef b && stat -c '%h %F' a c",
        "cp -al sub twin; test sub/f -ef twin/f && ls -A twin; stat -c %Y sub",
        "cp -al sub twin; sleep 0.02; tar -cf /dev/null twin; echo $?",
        "ln a sub/f; ln missing b; ln sub b; ln a /dev/shm/no/b; ls -A . sub; cat a sub/f",
        "for n in 1 2 3 4 5 6; do ln a b$n & done; wait; stat -c %h a b?; test a -ef b6; echo $?",
    ],
)
def test_links_behave_as_on_the_host(user, script):
    user.write("a", "precious\n")
    user.write("sub/f", "other\n")
    (user.workspace / "link").symlink_to("a")
    user.host("touch", "-d", "2001-01-01", "sub", status=0)
    inside = user.run(*OVERLAY, sh=f"exec 2>&1; {script}")
    assert inside.stdout == user.host(sh=f"exec 2>&1; {script}").stdout != ""


def test_links_are_safe_where_folders_cannot_be_renamed(user):
    user.write("sub/a", "precious\n")
    flags = [*OVERLAY, "--set", "files.rename_folders=no"]
    assert user.run(*flags, sh="ln sub/a b; cp sub/a b; cat b", status=0).stdout == "precious\n"


def test_without_a_listener_apply_holds_back_a_file_that_its_own_link_emptied(user):
    a, plain = user.write("a", "precious\n"), user.write("plain", "text\n")
    flags = [*OVERLAY, "--set", "sandbox.seccomp=nested"]
    user.run(*flags, sh="ln a b; cp a b; : > a; : > plain", status=0)
    r = user.run("apply")
    assert "its own hard link" in r.stdout + r.stderr
    assert (a.read_text(), plain.read_text()) == ("precious\n", "")
    user.run("apply", "last", "--trust", "a", status=0)
    assert a.read_text() == ""


def clone_twice(user, flags):
    user.write("first/note", "kept\n")
    commit = "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm one"
    user.host(sh=commit, cwd="first", status=0)
    user.host(sh="git gc -q; git hash-object -w .git/HEAD", cwd="first", status=0)
    check = "git -C $to fsck --no-dangling && git -C first fsck --no-dangling && cat $to/note"
    script = f"for to in b c; do git clone {flags} first $to && {check}; done"
    r = user.run(*OVERLAY, sh=script, status=0)
    assert r.stdout == "kept\nkept\n"
    assert " 0 modified, 0 deleted" in r.stderr


def test_git_clones_a_repository_of_the_workspace(user):
    clone_twice(user, "-q")


@pytest.mark.parametrize("flags", ["-q --local", "-lq"])
def test_git_clones_with_the_local_flag(user, flags):
    clone_twice(user, flags)


def test_a_linked_file_is_no_change(user):
    user.write("a", "text\n")
    user.run(*OVERLAY, sh="ln a b", status=0)
    assert "a/a" not in user.run("diff", status=0).stdout
    user.run("apply", status=0)
    assert {p.name: p.read_text() for p in user.workspace.iterdir()} == dict.fromkeys(
        "ab", "text\n"
    )
