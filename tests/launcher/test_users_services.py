"""Programs that need real users, as Debian's packages install them."""

import pytest

from lab import images, wait_until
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
