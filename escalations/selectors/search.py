"""Finding an escalation by its words and references.

Stored text and queries are both split into words here. PostgreSQL's text parser reads `order-1042` as `order`
and `-1042`, so a search for the order number would miss it.

After changing what is indexed, add a migration that creates a `SearchReindex` row.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from uuid import UUID

from django.db.models import Q, Subquery

from escalations.domain.causes import message_of
from escalations.models import Escalation, Event, PausedAction, SearchReindex
from escalations.models.choices import EventKind
from loose_ends_client.rules import AttemptOutcome
from transactions.evidence import Evidence, StepEvidence

_FEW = 500
_MOST_TERMS = 1000
_LONGEST_TERM = 100
_READ_OF_EACH_TEXT = 2000
_NEWEST_RECORDS = 20
_HEAD_OF_TITLE = 200
_MOST_OF_A_RESPONSE = 100
# A NUL or a lone surrogate is stored as this escape, which must not become part of the next word.
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}")
_WORD = re.compile(r"[^\W_]+")
_SEPARATOR = re.compile(r"([\W_]+)")
_ADDRESS = re.compile(r"[^\W_][\w.+'-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]+")
_BETWEEN_NUMBERS = frozenset("-/:,_")


def terms_of(
    escalation: Escalation, evidence: Evidence, paused: Sequence[PausedAction], results: Sequence[str]
) -> list[str]:
    """Return the search terms. `results` is what the agent wrote about its failed remediations."""
    if escalation.erased_at:
        return terms_of_keys(escalation)
    return _terms(_texts(escalation, evidence, paused, results))


def terms_of_keys(escalation: Escalation) -> list[str]:
    """Return the search terms of the escalation's key and ids, which are all that an erased one keeps."""
    return _terms([escalation.key, escalation.transaction.external_id, str(escalation.pk)])


def failed_results(escalations: Iterable[Escalation], unsaved: Iterable[Event] = ()) -> dict[UUID, list[str]]:
    """Return what agents wrote when a remediation failed. If none has failed, this makes no query."""
    ids = [each.pk for each in escalations if any(e.endswith((":failed", ":unknown")) for e in each.endings)]
    kinds, found = (EventKind.RESULT, EventKind.LATE_RESULT), defaultdict(list)
    if ids:
        stored = Event.objects.filter(escalation__in=ids, kind__in=kinds).only("escalation", "kind", "text")
        for event in chain(stored.order_by("pk"), unsaved):
            if event.kind in kinds and event.escalation_id in ids:
                found[event.escalation_id].append(event.text)
    return found


def containing(query: str) -> Q:
    """Return a condition for escalations with every word of the query. A query with no words matches none."""
    plain = _plain(query)
    words, ordered = _distinct(_WORD.findall(plain)), _distinct(_ordered_terms(plain, _BETWEEN_NUMBERS))
    if not words:
        return Q(pk__in=[])
    if not ordered:
        return Q(terms__contains=words)
    # An escalation that an upgrade has not reindexed yet has only its words.
    not_reindexed = Q(pk__lt=Subquery(SearchReindex.objects.order_by("-before").values("before")[:1]))
    return Q(terms__contains=words) & (Q(terms__contains=ordered) | not_reindexed)


def by_ids_if_few(condition: Q) -> Q:
    """Run the condition and, if few escalations match, return an equivalent condition on their ids.

    PostgreSQL assumes that a word missing from its statistics is in thousands of rows. Asked for the newest
    fifty, it may then scan the whole table, newest first, for an order number that is in one row.
    """
    ids = list(Escalation.objects.filter(condition).values_list("pk", flat=True)[: _FEW + 1])
    return Q(pk__in=ids) if len(ids) <= _FEW else condition


def _terms(texts: Iterable[str]) -> list[str]:
    # A stored "555 0100" is found by "555-0100" too.
    separators = _BETWEEN_NUMBERS | {" "}
    plain = map(_plain, filter(None, texts))
    terms = chain.from_iterable((*_WORD.findall(each), *_ordered_terms(each, separators)) for each in plain)
    return _distinct(islice(terms, 20 * _MOST_TERMS))


def _distinct(terms: Iterable[str]) -> list[str]:
    return list(islice(dict.fromkeys(term[:_LONGEST_TERM] for term in terms), _MOST_TERMS))


def _plain(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text[:_READ_OF_EACH_TEXT]).casefold()
    return _ESCAPE.sub(" ", plain) if "\\" in plain else plain


def _ordered_terms(plain: str, between_numbers: frozenset[str]) -> Iterator[str]:
    """Yield the terms that keep words in order: email addresses, and pairs such as `lee.kim` and `12-34`."""
    if "@" in plain:
        yield from _ADDRESS.findall(plain)
    parts = _SEPARATOR.split(plain)
    for (left, right), separator in zip(pairwise(parts[::2]), parts[1::2], strict=True):
        are_numbers = separator in between_numbers and left.isdigit() and right.isdigit()
        if are_numbers or (separator == "." and left and right):
            yield f"{left} {right}"


def _texts(
    escalation: Escalation, evidence: Evidence, paused: Sequence[PausedAction], results: Sequence[str]
) -> Iterator[str]:
    """Yield the texts to index, the most useful first, because the number of terms is limited."""
    transaction, failed = evidence.transaction, evidence.steps[escalation.failed_step]
    steps = [failed, *(step for step in evidence.steps.values() if step is not failed)]
    yield from (escalation.key, transaction.external_id, str(escalation.pk))
    yield from (escalation.title[:_HEAD_OF_TITLE], *transaction.references.values())
    yield from sorted(action.destination for action in paused)
    yield from (escalation.cause_text, *islice(_answers(failed), 3), escalation.title)
    for step in steps:
        yield from (step.key, *(check.reference for check in step.checks[-_NEWEST_RECORDS:]))
    yield from (transaction.workflow, *(step.row.system for step in steps), *results[-_NEWEST_RECORDS:])
    for step in steps:
        yield from _answers(step)
    yield from (escalation.summary, transaction.intent)
    for step in steps:
        yield from (check.detail for check in step.checks[-_NEWEST_RECORDS:])


def _answers(step: StepEvidence) -> Iterator[str]:
    """Yield what came back from each attempt, newest first. Of a success, only the top-level values."""
    for attempt in reversed(step.attempts[-_NEWEST_RECORDS:]):
        response = attempt.response
        yield from (attempt.error, message_of(response))
        if attempt.outcome != AttemptOutcome.SUCCEEDED:
            yield str(attempt.status_code or "")
        elif isinstance(response, dict):
            response = [value for value in response.values() if not isinstance(value, dict | list)]
        yield " ; ".join(islice(_keys_and_values(response), _MOST_OF_A_RESPONSE))


def _keys_and_values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in chain.from_iterable(value.items()) if isinstance(value, dict) else value:
            yield from _keys_and_values(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)[:_READ_OF_EACH_TEXT]
