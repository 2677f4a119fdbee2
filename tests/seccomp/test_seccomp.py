"""The seccomp profiles: what each refuses, and that real tools work under them."""

import platform
from pathlib import Path

import pytest

PROBE = Path(__file__).parents[1] / "support/probes" / "syscalls.c"

REFUSED_BY_ALL = {
    "bpf": "EPERM",
    "perf": "EPERM",
    "io_uring": "ENOSYS",
    "keyctl": "ENOSYS",
    "add_key": "ENOSYS",
    "vsock": "EAFNOSUPPORT",
    "vsock-high": "EAFNOSUPPORT",
    "packet": "EPERM",
    "packet-by-type": "EAFNOSUPPORT",
    "sctp": "EAFNOSUPPORT",
    "netfilter": "EAFNOSUPPORT",
    "tiocsti": "EPERM",
    "tiocsti-high": "EPERM",
    "tioclinux": "EPERM",
}
REFUSED_BY_DEFAULT = {
    "unshare-user": "EPERM",
    "clone-user": "EPERM",
    "clone-user-high": "EPERM",
    "clone3": "ENOSYS",
    "setns": "EPERM",
    "mount": "EPERM",
    "open_tree": "ENOSYS",
}
REFUSED_BY_STRICT = {"ptrace": "EPERM", "sysv-ipc": "ENOSYS", "unshare-files": "EPERM"}
REFUSED = {
    "nested": REFUSED_BY_ALL,
    "default": REFUSED_BY_ALL | REFUSED_BY_DEFAULT,
    "strict": REFUSED_BY_ALL | REFUSED_BY_DEFAULT | REFUSED_BY_STRICT,
}
PERMISSIVE = """
include nested
allow bpf perf_event_open io_uring_setup keyctl add_key socket ioctl
"""


def under(profile):
    return ("--set", f"sandbox.seccomp={profile}")


def table(process):
    return dict(line.split() for line in process.stdout.splitlines())


@pytest.fixture
def probe(user, lab):
    program = lab.compile(PROBE)
    return lambda *flags: table(user.run("--read", program, *flags, "--", program, status=0))


@pytest.mark.parametrize("profile", REFUSED)
def test_profile_refuses_its_list_and_nothing_else(user, probe, profile):
    control = probe(*under(user.write("permissive.profile", PERMISSIVE)))
    assert control["unix"] == control["tcp"] == control["unshare-files"] == "ok"
    assert probe(*under(profile)) == control | REFUSED[profile]


def test_each_refusal_is_the_filters_and_not_the_kernels(user, lab, probe):
    control = probe(*under(user.write("permissive.profile", PERMISSIVE)))
    outside = table(user.host(lab.compile(PROBE), status=0))
    same = [name for name, errno in REFUSED["strict"].items() if control[name] == errno]
    assert [name for name in same if outside[name] != control[name]] == []
    same = [name for name in same if name != "packet"]  # every kernel refuses it to a user
    if same:
        pytest.skip(f"this kernel itself refuses {same}; all others were checked")


@pytest.mark.root
def test_default_is_the_default(probe):
    results = probe()
    assert results.items() >= REFUSED["default"].items()
    assert results["ptrace"] == "ESRCH"
    assert results["unassigned"] == "ENOSYS"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="i386 and x32 are x86-64's")
@pytest.mark.parametrize("profile", REFUSED)
def test_another_abi_kills(user, lab, probe, profile):
    outside = table(user.host(lab.compile(PROBE), status=0))
    if outside["i386"] != "ok":
        pytest.skip("this kernel has no i386 emulation")
    results = probe(*under(profile))
    assert outside["x32"] != "SIGSYS"
    assert results["i386"] == results["x32"] == "SIGSYS"


def test_own_profile_chooses_errnos_and_kills(user, probe):
    user.write("own/more.profile", "kill shmctl\n")
    own = user.write(
        "own/main.profile",
        "include default\ninclude ./more.profile\ndeny EACCES socket if arg0 != AF_UNIX\n",
    )
    results = probe(*under(own))
    assert (results["unix"], results["tcp"], results["sysv-ipc"]) == ("ok", "EACCES", "SIGSYS")


def test_bad_profile_stops_the_run_with_file_and_line(user):
    bad = user.write("bad.profile", "include default\n\nallow raed\n")
    r = user.run(*under(bad), sh="echo started", status=125)
    assert f'{bad}:3: unknown system call "raed"' in r.stderr
    assert r.stdout == ""


@pytest.mark.parametrize("name", ["router", "defualt", "./missing.profile"])
def test_unknown_profile_is_refused(user, name):
    r = user.run(*under(name), sh="echo started", status=125)
    assert name.removeprefix("./") in r.stderr
    assert r.stdout == ""


HELLO_C = '#include <stdio.h>\nint main(void) { puts("answer 42"); return 0; }\n'
SOURCES = {
    "hello.c": HELLO_C,
    "pool.py": """
import multiprocessing, sqlite3, subprocess, threading
with multiprocessing.Pool(2) as pool:
    total = sum(pool.map(abs, [-40, -2]))
total, = sqlite3.connect("db").execute("select ?", [total]).fetchone()
threading.Thread(target=subprocess.run, args=[["echo", "answer", str(total)]]).start()
""",
    "spawn.js": """
require("os").networkInterfaces();
require("fs").promises.writeFile("n", "answer 42").then(() =>
    console.log(require("child_process").execSync("cat n").toString()));
""",
    "Hello.java": """
public class Hello {
    public static void main(String[] args) throws Exception {
        new ProcessBuilder("echo", "answer 42").inheritIO().start().waitFor();
    }
}
""",
    "hello.go": "package main\nfunc main() { c := make(chan int); go func() { c <- 42 }(); "
    'println("answer", <-c) }\n',
}
TOOLS = {
    "gcc": "gcc hello.c && ./a.out",
    "g++": "g++ -x c++ -fsanitize=address hello.c && ./a.out",
    "python3": "python3 pool.py",
    "node": "node spawn.js",
    "git": "git init -q && git add . && git -c user.name=t -c user.email=t@lab.test "
    "commit -qm 'answer 42' && git gc -q && git log --format=%s",
    "java": "java Hello.java",
    "go": "go run hello.go 2>&1",
    "strace": "strace -f -e trace=write sh -c '/bin/echo answer 42' 2>&1 >/dev/null",
    "gdb": "gcc -g hello.c && gdb -q -batch -ex 'break main' -ex run -ex continue ./a.out",
}


@pytest.mark.parametrize(
    ("profile", "tool"),
    [("default", tool) for tool in TOOLS]
    + [("strict", tool) for tool in ("gcc", "python3", "node", "git")]
    + [pytest.param("strict", tool, marks=pytest.mark.slow) for tool in ("java", "go")],
)
def test_tool_works(user, lab, profile, tool):
    lab.need(tool)
    for name, text in SOURCES.items():
        user.write(name, text)
    r = user.run(*under(profile), sh=TOOLS[tool], status=0, timeout=180)
    assert "answer 42" in r.stdout
    assert "not permitted" not in r.stderr


def test_bubblewrap_needs_nested(user, lab):
    lab.need("bwrap")
    script = "bwrap --unshare-all --ro-bind / / --tmpfs /tmp --dev /dev --hostname in uname -n"
    assert user.run(*under("nested"), sh=script, status=0).stdout == "in\n"
    assert user.run(sh=script, status=1).stdout == ""
