"""apply_model.py FIRST COUNT: plays one round for each seed, in the working directory.

In a round, an agent and the user change one repository at random, and `agentrun apply` must keep
the manual's promise. A tree is modelled as {path: Entry}. Every write holds a token that is used
once, so a lost write is a missing token. A text file has a few slots, far enough apart that the
result of a merge follows from them alone. Prints how often each outcome occurred, as JSON.
"""

import collections
import contextlib
import json
import os
import random
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

Entry = collections.namedtuple("Entry", "kind mode data")
FOLDER = Entry("folder", 0o755, None)
SLOTS = 3
NAMES = ["a", "b", "c", "d"]
GIT = "git -c user.name=me -c user.email=me@lab.test -c gc.auto=0 -c maintenance.auto=false"
COMMIT = f"git add -A && {GIT} commit -q --allow-empty -m"


def text_of(slots, identity):
    return "".join(
        f"{slot}\n" + "".join(f"{identity} line {i} {n}\n" for n in range(4))
        for i, slot in enumerate(slots)
    )


def slots_of(text):
    lines = text.splitlines()
    return lines[::5], lines[1].split()[0]


def below(path, folder):
    return path == folder or path.startswith(folder + "/")


def tokens(tree, who):
    return {t for e in tree.values() for t in re.findall(rf"{who}\d+_", e.data or "")}


def read_tree(top, git=False):
    tree, pending = {}, [""]
    while pending:
        folder = pending.pop()
        for item in os.scandir(os.path.join(top, folder)):
            path, mode = folder + item.name, stat.S_IMODE(item.stat(follow_symlinks=False).st_mode)
            if item.is_symlink():
                tree[path] = Entry("link", 0o777, os.readlink(item))
            elif item.is_file():
                tree[path] = Entry("file", mode, Path(item).read_bytes().decode("latin-1"))
            elif git or path != ".git":
                tree[path] = Entry("folder", mode, None)
                pending.append(path + "/")
    return tree


class Side:
    """Picks operations that fit its view of the tree, and keeps that view up to date."""

    def __init__(self, who, rng, tree):
        self.who, self.rng, self.tree, self.count = who, rng, dict(tree), 0

    def token(self):
        self.count += 1
        return f"{self.who}{self.count}_"

    def pick(self, *kinds):
        found = sorted(p for p, e in self.tree.items() if e.kind in kinds)
        return self.rng.choice(found) if found else None

    def place(self):
        folder = self.pick("folder") if self.rng.random() < 0.6 else None
        return (f"{folder}/" if folder else "") + self.rng.choice(NAMES)

    def drop(self, path):
        gone = {p: self.tree.pop(p) for p in list(self.tree) if below(p, path)}
        return f"rm -r {path}; " if gone else ""

    def write(self, path, data):
        old = self.tree.get(path)
        quoted = data.replace("\0", "\\000").replace("\n", "\\n")
        if old and old.kind == "file" and self.rng.random() < 0.6:
            self.tree[path] = old._replace(data=data)
            return f"printf '{quoted}' > {path}"
        clear = "" if old and old.kind == "file" else self.drop(path)
        self.tree[path] = Entry("file", 0o644, data)
        return f"{clear}printf '{quoted}' > {path}~; mv {path}~ {path}"

    def edit(self):
        if not (path := self.pick("file")):
            return self.create()
        if "\0" in self.tree[path].data:
            return self.write(path, f"\0{self.token()}")
        slots, identity = slots_of(self.tree[path].data)
        slots[self.rng.randrange(SLOTS)] = self.token()
        return self.write(path, text_of(slots, identity))

    def create(self):
        if self.rng.random() < 0.2:
            return self.write(self.place(), f"\0{self.token()}")
        identity = self.token()
        return self.write(self.place(), text_of([self.token() for _ in range(SLOTS)], identity))

    def make_folder(self):
        path = self.place()
        if self.tree.get(path, FOLDER).kind == "folder" and path in self.tree:
            return ":"
        clear = self.drop(path)
        self.tree[path] = FOLDER
        return f"{clear}mkdir {path}"

    def link(self):
        path, target = self.place(), self.token()
        clear = self.drop(path)
        self.tree[path] = Entry("link", 0o777, target)
        return f"{clear}ln -s {target} {path}"

    def delete(self):
        return self.drop(self.pick("file", "file", "link", "folder") or "none") + ":"

    def chmod(self):
        if not (path := self.pick("file", "folder")):
            return ":"
        modes = [0o700, 0o750, 0o755] if self.tree[path].kind == "folder" else [0o600, 0o755, 0o644]
        self.tree[path] = self.tree[path]._replace(mode=self.rng.choice(modes))
        return f"chmod {self.tree[path].mode:o} {path}"

    def move(self):
        old, new = self.pick("file", "link", "folder"), self.place()
        if not old or below(new, old) or below(old, new):
            return ":"
        clear = self.drop(new)
        for path in [p for p in self.tree if below(p, old)]:
            self.tree[new + path[len(old) :]] = self.tree.pop(path)
        return f"{clear}mv {old} {new}"

    def touch(self):
        return f"touch {path}" if (path := self.pick("file")) else ":"

    def script(self, most):
        kinds = [self.edit] * 8 + [self.create, self.move, self.chmod] * 2
        kinds += [self.delete, self.make_folder, self.link, self.touch]
        lines = [self.rng.choice(kinds)() for _ in range(self.rng.randint(1, most))]
        if self.rng.random() < 0.25:
            lines.insert(
                self.rng.randint(0, len(lines)), f"{COMMIT} {self.token()}; git rev-parse HEAD"
            )
        return "\n".join(lines)


