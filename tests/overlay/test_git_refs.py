"""Commits, refs, HEAD and the index arrive by meaning, beside a user who keeps using git."""

import re

import pytest

from changes_helpers import facts, shell

REPOSITORY = """git init -q -b main; git config user.name me; git config user.email me@lab.test
    echo 1 > a; echo 1 > b; git add .; git commit -qm one
"""
COMMIT = "echo agent > a; echo new > n; git add .; git commit -qm agent\n"
MINE = "echo mine > b; git commit -qam mine\n"
GC = "git gc -q\n"
slow = pytest.mark.slow


def both(user, script, meanwhile="", before=""):
    """The agent works, and then the user does while the run is still live. Gives the run."""
    shell(user, REPOSITORY + before)
    run = shell(user, "agentrun start").strip()
    try:
        user.run("exec", run, "--", "sh", "-ec", script, status=0)
        shell(user, meanwhile)
    finally:
        user.run("stop", run)
    return run


def apply(user, *flags):
    """Gives what apply said, and checks that a dry run said the same."""
    expected = facts(user, "apply", "-n", *flags)["notes"]
    notes = facts(user, "apply", *flags)["notes"]
    assert [n for n in notes if n.startswith("git") and "index" not in n] == [
        n for n in expected if n.startswith("git")
    ]
    assert shell(user, "git fsck --no-dangling 2>&1; find . -name '*.lock' -o -perm -1000") == ""
    return "\n".join(notes)


def log(user, ref="HEAD"):
    return shell(user, f"git log --format=%s {ref} --").split()


def status(user):
    return shell(user, "git status --porcelain").splitlines()


def follow_advice(user, said):
    shell(user, re.search(r": (git .*merge .*)", said)[1] + " --no-edit")


@pytest.mark.parametrize(
    "before,theirs,ours",
    [("", "", ""), (GC, GC, GC)]
    + [
        pytest.param(*case, marks=slow)
        for case in [("", GC, ""), ("", "", GC), ("", GC, GC), (GC, GC, "")]
    ],
)
def test_a_branch_moves_forward_whoever_packs(user, before, theirs, ours):
    both(
        user,
        COMMIT + "git tag -am v1 v1; git branch -d old; git branch topic\n" + theirs,
        "git branch later; git branch -d gone; touch staged; git add staged\n" + ours,
        "git branch old; git branch gone\n" + before,
    )
    assert "main moves forward" in apply(user)
    assert log(user) == log(user, "v1") == log(user, "topic") == ["agent", "one"]
    refs = shell(user, "git for-each-ref --format='%(refname:short)'").split()
    assert refs == ["later", "main", "topic", "v1"]
    assert status(user) == ["A  staged"]
    for ref in "main", "HEAD":
        assert shell(user, f"git reflog --format=%gs {ref}").startswith("commit: agent\ncommit (")
    assert apply(user) == ""


@pytest.mark.parametrize(
    "flags,gc", [([], ""), (["--force"], GC), pytest.param(["--merge"], GC, marks=slow)]
)
def test_commits_on_both_sides_are_merged_by_the_command_given(user, flags, gc):
    run = both(user, COMMIT + "echo draft > d\n" + gc, MINE + gc + "echo more >> b")
    said = apply(user, *flags)
    assert log(user) == ["mine", "one"]
    assert log(user, f"refs/agentrun/{run}/heads/main") == ["agent", "one"]
    follow_advice(user, said)
    assert {"agent", "mine"} < set(log(user))
    assert status(user) == [" M b", "?? d"]
    assert apply(user) == "" and status(user) == [" M b", "?? d"]


@slow
def test_the_runs_gc_brings_back_no_branch_that_the_user_deleted(user):
    both(user, GC, "git branch -d fix/gone", "git branch fix/gone")
    apply(user)
    assert shell(user, "git branch") == "* main\n"


def test_a_rewritten_branch_needs_force_which_keeps_the_old_commits(user):
    run = both(user, "echo 2 > a; git commit -qa --amend -m amended")
    assert f"agentrun apply {run} --force" in apply(user)
    assert log(user) == ["one"]
    apply(user, "--force")
    assert (log(user), status(user)) == (["amended"], [])
    assert log(user, f"refs/agentrun/{run}/replaced/heads/main") == ["one"]


def test_a_commit_that_the_user_dropped_does_not_come_back(user):
    both(user, COMMIT, "git reset -q --hard HEAD~", MINE)
    assert "moved it back" in apply(user)
    assert log(user) == ["one"]


