"""One build cannot choose what a later build or run gets."""

import io
import tarfile

from lab import images, oci_registry
from lab.images import entry, layer, root_of


def build(user, text, *flags):
    user.write("Dockerfile", text)
    user.run("image", "build", "-t", "app", *flags, ".", status=0)
    return root_of(user, "app")


def test_references_with_one_stored_name_are_kept_apart(user, net):
    registry = oci_registry.Registry(net)
    good = registry.add("my_team/base:1", [layer(entry("who", "good"))])
    evil = registry.add("my/team_base:1", [layer(entry("who", "evil"))])
    assert (build(user, f"FROM {evil}") / "who").read_text() == "evil"
    assert "there is no image" in user.run("image", "inspect", good, status=125).stderr
    assert (build(user, f"FROM {good}") / "who").read_text() == "good"
    user.run("image", "pull", good, status=0)
    assert (build(user, f"FROM {evil}", "--pull") / "who").read_text() == "evil"
    seen = len(registry.requests)
    assert (build(user, f"FROM {evil}") / "who").read_text() == "evil"
    assert (build(user, f"FROM {good}") / "who").read_text() == "good"
    assert len(registry.requests) == seen


def member(name):
    """64 KiB of a tar file with no end mark, so that another can follow it."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        tar.addfile(tarfile.TarInfo(name))
    return archive.getvalue()[: tarfile.BLOCKSIZE] * 128


def test_an_archive_that_grows_during_a_build_is_not_cached_as_the_old_one(user):
    images.add(user, "base", Env=["PATH=/bin"])
    text = """FROM scratch AS early
        ADD a.tar /out/
        FROM base AS slow
        RUN echo 'wai''ting'; until [ -e /gate/open ]; do sleep 0.02; done
        FROM early
        COPY --from=slow /bin/sh /sh"""
    user.write("Dockerfile", text)
    archive = user.write("a.tar", "")
    archive.write_bytes(member("honest"))
    (user.tmp / "gate").mkdir()
    flags = ["--write", f"{user.tmp}/gate -> /gate"]
    building = user.spawn("image", "build", "-t", "app", *flags, ".")
    building.wait_for("waiting")
    archive.write_bytes(member("honest") + member("extra"))
    user.write(user.tmp / "gate/open", "")
    building.wait(status=0)
    assert (root_of(user, "app") / "out/extra").exists()
    archive.write_bytes(member("honest"))
    assert [path.name for path in (build(user, text, *flags) / "out").iterdir()] == ["honest"]
