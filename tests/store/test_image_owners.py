"""An image's owners, setuid bits and capabilities, in a sandbox with many users."""

import shutil
import stat
import struct
from pathlib import Path

import pytest

from lab import images
from lab.images import entry
from many_users import AS_ROOT, MANY, needs_many
from sandboxes import Sandbox

pytestmark = needs_many
DAC_OVERRIDE = struct.pack("<5I", 0x02000001, 1 << 1, 0, 0, 0).decode("latin-1")
LISTING = "stat -c '%n %u:%g %a' / /etc /etc/shadow /srv/db /srv/db/table /srv/link /bin/root-id"
LISTED = """/ 0:0 755
/etc 0:0 755
/etc/shadow 0:42 640
/srv/db 70:70 700
/srv/db/table 70:70 600
/srv/link 70:70 777
/bin/root-id 0:0 4755
"""


def program(name):
    return Path(shutil.which(name)).read_bytes()


@pytest.fixture
def image(user):
    database = {"uid": 70, "gid": 70}
    link = images.symlink("srv/link", "db")
    link[0].uid = link[0].gid = 70
    second = images.hard_link("srv/db/second", "srv/db/table")
    capable = {"SCHILY.xattr.security.capability": DAC_OVERRIDE}
    return images.add(
        user,
        "owned",
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\ndb:x:70:70::/srv/db:/bin/sh\n"),
        entry("etc/group", "root:x:0:\nshadow:x:42:db\ndb:x:70:\n"),
        entry("etc/shadow", "hashes\n", gid=42, mode=0o640),
        entry("answer", "42\n", mode=0o600),
        entry("srv/db/", mode=0o700, **database),
        entry("srv/db/table", "rows\n", mode=0o600, **database),
        entry("srv/db/old/file", **database),
        entry("srv/db/old/", **database),
        second,
        link,
        entry("bin/root-id", program("id"), mode=0o4755),
        entry("bin/capable-cat", program("cat"), mode=0o755, pax_headers=capable),
    )


@pytest.mark.root
@pytest.mark.parametrize("flags", [MANY, AS_ROOT], ids=["self", "root"])
def test_owners_setuid_bits_and_capabilities_hold(user, image, flags):
    box = Sandbox(user, *image, *flags)
    assert box.exec("--user", "root", sh=LISTING, status=0).stdout == LISTED
    script = "cat /srv/db/table /etc/shadow; root-id -u; capable-cat /answer; cat /answer"
    r = box.exec("--user", "db", sh=script, status=1)
    assert r.stdout == "rows\nhashes\n0\n42\n" and "/answer: Permission denied" in r.stderr
    box.exec("--user", "db", sh="test /srv/db/table -ef /srv/db/second", status=0)
    r = box.exec(sh="cat /answer; touch /etc/new /new /etc/passwd && echo wrote")
    assert r.stdout == ("42\nwrote\n" if flags == AS_ROOT else "")


def test_with_one_user_the_same_image_is_all_roots(user, image):
    script = "stat -c '%u:%g %a' /srv/db /bin/root-id"
    r = user.run(*image, "--set", "sandbox.user=root", sh=script, status=0)
    assert r.stdout == "0:0 700\n0:0 755\n"


@pytest.mark.root
def test_a_renamed_folder_keeps_its_owners(user, image):
    box = Sandbox(user, *image, *AS_ROOT)
    inode = "stat -c %u:%g:%a /srv/{0} /srv/{0}/table /srv/{0}/new"
    box.exec("--user", "db", sh="mv --no-target-directory /srv/db/old /srv/db/new", status=0)
    before = box.exec(sh=inode.format("db"), status=0).stdout
    assert box.exec("--user", "db", "--", "mv", "/srv/db", "/srv/moved").returncode == 1
    box.exec("--", "mv", "/srv/db", "/srv/moved", status=0)
    assert box.exec(sh=inode.format("moved"), status=0).stdout == before


def test_a_workspace_in_the_image_has_its_owners(user, image):
    flags = [*image, *AS_ROOT, "--set", "files.workspace=image:/srv/db"]
    r = user.run(*flags, sh="stat -c %u . table; echo more >> table", status=0)
    assert r.stdout == "70\n70\n"
    patch = user.run("diff", status=0).stdout
    assert " rows\n+more\n" in patch and "mode" not in patch


@pytest.mark.root
def test_the_layer_is_made_once_is_private_and_goes_with_its_image(user, image):
    together = [user.spawn(*image, *AS_ROOT, "--rm", sh=LISTING) for _ in range(3)]
    assert [p.wait(0).stdout for p in together] == [LISTED] * 3
    (setuid,) = [p for p in user.state.rglob("root-id") if p.stat().st_mode & stat.S_ISUID]
    folder = setuid.parents[2]
    assert folder.parent.name == "owners" and stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not (setuid.parent / "cat").exists()
    before = setuid.stat()
    user.run("gc", status=0)
    user.run(*image, *AS_ROOT, "--rm", sh=":", status=0)
    assert setuid.stat().st_ctime_ns == before.st_ctime_ns
    user.run("image", "rm", "owned", status=0)
    assert list(folder.parent.iterdir()) == []


def test_owners_travel_in_a_bundle(user, image, root):
    r = user.run(*image, *AS_ROOT, "--record", sh=LISTING, status=0)
    bundle = user.tmp / "run.tar.zst"
    user.run("export", r.run_dir.name, bundle, status=0)
    assert root.run("replay", bundle, status=0).stdout == LISTED


@pytest.mark.root
@pytest.mark.parametrize("live", [True, False], ids=["live", "ended"])
def test_a_commit_keeps_owners_old_and_new(user, image, live):
    box = Sandbox(user, *image, *AS_ROOT, "--keep-caches")
    script = "mkdir -m 700 /new; cat /bin/id >/new/id; chown -R 65534:80 /new; chmod 2755 /new/id"
    box.exec(sh=f"{script}; touch /bin/capable-cat /bin/root-id /srv/db/table", status=0)
    if not live:
        box.stop()
    user.run("image", "commit", box.id, "next", status=0)
    box = Sandbox(user, "--set", "sandbox.root=image:next", *AS_ROOT)
    r = box.exec(sh=f"{LISTING} /new /new/id", status=0)
    assert r.stdout == LISTED + "/new 65534:80 700\n/new/id 65534:80 2755\n"
    assert box.exec("--user", "db", "--", "capable-cat", "/answer", status=0).stdout == "42\n"
