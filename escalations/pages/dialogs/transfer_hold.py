"""Transferring, assigning and putting on hold."""

from datetime import timedelta
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from escalations.actions.ownership import holds, transfers
from escalations.domain.timing.expiry import upcoming_expiries
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import REVIEWER
from escalations.models.choices import IN_FLIGHT
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import done, local_time, show_dialog, typed_text, typed_time
from escalations.schemas import escalations
from loose_ends.core.refusals import Conflict, Invalid
from reviewers.grants import Role, people_with
from transactions.schemas.parsing import read

_SUGGESTED_HOLD = timedelta(hours=1)


def _pass_on(request: Visit, escalation_id: UUID, to: str) -> HttpResponse:
    if not typed_text(request, to):
        raise Invalid(to, "Choose where it should go.")
    posted = read(escalations.Transfer, {name: typed_text(request, name) for name in (to, "reason")})
    queue = transfers.transfer(escalation_id, posted, actor=request.user)
    if queue.pk in roles(request):
        return done(request, escalation_id)
    messages.success(request, f"Transferred to {queue}. You have no grant there, so it has left your lists.")
    return HttpResponseClientRedirect(reverse("inbox")) if request.htmx else redirect("inbox")


@page("GET POST", REVIEWER)
def transfer(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            return _pass_on(request, escalation_id, "queue")
        except (Conflict, Invalid) as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    queue, transaction = situation.escalation.queue, situation.transaction
    return show_dialog(
        request,
        "dialogs/transfer.html",
        situation,
        refusal,
        queues=[
            (each.slug, each.pk in roles(request))
            for each in transfers.destinations(request.user).exclude(pk=queue.pk)
        ],
        others=transaction.escalations.count() - 1,
        in_flight=transaction.remediations.filter(state__in=IN_FLIGHT).first(),
        carries_approvals=bool(
            queue.second_approval_kinds or queue.second_approval_amounts or transaction.carried_approvals
        ),
    )


@page("GET POST", REVIEWER)
def assign(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            return _pass_on(request, escalation_id, "assignee")
        except (Conflict, Invalid) as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    people = people_with(situation.escalation.queue, Role.REVIEWER).order_by("email")
    others = [person.email for person in people if person != situation.escalation.assignee]
    return show_dialog(request, "dialogs/assign.html", situation, refusal, people=others)


@page("GET POST", REVIEWER)
def hold(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            posted = {"until": typed_time(request, "until"), "reason": typed_text(request, "reason")}
            holds.hold(escalation_id, read(escalations.Hold, posted), actor=request.user)
            return done(request, escalation_id)
        except (Conflict, Invalid) as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    return show_dialog(
        request,
        "dialogs/hold.html",
        situation,
        refusal,
        suggested=local_time(situation.now + _SUGGESTED_HOLD)[:-3],
        lapses=[
            lapse for lapse in upcoming_expiries(situation) if lapse.at < situation.now + holds.LONGEST_HOLD
        ][:3],
    )
