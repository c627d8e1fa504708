"""When a transaction holds a name that it has touched, and when it lets the name go."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from escalations.models import Escalation, TouchedName
from escalations.models.choices import Origin
from escalations.models.held_names import HeldFor
from loose_ends.core.db.fast import bulk_write
from loose_ends_client.rules.states import find_states
from transactions.evidence import Evidence

_CHANGING = (
    *("name", "asked_by", "touched_by", "held_for", "held_since", "is_wait_reported"),
    *("released_at", "released_by_id", "release_reason", "waiting_step", "escalate_at"),
)


class Names:
    """The names of one locked transaction. `save` writes those that are new or have changed."""

    def __init__(self, stored: Sequence[TouchedName]) -> None:
        self._names = list(stored)
        self._saved = {name.pk: _values(name) for name in stored}

    def __iter__(self) -> Iterator[TouchedName]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def append(self, name: TouchedName) -> None:
        self._names.append(name)

    def save(self) -> None:
        if changed := [name for name in self if self._saved.get(name.pk) != _values(name)]:
            bulk_write.upsert(changed)
            self._saved |= {name.pk: _values(name) for name in changed}

    def settle(self, evidence: Evidence, still_open: Sequence[Escalation], now: datetime) -> None:
        """Work out what is held now."""
        steps, permitted = evidence.step_records(), evidence.permits_out
        findings = find_states(steps)
        doubted = {step.id for step in steps if findings[step.id].state.in_doubt}
        # An undo changes what its step changed, even if it ran without a permit of its own.
        doubted |= {step.undoes for step in steps if step.undoes and step.id in doubted}
        ended = {step.id for step in steps if step.set_aside or findings[step.id].state.applied}
        reopened = [each.created_at for each in still_open if each.origin == Origin.LATE_EVIDENCE]
        for name in self:
            reason = _reason(name, permitted, doubted, has_escalation=bool(still_open))
            if name.released_at and (not reason or any(at > name.released_at for at in reopened)):
                name.released_at, name.released_by, name.release_reason = None, None, ""
            name.held_for = "" if name.released_at else reason
            name.held_since = (name.held_since or now) if name.held_for else None
            name.is_wait_reported &= bool(name.held_for)
            if name.waiting_step in ended:
                name.waiting_step, name.escalate_at = "", None

    def stop_waiting(self) -> None:
        for name in self:
            name.waiting_step, name.escalate_at = "", None


def _reason(name: TouchedName, permitted: Collection[str], doubted: set[str], *, has_escalation: bool) -> str:
    if any(step_id in permitted for step_id in name.touched_by):
        return HeldFor.PERMIT
    if doubted.intersection(name.touched_by):
        return HeldFor.DOUBT
    return HeldFor.ESCALATION if has_escalation and name.touched_by else ""


def _values(name: TouchedName) -> list[Any]:
    return [getattr(name, field) for field in _CHANGING]
