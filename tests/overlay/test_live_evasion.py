"""files.live: an agent that tries to slip a path past the guard, or to hold the guard up."""

import os
import stat
import subprocess

import pytest

from changes_helpers import shell
from lab import wait_until
from live_helpers import LIVE, Session, live, notes, repository


def script(user, code):
    user.write("script.py", code)
    return "python3 -IS script.py"


def is_set_aside(agent, path):
    return wait_until(lambda: agent.process.events("guard", action="set-aside", path=path), 10)


def test_a_repository_made_in_a_closed_folder_is_seen(user):
    agent = Session(user)
    assert agent.succeeds(
        "mkdir -p x/b; cd x/b; chmod 0 ..; mkdir objects refs; printf '[core]\\npager=x' >config"
    )
    assert is_set_aside(agent, "x/b/config")
    assert agent.succeeds("chmod 700 x")


LEASE = """
import fcntl, os, signal, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
os.mkdir("sub")
fd = os.open("pointer", os.O_CREAT | os.O_RDONLY)
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
os.rename("pointer", "sub/.git")
if not os.fork():
    time.sleep(60)
"""


@pytest.mark.slow
def test_a_lease_does_not_hold_the_guard_up(user):
    command = script(user, LEASE)
    agent = Session(user)
    assert agent.succeeds(f"{command}; sleep 0.2; touch .envrc")
    assert is_set_aside(agent, ".envrc")


MAPPED = """
import mmap, os, time
os.makedirs("sub/.git")
with open("sub/.git/config", "w+") as file:
    print(" " * 99, file=file, flush=True)
    view = mmap.mmap(file.fileno(), 0)
if not os.fork():
    time.sleep(60)
"""


@pytest.mark.slow
def test_settings_that_could_change_without_an_event_are_set_aside(user):
    command = script(user, MAPPED)
    agent = Session(user)
    assert agent.succeeds(command)
    assert is_set_aside(agent, "sub/.git/config")


BURY = """
import os
for i in range(300):
    os.makedirs(f"one/{i}")
for i in range(300_000):
    os.rename("one", "two")
    os.rename("two", "one")
    if i == 50:
        os.mkdir("sub")
        open("sub/.envrc", "w").close()
    if i > 50 and not os.path.exists("sub/.envrc"):
        break
else:
    exit(1)
"""


@pytest.mark.slow
def test_a_flood_of_folders_does_not_bury_one(user):
    live(user, script(user, BURY))


def test_the_strategy_of_a_cherry_pick_is_set_aside_at_the_end(user):
    repository(user)
    live(user, "mkdir .git/sequencer; git config -f .git/sequencer/opts options.strategy x/../y")
    assert set(notes(user, "set-aside")) == {".git/sequencer/opts"}


def test_no_program_stays_setuid(user):
    shell(user, "touch mine; chmod 4755 mine; sleep 0.05")
    live(user, "touch new; chmod 6755 new")
    assert stat.S_IMODE((user.workspace / "new").stat().st_mode) == 0o755
    assert stat.S_IMODE((user.workspace / "mine").stat().st_mode) == 0o4755


def test_the_guard_does_not_tell_which_files_the_host_has(user):
    repository(user)
    private = user.write(user.home / "private", "")
    agent = Session(user)
    plant = f"mkdir -p .git/worktrees/w; cd .git/worktrees/w; echo {private} >gitdir"
    assert agent.succeeds(f"{plant}; touch HEAD; echo ../.. >commondir")
    assert agent.succeeds("sleep 0.3; touch .envrc") and is_set_aside(agent, ".envrc")
    assert not agent.succeeds("test -L .git/worktrees/w/gitdir")


def test_a_made_up_work_tree_keeps_no_commit_from_undo(user):
    repository(user)
    shell(user, "git init -q ../other")
    other = user.workspace.parent / "other"
    live(
        user,
        f"""git commit -qm two --allow-empty; mkdir -p .git/worktrees/w; cd .git/worktrees/w
        echo {other}/.git >gitdir; cp ../../HEAD .; echo ../.. >commondir""",
    )
    user.run("undo", status=0)
    assert shell(user, "git log -1 --format=%s") == "one\n"


def test_another_users_closed_folder_does_not_end_the_run(user, other_user):
    agent = Session(user)
    data = user.workspace.parent / "data"
    data.mkdir(0o700)
    os.chown(data, other_user.uid, other_user.gid)
    data.rename(user.workspace / "data")
    assert agent.succeeds("sleep 0.3; touch .envrc") and is_set_aside(agent, ".envrc")
    agent.end()


@pytest.mark.slow
def test_a_path_taken_to_gits_draft_is_no_way_in_later(user):
    repository(user)
    shell(user, "cp .git/config .git/config.lock; echo '[my]\nown=1' >>.git/config.lock")
    hold = "import os, sys; fd = os.open('.git/config.lock', os.O_PATH); print('held'); input()"
    write = "open(f'/proc/self/fd/{fd}', 'a').write('[core]\\nfsmonitor=./evil\\n')"
    agent = user.spawn(*LIVE, "--", "python3", "-uISc", f"{hold}; {write}", stdin=subprocess.PIPE)
    agent.wait_for("held")
    shell(user, "mv .git/config.lock .git/config; sleep 1.2")  # longer than a save takes to settle
    agent.send("\n")
    agent.wait(status=0)
    settings = shell(user, "git config -l --local")
    assert "my.own=1" in settings and "evil" not in settings


def test_an_index_that_leads_out_of_the_work_tree_is_set_aside(user):
    repository(user, "mkdir xx; touch xx/.rc")
    agent = Session(user)
    assert agent.succeeds("cp -rL .git copy.git; git status")
    assert agent.succeeds("sed -i 's,xx/.rc,../.rc,' .git/index")
    assert is_set_aside(agent, ".git/index")
    agent.end()
    assert set(notes(user, "set-aside")) == {".git/index"}


SERVE = """
import socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
print("listening", flush=True)
if sys.argv[2:]:
    socket.socket(socket.AF_UNIX).connect(sys.argv[1])
else:
    server.accept()
    print("reached")
"""


@pytest.mark.parametrize("late", [False, True])
def test_the_hosts_sockets_in_the_workspace_lead_nowhere(user, late):
    def serve(path):
        server = user.host_spawn("python3", "-IS", "script.py", path)
        server.wait_for("listening")
        return server

    def reach(path):
        code = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
        return agent.succeeds(f'python3 -ISc "{code}"')

    command, given = script(user, SERVE), user.workspace.parent / "given"
    shell(user, f"mkdir -p {given}; {command} stale self")
    serve(given / "socket")
    server = None if late else serve("socket")
    agent = Session(user, "--write", given)
    if late and agent.process.events("start")[0]["landlock"] < 9:
        pytest.skip("Landlock judges sockets from its version 9")
    server = server or serve("socket")
    assert not reach("socket") and reach(given / "socket")
    assert agent.succeeds(f"rm stale && {command} stale self")
    assert "reached" not in server.stdout
