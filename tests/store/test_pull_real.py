"""image pull from Debian's docker-registry, of images that buildah and skopeo pushed."""

import base64
import json
import os
import shutil
import stat
import tarfile
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from lab import Response, images
from lab.images import entry, layer, shell_layer
from lab.oci_registry import BASIC, PASSWORD, USER, DockerRegistry

pytestmark = pytest.mark.slow


def tree_of(user, reference):
    digest = user.run("image", "pull", reference, status=0, timeout=300).stdout.strip()
    return user.state / "snapshots/trees" / digest.removeprefix("sha256:") / "tree"


def owners_of(tree):
    """Path to (uid, gid, permissions)."""
    records = (tree / "owners").read_text().partition("\n")[2].split("\0")[:-1]
    rows = (record.split(" ", 4) for record in records)
    return {path: (int(u), int(g), stat.S_IMODE(int(mode, 8))) for u, g, mode, _, path in rows}


def signed_token(pem, repository):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    certificate = x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.DER)
    header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate).decode()]}
    access = [{"type": "repository", "name": repository, "actions": ["pull", "push"]}]
    claims = {"iss": "lab", "aud": "lab", "exp": int(time.time()) + 600, "access": access}
    text = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
    signature = serialization.load_pem_private_key(pem, None).sign(text, ec.ECDSA(hashes.SHA256()))
    numbers = b"".join(n.to_bytes(32, "big") for n in utils.decode_dss_signature(signature))
    return (text + b"." + encoded(numbers)).decode()


def test_a_token_service_and_the_login_that_skopeo_writes(user, net, lab):
    token = signed_token(lab.ca.issue("auth.test"), "team/app")

    def issue(request):
        known = request.headers["Authorization"] == f"Basic {BASIC}"
        return {"token": token} if known else Response("", 401)

    service = net.https("auth.test", issue)
    auth = {"realm": service.url, "service": "lab", "issuer": "lab"}
    registry = DockerRegistry(
        lab, net, user, auth={"token": auth | {"rootcertbundle": str(lab.ca.file)}}
    )
    reference = registry.push(images.oci_layout(user.tmp / "oci", [layer(entry("a"))]), "team/app")
    (user.home / ".docker/config.json").unlink()
    user.env["XDG_RUNTIME_DIR"] = user.tmp
    assert "token service answers 401" in user.run("image", "pull", reference, status=125).stderr
    user.host(
        "skopeo", "login", "-u", USER, "--password-stdin", registry.host, input=PASSWORD, status=0
    )
    assert os.listdir(tree_of(user, reference) / "root") == ["a"]


def test_a_client_certificate(user, net, lab):
    registry = DockerRegistry(lab, net, user, tls={"clientcas": [str(lab.ca.file)]})
    folder, pem = user.home / ".config/containers/certs.d" / registry.host, lab.ca.issue("ann")
    files = [user.write(folder / f"ann.{suffix}", pem) for suffix in ("cert", "key")]
    reference = registry.push(images.oci_layout(user.tmp / "oci", [layer(entry("a"))]), "app")
    assert os.listdir(tree_of(user, reference) / "root") == ["a"]
    files[0].unlink()
    user.run("image", "pull", reference, status=125)


def test_debian_has_every_file_and_owner_of_its_tar_file(user, net, lab):
    source = images.debian_tarball()
    copy = shutil.copy(source, user.tmp)
    reference = DockerRegistry(lab, net, user).push(f"tarball:{copy}", "debian:12")
    tree = tree_of(user, reference)
    owners, expected = owners_of(tree), set()
    with tarfile.open(source) as archive:
        for member in archive:
            name = os.path.normpath(member.name)
            if name == "." or member.ischr():
                continue
            expected.add(name)
            path = tree / "root" / name
            on_disk = (0, 0, stat.S_IMODE(path.lstat().st_mode))
            assert owners.get(name, on_disk) == (member.uid, member.gid, member.mode), name
            if member.isreg():
                assert path.read_bytes() == archive.extractfile(member).read(), name
            assert int(path.lstat().st_mtime) == member.mtime, name
    found = {
        os.path.join(top, name)
        for top, folders, files in os.walk(tree / "root")
        for name in folders + files
    }
    assert {os.path.relpath(path, tree / "root") for path in found} == expected
    assert owners["usr/bin/su"] == (0, 0, 0o4755)
    flags = ["--set", f"sandbox.root=image:{reference}", "--set", "sandbox.user=root"]
    assert user.run(*flags, py="print(6 * 7)", status=0).stdout == "42\n"


def test_a_list_that_buildah_pushed(root, net, lab):
    registry = DockerRegistry(lab, net, root)
    base = registry.push(images.oci_layout(root.tmp / "oci", [shell_layer()]), "base")
    script = f"""
        b() {{ {lab.need("buildah")} --root $PWD/b --runroot $PWD/r --storage-driver vfs "$@"; }}
        c=$(b from {base}); m=$(b mount $c)
        rm $m/bin/tar; rm -r $m/etc; mkdir $m/etc; echo new >$m/etc/only
        chown 7:8 $m/etc/only; chmod 2750 $m/etc/only; ln $m/etc/only $m/twin
        b config --label a=b --port 80 --healthcheck 'CMD true' $c; b commit -f docker $c here
        b config --arch s390x $c; b commit -f docker $c other
        b manifest create list; b manifest add list other; b manifest add list here
        b manifest push --all -f v2s2 list docker://{registry.host}/app:1
    """
    root.host("sh", "-ec", script, env={"TMPDIR": root.tmp}, status=0, timeout=300)
    lower, tree = tree_of(root, base), tree_of(root, f"{registry.host}/app:1")
    assert os.listdir(tree / "root/etc") == ["only"] and not (tree / "root/bin/tar").exists()
    assert owners_of(tree) == dict.fromkeys(["etc/only", "twin"], (7, 8, 0o2750))
    assert (tree / "root/bin/sh").samefile(lower / "root/bin/sh")
    row = json.loads(root.run("image", "inspect", f"{registry.host}/app:1", status=0).stdout)
    assert (row["labels"]["a"], row["healthcheck"]["Test"]) == ("b", ["CMD", "true"])