class Shell:
    def __init__(self, *prefix):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*prefix, "sh", "-e"], stdin=pipe, stdout=pipe, text=True)

    def run(self, script):
        """Returns the lines that the script printed."""
        self.process.stdin.write(f"{script}\necho done\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()) != "done\n":
            assert line, f"this failed:\n{script}"
            lines.append(line.strip())
        return lines

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, check=False, encoding="latin-1", **options)


def merged_by_slots(base, host, agent):
    """The merged entry, "markers" for an overlap, or None where the model has no exact answer."""
    entries = (base, host, agent)
    if not all(e and e.kind == "file" and "\0" not in e.data for e in entries):
        return None
    (old, identity), (ours, second), (theirs, third) = (slots_of(e.data) for e in entries)
    if not identity == second == third:
        return None
    rows = list(zip(old, ours, theirs, strict=True))
    if any(len(set(row)) == 3 for row in rows):
        return "markers"
    changed = base.mode ^ agent.mode
    mode = host.mode & ~changed | agent.mode & changed
    return Entry("file", mode, text_of([h if a == b else a for b, h, a in rows], identity))


class Round:
    def __init__(self, seed, base, host_shell):
        self.rng, self.base, self.shell = random.Random(seed), base, host_shell
        self.host = Side("host", self.rng, base)
        self.commits, self.log, self.outcomes = [], [], []
        self.mode = self.rng.choice(["overlay", "overlay", "copy"])
        self.host_first = self.rng.random() < 0.3
        self.surveyed = self.rng.random() < 0.85
        # Otherwise the agent's changes include the host's, or their bases may be unknown.
        self.exact = self.surveyed and not (self.host_first and self.mode == "overlay")

    def work(self, side, shell, most):
        self.log.append(f"# {side.who}\n" + (script := side.script(most)))
        self.commits += shell.run(script)

    def play(self):
        sandbox = Shell("agentrun", "-q", "--set", f"files.mode={self.mode}", "--")
        sandbox.run(":")
        if not self.surveyed:
            next(Path(os.environ["AGENTRUN_HOME"]).glob("runs/*/files/survey")).unlink()
        if self.host_first:
            self.work(self.host, self.shell, 2)
        seen = self.host.tree if self.mode == "overlay" else self.base
        self.agent = Side("agent", self.rng, seen)
        self.work(self.agent, sandbox, 5)
        if self.rng.random() < 0.7:
            self.work(self.host, self.shell, 3)
        sandbox.close()
        if self.rng.random() < 0.4:
            self.log.append("# the run ends")
            self.work(self.host, self.shell, 2)
        assert read_tree(".") == self.host.tree, "the model of the host is wrong"

    def check_patch(self):
        """However the host has changed, the patch is one against the start."""
        patch = run("agentrun", "diff", "--patch")
        assert patch.returncode == 0 or "the patch lacks" in patch.stderr, patch.stderr
        if patch.stdout and patch.returncode == 0 and self.exact:
            checked = run("git", "apply", "--check", input=patch.stdout, cwd="../template")
            assert checked.returncode == 0, checked.stderr + patch.stdout
            self.outcomes.append("patch")

    def host_changed_near(self, path):
        paths = self.base.keys() | self.host.tree.keys()
        changed = [p for p in paths if self.base.get(p) != self.host.tree.get(p)]
        return any(below(p, path) or below(path, p) for p in changed)

    def check_refusal(self, report):
        assert report["conflict"] and not report["written"]
        for item in report["conflict"]:
            assert not self.exact or self.host_changed_near(item["path"]), item

    def check_path(self, path, result, flag, report):
        base, host, agent = (t.get(path) for t in (self.base, self.host.tree, self.agent.tree))
        got, unmerged = result.get(path), [item["path"] for item in report["unmerged"]]
        if any(e and e.kind == "folder" for e in (base, host, agent)):
            if base and host and agent and base.kind == host.kind == agent.kind:
                wanted = agent if host == base or (flag == "--force" and agent != base) else host
                assert got == wanted, path
        elif not base and not host and path in [item["path"] for item in report["merged"]]:
            # The agent moved a file here, and the host's version of it has followed.
            assert got.data in [e.data for e in self.host.tree.values()], path
            self.outcomes.append("followed")
        elif agent == base:
            # Only --force may take the host's file away, to make room for a folder.
            assert got == host or flag == "--force" or ".agent-" in path, path
        elif host == agent or flag == "--force" or (host == base and path not in unmerged):
            assert got == agent or (flag == "--force" and not base and not agent), path
        elif (merged := merged_by_slots(base, host, agent)) == "markers":
            assert "<<<<<<< host\n" in got.data and path in unmerged, path
            self.outcomes.append("markers")
        elif merged:
            assert got == merged and path not in unmerged, path
            self.outcomes.append("merged")
        else:
            assert flag == "--merge", path

    def check_result(self, flag, report):
        result = read_tree(".")
        kept = [item["kept"] for item in report["applied"] if "kept" in item]
        named = {
            path: Entry(
                "", 0, os.readlink(path) if os.path.islink(path) else Path(path).read_text()
            )
            for path in kept
        }
        assert flag == "--force" or not named
        assert tokens(self.agent.tree, "agent") <= tokens(result, "agent"), "the agent's is lost"
        assert tokens(self.host.tree, "host") <= tokens(result | named, "host"), (
            "the host's is lost"
        )
        assert not [path for path in result if ".agentrun-draft" in path]
        for path in self.base | self.host.tree | self.agent.tree | result if self.exact else ():
            self.check_path(path, result, flag, report)
        if self.commits:
            checked = run("git", "fsck", "--strict")
            assert checked.returncode == 0, checked.stderr + checked.stdout
            assert set(self.commits) <= set(run("git", "rev-list", "--all").stdout.split())
            self.outcomes.append("commits")
        if self.rng.random() < 0.2:
            again = run("agentrun", "apply", *flag.split())
            assert again.returncode in (0, 1) and read_tree(".") == result, again

    def apply(self):
        if self.rng.random() < 0.15:
            self.check_patch()
        before = read_tree(".", git=True)
        for flag in self.rng.choice([["", "--merge"], ["", "--force"], ["--merge", "--force"]]):
            done = run("agentrun", "apply", "--json", *flag.split())
            self.log.append(f"# apply {flag}\n{done.stdout}{done.stderr}")
            report = json.loads(done.stdout)
            self.outcomes.append(f"apply {flag} {done.returncode}".replace("  ", " "))
            if done.returncode != 125:
                assert done.returncode == bool(report["unmerged"])
                return self.check_result(flag, report)
            assert read_tree(".", git=True) == before, "it refused, but wrote"
            self.check_refusal(report)
        return None


