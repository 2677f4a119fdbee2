"""A container's life, through the real client where that adds something."""

import json
import socket
from subprocess import PIPE

import pytest

from docker_engine import add_image
from lab import images, wait_until
from many_users import needs_many


@pytest.mark.root
def test_run_passes_streams_and_status(engine):
    script = "cat; echo $A $PWD $(cat /etc/hostname) >&2; exit 7"
    flags = ["--rm", "-i", "-e", "A=1", "-w", "/new/folder", "-h", "here"]
    r = engine.docker("run", *flags, "box", "sh", "-c", script, input="x" * 300_000, status=7)
    assert (r.stdout, r.stderr) == ("x" * 300_000, "1 /new/folder here\n")
    assert engine.api("GET", "/containers/json?all=1").json == []
    assert engine.user.run("ps", "--json", status=0).stdout == ""


def test_a_command_that_cannot_start(engine):
    for args, status, words in (
        (["box", "missing"], 127, "executable file not found"),
        (["box", "/etc/passwd"], 126, "permission denied"),
        (["-u", "bob", "box", "id"], 125, "unable to find user bob"),
    ):
        assert words in engine.docker("run", "--rm", *args, status=status).stderr
    assert engine.api("GET", "/containers/json?all=1").json == []


@pytest.mark.slow
def test_the_image_completes_the_request(engine, user):
    settings = {"Entrypoint": ["sh", "-c"], "Cmd": ["echo $A $B $PWD"], "WorkingDir": "/tmp"}
    add_image(user, "app", Env=["A=image", "B=image"], Labels={"x": "1"}, **settings)
    engine.api("POST", "/containers/create?name=c", {"image": "app", "env": ["B=own"]}, 201)
    engine.api("POST", "/containers/c/start", status=204)
    assert (engine.wait("c"), engine.logs("c")) == (0, "image own /tmp\n")
    config = engine.inspect("c")["Config"]
    assert (config["Env"], config["Labels"]) == (["B=own", "A=image"], {"x": "1"})


def test_restart_keeps_files_and_no_process(engine):
    engine.start("c")
    engine.sh("c", "echo kept >/file; sleep 599 >/dev/null 2>&1 &")
    wait_until(lambda: len(engine.api("GET", "/containers/c/top").json["Processes"]) == 2)
    engine.api("POST", "/containers/c/start", status=304)
    engine.docker("restart", "c")
    assert engine.sh("c", "cat /file") == "kept\n"
    [process] = engine.api("GET", "/containers/c/top").json["Processes"]
    assert (process[0], process[-1]) == ("root", "sleep 600")
    assert len(engine.user.runs()) == 1


def test_stop_signals_only_the_command_and_then_kills(engine):
    script = "trap 'kill -0 $! && echo child lives' TERM; sleep 600 & echo up; wait; wait"
    engine.start("c", "bash", "-c", script)
    wait_until(lambda: engine.logs("c") == "up\n")
    engine.api("DELETE", "/containers/c", status=409)
    engine.api("POST", "/containers/c/kill?signal=TERM", status=204)
    wait_until(lambda: engine.logs("c") == "up\nchild lives\n")
    engine.api("POST", "/containers/c/stop?t=0&signal=CONT", status=204)
    assert engine.wait("c") == 137
    engine.api("POST", "/containers/c/stop", status=304)
    engine.api("POST", "/containers/c/kill", status=409)
    engine.api("POST", "/containers/c/exec", {"Cmd": ["id"]}, 409)


def test_pause(engine, lab):
    def state():
        [pid] = [pid for pid, argv in lab.processes().items() if argv == ["sleep", "600"]]
        with open(f"/proc/{pid}/stat") as file:
            return file.read().split()[2]

    engine.start("c")
    wait_until(lambda: ["sleep", "600"] in lab.processes().values())
    engine.api("POST", "/containers/c/pause", status=204)
    assert (state(), engine.inspect("c")["State"]["Status"]) == ("t", "paused")
    engine.api("POST", "/containers/c/exec", {"Cmd": ["id"]}, 409)
    engine.api("POST", "/containers/c/unpause", status=204)
    wait_until(lambda: state() == "S")
    engine.api("POST", "/containers/c/pause", status=204)
    engine.api("DELETE", "/containers/c?force=1", status=204)


@pytest.mark.slow
def test_restart_policy(engine):
    policy = {"RestartPolicy": {"Name": "on-failure", "MaximumRetryCount": 2}}
    engine.start("c", "sh", "-c", "echo try; exit 3", HostConfig=policy)
    wait_until(lambda: engine.inspect("c")["State"]["Status"] == "exited")
    assert (engine.logs("c"), engine.inspect("c")["RestartCount"]) == ("try\n" * 3, 2)


def test_list_rename_and_prune(engine):
    def names(**filters):
        query = json.dumps(filters, separators=",:")
        rows = engine.api("GET", f"/containers/json?all=1&filters={query}", status=200).json
        return [row["Names"][0] for row in rows]

    engine.start("one", Labels={"team": "a"})
    engine.start("two", "sh", "-c", "exit 4", Labels={"team": "b"})
    engine.create("three", "id")
    engine.wait("two")
    assert names() == ["/three", "/two", "/one"] == names(ancestor=["box"])
    assert names(label=["team"]) == ["/two", "/one"] == names(before=["three"])
    assert names(label={"team=b": True}) == ["/two"] == names(exited=["4"])
    assert names(name=["^/t.*e$"]) == ["/three"] == names(status=["created"])
    engine.api("GET", '/containers/json?filters={"colour":["red"]}', status=400)
    engine.api("POST", "/containers/one/rename?name=two", status=409)
    engine.api("POST", "/containers/one/rename?name=first", status=204)
    assert len(engine.api("POST", "/containers/prune").json["ContainersDeleted"]) == 2
    assert engine.docker("ps", "--format={{.Names}} {{.State}}").stdout == "first running\n"


