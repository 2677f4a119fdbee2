"""The Python package. Each test is a script that an ordinary user runs, with nothing installed."""

import re
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

from lab import wait_until

PRELUDE = """
import asyncio, contextlib, errno, os, pathlib, subprocess, sys, time
import agentrun
from agentrun import AsyncSandbox, Sandbox, SandboxEnded

@contextlib.contextmanager
def raises(kind, text=""):
    caught = []
    try:
        yield caught
    except kind as error:
        assert text in str(error), str(error)
        caught.append(error)
    assert caught, f"no {kind}"
"""


@pytest.fixture
def python(user, lab):
    shutil.copytree(lab.source / "integrations/python/agentrun", user.tmp / "site/agentrun")
    user.env["PYTHONPATH"] = str(user.tmp / "site")

    def python(code, spawn=False):
        argv = ["python3", "-S", "-X", "dev", "-c", PRELUDE + textwrap.dedent(code)]
        if spawn:
            return user.host_spawn(*argv)
        done = user.host(*argv, status=0)
        assert done.stderr == ""  # such as a warning of a descriptor left open
        return done

    return python


@pytest.mark.root
def test_run_is_shaped_like_subprocess_run(python, user):
    user.write("sub/a.txt", "old")
    python("""
        r = agentrun.run("cat - a.txt; echo $A $B >&2; echo new >a.txt; exit 3", shell=True,
                         input="in ", text=True, capture_output=True, cwd="sub",
                         env={"A": "1,2", "B": None}, environ={**os.environ, "B": "b"})
        assert isinstance(r, subprocess.CompletedProcess)
        assert (r.returncode, r.stdout, r.stderr, r.outcome) == (3, "in old", "1,2 b\\n", "exited")
        assert pathlib.Path("sub/a.txt").read_text() == "old"
        assert r.result["changes"]["modified"] == 1
        assert [e["run"] for e in r.events("exit")] == [r.id]

        assert agentrun.run(["sh", "-c", "exit 125"]).outcome == "exited"
        with raises(subprocess.CalledProcessError):
            agentrun.run("false", check=True)
        with raises(subprocess.TimeoutExpired) as caught:
            agentrun.run(["sh", "-c", "echo so far; sleep 60"], timeout=1, capture_output=True)
        assert caught[0].stdout == b"so far\\n"
        with raises(FileNotFoundError, "no-such-command"):
            agentrun.run("no-such-command", capture_output=True)
        with raises(agentrun.Error, "wall"):
            agentrun.run("true", settings={"limits.wal": 5}, capture_output=True)
        with raises(TypeError, "alow"):
            agentrun.run("true", alow="a.test")
    """)


def test_policies_and_phases(python, user, net):
    good, bad = net.http("good.test"), net.http("bad.test")
    user.write("offline", "[network]\nallow = good.test\n")
    python("""
        with Sandbox(policy=pathlib.Path("offline"), settings={"network.widen": False}) as box:
            assert box.exec(["curl", "-s", "good.test/1"]).stdout == b"hello from good.test\\n"
            assert box.exec(["curl", "-s", "bad.test"]).returncode == 6
            assert box.set_policy("offline")["change"] == "narrower"
            assert box.exec(["curl", "-s", "good.test/2"]).returncode == 6
            with raises(agentrun.Error, "widen"):
                box.set_policy("offline", allow="bad.test")
        denied = {e["target"] for e in box.events("dns") if e["decision"] == "deny"}
        assert denied == {"bad.test", "good.test"} and box.result["denials"] >= 2
    """)
    assert [q.path for q in good.requests] == ["/1"] and bad.connections == []


def test_jobs_and_files(python):
    python("""
        before = os.listdir("/proc/self/fd")
        with Sandbox(name="box") as box:
            data = os.urandom(5 << 20)
            assert box.exec("cat", input=data).stdout == data
            assert box.exec("true", input=data).returncode == 0
            r = box.exec("echo $A; pwd >&2", shell=True, text=True, cwd="/tmp", env={"A": "é"})
            assert (r.stdout, r.stderr) == ("é\\n", "/tmp\\n")
            r = box.exec("echo a; echo b >&2", shell=True, merge_output=True)
            assert r.stdout == b"a\\nb\\n"
            seen = []
            r = box.exec(["seq", "99999"], output_limit=4, on_output=lambda n, b: seen.append(b))
            assert (r.stdout, r.truncated) == (b"1\\n2\\n", True)
            assert b"".join(seen).endswith(b"\\n99999\\n")

            box.exec("(sleep 0.1; echo late; touch /tmp/lived) &", shell=True)
            box.exec("until [ -e /tmp/lived ]; do sleep 0.05; done", shell=True, timeout=30)
            with raises(subprocess.TimeoutExpired):
                box.exec("setsid sleep 777 & sleep 777", shell=True, timeout=0.2)
            assert box.exec(["pgrep", "sleep"]).returncode == 1
            with raises(FileNotFoundError):
                box.exec("no-such-command")

            box.write_file("new/data", data)
            box.write_file("empty", "")
            assert Sandbox.attach("box").read_file("new/data") == data
            for kind, path in (FileNotFoundError, "none"), (IsADirectoryError, "new"):
                with raises(kind, path):
                    box.read_file(path)
            with raises(OSError, "Larger"):
                box.read_file("new/data", limit=1000)
            with raises(OSError, "Read-only"):
                box.write_file("/usr/x", "x")
            box.copy_out("new", "a:b")
            assert pathlib.Path("a:b/data").read_bytes() == data
            box.copy_in("a:b", "/tmp/back")
            assert box.read_file("/tmp/back/data") == data
        assert b"diff --git a/new/data b/new/data" in box.diff()
        assert box.result["outcome"] == "stopped" and os.listdir("/proc/self/fd") == before
    """)


