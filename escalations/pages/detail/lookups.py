"""What connections have found about a case's steps, and when they will look next."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from escalations.domain.labels import CHECKS, UNSETTLED_FIND, Label
from escalations.domain.situation import Situation
from escalations.models import StepLookup
from loose_ends_client.rules import CheckResult
from transactions.evidence import StepEvidence
from transactions.models import Check

_MOST_SHOWN = 4
_SAME_LOOK = timedelta(minutes=1)
_POLL = timedelta(seconds=2)


@dataclass(frozen=True)
class ShownLookup:
    situation: Situation
    step: StepEvidence
    row: StepLookup

    @property
    def check(self) -> Check | None:
        return next((each for each in reversed(self.step.checks) if each.connection), None)

    @property
    def label(self) -> Label | None:
        if self.check is None:
            return None
        if self.row.awaits_proof:
            return Label("Not found, which does not count yet", "warn")
        if not self.check.authoritative:
            return UNSETTLED_FIND
        label = CHECKS[CheckResult(self.check.result)]
        is_in_doubt = self.situation.assessments[self.step.row.external_id].state.in_doubt
        if self.check.result == CheckResult.ABSENT and is_in_doubt:
            return Label("Not found so far", "doubt")
        return label._replace(text="More than once") if self.check.duplicate else label

    @property
    def looked_since(self) -> datetime | None:
        """Return the time of a later look than `check`'s. One that brings no news is not stored."""
        at = self.row.looked_at
        return at if self.check and at and at - self.check.at > _SAME_LOOK else None

    @property
    def next_at(self) -> datetime | None:
        return self.row.connection.next_look_at(self.row.due_at, is_asked_for=bool(self.row.asked_at))

    @property
    def is_looking(self) -> bool:
        return self.next_at is not None and self.next_at <= self.situation.now

    @property
    def changes_at(self) -> datetime | None:
        """Return when to refresh the page. A look that finds nothing new adds no event that would."""
        return self.next_at and max(self.next_at, self.situation.now + _POLL)


def shown_lookups(situation: Situation) -> list[ShownLookup]:
    """Return the steps that a connection has looked for or is going to, the failed one first."""
    steps = {each.row.pk: each for each in situation.evidence.steps.values()}
    rows = StepLookup.objects.filter(transaction=situation.transaction.pk).select_related("connection")
    shown = [ShownLookup(situation, steps[row.step_id], row) for row in rows if row.step_id in steps]
    shown.sort(
        key=lambda each: (
            each.step.row.external_id != situation.escalation.failed_step,
            each.step.row.position,
        )
    )
    return [each for each in shown if each.check or each.row.due_at][:_MOST_SHOWN]
