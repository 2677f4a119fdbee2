"""Container images for tests, made from nothing but this machine's programs."""

import functools
import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

PROGRAMS = "sh bash cat chmod chown env find id ls mkdir mv rm sleep stat tar touch"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MTIME = 1_700_000_000
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "agentrun-dev"


def entry(name, content=b"", **fields):
    """One member for layer(). A name that ends in "/" is a folder; the rest is as in TarInfo."""
    content = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    info.mtime, info.size = MTIME, len(content)
    if name.endswith("/"):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def layer(*entries):
    """The bytes of a tar file."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def program_entries(names):
    """This machine's programs of these names, in /bin, with their libraries."""
    programs = [shutil.which(name, path="/usr/bin:/bin") for name in names.split()]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    files = {f"bin/{Path(path).name}": path for path in programs}
    files |= {path[1:]: path for path in re.findall(r"(/\S+) \(0x", listing)}
    return [entry(name, Path(path).read_bytes(), mode=0o755) for name, path in files.items()]


@functools.cache
def shell_layer():
    """A root with a shell and a few tools. It is also a root tarball."""
    return layer(
        entry("tmp/", mode=0o1777),
        entry("root/", mode=0o700),
        entry("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"),
        entry("etc/group", "root:x:0:\n"),
        *program_entries(PROGRAMS),
    )


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, architecture=ARCHITECTURE, **settings):
    rootfs = {"type": "layers", "diff_ids": [digest(data) for data in layers]}
    document = {"architecture": architecture, "os": "linux", "config": settings, "rootfs": rootfs}
    return json.dumps(document).encode()


class Layout:
    """An OCI layout in a folder."""

    def __init__(self, path):
        self.path = path
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob(self, data, kind):
        (self.path / "blobs" / digest(data).replace(":", "/")).write_bytes(data)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest(data), "size": len(data)}

    def image(self, layers, config=None, pack=None, **settings):
        """Stores one, and returns the descriptor of its manifest. `pack` replaces gzip."""
        kind = "layer.v1.tar" if pack is bytes else "layer.v1.tar+gzip"
        pack = pack or functools.partial(gzip.compress, compresslevel=0, mtime=0)
        manifest = {
            "schemaVersion": 2,
            "config": self.blob(config or configuration(layers, **settings), "config.v1+json"),
            "layers": [self.blob(pack(data), kind) for data in layers],
        }
        return self.blob(json.dumps(manifest).encode(), "manifest.v1+json")

    def index(self, *descriptors):
        index = {"schemaVersion": 2, "manifests": descriptors}
        (self.path / "index.json").write_text(json.dumps(index))
        return self.path


def oci_layout(path, layers, **settings):
    """Settings are spelled as in an image: Env=["A=1"], WorkingDir="/app"."""
    layout = Layout(path)
    return layout.index(layout.image(layers, **settings))


def layout_with_history(path, layers, **settings):
    """As oci_layout(), for buildah and podman, which build only on an image with a history."""
    config = json.loads(configuration(layers, **settings))
    config["history"] = [{"created": "2023-11-14T00:00:00Z"} for _ in layers]
    layout = Layout(path)
    return layout.index(layout.image(layers, json.dumps(config).encode(), pack=bytes))


def docker_archive(layers, **settings):
    """The bytes that `docker save` writes, in the form that it had before version 25."""
    config = configuration(layers, **settings)
    name = digest(config).removeprefix("sha256:") + ".json"
    paths = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = [{"Config": name, "RepoTags": ["test:latest"], "Layers": paths}]
    return layer(
        *map(entry, paths, layers),
        entry(name, config),
        entry("manifest.json", json.dumps(manifest)),
    )


def add(user, name, *entries, **settings):
    """Imports the shell layer with `entries` on top, and returns the flags that run in it."""
    source = oci_layout(
        user.tmp / f"layout-{name.replace('/', '_')}", [shell_layer(), layer(*entries)], **settings
    )
    user.run("image", "import", name, source, status=0)
    return ["--set", f"sandbox.root=image:{name}"]


def debian_tarball(root="debian"):
    tarball = CACHE / f"{root}.tar"
    if not tarball.exists():
        pytest.skip(f"there is no Debian root: run scripts/debian-root {root}, or make check-slow")
    return tarball


def add_debian(user, name, root="debian"):
    """Like add(), for Debian 12 with apt, adduser, Python and pip. For tests marked `slow`.

    The root "services" has sudo, gosu, sshd, cron, PostgreSQL and nginx instead.
    """
    with debian_tarball(root).open("rb") as stream:
        user.run("image", "import", name, "-", stdin=stream, status=0, timeout=300)
    return ["--set", f"sandbox.root=image:{name}"]


def root_of(user, name):
    """The folder with a stored image's files."""
    found = json.loads(user.run("image", "inspect", name, status=0).stdout)["digest"]
    return user.state / "snapshots/trees" / found.removeprefix("sha256:") / "tree/root"


def owners_of(root):
    """By path, the uid, gid and mode that the image's list of owners has."""
    file = root / "../owners"
    rows = os.fsdecode(file.read_bytes() if file.exists() else b"").partition("\n")[2]
    fields = (row.split(" ", 4) for row in rows.split("\0")[:-1])
    return {path: (int(uid), int(gid), int(mode, 8)) for uid, gid, mode, _, path in fields}
