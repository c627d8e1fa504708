"""Crash a transaction around each write, resume it, and compare its effects with a normal run."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..calling import call
from ..client import LooseEnds
from ..errors import UsageError
from ..guard.guarded import Outcome
from ..values import unpack
from .fake import faking
from .memory import MemoryJournal


@dataclass(frozen=True)
class Interruption:
    """A crash, such as "after charge", and how the resumed transaction differed from a normal run.

    If `status` is `escalated`, missing effects are expected: a person would have been asked about them.
    """

    where: str
    status: str
    duplicates: tuple[str, ...]
    missing: tuple[str, ...]


class _Crash(BaseException):
    """A simulated kill. It is not an Exception, so that nothing catches it."""


class _CrashingJournal(MemoryJournal):
    """A journal that crashes at the save just before, or just after, a step's function runs."""

    def __init__(self, crash_at: int | None) -> None:
        super().__init__()
        self.places: list[str] = []
        self._crash_at = crash_at
        self._writing: str | None = None
        self._announced: str | None = None

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        writing = (unpack(record)["guarding"] or {}).get("writing")
        # The checks after a refusal are saved while the step still counts as being written.
        is_new = writing != self._announced
        wrote, self._writing, self._announced = self._writing, None, writing
        if wrote:
            self._pass(f"after {wrote}")
        super().write(key, record, unfinished=unfinished)
        if writing and is_new:
            self._pass(f"before {writing}")
            self._writing = writing

    def _pass(self, place: str) -> None:
        self.places.append(place)
        if len(self.places) - 1 == self._crash_at:
            raise _Crash


def interrupt_everywhere(
    client: LooseEnds,
    run: Callable[[], Outcome],
    *,
    reset: Callable[[], Any],
    effects: Callable[[], Iterable[str]],
) -> list[Interruption]:
    """Crash before and after each write in turn, and return the crashes that changed the outcome.

    `run` calls the guarded transaction. `reset` restores the test's systems to their initial state. `effects`
    lists what has happened in them, as one string for each effect, without generated ids.
    """

    def play(crash_at: int | None) -> tuple[list[str], str, Counter[str]]:
        call(reset)
        journal = _CrashingJournal(crash_at)
        with faking(client._runner, journal):
            if crash_at is not None:
                with suppress(_Crash):
                    run()
            return journal.places, run().status, Counter(call(effects))

    places, usual_status, usual = play(None)
    if not places or not usual:
        raise UsageError(
            "The unbroken run wrote nothing that `effects` lists, so there is nothing to compare."
        )
    found = []
    for crash_at, place in enumerate(places):
        _, status, seen = play(crash_at)
        if (status, seen) != (usual_status, usual):
            extra, lacking = tuple((seen - usual).elements()), tuple((usual - seen).elements())
            found.append(Interruption(place, status, extra, lacking))
    return found
