"""The rows that list a batch's escalations, each with its status."""

from datetime import timedelta
from typing import Any

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Left
from django.utils import timezone

from escalations.domain.labels import Label
from escalations.http.page_decorator import Visit, roles
from escalations.models import Batch, BatchItem
from escalations.models.batch_choices import ItemState
from escalations.models.choices import RemediationState, State
from escalations.pages.storms.summaries import LEFT_OUT
from escalations.storms.progress import counted_as
from loose_ends_client.rules import Kind
from transactions.money import format_money

MOST_LISTED = 100
SLOW_TO_START = timedelta(seconds=15)
_WENT_WRONG = (RemediationState.FAILED, RemediationState.UNKNOWN, RemediationState.EXPIRED)
_STATUS_LABELS = {
    "succeeded": Label("succeeded", "good"),
    "failed": Label("failed", "bad"),
    "unknown": Label("ended unknown", "doubt"),
    "expired": Label("expired unstarted", "doubt"),
    "started": Label("under way", "info"),
    "pending": Label("sent to the agent", "info"),
    "cancelled": Label("cancelled", "plain"),
    "left_out": Label("left out", "plain"),
    "to_repeat": Label("to check again", "idle"),
    "waiting": Label("waiting", "idle"),
}


def status_labels(batch: Batch) -> dict[str, Label]:
    """Return the label for each item status. Checks say "checked", as "succeeded" would suggest a payment."""
    return _STATUS_LABELS | ({"succeeded": Label("checked", "good")} if batch.kind == Kind.VERIFY else {})


def listed_items(request: Visit, batch: Batch) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return two lists: the items that were left out, went wrong or are slow to start, and the rest."""
    needs_attention = Q(state=ItemState.LEFT_OUT) | Q(remediation__state__in=_WENT_WRONG)
    needs_attention |= Q(
        remediation__state=RemediationState.PENDING,
        remediation__created_at__lt=timezone.now() - SLOW_TO_START,
    )
    if batch.kind != Kind.VERIFY:
        needs_attention |= Q(remediation__state=RemediationState.SUCCEEDED) & ~Q(
            escalation__state=State.CLOSED
        )
    rows = batch.items.filter(escalation__queue__in=list(roles(request))).order_by("pk")
    return _shown(batch, rows.filter(needs_attention)), _shown(batch, rows.exclude(needs_attention))


def _shown(batch: Batch, items: QuerySet[BatchItem]) -> list[dict[str, Any]]:
    rows = items.values(
        *("escalation", "state", "repeats", "code", "detail", "remediation__state"),
        key=F("escalation__key"),
        title=Left("escalation__title", 121),
        outcome=F("escalation__outcome"),
        value=F("escalation__transaction__amount_value"),
        currency=F("escalation__transaction__amount_currency"),
    )
    shown = []
    for row in rows[:MOST_LISTED]:
        label, detail = _status(batch, row)
        amount = "" if row["value"] is None else format_money(row["value"], row["currency"])
        shown.append({**row, "amount": amount, "label": label, "detail": detail})
    return shown


def _status(batch: Batch, row: Any) -> tuple[Label, str]:
    name = counted_as(row)
    text, tone = (label := status_labels(batch)[name]).text, label.tone
    if name == "left_out":
        return Label("Left out", tone), f"{LEFT_OUT.get(row['code'], 'Refused')}. {row['detail']}"
    if name == "succeeded" and batch.kind != Kind.VERIFY:
        outcome = row["outcome"].replace("_", " ")
        text, tone = (f"closed: {outcome}", tone) if outcome else ("came back still open", "warn")
    return Label(text.capitalize(), tone), ""
