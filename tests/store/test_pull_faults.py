"""image pull from a registry that fails: the cause is named, and the store stays as it was."""

import gzip
import json
import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest

from lab import Response, images, kernel, wait_until
from lab.images import entry, layer
from lab.oci_registry import Registry, error, log_in

CONTENT = random.Random(0).randbytes(3 << 20)


class Served:
    """An image with a stored first layer, and a second one whose answers a test chooses."""

    def __init__(self, user, net):
        self.user, self.registry = user, Registry(net)
        base = layer(entry("base", "1"))
        user.run("image", "import", "app", images.oci_layout(user.tmp / "oci", [base]), status=0)
        self.reference = self.registry.add("app", [base, layer(entry("big", CONTENT))])
        self.digest = self.registry.layers_of("app")[1]
        self.data = self.registry.blobs[self.digest]
        self.before = self.listing()
        self.release = threading.Event()

    def listing(self):
        return sorted(self.user.state.rglob("*")), os.readlink(
            self.user.state / "snapshots/names/image:app"
        )

    def answer_with(self, *answers):
        """One for each request of the layer; the last repeats. None is the right answer."""

        def intercept(request):
            if request.path.endswith(self.digest):
                answer = answers[min(len(self.requests), len(answers)) - 1]
                return answer(request) if callable(answer) else answer
            return None

        self.registry.intercept = intercept

    @property
    def requests(self):
        return self.registry.fetches(self.digest)

    def cut(self, length):
        """Like the right answer, with the connection closed after so many bytes."""

        def answer(request):
            whole = self.registry.answer(request)
            whole.headers |= {"Content-Length": len(whole.body), "Connection": "close"}
            return Response(whole.body[:length], whole.status, whole.headers)

        return answer

    def stall(self, request):
        self.release.wait(30)

    def spawn(self, *flags, **options):
        return self.user.spawn("image", "pull", self.reference, "--name", "app", *flags, **options)

    def pull(self, *flags):
        r = self.spawn(*flags).wait(0)
        assert (
            self.user.state / "snapshots/trees" / r.stdout[7:-1] / "tree/root/big"
        ).read_bytes() == CONTENT
        return r

    def refusal(self, *flags):
        r = self.spawn(*flags).wait(125)
        assert self.listing() == self.before and r.stdout == ""
        return r.stderr.splitlines()[-1]


@pytest.fixture
def served(user, net):
    served = Served(user, net)
    yield served
    served.release.set()


def test_a_cut_download_is_resumed(served):
    served.answer_with(served.cut(1 << 20))
    assert "was cut short" in served.pull().stderr
    ranges = [request.headers["Range"] for request in served.requests]
    assert ranges == [None, *(f"bytes={n << 20}-" for n in (1, 2, 3))]


def test_a_server_that_ignores_ranges(served):
    served.answer_with(served.cut(100_000), Response(served.data))
    assert served.pull("-q").stderr == ""


def test_retry_after_is_honoured(served):
    times = []

    def busy(request):
        times.append(time.monotonic())
        return error(429, "slow down", Retry_After=1) if len(times) == 1 else None

    served.answer_with(busy)
    assert "429: slow down; trying again in 1 s" in served.pull().stderr
    assert times[1] - times[0] >= 1


def test_what_cannot_be_mended_is_named(served):
    data, flipped = served.data, served.data[:5000] + b"!" + served.data[5001:]
    for answer, cause in [
        (Response(flipped), f"what the registry sent has the digest {images.digest(flipped)}"),
        (Response(b"x" * len(data)), "what the registry sent has the digest"),
        (Response(data + b"more"), f"more than the {len(data)} bytes"),
        (Response(data[9:], 206, {"Content-Range": "bytes 9-"}), "at the wrong place"),
        (error(404, "blob unknown \x1b[2J"), "404: blob unknown \\x1b[2J"),
        (error(429, "rate limit", Retry_After=3600), "rate limit; it asks to try again in 3600 s"),
        (Response("", 302, {"Location": f"/{served.digest}"}), "redirects more than 10 times"),
        (Response("", 302, {"Location": "file:///etc/hosts"}), "which is not HTTPS"),
    ]:
        served.answer_with(answer)
        message = served.refusal()
        assert cause in message and f"layer {served.digest}" in message
    served.answer_with(lambda q: error(416, "") if q.headers["Range"] else Response(data[:9]))
    assert "cut short in the registry, at 9 of" in served.refusal()
    served.answer_with(None)
    served.pull()


