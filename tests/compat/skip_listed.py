"""A pytest plugin for a release's own tests: skips those that skipped.txt lists."""

import os
import re
from pathlib import Path

import pytest

LIST = Path(__file__).with_name("skipped.txt")
LINE = re.compile(r"(?P<release>\w+) +(?P<test>[^\s\[]+(?:\[.*?\])?) +(?P<reason>\S.*)")


def listed(release):
    """Each listed test of that release, with its reason."""
    reasons = {}
    for number, line in enumerate(LIST.read_text().splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if not (match := LINE.fullmatch(line.strip())):
            raise pytest.UsageError(f"{LIST}:{number}: write RELEASE TEST REASON")
        if match["release"] == release:
            reasons[match["test"]] = match["reason"]
    return reasons


def pytest_configure(config):
    for test in listed(os.environ["AGENTRUN_RELEASE"]):
        file, _, function = test.partition("[")[0].partition("::")
        path = config.rootpath / file
        if not path.is_file() or (function and f"def {function}(" not in path.read_text()):
            raise pytest.UsageError(f"{LIST}: the release has no test {test}")


def pytest_collection_modifyitems(items):
    reasons = listed(os.environ["AGENTRUN_RELEASE"])
    for item in items:
        for name in item.nodeid, item.nodeid.partition("[")[0], item.nodeid.partition("::")[0]:
            if name in reasons:
                item.add_marker(pytest.mark.skip(reason=f"{LIST.name}: {reasons[name]}"))
