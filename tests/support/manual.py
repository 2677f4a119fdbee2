"""The manual's Markdown: its pages and their code blocks."""

import functools
import re
import textwrap
from dataclasses import dataclass

from lab.enter import SOURCE

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^ *```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^ *```$|(?<=\n\n)(?P<indented>(?:    .*\n)+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}: {self.text.splitlines()[0]}"


@functools.cache
def examples():
    """Every code block but those marked `text`, which are pictures or output."""
    found = []
    for page in PAGES:
        markdown = page.read_text()
        for match in BLOCK.finditer(markdown):
            line = markdown.count("\n", 0, match.start()) + 1
            text = textwrap.dedent(match["fenced"] or match["indented"])
            found.append(Block(page.stem, line, match["language"] or "", text))
    return [block for block in found if block.language != "text"]


def find(page, words):
    """The one example of that page that holds these words."""
    found = [block for block in examples() if block.page == page and words in block.text]
    assert len(found) == 1, f"{len(found)} examples of {page}.md hold {words!r}"
    return found[0]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def _pattern(shown):
    """`...` stands for any text, and ids, times and counts of requests may differ."""
    varying = r"\b[0-9a-f]{12}\b|\d\d:\d\d:\d\d|(?<=after )\S+|(?<=request )\d+"
    lines = (re.escape(re.sub(varying, "...", line)) for line in shown if line != "...")
    return r"(?s:.*)".join(line.replace(r"\.\.\.", ".*") for line in lines)


def follow(user, page, words, status=0):
    """Runs the commands of a `console` block. Each must print the lines shown below it.

    Returns what the last one printed.
    """
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", find(page, words).text):
        if name := re.fullmatch(r'(\w+)="[^"]*"', command):
            user.env[name[1]] = user.host("sh", "-c", f'{command}; printf %s "${name[1]}"').stdout
            continue
        printed = user.host("sh", "-c", f"exec 2>&1; {command}", status=status, timeout=280).stdout
        assert re.search(_pattern(shown.splitlines()), printed), f"{command}\n{printed}"
    return printed
