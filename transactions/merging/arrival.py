"""Collects one request's changes to a transaction's evidence, and saves them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any

from django.db import models

from loose_ends.core.db.fast import bulk_write
from loose_ends.core.refusals import Forbidden, Invalid
from loose_ends_client.rules import CLOCK_TOLERANCE
from loose_ends_client.shortened import digest, is_shortened
from reviewers.models import Reviewer
from transactions.evidence import Evidence
from transactions.models import Attempt, Check, Expectation, Observation, Permit, Step
from transactions.schemas.evidence import MOST_STEPS

MOST_STORED_RECORDS = 20_000
_MOST_WARNINGS = 50
_POSTED_NAMES = {
    "idempotency_key": "idempotency.key",
    "key_expires_at": "idempotency.expires_at",
    "replays_errors": "idempotency.replays_errors",
    "authority_granted_by": "authority.granted_by",
    "authority_scope": "authority.scope",
    "authority_expires_at": "authority.expires_at",
}
# For these fields a later value replaces the stored one if it is the more cautious of the two.
_MORE_CAUTIOUS: dict[str, Callable[[Any, Any], Any]] = {
    "settle_seconds": max,
    "key_expires_at": min,
    "authority_expires_at": min,
    "replays_errors": max,
    "irreversible": max,
}


def _is_missing(name: str, value: Any) -> bool:
    """Return whether a field has no value. In a field that takes any JSON, an empty string is a value."""
    return value is None or (value == "" and name not in ("input", "expected"))


def _completes(value: Any, stored: Any) -> bool:
    """Return whether `value` is the full form of a stored value that was shortened."""
    return is_shortened(stored) and not is_shortened(value) and digest(stored) == digest(value)


class Arrival:
    """One request's unsaved changes.

    `prefix` is the path to `steps` in the request, for error messages. `reviewer` is None for an agent.
    """

    def __init__(
        self, evidence: Evidence, now: datetime, *, reviewer: Reviewer | None = None, prefix: str = ""
    ):
        self.evidence = evidence
        self.now = now
        self.reviewer = reviewer
        self.prefix = prefix
        self.number = evidence.transaction.arrivals + 1
        self.warnings: list[str] = []
        # Set for a result that reports success: when its remediation started, and whether it was an abort.
        self.run_started_at: datetime | None = None
        self.is_abort = False
        self.is_new_evidence = False
        self.created: dict[type[models.Model], list[Any]] = defaultdict(list)
        self._changed: dict[type[models.Model], dict[int, Any]] = defaultdict(dict)

    @property
    def stores_anything(self) -> bool:
        return self.is_new_evidence or any(self.created.values())

    def add(self, row: models.Model, *, counts: bool = True) -> None:
        self.created[type(row)].append(row)
        self.is_new_evidence |= counts

    def change(self, row: models.Model, name: str, value: Any) -> None:
        setattr(row, name, value)
        self.is_new_evidence = True
        if row.pk:
            self._changed[type(row)][row.pk] = row

    def warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)

    def warn_of_difference(self, path: str) -> None:
        self.warn(f"{path} differs from what is stored. The stored value was kept.")

    def warn_if_ahead(self, path: str, at: datetime) -> None:
        if at > self.now + CLOCK_TOLERANCE:
            ahead = round((at - self.now).total_seconds())
            self.warn(
                f"{path} is {ahead} seconds ahead of the server's clock. The rules need clocks to agree."
            )

    def require_agent(self, path: str) -> None:
        if self.reviewer:
            detail = (
                "A reviewer adds only manual checks and observed values. The rest is the agent's to report."
            )
            raise Forbidden(f"{path}: {detail}", errors=[{"path": path, "detail": detail}])

    def take_corrections(self, row: models.Model, posted: Mapping[str, Any], path: str) -> None:
        """Apply only the posted values that are more cautious than the stored ones."""
        for name in _MORE_CAUTIOUS.keys() & posted.keys():
            stored, value = getattr(row, name), posted[name]
            if None not in (stored, value) and _MORE_CAUTIOUS[name](stored, value) != stored:
                self.fill(row, {name: value}, path)

    def fill(
        self, row: models.Model, posted: Mapping[str, Any], path: str, known: Collection[str] = ()
    ) -> None:
        """Keep stored fields, fill missing ones, and accept a value that is more cautious.

        Other differences cause a warning, except in the `known` fields.
        """
        for name, value in posted.items():
            if _is_missing(name, value):
                continue
            stored, where = getattr(row, name), f"{path}.{_POSTED_NAMES.get(name, name)}"
            if _is_missing(name, stored) or _completes(value, stored):
                self.require_agent(where)
                self.change(row, name, value)
            elif name in _MORE_CAUTIOUS and _MORE_CAUTIOUS[name](stored, value) != stored:
                self.require_agent(where)
                self.change(row, name, value)
                self.warn(
                    f"{where} differs from what was stored. The new value is more cautious, so it was taken."
                )
            elif name not in known and stored is not value and digest(stored) != digest(value):
                self.warn_of_difference(where)

    def save(self, size: int = 0) -> None:
        if not self.stores_anything:
            return
        self._refuse_excess()
        self._number_steps()
        transaction = self.evidence.transaction
        transaction.arrivals = self.number
        transaction.size += size
        if transaction.pk:
            bulk_write.update(transaction)
        else:
            bulk_write.insert([transaction])
        bulk_write.insert(self.created[Step], self.created[Expectation])
        bulk_write.insert(*(self.created[model] for model in (Permit, Attempt, Check, Observation)))
        for changeable in (Step, Expectation):
            # An upsert is one plain statement. bulk_update would build a CASE for every row and column.
            changeable._default_manager.bulk_create(
                list(self._changed[changeable].values()),
                update_conflicts=True,
                unique_fields=["pk"],
                update_fields=[field.name for field in changeable._meta.fields if not field.primary_key],
            )

    def _refuse_excess(self) -> None:
        steps = self.evidence.steps.values()
        undos = sum(bool(step.row.undoes) for step in steps)
        if self.created[Step] and max(undos, len(steps) - undos) > MOST_STEPS:
            detail = (
                f"The limit is {MOST_STEPS} steps in a transaction, paused actions included, and their undos."
            )
            raise Invalid(f"{self.prefix}steps", detail)
        # A person's check and an inferred attempt always fit, or a full transaction could never be settled.
        reported = self.created[Check] or any(not attempt.gained for attempt in self.created[Attempt])
        stored = sum(len(step.attempts) + len(step.checks) for step in steps)
        if reported and not self.reviewer and stored > MOST_STORED_RECORDS:
            detail = f"The limit is {MOST_STORED_RECORDS:,} attempts and checks in a transaction."
            raise Invalid(f"{self.prefix}steps", detail)

    def _number_steps(self) -> None:
        for position, step in enumerate(self.evidence.steps.values()):
            if step.row.position != position:
                self.change(step.row, "position", position)
