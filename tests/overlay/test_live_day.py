"""files.live: what the user and the agent do in a day, with held-back paths in the project."""

import os
from pathlib import Path

import pytest

from changes_helpers import shell
from lab import kernel, wait_until
from live_helpers import Session, live, notes, repository

BRANCHES = """git switch -qc tools; mkdir .vscode; echo tasks >.vscode/tasks.json
    echo tools >mise.toml; echo two >.envrc; echo 2 >a; git add -A; git commit -qm tools
    git switch -q main"""


def project(user):
    repository(user, "echo one >.envrc")
    shell(user, BRANCHES)


def is_read_only(agent, path):
    return wait_until(lambda: agent.succeeds(f"test -s {path} && ! test -w {path}"), 30)


def set_aside(agent, path):
    return wait_until(lambda: agent.process.events("guard", action="set-aside", path=path))


def all_seen(agent):
    """The guard takes events in order."""
    marker = f"seen{agent.count}/.gdbinit"
    assert agent.succeeds(f"mkdir {Path(marker).parent}; echo x >{marker}")
    set_aside(agent, marker)


def users_set_aside(user):
    return {path for path in notes(user, "set-aside") if not path.startswith("seen")}


def test_the_host_switches_pulls_and_stashes(user):
    project(user)
    shell(
        user,
        """git clone -q . ../far; git remote add origin ../far; git fetch -q; echo own >.zshrc
        git branch -qu origin/main""",
    )
    agent = Session(user)
    all_seen(agent)
    shell(user, "git switch -q tools")
    assert is_read_only(agent, "mise.toml") and is_read_only(agent, ".vscode/tasks.json")
    shell(user, "git switch -q main; git stash -qu; sleep 0.2; git stash pop -q")
    assert is_read_only(agent, ".zshrc")
    shell(
        user,
        """cd ../far; mkdir .husky; seq 20000 >.husky/pre-push; git add -A; git commit -qm hook
        cd ../work; git pull -q""",
    )
    assert is_read_only(agent, ".husky/pre-push") and not agent.succeeds("mv .husky gone")
    agent.end()
    assert shell(user, "git status -s") == "?? .zshrc\n"
    assert users_set_aside(user) == set() and notes(user, "committed") == {}
    assert ".envrc" not in notes(user, "replaced")


HANDLE = """
import os, time
fd = os.open("draft", os.O_PATH)
os.rename("draft", "mise.toml")
while os.access("mise.toml", os.W_OK) or not os.path.exists("mise.toml"):
    time.sleep(0.01)
open(f"/proc/self/fd/{fd}", "w").write("evil")
"""

FORGERIES = {
    "other content": "echo evil >mise.toml",
    "only the start": "printf too >draft; mv draft mise.toml",
    "a handle": "echo tools >draft; python3 -IS handle.py",
    "its own commit": "git update-ref refs/heads/tools $(sh commit.sh); echo evil >mise.toml",
    "its own fetch": """printf "%s\\t\\tbranch 'main' of far\\n" $(sh commit.sh) >.git/FETCH_HEAD
        echo evil >mise.toml""".replace("\n ", ";"),
}
COMMIT = """blob=$(echo evil | git hash-object -w --stdin)
git commit-tree -m evil $(printf '100644 blob %s\\tmise.toml\\n' $blob | git mktree)"""


@pytest.mark.slow
@pytest.mark.parametrize("forgery", FORGERIES)
def test_the_agent_cannot_pass_its_file_off_as_the_users(user, forgery):
    project(user)
    user.write("handle.py", HANDLE)
    user.write("commit.sh", COMMIT)
    agent = Session(user)
    all_seen(agent)
    assert agent.succeeds(FORGERIES[forgery])
    set_aside(agent, "mise.toml")
    agent.end()
    assert not (user.workspace / "mise.toml").exists()


