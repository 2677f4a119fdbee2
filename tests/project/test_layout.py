"""The source keeps the shape that docs/architecture.md describes.

A module is a source file with its header. One module depends on another if it includes that one's
header or needs one of its symbols.
"""

import graphlib
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

COMMON = {"base", "protocol", "policy"}

# What each folder may use, besides itself.
MAY_USE = {
    "base": set(),
    "include": set(),
    "protocol": {"base"},
    "policy": {"base"},
    "init": {"base", "protocol"},
    "library": {"base", "protocol", "include"},
    "store": COMMON,
    "netns": COMMON,
    "evidence": COMMON,
    "seccomp": COMMON,
    "router": COMMON,
    "overlay": COMMON | {"store", "evidence"},
    "gateway": COMMON | {"router"},
    "docker": COMMON | {"store", "evidence", "library", "include"},
    "launcher": COMMON | {"store", "netns", "evidence", "seccomp", "overlay"},
}
MAY_USE["cli"] = set(MAY_USE) - {"init", "router", "gateway", "docker"}

# Code that holds a signing key, or rights over a sandbox.
PRIVILEGED = ("evidence/keys", "launcher/", "netns/", "overlay/mount/", "init/")

# Our parsers of hostile bytes, and the prefixes of the symbols of other people's.
PARSERS = ("router/", "gateway/", "cli/replay/bundle_read")
PARSERS += ("store/image/import/", "store/image/pull/", "store/image/build/")
PARSERS += ("docker/",)
PARSING_LIBRARIES = (
    *("ares_", "SSL_", "llhttp_", "nghttp2_", "curl_"),
    *("archive_read_", "git_libgit2_", "inflate", "ZSTD_decompress"),
)


def symbols(*files):
    """By file, the global names that it defines, and those that it needs."""
    defined, needed = defaultdict(set), defaultdict(set)
    listing = subprocess.check_output(["nm", "--portability", "-Ag", *files], text=True)
    for line in listing.splitlines():
        file, _, rest = line.partition(": ")
        name, kind, *_ = rest.split()
        (needed if kind in "Uwv" else defined)[Path(file)].add(name.partition("@")[0])
    return defined, needed


def folder(module):
    return module.partition("/")[0]


class Tree:
    def __init__(self, source, objects):
        files = [
            path.relative_to(source)
            for name in MAY_USE
            for path in (source / name).rglob("*")
            if path.suffix in (".c", ".h", ".def")
        ]
        module = {str(file): str(file.with_suffix("")) for file in files}
        self.modules = set(module.values())
        self.edges = {
            (module[file], module[header])
            for file in module
            for line in (source / file).read_text().splitlines()
            if line.startswith('#include "') and (header := line.split('"')[1]) in module
        }
        built = {self.object(objects, f): module[str(f)] for f in files if f.suffix == ".c"}
        defined, needed = symbols(*built)
        self.owners = defaultdict(set)
        for path, names in defined.items():
            for name in names:
                self.owners[name].add(built[path])
        for path, names in needed.items():
            for owners in (self.owners.get(name, ()) for name in names):
                # Two programs may each define a name; a folder then means its own.
                near = [owner for owner in owners if folder(owner) == folder(built[path])]
                self.edges |= {(built[path], owner) for owner in near or owners}

    @staticmethod
    def object(objects, file):
        return objects / ("static" if file.parts[0] == "init" else "") / file.with_suffix(".o")

    def wrong_arrows(self):
        return sorted(
            f"{a} -> {b}"
            for a, b in self.edges
            if folder(b) not in {folder(a), *MAY_USE[folder(a)]}
        )

    def cycle(self, within="", depth=1):
        """A cycle among the modules under `within`, grouped by `depth` parts of their paths."""
        graph = defaultdict(set)
        for edge in sorted(self.edges):
            a, b = ("/".join(end.split("/")[:depth]) for end in edge)
            if a != b and a.startswith(within) and b.startswith(within):
                graph[b].add(a)
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            return " -> ".join(error.args[1])
        return None

    def contents(self, program):
        """What a program has of privileged code, and of parsers."""
        names = {name for side in symbols(program) for name in side[program]}
        owners = [self.owners.get(name, ()) for name in names]
        linked = {module for modules in owners if len(modules) == 1 for module in modules}
        parsers = {module for module in linked if module.startswith(PARSERS)}
        parsers |= {lib for lib in PARSING_LIBRARIES if any(n.startswith(lib) for n in names)}
        return {module for module in linked if module.startswith(PRIVILEGED)}, parsers


