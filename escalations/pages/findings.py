"""What an escalation's page says of its patterns, its handoff and its neighbours."""

from typing import Any

from escalations.checklist import ADVICE, Item
from escalations.models import Escalation, RecurringFailure
from escalations.pages.declaring import Visit, roles
from escalations.patterns import labels_of
from escalations.vocabulary import Reason, Stopped

_MOST_OTHERS = 10


def findings_context(request: Visit, escalation: Escalation) -> dict[str, Any]:
    others = Escalation.objects.filter(transaction=escalation.transaction_id, queue__in=list(roles(request)))
    light = others.exclude(pk=escalation.pk).only("follows", "origin", "state", "outcome", "created_at")
    recurring = RecurringFailure.objects.filter(queue=escalation.queue_id, cause=escalation.cause)
    is_failure = escalation.reason != Reason.APPROVAL_REQUIRED
    return {
        "labels": labels_of(escalation),
        "checklist": [
            (*ADVICE[item], escalation.checklist[item]) for item in Item if item in escalation.checklist
        ],
        "others": list(light.order_by("-pk")[:_MOST_OTHERS]),
        "recurring": recurring.select_related("owner").first() if is_failure else None,
        "stops": list(Stopped),
    }
