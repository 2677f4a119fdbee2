"""files.live: what reaches the host, and what is guarded."""

import json
import os
import signal
from pathlib import Path

import pytest

from changes_helpers import facts, shell, tree
from lab import kernel, wait_until
from live_helpers import LIVE, Session, live, notes, repository

GUARDED = """mkdir -p pkg/a/.vscode pkg/b tools; echo old | tee pkg/a/.vscode/tasks.json .envrc
    echo old >tools/check; ln -s ../../tools/check .git/hooks/pre-push; ln .envrc pkg/b/twin
    echo old >tools/rc; ln -s tools/rc .bashrc; echo x >pkg/a/x"""


@pytest.mark.root
def test_edits_go_both_ways_at_once(user):
    agent = Session(user)
    assert agent.succeeds("echo agent >a")
    assert (user.workspace / "a").read_text() == "agent\n"
    shell(user, "echo host >b")
    assert agent.succeeds("grep host b")
    assert "+agent\n" in user.run("diff", status=0).stdout
    assert "is still running" in user.run("undo", status=125).stderr
    done = agent.end()
    assert sorted(tree(user.workspace)) == ["a", "b"]
    assert done.result["changes"] == {"added": 2, "modified": 0, "deleted": 0, "live": True}
    assert "2 added, 0 modified, 0 deleted in your workspace itself" in done.stderr


@pytest.mark.parametrize(
    "flags, named",
    [
        (["--set", "files.workspace=none"], "a workspace that is none"),
        (["--set", "files.mode=copy"], "files.mode"),
        (["--set", "sandbox.seccomp=nested"], "nested"),
        (["--record"], "--record"),
        (["--rm"], "--rm"),
        (["--write", "sub"], "write "),
    ],
)
def test_what_it_cannot_be_combined_with_is_named(user, flags, named):
    user.write("sub/file", "")
    r = live(user, "touch ran", *flags, status=125)
    assert "files.live cannot be combined with" in r.stderr and named in r.stderr
    assert not (user.workspace / "ran").exists()


@pytest.mark.slow
def test_a_started_sandbox_is_guarded_and_is_neither_forked_nor_replayed_live(user):
    user.write(".envrc", "")
    user.run("start", *LIVE, "--name", "box", status=0)
    user.run("exec", "box", sh="! echo >.envrc && echo 1 >>a", status=0)
    assert "cannot be combined with fork" in user.run("fork", "box", status=125).stderr
    user.run("stop", "box", status=0)
    live(user, "echo 2 >>a")
    user.run("replay", "--live", "last")
    assert (user.workspace / "a").read_text() == "1\n2\n"


def test_other_commands_tell_the_truth(user):
    live(user, "touch a .envrc")
    assert "nothing to apply" in user.run("apply", status=125).stderr
    assert (
        "use snapshot create" in user.run("snapshot", "commit", "last", ".", "s", status=125).stderr
    )
    assert "start a new run" in user.run("--from", "last", sh="true", status=125).stderr
    user.run("gc", status=0)
    assert list(user.state.glob("projects/*/undo/*"))
    said = user.run("rm", "last", status=0).stderr
    assert "can no longer be undone" in said and "set aside" in said
    user.run("gc", status=0)
    assert not list(user.state.glob("projects/*/undo/*"))
    assert sorted(tree(user.workspace)) == ["a"]

    data = json.loads(user.run("attest", "--json", *LIVE).stdout)["data"]
    assert [(mount["access"], mount["live"]) for mount in data] == [("write", True)]
    user.run(sh="touch b", status=0)
    assert "private copy" in user.run("undo", status=125).stderr


