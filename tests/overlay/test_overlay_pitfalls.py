"""What goes wrong on a bare rootless overlay: each works, or leads to the mode where it does."""

import os
import subprocess

import pytest

from changes_helpers import GIT, agent, changed, facts, modes, paths, shell
from lab import kernel

OTHER_GROUP = 4242


def with_other_group(user, path, script, status):
    os.chown(path, user.uid, OTHER_GROUP)
    return user.host(sh=script, extra_groups=[OTHER_GROUP], status=status)


def test_a_file_of_another_group_leads_to_copy_mode(user, other_user):
    path = user.write("sub/f", "old\n")
    work = "-- sh -c 'echo new > sub/f'"
    failed = with_other_group(user, path, f"agentrun {work}", status=2)
    assert f"{path} has another group" in failed.stderr and "files.mode=copy" in failed.stderr
    with_other_group(user, path, f"agentrun --set files.mode=copy {work}; agentrun apply", status=0)
    assert (path.read_text(), path.stat().st_gid) == ("new\n", OTHER_GROUP)


def test_a_project_of_another_group_works_by_default(user, other_user):
    user.write("f", "old\n")
    script = f"chgrp {OTHER_GROUP} f; agentrun -- sh -c 'echo new > f' && agentrun diff"
    assert "-old\n+new\n" in with_other_group(user, user.workspace, script, status=0).stdout


@modes
def test_a_mount_beneath_the_workspace(user, mode):
    shell(user, "mkdir -p a/mounted beside; echo old | tee top a/f beside/f")
    kernel.mount("tmpfs", user.workspace / "a/mounted", "tmpfs")
    shell(user, "echo old > a/mounted/f")
    files = ["a/f", "a/mounted/f", "beside/f", "top"]
    agent(user, f"echo new | tee {' '.join(files)}", mode=mode)
    agent(user, "true", "--from", "last", "--name", "second", mode=mode)
    assert changed(user) == dict.fromkeys(files, "modified")
    user.run("snapshot", "commit", "last", ".", "all", status=0)
    r = agent(user, f"cat {' '.join(files)}", "--set", "files.workspace=snapshot:all")
    user.run("apply", "second", status=0)
    assert shell(user, f"cat {' '.join(files)}") == r.stdout == "new\n" * 4


@pytest.mark.parametrize("setting", ["mode=overlay", "mode=copy", "workspace=snapshot:base"])
def test_host_edits_during_a_run(user, setting):
    shell(user, "echo old > f; agentrun snapshot create base .")
    script = "echo ready; read x; cat f; echo agent >> f"
    p = user.spawn("--set", f"files.{setting}", sh=script, stdin=subprocess.PIPE)
    p.wait_for("ready")
    user.write("f", "host\n")
    p.send(b"\n")
    p.wait(status=0)
    (base,) = [m["base"] for m in p.events("start")[0]["mounts"] if m["access"] == "workspace"]
    assert (base == "live directory") == ("snapshot" not in setting)
    if setting == "mode=overlay":
        assert "files.mode=copy or a snapshot" in p.stderr
    else:
        assert p.stdout == "ready\nold\n"
    assert paths(facts(user, "apply", "--to", ".", status=125)["conflict"]) == ["f"]


@modes
@pytest.mark.root
def test_a_linked_worktree_can_commit(user, mode):
    shell(user, f"{GIT} init -q ../main; cd ../main; {GIT} commit -q --allow-empty -m one")
    shell(user, f"cd ../main; touch private; git worktree add -q -b topic {user.workspace}")
    script = f"echo x > f; git add f; {GIT} commit -qm two; git config core.pager evil; ls ../main"
    assert agent(user, script, mode=mode).stdout == ""
    assert shell(user, "git log --format=%s") == "one\n"
    agent(user, f"{GIT} commit -q --allow-empty -m three", "--from", "last", mode=mode)
    assert paths(facts(user, "apply")["held"]) == [".git/config"]
    assert shell(user, "git log --format=%s; git status -s") == "three\ntwo\none\n"


def test_a_git_file_cannot_ask_for_another_repository(user):
    shell(user, f"{GIT} init -q ../main; cd ../main; {GIT} commit -q --allow-empty -m one")
    shell(user, "git -C ../main worktree add -q ../theirs; cp ../theirs/.git .")
    agent(user, "test ! -e ../main")


def test_the_end_of_a_run_syncs_nothing_and_leaves_no_work_folder(user):
    r = agent(user, 'touch new; grep " $PWD " /proc/self/mounts', mode="overlay")
    assert "volatile" in r.stdout
    shell(user, f"rm -r {r.run_dir}")


@pytest.mark.parametrize("named", ["absolute", "relative"])
def test_a_copy_ends_when_the_states_upper_layer_is_in_the_workspace(user, named):
    shell(user, "mkdir upper work ../lower ../merged; echo x > f")
    top = user.workspace if named == "absolute" else os.path.relpath(user.workspace)
    options = f"lowerdir={user.dir}/lower,upperdir={top}/upper,workdir={top}/work"
    kernel.mount("overlay", user.dir / "merged", "overlay", options=options + ",userxattr")
    env = {"AGENTRUN_HOME": str(user.dir / "merged/state")}
    r = agent(user, "cat f; find upper", mode="copy", env=env, timeout=10)
    assert r.stdout.count("/files/0") == 0 and r.stdout.startswith("x\n")
    assert named == "relative" or r.stdout == "x\nupper\n"
