"""Someone who runs the product: a uid, fresh directories and a clean environment."""

import os
import subprocess
import textwrap
from pathlib import Path

from . import enter, kernel, setups
from .process import Process

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/go/bin"


def _command_tail(sh, py):
    if sh is not None:
        return ["sh", "-c", textwrap.dedent(sh)]
    if py is not None:
        return ["/usr/bin/python3", "-c", textwrap.dedent(py)]
    return []


class Account:
    def __init__(self, lab, name):
        self.name = name
        self.is_root = name == "root"
        self.uid, self.gid = (0, 0) if self.is_root else enter.account_ids()[name]
        self.dir = enter.account_directory(lab.top, name)
        self.home, self.workspace, self.state, self.tmp = (
            self.dir / part for part in ("home", "work", "state", "tmp")
        )
        for directory in (self.dir, self.home, self.workspace, self.state, self.tmp):
            directory.mkdir(parents=True)
            os.chown(directory, self.uid, self.gid)
        self.state.chmod(0o700)
        self.env = {
            "PATH": f"{SYSTEM_PATH}:{lab.prefix}/bin",
            "HOME": str(self.home),
            "USER": name,
            "LOGNAME": name,
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "AGENTRUN_HOME": str(self.state),
        }
        self.processes = []
        self.setup = setups.SETUPS[setups.DEFAULT]
        self._lab = lab

    def write(self, path, content, mode=None):
        path = self.workspace / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode is not None:
            path.chmod(mode)
        return path

    def policy(self, text, name="policy.ini"):
        return self.write(self.dir / "policies" / name, textwrap.dedent(text))

    def runs(self):
        return sorted(path for path in self.state.glob("runs/*") if path.is_dir())

    def spawn(self, *args, sh=None, py=None, **options):
        tail = _command_tail(sh, py)
        args = self.setup.add_to([*args, *(tail and ["--", *tail])])
        return self.host_spawn(self._lab.agentrun, *args, **options)

    def run(self, *args, status=None, **options):
        __tracebackhide__ = True
        return self.spawn(*args, **options).wait(status)

    def host_spawn(self, *argv, sh=None, py=None, env=None, cwd=None, **options):
        self._adopt_files()
        cwd = self.workspace / (cwd or "")
        merged = self.env | {"PWD": cwd} | (env or {})
        process = Process(
            self,
            [os.fsdecode(x) if isinstance(x, bytes) else str(x) for x in argv]
            + _command_tail(sh, py),
            env={key: str(value) for key, value in merged.items() if value is not None},
            cwd=cwd,
            **options,
        )
        self.processes.append(process)
        return process

    def host(self, *argv, status=None, **options):
        __tracebackhide__ = True
        return self.host_spawn(*argv, **options).wait(status)

    def popen(self, argv, **options):
        """A bare subprocess.Popen with this account's identity and none of the lab's powers."""
        if self.is_root:
            return subprocess.Popen(argv, **options)
        if os.geteuid() == 0:
            identity = {"user": self.uid, "group": self.gid, "extra_groups": []}
            return subprocess.Popen(argv, **identity | options)
        powerless = ["/usr/bin/setpriv", "--inh-caps=-all", "--ambient-caps=-all", "--"]
        return subprocess.Popen([*powerless, *argv], **options)

    def _adopt_files(self):
        """Hand over what the test, which is root, made here. Mounts are someone else's files."""
        if self.is_root or os.geteuid() != 0:
            return
        foreign = {str(point) for point, _ in kernel.mounts()}
        pending = [self.dir]
        while pending:
            try:
                for entry in list(os.scandir(pending.pop())):
                    if entry.path in foreign:
                        continue
                    if entry.stat(follow_symlinks=False).st_uid == 0:
                        self._adopt(Path(entry.path))
                    if entry.is_dir(follow_symlinks=False) and not self._is_products(entry):
                        pending.append(entry.path)
            except OSError:
                continue  # a running command removed it, or it is too deep to name

    def _is_products(self, entry):
        """Whether this is a run's directory made by the product, which holds nothing of ours."""
        parent = os.path.dirname(entry.path)
        return parent == str(self.state / "runs") and entry.stat().st_uid == self.uid

    def _adopt(self, path):
        mode = path.lstat().st_mode
        os.lchown(path, self.uid, self.gid)
        if mode & 0o6000:  # chown clears these
            path.chmod(mode)