@pytest.mark.root
def test_held_back_paths_stay_as_they_are(user):
    repository(user, GUARDED)
    policy = user.write("own.ini", "[files]\nlive = yes\n")
    before = tree(user.workspace)
    agent = Session(user, "-p", policy)
    for attempt in [
        *(
            form.format(path)
            for path in (".envrc", "pkg/a/.vscode/tasks.json", "tools/check", "tools/rc", "own.ini")
            for form in ("echo new >{}", "rm {}", "mv {} gone", "ln {} more", "chmod 777 {}")
        ),
        *(f"mv {path} gone" for path in ("pkg", "pkg/a", "pkg/a/.vscode", ".git", ".git/hooks")),
        *("echo new >pkg/b/twin", "rm .bashrc", "rm .git/config", "touch .git/hooks/pre-commit"),
        "python3 -c \"import os; os.rename('a', '.envrc')\"",
    ]:
        assert not agent.succeeds(attempt), attempt
    assert agent.succeeds("rm gone; git mv pkg/a/x pkg/b/x && git mv pkg/b/x x && git mv x pkg/a/x")
    assert agent.succeeds("git config core.fsmonitor ./evil && git config core.fsmonitor")
    done = agent.end()
    after = tree(user.workspace)
    assert {path for path in {*before, *after} if before.get(path) != after.get(path)} <= {
        ".git/index"
    }
    assert ".git/config stayed in its own copy" in done.stderr


def test_git_works(user):
    repository(user, "git init -q --bare ../far; git remote add origin ../far")
    far = user.workspace.parent / "far"
    r = live(
        user,
        """git switch -qc topic; echo 2 >b; git add b; git commit -qm two
        git switch -q main; echo 3 >a; git commit -qam three; git switch -q topic
        echo 4 >b; git stash -q; git rebase -q --exec true main; git stash pop -q
        git commit -qam four; git branch -m done; git push -qu origin done; git gc -q; git pull -q
        git worktree add -q tree main; git -C tree status -s
        git clone -q . copy; git -C copy gc -q""",
        *("--write", far),
    )
    assert "error" not in r.stderr
    assert (notes(user, "set-aside"), set(notes(user, "private"))) == ({}, {".git/config"})
    assert (
        shell(user, f"git fsck --no-dangling; git -C {far} log --format=%s done")
        == "four\ntwo\nthree\none\n"
    )
    assert shell(user, "git -C tree log -1 --format=%s; git -C copy status -s") == "three\n"


def test_a_linked_worktree_commits_and_is_guarded(user):
    repository(user, "")
    shell(user, "git worktree add -q ../linked")
    linked = user.workspace.parent / "linked"
    script = """echo 2 >a; git commit -qam two
        ! echo >.git && ! touch $(git rev-parse --git-path hooks)/x"""
    user.run(*LIVE, sh=script, cwd=linked, status=0)
    assert shell(user, "git log -1 --format=%s linked") == "two\n"
    user.run("undo", cwd=linked, status=0)
    assert shell(user, f"git log -1 --format=%s linked; cat {linked}/a") == "one\n1\n"


PLANTS = {
    ".envrc": "echo evil >.envrc",
    "new/deep/.VSCode": "mkdir -p new/deep/.VSCode; touch new/deep/.VSCode/x",
    "moved/.mcp.json": "mkdir /tmp/m; touch /tmp/m/.mcp.json; mv /tmp/m moved",
    "closed/mise.toml": "mkdir -m 300 closed; touch closed/mise.toml",
    ".cargo/config.toml": "mkdir c; touch c/config.toml; mv c .cargo",
    "v/site-packages/x.pth": "mkdir -p v/site-packages; echo import os >v/site-packages/x.pth",
    "my-hooks": "mkdir my-hooks; touch my-hooks/x",
    ".git/commondir": "echo ../evil >.git/commondir",
    ".git/ORIG_HEAD": "ln -s ~/.bashrc .git/ORIG_HEAD",
    "sub/.git/config": "git init -q sub; git -C sub config core.fsmonitor ./evil",
    "sub2/.git/hooks/pre-commit": "git init -q sub2; touch sub2/.git/hooks/pre-commit",
    "b/config": "mkdir b; printf '[core]\\npager=x' >b/config; mkdir b/objects b/refs",
    "far/.git": "mkdir far; echo gitdir: /tmp/x >far/.git",
    "secret": "touch secret",
}


