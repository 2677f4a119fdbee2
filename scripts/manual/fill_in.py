"""fill_in.py EMULATOR BUILD TEMPLATE: prints a man page's source, or the completer, filled in.

A line of the template that is one of these is replaced:

    @commands        every command, with its options
    @markdown FILE   a page of the manual
    @literal FILE    a file as it is
    @words           the table that completion/agentrun-complete describes
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import scdoc
from commands import TOP, Command, read_commands


def command_words(command: Command) -> Iterator[tuple[str, ...]]:
    yield "agentrun", command.name, "", command.summary
    for sub in command.subcommands:
        yield command.name, sub.name, "", sub.summary
    for form in [command, *command.subcommands]:
        place = command.name if form is command else f"{command.name} {form.name}"
        if not form.subcommands:
            yield from ((place, str(at), operand, "") for at, operand in form.operands())
        for option in command.options:
            if not option.only or form.name in option.only.split():
                yield from ((place, s, option.argument, option.help) for s in option.spellings())
        yield place, "--help", "", "describe this command"


def policy_keys() -> Iterator[tuple[str, ...]]:
    page = (TOP / "docs/policy.md").read_text()
    for section, text in re.findall(r"(?ms)^### \[(\w+)\]$.*?^\| Key (.*?)\n\n", page):
        for cell in re.findall(r"(?m)^\| (`.*?) \|", text):
            for key in re.findall(r"`(\w+)`", cell):
                yield "keys", f"{section}.{key}=", "", ""


def words(commands: list[Command]) -> str:
    rows = [row for command in commands for row in command_words(command)]
    return "\n".join("\t".join(row) for row in dict.fromkeys([*rows, *policy_keys()]))


def expand(emulator: str, build: str, directive: str, file: str | None) -> str:
    if directive == "words":
        return words(read_commands(emulator, build))
    if directive == "commands":
        return scdoc.from_commands(read_commands(emulator, build))
    text = (TOP / (file or "")).read_text()
    return scdoc.from_markdown(text) if directive == "markdown" else scdoc.literal(text)


def main(emulator: str, build: str, template: str) -> None:
    directive = re.compile(r"(?m)^@(commands|markdown|literal|words)(?: (\S+))?$")
    text = Path(template).read_text()
    sys.stdout.write(directive.sub(lambda match: expand(emulator, build, *match.groups()), text))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
