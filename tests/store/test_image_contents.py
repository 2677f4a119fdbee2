"""What registries really hold, by pull and by import; owners; stores that are shared."""

import gzip
import json
import os
import shutil
import struct
import tarfile

import pytest

from lab import images, kernel
from lab.images import entry, hard_link, layer, shell_layer, symlink
from lab.oci_registry import DockerRegistry, Registry

NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def tree_of(user, done):
    return user.state / "snapshots/trees" / done.stdout.strip().removeprefix("sha256:") / "tree"


@pytest.fixture(params=["pull", "import"])
def store(request, user, net):
    """Stores the image that a descriptor of `store.registry` stands for, and gives its root."""

    def store(descriptor, *flags):
        if request.param == "pull":
            done = user.run("image", "pull", registry.tag("app", descriptor), *flags, status=0)
        else:
            shutil.rmtree(user.tmp / "oci", ignore_errors=True)
            layout = images.Layout(user.tmp / "oci")
            for data in registry.blobs.values():
                layout.blob(data, "")
            done = user.run("image", "import", "app", layout.index(descriptor), status=0)
        return tree_of(user, done) / "root"

    store.registry = registry = Registry(net)
    return store


def variant(registry, name):
    platform = {"os": "linux", "architecture": images.ARCHITECTURE, "variant": name}
    return registry.image([layer(entry(name))]) | {"platform": platform}


def test_the_lowest_variant_is_taken_and_what_is_no_image_is_passed_over(store):
    registry = store.registry
    low, high = {"amd64": ("v1", "v3"), "arm64": ("v8", "v9")}[images.ARCHITECTURE]
    statement = registry.blob(b'{"_type": "x"}', "application/vnd.in-toto+json")
    config = registry.blob(images.configuration([b"x"]), "config.v1+json")
    attestation = registry.document({"config": config, "layers": [statement]})
    empty = registry.blob(b"{}", "application/vnd.oci.empty.v1+json")
    others = [
        attestation,
        attestation | {"platform": {"os": "unknown", "architecture": "unknown"}},
        registry.document({"config": empty, "layers": [registry.blob(b"sbom", "text/spdx")]}),
        registry.blob(b"not JSON", "application/x-unknown"),
        {"digest": images.digest(b"absent"), "platform": {"os": "windows"}},
    ]
    index = registry.index(*others, variant(registry, high), variant(registry, low))
    assert os.listdir(store(index)) == [low]
    manifest = json.loads(registry.blobs[registry.image([layer(entry("plain"))])["digest"]])
    manifest["layers"].append(statement)
    assert os.listdir(store(registry.index(*others, registry.document(manifest)))) == ["plain"]


def test_a_platform_can_be_chosen(user, net):
    registry = Registry(net)
    reference = registry.tag("app", registry.index(*(variant(registry, v) for v in ("v8", "v9"))))
    pull = ["image", "pull", reference, "--platform"]
    done = user.run(*pull, f"linux/{images.ARCHITECTURE}/v9", status=0)
    assert os.listdir(tree_of(user, done) / "root") == ["v9"]
    assert "no image for linux/riscv64" in user.run(*pull, "linux/riscv64", status=125).stderr
    assert "not a platform" in user.run(*pull, "windows/amd64", status=125).stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_odd_layers(store, pack):
    layers = [
        b"",
        bytes(1024),
        layer(entry("unpadded", "abc"))[:515],
        layer(entry("self", "kept"), hard_link("self", "./self"), entry("d/f"))[:2048],
        layer(entry("null", type=tarfile.CHRTYPE), hard_link("null2", "null"), entry(".wh.d/")),
        bytes(1024),
        layer(entry("./"), entry("/fifo", type=tarfile.FIFOTYPE), hard_link("self", "self")),
    ]
    root = store(store.registry.image(layers, pack))
    assert sorted(os.listdir(root)) == ["fifo", "self", "unpadded"] and (root / "fifo").is_fifo()
    assert [(root / name).read_text() for name in ("self", "unpadded")] == ["kept", "abc"]
    assert os.listdir(store(store.registry.image([], WorkingDir="/app"))) == ["app"]


def test_a_root_that_is_cut_in_its_last_record_is_not_taken_as_unpadded(user):
    data = layer(entry("first"), entry("file", "abc"))
    for length in 900, 1026:
        r = user.run("image", "import", "a", "-", input=data[:length], status=125)
        assert "not a whole tar archive" in r.stderr
    user.run("image", "import", "a", "-", input=data[:1027], status=0)


