"""libagentrun, through the harness in probes/library_host.c."""

import re
import subprocess

import pytest


def link_flags(lab):
    query = ["pkg-config", "--cflags", "--libs", lab.prefix / "lib/pkgconfig/agentrun.pc"]
    flags = subprocess.check_output(query, text=True).split()
    sanitizers = ["-fsanitize=address,undefined"] if lab.sanitized else []
    return [*flags, *sanitizers, "-pthread", f"-Wl,-rpath,{lab.prefix}/lib"]


@pytest.fixture
def host(lab):
    return lab.compile("tests/support/probes/library_host.c", *link_flags(lab))


@pytest.mark.parametrize(
    "act", ["results", "files", "threads", "burst", "polling", "events", "handles"]
)
def test_a_harness(user, host, act):
    done = user.host(host, act, env={"PATH": "/usr/bin:/bin"}, status=0)
    assert done.stdout == done.stderr == ""


def test_a_crashed_harness_leaves_no_sandbox(user, host):
    run = user.host(host, "crash", status=-9).stdout.strip()
    assert "tied" in user.run("wait", "--json", run, status=143).stdout


def test_the_example_in_the_manual(lab, user, tmp_path):
    code = re.search(r"```c\n(.*?)```", (lab.source / "docs/library.md").read_text(), re.DOTALL)
    source = user.write(tmp_path / "example.c", code[1])
    example = lab.compile(source, "-Werror", *link_flags(lab))
    assert user.host(example, status=0).stdout == "0: Linux\n"


def test_it_exports_its_header_and_cannot_exit_print_or_handle_signals(lab):
    def symbols(which):
        listing = ["nm", "-D", which, "-j", lab.prefix / "lib/libagentrun.so"]
        return {name.split("@")[0] for name in subprocess.check_output(listing, text=True).split()}

    header = lab.prefix / "include/agentrun.h"
    list_prototypes = ["gcc", "-fsyntax-only", "-aux-info", "/dev/stdout", "-xc", header]
    prototypes = subprocess.check_output(list_prototypes, text=True)
    declared = set(re.findall(r"\b(agentrun_\w+) \(", prototypes))
    assert symbols("--defined-only") - {"AGENTRUN_0"} == declared
    forbidden = {"exit", "_exit", "abort", "stdout", "stderr", "puts", "printf", "__printf_chk"}
    assert not symbols("--undefined-only") & (forbidden | {"signal", "sigaction", "fork"})
