"""files.live: an agent that tries to have its own file, or an old one, taken for the user's."""

import subprocess

import pytest

from changes_helpers import shell
from lab import wait_until
from live_helpers import Session, live, notes, repository

pytestmark = pytest.mark.slow

# commit CONTENT [PARENT] makes one that has only mise.toml, or with no content, no file.
COMMIT = r"""commit() {
    blob=$(echo $1 | git hash-object -w --stdin)
    tree=$(test -z "$1" || printf '100644 blob %s\tmise.toml\n' $blob)
    git commit-tree -m more ${2:+-p $2} $(printf %s "$tree" | git mktree)
}"""


def project(user):
    """A branch has mise.toml, which was different in the commit before."""
    repository(user)
    shell(user, f"{COMMIT}; git branch tools $(commit tools $(commit old))")


def test_a_mount_that_comes_too_late_vouches_for_nothing(user, lab):
    lab.need("strace")
    project(user)
    agent = Session(user)
    assert agent.succeeds("mkdir -p node_modules/x; echo x >.gdbinit")
    wait_until(lambda: agent.process.events("guard", action="set-aside"))
    calls = user.tmp / "calls"
    stall = ["-e", "trace=move_mount", "-e", "inject=move_mount:delay_enter=600s:when=1"]
    command = ["strace", "-o", calls, "-I1", *stall, "-p", str(agent.guard(lab))]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            assert agent.succeeds("echo tools >draft; mv draft mise.toml")
            wait_until(lambda: "move_mount(" in calls.read_text())
            assert agent.succeeds("echo evil >mise.toml; mv mise.toml node_modules/x/.envrc")
        finally:
            tracer.kill()
    assert agent.succeeds("mv node_modules/x sub")
    agent.end()
    assert "sub/.envrc" in notes(user, "set-aside")


@pytest.mark.parametrize("content", ["tools", "old"])
def test_a_file_that_has_passed_as_a_commits_is_named(user, content):
    project(user)
    r = live(user, f"echo {content} >mise.toml")
    assert (user.workspace / "mise.toml").exists()
    assert "mise.toml is now as one of your commits has it" in r.stderr


def test_a_file_that_is_as_it_was_at_the_start_is_not_named(user):
    repository(user, "echo one >.envrc")
    agent = Session(user)
    shell(user, "rm .envrc; sleep 0.3; git restore .envrc")
    assert ".envrc" not in agent.end().stderr


@pytest.mark.parametrize("content", ["tools", "old"])
def test_a_commit_that_revives_an_old_version_is_named(user, content):
    project(user)
    live(user, f"{COMMIT}; git branch new $(commit {content} main)")
    assert set(notes(user, "committed")) == ({"mise.toml"} if content == "old" else set())


def test_a_commit_deep_in_the_agents_history_stays_the_agents(user):
    project(user)
    bury = "at=$(commit evil); for i in $(seq 55); do at=$(commit '' $at); done"
    live(user, f"{COMMIT}; {bury}; git branch deep $at")
    assert set(notes(user, "committed")) == {"mise.toml"}
    shell(user, "git branch -f deep deep~20")
    live(user, "echo evil >mise.toml")
    assert set(notes(user, "set-aside")) == {"mise.toml"}


def test_a_branch_from_deep_in_the_users_history_brings_none_of_that_up(user):
    repository(user)
    bury = "at=$(commit '' $(commit old)); for i in $(seq 55); do at=$(commit '' $at); done"
    shell(user, f"{COMMIT}; {bury}; git branch deep $at")
    live(user, f"{COMMIT}; git branch new $(commit '' deep~55)")
    assert notes(user, "committed") == notes(user, "unchecked") == {}


@pytest.mark.parametrize("content", ["tools", "evil"])
def test_a_commit_from_another_work_tree_stays_the_agents(user, content):
    project(user)
    shell(user, "git worktree add -q ../other")
    script = f"{COMMIT}; git branch evil $(commit evil)"
    user.run("--set", "files.live=yes", sh=script, cwd="../other", status=0)
    live(user, f"echo {content} >mise.toml")
    assert (user.workspace / "mise.toml").exists() == (content == "tools")


def test_a_folder_that_passes_for_a_work_tree_is_named(user):
    project(user)
    live(user, "mkdir -p sub/.git plain; echo tools | tee sub/mise.toml >plain/mise.toml")
    assert set(notes(user, "work-tree")) == {"sub"}
    assert set(notes(user, "set-aside")) == {"plain/mise.toml"}


SWAP = """
import os, time
fd = os.open("draft", os.O_PATH)
open("ready", "w")
while not os.path.exists("go"):
    time.sleep(0.01)
for text in {texts}:
    with open(f"/proc/self/fd/{{fd}}", "w") as file:
        file.write(text)
open("done", "w")
"""


@pytest.mark.parametrize("texts", [[], ["evil", "one\n"]])
def test_a_save_that_the_agent_has_changed_for_a_while_is_named(user, texts):
    repository(user, "echo one | tee .envrc >.gdbinit")
    user.write("swap.py", SWAP.format(texts=texts))
    agent = Session(user)
    assert agent.succeeds("echo one >draft; echo two >other; python3 -IS swap.py &")
    wait_until((user.workspace / "ready").exists)
    # Saves are looked into in their order, and the second is named then.
    shell(user, "mv draft .envrc; mv other .gdbinit")
    wait_until(lambda: agent.process.events("guard", action="replaced", path=".gdbinit"))
    user.write("go", "")
    wait_until((user.workspace / "done").exists)
    agent.end()
    assert (".envrc" in notes(user, "replaced")) == bool(texts)
