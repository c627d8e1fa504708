"""Bringing a conflict to people once it has lasted: those of the waiting step, and those of the holder."""

from collections.abc import Sequence
from uuid import UUID

from django.conf import settings

from escalations.actions.intake.overdue_agents import open_for_silence
from escalations.actions.unit_of_work import Work, working_on_recorded
from escalations.models import TouchedName
from escalations.models.choices import EventKind, Origin, Reason
from escalations.notifications.recipients import notify_person
from escalations.notifications.staleness import unchanged
from escalations.selectors.held_names import holders_of
from loose_ends_client.rules.phrases import listed, named, quoted
from transactions.models import Status

_MOST_HOLDERS_TOLD = 20
_WAITED = "Other work has been kept waiting for a name that this case holds."


def escalate_if_still_held(transaction_id: int) -> None:
    """Open an escalation for a step that was turned away `CONFLICT_SECONDS` ago from a name still held."""
    with working_on_recorded(transaction_id) as work:
        due = [name for name in work.names if name.escalate_at and name.escalate_at <= work.now]
        for name in due:
            name.escalate_at = None
        if not due or work.transaction.status != Status.RUNNING:
            return
        holders = list(holders_of(due))
        held = {name.key for name in holders}
        if holders and not work.open_escalations:
            _escalate(work, [name for name in due if name.key in held], f"That has lasted {_waited()}.")
        elif not work.open_escalations:
            # The name is free, and the agent has not come back for it.
            for name in due:
                name.waiting_step = ""
    # Each holder has a lock of its own, and no action takes two transactions' locks together.
    for name in [each for each in holders if not each.is_wait_reported][:_MOST_HOLDERS_TOLD]:
        _tell_holder(name.transaction_id, name.pk)


def escalate_waits_after_restore() -> None:
    """Give each step that was waiting its names and an escalation, since it may have had its turn by now."""
    waiting = TouchedName.objects.exclude(waiting_step="").values_list("transaction", flat=True)
    for transaction_id in sorted(set(waiting)):
        with working_on_recorded(transaction_id) as work:
            names = [name for name in work.names if name.waiting_step]
            steps = {name.waiting_step for name in names}
            for name in work.names:
                name.touched_by = sorted({*name.touched_by, *steps.intersection(name.asked_by)})
            if names and not work.open_escalations:
                _escalate(
                    work, names, "Loose Ends was then restored from a backup, so it may have run since."
                )


def _escalate(work: Work, names: Sequence[TouchedName], since: str) -> None:
    step = work.evidence.steps[names[0].waiting_step].record()
    held = listed([quoted(name.name) for name in names])
    summary = f"The agent was not allowed to run {named(step)}, because other work held {held}. {since}"
    reason = Reason.COMPENSATION_FAILED if step.undoes else Reason.RETRIES_EXHAUSTED
    why = "a step was kept waiting by other work"
    open_for_silence(work, step, reason, "Kept waiting", summary, why, Origin.CONFLICT)


def _waited() -> str:
    minutes, seconds = divmod(settings.CONFLICT_SECONDS, 60)
    return f"{settings.CONFLICT_SECONDS} s" if seconds else f"{minutes} min"


def _tell_holder(transaction_id: int, name_id: UUID) -> None:
    with working_on_recorded(transaction_id) as work:
        [name] = [each for each in work.names if each.pk == name_id]
        newest = work.transaction.escalations.order_by("-closed_at", "-pk").values_list("pk", flat=True)
        if name.is_wait_reported or not name.held_for or not (escalation_id := newest.first()):
            return
        name.is_wait_reported = True
        escalation = work.escalation(escalation_id)
        work.record(escalation, EventKind.NAME_AWAITED, _WAITED, actor=None, text=name.name)
        # Only a manager can release what a closed case holds.
        person = (None if escalation.is_closed else escalation.assignee) or escalation.queue.owner
        title = f"Other work is waiting for the case of {work.transaction.external_id}"
        link, still_held = escalation.get_absolute_url(), unchanged(name, held_for__gt="")
        notify_person(person, escalation.queue, title=title, link=link, only_while=still_held)
