"""The manual's table of fixed limits agrees with the source."""

import re

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "ms": 1, "s": 1000}


def value_in_source(path, name):
    """In bytes or milliseconds."""
    (text,) = re.findall(rf"(?m)^#define {name} +(.*)", path.read_text())
    number, shift = re.match(r"\(?(\d+)[uU]?(?: << (\d+))?\)?\s*(?:/\*|$)", text).groups("0")
    return (int(number) << int(shift)) * (1000 if name.endswith("_S") else 1)


def test_each_stated_limit_is_the_one_in_the_source(lab):
    table = (lab.source / "docs/limits.md").read_text().partition("## Fixed limits")[2]
    rows = re.findall(r"(?m)^\| [^|]+ \| ([\d,]+) ?(\w*) \| `(\S+)`, `(\w+)` \|$", table)
    assert len(rows) == len(re.findall(r"(?m)^\| [a-zA-Z`]", table)) - 1 > 50
    for number, unit, path, name in rows:
        stated = int(number.replace(",", "")) * UNITS[unit]
        assert stated == value_in_source(lab.source / path, name), (path, name)