@pytest.mark.slow
def test_retries_end(served):
    served.answer_with(error(503, "down"))
    assert "503: down" in served.refusal() and len(served.requests) == 5
    served.answer_with(Response(served.data[:100]))
    assert f"cut short, at 100 of {len(served.data)} bytes" in served.refusal()


def test_a_registry_that_stalls(served):
    served.answer_with(served.stall)
    assert "stalled: timed out after 1 s" in served.refusal("--timeout", "1s")
    assert len(served.requests) == 2


def test_documents_that_are_wrong(served):
    registry, good = served.registry, served.registry.manifests["app", "latest"]
    manifest = json.loads(registry.blobs[good["digest"]])
    other = registry.blob(gzip.compress(layer(entry("other"))))
    foreign = good | {"platform": {"os": "linux", "architecture": "arm", "variant": "v7"}}
    chart = registry.blob(b"{}", "application/vnd.cncf.helm.config.v1+json")
    for descriptor, cause in [
        (registry.blob(b"<html>"), "not JSON"),
        (registry.blob(b"[]"), "not an image's manifest"),
        (registry.blob(b" " * (9 << 20)), "more than the 8388608 bytes"),
        (registry.document({"schemaVersion": 1}), "schema 1"),
        (registry.document(manifest | {"config": chart}), "not a container image, but app"),
        (registry.document(manifest | {"layers": [other]}), "1 layers and 2 digests"),
        (registry.document(manifest | {"layers": [other] * 2}), "unpacked, its digest is"),
        (registry.document(manifest | {"layers": [{"digest": "../x"}]}), "not a SHA-256 digest"),
        (registry.index(foreign), "only for linux/arm/v7"),
        (registry.image([layer(entry("../x"))]), 'has ".." in it'),
        (registry.image([layer()], architecture="s390x"), "for linux/s390x"),
    ]:
        registry.tag("app", descriptor)
        assert cause in served.refusal()
    registry.tag("app", good)
    for digest in manifest["config"]["digest"], good["digest"]:
        registry.blobs[digest] = registry.blobs[digest].replace(b" ", b"\t")
        served.reference = f"{registry.host}/app@{good['digest']}"
        assert f"{digest}: it is damaged" in served.refusal()


@pytest.mark.parametrize(
    "text", ["Debian", "a:", "a//b", "a@sha256:12", "docker://a", "a b", "a.test:x/b"]
)
def test_what_is_no_reference(user, text):
    assert "does not name an image" in user.run("image", "pull", text, status=125).stderr


def test_one_that_fails_leaves_the_others(served):
    r = served.user.run("image", "pull", served.reference + "x", served.reference, status=125)
    assert "not found" in r.stderr and r.stdout.count("sha256:") == 1


def test_a_full_disk(served):
    state = served.user.state
    kernel.mount("small", state, "tmpfs", options="size=1m,mode=700")
    os.chown(state, served.user.uid, served.user.gid)
    assert "big: cannot write it: No space left on device" in served.spawn().wait(125).stderr
    assert [*state.glob("snapshots/*/*")] == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_pull(served, lab, ending):
    served.answer_with(served.cut(2 << 20), served.stall)
    pull = served.spawn()
    wait_until(lambda: len(served.requests) == 2)
    helpers = pull.descendants()
    pull.signal(ending)
    pull.wait(-ending)
    wait_until(lambda: not any(lab.processes().get(pid) for pid in helpers))
    if ending == signal.SIGKILL:
        wait_until(lambda: served.user.run("gc", status=0) and served.listing() == served.before)
    assert served.listing() == served.before


def test_progress_is_shown(served):
    def slowly(request):
        yield served.data[: 1 << 20]
        time.sleep(1.2)
        yield served.data[1 << 20 :]

    served.answer_with(lambda request: Response(slowly(request)))
    assert "100% of 3.0 MiB, done" in served.pull().stderr


def test_the_process_that_talks_to_the_registry_is_confined(served, lab, root):
    served.answer_with(served.stall)
    log_in(root, "other.test")
    pull = root.spawn("image", "pull", served.reference, env={"API_KEY": "made-up"})
    wait_until(lambda: served.requests)
    [pid] = [pid for pid in pull.descendants() if lab.processes()[pid] == ["agentrun-fetch"]]
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
    assert (status["Seccomp"], int(status["CapPrm"], 16)) == ("2", 0)
    assert status["Uid"].split() == ["65530"] * 4
    files = sorted(path.name for path in (process / "root").rglob("*"))
    assert files == ["ca.pem", "etc", "hosts", "nsswitch.conf", "resolv.conf"]
    assert b"made-up" not in (process / "environ").read_bytes()
    assert not any(str(root.state) in os.readlink(fd) for fd in process.glob("fd/*"))
