"""Plays seeded rounds of random work in a live workspace against undo's promise.

Each chosen path that the run changed is as the run found it. No other file changes. Every file
that undo replaced or removed is in the folder that it names. The rounds follow each other in one
workspace, so that each start builds on the copies of the round before.

Usage: undo_model.py FIRST_SEED COUNT. It prints the kinds of round that it played.
"""

import json
import os
import random
import stat
import subprocess
import sys

NAMES = ["a", "b", "a.b", "a b", "-é\n"]
ACTIONS = [
    'printf %s "$text" >"$p"',
    'printf %s "$text" >>"$p"',
    'touch -r "$p" /tmp/t$$ && printf %s "$text" 1<>"$p" && touch -r /tmp/t$$ "$p"',
    'yes "$text" | head -c 300000 >"$p"',
    'rm -rf "$p"',
    'rm -rf "$p"; mkdir -p "$p"',
    'mkdir -p "$p" && printf %s "$text" >"$p/a"',
    'mv -T "$p" "$q"',
    'rm -rf "$p"; ln -s "$q" "$p"',
    'chmod 755 "$p"',
    'chmod 700 "$p"',
    '[ -f "$p" ] && chmod 444 "$p"',
]


def work(rng):
    def path():
        return "./" + "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 2, 2, 3])))

    steps = (
        f"p='{path()}' q='{path()}' text={rng.randrange(1000, 9999)}; {rng.choice(ACTIONS)}"
        for _ in range(rng.randrange(1, 25))
    )
    return "exec 2>/dev/null\n" + "\n".join(steps) + "\nrm -f /tmp/t$$"


def tree(top):
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (mode, content)
    return found


def agentrun(*args):
    return subprocess.run(["agentrun", *args], check=True, stdout=subprocess.PIPE).stdout


def within(path, folders):
    return any(path == f or path.startswith(f + "/") for f in folders)


def run(script, crash):
    argv = [
        "agentrun",
        "-q",
        "--set",
        "files.live=yes",
        "--",
        "sh",
        "-c",
        script + "; echo; read _",
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        if crash:
            process.kill()


def play(rng, kinds):
    subprocess.run(["sh", "-c", work(rng)], check=False)
    start = tree(".")
    crash = rng.random() < 0.2
    run(work(rng), crash)
    end = tree(".")
    changed = {path for path in {*start, *end} if start.get(path) != end.get(path)}
    listed = {change["path"] for change in json.loads(agentrun("diff", "--json"))["changes"]}
    assert listed <= changed and all(any(within(p, [path]) for p in listed) for path in changed)

    edited = rng.random() < 0.5
    if edited:
        subprocess.run(["sh", "-c", work(rng)], check=False)
    before = tree(".")
    some = rng.sample(sorted(listed), min(len(listed), 2)) if rng.random() < 0.4 else []
    kept = json.loads(agentrun("undo", "--json", "last", *(f"./{p}" for p in some)))["kept"]
    after = tree(".")
    chosen = {path for path in changed if not some or within(path, some)}

    for path in chosen:
        # A new folder stays for the sake of a file that the user has put in it since.
        stays = edited and path not in start and stat.S_ISDIR(after.get(path, (0,))[0])
        assert stays or after.get(path) == start.get(path), path
    saved = list(tree(kept).values()) if kept else []
    for path, entry in before.items():
        if entry[1] is not None and after.get(path) != entry:
            assert any(within(path, [c]) or within(c, [path]) for c in chosen), path
            saved.remove(entry)
    assert some or edited or after == start
    kinds |= {"some" if some else "all", *["edited since"] * edited, *["crashed"] * crash}
    agentrun("rm", "last")


def main():
    first, count = map(int, sys.argv[1:])
    kinds = set()
    for seed in range(first, first + count):
        print("seed", seed, file=sys.stderr)
        play(random.Random(seed), kinds)
    print(json.dumps(sorted(kinds)))


if __name__ == "__main__":
    main()
