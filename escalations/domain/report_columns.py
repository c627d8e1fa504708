"""Computing the values that actions store for reports and for the printed record."""

from typing import Any

from escalations.domain.situation import Situation
from escalations.models.choices import EventKind
from escalations.models.copies import normalised_name
from loose_ends_client.rules import AttemptOutcome, Reading, StepState

DECISIONS = (
    EventKind.PROPOSED,
    EventKind.DECIDED,
    EventKind.APPROVED,
    EventKind.CLOSED,
    EventKind.SIGNED_OFF,
)


def copy_for_reports(situation: Situation) -> None:
    escalation, failed = situation.escalation, situation.failed
    escalation.workflow = normalised_name(situation.transaction.workflow)
    escalation.system = normalised_name(failed.step.system)
    # Undoing the write does not change that it had happened.
    if failed.state != StepState.COMPENSATED:
        writes = failed.step.writes
        escalation.retry_unneeded = (
            failed.state == StepState.CONFIRMED
            and bool(writes)
            and not any(write.outcome == AttemptOutcome.SUCCEEDED for write in writes)
            and not situation.evidence.steps[failed.step.id].starts
        )


def what_was_seen(situation: Situation, revision: int) -> dict[str, Any]:
    """Return a snapshot of the verdict and states that a person decided on.

    It is stored because later rules or queue settings could give other conclusions. Attempts, checks and
    observations are permanent, so the count in `arrivals` is enough to say which of them existed.
    """
    verdict = situation.verdict
    return {
        "revision": revision,
        "arrivals": situation.transaction.arrivals,
        "verdict": {"retry": verdict.retry, "reason": verdict.reason, "explanation": verdict.explanation},
        "steps": {step_id: each.state for step_id, each in situation.assessments.items()},
        "expectations": {
            reading.expectation.id: expectation_status(reading) for reading in situation.readings
        },
        "authority_expires_at": situation.transaction.authority_expires_at,
        "unmet": [
            each["description"] for each in situation.transaction.preconditions if each["met"] is False
        ],
    }


def expectation_status(reading: Reading) -> str:
    if reading.outdated and (reading.met or not reading.applies):
        return "outdated"
    if not reading.applies:
        return "left_out"
    if not reading.observation:
        return "not_observed"
    if reading.shortened:
        return "shortened"
    return "met" if reading.met else "not_met" if reading.fresh else "stale"
