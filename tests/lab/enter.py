"""Makes a lab and runs a command in it.

Three processes: this one stays outside and removes the scratch directory afterwards; its child is
pid 1 of the lab, sets it up and reaps; the command is that one's child. When any of them ends, the
kernel ends everything in the lab.

Started by root, the lab has real accounts to switch to. Started by anyone else, it is in a user
namespace that maps only the caller, who holds ambient capabilities there.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import kernel, topology

SOURCE = Path(__file__).resolve().parents[2]
DIRECTORY_VARIABLE = "AGENTRUN_LAB"
USER, OTHER_USER = "labuser", "labother"
SUBORDINATE = 3_000_000  # the first of USER's subordinate ids

# Files and DNS only: any other module may ask a daemon outside the lab.
NSSWITCH = "".join(f"{table}: files\n" for table in ("passwd", "group", "services", "protocols"))
NSSWITCH += "hosts: files dns\n"
HOSTS = "127.0.0.1 localhost\n::1 localhost\n"


def account_ids():
    """The (uid, gid) of each ordinary account of the lab."""
    if os.geteuid() == 0:
        return {USER: (52001, 52001), OTHER_USER: (52002, 52002)}
    return {USER: (os.geteuid(), os.getegid())}


def account_directory(top, name):
    return top / "test" / name


def _become_capable():
    if os.geteuid() == 0 or DIRECTORY_VARIABLE in os.environ:
        return
    uid, gid = os.geteuid(), os.getegid()
    kernel.unshare(kernel.CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    kernel.keep_capabilities_across_exec()


def _mount_scratch(scratch):
    """Give the scratch directory a short path that is not one a sandbox makes private."""
    needed = (SOURCE, Path(sys.prefix), Path(sys.base_prefix), Path.cwd())
    for top in map(Path, ("/srv", "/mnt", "/media")):
        if top.is_dir() and not any(path.resolve().is_relative_to(top) for path in needed):
            break
    else:
        raise RuntimeError("the lab needs one of /srv, /mnt and /media to mount over")
    kernel.bind(scratch, top)
    if [kind for point, kind in kernel.mounts() if point == top][-1] == "overlay":
        kernel.mount("lab", top, "tmpfs")  # an overlay cannot hold the product's overlays
    top.chmod(0o755)
    return top


def _replace(path, text):
    target = Path(path).resolve()
    if target.is_relative_to("/run"):  # a link to a resolver daemon's file, which is now hidden
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
    elif target.exists():
        source = Path("/run", f"lab-{target.name}")
        source.write_text(text)
        kernel.bind(source, target)


def _with_entries(path, entries):
    """A passwd or group file, with these entries in place of any of the same name or id."""
    rows = [line.split(":") for line in Path(path).read_text().splitlines() if ":" in line]
    names, ids = {entry[0] for entry in entries}, {entry[2] for entry in entries}
    kept = [row for row in rows if row[0] not in names and row[2] not in ids]
    return "".join(":".join(row) + "\n" for row in kept + entries)


def _give_subordinate_ids():
    """The test's user has a range, and the other one has none."""
    for path in ("/etc/subuid", "/etc/subgid"):
        _replace(path, f"{USER}:{SUBORDINATE}:65536\n" if os.geteuid() == 0 else "")


def _replace_etc(top):
    users, groups = [], []
    for name, (uid, gid) in account_ids().items():
        home = account_directory(top, name) / "home"
        users.append([name, "x", str(uid), str(gid), "", str(home), "/bin/sh"])
        groups.append([name, "x", str(gid), ""])
    _replace("/etc/passwd", _with_entries("/etc/passwd", users))
    _replace("/etc/group", _with_entries("/etc/group", groups))
    _replace("/etc/resolv.conf", f"nameserver {topology.RESOLVER}\n")
    _replace("/etc/nsswitch.conf", NSSWITCH)
    _replace("/etc/hosts", HOSTS)
    if os.path.exists("/etc/gitconfig"):  # its settings would come into every sandbox
        _replace("/etc/gitconfig", "")
    _give_subordinate_ids()


def _furnish(scratch):
    kernel.unshare(kernel.CLONE_NEWNS | kernel.CLONE_NEWNET | kernel.CLONE_NEWIPC)
    kernel.mount(None, "/", flags=kernel.MS_REC | kernel.MS_PRIVATE)
    kernel.mount("proc", "/proc", "proc", kernel.MS_NOSUID | kernel.MS_NODEV | kernel.MS_NOEXEC)
    kernel.mount("lab", "/run", "tmpfs", options="mode=755")  # hides the host's daemons' sockets
    top = _mount_scratch(scratch)
    _replace_etc(top)
    topology.build()
    os.environ[DIRECTORY_VARIABLE] = str(top)


def _exit_status(wait_status):
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _be_init(scratch, command):
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    _furnish(scratch)
    child = os.posix_spawnp(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])
    while True:
        pid, status = os.wait()
        if pid == child:
            return _exit_status(status)


def _complain(error):
    print(
        f"lab: {error}\n"
        "lab: the tests need root, or user namespaces without AppArmor's restriction; "
        "see docs/install.md",
        file=sys.stderr,
    )
    return 2


def _run(scratch, command):
    kernel.unshare(kernel.CLONE_NEWPID)
    init = os.fork()
    if init == 0:
        status = 2
        try:
            status = _be_init(scratch, command)
        except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
            _complain(error)
        finally:
            os._exit(status)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(init, signal.SIGKILL))
    return _exit_status(os.waitpid(init, 0)[1])


def main(command):
    if not command:
        print("usage: python tests/lab COMMAND...", file=sys.stderr)
        return 2
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # The terminal sends these to the command too. Unlike SIG_IGN, a handler ends at exec.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)
    holder = Path(tempfile.mkdtemp(prefix="agentrun-lab-", dir="/var/tmp"))
    try:
        (holder / "top").mkdir()
        _become_capable()
        return _run(holder / "top", command)
    except OSError as error:
        return _complain(error)
    finally:
        shutil.rmtree(holder, ignore_errors=True)