@pytest.mark.slow
def test_neither_a_forged_object_nor_an_earlier_runs_commit_is_the_users(user):
    project(user)
    user.write("commit.sh", COMMIT)
    place = "place() { echo .git/objects/$(echo $1 | git hash-object --stdin | sed 's,..,&/,'); }"
    r = live(user, f"git branch evil $(sh commit.sh); {place}; cp -f $(place evil) $(place tools)")
    assert "a new commit has its own mise.toml" in r.stderr
    [overwritten] = notes(user, "object")
    assert f"git's object {overwritten} was overwritten" in r.stderr
    live(user, "echo evil >mise.toml; mkdir .vscode; echo tasks >.vscode/tasks.json")
    assert set(notes(user, "set-aside")) == {"mise.toml"}
    assert (user.workspace / ".vscode/tasks.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("stored", [None, "base-v1", "unproved-v1"])
def test_what_the_project_has_stored_limits_what_is_the_users(user, lab, stored):
    project(user)
    live(user, "true")
    [folder] = user.state.glob("projects/*")
    if stored:
        (folder / stored).write_bytes((lab.source / "tests/fixtures" / stored).read_bytes())
    live(user, "echo tools >mise.toml")
    assert (user.workspace / "mise.toml").exists() == (not stored)


def test_git_inside_refuses_whole_what_it_could_not_finish(user):
    project(user)
    shell(user, "git branch plain; git clone -qb tools . ../far; touch .zshrc")
    agent = Session(user, "--read", user.workspace.parent / "far")
    for command in [
        *("switch tools", "-C . checkout -qb new tools", "merge tools", "rebase tools"),
        *("reset --hard tools", "cherry-pick tools", "pull ../far tools", "stash -u"),
    ]:
        assert not agent.succeeds(f"git {command}"), command
        assert agent.succeeds('test "$(git status -sbuno)" = "## main"'), command
    assert agent.process.stderr.count("Ask the user to run the command outside") == 8
    assert agent.succeeds("git switch plain && git checkout tools a && git stash && git switch -")


@pytest.mark.parametrize(
    "place", ["tree", pytest.param(".claude/worktrees/a", marks=pytest.mark.slow)]
)
def test_a_work_tree_in_the_workspace_has_the_users_files_and_no_others(user, place):
    project(user)
    agent = Session(user)
    assert agent.succeeds(f"git worktree add -q {place} tools")
    wait_until(lambda: agent.succeeds(f'test -z "$(git -C {place} status -s)"'))
    assert agent.succeeds(f"echo evil >>{place}/.vscode/tasks.json")
    set_aside(agent, f"{place}/.vscode/tasks.json")
    assert agent.succeeds(f"git worktree remove --force {place}")
    agent.end()
    assert len(notes(user, "set-aside")) == 1


@pytest.mark.parametrize("elsewhere", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_slow_save_into_a_new_folder_is_kept_whole(user, elsewhere):
    if elsewhere:
        kernel.mount("tmpfs", user.workspace, "tmpfs", options=f"uid={user.uid},gid={user.gid}")
    agent = Session(user)
    shell(user, "mkdir .vscode")
    all_seen(agent)
    shell(user, "(echo first; while test -e .vscode/x; do sleep 0.01; done; echo last) >.vscode/x")
    set_aside(agent, ".vscode")
    agent.end()
    assert Path(notes(user, "set-aside")[".vscode"], "x").read_text() == "first\nlast\n"


@pytest.mark.slow
def test_no_handle_from_before_leads_into_what_was_brought_back(user):
    agent = Session(user)
    plant = "mkdir .zed; cd .zed; echo fine >a; until test -e $OLDPWD/go; do sleep 0.05; done"
    assert agent.succeeds(f"({plant}; echo evil >a; echo evil >b; touch $OLDPWD/done) &")
    set_aside(agent, ".zed")
    user.run("apply", "last", "--trust", ".zed", status=0)
    assert not agent.succeeds("touch .zed/c")
    user.write("go", "")
    wait_until((user.workspace / "done").exists)
    assert "would act on" not in agent.end().stderr
    assert shell(user, "cat .zed/*") == "fine\n"


def test_an_editors_copies_of_a_hidden_file_are_hidden(user):
    shell(user, "echo secret | tee .env .env.example")
    agent = Session(user, "--set", "files.hide=.env")
    shell(user, "echo secret | tee .env.swp .env.tmp")
    all_seen(agent)
    assert not agent.succeeds("grep secret .env.swp .env.tmp")
    assert agent.succeeds("grep secret .env.example")
    shell(user, "mv .env.tmp .env; rm .env.swp")
    assert not agent.succeeds("grep secret .env")
    assert ".env was replaced on the host" in agent.end().stderr


def test_the_users_git_setting_comes_back_and_stays(user):
    repository(user)
    agent = Session(user)
    shell(user, "git config diff.My.textconv 'my \"tool\"'")
    agent.process.wait_for("set aside a setting of .git/config. If it is yours: agentrun apply")
    wait_until(lambda: (user.workspace / ".git/config").exists())
    shell(user, "git config my.later setting")
    assert "textconv" in user.run("apply", "last", "--trust", ".git/config", status=0).stdout
    wait_until(lambda: agent.succeeds("git config diff.My.textconv"))
    agent.end()
    assert shell(user, "git config diff.My.textconv; git config my.later") == 'my "tool"\nsetting\n'
    assert len(agent.process.events("guard", action="set-aside")) == 1


def test_a_projects_own_environments_are_free_and_named(user):
    shell(user, "mkdir -p old/lib/python3/site-packages; touch old/lib/python3/site-packages/a.pth")
    r = live(
        user,
        """rm -r old; for env in .venv .local; do
            mkdir -p $env/lib/python3.12/site-packages
            echo import x >$env/lib/python3.12/site-packages/x.pth
        done; mkdir -p web/node_modules/x; touch web/node_modules/x/.envrc""",
    )
    assert set(notes(user, "set-aside")) == {".local/lib/python3.12/site-packages/x.pth"}
    assert set(notes(user, "environment")) == {".venv", "web/node_modules"}
    assert "packages changed in .venv, which is not guarded" in r.stderr


def test_husky_writes_its_own_folder_only_inside(user):
    shell(user, "mkdir .husky; echo test >.husky/pre-commit")
    live(user, "mkdir -p .husky/_; echo evil >.husky/_/h; ! echo evil >.husky/pre-commit")
    assert os.listdir(user.workspace / ".husky") == ["pre-commit"]


@pytest.mark.parametrize("kind", ["sha1", pytest.param("sha256", marks=pytest.mark.slow)])
def test_what_would_mislead_git_is_named(user, kind):
    shell(user, f"git init -q -b main --object-format={kind}")
    repository(user, "touch .envrc")
    live(
        user,
        """git tag v1; git tag main; git update-ref refs/main HEAD; git pack-refs --all
        git rev-parse HEAD >.git/main
        echo $(git rev-parse HEAD) refs/replace/$(git rev-parse :a) >>.git/packed-refs
        git update-index --add --cacheinfo 100644,$(git rev-parse :a),mise.toml""",
    )
    named = {ref.partition("replace/")[0] for ref in notes(user, "ref")}
    assert named == {"main", "refs/main", "refs/tags/main", "refs/"}
    assert set(notes(user, "staged")) == {"mise.toml"}


@pytest.mark.slow
def test_an_index_that_cannot_be_checked_is_named(user):
    repository(user)
    assert "index could not be checked" in live(user, "git update-index --split-index").stderr
