"""docs/fixed-limits.txt agrees with the values that the compiler sees."""

import re
import shlex
import subprocess
from collections import defaultdict

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "ms": 1, "s": 1000}


def check(lab, limits):
    """Compiles an assertion of each (path, name, value in bytes or milliseconds)."""
    ask = ["make", "-s", "--no-print-directory", "print-cppflags"]
    flags = subprocess.check_output(ask, cwd=lab.source, text=True)
    by_file, program = defaultdict(list), []
    for path, name, value in limits:
        by_file[path].append((name, value))
    for path, stated in by_file.items():
        # Only the preprocessor reads each file; it expands the names that follow the mark.
        text = f'#include "{path}"\nLIMITS\n' + "".join(
            f"_Static_assert(({name}) * {1000 if name.endswith('_S') else 1}LL == {value}, "
            f'"{path}: {name}");\n'
            for name, value in stated
        )
        command = ["cc", *shlex.split(flags), "-E", "-P", "-"]
        expanded = subprocess.check_output(command, input=text, cwd=lab.source, text=True)
        program.append(expanded.rpartition("\nLIMITS\n")[2])
    command = ["cc", "-fsyntax-only", "-xc", "-"]
    return subprocess.run(command, input="".join(program), text=True, capture_output=True)


def test_each_stated_limit_is_the_one_in_the_source(lab):
    table = (lab.source / "docs/fixed-limits.txt").read_text()
    rows = re.findall(r"(?m)^ +([\d,]+) ?(\w*)  .*  (\S+) (\w+)$", table)
    assert len(rows) == len(re.findall(r"(?m)^ ", table)) > 50
    limits = [(path, name, int(n.replace(",", "")) * UNITS[unit]) for n, unit, path, name in rows]
    compiled = check(lab, limits)
    assert compiled.returncode == 0, compiled.stderr


def test_control_a_wrong_value_or_name_is_found(lab):
    for name in "RUN_NAME_MAX", "NO_SUCH_LIMIT":
        compiled = check(lab, [("evidence/runs.h", name, 0)])
        assert compiled.returncode != 0 and name in compiled.stderr