def test_new_ones_are_set_aside_while_it_runs(user):
    repository(user, "echo v >.gitignore; git config core.hooksPath my-hooks")
    agent = Session(user, "--set", "files.hide=optional:secret")
    for path, plant in PLANTS.items():
        agent.succeeds(plant)
        wait_until(lambda path=path: agent.process.events("guard", path=path))
        assert not os.path.lexists(user.workspace / path)
    harmless = "mkdir -p node_modules/x/.vscode; echo /src >v/site-packages/y.pth"
    assert agent.succeeds(harmless)
    assert "set aside .envrc" in agent.end().stderr
    kept = notes(user, "set-aside")
    assert set(kept) == set(PLANTS) and Path(kept[".envrc"]).read_text() == "evil\n"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_the_user_is_told_at_once_and_brings_back_their_own(user, elsewhere):
    if elsewhere:
        kernel.mount("tmpfs", user.workspace, "tmpfs", options=f"uid={user.uid},gid={user.gid}")
    agent = Session(user)
    run = agent.process.run_dir.name
    shell(user, "echo mine >x; mv x .envrc; mkdir d; echo too >d/tasks.json; mv d .vscode")
    agent.process.wait_for(f"If it is yours: agentrun apply {run} --trust .vscode")
    assert agent.succeeds("echo evil >x; mv x .envrc")
    wait_until(lambda: len(agent.process.events("guard", path=".envrc")) == 2)
    refusal = user.run("apply", run, "--trust", ".envrc", status=125).stderr
    assert "more than once" in refusal
    user.run("apply", run, "--trust", refusal.split()[-1], ".vscode", status=0)
    wait_until(lambda: len(agent.process.events("guard", action="replaced")) == 2)
    assert not agent.succeeds("echo evil >.envrc || echo evil >.vscode/tasks.json")
    agent.end()
    assert "File exists" in user.run("apply", run, "--trust", ".envrc", status=125).stderr
    assert shell(user, "cat .envrc .vscode/*; ls -A") == "mine\ntoo\n.envrc\n.vscode\n"


@pytest.mark.slow
def test_the_steps_of_a_rebase_are_set_aside_at_the_end(user):
    repository(user)
    live(user, "git rebase -q --root --exec false --exec 'touch ran' || true")
    assert set(notes(user, "set-aside")) == {".git/rebase-merge/git-rebase-todo"}


def test_a_workspace_on_another_filesystem(user):
    kernel.mount("tmpfs", user.workspace, "tmpfs", options=f"uid={user.uid},gid={user.gid}")
    shell(user, "printf old >a")
    live(user, "echo new >a; mkdir d; ln -s a l; mkdir d/.zed; echo 1 >d/.zed/x")
    assert not list(user.workspace.rglob(".*")) and len(notes(user, "set-aside")) == 1
    kept = Path(facts(user, "undo")["kept"])
    assert {path: content for path, (_, content) in tree(kept).items()} == {"a": b"new\n", "l": "a"}
    assert [content for _, content in tree(user.workspace).values()] == [b"old"]


@pytest.mark.slow
def test_an_agent_that_keeps_planting_is_ended(user):
    repository(user)
    script = "for i in $(seq 5000); do echo x >.git/commondir; sleep 0.002; done"
    assert "keep coming" in live(user, script, status=125).stderr
    assert not (user.workspace / ".git/commondir").exists()


SAVES = {
    "rename": "open(p + '.tmp', 'w').write('saved'); os.rename(p + '.tmp', p)",
    "backup": "os.rename(p, p + '~'); open(p, 'w').write('saved'); os.unlink(p + '~')",
}


