"""Programs that need real users, as Debian's packages install them."""

import hashlib
import subprocess

import pytest

from lab import Response, clients, images, wait_until
from many_users import AS_ROOT, needs_many
from sandboxes import Sandbox

pytestmark = [needs_many, pytest.mark.slow]


def check_su_sudo_and_gosu(sh):
    sh("adduser --disabled-password --gecos '' alice; echo alice:made-up | chpasswd")
    assert sh("su - alice -c 'id -un; pwd'; gosu alice id -un") == "alice\n/home/alice\nalice\n"
    assert sh("sudo -n id -u || echo refused", "alice") == "refused\n"
    sh("adduser alice sudo")
    assert sh("echo wrong | sudo -S id -u || echo refused", "alice") == "refused\n"
    assert sh("echo made-up | sudo -S id -u", "alice") == "0\n"
    assert sh("echo made-up | su alice -c 'id -un'", "nobody") == "alice\n"
    assert sh("cat /etc/shadow || echo refused", "alice") == "refused\n"


def check_sshd(sh):
    sh("service ssh start")
    sh("ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519", "alice")
    ssh = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no"
    assert sh(f"{ssh} localhost id -un || echo refused", "alice") == "refused\n"
    sh("cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys", "alice")
    assert sh(f"{ssh} localhost id -un", "alice") == "alice\n"
    assert sh(f"{ssh} -tt localhost 'stat -c %U:%G $(tty)'", "alice").strip() == "alice:tty"


def check_postgresql(sh):
    sh("service postgresql start")
    sh("createuser alice; createdb -O alice alice", "postgres")
    assert sh("psql -qAtc 'create table t as select 6 * 7' -c 'table t'", "alice") == "42\n"
    assert sh("psql -U postgres -c '' || echo refused", "alice") == "refused\n"
    sh("service postgresql stop")


def check_nginx(sh):
    sh("service nginx start")
    assert "Welcome to nginx" in sh("curl -s localhost")
    assert set(sh("ps -o user= -C nginx").split()) == {"root", "www-data"}


@pytest.mark.root
def test_services_work_as_installed(user):
    box = Sandbox(user, *images.add_debian(user, "services", "services"), *AS_ROOT)

    def sh(script, name="root"):
        return box.exec("--user", name, sh=f"set -e; {script}", status=0).stdout

    check_su_sudo_and_gosu(sh)
    sh("echo '@reboot id -un > /tmp/cron' | crontab -", "alice")
    sh("service cron start")
    check_sshd(sh)
    check_postgresql(sh)
    check_nginx(sh)
    wait_until(lambda: sh("cat /tmp/cron || :") == "alice\n")
    box.stop()
    user.run("rm", box.id, status=0)
    user.run("image", "rm", "services", status=0)
    assert not [path for path in user.state.rglob("*") if path.lstat().st_uid != user.uid]


def serve_mirror(lab, net):
    folder = clients.installed(lab, "unpack-packages", "--debs", images.ARCHITECTURE, "mirror")
    files = {"/Packages": b""}
    for number, path in enumerate(folder.glob("*.deb")):
        data = files[f"/{number}.deb"] = path.read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        files["/Packages"] += subprocess.check_output(["dpkg-deb", "--field", path])
        files["/Packages"] += f"Filename: {number}.deb\nSize: {len(data)}\n".encode()
        files["/Packages"] += f"SHA256: {digest}\n\n".encode()
    missing = Response("", status=404)
    return net.http("mirror.test", lambda q: files.get(q.path.replace("/./", "/"), missing))


def test_apt_get_installs_packages_with_their_owners(user, lab, net):
    mirror = serve_mirror(lab, net)
    script = f"""set -e
        echo 'deb [trusted=yes] {mirror.url} ./' >/etc/apt/sources.list
        apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y cron sudo
        adduser --disabled-password --gecos '' alice; echo 'alice ALL=NOPASSWD: ALL' >>/etc/sudoers
        su alice -c 'echo "@daily true" | crontab -; sudo id -un'
        stat -c '%U:%G %a' /usr/bin/crontab /var/spool/cron/crontabs/alice
        """
    flags = [*images.add_debian(user, "debian"), *AS_ROOT, "--allow", "mirror.test"]
    r = user.run(*flags, sh=script, status=0, timeout=280)
    assert r.stdout.endswith("\nroot\nroot:crontab 2755\nalice:crontab 600\n")
    assert "unsandboxed" not in r.stderr  # apt has fetched as the user _apt
    assert sum(q.path.endswith(".deb") for q in mirror.requests) >= 3
