"""Correcting an escalation's pattern labels, and saying whether the agent stopped at the right time."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse

from escalations.actions.review import feedback
from escalations.domain.situation import Situation
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER, REVIEWER
from escalations.pages.dialogs.base import Dialog, done, show_refusal
from escalations.pages.forms import PageForm, TextField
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


class PatternDialog(Dialog):
    template, permission = "dialogs/pattern.html", MANAGER

    change = TextField()  # "add:PATTERN" or "remove:PATTERN"
    reason = TextField()

    def values(self) -> dict[str, Any]:
        verb, _, pattern = self.value("change").partition(":")
        return {"pattern": pattern, "applies": verb == "add", "reason": self.value("reason")}

    def submit(self) -> HttpResponse:
        return self.run(feedback.correct_pattern, Correction)

    def context(self, situation: Situation) -> dict[str, Any]:
        verbs = {each: "remove" if each in situation.escalation.patterns else "add" for each in Pattern}
        return {"options": [(f"{verb}:{each}", verb, each, _MEANINGS[each]) for each, verb in verbs.items()]}


class StopForm(PageForm):
    stopped = TextField()


@page("POST", REVIEWER)
def judge_stop(request: Visit, escalation_id: UUID) -> HttpResponse:
    try:
        judgement = read(StopJudgement, StopForm(request.POST).values())
        feedback.judge_stop(escalation_id, judgement, actor=request.user)
    except (Conflict, Invalid) as refusal:
        return show_refusal(request, escalation_id, refusal)
    return done(request, escalation_id)
