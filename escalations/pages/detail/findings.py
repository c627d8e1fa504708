"""Context for an escalation's page: its patterns, its handoff checklist, and related escalations."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from escalations.domain.checklist import ADVICE, Item
from escalations.domain.patterns import labels_of
from escalations.http.page_decorator import Visit, roles
from escalations.models import Escalation, RecurringFailure
from escalations.models.choices import Reason, Stopped
from loose_ends.core.db.fast.compiled import compiled

_MOST_OTHERS = 10


def findings_context(request: Visit, escalation: Escalation) -> dict[str, Any]:
    is_failure = escalation.reason != Reason.APPROVAL_REQUIRED
    others = _others(escalation.pk, escalation.transaction_id, list(roles(request)))
    return {
        "labels": labels_of(escalation),
        "checklist": [
            (*ADVICE[item], escalation.checklist[item]) for item in Item if item in escalation.checklist
        ],
        "others": others,
        "follow_up": next((each for each in others if _follows(each, escalation)), None),
        "recurring": _recurring.first(escalation.queue_id, escalation.cause) if is_failure else None,
        "stops": list(Stopped),
    }


def _follows(other: Escalation, escalation: Escalation) -> bool:
    return bool(escalation.follow_up and other.follows_id) and other.created_at >= escalation.created_at


@compiled
def _others(escalation_id: UUID, transaction_id: int, queue_ids: list[int]) -> QuerySet[Escalation]:
    others = Escalation.objects.filter(transaction=transaction_id, queue__in=queue_ids).exclude(
        pk=escalation_id
    )
    return others.only("follows", "origin", "state", "outcome", "created_at").order_by("-pk")[:_MOST_OTHERS]


@compiled
def _recurring(queue_id: int, cause: str) -> QuerySet[RecurringFailure]:
    return RecurringFailure.objects.filter(queue=queue_id, cause=cause).select_related("owner")