def test_a_deleted_branch_keeps_commits_that_nothing_else_has(user):
    branches = """for b in idea busy; do git checkout -qb $b main
        git commit -q --allow-empty -m $b; done"""
    run = both(
        user,
        "git branch -qD idea busy; git branch -m main trunk",
        "git branch -f busy main",
        f"{branches}; git checkout -q main",
    )
    apply(user)
    assert shell(user, "git branch") == "  busy\n* trunk\n"
    assert log(user, f"refs/agentrun/{run}/replaced/heads/idea") == ["idea", "one"]


def test_a_change_of_branch_is_said(user):
    both(user, "git checkout -qb side\n" + COMMIT)
    assert "you are now on the branch side, no longer on the branch main" in apply(user)
    assert (shell(user, "git branch --show-current"), status(user)) == ("side\n", [])


def test_a_user_who_has_committed_stays_on_their_branch(user):
    both(user, "git checkout -qb side\n" + COMMIT, MINE)
    said = apply(user)
    assert "you stay on the branch main" in said and log(user) == ["mine", "one"]
    follow_advice(user, said)
    assert {"agent", "mine"} < set(log(user)) and status(user) == []


@slow
def test_detached_commits_of_both_sides_stay_reachable(user):
    both(user, COMMIT, MINE, "git checkout -q --detach")
    follow_advice(user, apply(user, "--force"))
    assert {"agent", "mine"} < set(log(user))


@slow
def test_leaving_a_detached_head_keeps_its_commits(user):
    run = both(user, "git checkout -q main", before="git checkout -q --detach\n" + MINE)
    apply(user)
    assert (log(user), status(user)) == (["one"], [])
    assert log(user, f"refs/agentrun/{run}/replaced/HEAD") == ["mine", "one"]


def test_the_stashes_of_both_sides_are_kept(user):
    stash = "echo {0} > b; git stash -qm {0}\n".format
    both(user, "git stash drop -q\n" + stash("agent"), stash("mine"), stash("old"))
    apply(user)
    assert shell(user, "git stash list --format=%gs").split()[2::3] == ["agent", "mine", "old"]
    assert shell(user, "git stash pop -q; cat b") == "agent\n"


@slow
def test_a_tag_never_moves_and_a_name_that_clashes_is_set_aside(user):
    run = both(user, COMMIT + "git tag v1; git branch x/y", "git tag v1; git branch x")
    apply(user, "--force")
    assert log(user, "v1") == log(user, "x") == ["one"]
    for ref in "tags/v1", "heads/x/y":
        assert log(user, f"refs/agentrun/{run}/{ref}") == ["agent", "one"]


def test_apply_waits_for_the_users_git_and_never_takes_its_lock(user):
    both(user, COMMIT, "touch .git/index.lock")
    assert "index.lock" in user.run("apply", status=125).stderr
    assert shell(user, "cat a; ls .git/index.lock") == "1\n.git/index.lock\n"
    shell(user, "mv .git/index.lock .git/refs/heads/main.lock")
    shell(user, "(sleep .3; rm .git/refs/heads/main.lock) & agentrun apply")
    assert (log(user), status(user)) == (["agent", "one"], [])


def test_nothing_is_written_in_the_middle_of_the_users_rebase(user):
    both(user, COMMIT, "GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD~", MINE)
    assert "middle of a git rebase" in user.run("apply", status=125).stderr
    shell(user, "grep -q 1 a; git commit -q --amend -m reworded; git rebase --continue")
    apply(user)
    assert log(user) == ["reworded", "one"]


@slow
def test_a_merge_that_the_run_left_open_can_be_finished(user):
    side = "git checkout -qb side; echo side > b; git commit -qam side; git checkout -q main\n"
    both(user, "! git merge side", before=side + MINE)
    apply(user)
    assert status(user) == ["UU b"]
    shell(user, "git commit -qam merged")
    assert "side" in log(user)


@slow
def test_commits_whose_parents_the_user_pruned_leave_no_broken_ref(user):
    prune = "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now"
    both(user, COMMIT, prune, MINE)
    assert "no longer has" in apply(user)
    assert shell(user, "cat a; git log --all --format=%s") == "agent\none\n"


@slow
def test_a_branch_that_another_work_tree_has_checked_out_stays(user):
    both(user, COMMIT + "git branch -f side", "git worktree add -q ../w side", "git branch side")
    assert "checked out" in apply(user)
    assert shell(user, "git -C ../w status --porcelain") == "" and log(user, "side") == ["one"]


