"""Write a verdict's explanation: what blocks a retry, and what would settle the question."""

from collections.abc import Iterator
from datetime import datetime

from loose_ends_client.rules.idempotency import KeyFlaw, key_flaws, may_complete_later
from loose_ends_client.rules.ordering import ended_by
from loose_ends_client.rules.phrases import clock, look, named, quoted, sentence, span
from loose_ends_client.rules.records import Attempt, Check, Conditions
from loose_ends_client.rules.states import Finding
from loose_ends_client.rules.vocabulary import (
    AttemptOutcome,
    CheckMethod,
    CheckResult,
    StepState,
    VerdictReason,
)

_ENDINGS = {
    AttemptOutcome.TIMEOUT: "timed out",
    AttemptOutcome.ERROR: "ended in an error",
    AttemptOutcome.UNKNOWN: "got no clear answer",
    AttemptOutcome.SUCCEEDED: "was answered with success",
}
_FLAWS = {
    KeyFlaw.NO_KEY: "It has no duplicate protection.",
    KeyFlaw.LIFETIME_UNKNOWN: "Nobody said how long its duplicate protection lasts.",
    KeyFlaw.LAPSED: "Its duplicate protection has run out.",
    KeyFlaw.LAPSES_TOO_SOON: "Its duplicate protection could run out before a retry arrives.",
    KeyFlaw.OUTLIVED_BY_RUNNER: "An earlier try could still arrive after its duplicate protection runs out.",
    KeyFlaw.OTHER_KEY: "One attempt was sent without the duplicate protection that it has now.",
    KeyFlaw.OTHER_INPUT: "One attempt had other details, which its duplicate protection does not cover.",
    KeyFlaw.REPLAYS_ERROR: "Its duplicate protection would only bring back the same error.",
}


def explain(reason: VerdictReason, finding: Finding, conditions: Conditions, until: datetime | None) -> str:
    sentences = list(_sentences(reason, finding, conditions))
    if until is not None:
        sentences.append(f"This holds until {clock(until, conditions)}.")
    return " ".join(sentences)


def expired_authority(conditions: Conditions) -> str:
    when = (
        f" at {clock(conditions.authority_expires_at, conditions)}" if conditions.authority_expires_at else ""
    )
    return f"The agent's permission expired{when}. A manager can renew it."


def _sentences(reason: VerdictReason, finding: Finding, conditions: Conditions) -> Iterator[str]:
    check = finding.deciding_check
    seen = f"{_source(check)} at {clock(check.at, conditions)}" if check else ""
    match reason:
        case VerdictReason.ALREADY_APPLIED if finding.found_despite_refusal:
            yield f"It was refused or not sent, yet {seen} found a record, which may be unfinished."
            yield "A retry could add a second. Check it yourself before you continue, and record that."
        case VerdictReason.ALREADY_APPLIED:
            proof = (
                f"{seen} found it" if check else "the system accepted it, though no check has confirmed it"
            )
            yield f"It happened: {proof}. A retry would do it twice."
        case VerdictReason.DIFFERS:
            if check and check.result == CheckResult.ABSENT:
                yield f"It was there earlier, but {seen} no longer found it: something else changed it."
            else:
                yield f"It went through, but {seen} found that it does not match what was intended."
            yield "A retry could add a second record. Put it right in the system and check again, or undo it."
        case VerdictReason.COMPENSATED:
            proof = (
                f"{named(finding.undone_by)} is confirmed" if finding.undone_by else f"{seen} found it undone"
            )
            yield f"It has been undone: {proof}. Doing it again would be a new transaction."
        case VerdictReason.AUTHORITY_EXPIRED:
            yield expired_authority(conditions)
            if finding.state.in_doubt:
                yield "Whether it happened is also still unknown."
        case VerdictReason.NEVER_APPLIED:
            yield _never_applied(finding)
        case VerdictReason.PROVEN_ABSENT if may_complete_later(finding.step):
            yield f"It has not happened so far: {seen} found nothing."
            yield "But an attempt ended in an error, which the system may still complete later."
        case VerdictReason.PROVEN_ABSENT:
            yield f"It did not happen: {seen} found nothing, and it is too late for it to show up."
        case VerdictReason.KEY_PROTECTS:
            yield "It may have happened, but it has duplicate protection."
            yield "If it did happen, the system will recognise a retry and not do it twice."
        case VerdictReason.NOT_ESTABLISHED if finding.doubted_for:
            yield _doubt(finding.doubted_for, conditions)
            yield "To find out, check it yourself and record what you find."
            yield from _when_absence_counts(finding, conditions)
        case VerdictReason.NOT_ESTABLISHED:
            yield from _not_established(finding, conditions, seen)


