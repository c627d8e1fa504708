"""Why a queue's standing order leaves a case to people."""

from django.db.models import Exists, OuterRef

from escalations.domain.situation import Situation
from escalations.domain.standing_order import finding_of, why_not_covered
from escalations.models import OPEN, Connection, Event
from escalations.models.choices import EventKind, RemediationState
from loose_ends_client.rules import Kind
from reviewers.decision_rights import may_give_standing_order


def why_left_to_people(situation: Situation) -> str:
    """Return why the standing order does not confirm this case, or "" if it does."""
    escalation, transaction = situation.escalation, situation.transaction
    if why := why_not_covered(situation, situation.plan(Kind.CONFIRM)):
        return why
    if not _compared_what_is_expected(situation):
        return "The lookup found a record, but did not compare what it holds, such as its amount."
    manager = escalation.queue.standing_order_by
    if not (manager and may_give_standing_order(manager, escalation.queue)):
        return "Whoever gave it no longer has the access for it."
    if transaction.escalations.filter(OPEN).exclude(pk=escalation.pk).exists():
        return "Another case of this transaction is open."
    decided = transaction.remediations.exclude(kind=Kind.VERIFY)
    # New evidence cancels a decision that has not started. That alone is no reason to wait for a person.
    by_itself = Event.objects.filter(
        escalation=escalation, remediation=OuterRef("pk"), kind=EventKind.CANCELLED, reviewer=None
    )
    if decided.exclude(Exists(by_itself), by_standing_order=True, state=RemediationState.CANCELLED).exists():
        return "Something has already been decided for this transaction."
    return ""


def _compared_what_is_expected(situation: Situation) -> bool:
    check = finding_of(situation)
    connection = check and Connection.objects.filter(name=check.connection).first()
    if not (check and connection and situation.escalation.failed_step in connection.definitions):
        return False
    expected = connection.lookup_for(situation.escalation.failed_step).expect
    return bool(expected) and isinstance(check.found, dict) and expected.keys() <= check.found.keys()
