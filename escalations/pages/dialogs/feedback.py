"""Correcting a label, and saying whether the agent stopped at the right time."""

from uuid import UUID

from django.http import HttpResponse

from escalations.actions.review import feedback
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER, REVIEWER
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import done, show_dialog, show_refusal, typed_text
from escalations.schemas.findings import Correction, StopJudgement
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.rules import Pattern
from transactions.schemas.parsing import read

_MEANINGS = {
    Pattern.PREMATURE_COMMITMENT: "Something irreversible was done before what it depends on was confirmed.",
    Pattern.DUPLICATE_COMMITMENT: "The same effect happened twice.",
    Pattern.SPLIT_TRUTH: "Two systems disagree about the same fact.",
    Pattern.SILENT_INCOMPLETION: "The agent reported success, or went quiet, with a step still missing.",
}


@page("GET POST", MANAGER)
def correct_pattern(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        verb, _, pattern = typed_text(request, "change").partition(":")
        try:
            posted = {"pattern": pattern, "applies": verb == "add", "reason": typed_text(request, "reason")}
            feedback.correct_pattern(escalation_id, read(Correction, posted), actor=request.user)
            return done(request, escalation_id)
        except Invalid as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    verbs = {pattern: "remove" if pattern in situation.escalation.patterns else "add" for pattern in Pattern}
    changes = [(f"{verb}:{pattern}", verb, pattern, _MEANINGS[pattern]) for pattern, verb in verbs.items()]
    return show_dialog(request, "dialogs/pattern.html", situation, refusal, options=changes)


@page("POST", REVIEWER)
def judge_stop(request: Visit, escalation_id: UUID) -> HttpResponse:
    try:
        judgement = read(StopJudgement, {"stopped": typed_text(request, "stopped")})
        feedback.judge_stop(escalation_id, judgement, actor=request.user)
    except (Conflict, Invalid) as refusal:
        return show_refusal(request, escalation_id, refusal)
    return done(request, escalation_id)