@pytest.mark.parametrize("form", ["zstd:chunked", "zstd"])
def test_what_skopeo_pushes(user, net, lab, form):
    registry = DockerRegistry(lab, net, user)
    layout = images.oci_layout(user.tmp / "oci", [layer(entry("a", "1" * 99999), entry("b", "2"))])
    reference = registry.push(layout, "app", f"--dest-compress-format={form}")
    root = tree_of(user, user.run("image", "pull", reference, status=0)) / "root"
    assert [(root / name).read_text() for name in "ab"] == ["1" * 99999, "2"]
    assert any(
        path.read_bytes()[:4] == b"\x28\xb5\x2f\xfd"
        for path in user.tmp.rglob("*/data")
        if path.is_file()
    )


def test_owners_are_kept_in_a_list(store, lab):
    caps = {"SCHILY.xattr.security.capability": NET_RAW.decode()}
    lower = layer(
        entry("usr/bin/su", "x", mode=0o4755),
        entry("usr/bin/ping", "y", mode=0o755, pax_headers=caps),
        symlink("bin", "usr/bin"),
        entry("home/", uid=5),
        entry("gone", uid=5),
        entry("replaced", uid=5),
        entry("plain"),
    )
    upper = layer(
        hard_link("bin/su 2", "bin/su"),
        entry("home/", uid=1000, gid=100, mode=0o2550),
        entry("etc/shadow", mode=0, gid=42),
        entry(".wh.gone"),
        entry("replaced"),
    )
    root = store(store.registry.image([lower, upper]))
    fixture = lab.source / "tests/fixtures/image-owners-v1"
    assert (root.parent / "owners").read_bytes() == fixture.read_bytes()
    assert not any(path.lstat().st_mode & 0o6000 for path in root.rglob("*"))
    assert os.listxattr(root / "usr/bin/ping") == []


def test_a_stored_list_of_this_format_is_used(user, lab):
    base = layer(entry("d/", uid=7), entry("d/f", "1"), symlink("l", "d"), entry("hidden", "2"))
    first = images.oci_layout(user.tmp / "a", [base, layer(entry(".wh.hidden"))])
    tree = tree_of(user, user.run("image", "import", "a", first, status=0))
    stored = tree.parent / "layers" / images.digest(base) / "list"
    fixture = (lab.source / "tests/fixtures/image-layer-v1").read_bytes()
    assert stored.read_bytes() == fixture
    stored.write_bytes(fixture.replace(b"layer 1", b"layer 2"))
    second = user.run("image", "import", "b", images.oci_layout(user.tmp / "b", [base]), status=0)
    assert (tree_of(user, second) / "root/d/f").stat().st_nlink == 1


def test_an_image_is_found_by_the_digest_that_it_had_without_its_owners(user):
    layout = images.oci_layout(user.tmp / "oci", [shell_layer(), layer(entry("f", "text", uid=1))])
    tree = tree_of(user, user.run("image", "import", "a", layout, status=0))
    shutil.copytree(tree, user.tmp / "old", ignore=shutil.ignore_patterns("owners", "config.json"))
    old = user.run("snapshot", "create", "old", user.tmp / "old", status=0).stdout.strip()
    user.run("snapshot", "rm", "old", status=0)
    assert tree.parent.name not in old
    assert user.run("--set", f"sandbox.root=image:{old}", sh="cat /f", status=0).stdout == "text"


def test_ones_own_store_is_used_where_it_lies(user, net):
    flags = images.add(user, "team/app:1", entry("src/f", "old\n"))
    shared = user.tmp / "shared"
    shared.mkdir()
    kernel.bind(user.state, shared, read_only=True)
    user.env |= {"AGENTRUN_HOME": user.tmp / "node", "AGENTRUN_IMAGES": f":{shared}"}
    flags += ["--set", "files.workspace=image:/src", "--record"]
    user.run(*flags, sh="echo new >f", status=0)
    assert "-old\n+new\n" in user.run("diff", "--patch", status=0).stdout
    user.run("export", "last", "run.bundle", status=0)
    user.run("replay", "last", status=0)
    elsewhere = {"AGENTRUN_HOME": user.tmp / "elsewhere", "AGENTRUN_IMAGES": None}
    user.run("replay", "run.bundle", env=elsewhere, status=0)
    [row] = json.loads(user.run("image", "ls", "--json", status=0).stdout)
    assert (row["name"], row["shared"]) == ("team_app_1", str(shared))
    assert "only read" in user.run("image", "rm", "team/app:1", status=125).stderr
    assert not [*user.tmp.glob("node/snapshots/trees/*/tree/root")]
    registry = Registry(net)
    user.run("image", "pull", registry.add("b", [shell_layer(), layer(entry("b"))]), status=0)
    assert [len(registry.fetches(blob)) for blob in registry.layers_of("b")] == [0, 1]
    r = user.run("image", "ls", env={"AGENTRUN_IMAGES": "/missing"}, status=125)
    assert "AGENTRUN_IMAGES has /missing: No such file" in r.stderr


