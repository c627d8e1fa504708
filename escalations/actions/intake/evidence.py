"""Adds evidence to a transaction, and updates each of its escalations accordingly."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from escalations.actions.intake.reopening import reopen_if_contradicted, reopen_if_surprised
from escalations.actions.ownership.holds import take_off_hold
from escalations.actions.transitions import cancel_remediation, close_on_evidence
from escalations.actions.unit_of_work import Work, require_revision, working_on
from escalations.domain import labels
from escalations.models import Escalation, Event
from escalations.models.choices import EventKind
from escalations.schemas.escalations import NewEvidence, Result
from escalations.selectors.access import Actor
from loose_ends.core.refusals import Refusal
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.phrases import listed, look, quoted, sentence
from loose_ends_client.rules.vocabulary import CheckMethod
from reviewers.models import Reviewer
from transactions.merging import Arrival, EvidenceConflict, merge_expectations, merge_steps, salvage_writes
from transactions.models import Agent, Attempt, Check, Observation, Step
from transactions.schemas.evidence import PostedStep
from transactions.schemas.parsing import Request, digest

_MOST_WARNINGS = 100
_MOST_LINES = 6


def add_evidence(
    escalation_id: UUID, posted: NewEvidence, *, actor: Actor, revision: int | None = None
) -> None:
    """Add the evidence. If `revision` is given, refuse if the escalation has changed since that revision."""
    with (
        recording_conflicts(escalation_id, posted, actor),
        working_on(escalation_id, actor=actor) as (work, escalation),
    ):
        if revision is not None:
            require_revision(escalation, revision)
        merge_evidence(work, escalation, posted, actor=actor)


def merge_evidence(work: Work, escalation: Escalation, posted: NewEvidence, *, actor: Actor) -> None:
    reviewer = actor if isinstance(actor, Reviewer) else None
    arrival = Arrival(work.evidence, work.now, reviewer=reviewer)
    merge_steps(arrival, posted.steps)
    merge_expectations(arrival, posted.expectations)
    store(work, arrival, escalation, posted, actor=actor)
    if arrival.is_new_evidence:
        close_settled(work, aware=None if reviewer else escalation)


def store(
    work: Work,
    arrival: Arrival,
    escalation: Escalation,
    posted: Request | None,
    *,
    actor: Actor | None,
) -> None:
    """Save evidence posted to one escalation, and record it on the transaction's other open ones too."""
    arrival.save(size=len(dumps(posted.content())) if posted else 0)
    warnings = list(
        dict.fromkeys([*escalation.warnings, *(posted.warnings if posted else ()), *arrival.warnings])
    )
    if warnings != escalation.warnings:
        escalation.warnings = warnings[-_MOST_WARNINGS:]
        work.touch(escalation)
    record_arrival(work, arrival, with_open(work, escalation), actor=actor)
    reopen_if_surprised(work, arrival, is_result=isinstance(posted, Result))


def record_arrival(
    work: Work, arrival: Arrival, escalations: Sequence[Escalation], *, actor: Actor | None
) -> None:
    if not arrival.stores_anything or not escalations:
        return
    summary, text = _describe(arrival)
    for escalation in escalations:
        work.record(escalation, EventKind.EVIDENCE_ADDED, summary, actor=actor, text=text)
    if arrival.is_new_evidence:
        raise_revision(work, escalations)


def raise_revision(work: Work, escalations: Sequence[Escalation]) -> None:
    """Raise each escalation's revision, end its hold, and cancel a decision that has not started."""
    for escalation in escalations:
        escalation.revision += 1
        work.touch(escalation)
        take_off_hold(work, escalation, "Took it off hold: new evidence arrived.")
    if work.in_flight and work.in_flight.blocks_other_actions and not work.in_flight.started_at:
        cancel_remediation(work, work.in_flight, "new evidence arrived before it started.", actor=None)


