"""apply that is killed, runs out of space, loses power or meets the user, at each system call."""

import collections
import contextlib
import os
import re
import shutil
import signal
import subprocess

import pytest

from changes_helpers import GIT, agent, shell, tree
from lab import kernel, wait_until

BEFORE = """seq 20 | tee edit both > moved; seq 21 > followed; echo old | tee gone to-folder
    mkdir to-file; echo old > to-file/x; ln -s edit link; printf '\\0old' > binary"""
WORK = """echo agent >> edit; sed -i s/^2$/agent/ both; echo new > new; rm -r gone to-folder to-file
    mkdir to-folder; mv moved to-folder; echo agent > to-file; ln -sf new link
    mv followed renamed; printf '\\0agent' > binary; ln new twin; chmod 500 to-folder"""
MEANWHILE = "sed -i s/^19$/host/ both followed; printf '\\0host' > binary"
COMMIT = f"git add -A; {GIT} commit -qm"
CHANGING = "mkdirat,linkat,symlinkat,renameat,renameat2,unlinkat,chmod,sendfile,fsync,syncfs"


class Scene:
    """One run and its conflicts with the host, which can be set up again and again."""

    def __init__(self, user, flag, git=False):
        self.user, self.flag, self.git = user, flag, git
        self.top = user.dir / "disk"
        self.top.mkdir()
        os.mkfifo(user.tmp / "go")
        self.work = self.top / "work"
        user.env["AGENTRUN_HOME"] = str(self.top / "state")
        # The same commits each time, so that the system calls are the same.
        user.env["GIT_AUTHOR_DATE"] = user.env["GIT_COMMITTER_DATE"] = "2001-01-01T00:00:00Z"

    def in_memory(self):
        kernel.mount("tmpfs", self.top, "tmpfs", options=f"uid={self.user.uid},mode=755")
        return self

    def prepare(self):
        def commit(message):
            return f"\n{COMMIT} {message}\n" if self.git else "\n"

        go = self.user.tmp / "go"
        init = f"\n{GIT} init -q --template=" if self.git else ""
        script = f"""chmod -Rf u+w work state || :; rm -rf work state; mkdir work; cd work
            {BEFORE}{init}{commit("base")}
            agentrun -q -- sh -ec "$0; echo; read x" 0<> {go} | {{
                read x; {MEANWHILE if self.flag else ":"}{commit("host")} echo > {go}; }}"""
        self.user.host("sh", "-ec", script, WORK + commit("agent") + ":", cwd=self.top, status=0)
        self.before = self.files()

    def files(self):
        return {
            re.sub(r"agent-\w+", "agent", path): entry
            for path, entry in tree(self.work).items()
            if not path.startswith(".git")
        }

    def apply(self, *prefix):
        return self.user.host_spawn(*prefix, "agentrun", "apply", *self.flag.split(), cwd=self.work)

    def strace(self, *options):
        return self.apply("strace", "-f", "-o", self.user.tmp / "calls", *options)

    def calls(self, kinds):
        """Applies once, and returns each system call as its name and its count among those."""
        self.prepare()
        self.status = self.strace("-e", f"trace={kinds}").wait().returncode
        assert self.status == (1 if self.flag == "--merge" else 0)
        self.after = self.files()
        names = re.findall(r"(?m)^\d+ +(\w+)\(", (self.user.tmp / "calls").read_text())
        return [(name, n + 1) for name, n in collections.Counter(names).items() for n in range(n)]

    def inject(self, call, what):
        name, count = call
        return self.strace("-e", f"trace={name}", "-e", f"inject={name}:{what}:when={count}")

    def check_nothing_is_torn(self, call):
        """Each file is a whole old or new one, and the moved file has at least one name."""
        now = self.files()
        whole = {content for _, content in (*self.before.values(), *self.after.values())}
        for path, (_, content) in now.items():
            sides = (side[path][1] for side in (self.before, self.after) if path in side)
            assert content in (whole if ".agentrun-draft" in path else sides), (call, path)
        assert "moved" in now or "to-folder/moved" in now, call
        assert self.before["followed"] in (now.get("followed"), now.get("renamed")) or (
            self.flag == "--force"
        ), call
        assert {"edit", "both", "link", "binary"} <= now.keys(), call
        empty = [p for p in self.work.glob(".git/**/*") if p.is_file() and not p.stat().st_size]
        assert [p for p in empty if p.suffix != ".lock"] == [], call

    def check_it_finishes(self, call):
        self.check_nothing_is_torn(call)
        again = self.apply().wait()
        assert (again.returncode, self.files()) == (self.status, self.after), (call, again)
        if self.flag == "--force":
            kept = [p.read_bytes() for p in self.top.glob("state/runs/*/replaced/*/*")]
            assert {self.before["both"][1], self.before["binary"][1]} <= set(kept), call
        if self.git:
            log = shell(self.user, "git fsck >&2; git status >&2; git log --all", cwd=self.work)
            assert "    agent\n" in log and "    host\n" in log, call


