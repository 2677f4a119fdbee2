"""Binds and volumes."""

import os
import signal

import pytest

from docker_engine import add_image
from lab import images


def test_binds_that_would_lead_around_the_policy(serve, user):
    data = user.write("data/file", "kept").parent
    (user.workspace / "link").symlink_to(user.state)
    os.mkfifo(user.workspace / "fifo")
    engine = serve("--read", data)
    for source, cause in {
        engine.socket: "socket",
        engine.socket.parent: "socket",
        "/": "socket",
        "/var/run/docker.sock": "around the policy",
        user.state: "state directory",
        user.workspace / "link/new": "state directory",
        user.workspace / "fifo": "needs `write`",
        "/dev/tty": "needs `write`",
        data / "file": "read-only",
    }.items():
        body = {"Image": "box", "HostConfig": {"Binds": [f"{source}:/mnt"]}}
        assert cause in engine.api("POST", "/containers/create", body, 403).json["message"]
    assert not (user.state / "new").exists()
    engine.start("one", HostConfig={"Binds": [f"{data}/file:/mnt:ro"]})
    assert engine.sh("one", "cat /mnt") == "kept"


def test_a_bind_cannot_change_the_policy(serve, user):
    policy = user.write("project/task.ini", "[network]\n")
    engine = serve("-p", policy)
    above = {"Image": "box", "HostConfig": {"Binds": [f"{user.workspace}:/app"]}}
    assert (
        "change the policy" in engine.api("POST", "/containers/create", above, 403).json["message"]
    )
    engine.start("one", HostConfig={"Binds": [f"{policy.parent}:/app"]})
    engine.sh("one", "cd /app; echo x > new; echo x >> task.ini || mv new task.ini || true")
    assert policy.read_text() == "[network]\n" and (policy.parent / "new").exists()


@pytest.mark.root
def test_volumes_binds_and_tmpfs(engine, user):
    add_image(user, "seeded", images.entry("data/seed", "1"), images.symlink("data/link", "seed"))
    odd = user.workspace / 'caf\u00e9, "$new" ; #'
    mounts = {"Binds": ["shared:/data", f"{odd}:/data/out"], "Tmpfs": {"/scratch": ""}}
    engine.start("one", Image="seeded", HostConfig=mounts)
    engine.sh("one", "echo 2 >> /data/link; cat /data/seed > /data/out/copy; touch /scratch/gone")
    assert (odd / "copy").read_text() == "12\n"
    engine.api("POST", "/containers/one/restart?t=0", status=204)
    assert engine.sh("one", "ls /scratch") == ""

    engine.start("two", HostConfig={"Binds": ["shared:/other:ro"]})
    assert engine.sh("two", "cat /other/seed; ! touch /other/new 2>/dev/null") == "12\n"
    folder = engine.api("GET", "/volumes/shared", status=200).json["Mountpoint"]
    for name in "one", "two":
        engine.api("DELETE", "/volumes/shared", status=409)
        engine.api("DELETE", f"/containers/{name}?force=1&v=1", status=204)
    engine.api("DELETE", "/volumes/shared", status=204)
    assert not os.path.exists(folder)
    engine.server.signal(signal.SIGTERM)
    engine.server.wait(status=0)
    assert not os.path.exists(os.path.dirname(folder))
