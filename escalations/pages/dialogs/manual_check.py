"""A reviewer records what they saw in the system themselves, or takes that back."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.utils import timezone

from escalations.actions.intake import check_withdrawals
from escalations.actions.intake.evidence import add_evidence
from escalations.domain.situation import Situation, in_flight_on
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import REVIEWER
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import done, local_time, show_dialog, show_refusal, typed_text, typed_time
from escalations.pages.dialogs.json_widget import TypedValue, control_name
from escalations.schemas import escalations
from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from loose_ends_client.rules import CheckMethod, CheckResult
from transactions.schemas.parsing import read

_MOST_EXPECTATIONS = 20
_DUPLICATE = "duplicate"
_FINDINGS: dict[str, str] = {
    CheckResult.PRESENT: "It happened, as intended",
    CheckResult.ABSENT: "It did not happen",
    CheckResult.DIFFERS: "It happened, but differently",
    _DUPLICATE: "It happened more than once",
    CheckResult.UNDONE: "It happened, and has been undone",
    CheckResult.INCONCLUSIVE: "I could not tell",
}


@page("GET POST", REVIEWER)
def record_check(request: Visit, escalation_id: UUID) -> HttpResponse:
    situation, refusal = situation_of(request, escalation_id), None
    if request.method == "POST":
        try:
            # What someone saw before a retry ran must not be taken for what is there after it.
            typed = typed_text(request, "revision")
            revision = int(typed) if typed.isdecimal() and len(typed) < 10 else 0
            posted = read(escalations.NewEvidence, _evidence(request, situation))
            add_evidence(escalation_id, posted, actor=request.user, revision=revision)
            return done(request, escalation_id)
        except (Conflict, Invalid) as error:
            situation, refusal = situation_of(request, escalation_id), error

    every = list(situation.assessments.values())
    in_doubt = [each for each in every if each.state.in_doubt]
    first = situation.failed if situation.failed.state.in_doubt or not in_doubt else in_doubt[0]
    expected = {each.expectation.id: each.expectation.expected for each in situation.readings}
    settling = [(each.step, at) for each in in_doubt if (at := each.settled_at()) and at > situation.now]
    return show_dialog(
        request,
        "dialogs/check.html",
        situation,
        refusal,
        steps=[(control_name("step", each.step.id), each.step) for each in every],
        chosen=request.POST.get("step") or control_name("step", first.step.id),
        findings=_FINDINGS.items(),
        settling=settling[:5],
        observations=[
            (field, situation.evidence.expectations[id].row, expected[id])
            for id, field in _observations(request, situation).items()
        ],
        opened_at=local_time(situation.now),
    )


@page("GET POST", REVIEWER)
def withdraw_check(request: Visit, escalation_id: UUID, step_id: int, number: int) -> HttpResponse:
    situation, refusal = situation_of(request, escalation_id), None
    name = next((id for id, each in situation.evidence.steps.items() if each.row.pk == step_id), "")
    try:
        step, check = check_withdrawals.find_manual_check(situation.evidence, name, number)
    except Invalid as error:
        return show_refusal(request, escalation_id, error)
    if request.method == "POST":
        try:
            reason = typed_text(request, "reason")
            posted = read(escalations.CheckWithdrawal, {"step": name, "check": number, "reason": reason})
            check_withdrawals.withdraw_check(escalation_id, posted, actor=request.user)
            return done(request, escalation_id)
        except (Conflict, Forbidden, Invalid) as error:
            refusal = error
    running = in_flight_on.first(situation.transaction.pk)
    return show_dialog(
        request,
        "dialogs/withdraw_check.html",
        situation,
        refusal,
        step=step.row,
        check=check,
        finding=_FINDINGS[_DUPLICATE if check.duplicate else check.result],
        is_running=running and running.blocks_other_actions and running.started_at,
    )


def _observations(request: Visit, situation: Situation) -> dict[str, TypedValue]:
    readings = sorted((each for each in situation.readings if each.applies), key=lambda each: each.met)
    expectations = [each.expectation for each in readings if each.expectation.expected is not None]
    return {
        each.id: TypedValue(
            control_name("observed", each.id), each.description or each.id, each.expected, "", request.POST
        )
        for each in expectations[:_MOST_EXPECTATIONS]
    }


def _evidence(request: Visit, situation: Situation) -> dict[str, Any]:
    at, result = typed_time(request, "at", past=True), typed_text(request, "result")
    if at > timezone.now():
        raise Invalid("at", "That time is in the future. Say when you looked.")
    observed = [
        {"id": expectation_id, "observed": field.value(), "observed_at": at}
        for expectation_id, field in _observations(request, situation).items()
        if field.text.strip()
    ]
    step_id = next(
        (id for id in situation.assessments if control_name("step", id) == request.POST.get("step")), None
    )
    if not (result and step_id) and not observed:
        raise Invalid("result", "Say what you found.")
    check = {"at": at, "method": CheckMethod.MANUAL, "result": result}
    if result == _DUPLICATE:
        check |= {"result": CheckResult.DIFFERS, "duplicate": True}
    check |= {name: typed_text(request, name) for name in ("reference", "detail")}
    return {
        "steps": [{"id": step_id, "checks": [check]}] if result and step_id else [],
        "expectations": observed,
    }
