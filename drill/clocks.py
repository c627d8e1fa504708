"""Sets the wall clocks of the processes that run through `drill.wrong_clock`."""

from collections.abc import Sequence
from pathlib import Path

from drill.orders import Agent
from drill.report import Check

SERVER, REPLICAS = "server", "replicas"
# Seconds ahead, between faults. A receiver refuses a callback if its clock is over five minutes off.
# The other agents date evidence by their own clocks, which the rules need to be right.
USUAL = {SERVER: 0, Agent.CALLED: -240, Agent.POLLING: 3 * 3600, REPLICAS: -2 * 3600}
_LONGEST_TRANSACTION = 60


class Clocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def arguments(self, name: str, module: str) -> list[str]:
        """Return Python's arguments to run a module by the named clock, or else by the machine's."""
        wrapper = ["drill.wrong_clock", str(self._folder / f"{name}.clock")] if name in USUAL else []
        return ["-m", *wrapper, module]

    def set(self, name: str, seconds_ahead: float) -> None:
        draft = self._folder / "draft.clock"
        draft.write_text(str(seconds_ahead))
        draft.replace(self._folder / f"{name}.clock")

    def reset(self) -> None:
        for name, seconds_ahead in USUAL.items():
            self.set(name, seconds_ahead)


def judge(events: Sequence[tuple[str, float]]) -> Check:
    """Each event was stored while clocks were wrong, and is dated so many seconds outside that time."""
    breaches = [
        f"{kind} is dated {off:+,.0f} s off." for kind, off in events if abs(off) > _LONGEST_TRANSACTION
    ]
    return Check("Nothing is decided by a wrong clock", f"{len(events):,} events meanwhile", breaches)
