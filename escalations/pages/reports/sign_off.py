"""The dialog in which a manager signs off a closing, after reading the evidence as it stands now."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect

from escalations.actions.review.sign_off import sign_off
from escalations.domain.report_columns import what_was_seen
from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit
from escalations.http.permissions import MANAGER
from escalations.models import Escalation
from escalations.models.choices import EventKind, Origin
from escalations.pages.detail.timeline import events_to_show
from escalations.pages.dialogs.base import Dialog, done
from escalations.pages.forms import TextField
from escalations.pages.inbox.listing import visible
from escalations.pages.reports.exhibits import exhibits_of, states_at
from escalations.pages.reports.query import report_url
from escalations.schemas.escalations import SigningOff
from transactions.schemas.parsing import read


class SignOffDialog(Dialog):
    template, permission = "dialogs/sign_off.html", MANAGER

    revision = TextField()
    reason = TextField()

    def submit(self) -> HttpResponse:
        signing = read(SigningOff, self.values())
        sign_off(self.escalation_id, signing, actor=self.request.user, evidence_shown=True)
        if (query := self._review_query()) is None:
            return done(self.request, self.escalation_id)
        messages.success(self.request, "Signed off.")
        return redirect(report_url("review", QueryDict(query)))

    def context(self, situation: Situation) -> dict[str, Any]:
        escalation, evidence, query = situation.escalation, situation.evidence, self._review_query()
        closing = events_to_show(escalation.pk).filter(kind=EventKind.CLOSED).first()
        seen = what_was_seen(situation, escalation.revision)
        return {
            "closing": closing,
            "follow_up": follow_up_of(self.request, escalation),
            "states": states_at(seen, evidence, exhibits_of(evidence)),
            "arrivals_at_closing": closing.seen["arrivals"] if closing and closing.seen else None,
            "from_review": query,
            "back_url": "" if query is None else report_url("review", QueryDict(query)),
        }

    def _review_query(self) -> str | None:
        """Return the query string of the review page that the manager came from, or None."""
        return self.request.POST.get("from_review", self.request.GET.get("from_review"))


def follow_up_of(request: Visit, escalation: Escalation) -> Escalation | None:
    """Return the newest follow-up of a questioned closing, if the user may see it."""
    if not escalation.follow_up:
        return None
    follow_ups = visible(request).filter(transaction=escalation.transaction_id, origin=Origin.LATE_EVIDENCE)
    return follow_ups.exclude(pk=escalation.pk).order_by("-pk").first()
