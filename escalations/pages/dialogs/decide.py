"""Previewing and making a decision."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from escalations.actions.remediation import decisions
from escalations.domain.approvals import counts_as, missing_grant
from escalations.domain.labels import action_for
from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit, kinds, page
from escalations.http.permissions import REVIEWER
from escalations.models import Event
from escalations.pages.detail.progress import why_not_started
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import decided, done, show_dialog
from escalations.pages.dialogs.decision_form import DecisionForm, as_typed
from escalations.pages.dialogs.previews import preview
from escalations.schemas import escalations
from loose_ends.core.refusals import Conflict, Forbidden, Invalid, NotFound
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
        return render(
            request, "dialogs/edited.html", _context(request, situation, rules.Kind(kind), request.POST)
        )
    if request.method == "POST":
        try:
            _decide(request, situation, rules.Kind(kind))
            return (done if kind == rules.Kind.VERIFY else decided)(request, escalation_id)
        except (Conflict, Forbidden, Invalid) as error:
            situation, refusal = situation_of(request, escalation_id), error
    typed: QueryDict = request.POST
    earlier = _ended_unstarted(situation, kind)
    if request.method != "POST" and earlier and earlier.remediation and not situation.escalation.erased_at:
        # The author gets their edits back. Anyone else has to ask for them.
        default = "earlier" if earlier.remediation.decided_by_id == request.user.pk else "none"
        if request.GET.get("edits", default) == "earlier":
            typed = as_typed(earlier.remediation)
    context = _context(request, situation, rules.Kind(kind), typed)
    context |= {"typed": typed, "earlier": earlier, "is_refilled": typed is not request.POST}
    return show_dialog(request, "dialogs/decide.html", refusal=refusal, **context)


def _ended_unstarted(situation: Situation, kind: str) -> Event | None:
    """Return the event that cancelled or expired the last decision, if that was of this kind."""
    escalation = situation.escalation
    last = escalation.remediations.exclude(kind=rules.Kind.VERIFY).order_by("created_at", "pk").last()
    return why_not_started(last) if last and last.kind == kind else None


def _decide(request: Visit, situation: Situation, kind: rules.Kind) -> None:
    form = DecisionForm(request.POST, situation, kind)
    posted = {"kind": kind, "revision": form.value("revision"), "reason": form.value("reason")}
    decision = read(escalations.Decision, posted | {"edits": form.edits()})
    is_current = decision.revision == situation.escalation.revision
    if is_current and digest(decision.edits) != (form.value("shown") or digest({})):
        raise Conflict("edits_unseen", "What would happen is now shown below. Read it first.")
    decisions.decide(
        situation.escalation.pk, decision, actor=request.user, as_proposal=bool(form.value("proposes"))
    )


def _context(request: Visit, situation: Situation, kind: rules.Kind, typed: QueryDict) -> dict[str, Any]:
    escalation = situation.escalation
    form = DecisionForm(typed, situation, kind)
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
            f"Nobody else in {escalation.queue} may make this decision, so nobody could approve it."
        )
    not_granted = missing_grant(situation, plan, kinds(request).get(escalation.queue_id, frozenset()))
    is_possible = (
        not escalation.is_closed
        and not not_granted
        and kind in escalation.kinds
        and (plan.allowed or bool(form.steps))
    )
    # Without scripts, the button is the only way to try other edits.
    only_previews = is_possible and (bool(edit_problem) or not plan.allowed)
    return context | {
        "situation": situation,
        "escalation": escalation,
        "kind": kind,
        "action": action_for(kind, has_lookups=situation.transaction.has_lookups),
        "editables": form.steps,
        "has_fields": any(each.fields or each.dropped for each in form.steps),
        "edit_problem": edit_problem,
        "stranded_edits": form.stranded_edits(),
        "drops_everything": False in edits.values() and plan.allowed and not plan.run,
        "only_previews": only_previews,
        "shown": "nothing" if only_previews else digest(edits),
        "not_granted": not_granted,
        "is_possible": is_possible,
    }
