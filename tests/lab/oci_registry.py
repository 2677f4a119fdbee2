"""Registries of container images: a small one that a test can script, and Debian's real one."""

import base64
import gzip
import json
import re
import socket
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from . import clients, images, topology
from .waiting import wait_until
from .web import Response

OCI = "application/vnd.oci.image."
USER, PASSWORD = "ann", "made-up:password"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
# docker-registry takes only bcrypt, which Python's library lacks. This is PASSWORD, at cost 4.
HTPASSWD = USER + ":$2y$04$HigRxYvZwu5ihfXAuMmfMuM5Zw..ekM35kEv3oJkoR.RiT5GkoX9C\n"


def log_in(user, host, path=".docker/config.json", auth=BASIC):
    """Writes what `docker login` would."""
    return user.write(user.home / path, json.dumps({"auths": {host: {"auth": auth}}}))


def trust(user, host, ca):
    user.write(user.home / ".config/containers/certs.d" / host / "ca.crt", ca.file.read_text())


def error(status, message, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"errors": [{"code": "LAB", "message": message}]}, status, headers)


class Registry:
    """On loopback without TLS, or with TLS under `name`.

    `auth` is None, "basic", "token" (for USER only) or "public" (a token for anyone).
    `intercept(request)` may answer in the registry's place.
    """

    def __init__(self, net, name=None, auth=None):
        self.auth, self.intercept, self.tokens = auth, lambda request: None, []
        self.blobs, self.manifests = {}, {}
        self._ca = net.lab.ca
        if name:
            self.server = net.https(name, self._handle)
        else:
            self.server = net.http("registry", self._handle, port=0, address="127.0.0.1")
        self.host = name or f"127.0.0.1:{self.server.port}"
        self.url = f"{'https' if name else 'http'}://{self.host}"
        self.realm = f"{self.url}/token"
        self.requests = self.server.requests

    def trust(self, user):
        trust(user, self.host, self._ca)

    def blob(self, data, kind="layer.v1.tar+gzip"):
        """Stores the bytes, and returns their descriptor."""
        self.blobs[images.digest(data)] = data
        media_type = kind if "/" in kind else OCI + kind
        return {"mediaType": media_type, "digest": images.digest(data), "size": len(data)}

    def document(self, document, kind="manifest.v1+json"):
        return self.blob(json.dumps({"schemaVersion": 2} | document).encode(), kind)

    def image(self, layers, pack=lambda data: gzip.compress(data, 1, mtime=0), **settings):
        """Returns the descriptor of an image with no name yet."""
        config = self.blob(images.configuration(layers, **settings), "config.v1+json")
        return self.document({"config": config, "layers": [self.blob(pack(x)) for x in layers]})

    def index(self, *descriptors):
        return self.document({"manifests": descriptors}, "index.v1+json")

    def tag(self, name, descriptor):
        """Returns the reference to pull it by."""
        repository, _, tag = name.partition(":")
        on_hub = self.host == "registry-1.docker.io"
        for path in {repository, repository if "/" in repository else f"library/{repository}"}:
            self.manifests[path, tag or "latest"] = descriptor
        return name if on_hub else f"{self.host}/{name}"

    def add(self, name, layers, **settings):
        return self.tag(name, self.image(layers, **settings))

    def layers_of(self, name):
        """The digests of an image's layers as they are served."""
        repository, _, tag = name.partition(":")
        manifest = self.blobs[self.manifests[repository, tag or "latest"]["digest"]]
        return [layer["digest"] for layer in json.loads(manifest)["layers"]]

    def fetches(self, digest):
        return [request for request in self.requests if request.path.endswith(digest)]

    def issue_token(self, request):
        fields = parse_qs(request.body.decode() or urlsplit(request.path).query)
        given = request.headers.get("Authorization") == f"Basic {BASIC}"
        if self.auth == "token" and not (given or fields.get("refresh_token") == [PASSWORD]):
            return Response({"details": "incorrect username or password"}, 401)
        self.tokens.append((f"t{len(self.requests)}", fields["scope"][0]))
        return {"access_token" if request.body else "token": self.tokens[-1][0]}

    def _challenge(self, request, repository):
        given = request.headers.get("Authorization", "")
        if self.auth == "basic":
            return None if given == f"Basic {BASIC}" else 'Basic realm="lab"'
        scope = f"repository:{repository}:pull"
        if self.auth and (given.removeprefix("Bearer "), scope) not in self.tokens:
            return f'Bearer realm="{self.realm}",service="lab, inc",scope="{scope}"'
        return None

    def _handle(self, request):
        return self.intercept(request) or self.answer(request)

    def answer(self, request):
        if request.path.startswith("/token"):
            return self.issue_token(request)
        found = re.fullmatch("/v2/(.+)/(manifests|blobs)/([^/]+)", request.path)
        if not found:
            return {} if request.path == "/v2/" else error(404, "no such path")
        repository, kind, name = found.groups()
        if challenge := self._challenge(request, repository):
            return error(401, "authentication required", WWW_Authenticate=challenge)
        descriptor = self.manifests.get((repository, name), {"digest": name})
        data = self.blobs.get(descriptor["digest"])
        if data is None:
            return error(404, f"{kind[:-1]} unknown")
        if start := re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", "")):
            span = f"bytes {start[1]}-{len(data) - 1}/{len(data)}"
            return Response(data[int(start[1]) :], 206, {"Content-Range": span})
        return Response(data, headers={"Content-Type": descriptor.get("mediaType", "*/*")})


class DockerRegistry:
    """Debian's docker-registry, with TLS and a password. `user` trusts it and is logged in."""

    def __init__(self, lab, net, user, name="registry.test", **settings):
        self.host, self._user, self._skopeo = name, user, lab.need("skopeo")
        address, folder = net.host(name), user.tmp / f"registry-{name}"
        self.process = start_docker_registry(lab, folder, name, address, **settings)
        trust(user, name, lab.ca)
        log_in(user, name)

    def push(self, source, name, *flags):
        """`source` is an OCI layout's path, or anything that skopeo reads."""
        source = f"oci:{source}" if isinstance(source, Path) else source
        copy = [self._skopeo, "--insecure-policy", "--tmpdir", self._user.tmp, "copy", *flags]
        logins = {"REGISTRY_AUTH_FILE": str(self._user.home / ".docker/config.json")}
        target = f"docker://{self.host}/{name}"
        self._user.host(*copy, source, target, env=logins, status=0, timeout=300)
        return f"{self.host}/{name}"


def start_docker_registry(lab, folder, name, address, auth=None, tls=None):
    """Starts one at port 443 of an address on the far side, and returns its process.

    `auth` and `tls` are as in its configuration.
    """
    program = clients.unpacked(lab, "registry") / "usr/bin/docker-registry"
    folder.mkdir()
    (folder / "tls.pem").write_bytes(lab.ca.issue(name))
    (folder / "htpasswd").write_text(HTPASSWD)
    tls = {"certificate": f"{folder}/tls.pem", "key": f"{folder}/tls.pem"} | (tls or {})
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": f"{folder}/data"}},
        "http": {"addr": f"{address}:443", "tls": tls},
        "auth": auth or {"htpasswd": {"realm": "lab", "path": f"{folder}/htpasswd"}},
    }
    (folder / "config.yml").write_text(json.dumps(settings))
    with topology.far_side(), (folder / "log").open("w") as log:
        command = [program, "serve", folder / "config.yml"]
        process = subprocess.Popen(command, stdout=log, stderr=log)

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((address, 443)) == 0

    wait_until(listens)
    return process
