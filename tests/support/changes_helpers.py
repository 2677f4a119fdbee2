"""What the tests of diff, apply and snapshots share."""

import json
import os
import stat

import pytest

modes = pytest.mark.parametrize("mode", ["overlay", "copy"])
GIT = "git -c user.name=me -c user.email=me@lab.test -c init.defaultBranch=main"


def agent(user, script, *flags, mode="auto", **options):
    return user.run(
        "--set", f"files.mode={mode}", *flags, sh=f"set -e\n{script}", status=0, **options
    )


def shell(user, script, **options):
    return user.host("sh", "-ec", script, status=0, **options).stdout


def facts(user, *args, status=0, **options):
    return json.loads(user.run(*args, "--json", status=status, **options).stdout)


def paths(items):
    return sorted(item["path"] for item in items)


def changed(user, run="last"):
    return {item["path"]: item["change"] for item in facts(user, "diff", run)["changes"]}


def tree(top):
    """Each path's mode, with its bytes or its target."""
    found = {}
    for folder, folders, files in os.walk(top):
        for name in folders + files:
            path = os.path.join(folder, name)
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (oct(mode), content)
    return found
