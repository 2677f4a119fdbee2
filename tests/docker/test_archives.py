"""Files into and out of containers."""

import base64
import gzip
import io
import json
import tarfile

from lab.images import entry, hard_link, layer, symlink
from many_users import needs_many


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {m.name: (m, m.isfile() and archive.extractfile(m).read()) for m in archive}


@needs_many
def test_a_tree_comes_back_as_it_went_in(engine):
    long = "top/" + "é" * 120
    sent = layer(
        entry("top/", mode=0o750, uid=1000),
        entry("top/tool", bytes(range(256)) * 1000, mode=0o4755, uid=1000, gid=7),
        entry(long, "long"),
        entry("top/empty"),
        symlink("top/link", "/etc/passwd"),
    )
    engine.create("c", "sh", "-c", "stat -c '%a %u' /tmp/top/tool")
    engine.api("PUT", "/containers/c/archive?path=/tmp", gzip.compress(sent), 200)
    engine.api("POST", "/containers/c/start", status=204)
    assert (engine.wait("c"), engine.logs("c")) == (0, "4755 1000\n")

    def facts(data):
        return {
            name: (m.type, m.uid, m.gid, m.mtime, m.linkname, m.issym() or m.mode, content)
            for name, (m, content) in members(data).items()
        }

    assert facts(engine.api("GET", "/containers/c/archive?path=/tmp/top").body) == facts(sent)


def test_hard_links_and_stat(engine):
    engine.create("c", "id")
    sent = layer(entry("d/a", "same"), hard_link("d/b", "d/a"), symlink("l", "d/a"))
    engine.api("PUT", "/containers/c/archive?path=/", sent, 200)
    got = members(engine.api("GET", "/containers/c/archive?path=/d").body)
    assert {got[name][0].type for name in ("d/a", "d/b")} == {tarfile.REGTYPE, tarfile.LNKTYPE}
    header = engine.api("HEAD", "/containers/c/archive?path=/l").headers
    stat = json.loads(base64.b64decode(header["X-Docker-Container-Path-Stat"]))
    assert (stat["name"], stat["linkTarget"], stat["mode"]) == ("l", "/d/a", 1 << 27 | 0o777)
    engine.api("GET", "/containers/c/archive?path=/none", status=404)
    whole = members(engine.api("GET", "/containers/c/export").body)
    assert "bin/sh" in whole and "proc" in whole and "proc/1" not in whole


def test_the_client_copies_both_ways(engine, user):
    user.write("in/sub/file", "text")
    engine.start("c")
    engine.docker("cp", "in", "c:/renamed")
    engine.docker("cp", "in/.", "c:/tmp")
    assert engine.sh("c", "cat /renamed/sub/file /tmp/sub/file") == "texttext"
    engine.docker("cp", "c:/renamed/.", "out")
    engine.docker("cp", "c:/tmp/sub/file", "out/one")
    assert [(user.workspace / f"out/{f}").read_text() for f in ("sub/file", "one")] == ["text"] * 2
    record = (user.runs()[0] / "audit.jsonl").read_text().splitlines()
    operations = {json.loads(line).get("operation") for line in record}
    assert {"extract", "archive"} <= operations


def test_no_link_leads_to_the_host(engine, user):
    secret = user.write(user.tmp / "host/secret", "the host's")
    engine.start("c")
    engine.sh("c", f"mkdir -p {secret.parent}")
    sent = layer(symlink("way", secret.parent), entry("way/secret", "inside"))
    engine.api("PUT", "/containers/c/archive?path=/tmp", sent, 200)
    assert (secret.read_text(), engine.sh("c", f"cat {secret}")) == ("the host's", "inside")


def test_bad_copies(engine):
    engine.create("c", "id")
    for query, body, status in (
        ("path=/tmp", layer(entry("../x")), 400),
        ("path=/tmp", b"not a tar file" * 100, 400),
        ("path=/tmp", layer(entry("x", "y" * 5000))[:2000], 400),
        ("path=/tmp", entry("x", size=1 << 40)[0].tobuf(tarfile.GNU_FORMAT), 413),
        ("path=/none", layer(entry("x", "y" * 1_000_000)), 404),
        ("path=/etc/passwd", layer(entry("x")), 400),
        ("path=/&noOverwriteDirNonDir=1", layer(entry("etc")), 400),
    ):
        assert engine.api("PUT", f"/containers/c/archive?{query}", body, status).json["message"]
    engine.api("HEAD", "/containers/c/archive?path=/etc/passwd", status=200)
