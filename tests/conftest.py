"""The lab's fixtures; tests/lab/README.md describes them."""

import os
import shlex
import sys

import pytest

from lab import enter, setups
from lab.session import Lab, Scene, check_inside


def pytest_addoption(parser):
    parser.addoption("--setups", help="run only the core tests, under these set-ups, or `all`")


def pytest_configure():
    try:
        check_inside()
    except (RuntimeError, OSError) as error:
        raise pytest.UsageError(f"refusing to run: {error}") from error


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """Start each worker in a lab of its own."""
    for spec in specs:
        spec.python = shlex.join([sys.executable, str(enter.SOURCE / "tests/lab"), sys.executable])


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("root") and "user" in metafunc.fixturenames:
        metafunc.parametrize("user", [enter.USER, "root"], ids=["user", "root"], indirect=True)
    names = setups.names_for(metafunc.definition.nodeid, metafunc.config.getoption("setups"))
    if names and "setup" in metafunc.fixturenames:
        ids = [pytest.HIDDEN_PARAM if name == setups.DEFAULT else name for name in names]
        metafunc.parametrize("setup", names, ids=ids, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("setups"):
        items[:] = [
            item for item in items if hasattr(item, "callspec") and "setup" in item.callspec.params
        ]


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        title = f"{len(skipped)} SKIPPED: what they check was NOT checked"
        terminalreporter.section(title, sep="!", yellow=True, bold=True)
        for report in skipped:
            reason = report.longrepr[2].removeprefix("Skipped: ")
            terminalreporter.line(f"{report.nodeid}: {reason}", yellow=True)


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture
def scene(lab):
    scene = Scene(lab)
    yield scene
    if reports := scene.close():
        pytest.fail("sanitizer report from " + "\n".join(reports), pytrace=False)


def _account(scene, name):
    if name != enter.USER and os.geteuid() != 0:
        pytest.skip(f"running as {name} needs a lab started by root")
    return scene.account(name)


@pytest.fixture
def net(scene):
    return scene.net


@pytest.fixture
def setup(request):
    """The name of the set-up that `user` launches sandboxes under."""
    name = getattr(request, "param", setups.DEFAULT)
    if reason := setups.reason_to_skip(request.node.nodeid.partition("[")[0], name):
        pytest.skip(reason)
    return name


@pytest.fixture
def user(request, lab, scene, setup):
    account = _account(scene, getattr(request, "param", enter.USER))
    account.setup = setups.SETUPS[setup]
    account.env.update(account.setup.variables(lab))
    return account


@pytest.fixture
def other_user(scene):
    return _account(scene, enter.OTHER_USER)


@pytest.fixture
def root(scene):
    return _account(scene, "root")


@pytest.fixture
def run(user):
    return user.run


@pytest.fixture
def tmp_path(user):
    """In place of pytest's own, which only the caller can enter."""
    return user.tmp