def close_settled(work: Work, *, aware: Escalation | None, but: Escalation | None = None) -> None:
    """Close the open escalations that the evidence now settles, except `but`.

    `aware` is the escalation that the agent is reading in this response, so it gets no callback about it.
    """
    if work.in_flight and work.in_flight.blocks_other_actions:
        # Half-way through a run, the evidence can show a state that the rest of the run is about to change.
        return
    for escalation in work.open_escalations:
        if escalation.retest and escalation is not but:
            close_on_evidence(work, escalation, tell_agent=escalation is not aware)


@contextmanager
def recording_conflicts(escalation_id: UUID, posted: NewEvidence | Result, actor: Actor) -> Iterator[None]:
    """On an EvidenceConflict, record the refused request. Wrap this around the Work, which rolls back."""
    try:
        yield
    except EvidenceConflict as conflict:
        with working_on(escalation_id, actor=actor) as (work, escalation):
            if isinstance(actor, Agent):
                salvage(work, posted.steps, actor=actor)
            record_refused(work, with_open(work, escalation), posted.content(), conflict, actor=actor)
        raise


def salvage(work: Work, steps: Sequence[PostedStep], *, actor: Agent) -> None:
    """Store whatever in a refused request suggests that a write happened."""
    arrival = Arrival(work.evidence, work.now)
    salvage_writes(arrival, steps)
    arrival.save()
    record_arrival(work, arrival, work.open_escalations, actor=actor)
    reopen_if_surprised(work, arrival)


def record_refused(
    work: Work, escalations: Sequence[Escalation], content: dict[str, Any], refusal: Refusal, *, actor: Actor
) -> None:
    """Put a refused request on each escalation's timeline, unless it is already there."""
    fingerprint = digest(content)
    recorded = set(
        Event.objects.filter(escalation__in=escalations, digest=fingerprint).values_list(
            "escalation", flat=True
        )
    )
    lacking = [escalation for escalation in escalations if escalation.pk not in recorded]
    kept = "not kept, because the evidence was erased" if work.transaction.erased_at else "kept here"
    summary = f"Sent something that contradicts what is stored. It was refused, and is {kept}."
    for escalation in lacking:
        work.record(
            escalation,
            EventKind.EVIDENCE_REFUSED,
            summary,
            actor=actor,
            text=refusal.detail,
            data=None if work.transaction.erased_at else content,
            digest=fingerprint,
        )
    if lacking:
        raise_revision(work, list({each.pk: each for each in [*lacking, *work.open_escalations]}.values()))
        if isinstance(refusal, EvidenceConflict) and isinstance(actor, Agent):
            reopen_if_contradicted(work)


def with_open(work: Work, escalation: Escalation) -> list[Escalation]:
    """Return this escalation, followed by the transaction's other open ones."""
    return [escalation, *(other for other in work.open_escalations if other is not escalation)]


def _describe(arrival: Arrival) -> tuple[str, str]:
    new = arrival.created
    counts = Counter(
        {"step": len(new[Step]), "check": len(new[Check]), "checked value": len(new[Observation])}
    )
    counts.update("assumed attempt" if attempt.gained else "attempt" for attempt in new[Attempt])
    things = [f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    lines = [
        *(
            f"{quoted(str(a.step))}: an attempt, {labels.label(a.outcome, 'attempt').text.lower()}."
            for a in new[Attempt][-_MOST_LINES:]
        ),
        *(
            f"{quoted(str(c.step))}: {look(CheckMethod(c.method))}, "
            f"{labels.label(c.result, 'check').text.lower()}."
            for c in new[Check][-_MOST_LINES:]
        ),
        *(
            f"{quoted(str(seen.expectation))}: found {dumps(seen.value, ensure_ascii=False)[:80]}."
            for seen in new[Observation][-_MOST_LINES:]
        ),
    ]
    return sentence(f"added {listed(things, 5) or 'details of the transaction'}."), "\n".join(lines)
