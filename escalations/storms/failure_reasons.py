"""Why a batch's items went wrong, read from what the agent reported."""

import re
from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.db.models import F, QuerySet
from django.db.models.functions import Left

from escalations.domain.causes import generalised, message_of
from escalations.models import BatchItem, Event
from escalations.models.choices import EventKind
from loose_ends_client.rules import AttemptOutcome
from transactions.models import Attempt, Check

_LONGEST = 300
_HTTP_STATUS = re.compile(r"(HTTP \d{3}\b[:,]?)")
_ENDINGS = (EventKind.RESULT, EventKind.TIMED_OUT, EventKind.EXPIRED, EventKind.RETURNED)


def reasons_of(item_ids: Sequence[int]) -> dict[int, str]:
    """Return the reason for each of these items that has one, in a fixed number of queries."""
    items = BatchItem.objects.filter(pk__in=item_ids)
    said: dict[int, list[str]] = defaultdict(list)
    for found in (_errors(items), _check_details(items), _endings(items)):
        for item_id, text in found.items():
            text = " ".join(text[:_LONGEST].split()).rstrip(".")
            if not any(text in earlier for earlier in said[item_id]):
                said[item_id] = [*(earlier for earlier in said[item_id] if earlier not in text), text]
    return {item_id: ". ".join(texts) for item_id, texts in said.items() if any(texts)}


def without_ids(reason: str) -> str:
    """Return what similar reasons have in common. HTTP statuses stay, because they tell failures apart."""
    parts = _HTTP_STATUS.split(reason)
    return " ".join(part if index % 2 else generalised(part) for index, part in enumerate(parts)).strip()


def _errors(items: QuerySet[BatchItem]) -> dict[int, str]:
    """Return the error of the last attempt that failed during each item's remediation."""
    item = "step__transaction__escalations__batch_items"
    attempts = Attempt.objects.filter(
        **{f"{item}__in": items}, start__at=F(f"{item}__remediation__started_at"), gained=False
    ).exclude(outcome=AttemptOutcome.SUCCEEDED)
    rows = attempts.order_by("pk").values_list(item, Left("error", _LONGEST), "response")
    return {
        item_id: ": ".join(dict.fromkeys(filter(None, [error, message_of(response)])))
        for item_id, error, response in rows
    }


def _check_details(items: QuerySet[BatchItem]) -> dict[int, str]:
    """Return the detail of the newest check of the failed step, for items of a batch that only checks."""
    escalation = "step__transaction__escalations"
    checks = Check.objects.filter(
        **{
            f"{escalation}__batch_items__in": items.filter(
                batch__kind="verify", remediation__state="succeeded"
            )
        },
        step__external_id=F(f"{escalation}__failed_step"),
    )
    return dict(checks.order_by("pk").values_list(f"{escalation}__batch_items", Left("detail", _LONGEST)))


def _endings(items: QuerySet[BatchItem]) -> dict[int, str]:
    """Return what the timeline says about the end of each item's remediation."""
    item_of: dict[UUID | None, int] = dict(items.values_list("remediation", "pk"))
    events = Event.objects.filter(
        escalation__in=items.values("escalation"), remediation__in=item_of, kind__in=_ENDINGS
    )
    found: dict[int, str] = {}
    rows = events.order_by("pk").values_list("remediation", "agent", "summary", Left("text", _LONGEST))
    for remediation_id, agent_id, summary, text in rows:
        # The summary of an agent's report only repeats the item's status.
        if said := text or ("" if agent_id else summary):
            found.setdefault(item_of[remediation_id], said)
    return found