@pytest.fixture(scope="module")
def tree(lab):
    return Tree(lab.source, lab.build / "obj")


def test_every_folder_of_c_has_its_rules(lab, tree):
    folders = {path.relative_to(lab.source).parts[0] for path in lab.source.glob("*/*.[ch]")}
    assert folders - set(MAY_USE) == set()
    for prefix in PRIVILEGED + PARSERS:
        assert any(module.startswith(prefix) for module in tree.modules), f"{prefix} has moved"


def test_arrows_point_one_way(tree):
    assert tree.wrong_arrows() == []
    assert tree.cycle() is None


def test_the_launcher_has_no_cycle(tree):
    assert tree.cycle("launcher/", None) is None
    assert tree.cycle("launcher/", 2) is None


def test_no_privileged_program_parses_hostile_bytes(lab, tree):
    programs = [*lab.build.glob("bin/*"), *lab.build.glob("libexec/agentrun/*")]
    found = {p.name: tree.contents(p) for p in programs if p.read_bytes().startswith(b"\x7fELF")}
    assert {name: both for name, both in found.items() if all(both)} == {}
    assert {"evidence/keys", "netns/netns"} <= found["agentrun"][0]
    assert {"router/dns/message", "llhttp_", "SSL_"} <= found["agentrun-gateway"][1]
    assert {"archive_read_", "git_libgit2_"} <= found["agentrun-tools"][1]


# The controls: small trees that break one rule each.


def small_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name in (name for name in files if name.endswith(".c")):
        subprocess.run(["cc", "-I.", "-c", name, "-o", name[:-1] + "o"], cwd=root, check=True)
    return Tree(root, root)


@pytest.mark.parametrize("use", ['#include "cli/b.h"', "extern int b; int *a = &b;"])
def test_control_a_wrong_arrow_and_a_cycle_are_found(tmp_path, use):
    files = {"base/a.h": "", "cli/b.h": "", "cli/b.c": '#include "base/a.h"\nint b = 1;'}
    good = small_tree(tmp_path, files)
    assert (good.wrong_arrows(), good.cycle()) == ([], None)
    bad = small_tree(tmp_path, {**files, "base/a.c": use})
    assert bad.wrong_arrows() == ["base/a -> cli/b"]
    assert set(bad.cycle().split(" -> ")) == {"base", "cli"}


def test_control_cycles_inside_a_folder_are_found(tmp_path):
    files = {
        "launcher/x/a.h": '#include "launcher/y/b.h"',
        "launcher/y/b.h": "",
        "launcher/y/c.h": '#include "launcher/x/a.h"',
        "base/d.c": "int d = 1;",
    }
    tree = small_tree(tmp_path, files)
    assert tree.cycle("launcher/", 2) and not tree.cycle("launcher/", None)
    tree = small_tree(tmp_path, {**files, "launcher/y/b.h": '#include "launcher/y/c.h"'})
    assert tree.cycle("launcher/", None) and not tree.cycle()


def test_control_a_parser_beside_the_key_is_found(lab, tree, tmp_path):
    parts = ["evidence/keys", "router/dns/message", "store/image/import/unpack"]
    objects = [lab.build / f"obj/{part}.o" for part in parts]
    subprocess.run(["ld", "-r", "-o", tmp_path / "both", *objects], check=True)
    privileged, parsers = tree.contents(tmp_path / "both")
    assert privileged == {"evidence/keys"} and {*parts[1:], "archive_read_"} <= parsers
