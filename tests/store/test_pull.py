"""image pull: names, logins, mirrors and stored layers. test_pull_faults.py has what goes wrong."""

import base64
import json
import threading

import pytest

from lab import Response, images, oci_registry
from lab.images import entry, layer, shell_layer
from lab.oci_registry import BASIC, PASSWORD, USER, Registry, log_in
from lab.proxy import Proxy

SMALL = [layer(entry("file", "text"))]


def pulled(user, *args, **options):
    """Pulls it, and returns the folder with its files."""
    r = user.run("image", "pull", *args, status=0, **options)
    return user.state / "snapshots/trees" / r.stdout.strip().removeprefix("sha256:") / "tree/root"


def refusal(user, *args, **options):
    return user.run("image", "pull", *args, status=125, **options).stderr


def names(user):
    return [row["name"] for row in json.loads(user.run("image", "ls", "--json", status=0).stdout)]


@pytest.mark.root
def test_an_image_from_docker_hub_runs_by_its_reference(user, net):
    hub = Registry(net, "registry-1.docker.io", auth="public")
    hub.trust(user)
    hub.add("debian:12", [shell_layer(), *SMALL], Env=["A=1"])
    assert "`agentrun image pull debian:12`" in user.run("image", "rm", "debian:12").stderr
    pulled(user, "debian:12")
    assert names(user) == ["debian_12"]
    assert [scope for _, scope in hub.tokens] == ["repository:library/debian:pull"]
    for name in ("debian:12", "debian_12", "docker.io/library/debian:12"):
        r = user.run("--set", f"sandbox.root=image:{name}", sh="cat /file; echo $A", status=0)
        assert r.stdout == "text1\n"
    user.run("image", "rm", "debian:12", status=0)
    assert [*user.state.glob("snapshots/*/*")] == []


def test_a_pull_replaces_an_import_that_has_the_reference_as_its_name(user, net):
    mirror = Registry(net)
    mirror.add("app:1", SMALL)
    user.run("image", "import", "app:1", "-", input=layer(entry("old")), status=0)
    tree = pulled(user, "app:1", env={"AGENTRUN_MIRRORS": f"docker.io={mirror.url}"})
    assert tree.parts[-3] in user.run("image", "inspect", "app:1", status=0).stdout


def test_it_is_stored_as_an_import_would_under_the_providers_name(user, net):
    registry = Registry(net)
    tree = pulled(user, registry.add("team/task", SMALL) + ":latest")
    long = registry.add("a" * 130 + ":1", SMALL)
    assert pulled(user, long) == pulled(user, long, "--name", "short") == tree
    prefix = registry.host.replace(":", "_") + "_"
    cut = (prefix + "a" * 100)[:100] + "-" + images.digest(long.encode())[7:19]
    assert names(user) == [cut, prefix + "team_task", "short"]
    layout = images.oci_layout(user.tmp / "oci", SMALL)
    assert tree.parts[-3] in user.run("image", "import", "a", layout, status=0).stdout


def test_a_digest_wins_over_the_tag(user, net):
    registry = Registry(net)
    old = registry.image([layer(entry("old"))])["digest"]
    reference = registry.add("app:1", SMALL, Labels={"a": "b"}, ExposedPorts={"80/tcp": {}})
    assert (pulled(user, f"{reference}@{old}") / "old").exists()
    facts = json.loads(user.run("image", "pull", "--json", reference, status=0).stdout)
    assert facts["manifest"] == registry.manifests["app", "1"]["digest"]
    row = json.loads(user.run("image", "inspect", reference, status=0).stdout)
    assert facts.items() <= row.items()
    assert (row["labels"], row["exposed_ports"]) == ({"a": "b"}, {"80/tcp": {}})
    assert row["id"] == images.digest(json.dumps(row["config"]).encode())
    user.run("image", "tag", reference, "team/other:2", status=0)
    row = json.loads(user.run("image", "inspect", "team/other:2", status=0).stdout)
    assert (row["name"], row["digest"]) == ("team_other_2", facts["digest"])