def make_template(shell):
    side = Side("base", random.Random(0), {"a": FOLDER, "a/c": FOLDER, "d": FOLDER})
    lines = ["mkdir template; cd template; mkdir -p a/c d"]
    for path in ("b", "a/a", "a/b", "a/c/a", "d/a"):
        lines.append(side.write(path, text_of([side.token() for _ in range(SLOTS)], side.token())))
    lines.append(side.write("c", "\0" + side.token()))
    lines.append(f"git init -q -b main --template=; {COMMIT} base; git repack -qadn; cd ..")
    shell.run("\n".join(lines))
    return side.tree


def main(first, count):
    os.umask(0o022)
    top, outcomes = Path.cwd(), collections.Counter()
    os.environ["AGENTRUN_HOME"] = str(top / "state")
    shell = Shell()
    base = make_template(shell)
    for seed in range(first, first + count):
        for old in ("work", "state"):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(top / old)
        os.chdir(shutil.copytree(top / "template", top / "work"))
        shell.run(f"cd {top}/work")
        game = Round(seed, base, shell)
        try:
            game.play()
            game.apply()
        except Exception:
            facts = f"seed {seed}, {game.mode}, surveyed: {game.surveyed}"
            print(facts, *game.log, sep="\n", file=sys.stderr)
            raise
        outcomes.update(game.outcomes)
    shell.close()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
