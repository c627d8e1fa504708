"""Claiming, releasing, writing a note, renewing an authority and closing by hand."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import trigger_client_event

from escalations.actions.ownership import claims, holds
from escalations.actions.remediation import authority, closing
from escalations.domain.endings import ending_obstacle
from escalations.domain.situation import Situation, in_flight_on
from escalations.domain.summary import answers
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER, REVIEWER
from escalations.models.choices import Stopped
from escalations.pages.dialogs.base import Dialog, decided, done, show_refusal
from escalations.pages.forms import LocalTimeField, NoteForm, TextField, local_time
from escalations.schemas import escalations
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Outcome, may_complete_later
from transactions.schemas.parsing import read

_SUGGESTED_RENEWAL = timedelta(hours=1)


@page("POST", REVIEWER)
def claim(request: Visit, escalation_id: UUID) -> HttpResponse:
    return _run_without_dialog(request, escalation_id, claims.claim)


@page("POST", REVIEWER)
def release(request: Visit, escalation_id: UUID) -> HttpResponse:
    return _run_without_dialog(request, escalation_id, claims.release)


@page("POST", REVIEWER)
def end_hold(request: Visit, escalation_id: UUID) -> HttpResponse:
    return _run_without_dialog(request, escalation_id, holds.end_hold)


def _run_without_dialog(request: Visit, escalation_id: UUID, action: Callable[..., None]) -> HttpResponse:
    try:
        action(escalation_id, actor=request.user)
    except Conflict as refusal:
        return show_refusal(request, escalation_id, refusal)
    return done(request, escalation_id)


@page("POST", REVIEWER)
def add_note(request: Visit, escalation_id: UUID) -> HttpResponse:
    if text := NoteForm(request.POST).value("text"):
        claims.add_note(escalation_id, read(escalations.Note, {"text": text}), actor=request.user)
    if not request.htmx:
        return done(request, escalation_id)
    return trigger_client_event(
        render(request, "escalation/note.html", {"escalation_id": escalation_id}), "acted"
    )


class CloseDialog(Dialog):
    template = "dialogs/close.html"

    outcome = TextField()
    revision = TextField()
    reason = TextField()
    stopped = TextField()

    def submit(self) -> HttpResponse:
        self.run(closing.close_by_hand, escalations.ClosingByHand)
        return decided(self.request, self.escalation_id)

    def context(self, situation: Situation) -> dict[str, Any]:
        found, failed = answers(situation), situation.failed
        in_flight = in_flight_on.first(situation.transaction.pk)
        return {
            "step": failed.step,
            "obstacles": {
                outcome.value: ending_obstacle(situation, outcome, in_flight)
                for outcome in (Outcome.HAPPENED, Outcome.DID_NOT_HAPPEN)
            },
            "in_doubt": [each.step for each in found.unknown],
            "waiting": [each.step for each in found.waiting],
            "done": [each.step for each, _ in found.known if each.state.applied],
            "may_complete_later": may_complete_later(failed.step) and not failed.state.applied,
            "stops": list(Stopped),
        }


class RenewDialog(Dialog):
    template, permission = "dialogs/renew.html", MANAGER

    expires_at = LocalTimeField()
    reason = TextField()

    def submit(self) -> HttpResponse:
        return self.run(authority.renew_authority, escalations.Renewal)

    def context(self, situation: Situation) -> dict[str, Any]:
        return {"suggested": local_time(situation.now.replace(second=0) + _SUGGESTED_RENEWAL)}