def check_kills(scene, kinds):
    calls, killed, prepared = scene.calls(kinds), 0, None
    for call in calls:
        if not prepared:
            scene.prepare()
            prepared = tree(scene.top)
        killed += scene.inject(call, "signal=KILL").wait().returncode == -signal.SIGKILL
        # Most calls come before the first write, and then the scene serves again.
        if tree(scene.top) != prepared:
            scene.check_it_finishes(call)
            prepared = None
    print(f"killed at {killed} of {len(calls)} system calls")
    # The number of calls for memory varies a little, and the first execve() cannot be stopped.
    assert killed > 0.9 * len(calls) > 10


@pytest.fixture(autouse=True)
def tracing(lab, user):
    lab.need("strace")
    user.env["ASAN_OPTIONS"] = user.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"


def test_a_kill_while_files_are_put_in_place_loses_nothing(user):
    check_kills(Scene(user, "--merge").in_memory(), "linkat,renameat2,syncfs")


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("flag", "git"), [("", False), ("--force", False), ("--merge", True)])
def test_a_kill_at_each_system_call_loses_nothing(user, flag, git):
    check_kills(Scene(user, flag, git).in_memory(), "all")


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("flag", ["--merge", "--force"])
def test_a_full_disk_at_each_write_loses_nothing(user, flag):
    scene = Scene(user, flag).in_memory()
    for call in scene.calls(CHANGING + ",write,fchmod"):
        scene.prepare()
        failed = scene.inject(call, "error=ENOSPC").wait()
        assert failed.returncode == 125 or scene.files() == scene.after, (call, failed)
        scene.check_it_finishes(call)


def stopped_process(user):
    calls = user.tmp / "calls"
    found = calls.exists() and re.search(r"(?m)^(\d+) +--- stopped by SIGSTOP", calls.read_text())
    return found and int(found[1])


def check_saves(scene, calls):
    """The user saves each file that apply is to replace or remove, while it stands still."""
    names, refused = ("edit", "gone", "new", "moved"), 0
    for call in calls:
        scene.prepare()
        (scene.user.tmp / "calls").unlink()
        applying = scene.inject(call, "signal=STOP")
        pid = wait_until(lambda: stopped_process(scene.user))
        shell(scene.user, f"echo saved | tee -a {' '.join(names)}", cwd=scene.work)
        os.kill(pid, signal.SIGCONT)
        refused += "it changed just now" in applying.wait().stderr
        now = scene.files()
        assert all(now[name][1].endswith(b"saved\n") for name in names), (call, applying)
        assert not [path for path in now if ".agentrun-draft" in path], call
    assert refused


def test_a_save_between_the_last_look_and_the_rename_survives(user):
    scene = Scene(user, "").in_memory()
    scene.calls("newfstatat,renameat,renameat2")
    lines = (user.tmp / "calls").read_text().splitlines()
    renames = [i for i, line in enumerate(lines) if re.search(r'rename.*"(edit|gone)"', line)]
    assert len(renames) == 2
    check_saves(scene, [("newfstatat", sum("fstatat(" in x for x in lines[:i])) for i in renames])


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_save_at_each_write_survives(user):
    scene = Scene(user, "").in_memory()
    check_saves(scene, scene.calls(CHANGING))