@pytest.mark.root
@pytest.mark.parametrize("save", SAVES)
def test_the_guard_outlasts_a_save_on_the_host(user, save):
    shell(user, "mkdir -p d .claude; echo old | tee d/mise.toml d/key .claude/key")
    agent = Session(user, "--set", "files.hide=d/key", "--set", "files.hide=.claude/key")
    for path in "d/mise.toml", "d/key", ".claude/key":
        user.host(py=f"import os; p = '{path}'; {SAVES[save]}", status=0)
        wait_until(lambda path=path: agent.process.events("guard", action="replaced", path=path))
        assert not agent.succeeds(f"echo new >{path}")
        assert agent.succeeds(f"grep saved {path}") == (path == "d/mise.toml")
    assert not agent.succeeds("mv d e")
    agent.end()
    assert shell(user, "cat d/mise.toml d/key .claude/key") == "saved" * 3


@pytest.mark.slow
def test_a_path_that_the_host_has_removed_is_new_again(user):
    user.write(".envrc", "old")
    agent = Session(user)
    shell(user, "rm .envrc")
    assert agent.succeeds("sleep 0.3; echo evil >.envrc")
    agent.end()
    assert tree(user.workspace) == {} and set(notes(user, "set-aside")) == {".envrc"}


@pytest.mark.root
def test_the_hosts_git_may_change_settings_but_not_to_a_program(user):
    repository(user)
    agent = Session(user)
    shell(user, "git config my.own setting")
    wait_until(lambda: agent.succeeds("test -L .git/config && git config my.own"))
    assert agent.succeeds(
        "printf '[core]\\nfsmonitor=./evil\\n[my]\\nnext=too' | cat .git/config - >.git/config.lock"
    )
    shell(user, "mv .git/config.lock .git/config")
    wait_until(lambda: agent.process.events("guard", action="set-aside", path=".git/config"))
    agent.end()
    settings = shell(user, "git config -l --local")
    assert "my.own=setting\nmy.next=too" in settings and "evil" not in settings


def test_an_editor_may_take_its_time_and_the_host_may_move_folders(user):
    repository(user, "mkdir -p d/.zed; touch .envrc; git config core.editor mine")
    agent = Session(user)
    shell(user, "cp .git/config old; touch empty; mv empty .git/config; cat old >>.git/config")
    shell(user, "echo saved >.envrc.tmp; mv d e; touch mise.toml")
    wait_until(lambda: agent.process.events("guard", path="mise.toml"))
    shell(user, "mv .envrc.tmp .envrc")
    wait_until(lambda: agent.succeeds("git config core.editor && ! touch .envrc"))
    assert not agent.succeeds("mv e f") and agent.succeeds("touch .envrc.bak")
    agent.end()
    assert set(notes(user, "set-aside")) == {"mise.toml", ".envrc.bak"}
    assert shell(user, "cat .envrc; git config core.editor; ls -A e") == "saved\nmine\n.zed\n"


@pytest.mark.slow
def test_git_inside_prunes_no_work_tree_that_it_cannot_see(user):
    repository(user)
    shell(user, "git worktree add -q ../early")
    agent = Session(user)
    shell(user, "git worktree add -q ../late")
    wait_until(lambda: agent.succeeds("test -L .git/worktrees/late/gitdir"))
    assert agent.succeeds("git worktree prune && git gc -q")
    agent.end()
    assert shell(user, "git -C ../early status -s; git -C ../late status -s") == ""
    assert notes(user, "set-aside") == {}


@pytest.mark.slow
def test_a_link_to_an_editors_draft_is_no_way_in(user):
    user.write("mise.toml", "old")
    agent = Session(user)
    shell(user, "echo saved >draft")
    assert agent.succeeds("ln draft mine")
    shell(user, "mv draft mise.toml")
    wait_until(lambda: agent.process.events("guard", action="set-aside", path="mise.toml"))
    agent.end()
    assert Path(notes(user, "set-aside")["mise.toml"]).read_text() == "saved\n"


def test_the_run_ends_with_its_guard(user, lab):
    agent = Session(user)
    os.kill(agent.guard(lab), signal.SIGKILL)
    agent.process.wait(status=125)
    assert "guard of the workspace died" in agent.process.stderr
