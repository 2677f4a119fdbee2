"""How to run a part of each suite, and read its results.

Only parts that touch the operating system are listed. Tests that address anything but this
machine's loopback are left out, and so are those of rare protocols, which load kernel modules.
"""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from lab import clients

MARK = "=== results"


class Suite:
    """`script` prints what `read` makes into {test: result}. `only` lists tests to run again."""

    parts = ()

    def __init__(self, lab):
        self.name = type(self).__name__.lower()
        self.tree = clients.installed(lab, "parity-suite", self.name)
        self.flags = ["--read", self.tree]

    def prepare(self, user, part):
        """Fills the workspace, and starts what must run outside."""


class JUnit(Suite):
    def read(self, output):
        results = {}
        for case in ElementTree.fromstring(output.partition(MARK)[2].strip()).iter("testcase"):
            kinds = {child.tag for child in case}
            name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
            failed = kinds & {"failure", "error"}
            results[name] = "fail" if failed else "skip" if "skipped" in kinds else "pass"
        return results


class CPython(JUnit):
    parts = (
        *("os", "posix", "shutil", "pathlib", "posixpath", "tempfile", "glob", "stat", "fileio"),
        *("fcntl", "mmap", "resource", "pwd", "grp", "pty", "openpty", "select", "poll", "epoll"),
        *("selectors", "time", "platform", "mimetypes", "signal", "subprocess", "socket"),
    )
    LEFT_OUT = ("VSOCK", "CAN", "ISOTP", "J1939", "RDS", "TIPC", "Bluetooth", "QIPCRTR", "SCTP")

    def script(self, part, only, inside):
        [python] = self.tree.glob("usr/bin/python3.??")
        chosen = [f"-m{name}" for name in only]
        chosen += [f"-i*{word}*" for word in (*self.LEFT_OUT, "UDPLITE", "LinuxKernelCryptoAPI")]
        command = f"{python} -m test -W --junit-xml $PWD/out.xml {shlex.join(chosen)} test_{part}"
        return f"{command} >&2; echo {MARK}; cat out.xml"


class Psutil(JUnit):
    parts = ("linux", "posix", "process", "system", "connections", "contracts", "misc", "unicode")

    def script(self, part, only, inside):
        names = " or ".join(name.rpartition(".")[2] for name in only)
        command = f"{self.tree}/bin/python -m pytest -q -p no:cacheprovider --junitxml out.xml"
        chosen = f"-k '{names}' --pyargs psutil.tests.test_{part}"
        return f"{command} --tb=short {chosen} >&2; echo {MARK}; cat out.xml"


class Go(Suite):
    parts = ("os", "os/exec", "os/signal", "os/user", "path/filepath", "syscall", "net")
    LOCAL = "^Test(TCP|UDP|Unix|File|Listen|Conn|Interface|Splice|Sendfile|Read|Write|Close|Accept)"

    def __init__(self, lab):
        super().__init__(lab)
        found = subprocess.check_output([lab.need("go"), "env", "GOROOT"], text=True)
        self.source = Path(found.strip(), "src")

    def prepare(self, user, part):
        shutil.copytree(self.source / part, user.workspace / "src" / part)
        shutil.copytree(self.source / "testdata", user.workspace / "src/testdata")

    def script(self, part, only, inside):
        names = "|".join(sorted({name.partition("/")[0] for name in only}))
        chosen = f"^({names})$" if only else self.LOCAL if part == "net" else "^Test"
        program = self.tree / f"{part.replace('/', '-')}.test"
        # Without `go` on the PATH, the tests that would compile programs skip themselves.
        options = f"-test.short -test.v -test.run '{chosen}' -test.skip Multicast"
        return f"cd src/{part}; PATH=/usr/sbin:/usr/bin:/bin {program} {options}"

    def read(self, output):
        found = re.findall(r"(?m)^ *--- (PASS|FAIL|SKIP): (\S+) \(", output)
        return {re.sub(r"\d{5,}", "N", name): result.lower() for result, name in found}


class Libuv(Suite):
    parts = ("fs", "tcp", "udp", "pipe", "spawn", "rest")
    LEFT_OUT = (
        "connect_timeout|close_while_connecting|connect6_link_local|udp_connect|multicast"
        "|send_hang_loop|getaddrinfo_fail"
    )

    def prepare(self, user, part):
        shutil.copytree(self.tree / "source/test/fixtures", user.workspace / "test/fixtures")

    def script(self, part, only, inside):
        program = self.tree / "source/build/uv_run_tests_a"
        chosen = f"-v '^({'|'.join(self.parts)})_'" if part == "rest" else f"^{part}_"
        names = f"{program} --list | cut -d' ' -f1 | grep -E {chosen} | grep -Ev '{self.LEFT_OUT}'"
        return f"for name in {' '.join(only) or f'$({names})'}; do {program} $name; done"

    def read(self, output):
        found = re.findall(r"(?m)^(not )?ok \d+ - (\S+)( # SKIP)?", output)
        return {name: "fail" if no else "skip" if skip else "pass" for no, name, skip in found}


class Mcp(Suite):
    """The suite questions the Go SDK's server: directly, or from inside through the guard."""

    parts = ("2025-11-25", "2026-07-28")
    ADDRESS = "127.0.0.1:3111"

    def prepare(self, user, part):
        stateless = str(part != self.parts[0]).lower()
        user.host_spawn(
            self.tree / "everything-server", "-http", self.ADDRESS, f"-stateless={stateless}"
        )
        probe = ["curl", "-s", "--retry", "30", "--retry-connrefused", "--retry-delay", "1"]
        user.host(*probe, f"http://{self.ADDRESS}/mcp", status=0)
        policy = user.policy(f"""
            [service tools]
            host = mcp.test
            kind = mcp
            upstream = http://{self.ADDRESS}
            tool = *
            resource = *
            prompt = *
        """)
        self.flags = ["--read", self.tree, "-p", policy]

    def script(self, part, only, inside):
        url = "https://mcp.test/mcp" if inside else f"http://{self.ADDRESS}/mcp"
        suite = self.tree / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
        node = f"OPENSSL_CONF=/dev/null {self.tree}/node/bin/node"  # its own path is the cache's
        command = f"{node} {suite} server --url {url} --requirements {part}"
        show = f"echo {MARK} $folder; cat $folder/checks.json"
        return f"{command} -o out >&2; for folder in out/*; do {show}; done"

    def read(self, output):
        results, words = {}, {"SUCCESS": "pass", "FAILURE": "fail", "SKIPPED": "skip"}
        for section in output.split(MARK)[1:]:
            folder, _, checks = section.partition("\n")
            scenario = re.sub(r"^ out/server-|-\d{4}-\d\d-\d\dT.*", "", folder)
            for check in json.loads(checks or "[]"):
                name = f"{scenario}/{check['id']}"
                if check["status"] != "INFO" and results.get(name, "pass") == "pass":
                    results[name] = words.get(check["status"], "warn")
        return results


SUITES = {suite.__name__.lower(): suite for suite in (CPython, Go, Libuv, Psutil, Mcp)}
