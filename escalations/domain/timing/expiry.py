"""Finding the idempotency keys and authorities that are going to expire, and when to warn of each."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from escalations.domain.situation import Situation
from escalations.domain.timing.deadlines import Deadlines
from loose_ends_client.rules import Step, VerdictReason
from loose_ends_client.rules.idempotency import protects_until

_LEAST_NOTICE, _MOST_NOTICE = 15 * 60, 4 * 3600
# Agents write the year 9999 for "never", and date arithmetic would overflow there.
_NEVER = timedelta(days=3650)


@dataclass(frozen=True)
class Expiry:
    """The expiry of the agent's authority or, with a `step`, of the key that makes its retry safe."""

    at: datetime
    warn_at: datetime
    step: Step | None = None

    @property
    def name(self) -> str:
        """Return an id for this expiry. It includes the time, so a renewed authority gets its own warning."""
        return f"{self.at.timestamp():.0f} " + (f"key {self.step.id}" if self.step else "authority")


def upcoming_expiries(situation: Situation) -> list[Expiry]:
    """Return future expiries, soonest first. The notice for each is the time to claim, within limits."""
    escalation, case = situation.escalation, situation.case
    found: list[tuple[datetime | None, Step | None]] = [
        (protects_until(each.step), each.step)
        for each in situation.assessments.values()
        if each.verdict.reason == VerdictReason.KEY_PROTECTS and (case.is_live(each.step) or each.step.undoes)
    ]
    if not case.aborted and not case.undo_attempted:
        found.append((situation.transaction.authority_expires_at, None))
    allowed = Deadlines.of(escalation.queue, escalation.severity)
    notice = min(max(allowed.claim_seconds, _LEAST_NOTICE), _MOST_NOTICE)
    coming = [
        Expiry(at, allowed.before(at, notice), step)
        for at, step in found
        if at and situation.now < at < situation.now + _NEVER
    ]
    return sorted(coming, key=lambda expiry: expiry.at)


def not_yet_warned_of(situation: Situation) -> list[Expiry]:
    return [
        expiry for expiry in upcoming_expiries(situation) if expiry.name not in situation.escalation.warned
    ]
