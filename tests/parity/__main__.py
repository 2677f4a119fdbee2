"""Runs outside suites in the lab, on its host and in a sandbox, and prints each difference."""

import argparse
import collections
import fnmatch
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)

from lab import enter  # noqa: E402
from lab.session import Lab, Scene  # noqa: E402
from parity.suites import SUITES  # noqa: E402

TIMEOUT_S = 1200


def read_boundaries():
    """(boundary, pattern) pairs. Each boundary must have a row in the manual."""
    manual = (enter.SOURCE / "docs/files.md").read_text()
    lines = (HERE / "boundaries.txt").read_text().splitlines()
    pairs = [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]
    if missing := {name for name, _ in pairs if f"\n| {name} | " not in manual}:
        sys.exit(f"docs/files.md does not list these boundaries: {', '.join(sorted(missing))}")
    return pairs


def run(lab, suite, part, inside, only=()):
    scene = Scene(lab)
    try:
        user = scene.account(enter.USER)
        (user.workspace / "tmp").mkdir()
        suite.prepare(user, part)
        script = f"export TMPDIR=$PWD/tmp; {suite.script(part, only, inside)}"
        start, flags = (user.run, suite.flags) if inside else (user.host, [])
        done = start(*flags, sh=script, timeout=TIMEOUT_S)
    finally:
        scene.close()
    name = f"{suite.name}-{part.replace('/', '-')}-{'inside' if inside else 'host'}"
    log = lab.build / "parity" / f"{name}{'-again' if only else ''}.log"
    log.parent.mkdir(exist_ok=True)
    log.write_text(done.stderr + done.stdout)
    return suite.read(done.stdout) or sys.exit(f"no test ran: see {log}")


def host_results(lab, suite, part):
    """They are kept beside the suite, for as long as the kernel and the command stay the same."""
    tree = subprocess.check_output([lab.source / "scripts/parity-suite", suite.name], text=True)
    facts = repr((tree, os.uname(), os.geteuid(), suite.script(part, (), False)))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentrun-dev")
    path = cache / "parity-results" / f"{hashlib.sha256(facts.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        results = run(lab, suite, part, inside=False)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(results))
    return json.loads(path.read_text())


def compare(lab, suite, part, is_listed):
    """{test: (host's result, result inside)}. An unlisted difference gets a second try."""
    sides = host_results(lab, suite, part), run(lab, suite, part, inside=True)
    names = sorted(sides[0].keys() | sides[1].keys())
    again = [n for n in names if sides[0].get(n) != sides[1].get(n) and not is_listed(n)]
    for inside, results in enumerate(sides if again else ()):
        second = run(lab, suite, part, inside, again)
        results.update({name: second.get(name) for name in again})
    return {name: tuple(side.get(name) or "absent" for side in sides) for name in names}


def check(lab, suite, parts, boundaries):
    """Prints the differences and the counts, and returns how many are not listed."""
    counts = collections.Counter()
    for part in parts:

        def boundary_of(test, part=part):
            name = f"{suite.name}:{part}:{test}"
            return next((b for b, wanted in boundaries if fnmatch.fnmatchcase(name, wanted)), None)

        for test, (host, inside) in compare(lab, suite, part, boundary_of).items():
            if host == inside:
                counts[host] += 1
                continue
            boundary = boundary_of(test)
            counts["boundary" if boundary else "unlisted"] += 1
            verdict = f"boundary: {boundary}" if boundary else "NOT LISTED"
            print(f"{suite.name}:{part}:{test}: host {host}, inside {inside} ({verdict})")
    ran = counts.total() - counts["skip"]
    print(
        f"{suite.name}: {ran - counts['boundary'] - counts['unlisted']} of {ran} gave the same "
        f"result ({counts['fail']} of them fail on both sides); {counts['boundary']} boundaries, "
        f"{counts['unlisted']} not listed; {counts['skip']} more skip on both sides"
    )
    return counts["unlisted"]


def main():
    parser = argparse.ArgumentParser(prog="tests/parity", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE[:PART,...]", default=list(SUITES))
    chosen = [choice.partition(":")[::2] for choice in parser.parse_args().suites]
    for name, parts in chosen:
        if name not in SUITES:
            parser.error(f"there is no suite {name}; choose from {', '.join(SUITES)}")
        if parts and not set(parts.split(",")) <= set(SUITES[name].parts):
            parser.error(f"the parts of {name} are {', '.join(SUITES[name].parts)}")
    sys.stdout.reconfigure(line_buffering=True)
    lab, boundaries, unlisted = Lab(), read_boundaries(), 0
    for name, parts in chosen:
        suite = SUITES[name](lab)
        unlisted += check(lab, suite, parts.split(",") if parts else suite.parts, boundaries)
    return 1 if unlisted else 0


sys.exit(main())
