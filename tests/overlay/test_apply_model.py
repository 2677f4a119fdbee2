"""Random work on both sides, against the manual's promise. See support/apply_model.py."""

import json

import pytest

from lab import kernel

OUTCOMES = {
    *("apply 0", "apply 125", "apply --merge 0", "apply --merge 1", "apply --force 0"),
    *("merged", "markers", "commits", "patch"),
}


def play(user, lab, first, count):
    # Each apply syncs its filesystem, and would wait for what other tests write to the disk.
    kernel.mount("tmpfs", user.workspace, "tmpfs", options=f"uid={user.uid},gid={user.gid}")
    source = (lab.source / "tests/support/apply_model.py").read_text()
    program = user.write(user.home / "apply_model.py", source)
    done = user.host("python3", "-IS", program, first, count, status=0, timeout=1500)
    assert set(json.loads(done.stdout)) >= OUTCOMES


@pytest.mark.parametrize("first", [0, pytest.param(150, marks=pytest.mark.slow)])
def test_random_work_on_both_sides_is_never_lost(user, lab, first):
    play(user, lab, first, 150)


@pytest.mark.slow
@pytest.mark.timeout(1600)
@pytest.mark.parametrize("first", range(1000, 21_000, 1000))
def test_twenty_thousand_rounds(user, lab, first):
    play(user, lab, first, 1000)