def test_an_index_that_the_run_only_refreshed_undoes_nothing(user):
    both(user, "touch a; git status; echo unstaged > a", MINE)
    apply(user)
    assert status(user) == [" M a"]


@slow
@pytest.mark.parametrize(
    "before",
    [
        MINE + "git rev-parse HEAD > .git/shallow; git reflog expire --expire=now --all; git prune",
        "git update-index --split-index",
        "git update-index --index-version 4",
        "rm -rf .git; git init -q -b main --object-format=sha256; git config user.name me\n"
        "git config user.email me@lab.test; git add .; git commit -qm one",
    ],
)
def test_other_kinds_of_repository(user, before):
    both(user, COMMIT, before=before)
    apply(user)
    assert (log(user)[0], status(user)) == ("agent", [])


def test_commits_that_hold_what_apply_would_not_write_are_named(user):
    both(user, "echo true > .envrc; git add .; git commit -qm agent; rm .envrc", MINE)
    assert re.search(r"change \.envrc, which apply holds back", apply(user))


def test_what_is_held_back_is_not_staged_for_git_to_write(user):
    both(user, COMMIT + "echo true > .envrc; git add .envrc", MINE)
    follow_advice(user, apply(user))
    assert shell(user, "ls -A") == ".git\na\nb\nn\n"


@slow
@pytest.mark.parametrize("mine", ["git status", MINE])
def test_a_run_whose_base_is_unknown(user, mine):
    run = both(user, COMMIT + GC + "echo unstaged >> n", "", GC)
    shell(user, f"touch b; {mine}\n{GC}")
    shell(user, f"rm -r {user.state}/runs/{run}/files/originals")
    said = apply(user)
    assert shell(user, "git diff --name-only; git show :a :n") == "n\nagent\nnew\n"
    assert ("has not moved" if mine == MINE else "moves forward") in said


@slow
@pytest.mark.timeout(900)
def test_a_killed_apply_ends_where_an_undisturbed_one_does(user, lab):
    lab.need("strace")
    user.env["ASAN_OPTIONS"] = user.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
    before = "git branch old; git branch both; git pack-refs --all"
    script = f"""git branch -d old; {COMMIT} git branch -f both; git checkout -qb side
        echo stashed > b; git stash -q; echo 2 > n; git commit -qam side"""
    mine = "git branch -f both $(git commit-tree -p both -m mine both^{tree})"
    state = """git for-each-ref --format='%(refname) %(subject)' | cut -c-42
        git status -sb; git stash list | wc -l; git reflog --format=%gs | head -4"""

    def outcome(*strace):
        shell(user, "find . -mindepth 1 -delete")
        run = both(user, script, mine, before)
        first = user.host("strace", "-o", user.tmp / "calls", *strace, "agentrun", "apply")
        user.run("apply", status=0)
        assert shell(user, "git fsck --no-dangling 2>&1; find . -name '*.lock'") == ""
        return first.returncode, re.sub(r"WIP.*", "", shell(user, state).replace(run, "RUN"))

    _, expected = outcome("-e", "trace=fsync,renameat")
    assert "## side\n1\ncommit: side" in expected and "RUN/heads/both" in expected
    calls = re.findall(r"(?m)^(\w+)\(", (user.tmp / "calls").read_text())
    for i, name in enumerate(calls):
        where = f"inject={name}:signal=KILL:when={calls[: i + 1].count(name)}"
        assert outcome("-e", f"trace={name}", "-e", where) == (-9, expected), where


def test_no_ref_of_the_run_hides_a_branch(user):
    both(user, COMMIT + "git update-ref refs/main HEAD^; git tag main HEAD^; git tag v1")
    assert apply(user).count("git would take it for your ref of that name") == 2
    assert (log(user, "main"), shell(user, "git tag")) == (["agent", "one"], "v1\n")


@slow
@pytest.mark.parametrize(
    "before",
    [
        "git update-index --split-index",
        "rm -rf .git; " + REPOSITORY.replace("init", "init --object-format=sha256"),
    ],
    ids=["split", "sha256"],
)
def test_an_index_that_is_taken_whole_names_what_is_held_back(user, before):
    both(user, COMMIT + "echo true > .envrc; git add .envrc", before=before)
    assert re.search(r"\.git/index is taken whole, and .*held-back", apply(user))
