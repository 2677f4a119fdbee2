"""Importing images, and running in them."""

import bz2
import gzip
import json
import lzma
import os
import tarfile
from subprocess import PIPE

import pytest

from lab import images
from lab.images import digest, entry, hard_link, layer, oci_layout, shell_layer, symlink

AS_ROOT = ["--set", "sandbox.user=root"]


def stored(user, name, source, *flags, **options):
    """Imports it, and returns the folder with its files."""
    r = user.run("image", "import", name, source, *flags, status=0, **options)
    return user.state / "snapshots/trees" / r.stdout.strip().removeprefix("sha256:") / "tree/root"


def listing(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


def listed(user):
    images = json.loads(user.run("image", "ls", "--json", status=0).stdout)
    return {image["name"]: image for image in images}


def assert_refused(user, source, message, *flags):
    assert message in user.run("image", "import", "bad", source, *flags, status=125).stderr
    assert [*user.state.glob("snapshots/*/*")] == []


def test_every_kind_of_source_gives_the_same_files(user):
    data = layer(entry("etc/"), entry("etc/café", "text"), symlink("link", "/etc/café"))
    layout = oci_layout(user.tmp / "oci", [data])
    user.host("tar", "-C", layout, "-cf", user.tmp / "oci.tar", ".", status=0)
    sources = [layout, user.tmp / "oci.tar"]
    packed = [images.docker_archive([data]), data, *(m.compress(data) for m in (gzip, bz2, lzma))]
    sources += [user.write(user.tmp / f"{n}.tar", content) for n, content in enumerate(packed)]
    user.write(user.tmp / "plain/etc/café", "text")
    (user.tmp / "plain/link").symlink_to("/etc/café")
    trees = [stored(user, f"i{n}", path) for n, path in enumerate([*sources, user.tmp / "plain"])]
    trees.append(stored(user, "piped", "-", input=packed[0]))
    for tree in trees:
        assert listing(tree) == ["etc", "etc/café", "link"]
        assert (tree / "etc/café").read_text() == "text"
    assert trees[0] == trees[1] == trees[2] == trees[-1]
    facts = listed(user)
    assert facts["i0"]["id"] == digest(images.configuration([data]))
    assert facts["i0"]["layers"] == facts["i4"]["layers"] == [digest(data)]


@pytest.mark.parametrize("form", ["oci:out:v1", "oci-archive:out:v1", "docker-archive:out:a:v1"])
def test_what_skopeo_writes(user, lab, form):
    layout = oci_layout(user.tmp / "oci", [layer(entry("a", "1")), layer(entry("b", "2"))])
    flags = ["--dest-compress-format=zstd"] if form.startswith("oci:") else []
    copy = [lab.need("skopeo"), "--insecure-policy", "--tmpdir", user.tmp, "copy", *flags]
    user.host(*copy, f"oci:{layout}", form, status=0)
    assert listing(stored(user, "copied", "out")) == ["a", "b"]


def test_layers_replace_and_white_out(user):
    lower = layer(
        *(entry(name, "old") for name in ("gone", "dir/gone/f", "o/old", "o/sub/old", "to-dir")),
        entry("to-file/f"),
        entry("again/old"),
        entry("usr/lib/kept"),
        symlink("lib", "/usr/lib"),
    )
    upper = layer(
        *(entry(name) for name in (".wh.gone", "dir/.wh.gone", "o/sub/new", "o/.wh..wh..opq")),
        *(entry(name) for name in ("to-dir/", "to-file", "again/new", ".wh.again", "lib/new")),
        hard_link("same", "usr/lib/kept"),
    )
    tree = stored(user, "a", oci_layout(user.tmp / "oci", [lower, upper]))
    expected = "again again/new dir lib o o/sub o/sub/new same to-dir to-file"
    assert listing(tree) == [*expected.split(), "usr", "usr/lib", "usr/lib/kept", "usr/lib/new"]
    assert (tree / "to-dir").is_dir() and (tree / "to-file").is_file()
    assert (tree / "same").samefile(tree / "usr/lib/kept")


@pytest.mark.root
def test_no_device_setuid_bit_or_overlay_attribute_is_stored(user):
    data = layer(
        entry("su", "x", mode=0o6755),
        entry("closed/", mode=0o000, pax_headers={"SCHILY.xattr.user.overlay.opaque": "y"}),
        entry("closed/shadow", "x", mode=0o000),
        entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
    )
    tree = stored(user, "a", "-", input=data)
    modes = {name: (tree / name).stat().st_mode & 0o7777 for name in listing(tree)}
    assert modes == {"su": 0o755, "closed": 0o700, "closed/shadow": 0o400}
    assert os.listxattr(tree / "closed") == []
    assert {(tree / name).stat().st_mtime for name in modes} == {images.MTIME}


@pytest.mark.root
def test_nothing_lands_outside_the_store(user):
    outside = user.write(user.tmp / "outside/victim", "safe").parent
    up = "../" * 20 + str(outside)[1:]
    attempts = [
        (125, [entry(f"{up}/new")]),
        (0, [entry(f"{outside}/victim", "bad")]),
        (125, [symlink("out", outside), entry("out/new")]),
        (125, [symlink("out", up), entry("out/victim", "bad")]),
        (0, [symlink("out", outside), entry("out/.wh.victim"), entry("out/.wh..wh..opq")]),
        (0, [symlink("file", outside / "victim"), entry("file", "bad")]),
        (0, [symlink("out", outside), entry("out/", mode=0o777)]),
        (125, [hard_link("file", outside / "victim")]),
        (125, [hard_link("file", f"{up}/victim")]),
        (125, [symlink("out", outside), hard_link("file", "out/victim")]),
        (125, [entry(".wh...")]),
    ]
    mode = outside.stat().st_mode
    for number, (status, entries) in enumerate(attempts):
        source = oci_layout(user.tmp / f"oci{number}", [layer(*entries)])
        user.run("image", "import", "a", source, status=status)
        assert listing(outside) == ["victim"] and outside.stat().st_mode == mode
        assert ((outside / "victim").read_text(), (outside / "victim").stat().st_nlink) == (
            "safe",
            1,
        )


def test_each_digest_is_verified(user):
    data = layer(entry("file", "good"))
    layout = oci_layout(user.tmp / "oci", [data])
    blobs = [*layout.glob("blobs/sha256/*")]
    assert len(blobs) == 3
    for blob in blobs:
        good = blob.read_bytes()
        blob.write_bytes(good + b" ")
        assert_refused(user, layout, f"{blob.name} is damaged")
        blob.write_bytes(good)
    archive = images.docker_archive([data], Env=["A=good"])
    for old, new in [(b"good\0", b"evil\0"), (b"A=good", b"A=evil")]:
        assert_refused(user, user.write("saved.tar", archive.replace(old, new)), "is damaged")
    assert listing(stored(user, "good", layout)) == ["file"]


def test_bad_sources_are_named(user):
    data = layer(entry("file", "x" * 5000))
    assert_refused(user, "missing", "No such file")
    assert_refused(user, user.write("text", "no archive\n" * 100), "not a whole tar archive")
    assert_refused(user, user.write("cut", data[:3000]), "not a whole tar archive")
    assert_refused(user, user.write("cut.gz", gzip.compress(data)[:-20]), "not a whole tar archive")
    assert_refused(user, oci_layout(user.tmp / "o", [data], architecture="s390x"), "linux/s390x")
    assert_refused(user, user.write("plain/closed", "", mode=0).parent, "closed: Permission denied")
    layout = images.Layout(user.tmp / "hostile")
    assert_refused(user, layout.index({"digest": "sha256:../../x"}), "not a SHA-256 digest")
    assert_refused(user, layout.index(layout.image([data], images.configuration([]))), "0 digests")


def test_one_image_is_chosen_by_platform_and_ref(user):
    layout = images.Layout(user.tmp / "oci")
    here, other, second = (layout.image([layer(entry(name))]) for name in ("here", "other", "two"))
    other["platform"] = {"os": "linux", "architecture": "s390x"}
    first = layout.blob(json.dumps({"manifests": [other, here]}).encode(), "index.v1+json")
    for descriptor, tag in [(first, "v1"), (second, "v2")]:
        descriptor["annotations"] = {"org.opencontainers.image.ref.name": tag}
    source = layout.index(first, second)
    assert_refused(user, source, "choose one with --ref: v1, v2")
    assert_refused(user, source, "no image 'v3'", "--ref", "v3")
    assert listing(stored(user, "a", source, "--ref", "v1")) == ["here"]
    assert listing(stored(user, "b", source, "--ref", "v2")) == ["two"]


def test_images_share_the_files_of_a_common_layer(user):
    big = bytes(range(256)) * 2000
    base = layer(entry("shared", big), entry("changed", big))
    first = [base, layer(entry("changed", big[:-1] + b"!"), entry("own"))]
    a = stored(user, "a", oci_layout(user.tmp / "a", first))
    b = stored(user, "b", oci_layout(user.tmp / "b", [base]))
    assert (a / "shared").samefile(b / "shared") and (a / "own").stat().st_nlink == 1
    assert (a / "changed").read_bytes() == big[:-1] + b"!"
    user.run("image", "rm", "a", status=0)
    assert not a.exists() and [*listed(user)] == ["b"]
    assert (b / "shared").read_bytes() == (b / "changed").read_bytes() == big


def test_a_slow_import_tells_how_far_it_is(user):
    data = layer(entry("big", bytes(8 << 20)))
    r = user.spawn("image", "import", "a", "-", stdin=PIPE)
    r.send(data[: 4 << 20])
    user.host("sleep", "1.1")
    r.send(data[4 << 20 :])
    r.close_stdin()
    assert "importing -: 1 files, 8 MiB, done" in r.wait(0).stderr


@pytest.mark.root
@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_an_image_is_a_private_root_with_its_own_settings(user, mode):
    entries = [entry("tmp/seed", "tmp\n"), entry("root/.profile", "home\n"), entry("data/f")]
    flags = images.add(user, "app", *entries, Env=["PATH=/bin:/x", "A=1", "B=2"], WorkingDir="/app")
    user.write("host-file", "")
    script = f"""
        echo $PWD $PATH $A $B ${{LANG-none}}; cat /tmp/seed ~/.profile /etc/passwd
        ls /data {user.workspace} 2>/dev/null; mv /data/f /app; rm /tmp/seed; echo x >>/etc/passwd
    """
    flags += [*AS_ROOT, "--env", "B=3", "--set", f"files.mode={mode}"]
    for _ in range(2):
        r = user.run(*flags, sh=script, env={"LANG": "de_DE"}, status=0)
        lines = ["/app /bin:/x 1 3 none", "tmp", "home", "root:x:0:0:root:/root:/bin/sh"]
        assert r.stdout.splitlines() == [*lines, "/data:", "f"]
    top, image = r.events("start")[0]["mounts"][0], listed(user)["app"]
    assert (top["path"], top["method"], top["base"]) == ("/", mode, image["digest"])
    assert top["image"] == {key: image[key] for key in ("name", "id", "layers")}
    assert os.listdir(r.run_dir / "files") == ["manifest.json"]


def test_an_image_runs_as_the_caller_too(user):
    flags = images.add(user, "app")
    r = user.run(*flags, "--env", "PATH", sh="id -un; echo $PATH; touch /new ~/new", status=0)
    assert r.stdout.splitlines() == [user.name, user.env["PATH"]]


@pytest.mark.root
def test_a_folder_of_the_image_as_the_workspace(user):
    entries = [entry("src/a.py", "old\n"), entry("src/.env", "x"), symlink("testbed", "/src")]
    flags = images.add(user, "task", *entries, symlink("out", user.home))
    workspace = ["--set", "files.workspace=image:/testbed", "--set", "files.hide=.env"]
    script = "ls -A; echo new >a.py; touch /elsewhere"
    assert user.run(*flags, *AS_ROOT, *workspace, sh=script, status=0).stdout == "a.py\n"
    user.run("image", "rm", "task", status=0)
    patch = user.run("diff", "last", "--patch", status=0).stdout
    assert "+++ b/a.py\n@@ -1 +1 @@\n-old\n+new\n" in patch and patch.count("diff --git") == 1
    user.run("apply", "last", status=125)


def test_an_image_takes_the_policys_certificates(user, lab):
    flags = images.add(user, "app", entry("run/lock/"))
    r = user.run(*flags, "--set", f"network.ca={lab.ca.file}", sh="ls /run; cat $SSL_CERT_FILE")
    assert r.stdout.startswith("agentrun\nlock\n") and lab.ca.file.read_text() in r.stdout


def test_what_is_missing_is_named(user):
    def refusal(*flags):
        return user.run(*flags, "--", "true", status=125).stderr

    assert "no image 'app'" in refusal("--set", "sandbox.root=image:app")
    assert "needs root = image:NAME" in refusal("--set", "files.workspace=image:/testbed")
    flags = images.add(user, "app", symlink("out", user.workspace))
    assert "folder /out of image:app" in refusal(*flags, "--set", "files.workspace=image:/out")
    assert "only the workspace" in refusal(*flags, "--set", "files.write=image:/tmp")
    assert "git: command not found" in user.run(*flags, "--", "git", status=127).stderr
    assert "no image 'other'" in user.run("image", "rm", "other", status=125).stderr


def test_an_image_in_use_stays(user):
    run = user.spawn(*images.add(user, "app"), sh="echo ready; cat", stdin=PIPE)
    run.wait_for("ready")
    assert "in use" in user.run("image", "rm", "app", status=125).stderr
    assert "in use" in user.run("image", "ls", status=0).stdout
    run.close_stdin()
    run.wait(0)
    user.run("image", "rm", "app", status=0)
    assert [*user.state.glob("snapshots/*/*")] == []


def test_what_an_image_would_start_is_listed_for_harnesses(user):
    images.add(user, "app", User="web:web", Entrypoint=["sh", "-c"], Cmd=["serve"])
    [listed] = json.loads(user.run("image", "ls", "--json", status=0).stdout)
    assert [listed[k] for k in ("user", "entrypoint", "cmd")] == [
        "web:web",
        ["sh", "-c"],
        ["serve"],
    ]


def test_the_stored_format(user, lab):
    source = oci_layout(user.tmp / "oci", [layer()], Env=["A=1"], WorkingDir="/app")
    path = stored(user, "a", source).parent / "image.json"
    fixture = json.loads((lab.source / "tests/fixtures/image-v1.json").read_text())
    assert json.loads(path.read_text()) | {"id": fixture["id"]} == fixture
    path.write_text(json.dumps(fixture | {"format": 2}))
    r = user.run("--set", "sandbox.root=image:a", "--", "true", status=125)
    assert "newer agentrun" in r.stderr


@pytest.mark.root
def test_root_can_change_owners_and_unpack_foreign_files(user):
    foreign = layer(entry("d/", uid=70, gid=70), entry("d/f", "text\n", uid=1234, gid=99, mode=0))
    flags = images.add(user, "app", entry("foreign.tar", foreign))
    script = "tar -xpf /foreign.tar --same-owner; chown -R 5:5 d; cat d/f; stat -c %u:%g:%a d/f"
    assert user.run(*flags, *AS_ROOT, "--", "sh", "-ec", script, status=0).stdout == "text\n0:0:0\n"
    assert "Cannot change ownership" in user.run(*flags, "--", "sh", "-ec", script, status=2).stderr


@pytest.mark.root
def test_root_keeps_only_the_file_capabilities(user):
    user.write("shown/file", "")
    script = """
        grep -E '^Cap(Eff|Bnd)' /proc/self/status | cut -f2
        try() { if "$@" 2>/dev/null; then echo did; else echo refused; fi; }
        try touch shown/file; try touch /usr/new; try mknod /tmp/null c 1 3; try hostname other
        try cat /proc/1/environ; try readlink /proc/1/fd/3; try umount shown
        try mount -o remount,rw shown; try sh -c 'echo x >/proc/sys/kernel/domainname'
        try touch ~/new
    """
    flags = [*AS_ROOT, "--read", "shown", "--set", "sandbox.seccomp=nested"]
    r = user.run(*flags, sh=script, status=0)
    assert r.stdout.split() == ["000000008000001b"] * 2 + ["refused"] * 9 + ["did"]


def test_a_job_runs_as_another_user_of_the_image(user):
    passwd = "root:x:0:0::/root:/bin/sh\nsomeone:x:1000:1000::/tmp:/bin/sh\n"
    flags = images.add(user, "app", entry("etc/passwd", passwd), entry("data/f"))
    run = user.run("start", *flags, *AS_ROOT, status=0).stdout.strip()
    r = user.run("exec", run, "--user", "someone", sh="id -un; stat -c %U /data", status=0)
    assert r.stdout.split() == ["someone", "someone"]
    user.run("stop", run, status=0)


def test_a_mount_in_the_home_folder_follows_root(user):
    user.write(user.home / ".cache/pip/wheel", "warm\n")
    flags = ["--set", "files.cache=~/.cache/pip", *AS_ROOT]
    assert user.run(*flags, sh="cat /root/.cache/pip/wheel", status=0).stdout == "warm\n"


@pytest.mark.root
def test_root_gets_a_private_layer_over_a_directory(user):
    top = user.tmp / "root"
    top.mkdir()
    user.host("tar", "-C", top, "-x", input=shell_layer(), status=0)
    before = listing(top)
    r = user.run("--set", f"sandbox.root={top}", *AS_ROOT, sh="mv /etc /old; ls /old", status=0)
    assert "passwd" in r.stdout.split() and listing(top) == before
    assert r.events("start")[0]["mounts"][0]["base"] == "live directory"
