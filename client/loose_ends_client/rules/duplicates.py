"""Detect effects that happened twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from loose_ends_client.rules.ordering import Writes, disproves, ended_by, follows
from loose_ends_client.rules.phrases import listed, named, quoted
from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Check, Step
from loose_ends_client.rules.verdicts import Assessment, Assessments
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckMethod, CheckResult
from loose_ends_client.shortened import digest


def duplicates(assessments: Assessments, *, standing: bool = False) -> Iterator[str]:
    """Describe each duplicate. With `standing`, skip those that a person has since confirmed as fixed."""
    undos = undos_of(assessments)
    for each in assessments.values():
        step = each.step
        if any(check.duplicate for check in step.checks):
            if not (standing and is_cleared_by_a_person(step)):
                yield f"A check found that {named(step)} happened more than once."
            yield from _undone_twice(step, undos[step.id])
            continue
        # A search can match another order's record, so it proves no duplicate, but it does block closing.
        found = _present_checks(step) if standing else _found(step, CheckResult.PRESENT)
        if len(step.attempts) < 2 and len(found) < 2 and not undos[step.id]:
            continue
        undone = undone_at(step, undos[step.id])
        # Rewriting an undone step leaves one effect, so count before and after the undo separately.
        for is_after in (False, True) if undone else (False,):
            writes = [a for a in step.writes if bool(undone and a.at > undone) == is_after]
            sightings = [check for check in found if bool(undone and check.at > undone) == is_after]
            sure = [check for check in sightings if check.is_authoritative]
            if fact := _two_records(step, sightings) or _two_writes(step, writes, sure):
                if not (standing and is_cleared_by_a_person(step)):
                    yield fact
                break
        yield from _undone_twice(step, undos[step.id])


def undos_of(assessments: Assessments) -> dict[str, list[Assessment]]:
    undos: dict[str, list[Assessment]] = defaultdict(list)
    for each in assessments.values():
        if each.step.undoes:
            undos[each.step.undoes].append(each)
    return undos


def undone_at(step: Step, undos: Sequence[Assessment]) -> datetime | None:
    """Return when the step was last undone, whether by an undo step or by someone else."""
    times = [attempt.at for undo in undos if undo.state.done for attempt in undo.step.writes]
    return max([*times, *(check.at for check in _found(step, CheckResult.UNDONE))], default=None)


def not_refuted(step: Step, writes: Sequence[Attempt]) -> list[Attempt]:
    """Return the writes, except those that a later check proved to have had no effect."""
    # Once a record has been found, an agent's check that finds nothing may simply be missing it.
    seen_at = min((check.at for check in _found(step, CheckResult.PRESENT)), default=None)
    absences = sorted(
        (c for c in _found(step, CheckResult.ABSENT) if c.is_by_a_person or not seen_at or c.at < seen_at),
        key=lambda check: (check.at, check.arrival),
    )
    newest = [*absences[-1:], *[check for check in absences if check.is_by_a_person][-1:]]
    return [a for a in writes if not any(disproves(check, a, step.settle_seconds) for check in newest)]


def is_cleared_by_a_person(step: Step) -> bool:
    """Return whether a person checked the step after every write and record, and found nothing wrong."""
    manual = [c for c in step.checks if c.is_by_a_person and c.result != CheckResult.INCONCLUSIVE]
    newest = max(manual, key=lambda check: (check.at, check.arrival), default=None)
    earlier: list[Attempt | Check] = [*step.writes, *(check for check in step.checks if check.duplicate)]
    if newest is None or newest.result == CheckResult.DIFFERS or not all(follows(newest, e) for e in earlier):
        return False
    sightings = [check for check in _present_checks(step) if check.reference]
    known = {_reference(check) for check in sightings if follows(newest, check)}
    found = {_reference(check) for check in sightings}
    return found == known or len(found) == 1


def possible_duplicates(step: Step) -> Writes:
    """Return the writes with no known outcome that would be duplicates if they took effect."""
    reported = [attempt for attempt in step.writes if not attempt.gained]
    writes = [
        a for a in not_refuted(step, step.writes) if not (a.gained and _was_reported_later(a, reported))
    ]
    # A run starts only when it is safe, so an unreported run cannot have duplicated earlier writes.
    while len(writes) > 1 and (last := max(writes, key=ended_by)).gained and last.start:
        if last.outcome != AttemptOutcome.UNKNOWN:
            break
        writes.remove(last)
    if len(writes) < 2 or _share_a_live_key(step, writes):
        return Writes([])
    return Writes(attempt for attempt in writes if attempt.outcome != AttemptOutcome.SUCCEEDED)


def _was_reported_later(gained: Attempt, reported: Sequence[Attempt]) -> bool:
    """Return whether the agent has since reported the attempt that was inferred."""
    # A result names its permit, so it describes that attempt however late it is dated.
    if gained.start and gained.start.is_permit and any(each.start == gained.start for each in reported):
        return True
    until = ended_by(gained) + (CLOCK_TOLERANCE if gained.start else timedelta())
    return any(attempt.arrival > gained.arrival and attempt.at <= until for attempt in reported)


def _share_a_live_key(step: Step, writes: Sequence[Attempt]) -> bool:
    keys = {attempt.idempotency_key for attempt in writes}
    if len(keys) > 1 or None in keys:
        return False
    key, times = step.idempotency, [attempt.at for attempt in writes]
    return not (key and key.key in keys and key.expires_at and key.expires_at < max(times))


def _reference(check: Check) -> str:
    return (check.reference or "").strip().casefold()


def _found(step: Step, result: CheckResult) -> list[Check]:
    return [check for check in step.checks if check.is_authoritative and check.result == result]


def _present_checks(step: Step) -> list[Check]:
    return [c for c in step.checks if c.result == CheckResult.PRESENT and c.method != CheckMethod.SELF_REPORT]


def _two_records(step: Step, sightings: Sequence[Check]) -> str | None:
    # Two ways of checking can name one effect differently, such as a payment's intent and its charge.
    references: dict[tuple[CheckMethod, str], dict[str, str]] = defaultdict(dict)
    for check in _since_last_absence(step, sightings):
        if reference := _reference(check):
            references[check.method, check.connection].setdefault(
                reference, quoted((check.reference or "").strip())
            )
    most = max(references.values(), key=len, default={})
    if len(most) > 1:
        return f"Checks of {named(step)} found {len(most)} different records: {listed(list(most.values()))}."
    return None


def _since_last_absence(step: Step, sightings: Sequence[Check]) -> list[Check]:
    gone_at = max((c.at for c in _found(step, CheckResult.ABSENT) if c.is_by_a_person), default=None)
    return [check for check in sightings if gone_at is None or check.at > gone_at]


def _two_writes(step: Step, writes: Sequence[Attempt], sightings: Sequence[Check]) -> str | None:
    reported_runs = {a.start for a in writes if not a.gained}
    # An inferred success counts only until that run's reported attempts arrive.
    successes = [
        attempt
        for attempt in not_refuted(step, writes)
        if attempt.outcome == AttemptOutcome.SUCCEEDED
        and not (attempt.gained and attempt.start in reported_runs)
    ]
    if len({attempt.idempotency_key or index for index, attempt in enumerate(successes)}) > 1:
        return f"{named(step)} succeeded {len(successes)} times without duplicate protection."
    if len(records := sorted({quoted(a.reference) for a in successes if a.reference})) > 1:
        return f"{named(step)} was answered with {len(records)} different records: {listed(records)}."
    if not successes:
        return None
    last = max(successes, key=lambda attempt: attempt.at)
    key, first_at = step.idempotency, min(attempt.at for attempt in successes)
    if key and key.key == last.idempotency_key and key.expires_at and first_at < key.expires_at < last.at:
        return f"{named(step)} succeeded again after its duplicate protection had run out."

    seen_at = min((check.at for check in _since_last_absence(step, sightings)), default=None)
    # An attempt is dated by its end, so a check before that time may have found this same attempt.
    earlier = [a for a in writes if seen_at and a.at <= seen_at < last.at and not a.gained]
    if earlier and not any(a.idempotency_key and a.idempotency_key == last.idempotency_key for a in earlier):
        return f"{named(step)} was found, and then succeeded again without duplicate protection."
    return None


def _undone_twice(step: Step, undos: Sequence[Assessment]) -> Iterator[str]:
    # Undos with different input are parts of one undo, such as two partial refunds.
    keys: dict[str, set[str | int]] = defaultdict(set)
    for index, undo in enumerate(undos):
        if undo.state.done:
            keys[digest(undo.step.input)].add(undo.step.idempotency.key if undo.step.idempotency else index)
    if (times := max(map(len, keys.values()), default=0)) > 1:
        yield f"{named(step)} was undone {times} times, by steps with the same details."