@pytest.mark.root
def test_another_users_store(user, other_user, lab):
    entries = [entry("key", "closed\n", mode=0o600, uid=7), hard_link("key2", "key")]
    flags = images.add(other_user, "app", *entries) + ["--set", "sandbox.user=root"]
    if not user.is_root:
        r = user.run(*flags, sh=":", env={"AGENTRUN_IMAGES": other_user.state}, status=125)
        assert "agentrun image share" in r.stderr
    shared = user.env["AGENTRUN_IMAGES"] = other_user.tmp / "shared"
    other_user.run("image", "share", shared, "app", umask=0o077, status=0)
    assert not any(path.stat().st_mode & 0o022 for path in shared.rglob("*") if path.exists())
    [key] = shared.glob("snapshots/trees/*/tree/root/key")
    key.write_text("tamper\n")
    assert "key has changed" in user.run(*flags, sh=":", status=125).stderr
    key.write_text("closed\n")
    script = "cat /key; stat -c %a /key /tmp; echo x >>/key"
    runs = [user.spawn(*flags, sh=script) for _ in range(3)]
    assert {run.wait(0).stdout for run in runs} == {"closed\n600\n1777\n"}
    trees = [os.listdir(top / "snapshots/trees") for top in (user.state, other_user.state, shared)]
    assert trees[0] == trees[1] == trees[2]
    r = other_user.run("image", "share", other_user.state, "app", status=125)
    assert "stays private" in r.stderr


def test_a_shared_image_keeps_its_origin(user, other_user, net):
    registry = Registry(net)
    reference = registry.add("team/a_b:1", [layer(entry("file", "1"))])
    other_user.run("image", "pull", reference, status=0)
    shared = user.env["AGENTRUN_IMAGES"] = other_user.tmp / "shared"
    other_user.run("image", "share", shared, reference, umask=0o077, status=0)
    theirs, ours = (
        json.loads(who.run("image", "inspect", reference, status=0).stdout)
        for who in (other_user, user)
    )
    assert (ours["reference"], ours["manifest"]) == (reference, theirs["manifest"])
    # This one would be stored under the same name.
    user.run("image", "inspect", reference.replace("team/a_b", "team_a/b"), status=125)


def test_a_layer_past_the_limit_is_refused_at_its_header(user):
    header, _ = entry("huge", size=129 << 30)
    source = images.oci_layout(user.tmp / "oci", [header.tobuf() + bytes(1 << 20)])
    r = user.run("image", "import", "app", source, status=125)
    assert "huge: a layer or archive may unpack to 128 GiB" in r.stderr


def test_holes_do_not_count_towards_the_limit(user):
    user.host(sh="truncate -s 200G hole && tar --sparse -cf root.tar hole && rm hole", status=0)
    user.run("image", "import", "app", "root.tar", status=0)
    assert (images.root_of(user, "app") / "hole").stat().st_size == 200 << 30


@pytest.mark.parametrize("files", [1, 39])
def test_a_small_layer_cannot_fill_the_disk(user, files):
    def attempt(size, status):
        data = layer(*(entry(str(n), bytes(size // files)) for n in range(files)))
        source = user.write(user.tmp / "root.tgz", gzip.compress(data, compresslevel=1))
        return user.run("image", "import", "app", source, status=status)

    user.state.mkdir(exist_ok=True)
    kernel.mount("small", user.state, "tmpfs", options=f"size=10m,uid={user.uid},mode=700")
    assert "512 KiB must stay free" in attempt(39 << 18, 125).stderr
    assert [*user.state.glob("snapshots/*/*")] == []
    attempt(8 << 20, 0)
