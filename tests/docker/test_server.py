"""The server itself: its socket, its limits, the policy, and how it ends."""

import json
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from docker_engine import add_image
from lab import clients, setups, wait_until
from lab.images import entry, layer

FETCH = (
    "exec 3<>/dev/tcp/$0/80 && printf 'GET / HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n' $0 >&3 && cat <&3"
)
CONNECT = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.sendall(b"GET /_ping HTTP/1.0\\r\\n\\r\\n")
sys.exit(not client.recv(100))
"""


def test_a_harness_runs_under_the_policy(user, lab, net):
    good, bad = net.http("good.test"), net.http("bad.test")
    add_image(user)
    clients.docker(lab, user)
    script = """docker run -d --name task box sleep 600
        docker exec task bash -c "$0" good.test; docker exec task bash -c "$0" bad.test; exit 3"""
    flags = ["--allow", "good.test", "--group", "g", "--result", "summary.json"]
    r = user.run("docker", *flags, "--", "sh", "-c", script, FETCH, status=3)
    assert "hello from good.test" in r.stdout and len(good.requests) == 1
    assert bad.connections == [] and "bad.test" not in net.resolver.names
    egress_hash = user.run("policy", "hash", "offline", "--allow", "good.test").stdout.strip()
    for words in "1 container ran", "add --allow bad.test", egress_hash, "report --group g":
        assert words in r.stderr
    summary = json.loads((user.workspace / "summary.json").read_text())
    [row] = summary["containers"]
    assert (summary["egress_hash"], row["name"]) == (egress_hash, "task") and row["denials"] > 0
    assert user.run("ps", "--json", status=0).stdout == ""
    user.run("verify", "g/task", status=0)
    assert row["run"] in user.run("report", "--group", "g", "-o", "-", status=0).stdout
    user.run("report", "--group", "other", "-o", "-", status=125)


def test_a_request_narrows_and_never_widens(serve, net):
    good = net.http("good.test")
    engine = serve("--allow", "good.test", "--set", "limits.memory=100M")
    for name, mode, memory in ("less", "none", 50 << 20), ("more", "bridge", 500 << 20):
        host = {"NetworkMode": mode, "Memory": memory}
        engine.start(name, "bash", "-c", FETCH, "good.test", HostConfig=host)
        assert (engine.wait(name) == 0) == (name == "more") == bool(good.connections)
        run = engine.inspect(name)["GraphDriver"]["Data"]["Run"]
        policy = (engine.user.state / "runs" / run / "policy.ini").read_text()
        assert f"memory = {min(memory >> 20, 100)}M" in policy


def test_refusals_and_warnings(engine):
    for host in (
        {"Privileged": True},
        {"privileged": True},
        *({f"{kind}Mode": "host"} for kind in "Network Pid Ipc UTS Userns Cgroupns".split()),
        {"Devices": [{"PathOnHost": "/dev/kvm"}]},
        {"DeviceRequests": [{"Count": -1, "Capabilities": [["gpu"]]}]},
        {"Binds": [f"{engine.socket}:/var/run/docker.sock"]},
        {"Binds": [f"{engine.user.state}:/state:ro"]},
    ):
        reply = engine.api("POST", "/containers/create", {"Image": "box", "HostConfig": host}, 403)
        assert reply.json["message"]
    assert engine.api("GET", "/containers/json?all=1").json == []
    command = ["box", "cat", "/proc/self/status"]
    r = engine.docker("run", "--cap-add", "SYS_ADMIN", *command)
    assert "drops CapAdd" in r.stderr
    assert not int(r.stdout.split("CapBnd:")[1].split()[0], 16) & 1 << 21


@pytest.mark.slow
def test_a_limit_ends_the_container_and_says_so(serve):
    engine = serve("--timeout", "300ms")
    engine.start("c")
    assert engine.wait("c") == 137 and "has ended" in engine.inspect("c")["State"]["Error"]
    assert "files" in engine.api("POST", "/containers/c/start", status=409).json["message"]
    engine.server.signal(signal.SIGTERM)
    assert "was ended" in engine.server.wait(0).stderr


def test_versions_and_errors(engine):
    assert engine.api("HEAD", "/_ping", status=200).headers["Api-Version"] == "1.47"
    assert engine.api("GET", "/v1.24/version", status=200).json["MinAPIVersion"] == "1.24"
    for method, path, body, status, words in (
        ("GET", "/v1.99/version", None, 400, "too new"),
        ("GET", "/v1.12/version", None, 400, "too old"),
        ("POST", "/v1.47/swarm/init", {}, 501, "POST /swarm/init"),
        ("GET", "/containers/none/json", None, 404, "No such container: none"),
        ("GET", "/containers/%00/json", None, 400, "percent-encoded"),
        ("POST", "/containers/create", "{", 400, "invalid JSON"),
        ("POST", "/containers/create", {"Image": "none"}, 404, "No such image"),
        ("POST", "/containers/create", {"Image": "box", "Cmd": [1]}, 400, "Cmd"),
        ("POST", "/containers/create?name=a/b", {"Image": "box"}, 400, "Invalid container name"),
        ("POST", "/containers/create", " " * (5 << 20), 413, "4 MiB"),
        ("GET", "/" + "x" * (2 << 20), None, 431, "1 MiB"),
    ):
        assert words in engine.api(method, path, body, status).json["message"]


def test_only_the_caller_can_connect(engine, user, other_user):
    assert stat.S_IMODE(engine.socket.stat().st_mode) == 0o600
    client = ["python3", "-c", CONNECT, engine.socket]
    user.host(*client, status=0)
    user.run("-q", "--write", engine.socket, "--", *client, status=1)
    engine.socket.chmod(0o666)
    other_user.host(*client, status=1)
    assert "in use" in user.run("docker", "--socket", engine.socket, status=125).stderr
    user.host(*client, status=0)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_containers_end_with_the_server(serve, user, lab, ending):
    user.env["TMPDIR"] = "/tmp"
    before = set(Path("/tmp").glob("agentrun-docker-*"))
    engine = serve()
    [folder] = set(Path("/tmp").glob("agentrun-docker-*")) - before
    engine.start("running", "sh", "-c", "trap '' TERM; sleep 600")
    engine.start("paused")
    engine.api("POST", "/containers/paused/pause", status=204)
    engine.start("exited", "id")
    engine.server.signal(ending)
    engine.server.wait()
    wait_until(lambda: user.run("ps", "--json", status=0).stdout == "")
    assert ["sleep", "600"] not in lab.processes().values()
    assert all((run / "result.json").exists() for run in user.runs())
    assert engine.socket.exists() == folder.exists() == (ending == signal.SIGKILL)
    serve().api("GET", "/_ping", status=200)
    assert not folder.exists()


def test_the_command_gets_signals_and_gives_its_status(user):
    script = "trap 'exit 5' TERM; echo $DOCKER_HOST $DOCKER_CONTEXT; sleep 600 >&- 2>&- & wait"
    r = user.spawn("docker", "-q", sh=script, env={"DOCKER_CONTEXT": "other"}).wait_for("sock\n")
    r.signal(signal.SIGTERM)
    assert r.wait(5).stderr == ""
    assert not Path(r.stdout.strip().removeprefix("unix://")).parent.exists()
    user.run("docker", "--", "no-such-harness", status=127)


def test_a_container_replays_with_its_execs_and_copies(serve, net, user):
    good = net.http("good.test")
    engine = serve("--record", "--allow", "good.test", "--group", "g")
    engine.start("c")
    engine.api("PUT", "/containers/c/archive?path=/tmp", layer(entry("fetch", FETCH)), 200)
    engine.sh("c", 'bash -c "$(cat /tmp/fetch)" good.test | cat >/tmp/page; echo >/tmp/new')
    engine.sh("c", "cat /etc/hostname")
    engine.api("GET", "/containers/c/archive?path=/tmp/new", status=200)
    engine.api("GET", "/containers/c/top", status=200)
    engine.api("POST", "/containers/c/stop", status=204)
    engine.api("DELETE", "/containers/c", status=204)
    assert "is the same as run" in user.run("replay", "--pause=0", "g/c").stderr
    assert len(good.requests) == 1


@pytest.mark.slow
def test_one_user(serve):
    engine = serve("--set", "sandbox.users=one")
    engine.start("c", User="1234")
    engine.api("PUT", "/containers/c/archive?path=/tmp", layer(entry("f", "x", uid=5)), 200)
    assert engine.sh("c", "id -u; cat /tmp/f") == "1234\nx"
    engine.api("POST", "/containers/c/restart", status=204)
    assert engine.sh("c", "id -u", User="alice:root") == "1000\n"


@pytest.mark.slow
def test_clients_at_once(engine):
    def live(number):
        name = f"c{number % 3}"
        engine.api("POST", f"/containers/create?name={name}", config)
        for step in "start", "pause", "restart?t=0", "kill", "start":
            statuses.add(engine.api("POST", f"/containers/{name}/{step}").status)
        statuses.add(engine.api("DELETE", f"/containers/{name}?force=1").status)

    config, statuses = {"Image": "box", "Cmd": ["sleep", "600"]}, set()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(live, range(12)))
    assert 204 in statuses and statuses <= {204, 304, 404, 409}
    assert engine.api("GET", "/containers/json?all=1").json == []
    assert engine.user.run("ps", "--json", status=0).stdout == ""


@pytest.mark.slow
def test_under_gvisor(serve, lab, user):
    user.env.update(setups.gvisor_variables(lab))
    engine = serve("--set", "sandbox.kernel=gvisor")
    engine.start("c", HostConfig={"Runtime": "runsc"})
    engine.sh("c", "echo kept >/file")
    engine.api("POST", "/containers/c/restart", status=204)
    assert engine.sh("c", "cat /file") == "kept\n"
    assert b"kept" in engine.api("GET", "/containers/c/archive?path=/file", status=200).body
    assert "containers have one user" in engine.server.stderr


def test_the_policy_names_any_sandbox(user):
    script = "uname -n; cat /etc/hostname; getent hosts here"
    r = user.run("--set", "sandbox.hostname=here", sh=script, status=0)
    assert r.stdout.split() == ["here", "here", "127.0.1.1", "here"]
    assert user.run(sh="cat /etc/hostname", status=0).stdout == "sandbox\n"
    user.run("--set", "sandbox.hostname=a b", sh="true", status=125)
