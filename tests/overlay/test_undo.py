"""diff and undo for a run under files.live."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from changes_helpers import facts, shell, tree
from live_helpers import Session, live, notes, repository

WORK = "echo 2 >a; echo new >b; rm d/c; git add -A; git commit -qm two"


def changed(user):
    listed = facts(user, "diff")["changes"]
    return {c["path"]: c["change"] for c in listed if not c["path"].startswith(".git/")}


def without_objects(found):
    return {path: entry for path, entry in found.items() if not path.startswith(".git/objects/")}


@pytest.mark.root
def test_all_or_some_is_taken_back_and_nothing_is_destroyed(user):
    repository(user, "mkdir d; echo c >d/c; echo e >e")
    before = tree(user.workspace)
    summary = "1 added, 1 modified, 1 deleted in your workspace itself, besides git's own files"
    assert summary in live(user, WORK).stderr
    tip = shell(user, "git rev-parse --short=12 HEAD").strip()
    shell(user, "echo mine >>a; echo later >e")
    assert changed(user) == {"a": "modified", "b": "added", "d/c": "deleted"}
    assert "-1\n+2\n" in user.run("diff", "--patch", status=0).stdout

    now = tree(user.workspace)
    assert "restored  a\n" in user.run("undo", "-n", status=0).stdout
    assert tree(user.workspace) == now
    kept = Path(facts(user, "undo", "last", "a")["kept"])
    assert (kept / "a").read_text() == "2\nmine\n"
    assert shell(user, "cat a b") == "1\nnew\n"

    assert f"the run left it at {tip}" in user.run("undo", status=0).stdout
    assert shell(user, f"cat e; echo e >e; git show -s --format=%s {tip}") == "later\ntwo\n"
    assert without_objects(tree(user.workspace)) == without_objects(before)
    assert (user.workspace / "d/c").stat().st_uid == user.workspace.stat().st_uid
    assert "0 restored, 0 removed" in user.run("undo", status=0).stdout


def test_a_named_path_is_taken_back_while_the_agent_works(user):
    shell(user, "echo 1 >a")
    agent = Session(user)
    assert agent.succeeds("echo 2 >a; touch b")
    user.run("undo", "last", "a", status=0)
    assert agent.succeeds("grep 1 a && test -e b")


def test_a_commit_made_since_the_run_is_named(user):
    repository(user, "mkdir d; echo c >d/c")
    live(user, WORK)
    tip = shell(user, "git commit -qm mine --allow-empty; git rev-parse --short=12 HEAD").strip()
    assert f"moved since to {tip}" in user.run("undo", status=0).stdout


def test_a_named_path_does_not_take_its_neighbours_along(user):
    user.write("a", "a file")
    live(user, "rm a; mkdir a; touch a/one a/two")
    user.run("undo", "last", "a/one", status=0)
    assert sorted(tree(user.workspace)) == ["a", "a/two"]


@pytest.mark.parametrize(
    "inside, outside",
    [
        ("rm -rf * .git || true", "true"),
        ("chmod -R u+w . || :; find . -type f | xargs truncate -cs 3 || chmod 0 d .git .", "true"),
        ("echo 2 >a", "rm -rf $PWD"),
    ],
)
def test_a_wrecked_workspace_comes_back(user, inside, outside):
    repository(user, "mkdir d; echo c >d/c; ln -s d l; head -c 300000 /dev/urandom >big")
    shell(user, "echo uncommitted >>a; echo untracked >u")
    before, mode = tree(user.workspace), user.workspace.stat().st_mode
    run = live(user, inside).run_dir.name
    user.host(sh=outside.replace("$PWD", str(user.workspace)), cwd=user.home, status=0)
    user.run("undo", run, cwd=user.home, status=0)
    assert tree(user.workspace) == before and user.workspace.stat().st_mode == mode


def test_enough_files_for_several_cores(user):
    repository(user, "echo '*.o' >.gitignore")
    for i in range(1500):
        user.write(f"d{i % 7}/{i}" + ".o" * (i % 100 == 0), str(i) * (i % 9))
    shell(user, "git add -f d0/0.o")
    read_at = (user.workspace / "d1/1").stat().st_atime_ns
    live(user, "true")
    assert (user.workspace / "d1/1").stat().st_atime_ns == read_at
    before = tree(user.workspace)
    live(user, "rm -rf d?")
    user.run("undo", status=0)
    kept = {path: entry for path, entry in before.items() if not path.endswith("00.o")}
    assert tree(user.workspace) == kept


@pytest.mark.parametrize("guard_too", [False, True])
def test_after_a_crash(user, guard_too):
    repository(user, "mkdir d; echo c >d/c")
    before = without_objects(tree(user.workspace))
    agent = Session(user)
    assert agent.succeeds(f"{WORK}; touch d/new; chmod 0 d")
    doomed = [agent.process.pid, *(agent.process.descendants() if guard_too else [])]
    for stop in signal.SIGSTOP, signal.SIGKILL:
        for pid in doomed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, stop)
    agent.process.wait()
    assert changed(user)["d/new"] == "added"
    user.run("undo", status=0)
    assert without_objects(tree(user.workspace)) == before


def test_what_git_ignored_at_the_start_is_left_alone(user):
    rules = "\\357\\273\\277/build/\\r\\n*.o  \\n!keep.o\\ndocs/**/gen\\ncache/**\\n!cache/x\\n"
    names = "build/out build/forced s/build/x s/y.o s/own keep.o"
    names += " docs/gen docs/a/b/gen cache/x cache/y"
    make = f"for f in {names}; do mkdir -p $(dirname $f); echo $1 >$f; done"
    repository(user, f"printf '{rules}' >.gitignore; set old; {make}; echo own >s/.gitignore")
    shell(user, "git add -f build/forced")
    covered = set(shell(user, f"git ls-files {names}").split())
    assert covered == {"build/forced", "s/build/x", "keep.o", "cache/x"}
    live(user, f"set new; {make}; touch new.o sly; echo sly >.gitignore")
    assert set(changed(user)) == covered | {"sly", ".gitignore"}
    user.run("undo", status=0)
    assert {f for f in names.split() if (user.workspace / f).read_text() == "old\n"} == covered


def test_a_file_without_a_copy_is_named(user):
    shell(user, "truncate -s 2G huge")
    assert "undo does not cover huge" in live(user, "rm huge").stderr
    assert set(notes(user, "uncovered")) == {"huge"}
    assert "lost      huge" in user.run("undo", status=1).stdout


def test_commits_in_another_work_tree_stay(user):
    repository(user, "mkdir d; echo c >d/c")
    shell(user, "git worktree add -q ../other")
    agent = Session(user)
    assert agent.succeeds(WORK)
    shell(user, "cd ../other; echo 3 >a; git commit -qam mine")
    agent.end()
    assert "left      .git/refs/heads/other" in user.run("undo", status=0).stdout
    check = "git log -1 --format=%s; git status -s"
    assert shell(user, f"{check}; cd ../other; {check}") == "one\nmine\n"


def test_a_later_run_copies_only_what_has_changed(user):
    def packs():
        return {p.stat().st_ino: p.stat().st_size for p in user.state.rglob("*.pack")}

    shell(user, "head -c 1000000 /dev/urandom >big; echo 1 >a")
    big = (user.workspace / "big").read_bytes()
    live(user, "true")
    first = packs()
    live(user, "echo 2 >a")
    assert sum(size for ino, size in packs().items() if ino not in first) < 100
    for run in user.runs():
        shutil.rmtree(run)
    live(user, "echo gone >big")
    user.run("undo", status=0)
    assert (user.workspace / "big").read_bytes() == big


def test_the_first_stored_format_still_opens(user, lab):
    stored = live(user, "true").run_dir / "live"
    [start] = stored.glob("*/start")
    start.unlink()
    user.write(start, (lab.source / "tests/fixtures/inventory-v1").read_bytes())
    user.write(start.with_name("0000000000000001.pack"), "old\n")
    user.write(stored / "notes", (lab.source / "tests/fixtures/notes-v1").read_bytes())
    assert notes(user, "set-aside") == {".envrc": str(stored / "aside/1/.envrc")}
    user.run("undo", status=0)
    assert tree(user.workspace) == {"a": ("0o100640", b"old\n"), "d": ("0o40750", None)}
    start.write_bytes(start.read_bytes()[:100])
    assert "is damaged" in user.run("undo", status=125).stderr


def play(user, lab, first, count):
    program = user.write(
        user.home / "undo_model.py", (lab.source / "tests/support/undo_model.py").read_text()
    )
    done = user.host("python3", "-IS", program, first, count, status=0, timeout=1500)
    assert set(json.loads(done.stdout)) == {"all", "some", "edited since", "crashed"}


def test_random_work_is_taken_back_and_never_lost(user, lab):
    play(user, lab, 0, 12)


@pytest.mark.slow
@pytest.mark.timeout(1600)
@pytest.mark.parametrize("first", range(1000, 3000, 500))
def test_two_thousand_rounds(user, lab, first):
    play(user, lab, first, 500)
