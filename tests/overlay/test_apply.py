"""agentrun apply."""

import os
import resource

import pytest

from changes_helpers import GIT, agent, facts, modes, paths, shell, tree

REPOSITORY = f"echo 1 > a; {GIT} init -q; git add a; {GIT} commit -qm one\n"


@modes
@pytest.mark.parametrize("seed", range(6))
def test_random_operations_then_apply_equal_the_same_on_a_plain_copy(user, lab, mode, seed):
    program = (lab.source / "tests/support/random_files.py").read_text()
    python = ["python3", "-ISc", program]
    user.host(*python, seed, 150, status=0)
    shell(user, "cp -a . ../expected")
    user.host(*python, seed + 1000, 200, cwd=user.dir / "expected", status=0)
    r = user.run("--set", f"files.mode={mode}", "--", *python, seed + 1000, 200, status=0)
    assert sum(r.result["changes"].values()) > 10
    user.run("apply", status=0)
    assert tree(user.workspace) == tree(user.dir / "expected")
    assert facts(user, "apply")["applied"] == []


@modes
@pytest.mark.parametrize(
    ("theirs", "ours", "path"),
    [
        ("echo agent > f", "echo host > f", "f"),
        ("echo agent > f", "rm f", "f"),
        ("echo agent > f", "chmod 600 f", "f"),
        ("rm f", "echo host > f", "f"),
        ("echo agent > new", "echo host > new", "new"),
        ("rm -r d; echo agent > d", "echo host > d/new", "d"),
        ("echo agent > d/new", "rm -r d; ln -s ../outside d", "d/new"),
    ],
)
def test_a_conflict_stops_it_before_any_write(user, mode, theirs, ours, path):
    shell(user, "mkdir d ../outside; echo old > f; echo old > d/f")
    agent(user, f"echo x > a; echo x > z; {theirs}", mode=mode)
    shell(user, ours)
    before = tree(user.workspace)
    assert paths(facts(user, "apply", status=125)["conflict"]) == [path]
    assert tree(user.workspace) == before and tree(user.dir / "outside") == {}
    assert paths(facts(user, "apply", "last", "a")["applied"]) == ["a"]


def test_a_touch_is_no_conflict_and_force_overrides_one(user):
    shell(user, "echo old > touched; echo old > edited; mkdir d; touch d/old")
    agent(user, "echo new > touched; echo new > edited; rm -r d")
    shell(user, "touch touched d/mine; echo host > edited")
    r = user.run("apply", status=125)
    assert r.stdout == "conflict  edited  (the host changed it too)\n"
    user.run("apply", "--force", "--dry-run", status=0)
    assert shell(user, "cat touched edited") == "old\nhost\n"
    user.run("apply", "--force", status=0)
    assert shell(user, "cat touched edited; ls d") == "new\nnew\nmine\n"


@modes
@pytest.mark.root
def test_no_link_leads_it_out_of_the_workspace(user, mode):
    shell(user, "mkdir ../outside d; echo mine > ../outside/f; touch d/f")
    shell(user, "ln -s ../outside out; ln -s ../outside/f link; ln ../outside/f hard")
    before = tree(user.dir / "outside")
    script = "rm -r d out link; ln -s ../outside d; mkdir out; echo x | tee out/f link hard"
    agent(user, script, mode=mode)
    for _ in range(2):
        user.run("apply", "--force", status=0)
        assert tree(user.dir / "outside") == before
    assert shell(user, "cat out/f link hard; readlink d") == "x\nx\nx\n../outside\n"
    assert (user.workspace / "out/f").stat().st_uid == user.uid


@modes
def test_commits_come_across_and_what_would_run_is_held_back(user, mode):
    shell(user, REPOSITORY + "git config core.hooksPath tools/hooks; touch check check.sh .env")
    shell(user, "ln -s ../../check.sh .git/hooks/pre-push")
    policy = user.write("policy.ini", "[files]\nhide = .env\n")
    held = """.claude/settings.json .env .git/commondir .git/config .git/hooks/post-checkout
        .git/objects/info/alternates .mcp.json .vscode/tasks.json bare/HEAD bare/config
        bare/objects/x check.sh policy.ini sub/.ENVRC sub/.git tools/hooks/pre-commit""".split()
    script = f"""
        echo 2 > a; {GIT} commit -qam two; git branch config
        touch tool; chmod 6755 tool; chmod u+s check; mkfifo fifo
        for f in {" ".join(held)}; do mkdir -p $(dirname $f); echo '# x' >> $f; done"""
    agent(user, script, "-p", policy, mode=mode)
    before = tree(user.workspace)
    out = user.run("apply", status=0).stdout
    assert sorted(x.split()[1] for x in out.splitlines() if x.startswith("held")) == sorted(
        [*held, "fifo"]
    )
    after = tree(user.workspace)
    assert [after.get(path) for path in held] == [before.get(path) for path in held]
    assert after["tool"][0] == "0o100755" and "tool  (setuid and setgid bits held back)" in out
    assert after["check"] == before["check"] and "check  (setuid" in out
    assert shell(user, "git fsck; git log --format=%s config; git diff HEAD") == "two\none\n"
    user.run("apply", "last", "--trust", status=125)
    user.run("apply", "last", "--trust", ".vscode/tasks.json", status=0)
    assert (user.workspace / ".vscode/tasks.json").read_text() == "# x\n"


