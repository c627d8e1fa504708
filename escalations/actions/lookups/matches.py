"""Notes which steps match which of a provider's records, so that one record never settles two steps."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from django.db.models import JSONField, Max, Q, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Lower, Trim

from escalations.models import Connection, RecordMatch
from loose_ends_client.rules import AttemptOutcome
from loose_ends_client.shortened import digest
from transactions.evidence import StepEvidence
from transactions.models import Attempt

# Responses have no index, so only this many attempts before and after a step's own are searched.
_NEIGHBOURS = 10_000

Matched = tuple[StepEvidence, Collection[str]]


def note_matches(connection: Connection, matched: Iterable[Matched]) -> dict[int, set[str]]:
    """Store each step's matches, and return the ids of the records that are newly shared, by step.

    Commit this before storing the findings. Of two workers that match one record, one then sees the other.
    """
    references: dict[str, str] = {}
    pairs: dict[tuple[str, int], StepEvidence] = {}
    for step, ids in matched:
        for record, reference in _records(connection, step.row.external_id, ids).items():
            references[record], pairs[record, step.row.pk] = reference, step
    stored = RecordMatch.objects.filter(record__in=references).values_list("record", "step")
    if not (new := pairs.keys() - set(stored)):
        return {}
    wanted = {record for record, _ in new}
    owners = _answered_with(connection, [references[each] for each in wanted], [pairs[pair] for pair in new])
    rows = [RecordMatch(record=record, step_id=step) for record, step in sorted({*new, *owners})]
    RecordMatch.objects.bulk_create(rows, ignore_conflicts=True)
    steps, shared = defaultdict(set), defaultdict(set)
    for record, step_id in stored.filter(record__in=wanted):
        steps[record].add(step_id)
    for record, step_ids in steps.items():
        for step_id in step_ids if len(step_ids) > 1 else ():
            shared[step_id].add(references[record])
    return shared


def shared_with_others(connection: Connection, step: StepEvidence, ids: Collection[str]) -> set[str]:
    """Return those of these records that another step matches too."""
    records = _records(connection, step.row.external_id, ids)
    others = RecordMatch.objects.filter(record__in=records).exclude(step=step.row.pk)
    return {records[record] for record in others.values_list("record", flat=True)}


def _records(connection: Connection, step_id: str, ids: Collection[str]) -> dict[str, str]:
    """Return the ids by their digests. A record that the step only changes can be any number of steps'."""
    if not ids or (lookup := connection.lookup_for(step_id)).changes:
        return {}
    return {digest([connection.url, lookup.record.name, each]): each for each in ids}


def _answered_with(
    connection: Connection, references: list[str], steps: list[StepEvidence]
) -> Iterator[tuple[str, int]]:
    """Yield the steps to which the provider returned one of these records. They may never be looked up."""
    newest = Attempt.objects.aggregate(pk=Max("pk"))["pk"]
    blocks = {pk // _NEIGHBOURS for pk in (newest, *(step.attempts[0].pk for step in steps))}
    near = [Q(pk__range=((block - 1) * _NEIGHBOURS, (block + 2) * _NEIGHBOURS)) for block in sorted(blocks)]
    successes = Attempt.objects.filter(Q(*near, _connector=Q.OR), outcome=AttemptOutcome.SUCCEEDED)
    answered = Cast(KeyTextTransform("id", Cast("response", JSONField())), TextField())
    found = successes.annotate(reference=answered, system=Lower(Trim("step__system"))).filter(
        system=connection.name, step__external_id__in=connection.definitions, reference__in=references
    )
    for step, step_id, reference in found.values_list("step", "step__external_id", "reference"):
        yield from ((record, step) for record in _records(connection, step_id, [reference]))