def _source(check: Check) -> str:
    return f"the {check.connection} connection" if check.connection else look(check.method)


def _doubt(record: Attempt | Check, conditions: Conditions) -> str:
    when = clock(record.at, conditions)
    if isinstance(record, Attempt):
        source = "the agent reported" if record.gained else "the system answered with"
        return (
            f"It may have happened: {source} success at {when}, although a check found nothing. "
            "The check may be wrong: it may hide drafts, or look in the wrong place."
        )
    if record.connection:
        return f"It may have happened: {_source(record)} at {when} found a record that does not settle it."
    if record.withdraws:
        return f"It may have happened: a check by hand was withdrawn at {when}, and there is no newer answer."
    if record.method == CheckMethod.SELF_REPORT:
        return f"It may have happened: {_source(record)} at {when} says so, though that is not proof."
    found = quoted(record.reference) if record.reference else "a record"
    if record.result == CheckResult.DIFFERS:
        return f"It may have happened, but not as intended: {_source(record)} at {when} found {found}."
    return f"It may have happened: {_source(record)} at {when} found {found}, which nothing else shows."


def _never_applied(finding: Finding) -> str:
    outcomes = {attempt.outcome for attempt in finding.step.attempts}
    if AttemptOutcome.REJECTED in outcomes:
        return (
            "The system refused it, so it did not happen. Fix the cause first, or it will be refused again."
        )
    return "It was never sent, so it did not happen." if outcomes else "It has not been tried."


def _not_established(finding: Finding, conditions: Conditions, seen: str) -> Iterator[str]:
    last = finding.writes.last
    if finding.state == StepState.ABSENT:
        yield f"{sentence(seen)} found nothing, but that was over {span(conditions.absent_lasts)} ago."
    elif last and last.gained:
        yield "It may have happened: the agent did not report how its attempt ended."
    elif last:
        yield f"It may have happened: the attempt at {clock(last.at, conditions)} {_ENDINGS[last.outcome]}."
    weak = {} if finding.state == StepState.ABSENT else _weak_checks(finding, conditions)
    yield from weak.values()
    yield from (_FLAWS[flaw] for flaw in key_flaws(finding.step, conditions.now))

    lag = max((c.lag_seconds for c in weak if c.is_authoritative), default=0)
    yield "To find out, ask the agent to check again, or check it yourself and record what you find."
    yield from _when_absence_counts(finding, conditions, lag)


def _when_absence_counts(finding: Finding, conditions: Conditions, lag: float = 0) -> Iterator[str]:
    settled_at = finding.writes.settled_at(finding.step.settle_seconds, lag)
    if settled_at and settled_at > conditions.now:
        until = clock(settled_at, conditions)
        yield f"It can still show up until {until}, so finding nothing before then is no proof."


def _weak_checks(finding: Finding, conditions: Conditions) -> dict[Check, str]:
    """Return the newest check of each kind that failed to decide, with a sentence that says why."""
    newest: dict[str, tuple[Check, str]] = {}
    for check in sorted(finding.step.checks, key=lambda check: check.at):
        kind, text = _weakness(check, finding)
        newest[kind] = check, text
    if len(newest) > 1:
        newest.pop("before", None)
    return {
        check: sentence(text.format(seen=f"{_source(check)} at {clock(check.at, conditions)}"))
        for check, text in newest.values()
    }


def _weakness(check: Check, finding: Finding) -> tuple[str, str]:
    writes = finding.writes
    if not writes.precede(check.at, check.arrival, check.stated_at):
        return "before", "{seen} came before the last attempt."
    if check.result == CheckResult.INCONCLUSIVE:
        return "inconclusive", "{seen} could not tell."
    if check.method == CheckMethod.SELF_REPORT:
        return "self", "{seen} is not proof."
    if not check.is_authoritative:
        if check.method == CheckMethod.SEARCH and check.result == CheckResult.ABSENT:
            return "search", "{seen} found nothing, but searches can miss things."
        if check.connection:
            return "unsettled", "{seen} found a record, but no final answer."
        return "weak", "{seen} is not reliable enough to go by."
    if writes.last and check.at < ended_by(writes.last):
        return "early", "{seen} found nothing, but the agent could still have been acting."
    return "early", "{seen} found nothing, but too early: it could still have shown up."
