"""What the operator's policy guards stays guarded, whatever a request, image or container does."""

import io
import tarfile

import pytest

from docker_engine import add_image
from lab import images

SECRET = "made-up-secret-0123456789"
SERVICES = """
[env]
pass = API_KEY
[service one]
host = one.test:80
allow = GET /**
[service keyed]
host = keyed.test
secret = env:API_KEY
[service two]
host = two.test
secret = file:keys/two
"""
REQUEST = r"GET / HTTP/1.1\r\nHost: one.test\r\nConnection: close\r\n\r\n"
FETCH = f"exec 3<>/dev/tcp/one.test/80 && printf '{REQUEST}' >&3 && cat <&3"


def refusal(engine, *binds):
    body = {"Image": "box", "HostConfig": {"Binds": binds}}
    return engine.api("POST", "/containers/create", body, 403).json["message"]


@pytest.fixture
def with_secrets(serve, user):
    user.env["API_KEY"] = SECRET
    user.write("keys/two", f"{SECRET}-two")
    return serve("-p", user.write("task.ini", SERVICES))


@pytest.mark.parametrize("mode", ["bridge", "none"])
def test_no_secret_gets_into_a_container(net, with_secrets, user, mode):
    engine, one = with_secrets, net.http("one.test")
    host = {"NetworkMode": mode, "Binds": [f"{user.workspace}/keys:/keys:ro"]}
    engine.start("c", Env=[f"GIVEN={SECRET}", "PLAIN=kept"], HostConfig=host)
    seen = engine.sh(
        "c", 'echo "$API_KEY $GIVEN $PLAIN $LATE"; cat /keys/two || :', Env=[f"LATE={SECRET}"]
    )
    assert " kept " in seen and SECRET not in seen
    answer = engine.sh("c", f'bash -c "{FETCH}" || :')
    assert bool(one.connections) == (mode == "bridge"), answer


@pytest.mark.slow
def test_no_secret_gets_into_a_build_with_no_network(net, with_secrets):
    one = net.http("one.test")
    dockerfile = f'FROM box\nRUN echo "key=$API_KEY."; bash -c "{FETCH}" || :\n'
    context = images.layer(images.entry("Dockerfile", dockerfile))
    client = with_secrets.connect()
    head = f"POST /build?networkmode=none HTTP/1.0\r\nContent-Length: {len(context)}\r\n\r\n"
    client.sendall(head.encode() + context)
    said = client.makefile().read()
    assert "Successfully built" in said and SECRET not in said and one.connections == []


def test_a_bind_keeps_what_is_read_only_or_hidden(serve, user):
    project = user.write("project/.git/config", "kept").parents[1]
    user.write("project/src/.env", SECRET)
    user.write("project/src/plain", "plain")
    engine = serve("--write", project, "--read", project / ".git", "--set", "files.hide=.env")
    for source in project, project / ".git":
        assert "unchanged" in refusal(engine, f"{source}:/app")
    engine.start("c", HostConfig={"Binds": [f"{project}/src:/app"]})
    assert engine.sh("c", "cat /app/plain; cat /app/.env 2>/dev/null || :") == "plain"


def test_a_bind_follows_no_link_that_a_container_made(engine, user):
    private = user.write("private/key", SECRET).parent
    out = user.write("out/sub/file", "inner").parent.parent
    (out / "own").symlink_to(private)
    add_image(user, "links", *images.program_entries("ln"))
    engine.start("one", Image="links", HostConfig={"Binds": [f"{out}:/out"]})
    engine.sh("one", f"ln -s {private} /out/logs; ln -s sub /out/near")
    for path in "logs:/x", "logs:/x:ro", "logs/new:/x":
        assert "symlink" in refusal(engine, f"{out}/{path}")
    assert not (private / "new").exists()
    engine.start("two", HostConfig={"Binds": [f"{out}/own:/own:ro", f"{out}/near:/near"]})
    assert engine.sh("two", "cat /own/key /near/file") == SECRET + "inner"


@pytest.mark.slow
def test_a_bind_that_is_swapped_during_the_launch(serve, user):
    private = user.write("private/key", SECRET).parent
    logs = user.workspace / "logs"
    swap = f"rmdir {logs}; ln -s {private} {logs}; echo made-up-token"
    engine = serve("-p", user.policy(f"[service one]\nhost = one.test\nsecret = cmd:{swap}\n"))
    engine.create("c", "cat", "/logs/key", HostConfig={"Binds": [f"{logs}:/logs"]})
    assert "changed" in engine.api("POST", "/containers/c/start", status=403).json["message"]
    assert engine.api("GET", "/containers/c/archive?path=/logs/key").status != 200
    assert engine.logs("c") == ""


@pytest.mark.slow
def test_an_images_volume_does_not_take_the_place_of_the_policys_mount(serve, user):
    add_image(user, "declares", Volumes={"/results": {}})
    results = user.write("results/old", "").parent
    engine = serve("--write", f"{results} -> /results")
    engine.start("c", "sh", "-c", "echo 1 >/results/score", Image="declares")
    assert engine.wait("c") == 0 and (results / "score").exists()


def test_a_policy_that_would_not_hold_is_refused(user):
    policy = user.write("project/task.ini", "[network]\n")
    builds = user.write("other/build.ini", f"[files]\nwrite = {policy.parent}\n")
    for flags, words in (
        (["--set", "limits.idle=1m"], "limits.idle"),
        (["--set", "limits.output=1M"], "limits.output"),
        (["-p", policy, "--write", policy.parent], "replace the policy"),
        (["-p", policy, "--build-policy", builds], "replace the policy"),
        (["--result", "no/file"], "no/file"),
    ):
        assert words in user.run("docker", *flags, sh="touch ran", status=125).stderr
    assert not (user.workspace / "ran").exists()


def test_a_read_only_root(engine):
    host = {"ReadonlyRootfs": True, "Tmpfs": {"/scratch": "", "/sealed": "ro,noexec"}}
    [warning] = engine.create("c", "sleep", "600", HostConfig=host)["Warnings"]
    assert "noexec" in warning
    engine.api("POST", "/containers/c/start", status=204)
    script = "for f in /new /etc/passwd /sealed/f /scratch/f /dev/shm/f; do"
    script += " if (echo >>$f) 2>/dev/null; then echo $f; fi; done"
    assert engine.sh("c", script).split() == ["/scratch/f", "/dev/shm/f"]
    engine.api("PUT", "/containers/c/archive?path=/", images.layer(images.entry("f", "")), 403)


@pytest.mark.slow
def test_a_copy_out_has_no_name_that_leads_upwards(engine):
    engine.start("c")
    engine.sh("c", "mkdir -p /a/b")
    reply = engine.api("GET", "/containers/c/archive?path=/a/b/../", status=200)
    with tarfile.open(fileobj=io.BytesIO(reply.body)) as archive:
        assert archive.getnames() == [".", "./b"]


@pytest.mark.slow
def test_prune_counts_bytes_and_reads_times(engine):
    engine.start(
        "c", "sh", "-c", "mkdir -m 700 /d; head -c 300000 /dev/zero >/d/f; chown 7 /d || :"
    )
    engine.wait("c")

    def prune(until, status=200):
        return engine.api(
            "POST", f'/containers/prune?filters={{"until":["{until}"]}}', None, status
        )

    prune("soon", 400)
    assert prune("2001-01-01T00:00:00Z").json["ContainersDeleted"] == []
    assert 300000 <= prune("2201-01-01T00:00:00Z").json["SpaceReclaimed"] < 400000
