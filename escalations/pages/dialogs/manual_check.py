"""The dialogs in which a reviewer records a manual check of a system, or withdraws one."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.utils import timezone

from escalations.actions.intake import check_withdrawals
from escalations.actions.intake.evidence import add_evidence
from escalations.domain.situation import Situation, in_flight_on
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import REVIEWER
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import ReasonForm, RevisionForm, done, show_dialog, show_refusal
from escalations.pages.dialogs.json_widget import JsonField, control_name
from escalations.pages.forms import IdField, LocalTimeField, TextField, local_time
from escalations.schemas import escalations
from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from loose_ends_client.rules import CheckMethod, CheckResult
from transactions.schemas.parsing import read

_MOST_EXPECTATIONS = 20
_DUPLICATE = "duplicate"
_FINDINGS: dict[str, str] = {
    CheckResult.PRESENT: "Found: it happened, as intended",
    CheckResult.ABSENT: "Not found: it did not happen",
    CheckResult.DIFFERS: "Does not match: it happened, but differently",
    _DUPLICATE: "Done twice: it happened more than once",
    CheckResult.UNDONE: "Undone: it happened, and has been undone",
    CheckResult.INCONCLUSIVE: "Could not tell",
}


class CheckForm(RevisionForm):
    """A check of one step, and an optional observed value for each expectation."""

    at = LocalTimeField(past=True, may_be_blank=True)
    # When the dialog was opened, and the transaction's newest arrival when it was last shown.
    opened_at = LocalTimeField(past=True, may_be_blank=True)
    arrival = IdField()
    step = TextField()
    result = TextField()
    reference = TextField()
    detail = TextField()

    def __init__(self, data: QueryDict, situation: Situation) -> None:
        super().__init__(data)
        self.situation = situation
        self.steps = {control_name("step", id): each.step for id, each in situation.assessments.items()}
        readings = sorted((each for each in situation.readings if each.applies), key=lambda each: each.met)
        expectations = [each.expectation for each in readings if each.expectation.expected is not None]
        self.expectations = {control_name("observed", e.id): e for e in expectations[:_MOST_EXPECTATIONS]}
        for name, each in self.expectations.items():
            self.fields[name] = JsonField(each.expected, label=each.description or each.id, required=False)

    @property
    def missed_a_run(self) -> bool:
        """Whether no time was typed, and an attempt or a start has arrived since the dialog was shown."""
        if not self.data or self.data.get("at"):
            return False
        seen, steps = self.value("arrival"), self.situation.evidence.steps.values()
        arrivals = [attempt.arrival for step in steps for attempt in step.attempts]
        arrivals += [start.arrival for step in steps for start in step.starts]
        return any(arrival > seen for arrival in arrivals)

    def looked_at(self, now: datetime) -> datetime:
        """Return the typed time, or else `now`. Refuse to date a check after a run that its author missed."""
        if self.missed_a_run:
            raise Conflict(
                "ran_meanwhile",
                "The agent ran or started a step while this was open, so what you saw may be out of date. "
                "The time below is now when you opened this. If you check again, clear it.",
            )
        at: datetime | None = self.value("at")
        opened_at = self.value("opened_at")
        if at and opened_at and local_time(at) == local_time(opened_at):
            # When the clocks go back, the same local time can also mean an hour later.
            at = min(at, opened_at)
        if at and at > now:
            raise Invalid("at", "That time is in the future. Say when you looked.")
        return at or now

    def evidence(self, now: datetime) -> dict[str, Any]:
        """Return the form's values as a NewEvidence body, or raise a refusal."""
        at, result, step = self.looked_at(now), self.value("result"), self.steps.get(self.value("step"))
        observed = [
            {"id": expectation.id, "observed": value, "observed_at": at}
            for name, expectation in self.expectations.items()
            if (value := self.value(name)) is not None
        ]
        check = {"at": at, "method": CheckMethod.MANUAL, "result": result}
        if result == _DUPLICATE:
            check |= {"result": CheckResult.DIFFERS, "duplicate": True}
        check |= {name: self.value(name) for name in ("reference", "detail")}
        steps = [{"id": step.id, "checks": [check]}] if result and step else []
        if not (steps or observed):
            raise Invalid("result", "Say what you found.")
        return {"steps": steps, "expectations": observed}


@page("GET POST", REVIEWER)
def record_check(request: Visit, escalation_id: UUID) -> HttpResponse:
    # Taken before the evidence is read, so that any run that the evidence lacks arrived after this time.
    now = timezone.now()
    situation, refusal = situation_of(request, escalation_id), None
    if request.method == "POST":
        try:
            form = CheckForm(request.POST, situation)
            posted = read(escalations.NewEvidence, form.evidence(now))
            # The revision stops a check made before a retry from counting as one made after it.
            add_evidence(escalation_id, posted, actor=request.user, revision=form.value("revision"))
            return done(request, escalation_id)
        except (Conflict, Invalid) as error:
            situation, refusal = situation_of(request, escalation_id), error

    form = CheckForm(request.POST, situation)
    opened_at = ("opened_at" not in form.errors and form.value("opened_at")) or now
    in_doubt = [each for each in situation.assessments.values() if each.state.in_doubt]
    first = situation.failed if situation.failed.state.in_doubt or not in_doubt else in_doubt[0]
    settling = [(each.step, at) for each in in_doubt if (at := each.settled_at()) and at > situation.now]
    return show_dialog(
        request,
        "dialogs/check.html",
        situation,
        refusal,
        steps=form.steps.items(),
        chosen=form.value("step") or control_name("step", first.step.id),
        findings=_FINDINGS.items(),
        settling=settling[:5],
        observations=[
            (form[name], situation.evidence.expectations[each.id].row, each.expected)
            for name, each in form.expectations.items()
        ],
        opened_at=opened_at.isoformat(),
        at=local_time(opened_at) if form.missed_a_run else request.POST.get("at", ""),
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
            reason = ReasonForm(request.POST).value("reason")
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
