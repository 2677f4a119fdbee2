"""The built releases that `make check-compat` hands to the tests."""

import os
import shutil
from pathlib import Path

from lab.session import INSTALLED_FOLDERS

TREES = [Path(line) for line in os.environ.get("AGENTRUN_RELEASE_TREES", "").splitlines()]


def install(lab, tree):
    """Copy a release to where the lab's users can run it, and return that prefix."""
    prefix = lab.dir / tree.name
    if not prefix.exists():
        for folder in INSTALLED_FOLDERS:
            shutil.copytree(tree / "build" / folder, prefix / folder)
    return prefix
