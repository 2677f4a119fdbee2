"""Turns the commands' tables and the Markdown of docs/ into the input of scdoc(1)."""

import re
from collections.abc import Iterator

from commands import Command, Option

BLOCK = re.compile(
    r"^```\w*\n(?P<fenced>(?s:.*?))^```$"
    r"|(?P<indented>(?:^    .*\n)+)"
    r"|^(?P<heading>#+ .*)"
    r"|(?P<table>(?:^\|.*\n)+)"
    r"|^- (?P<item>.*\n(?:  .*\n)*)"
    r"|(?P<paragraph>(?:^.+\n)+)",
    re.MULTILINE,
)


def escape(text: str) -> str:
    return re.sub(r"([\\*_])", r"\\\1", text)


def line(text: str) -> str:
    """Keep the start of a line from reading as a list, a table, a heading or a comment."""
    return "\\" + text if text.startswith(tuple("-.|[]#;`")) else text


def bold(text: str) -> str:
    return f"*{escape(text)}*"


def literal(text: str) -> str:
    return "```\n" + text.expandtabs(4).replace("\\", "\\\\").rstrip() + "\n```"


def inline(markdown: str) -> str:
    text = " ".join(markdown.split())
    text = re.sub(r"\[((?:`[^`]*`|[^][`])+)\]\(([\w./-]*)(?:#[\w-]*)?\)", _link, text)
    parts = re.split(r"`([^`]+)`", text)
    return line("".join(bold(p) if i % 2 else _plain(p) for i, p in enumerate(parts)))


def _link(match: re.Match[str]) -> str:
    return f"{match[1]} ({match[2]})" if match[2] else match[1]


def _plain(text: str) -> str:
    return escape(re.sub(r"(\*\*?)(\w[^*]*)\1", r"\2", text))


def _table(text: str) -> Iterator[str]:
    """A terminal is too narrow for these tables, so each row becomes a term and its text."""
    heads, _, *rows = (
        [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]
        for row in text.splitlines()
    )
    for term, *cells in rows:
        main, *others = sorted(zip(heads[1:], cells, strict=True), key=_is_aside)
        notes = [main[1], *(f"{head}: {cell}." for head, cell in others if cell)]
        yield f"{inline(term)}\n\t{inline(' '.join(notes))}".rstrip()


def _is_aside(column: tuple[str, str]) -> bool:
    return column[0] == "Default"


def from_markdown(page: str) -> str:
    out: list[str] = []
    for block in BLOCK.finditer(page):
        kind = block.lastgroup or ""
        text = block[kind]
        if kind in ("fenced", "indented"):
            out.append(literal(text))
        elif kind == "heading":
            marks, title = text.replace("`", "").split(" ", 1)
            titles = {"#": "# DESCRIPTION", "##": f"# {title.upper()}"}
            out.append(titles.get(marks, f"## {title}"))
        elif kind == "table":
            out.extend(_table(text))
        else:
            out.append(("- " if kind == "item" else "") + inline(text))
    return "\n\n".join(out)


def _option(option: Option) -> str:
    gap = " " if option.argument[:1].isalpha() else ""
    term = ", ".join(map(bold, option.spellings())) + gap + escape(option.argument)
    only = f"{option.only}: " if option.only else ""
    return f"{term}\n\t{line(escape(only + option.help))}"


def _usage(command: Command) -> Iterator[str]:
    options = "[OPTIONS] " if command.options else ""
    for form in command.forms:
        yield f"{bold(f'agentrun {command.name}')} {escape(options + form)}".strip()
    for sub in command.subcommands:
        term = f"{bold(f'agentrun {command.name} {sub.name}')} {escape(sub.forms[0])}"
        yield f"{term.strip()}\n\t{escape(sub.description)}"


def from_commands(commands: list[Command]) -> str:
    """An option that `run` has is described there, and only named under the other commands."""
    out: list[str] = []
    run = commands[0]
    of_run = [(option.name, option.help) for option in run.options]
    for command in commands:
        shared = [o for o in command.options if command is not run and (o.name, o.help) in of_run]
        out += [f"## {command.name}", *_usage(command), inline(command.description)]
        out += [_option(option) for option in command.options if option not in shared]
        if shared:
            out.append(", ".join(bold(f"--{o.name}") for o in shared) + "\n\tas for *run*")
        if command.notes:
            out.append(inline(command.notes))
    return "\n\n".join(out)
