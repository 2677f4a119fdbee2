"""The benchmarks run and judge rightly. How fast anything is, is not tested."""

import json
import subprocess
import sys

import pytest

from bench.harness import Figure


@pytest.mark.parametrize(
    ("target", "absolute", "met"),
    [
        (("<=", 2), False, False),
        (("<=", 3), False, True),
        ((">=", 4), False, False),
        (("<", 6), True, False),
        (("<", 7), True, True),
    ],
)
def test_targets_are_judged_on_medians(target, absolute, met):
    assert Figure("", "", [1, 6, 100], "", [2, 2, 9], target, absolute).met == met


def test_the_first_benchmarks_run(lab):
    lab.need("bwrap")
    if lab.sanitized:
        pytest.skip("the benchmarks are run on the plain build only")
    # A lab within this one hides lab.dir, so the report comes by way of a pipe.
    in_new_lab = [sys.executable, lab.source / "tests/lab", sys.executable, "-u"]
    bench = [lab.source / "tests/bench", "--quick", "--json", "/dev/stdout"]
    output = subprocess.check_output([*in_new_lab, *bench, "start", "stream", "memory"], text=True)
    *table, report = output.splitlines()
    figures = json.loads(report)["figures"]
    peers = [figure["peer"] for figure in figures]
    assert peers == ["bwrap", "bwrap", "loopback", "loopback", "bwrap"]
    for figure, row in zip(figures, table[2:], strict=True):
        assert min(figure["samples"] + figure["peer_samples"]) > 0
        digits = 2 if figure["ratio"] > 0.1 else 3
        assert row.startswith(figure["name"]) and f"{figure['ratio']:.{digits}f}x" in row