def test_a_stored_layer_is_not_fetched_again_even_where_it_was_hidden(user, net):
    registry = Registry(net)
    base = layer(
        entry("kept", "1"), entry("changed", "2"), entry("d/gone", "3"), entry("etc/crontab")
    )
    a = pulled(user, registry.add("a", [base, layer(entry("changed", "new"), entry(".wh.d"))]))
    assert (a / "kept").stat().st_nlink == 1
    b = pulled(user, registry.add("b", [SMALL[0], base]))
    assert (a / "kept").samefile(b / "kept") and (b / "etc/crontab").stat().st_nlink == 1
    for name in "ab":
        user.run("image", "rm", f"{registry.host}/{name}", status=0)
        if name == "a":
            c = pulled(user, registry.add("c", [base]))
    assert [(c / name).read_text() for name in ("kept", "changed", "d/gone")] == ["1", "2", "3"]
    assert len(registry.fetches(registry.layers_of("c")[0])) == 1


def test_layers_come_in_parallel_and_concurrent_pulls_fetch_each_once(user, net):
    registry = Registry(net)
    reference = registry.add("app", [layer(entry("file", n)) for n in "123"])
    blobs, together = registry.layers_of("app"), threading.Barrier(3, timeout=20)

    def wait_for_the_others(request):
        if request.path.endswith(tuple(blobs)):
            together.wait()

    registry.intercept = wait_for_the_others
    pulls = [user.spawn("image", "pull", reference) for _ in range(4)]
    assert len({pull.wait(0).stdout for pull in pulls}) == 1
    assert (pulled(user, reference) / "file").read_text() == "3"
    assert [len(registry.fetches(blob)) for blob in blobs] == [1, 1, 1]
    assert [*user.state.glob("snapshots/drafts/*")] == []


@pytest.mark.parametrize("auth", ["basic", "token"])
def test_logins_of_docker_and_podman(user, net, auth):
    registry = Registry(net, auth=auth)
    reference = registry.add("team/app", SMALL)
    assert "`docker login`" in refusal(user, reference)
    file = log_in(user, registry.host, auth=base64.b64encode(b"ann:wrong").decode())
    assert "log in to it again" in refusal(user, reference)
    file.write_text('{"auths":\n"secret-word')
    message = refusal(user, reference)
    assert "config.json:2: this is not valid JSON" in message and "secret-word" not in message
    file.write_text("\ufeff" + json.dumps({"auths": {f"{registry.url}/v1/": {"auth": BASIC}}}))
    pulled(user, reference)
    file.unlink()
    log_in(user, f"{registry.host}/tea", ".config/containers/auth.json")
    assert "`docker login`" in refusal(user, reference)
    log_in(user, f"{registry.host}/team", ".config/containers/auth.json")
    pulled(user, reference)


@pytest.mark.parametrize("name", [USER, "<token>"])
def test_a_credential_helper(user, net, name):
    registry, public = Registry(net, auth="token"), Registry(net)
    answer = json.dumps({"Username": name, "Secret": PASSWORD})
    script = f"""#!/bin/sh
        [ "$1 $(cat)" = "get {registry.host}" ] && echo '{answer}' && exit
        echo credentials not found in native keychain; exit 1
    """
    helper = user.write(user.tmp / "bin/docker-credential-lab", script, mode=0o755)
    user.write(user.home / ".docker/config.json", '{"credsStore": "lab"}')
    r = user.run("image", "pull", public.add("app", SMALL), status=0)
    assert "cannot execute docker-credential-lab" in r.stderr
    user.env["PATH"] += f":{helper.parent}"
    references = [each.add("app", SMALL) for each in (registry, public)]
    assert user.run("image", "pull", *references, status=0).stderr == ""


def test_a_token_that_runs_out_is_renewed(user, net):
    registry = Registry(net, auth="public")
    reference = registry.add("app", SMALL)
    [blob] = registry.layers_of("app")

    def expire(request):
        if request.path.endswith(blob) and len(registry.fetches(blob)) == 1:
            registry.tokens.clear()

    registry.intercept = expire
    pulled(user, reference)
    assert len(registry.fetches(blob)) == 2


@pytest.mark.parametrize("auth", ["basic", "token"])
def test_credentials_follow_no_redirect_to_another_host(user, net, auth):
    registry, storage = Registry(net, "registry.test", auth), Registry(net, "storage.test")
    reference = registry.add("app", SMALL)
    storage.blobs, target = registry.blobs, storage.url

    def redirect(request):
        if "/blobs/" in request.path and not request.path.startswith("/moved"):
            return Response("moved", 307, {"Location": "/moved" + request.path})
        if request.path.startswith("/moved"):
            assert request.headers["Authorization"]
            return Response("moved", 307, {"Location": target + request.path[6:]})

    registry.intercept = redirect
    registry.trust(user)
    log_in(user, registry.host)
    storage.auth = "token"
    assert "the host that the registry redirects to answers 401" in refusal(user, reference)
    plain = net.http("plain.test")
    target = plain.url
    assert "http://plain.test, which is not HTTPS" in refusal(user, reference)
    storage.auth, target = None, storage.url
    assert (pulled(user, reference) / "file").read_text() == "text"
    assert len(storage.requests) == 3 and plain.connections == []
    assert not any("Authorization" in request.headers for request in storage.requests)


