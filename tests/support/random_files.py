"""random_files.py SEED COUNT: the same file operations for the same seed and the same tree."""

import contextlib
import os
import random
import shutil
import sys

rng = random.Random(int(sys.argv[1]))


def pick() -> str:
    """A path that leads through no symlink. Few names, so that operations meet."""
    path = rng.choice("abcdefg")
    while os.path.isdir(path) and not os.path.islink(path) and rng.random() < 0.8:
        path += "/" + rng.choice(["a", "b", "c", "a b", "a.b", "\udcff"])
    return path


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def write(path: str) -> None:
    content = rng.choice([b"", b"same\n", rng.randbytes(rng.randrange(3000))])
    if not os.path.islink(path):
        with open(path, rng.choice(["wb", "ab"])) as file:
            file.write(content)


def chmod(path: str) -> None:
    if not os.path.islink(path):
        os.chmod(path, rng.choice([0o700, 0o755, 0o777] if os.path.isdir(path) else [0o600, 0o755]))


def move(path: str) -> None:
    target = pick()
    if not os.path.lexists(target) and not target.startswith(path + "/"):
        shutil.move(path, target)


def symlink(path: str) -> None:
    os.symlink(rng.choice(["/nowhere", "missing", "../missing"]), path)


def replace(path: str) -> None:
    remove(path)
    rng.choice([os.mkdir, os.mkdir, write, symlink])(path)


for _ in range(int(sys.argv[2])):
    operation = rng.choice([*[write, os.mkdir] * 4, remove, chmod, move, symlink, replace])
    with contextlib.suppress(FileExistsError, FileNotFoundError, IsADirectoryError):
        operation(pick())
