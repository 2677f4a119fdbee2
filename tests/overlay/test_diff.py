"""agentrun diff, the counts at the end of a run, and --from."""

import pytest

from changes_helpers import GIT, agent, changed, facts, modes, shell, tree

BEFORE = r"""
mkdir -p gone/deep redo folder
for f in edit chmod same gone/a gone/deep/b redo/a redo/b folder/x file to-link 'sp ace'; do
    seq 20 > "$f"
done
printf 'a\0b' > binary; printf 'no end' > open; : > empty; ln -s edit link; ln -s edit to-file
"""
WORK = r"""
sed -i 's/^7$/seven/' edit 'sp ace'; chmod +x chmod; seq 20 > same
rm -r gone redo folder file to-link to-file empty link
mkdir redo file; seq 20 > redo/a; echo x > file/x; echo y > folder; echo z > to-file
ln -s /nowhere to-link; ln -s chmod link; printf '\0\377' >> binary; printf ' yet' >> open
: > new-empty; printf 'crlf\r\n' > "$(printf 'odd\n"\\\377')"; printf '\0' > new-binary
"""


@modes
@pytest.mark.root
def test_git_takes_the_patch_and_arrives_where_the_agent_did(user, mode):
    shell(user, BEFORE + "cp -a . ../expected; cp -a . ../patched")
    shell(user, "cd ../expected\n" + WORK)
    agent(user, WORK, mode=mode)
    for flags in ("", "--patch"):
        shell(user, f"agentrun diff {flags} > ../patch; cd ../patched; git apply ../patch")
        assert tree(user.dir / "patched") == tree(user.dir / "expected")
        shell(user, "cd ../patched; git apply -R ../patch")
        assert tree(user.dir / "patched") == tree(user.workspace)


@modes
def test_changes_go_by_content_and_are_counted(user, mode):
    shell(user, "mkdir a b d; echo 1 > a/x; echo 2 > b/x; touch same d/1 d/2")
    r = agent(
        user, "mv a c; mv b a; mv c b; touch same new; rm -r d; mkdir d; touch d/1", mode=mode
    )
    assert changed(user) == {"a/x": "modified", "b/x": "modified", "d/2": "deleted", "new": "added"}
    assert r.result["changes"] == {"added": 1, "modified": 2, "deleted": 1}
    assert f"1 added, 2 modified, 1 deleted: see agentrun diff {r.result['run']}" in r.stderr
    assert user.run("diff", "last", "./a/", "--stat", status=0).stdout == (
        "modified  a/x\n0 added, 1 modified, 0 deleted\n"
    )
    assert "changed nothing at 'same'" in user.run("diff", "last", "same", status=125).stderr


@modes
def test_the_patch_outlasts_apply_and_later_edits(user, mode):
    shell(user, "echo old > edit; echo old > gone; echo old > other")
    agent(user, "echo new > edit; rm gone", mode=mode)
    patch = user.run("diff", "-p", status=0).stdout
    user.run("apply", status=0)
    shell(user, "echo host > edit; echo host > other")
    assert user.run("diff", "-p", status=0).stdout == patch and "-old\n+new\n" in patch


def test_a_patch_that_lacks_a_file_says_so(user):
    user.write("gone", "old\n")
    agent(user, "rm gone")
    user.write("gone", "the host's\n")
    r = user.run("diff", "-p", status=125)
    assert r.stdout == "" and "the patch lacks gone" in r.stderr


def test_the_agents_text_cannot_drive_the_terminal_or_pose_as_a_patch(user):
    agent(user, r"""printf '\033[2Jx\n' > "$(printf '\033[1A\ndiff --git a')"; mkfifo fifo""")
    shown = user.run("diff", tty=True, status=0).stdout
    assert "\033" not in shown and "+\\x1b[2Jx" in shown and shown.count("\ndiff --git") == 1


@modes
def test_a_live_or_crashed_run_has_a_diff(user, mode):
    p = user.spawn("--set", f"files.mode={mode}", sh="echo x > new; echo ready; sleep 60")
    p.wait_for("ready")
    assert changed(user) == {"new": "added"}
    assert "still running" in user.run("apply", status=125).stderr
    assert "still running" in user.run("--from", "last", sh="true", status=125).stderr
    p.signal(9)
    p.wait()
    user.run("apply", status=0)
    assert (user.workspace / "new").read_text() == "x\n"


def test_a_run_without_a_workspace_has_no_diff(user):
    r = agent(user, "true", "--set", "files.workspace=none")
    assert "changes" not in r.result
    assert "had no workspace" in user.run("diff", status=125).stderr


def test_the_stored_list_keeps_its_format(user, lab):
    r = agent(user, "mkdir d; echo x > d/new")
    stored = r.run_dir / "files/changes"
    assert stored.read_bytes() == (lab.source / "tests/fixtures/changes-v1").read_bytes()
    stored.write_bytes(b"agentrun changes 1\n9 0 0\0")
    assert "damaged" in user.run("diff", status=125).stderr


@modes
@pytest.mark.root
def test_from_continues_and_the_new_run_stands_alone(user, mode):
    shell(user, BEFORE + "cp -a . ../expected")
    shell(user, "cd ../expected\n" + WORK + "echo more >> edit; rm new-empty")
    first = agent(user, WORK, mode=mode).result["run"]
    r = agent(user, "echo more >> edit; rm new-empty", "--from", "last", mode=mode)
    assert r.result["from"] == first
    user.run("rm", first, status=0)
    user.run("apply", status=0)
    assert tree(user.workspace) == tree(user.dir / "expected")


def test_from_forgets_no_conflict_and_never_writes_to_the_host(user):
    shell(user, "echo old > edit; mkdir out")
    agent(user, "echo agent > edit; echo x > out/x")
    user.write("edit", "host\n")
    assert agent(user, "cat edit; ls out", "--from", "last", "--write", "out").stdout == "agent\n"
    assert [c["path"] for c in facts(user, "apply", status=125)["conflict"]] == ["edit"]
    assert agent(user, "ls", "--from", "last", "--set", "files.hide=edit").stdout == "out\n"
    r = user.run("--from", "last", "--set", "files.workspace=out", sh="true", status=125)
    assert f"files.workspace={user.workspace}" in r.stderr


def test_a_patch_leaves_gits_own_files_out(user):
    shell(user, f"echo 1 > a; {GIT} init -q; git add a; {GIT} commit -qm one")
    agent(user, f"echo 2 > a; {GIT} commit -qam two")
    out = user.run("diff", status=0).stdout
    assert out.count("diff --git") == 1 and "of git's own files" in out