def test_rm_gc_from_and_a_second_apply_respect_a_running_one(user):
    scene = Scene(user, "").in_memory()
    scene.calls("linkat")
    scene.prepare()
    first = scene.inject(("linkat", 2), "signal=STOP")
    pid = wait_until(lambda: stopped_process(user))
    assert "is being applied" in user.run("rm", "last", cwd=scene.work, status=125).stderr
    assert "kept: 1 runs" in user.run("gc", "--all", status=0).stdout
    waiting = [scene.apply(), user.spawn("--from", "last", "--rm", sh="cat edit", cwd=scene.work)]
    for process in waiting:
        process.wait_for("waiting for another command")
    os.kill(pid, signal.SIGCONT)
    assert [process.wait().returncode for process in (first, *waiting)] == [0, 0, 0]
    assert waiting[0].stdout.startswith("0 applied") and waiting[1].stdout.endswith("20\nagent\n")
    assert scene.files() == scene.after


def test_a_workspace_that_fills_up_is_finished_later(user):
    kernel.mount("tmpfs", user.workspace, "tmpfs", options=f"size=1m,uid={user.uid}")
    shell(user, "echo old > moved; head -c 700k /dev/zero > filler")
    agent(user, "mv moved z; seq 90000 > big")
    assert "No space left" in user.run("apply", status=125).stderr
    assert shell(user, "ls -A; rm filler") == "filler\nmoved\n"
    user.run("apply", status=0)
    assert shell(user, "ls -A; cat z; tail -1 big") == "big\nz\nold\n90000\n"


def test_a_run_that_a_power_cut_damaged_is_refused(user):
    shell(user, "echo old > f")
    run = agent(user, "echo new > f").run_dir
    os.truncate(next(run.glob("files/[0-9]*/f")), 0)
    assert "not as the run left it" in user.run("apply", status=125).stderr
    assert shell(user, "cat f") == "old\n"


class Disk:
    """An ext4 on a loop device, which gives a renamed file no special care."""

    def __init__(self, scene):
        self.top, self.image = scene.top, scene.user.dir / "image"
        with self.image.open("wb") as file:
            file.truncate(16 << 20)
        owner = f"root_owner={scene.user.uid}:{scene.user.gid}"
        subprocess.run(["mkfs.ext4", "-q", "-b4096", "-N512", "-E", owner, self.image], check=True)
        if self.mount().returncode != 0:
            pytest.skip("no loop device can be mounted here, so no power cut is simulated")

    def mount(self):
        options = "loop,noauto_da_alloc,commit=600"
        return subprocess.run(["mount", "-o", options, self.image, self.top], check=False)

    def sync(self):
        subprocess.run(["sync", "-f", self.top], check=True)

    def cut(self, commit):
        """With `commit`, the journal gets all names to the disk first, but not their contents."""
        if commit:
            with contextlib.closing((self.top / "other").open("w")) as other:
                print("x", file=other, flush=True)
                os.fsync(other.fileno())
        copy = shutil.copy(self.image, self.image.with_suffix(".cut"))
        subprocess.run(["umount", self.top], check=True)
        os.replace(copy, self.image)
        assert self.mount().returncode == 0


@pytest.fixture
def disk_scene(lab, user, root):
    lab.need("mkfs.ext4")
    scene = Scene(user, "--force")
    return scene, Disk(scene)


@pytest.mark.parametrize("commit", [False, True])
def test_a_power_cut_after_success_loses_nothing(disk_scene, commit):
    scene, disk = disk_scene
    scene.calls("syncfs")
    shell(scene.user, "echo x > draft; mv draft control", cwd=scene.top)
    disk.cut(commit)
    control = scene.top / "control"
    assert control.read_text() == "" if commit else not control.exists()
    assert scene.files() == scene.after
    scene.check_it_finishes("the end")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("flag", "git"), [("--force", False), ("--merge", True)])
def test_a_power_cut_at_each_write_loses_nothing(disk_scene, flag, git):
    scene, disk = disk_scene
    scene.flag, scene.git = flag, git
    for call in scene.calls(CHANGING + ",rename,link,unlink"):
        scene.prepare()
        disk.sync()
        scene.inject(call, "signal=KILL").wait()
        disk.cut(commit=True)
        scene.check_it_finishes(call)
