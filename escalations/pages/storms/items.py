"""A batch's escalations with their statuses, and the reasons for those that went wrong."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import F
from django.db.models.functions import Coalesce, Left
from django.utils import timezone

from escalations.domain.labels import Label, closed_label
from escalations.domain.old_wording import our_words
from escalations.http.page_decorator import Visit, roles
from escalations.models import Batch
from escalations.models.batch_choices import Part
from escalations.pages.inbox.filter_words import PART_LABELS
from escalations.pages.storms.summaries import left_out_heading
from escalations.storms.failure_reasons import reasons_of, without_ids
from escalations.storms.progress import counted_as
from loose_ends_client.rules import Kind
from transactions.money import format_money
from transactions.schemas.parsing import digest

PAGE_SIZE = 100
SLOW_TO_START = timedelta(seconds=15)
WENT_WRONG = ("failed", "unknown", "expired", "left_out")
_MOST_REASONS = 20
_STATUS_LABELS = {
    "succeeded": Label("carried out", "good"),
    "failed": Label("failed", "bad"),
    "unknown": Label("result unknown", "doubt"),
    "expired": Label("not started in time", "doubt"),
    "started": Label("running", "info"),
    "pending": Label("sent to the agent", "info"),
    "cancelled": Label("cancelled, not run", "plain"),
    "left_out": Label("left out", "plain"),
    "to_repeat": Label("to check again", "idle"),
    "waiting": Label("waiting", "idle"),
}


@dataclass
class Item:
    pk: int
    escalation: UUID
    key: str
    title: str
    amount: str
    label: Label
    needs_attention: bool
    reason: str = ""
    outcome_since: str = ""


@dataclass
class Reason:
    """The items that share a status and, apart from ids and numbers, a reason."""

    id: str
    label: Label
    text: str
    items: list[Item]


def status_labels(batch: Batch) -> dict[str, Label]:
    """Return the label for each item status. Checks say "checked", as "carried out" suggests a payment."""
    return _STATUS_LABELS | ({"succeeded": Label("checked", "good")} if batch.kind == Kind.VERIFY else {})


def items_context(request: Visit, batch: Batch) -> dict[str, Any]:
    """Return the counted reasons and one page of items: those with the chosen reason, or problems first."""
    items = _load(request, batch)
    reasons = _grouped([each for each in items if each.needs_attention])
    chosen = next((each for each in reasons if each.id == request.GET.get("reason")), None)
    listed = [
        *(item for each in reasons for item in each.items),
        *(i for i in items if not i.needs_attention),
    ]
    return {
        "reasons": reasons[:_MOST_REASONS],
        "with_other_reasons": sum(len(each.items) for each in reasons[_MOST_REASONS:]),
        "chosen": chosen,
        "items": Paginator(chosen.items if chosen else listed, PAGE_SIZE).get_page(request.GET.get("page")),
    }


def _load(request: Visit, batch: Batch) -> list[Item]:
    rows = batch.items.filter(escalation__queue__in=list(roles(request))).values(
        *("pk", "escalation", "state", "repeats", "code", "detail"),
        *("remediation__state", "remediation__created_at"),
        key=F("escalation__key"),
        title=Left("escalation__title", 121),
        outcome=F("escalation__outcome"),
        verdict=F("escalation__verdict_reason"),
        value=Coalesce("escalation__transaction__edited_amount", "escalation__transaction__amount_value"),
        currency=F("escalation__transaction__amount_currency"),
    )
    items = [_item(batch, row) for row in rows.order_by("pk")]
    unexplained = [each for each in items if each.needs_attention and not each.reason]
    reasons = reasons_of([each.pk for each in unexplained]) if unexplained else {}
    for each in unexplained:
        each.reason = reasons.get(each.pk, "The agent gave no reason")
    return items


def _item(batch: Batch, row: Any) -> Item:
    name, outcome = counted_as(row), row["outcome"]
    text, tone = status_labels(batch)[name]
    amount = "" if row["value"] is None else format_money(row["value"], row["currency"])
    label = Label(text.capitalize(), tone)
    item = Item(row["pk"], row["escalation"], row["key"], row["title"], amount, label, name in WENT_WRONG)
    if name != "succeeded":
        item.outcome_since = outcome
    elif outcome:
        item.label = closed_label(outcome)
    elif batch.kind == Kind.VERIFY:
        part = Part.of(row["verdict"])
        item.label, item.needs_attention = PART_LABELS[part], part == Part.UNKNOWN
    else:
        item.label, item.needs_attention = Label("Ran, but still open", "warn"), True
    if name == "left_out":
        item.reason = f"{left_out_heading(row['code'])}. {our_words(row['detail'], batch.created_at)}"
    elif name == "pending" and row["remediation__created_at"] < timezone.now() - SLOW_TO_START:
        item.needs_attention, item.reason = True, "The agent has not started it yet"
    return item


def _grouped(items: list[Item]) -> list[Reason]:
    shared = {text: without_ids(text) for text in {each.reason for each in items}}
    found: dict[tuple[str, str], Reason] = {}
    for item in items:
        key = (item.label.text, shared[item.reason])
        if key not in found:
            found[key] = Reason(digest(key)[:12], item.label, item.reason, [])
        elif found[key].text != item.reason:
            found[key].text = shared[item.reason]
        found[key].items.append(item)
    return sorted(found.values(), key=lambda each: -len(each.items))
