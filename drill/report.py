"""Formats the drill's summary."""

import textwrap
from collections import Counter
from dataclasses import dataclass, field

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Check:
    """The result for one promise. `basis` says how much was examined."""

    promise: str
    basis: str
    breaches: list[str]

    def lines(self) -> list[str]:
        lines = [f"{'FAIL' if self.breaches else 'ok':4}  {self.promise}: {self.basis}"]
        lines += [f"        {breach}" for breach in self.breaches[:_MOST_SHOWN]]
        if (more := len(self.breaches) - _MOST_SHOWN) > 0:
            lines.append(f"        and {more:,} more")
        return lines


@dataclass
class Report:
    title: str = ""
    tallies: dict[str, Counter[str]] = field(default_factory=dict)
    memory: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(check.breaches for check in self.checks)

    def __str__(self) -> str:
        tallies = [
            textwrap.fill(
                ", ".join(f"{name} ({count:,})" for name, count in tally.most_common()) or "none",
                width=110,
                initial_indent=f"{heading:18}",
                subsequent_indent=" " * 18,
                break_on_hyphens=False,
            )
            for heading, tally in self.tallies.items()
        ]
        checks = [line for check in self.checks for line in check.lines()]
        verdict = "The drill passed." if self.passed else "The drill FAILED."
        return "\n\n".join(
            "\n".join(lines) for lines in ([self.title], tallies, self.memory, checks, [verdict])
        )
