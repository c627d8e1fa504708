"""Erasing the text stored on escalations, and every copy of it. Callers hold the transactions' locks.

Any column that holds an agent's or a person's words must be erased here. `test_erasing.py` fails on a text
column that it does not list.
"""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, F, OuterRef, TextField, Value
from django.db.models.functions import Concat

from escalations.domain.causes import erased_cause
from escalations.models import (
    Batch,
    BatchItem,
    Delivery,
    Escalation,
    Event,
    Notification,
    PausedAction,
    RecurringFailure,
    Remediation,
    TouchedName,
)
from escalations.models.choices import EventKind
from escalations.selectors.recurring import escalations_of
from escalations.selectors.search import terms_of_keys
from transactions.models import Step
from transactions.retention import ERASED, erased_json, erased_text


def erase_escalations(transaction_ids: Sequence[int], now: datetime) -> list[Escalation]:
    """Erase these transactions' escalations, and return them with only their small columns loaded."""
    rows = Escalation.objects.filter(transaction__in=transaction_ids)
    light = ("key", "queue", "revision", "cause", "failed_step", "pattern_facts")
    named = ("transaction__external_id", "transaction__workflow")
    escalations = list(rows.select_related("transaction").only(*light, *named))
    steps = Step.objects.filter(transaction__in=transaction_ids)
    systems = {
        (pk, name): system for pk, name, system in steps.values_list("transaction", "external_id", "system")
    }
    for each in escalations:
        system = systems[each.transaction_id, each.failed_step]
        each.cause_text = erased_cause(each.transaction.workflow, each.failed_step, system)
        each.terms = terms_of_keys(each)
        each.pattern_facts = {name: {**shown, "facts": []} for name, shown in each.pattern_facts.items()}
    Escalation.objects.bulk_update(escalations, ["cause_text", "terms", "pattern_facts"])
    rows.update(
        title=Concat(Value(f"{ERASED} "), F("key"), output_field=TextField()),
        summary="",
        state_snapshot=None,
        resume=None,
        sealed_callback_url="",
        warnings=[],
        erased_at=now,
    )

    ids = [each.pk for each in escalations]
    PausedAction.objects.filter(escalation__in=ids).update(
        destination=erased_text("destination"),
        consequence=erased_text("consequence"),
        disputed_input=erased_json("disputed_input"),
    )
    Delivery.objects.filter(escalation__in=ids).exclude(last_error="").update(last_error=ERASED)
    # Its digest keeps a name held.
    TouchedName.objects.filter(transaction__in=transaction_ids).update(
        name=ERASED, release_reason=erased_text("release_reason")
    )
    _erase_remediations(ids)
    _erase_events(ids)
    _erase_batches(ids)
    _erase_recurring(escalations)
    return escalations


def _erase_remediations(ids: Sequence[UUID]) -> None:
    """Erase reasons and edited values, but keep the record of which steps were edited or dropped."""
    remediations = Remediation.objects.filter(escalation__in=ids)
    remediations.exclude(reason="").update(reason=ERASED)
    for pk, edits in remediations.exclude(edits={}).values_list("pk", "edits"):
        erased = {step_id: edit and ERASED for step_id, edit in edits.items()}
        Remediation.objects.filter(pk=pk).update(edits=erased)


def _erase_events(ids: Sequence[UUID]) -> None:
    events = Event.objects.filter(escalation__in=ids)
    events.exclude(text__in=("", ERASED)).update(text=ERASED)
    # Loose Ends writes the `data` of every other kind itself: verdicts, times and who was notified.
    events.filter(kind=EventKind.EVIDENCE_REFUSED, data__isnull=False).update(data=None)
    decisions = list(events.filter(seen__isnull=False).only("seen"))
    for event in decisions:
        event.seen["verdict"]["explanation"], event.seen["unmet"] = ERASED, []
    Event.objects.bulk_update(decisions, ["seen"], batch_size=500)


def lock_batches(transaction_ids: Sequence[int]) -> None:
    """Lock the batches that include these transactions. Call this before locking the transactions."""
    items = BatchItem.objects.filter(escalation__transaction__in=transaction_ids)
    batches = Batch.objects.filter(pk__in=items.values("batch")).order_by("pk")
    list(batches.select_for_update(no_key=True).values_list("pk"))


def _erase_batches(ids: Sequence[UUID]) -> None:
    """Erase the batch items' details, and a batch's reason once all its escalations are erased."""
    items = BatchItem.objects.filter(escalation__in=ids)
    items.exclude(detail="").update(detail=ERASED)
    readable = BatchItem.objects.filter(
        batch=OuterRef("pk"), escalation__isnull=False, escalation__erased_at=None
    )
    batches = Batch.objects.filter(pk__in=items.values("batch")).exclude(reason__in=("", ERASED))
    batches.exclude(Exists(readable)).update(reason=ERASED)


def _erase_recurring(escalations: Sequence[Escalation]) -> None:
    """Erase the error in a recurring failure's name once all its escalations are erased."""
    texts = {each.cause: each.cause_text for each in escalations}
    failures = RecurringFailure.objects.filter(cause__in=texts).exclude(cause_text__endswith=ERASED)
    for failure in failures.order_by("pk"):
        readable = escalations_of(failure.queue_id, failure.cause).filter(erased_at=None)
        if readable.order_by("-pk").values("pk").first() is None:
            RecurringFailure.objects.filter(pk=failure.pk).update(cause_text=texts[failure.cause])
            about_it = Notification.objects.filter(link__endswith=failure.get_absolute_url())
            about_it.update(title=f"A recurring failure: {texts[failure.cause]}")
