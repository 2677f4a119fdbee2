"""The commands, as their own --help describes them."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
VALUE = r"[A-Z][^\s]*|[a-z]+(?:\|[a-z]+)+"
OPTION = re.compile(rf" +(?:(-\w), )?(--[\w-]+|-\w)( (?:{VALUE})|\[=\S+)? +(\S.*)")
OPTION_IN_USAGE = re.compile(r"(?<![\w-])(--?[a-z][\w-]*)(?: ([A-Z][A-Z|]*))?")
ACTION = re.compile(r"  ([a-z]+) +((?:[\[A-Z]\S* +)*)([a-z].*)")


@dataclass
class Option:
    names: list[str]
    value: str
    text: str


@dataclass
class Form:
    """One way to call a command. `action` is the word after it, as in `policy check`."""

    action: str
    arguments: str
    text: str

    def operands(self) -> list[str]:
        bare = OPTION_IN_USAGE.sub("", self.arguments).replace("[OPTIONS]", "")
        return re.findall(r"[A-Z][A-Z:|.]*", bare)


@dataclass
class Command:
    name: str
    summary: str
    forms: list[Form] = field(default_factory=list)
    blocks: list[str | list[Option]] = field(default_factory=list)  # prose and tables, in order

    def options(self) -> list[Option]:
        """Those of the tables, and those that only a usage line names."""
        found = [option for block in self.blocks if isinstance(block, list) for option in block]
        for form in self.forms:
            for name, value in OPTION_IN_USAGE.findall(form.arguments):
                if not any(name in option.names for option in found):
                    found.append(Option([name], value, ""))
        return found

    def add_usage(self, line: str) -> None:
        usage, _, text = line.split("agentrun ", 1)[1].partition("  ")
        name, _, arguments = usage.partition(" ")
        if name.strip("[]") != self.name:  # two commands may share one text
            return
        action = re.match(r"[a-z]*", arguments)
        assert action
        self.forms.append(Form(action[0], arguments[action.end() :].strip(), text.strip()))

    def add_line(self, line: str) -> None:
        last = self.blocks[-1] if self.blocks else ""
        if option := OPTION.fullmatch(line):
            if not isinstance(last, list):
                self.blocks.append(last := [])
            names = [name for name in option.group(1, 2) if name]
            last.append(Option(names, (option[3] or "").strip(), option[4]))
        elif line.startswith(" ") and isinstance(last, list):
            last[-1].text += " " + line.strip()
        elif action := ACTION.fullmatch(line):
            self.forms = [form for form in self.forms if form.action]
            self.forms.append(Form(action[1], action[2].strip(), action[3]))
        elif line and self.blocks and isinstance(last, str):
            self.blocks[-1] = f"{last} {line}".strip()
        else:
            self.blocks.append(line)


def read_commands(emulator: str, build: str) -> list[Command]:
    # agentrun-tools is called directly, since an emulated agentrun could not execute it.
    table = (TOP / "cli/commands.def").read_text()
    tools = re.findall(r'(?m)^TOOL\("(\w+)"', table)

    def help_of(*words: str) -> str:
        is_tool = words and words[0] in tools
        program = "libexec/agentrun/agentrun-tools" if is_tool else "bin/agentrun"
        argv = [*emulator.split(), f"{build}/{program}", *words, "--help"]
        return subprocess.check_output(argv, text=True)

    commands = [Command(*row) for row in re.findall(r"(?m)^  ([a-z]+) .*  (.*)", help_of())]
    for command in commands:
        usage, _, rest = help_of(command.name).partition("\n\n")
        for line in usage.splitlines():
            command.add_usage(line)
        for line in rest.splitlines():
            command.add_line(line)
    return commands
