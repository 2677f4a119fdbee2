"""What the sandboxes of one evaluation were denied, for the summary at its end."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Iterable

from ._results import Facts

SHOWN = 10  # of each kind of line


def _counted(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def _printable(text: str) -> str:
    """An agent chooses what it is denied, and that must not steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Tally:
    """Each sample has a group of its own, since a group's runs find each other by name.
    The names of all those groups start with `prefix`."""

    def __init__(self, harness: str) -> None:
        self.prefix = f"{harness}-{uuid.uuid4().hex[:8]}"
        self.started = 0
        self._accounted = self._denials = 0
        self._denied: Counter[str] = Counter()
        self._hashes: Counter[str] = Counter()
        self._aborts: Counter[str] = Counter()

    def add(self, accounts: Iterable[Facts]) -> None:
        for account in accounts:
            self._accounted += 1
            self._denials += account.get("denials", 0)
            self._denied.update(account["denied"])
            if egress_hash := account.get("egress_hash"):
                self._hashes[egress_hash] += 1
            if account["outcome"] != "stopped":
                self._aborts[account.get("reason") or account["outcome"]] += 1

    def _findings(self) -> Iterable[str]:
        sandboxes = _counted(self._accounted, "sandbox", "sandboxes")
        yield f"{sandboxes} ran, with {_counted(self._denials, 'denial', 'denials')}"
        for reason, count in self._aborts.most_common(SHOWN):
            yield f"{_counted(count, 'sandbox', 'sandboxes')} ended early: {reason}"
        shown = self._denied.most_common(SHOWN)
        for target, count in shown:
            yield f"denied {target}" + (f" ({count} times)" if count > 1 else "")
        if (rest := self._denials - sum(count for _, count in shown)) > 0:
            yield f"and {rest} more denied"
        if len(self._hashes) == 1:
            yield f"the egress hash is {next(iter(self._hashes))}"
        elif self._hashes:
            yield f"they have {len(self._hashes)} egress hashes; each score has its own"

    def summary(self) -> str:
        lines = list(self._findings()) if self._accounted else []
        if self.started:
            report = f"agentrun report --group '{self.prefix}-*' -o report.html"
            lines.append(f"for a page about them: {report}")
        return "".join(f"agentrun: {_printable(line)}\n" for line in lines)