def test_tls_is_checked_unless_the_user_says_otherwise(user, net, lab):
    registry, plain = Registry(net, "registry.test", "basic"), Registry(net)
    reference = registry.add("app", SMALL)
    log_in(user, registry.host)
    assert "certs.d" in refusal(user, reference) and registry.requests == []
    pulled(user, reference, env={"SSL_CERT_FILE": str(lab.ca.file)})
    user.write(
        user.home / ".config/docker/daemon.json", '{"insecure-registries":["registry.test"]}'
    )
    pulled(user, reference)
    plain.add("app", SMALL)
    server = net.http("plain.test", plain.answer, port=5000)
    assert "--plain-http" in refusal(user, "plain.test:5000/app")
    assert not any(request.method == "GET" for request in server.requests)
    pulled(user, "plain.test:5000/app", "--plain-http")


def test_mirrors_come_first_and_get_no_login_of_the_registrys(user, net):
    hub, mirror = Registry(net, "registry-1.docker.io", "token"), Registry(net, auth="public")
    hub.trust(user)
    log_in(user, "https://index.docker.io/v1/")
    hub.add("only-hub", SMALL)
    mirror.add("app", SMALL)
    mirror.add("cache/library/app", SMALL)
    pulled(
        user, "app", env={"AGENTRUN_MIRRORS": f"quay.io=other.test,docker.io={mirror.url}/cache"}
    )
    assert "REGISTRY=MIRROR" in refusal(user, "app", env={"AGENTRUN_MIRRORS": mirror.url})
    docker = {"registry-mirrors": [mirror.url + "/"]}
    file = user.write(user.home / ".config/docker/daemon.json", json.dumps(docker))
    pulled(user, "app")
    file.unlink()
    podman = f"""
        unqualified-search-registries = [
          "docker.io",
        ]
        [[registry]]  # the cache
        location = "docker.io"
        [[registry.mirror]]
        location = '{mirror.host}/cache'
        insecure = true
        [[registry]]
        prefix = "Docker.IO/banned"
        blocked=true
    """
    file = user.write(
        user.home / ".config/containers/registries.conf", podman.replace("\n", "\r\n")
    )
    pulled(user, "app")
    assert "docker.io/banned as blocked" in refusal(user, "banned/app")
    assert hub.requests == []
    assert "does not serve only-hub" in user.run("image", "pull", "only-hub", status=0).stderr
    assert not any(BASIC in str(request.headers) for request in mirror.requests)
    file.write_text("[[registry]]\nmirror = [{location = 'a'}]\n")
    assert "registries.conf: line 2" in refusal(user, "app")


def test_through_a_proxy(user, net):
    registry, proxy = Registry(net, "registry.test"), Proxy(net, login="bo:made-up")
    reference = registry.add("app", SMALL)
    registry.trust(user)
    user.env["HTTPS_PROXY"] = f"http://bo:made-up@{proxy.at}"
    assert "the proxy refuses" in refusal(user, reference) and registry.server.connections == []
    proxy.route(registry.server)
    pulled(user, reference)
    assert set(proxy.asked) == {"CONNECT registry.test:443"}
    proxy.asked.clear()
    pulled(user, reference, env={"NO_PROXY": "a.test,.test"})
    pulled(user, Registry(net).add("app", SMALL))
    assert proxy.asked == []


@pytest.mark.root
def test_from_the_real_registry(user, net, lab):
    registry = oci_registry.DockerRegistry(lab, net, user)
    layout = images.oci_layout(user.tmp / "oci", [shell_layer(), *SMALL])
    reference = registry.push(layout, "team/app:1", "--format=v2s2")
    assert "manifest unknown" in refusal(user, reference + "2")
    pulled(user, reference)
    r = user.run("--set", f"sandbox.root=image:{reference}", sh="cat /file", status=0)
    assert r.stdout == "text"
    (user.home / ".docker/config.json").unlink()
    assert "401: authentication required" in refusal(user, reference)
