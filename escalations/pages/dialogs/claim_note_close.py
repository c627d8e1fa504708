"""Claiming, releasing, writing a note, renewing an authority and closing by hand."""

from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import trigger_client_event

from escalations.actions.ownership import claims, holds
from escalations.actions.remediation import authority, closing
from escalations.domain.summary import answers
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER, REVIEWER
from escalations.models.choices import Stopped
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import (
    decided,
    done,
    local_time,
    show_dialog,
    show_refusal,
    typed_text,
    typed_time,
)
from escalations.schemas import escalations
from loose_ends.core.refusals import Conflict, Invalid
from transactions.schemas.parsing import read

_SUGGESTED_RENEWAL = timedelta(hours=1)


@page("POST", REVIEWER)
def claim(request: Visit, escalation_id: UUID) -> HttpResponse:
    return _at_once(request, escalation_id, claims.claim)


@page("POST", REVIEWER)
def release(request: Visit, escalation_id: UUID) -> HttpResponse:
    return _at_once(request, escalation_id, claims.release)


@page("POST", REVIEWER)
def end_hold(request: Visit, escalation_id: UUID) -> HttpResponse:
    return _at_once(request, escalation_id, holds.end_hold)


def _at_once(request: Visit, escalation_id: UUID, action: Callable[..., None]) -> HttpResponse:
    try:
        action(escalation_id, actor=request.user)
    except Conflict as refusal:
        return show_refusal(request, escalation_id, refusal)
    return done(request, escalation_id)


@page("POST", REVIEWER)
def add_note(request: Visit, escalation_id: UUID) -> HttpResponse:
    if text := typed_text(request, "text"):
        claims.add_note(escalation_id, read(escalations.Note, {"text": text}), actor=request.user)
    if not request.htmx:
        return done(request, escalation_id)
    return trigger_client_event(
        render(request, "escalation/note.html", {"escalation_id": escalation_id}), "acted"
    )


@page("GET POST", REVIEWER)
def close_by_hand(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            posted = {
                name: typed_text(request, name) for name in ("outcome", "revision", "reason", "stopped")
            }
            closing.close_by_hand(escalation_id, read(escalations.ClosingByHand, posted), actor=request.user)
            return decided(request, escalation_id)
        except (Conflict, Invalid) as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    return show_dialog(
        request, "dialogs/close.html", situation, refusal, answers=answers(situation), stops=list(Stopped)
    )


@page("GET POST", MANAGER)
def renew_authority(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            posted = {
                "expires_at": typed_time(request, "expires_at"),
                "reason": typed_text(request, "reason"),
            }
            authority.renew_authority(escalation_id, read(escalations.Renewal, posted), actor=request.user)
            return done(request, escalation_id)
        except (Conflict, Invalid) as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    suggested = local_time(situation.now.replace(second=0) + _SUGGESTED_RENEWAL)
    return show_dialog(request, "dialogs/renew.html", situation, refusal, suggested=suggested)
