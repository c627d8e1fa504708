"""Crash a transaction around each of its writes, resume it, and compare its effects with an unbroken run."""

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
    """One crash, such as "after charge", and how the resumed transaction differed from the unbroken one.

    An `escalated` one may well have effects missing: a person would have been asked about them.
    """

    where: str
    status: str
    duplicates: tuple[str, ...]
    missing: tuple[str, ...]


class _Crash(BaseException):
    """Not an Exception, so that, like a kill, nothing handles it."""


class _CrashingJournal(MemoryJournal):
    """A step's function runs between the write that announces it and the next one."""

    def __init__(self, crash_at: int | None) -> None:
        super().__init__()
        self.places: list[str] = []
        self._crash_at = crash_at
        self._writing: str | None = None
        self._announced: str | None = None

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        writing = (unpack(record)["guarding"] or {}).get("writing")
        # The looks after a refusal are saved while the step still counts as being written.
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
    """Return the interruptions that changed the ending. An empty list means that none did.

    `run` calls the guarded transaction. `reset` puts the test's systems back as they began, and `effects`
    lists what has happened in them, one text for each effect and without generated ids.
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
