"""Images, pulls and builds."""

import json
import signal

from lab import images, oci_registry


def messages(engine, path, body=None):
    """Those of a progress stream."""
    connection = engine.user.host(
        "curl", "-s", "--unix-socket", engine.socket, "--data-binary", "@-", f"http://docker{path}",
        input=body or b"", status=0,
    )  # fmt: skip
    return [json.loads(line) for line in connection.stdout.splitlines()]


def context(dockerfile):
    return images.layer(images.entry("Dockerfile", dockerfile))


def tags(engine):
    return sorted(image["RepoTags"] for image in engine.api("GET", "/images/json").json)


def test_tags_ids_and_removal(engine):
    digest = engine.api("GET", "/images/box/json", status=200).json["Id"]
    engine.api("POST", f"/images/{digest[7:19]}/tag?repo=team/box&tag=1", status=201)
    engine.api("GET", "/images/docker.io/team/box:1/json", status=200)
    engine.api("GET", "/images/team_box:1/json", status=404)
    engine.start("one")
    engine.api("DELETE", f"/images/{digest}?force=1", status=409)
    assert engine.api("DELETE", "/images/team/box:1").json == [{"Untagged": "team/box:1"}]
    engine.api("DELETE", "/images/box", status=409)
    engine.api("DELETE", "/images/box?force=1", status=200)
    assert tags(engine) == [[]] and engine.sh("one", "echo alive") == "alive\n"
    assert engine.api("POST", "/images/prune").json["ImagesDeleted"] == []
    engine.api("DELETE", "/containers/one?force=1", status=204)
    assert engine.api("POST", "/images/prune").json["ImagesDeleted"] == [{"Deleted": digest}]
    assert tags(engine) == []


def test_an_imported_image_goes_by_the_reference_of_its_name(engine, user):
    user.run("image", "import", "debian_12", "-", input=images.layer(images.entry("a")), status=0)
    engine.api("GET", "/images/docker.io/library/debian:12/json", status=200)
    engine.api("DELETE", "/images/debian:12", status=200)
    assert tags(engine) == [["box:latest"]]


def test_a_denied_registry_sees_nothing(serve, user, net):
    good, bad = (oci_registry.Registry(net, f"{name}.test") for name in ("good", "bad"))
    for registry in good, bad:
        registry.trust(user)
        registry.add("app", [images.layer(images.entry("file"))])
    engine = serve("--set", "network.deny=bad.test")
    pulled = messages(engine, "/images/create?fromImage=good.test/app&tag=latest")
    assert pulled[-1]["status"] == "Status: Downloaded newer image for good.test/app:latest"
    engine.api("POST", "/images/create?fromImage=good.test/other", status=404)
    engine.api("POST", "/images/create?fromImage=bad.test/app", status=403)
    assert "forbids" in messages(engine, "/build", context("FROM bad.test/app"))[-1]["error"]
    assert bad.server.connections == [] and "bad.test" not in net.resolver.names


def test_the_summary_counts_a_build_that_the_end_cuts_short(engine, user):
    user.write("Dockerfile", "FROM box\nRUN echo $((6 * 7)); sleep 600\n")
    engine.spawn("build", ".", env={"DOCKER_BUILDKIT": "0"}).wait_for("  42")
    engine.server.signal(signal.SIGTERM)
    assert "steps: 1 run" in engine.server.wait(status=0).stderr
    assert user.run("ps", "--json", status=0).stdout == ""


def test_a_build_has_the_operators_policy_or_its_own(serve, user, net):
    far = net.tcp("far.test", 7)
    step = context('FROM box\nRUN ["bash", "-c", "echo hi > /dev/tcp/far.test/7"]')
    engine = serve("--result", "summary.json")
    assert "--build-policy" in messages(engine, "/build?t=app", step)[-1]["error"]
    assert far.connections == [] and "far.test" not in net.resolver.names
    engine.server.signal(signal.SIGTERM)
    assert "builds: 1, under the containers' policy" in engine.server.wait(status=0).stderr
    (build,) = json.loads((user.workspace / "summary.json").read_text())["builds"]
    assert build["denials"] > 0 and len(build["runs"]) == 1

    engine = serve("--build-policy", user.policy("[network]\nallow = far.test:7"))
    assert messages(engine, "/build?t=app", step)[-1]["stream"].endswith("tagged app:latest\n")
    engine.create("one", "bash", "-c", "echo hi > /dev/tcp/far.test/7", Image="app")
    engine.api("POST", "/containers/one/start", status=204)
    assert engine.wait("one") == 1 and len(far.connections) == 1