def test_a_dead_sandbox_is_not_a_failed_command(python):
    python("""
        with Sandbox(settings={"network.tripwire": "answers.test"}) as box:
            with raises(subprocess.TimeoutExpired):
                box.wait(0.01)
            with raises(SandboxEnded) as caught:
                box.exec("curl answers.test; sleep 60", shell=True)
            assert caught[0].result["reason"] == "tripwire" == box.wait()["reason"]
            for call in box.status, lambda: box.read_file("x"), lambda: box.copy_out("x", "x"):
                with raises(SandboxEnded, "answers.test"):
                    call()

        with Sandbox() as box:
            os.kill(box.status()["pid"], 9)
            with raises(SandboxEnded, "supervisor died"):
                box.exec("true")
        assert box.result["reason"] == "crashed"
        with raises(agentrun.Error, "nonesuch"):
            Sandbox(policy="nonesuch").start()
    """)


def test_asyncio(python):
    python("""
        async def sample(n):
            async with AsyncSandbox() as box:
                # Each waits for the other, so they must run side by side.
                await box.exec(["mkfifo", "/tmp/pipe"], check=True)
                read, _ = await asyncio.gather(box.exec(["cat", "/tmp/pipe"], text=True),
                                               box.exec(f"echo {n} >/tmp/pipe", shell=True))
                return int(read.stdout)

        async def main():
            assert await asyncio.gather(*map(sample, range(8))) == list(range(8))
            async with AsyncSandbox() as box:
                job = asyncio.create_task(box.exec(["sleep", "777"]))
                while (await box.exec(["pgrep", "sleep"])).returncode != 0:
                    pass
                job.cancel()
                while (await box.exec(["pgrep", "sleep"])).returncode == 0:
                    pass
                assert job.cancelled()

            start = asyncio.create_task(AsyncSandbox(name="unwanted").start())
            await asyncio.sleep(0)
            start.cancel()

        asyncio.run(asyncio.wait_for(main(), 50))
        for _ in range(500):
            with contextlib.suppress(agentrun.Error):
                unwanted = Sandbox.attach("unwanted")
                break
            time.sleep(0.02)
        assert unwanted.wait(30)["outcome"] == "stopped"
    """)


def test_a_crashed_harness_leaves_no_sandbox(python, user):
    harness = python("Sandbox().start(); print('up', flush=True); time.sleep(60)", spawn=True)
    harness.wait_for("up")
    [run] = user.runs()
    assert not (run / "result.json").exists()
    harness.signal(signal.SIGKILL)
    wait_until((run / "result.json").exists)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_pip_installs_a_working_tool(lab, user, net, source):
    def pip(*args, **env):
        argv = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", *args]
        subprocess.run(argv, env={"PATH": user.env["PATH"], **env}, check=True)

    venv, offline = user.tmp / "venv", ["--no-index", "--no-build-isolation", "--no-cache-dir"]
    if source == "wheel":  # of what is built already
        build = lab.build.relative_to(lab.source)
        settings = f"BUILD={build}" + " SANITIZE=1" * lab.sanitized
        pip("wheel", *offline, "-w", user.tmp, lab.source, MAKEFLAGS=settings)
    else:
        pip("wheel", *offline, "-w", user.tmp, f"git+file://{lab.source}")
    [wheel] = user.tmp.glob("agentrun-*-py3-none-linux_*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip("--python", venv / "bin/python", "install", "--no-index", wheel)

    net.http("origin.test")
    code = "import agentrun; agentrun.run(['curl', '-s', 'origin.test'], allow='origin.test')"
    with lab.hidden(lab.source), lab.hidden(lab.prefix):
        assert user.host(venv / "bin/python", "-c", code).stdout == "hello from origin.test\n"
        assert "origin.test:80" in user.host(venv / "bin/agentrun", "log", "last").stdout

    # Of the system's libraries, the programs need only the C library.
    programs = [venv / "bin/agentrun", *venv.glob("libexec/agentrun/agentrun-*")]
    loaded = dict(re.findall(r"(lib[\w+-]+)\S* => (\S+)", user.host("ldd", *programs).stdout))
    assert {"libgit2", "libarchive", "libcurl", "libssl"} <= loaded.keys()
    outside = {name for name, path in loaded.items() if not path.startswith(str(venv))}
    assert outside <= {"libc", "libm", "libresolv", "libdl", "libpthread", "librt"}


def test_fork(python):
    python("""
        with Sandbox() as parent:
            parent.write_file("note", "set up")
            with parent.fork(name="child") as child:
                child.write_file("note", child.read_file("note") + b" and changed")
                assert Sandbox.attach("child").id == child.id != parent.id
                assert child.read_file("note") == b"set up and changed"
                assert parent.read_file("note") == b"set up"
            assert child.result["outcome"] == "stopped" and parent.result is None
            assert parent.fork(["grep", "-q", "changed", "note"]).wait()["exit_code"] == 1
        with raises(SandboxEnded):
            parent.fork()

        async def main():
            async with AsyncSandbox() as parent:
                await parent.write_file("note", "set up")
                for child in await asyncio.gather(parent.fork(), parent.fork()):
                    async with child:
                        assert await child.read_file("note") == b"set up"

        asyncio.run(main())
    """)