def test_logs(engine):
    engine.start("c", "sh", "-c", "echo 1; echo 2; printf 3; read x; echo 4 >&2", OpenStdin=True)
    follower = engine.spawn("logs", "-f", "c").wait_for("3")
    assert engine.logs("c", "tail=2") == "2\n3"
    assert engine.logs("c", "tail=0") == "" == engine.logs("c", "since=4000000000")
    assert engine.logs("c", "timestamps=1&tail=1").endswith("Z 3")
    engine.docker("attach", "c", input="go\n")
    follower.wait(0)
    assert (follower.stdout, follower.stderr) == ("1\n2\n3", "4\n")


@pytest.mark.slow
def test_a_reader_loses_nothing_though_the_log_is_cut(engine):
    script = (
        "docker run --name c box head -c 200M /dev/zero | (sleep 3; wc -c); docker logs c | wc -c"
    )
    whole, kept = map(int, engine.user.host("sh", "-ec", script, status=0).stdout.split())
    assert whole == 200 << 20 and 60 << 20 < kept <= 64 << 20


@pytest.mark.slow
def test_terminal(engine):
    client = engine.spawn("run", "-it", "--name", "c", "box", "sh", tty=True).wait_for("# ")
    engine.api("POST", "/containers/c/resize?h=31&w=97", status=200)
    client.send("stty size\n")
    client.wait_for("31 97")
    client.send("\x10\x11")
    client.wait()
    assert engine.inspect("c")["State"]["Running"]


def test_exec(engine):
    engine.start("c", Env=["A=container"], WorkingDir="/tmp")
    script = "cat; echo $A $B $PWD >&2; exit 9"
    r = engine.docker("exec", "-ie", "B=exec", "c", "sh", "-c", script, input="in", status=9)
    assert (r.stdout, r.stderr) == ("in", "container exec /tmp\n")
    assert "executable file not found" in engine.docker("exec", "c", "nope", status=127).stdout
    assert engine.sh("c", "id -un; echo $HOME", User="alice") == "alice\n/home/alice\n"
    assert engine.sh("c", "stty size", Tty=True, ConsoleSize=[11, 22]) == "11 22\r\n"
    engine.api("POST", "/containers/c/exec", {"Cmd": ["id"], "Privileged": True}, 403)


@pytest.mark.slow
def test_an_exec_outlives_its_client_and_not_its_container(engine):
    engine.start("c")
    client = engine.spawn("exec", "-i", "c", "sh", "-c", "echo up; cat; sleep 599", stdin=PIPE)
    client.wait_for("up").signal(9)
    [job] = engine.inspect("c")["ExecIDs"]
    wait_until(lambda: b"sleep 599" in engine.api("GET", "/containers/c/top").body)
    engine.api("POST", "/containers/c/kill", status=204)
    wait_until(lambda: engine.api("GET", f"/exec/{job}/json").json["ExitCode"] == 137)


def test_health(engine):
    def status():
        return engine.inspect("c")["State"]["Health"]["Status"]

    check = {"Test": ["CMD-SHELL", "cat /ok"], "Interval": 50_000_000, "Retries": 2}
    engine.start("c", Healthcheck=check)
    wait_until(lambda: status() == "unhealthy")
    engine.sh("c", "echo fine >/ok")
    wait_until(lambda: status() == "healthy")
    assert engine.inspect("c")["State"]["Health"]["Log"][-1]["Output"] == "fine\n"
    assert engine.api("GET", "/containers/json").json[0]["Status"].endswith("(healthy)")


@pytest.mark.slow
def test_a_port_is_open_while_its_container_runs(engine, user, lab):
    def greeting(port):
        with socket.create_connection(("127.0.0.1", port)) as client:
            try:
                return client.recv(10)
            except ConnectionResetError:
                return None

    def config(port):
        return {"Image": "web", "HostConfig": {"PortBindings": {"80/tcp": [{"HostPort": port}]}}}

    lab.need("socat")
    add_image(user, "web", *images.program_entries("socat"))
    listen = ["socat", "TCP-LISTEN:80,fork,reuseaddr"]
    engine.start("a", *listen, "SYSTEM:echo a", **config(""))
    address, port = engine.docker("port", "a", "80").stdout.strip().split(":")
    assert address == "127.0.0.1" and wait_until(lambda: greeting(int(port))) == b"a\n"
    engine.create("b", *listen, "SYSTEM:echo b", **config(port))
    assert (
        "already allocated" in engine.api("POST", "/containers/b/start", status=500).json["message"]
    )
    for old, new in "ab", "ba":
        engine.api("POST", f"/containers/{old}/kill", status=204)
        engine.api("POST", f"/containers/{new}/start", status=204)
        assert wait_until(lambda: greeting(int(port))) == f"{new}\n".encode()


@needs_many
@pytest.mark.slow
def test_commit(engine):
    engine.start("c", Env=["A=1"])
    engine.sh("c", "echo new >/file; chown 1000 /file")
    engine.docker("commit", "-c", 'CMD ["sh", "-c", "stat -c %U /file; echo $A"]', "c", "made:1")
    assert engine.docker("run", "--rm", "made:1").stdout == "alice\n1\n"
    engine.api("POST", "/commit?container=c&changes=RUN+id", status=400)
    assert engine.inspect("c")["State"]["Status"] == "running"
