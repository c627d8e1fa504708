"""Previewing and making a decision, approving another person's proposal, and cancelling either."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from escalations.actions.remediation import decisions
from escalations.domain.approvals import counts_as, missing_grant
from escalations.domain.labels import ACTIONS
from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit, kinds, page
from escalations.http.permissions import REVIEWER
from escalations.models.choices import RemediationState
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import ReasonForm, decided, done, show_dialog, show_refusal
from escalations.pages.dialogs.decision_form import DecisionForm
from escalations.pages.dialogs.previews import preview
from escalations.schemas import escalations
from escalations.selectors.access import get_remediation
from loose_ends.core.refusals import Conflict, Forbidden, Invalid, NotFound, Refusal
from loose_ends_client import rules
from reviewers.decision_rights import people_deciding, require_kind
from transactions.schemas.parsing import digest, read


@page("GET POST", REVIEWER)
def decide(request: Visit, escalation_id: UUID, kind: str) -> HttpResponse:
    if kind not in list(rules.Kind):
        raise NotFound
    situation, refusal = situation_of(request, escalation_id), None
    require_kind(request.user, situation.escalation.queue, kind)
    if request.htmx.target == "plan":
        return render(request, "dialogs/edited.html", _context(request, situation, rules.Kind(kind)))
    if request.method == "POST":
        try:
            _decide(request, situation, rules.Kind(kind))
            return (done if kind == rules.Kind.VERIFY else decided)(request, escalation_id)
        except (Conflict, Forbidden, Invalid) as error:
            situation, refusal = situation_of(request, escalation_id), error
    context = _context(request, situation, rules.Kind(kind))
    return show_dialog(request, "dialogs/decide.html", refusal=refusal, **context)


def _decide(request: Visit, situation: Situation, kind: rules.Kind) -> None:
    form = DecisionForm(request.POST, situation, kind)
    posted = {"kind": kind, "revision": form.value("revision"), "reason": form.value("reason")}
    decision = read(escalations.Decision, posted | {"edits": form.edits()})
    is_current = decision.revision == situation.escalation.revision
    if is_current and digest(decision.edits) != (form.value("shown") or digest({})):
        raise Conflict("edits_unseen", "Your changes are now shown below. Read them, then send.")
    decisions.decide(situation.escalation.pk, decision, actor=request.user)


def _context(request: Visit, situation: Situation, kind: rules.Kind) -> dict[str, Any]:
    escalation = situation.escalation
    form = DecisionForm(request.POST, situation, kind)
    edits: dict[str, Any] = {}
    edit_problem = ""
    try:
        decision = read(escalations.Decision, {"kind": kind, "revision": 0, "edits": form.edits()})
        plan, edits = situation.plan(kind, decision.edits), decision.edits
    except (Invalid, rules.EditError) as error:
        plan = situation.plan(kind)
        edit_problem = error.problem if isinstance(error, Invalid) else error.detail
    context = preview(situation, plan)
    needed = counts_as(situation, plan)
    others = people_deciding(escalation.queue, *needed).exclude(pk=request.user.pk)
    if context["second_person"] and not others.exists():
        context["warnings"].append(
            f"Nobody else can review a {' and '.join(needed)} in {escalation.queue}, "
            "so nobody could approve this."
        )
    not_granted = missing_grant(situation, plan, kinds(request).get(escalation.queue_id, frozenset()))
    return context | {
        "situation": situation,
        "escalation": escalation,
        "kind": kind,
        "action": ACTIONS[kind],
        "editables": form.steps,
        "has_fields": any(each.fields or each.dropped for each in form.steps),
        "edit_problem": edit_problem,
        "shown": digest(edits),
        "not_granted": not_granted,
        "is_possible": not escalation.is_closed
        and not not_granted
        and kind in escalation.offered
        and (plan.allowed or bool(form.steps)),
    }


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
    if refusal is None and proposal.state != RemediationState.PROPOSED:
        refusal = Conflict(
            "not_proposed", f"This {proposal.kind} is {proposal.state}. There is nothing to approve."
        )
    if refusal:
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


@page("POST", REVIEWER)
def cancel(request: Visit, remediation_id: UUID) -> HttpResponse:
    escalation_id = get_remediation(remediation_id, actor=request.user).escalation_id
    try:
        remark = read(escalations.Remark, ReasonForm(request.POST).values())
        decisions.cancel(remediation_id, remark, actor=request.user)
    except Conflict as refusal:
        return show_refusal(request, escalation_id, refusal)
    return done(request, escalation_id)
