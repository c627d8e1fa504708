"""Decides what a lookup's finding counts as, given the step's other evidence."""

from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from escalations.domain.lookups.questions import answered_with
from loose_ends_client.lookups import Finding
from loose_ends_client.rules import Assessment, AttemptOutcome, CheckMethod, CheckResult, StepState, dated
from loose_ends_client.rules.ordering import recency
from loose_ends_client.shortened import digest
from transactions.evidence import StepEvidence
from transactions.models import Check
from transactions.schemas.values import clean_json, clean_text

UNPROVEN = (
    "That is no proof yet, because this lookup has never found a record for this agent and workflow. "
    "An administrator can try it on a case that has one."
)
SHARED = "But another step matches the same record, so it settles neither."
_RACED = "But the step changed while it was looked for, so it will be looked for again."
_TOO_EARLY = "That is no proof yet, because it could still show up."
_OBJECTION = "A person found that it does not match, and only a person can change that."
_BESIDE_AN_UNDO = "The step was undone, so this is a second record."
_FAILED_SINCE = "The record that was found earlier has since failed."
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Context:
    """What else is known when a finding is stored.

    is_current: nothing that the question rested on has changed, and nobody may be writing now.
    absent_from: when finding nothing starts to count, by the server's own clock.
    shared: the ids of the matching records that another step matches too.
    """

    connection: str
    is_current: bool
    is_proven: bool
    absent_from: datetime | None
    shared: Set[str]
    now: datetime


def checks_for(finding: Finding, step: StepEvidence, each: Assessment, context: Context) -> list[Check]:
    """Return the unsaved checks that record a finding: any withdrawals, and then the finding itself."""
    is_found = finding.result.found_a_record or finding.voids_absence
    own = _own_checks(step, context.connection)
    if not context.is_current:
        return [_check(_as_sign(finding, _RACED), step, context)] if is_found else []
    if contested := set(context.shared) - _known_as_its_own(step):
        sign = _check(_as_sign(finding, SHARED), step, context)
        return [*withdrawals_of_shared(step, contested, context.now), sign]
    if finding.result not in (CheckResult.DIFFERS, CheckResult.INCONCLUSIVE) and _person_objects(each):
        return [_check(_as_no_answer(finding, _OBJECTION), step, context)]
    if finding.result == CheckResult.ABSENT:
        return _absence(finding, step, each, context, own)
    is_standing = finding.result in (CheckResult.PRESENT, CheckResult.DIFFERS)
    if each.state == StepState.COMPENSATED and is_standing and len(finding.matches) > 1:
        detail = f"{finding.detail} {_BESIDE_AN_UNDO}"
        finding = replace(finding, result=CheckResult.DIFFERS, duplicate=True, detail=detail)
    return [_check(finding, step, context)]


def withdrawals_of_shared(step: StepEvidence, shared: Set[str], now: datetime) -> list[Check]:
    """Withdraw a connection's finding of these records, unless something else shows that the step wrote."""
    withdrawn = step.withdrawn
    finds = [c for c in step.checks if c.authoritative and c.pk not in withdrawn and _found_a_record(c)]
    has_success = any(each.outcome == AttemptOutcome.SUCCEEDED and not each.gained for each in step.attempts)
    if has_success or any(not check.connection for check in finds):
        return []
    why = "Another step matches the same record, so it settles neither."
    return [_withdrawal(check, now, why) for check in finds if check.reference in shared]


def _absence(
    finding: Finding, step: StepEvidence, each: Assessment, context: Context, own: list[Check]
) -> list[Check]:
    if any(check.at > finding.at for check in own if check.result != CheckResult.INCONCLUSIVE):
        return []  # A look that began later has been stored first.
    if not context.is_proven:
        return [_check(_as_no_answer(finding, UNPROVEN), step, context)]
    if context.absent_from and finding.at < context.absent_from:
        # The rules count from the attempt's own date, which a slow clock can make too early.
        would_count = finding.at >= (each.settled_at() or finding.at)
        return [_check(_as_no_answer(finding, _TOO_EARLY) if would_count else finding, step, context)]
    # A pending record that has failed no longer stands in the way. One that has vanished needs a person.
    signs = [check for check in own if not check.authoritative]
    has_failed = finding.has_matched and each.state.in_doubt and all(check.found for check in signs)
    withdrawals = [_withdrawal(check, finding.at - _INSTANT, _FAILED_SINCE) for check in signs if has_failed]
    return [*withdrawals, _check(finding, step, context)]


def _own_checks(step: StepEvidence, connection: str) -> list[Check]:
    withdrawn = step.withdrawn
    return [check for check in step.checks if check.connection == connection and check.pk not in withdrawn]


def _found_a_record(check: Check) -> bool:
    return CheckResult(check.result).found_a_record


def _known_as_its_own(step: StepEvidence) -> set[str]:
    """Return the ids of the records that the provider's answer or a person has tied to this step."""
    withdrawn = step.withdrawn
    by_hand = (c for c in step.checks if c.made_by_id and c.pk not in withdrawn and _found_a_record(c))
    return answered_with(step) | {check.reference for check in by_hand}


def _person_objects(each: Assessment) -> bool:
    by_hand = (c for c in each.step.checks if c.is_by_a_person and c.result != CheckResult.INCONCLUSIVE)
    newest = max(by_hand, key=lambda check: (recency(check), check.arrival), default=None)
    if newest is None or newest.result != CheckResult.DIFFERS:
        return False
    return each.finding.writes.precede_check(newest)


def _as_no_answer(finding: Finding, why: str) -> Finding:
    return replace(finding, result=CheckResult.INCONCLUSIVE, detail=f"{finding.detail} {why}")


def _as_sign(finding: Finding, why: str) -> Finding:
    """Return the finding as a sign of a write that settles nothing, and that no later look takes back."""
    unsettled = _as_no_answer(finding, why)
    return replace(unsettled, voids_absence=True, duplicate=False, status=None, fields={})


def _check(finding: Finding, step: StepEvidence, context: Context) -> Check:
    # An inconclusive check would leave an earlier absence standing. A find that is not proof voids it.
    is_sign = finding.voids_absence
    result = CheckResult.PRESENT if is_sign else finding.result
    found = clean_json({**finding.fields, **({"status": finding.status} if finding.status else {})})
    # The rules would take the ids of a record that fails and of a later one for a duplicate.
    reference = clean_text(finding.reference or "") if finding.result.found_a_record else ""
    detail = clean_text(finding.detail)
    return Check(
        step=step.row,
        **dated(finding.at, context.now),
        method=CheckMethod.RECORD_READ,
        result=result,
        duplicate=finding.duplicate,
        authoritative=not is_sign,
        reference=reference,
        detail=detail,
        connection=context.connection,
        link=finding.link or "",
        found=found or None,
        # Without the time, so that it shows whether two looks found the same.
        digest=digest([context.connection, result, is_sign, reference, detail]),
    )


def _withdrawal(check: Check, at: datetime, why: str) -> Check:
    return Check(
        step_id=check.step_id,
        at=at,
        method=CheckMethod.RECORD_READ,
        result=CheckResult.INCONCLUSIVE,
        authoritative=True,
        detail=why,
        connection=check.connection,
        withdraws=check,
        digest=digest(["withdraws", check.pk]),
    )
