"""Approving or declining another person's proposal, and cancelling a decision that has not started."""

from uuid import UUID

from django.http import HttpResponse

from escalations.actions.remediation import decisions
from escalations.domain.approvals import missing_grant
from escalations.domain.labels import ACTIONS, label
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import REVIEWER
from escalations.models import Remediation
from escalations.models.choices import RemediationState
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import ReasonForm, done, show_dialog, show_refusal
from escalations.pages.dialogs.previews import preview
from escalations.pages.forms import PageForm, TextField
from escalations.schemas import escalations
from escalations.selectors.access import get_remediation
from loose_ends.core.refusals import Conflict, Forbidden, Invalid, Refusal
from loose_ends_client import rules
from reviewers.decision_rights import require_kind
from transactions.schemas.parsing import read


class DeclineForm(PageForm):
    reason = TextField(required=True, error_messages={"required": "Say why, so that they can correct it."})


@page("GET POST", REVIEWER)
def approve(request: Visit, remediation_id: UUID) -> HttpResponse:
    """Show or approve a proposal. The URL has its id, so a newer proposal is never approved by mistake."""
    refusal: Refusal | None = None
    if request.method == "POST":
        try:
            return done(request, decisions.approve(remediation_id, actor=request.user).escalation_id)
        except (Conflict, Forbidden) as error:
            refusal = error
    proposal = get_remediation(remediation_id, actor=request.user)
    granted = require_kind(request.user, proposal.escalation.queue, proposal.kind)
    if refusal := refusal or _not_proposed(proposal):
        return show_refusal(request, proposal.escalation_id, refusal)
    situation = situation_of(request, proposal.escalation_id)
    try:
        plan = situation.plan(proposal.kind, proposal.edits)
    except rules.EditError as error:
        return show_refusal(request, proposal.escalation_id, Conflict("unsafe", error.detail))
    context = preview(situation, plan)
    context["not_granted"] = missing_grant(situation, plan, granted)
    action = ACTIONS[rules.Kind(proposal.kind)]
    return show_dialog(
        request, "dialogs/approve.html", situation, proposal=proposal, action=action, **context
    )


@page("GET POST", REVIEWER)
def decline(request: Visit, remediation_id: UUID) -> HttpResponse:
    refusal: Refusal | None = None
    if request.method == "POST":
        try:
            remark = read(escalations.Remark, DeclineForm(request.POST).values())
            return done(request, decisions.cancel(remediation_id, remark, actor=request.user).escalation_id)
        except (Conflict, Invalid) as error:
            refusal = error
    proposal = get_remediation(remediation_id, actor=request.user)
    situation = situation_of(request, proposal.escalation_id)
    refusal = refusal or _not_proposed(proposal)
    return show_dialog(request, "dialogs/decline.html", situation, refusal, proposal=proposal)


@page("POST", REVIEWER)
def cancel(request: Visit, remediation_id: UUID) -> HttpResponse:
    escalation_id = get_remediation(remediation_id, actor=request.user).escalation_id
    try:
        remark = read(escalations.Remark, ReasonForm(request.POST).values())
        decisions.cancel(remediation_id, remark, actor=request.user)
    except Conflict as refusal:
        return show_refusal(request, escalation_id, refusal)
    return done(request, escalation_id)


def _not_proposed(proposal: Remediation) -> Conflict | None:
    if proposal.state == RemediationState.PROPOSED:
        return None
    state = label(proposal.state, "decision_state").text.lower()
    return Conflict("not_proposed", f"This proposal is no longer waiting for a second person: {state}.")