def test_a_new_repository_comes_without_its_settings_and_an_old_one_is_not_removed(user):
    shell(user, REPOSITORY)
    agent(user, f"rm -r .git; mkdir sub; cd sub; {REPOSITORY}")
    assert "sub/.git/config" in paths(facts(user, "apply")["held"])
    assert shell(user, "git log --format=%s; cd sub; git log --format=%s") == "one\none\n"


def test_a_submodules_commits_come_across_but_not_its_hooks(user):
    shell(user, f"mkdir ../lib; (cd ../lib; {REPOSITORY}); {REPOSITORY}")
    shell(user, "git -c protocol.file.allow=always submodule -q add ../lib x/logs")
    hook = ".git/modules/x/logs/hooks/pre-commit"
    decoy = "mkdir .git/modules/x/objects; touch .git/modules/x/HEAD"
    agent(user, f"touch {hook}; {decoy}; cd x/logs; echo 2 > a; {GIT} commit -qam two")
    assert paths(facts(user, "apply")["held"]) == [hook]
    assert shell(user, "git -C x/logs log --format=%s") == "two\none\n"


def test_git_status_on_both_sides_is_no_conflict(user):
    shell(user, REPOSITORY)
    agent(user, "touch -d 2001-01-01 a; git status; echo x > new")
    shell(user, "touch -d 2002-01-01 a; git status")
    assert paths(facts(user, "apply")["applied"]) == ["new"]

    agent(user, f"git add new; {GIT} commit -qm two")
    shell(user, "touch staged; git add staged")
    user.run("apply", status=0)
    assert shell(user, "git log --format=%s; git status -s") == "two\none\nA  staged\n"


@modes
def test_an_interrupted_apply_loses_nothing_and_can_be_run_again(user, mode):
    work = "echo new > a; mkdir d; echo x > d/x; seq 99999 > m; mv gone z; chmod 555 d"
    shell(user, "echo old | tee a m gone; cp -a . ../expected; cd ../expected;" + work)
    agent(user, work, mode=mode)

    def die_in_the_big_file():
        resource.setrlimit(resource.RLIMIT_FSIZE, (65536, 65536))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    assert user.run("apply", preexec_fn=die_in_the_big_file).returncode != 0
    assert shell(user, "cat a m gone") == "new\nold\nold\n"
    user.run("apply", status=0)
    assert tree(user.workspace) == tree(user.dir / "expected")


@modes
def test_closed_sparse_linked_and_very_deep_files(user, mode):
    code = """
        import os
        os.mkdir("shut"); open("shut/f", "w").write("x"); os.chmod("shut/f", 0); os.chmod("shut", 0)
        open("sparse", "w").truncate(1 << 40); os.link("sparse", "twin")
        for _ in range(30):
            os.mkdir("d" * 200); os.chdir("d" * 200)
        """
    user.run("--set", f"files.mode={mode}", py=code, status=0)
    assert [c["reason"] for c in facts(user, "apply")["held"]] == ["its path is too long"]
    sparse = os.stat(user.workspace / "sparse")
    assert (sparse.st_size, sparse.st_blocks, sparse.st_nlink) == (1 << 40, 0, 2)
    assert shell(user, "stat -c %a shut; chmod -R u+rx shut; cat shut/f") == "0\nx"


def test_git_can_merge_what_is_in_conflict(user):
    shell(user, f"seq 9 > f; {GIT} init -q; git add f; {GIT} commit -qm one")
    agent(user, "sed -i s/3/agent/ f")
    shell(user, f"sed -i s/5/host/ f; {GIT} commit -qam two; agentrun diff | git apply --3way")
    assert shell(user, "xargs < f") == "1 2 agent 4 host 6 7 8 9\n"
