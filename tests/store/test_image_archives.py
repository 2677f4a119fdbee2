"""`image save` and `image load`, and a build whose context is a tar file."""

import json
import os

import pytest

from lab import images, oci_registry


def test_saved_images_come_back_with_their_tags_owners_and_settings(user):
    entries = [
        images.entry("home/ann/", uid=1000, gid=100, mode=0o700),
        images.entry("bin/tool", "tool", mode=0o4755),
        images.entry("one", "same"),
        images.hard_link("two", "one"),
        images.symlink(os.fsdecode(b"caf\xe9"), "one"),
    ]
    source = images.oci_layout(user.tmp / "layout", [images.layer(*entries)], Cmd=["tool"])
    user.run("image", "import", "small", source, status=0)
    user.run("image", "tag", "small", "team/small:1", status=0)
    owners = images.owners_of(images.root_of(user, "small"))
    archive = user.run("image", "save", "small", "team/small:1", status=0).stdout_bytes
    for name in "small", "team/small:1":
        user.run("image", "rm", name, status=0)

    assert user.run("image", "load", input=archive, status=0).stdout == "small\nteam_small_1\n"
    root = images.root_of(user, "team/small:1")
    assert images.owners_of(root) == owners and owners["home/ann"] == (1000, 100, 0o40700)
    assert (root / "one").samefile(root / "two") and (root / "two").read_text() == "same"
    assert os.readlink(bytes(root) + b"/caf\xe9") == b"one"
    assert json.loads(user.run("image", "inspect", "small").stdout)["cmd"] == ["tool"]
    user.run("image", "load", input=archive[:3000], status=125)
    assert "no image 'other'" in user.run("image", "save", "other", status=125).stderr


def test_a_context_from_standard_input(user):
    dockerfile = images.entry("docs/own", "FROM scratch\nCOPY . /app\n")
    files = [images.entry("kept", "1"), images.entry("left", "2")]
    context = images.layer(dockerfile, images.entry(".dockerignore", "left\n"), *files)
    user.run("image", "build", "-t", "app", "-f", "docs/own", "-", input=context, status=0)
    assert sorted(os.listdir(images.root_of(user, "app") / "app")) == [
        ".dockerignore",
        "docs",
        "kept",
    ]


@pytest.mark.parametrize("name", ["{}/Dockerfile", "out/Dockerfile", "link"])
def test_such_a_context_names_no_file_of_the_hosts(user, name):
    own = user.write("Dockerfile", "FROM scratch\nLABEL a=b\n")
    context = images.layer(images.symlink("out", own.parent), images.symlink("link", own))
    flags = ["-t", "app", "-f", name.format(own.parent)]
    user.run("image", "build", *flags, "-", input=context, status=125)
    user.run("image", "build", "-t", "app", ".", status=0)


def test_guarded_pulls_and_the_account_of_a_failure(user, net):
    registry = oci_registry.Registry(net, "registry.test")
    registry.trust(user)
    base = registry.add("base", [images.layer(images.entry("file"))])
    user.write("Dockerfile", f"FROM {base}\nCOPY missing /\n")
    build = ["image", "build", "-t", "app", "--guard-pulls", "--account", "account.json", "."]
    refused = user.run(*build, "--set", "network.deny=*.test", status=125)
    assert "forbids pulling from registry.test" in refused.stderr and registry.requests == []
    assert "missing" in user.run(*build, "-p", "offline", status=125).stderr
    account = json.loads((user.workspace / "account.json").read_text())
    assert account["pulls"] == ["registry.test/base:latest"] and account["runs"] == []
