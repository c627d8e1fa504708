"""The dialogs that transfer an escalation, assign it, or put it on hold."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from escalations.actions.ownership import holds, transfers
from escalations.domain.situation import Situation
from escalations.domain.timing.expiry import upcoming_expiries
from escalations.http.page_decorator import roles
from escalations.models.choices import IN_FLIGHT
from escalations.pages.dialogs.base import Dialog, done
from escalations.pages.forms import LocalTimeField, TextField, local_time
from escalations.schemas import escalations
from reviewers.grants import Role, people_with
from transactions.schemas.parsing import read

_SUGGESTED_HOLD = timedelta(hours=1)
_CHOOSE = {"required": "Choose where it should go."}


class _MoveDialog(Dialog):
    reason = TextField()

    def submit(self) -> HttpResponse:
        request, posted = self.request, read(escalations.Transfer, self.values())
        queue = transfers.transfer(self.escalation_id, posted, actor=request.user)
        if queue.pk in roles(request):
            return done(request, self.escalation_id)
        messages.success(
            request, f"Transferred to {queue}. You have no access there, so it has left your lists."
        )
        return HttpResponseClientRedirect(reverse("inbox")) if request.htmx else redirect("inbox")


class TransferDialog(_MoveDialog):
    template = "dialogs/transfer.html"

    queue = TextField(required=True, error_messages=_CHOOSE)

    def context(self, situation: Situation) -> dict[str, Any]:
        queue, transaction = situation.escalation.queue, situation.transaction
        destinations = transfers.destinations(self.request.user).exclude(pk=queue.pk)
        return {
            "queues": [(each.slug, each.pk in roles(self.request)) for each in destinations],
            "others": transaction.escalations.count() - 1,
            "in_flight": transaction.remediations.filter(state__in=IN_FLIGHT).first(),
            "carries_approvals": bool(
                queue.second_approval_kinds or queue.second_approval_amounts or transaction.carried_approvals
            ),
        }


class AssignDialog(_MoveDialog):
    template = "dialogs/assign.html"

    assignee = TextField(required=True, error_messages=_CHOOSE)

    def context(self, situation: Situation) -> dict[str, Any]:
        people = people_with(situation.escalation.queue, Role.REVIEWER).order_by("email")
        return {"people": [person.email for person in people if person != situation.escalation.assignee]}


class HoldDialog(Dialog):
    template = "dialogs/hold.html"

    until = LocalTimeField()
    reason = TextField()

    def submit(self) -> HttpResponse:
        return self.run(holds.hold, escalations.Hold)

    def context(self, situation: Situation) -> dict[str, Any]:
        latest = situation.now + holds.LONGEST_HOLD
        return {
            "suggested": local_time(situation.now + _SUGGESTED_HOLD)[:-3],
            "expiries": [each for each in upcoming_expiries(situation) if each.at < latest][:3],
        }
