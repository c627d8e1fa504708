"""Tells the timeline that an agent has seen a decision and cannot carry it out."""

from datetime import timedelta
from uuid import UUID

from escalations.actions.unit_of_work import working_on_remediation
from escalations.domain import labels
from escalations.models.choices import EventKind, RemediationState
from escalations.schemas.escalations import CannotStart, Hindrance
from transactions.models import Agent

# Another of the agent's processes may be able to, and gets this long to start before a person is told.
_TIME_FOR_OTHERS = timedelta(seconds=10)
_WHY = {
    Hindrance.NO_RECORD: "it does not have the agent's saved record of this work",
    Hindrance.NO_CODE: "it has not loaded the code for this work",
    Hindrance.CODE_FAILS: "its code for this work fails before it begins",
}


def report_cannot_start(remediation_id: UUID, posted: CannotStart, *, actor: Agent) -> bool:
    """Record this once for each remediation, and return whether it is recorded. It stays pending."""
    with working_on_remediation(remediation_id, actor=actor) as (work, remediation):
        escalation, once = remediation.escalation, f"cannot start {remediation.pk}"
        if escalation.events.filter(digest=once).exists():
            return True
        approvals = escalation.events.filter(remediation=remediation, kind=EventKind.APPROVED)
        since = approvals.values_list("at", flat=True).first() or remediation.created_at
        if remediation.state != RemediationState.PENDING or work.now < since + _TIME_FOR_OTHERS:
            return False
        summary = (
            f"Could not start on {labels.decision(remediation.kind)}: the copy of the agent that saw it "
            f"says that {_WHY[posted.reason]}. No other copy had started on it, though one still may. "
            "If none does, ask the agent's developer, or call it off and finish the work by hand."
        )
        work.record(
            escalation, EventKind.CANNOT_START, summary, actor=actor, remediation=remediation, digest=once
        )
        return True
