"""Finding an escalation by its words and references.

Stored text and queries are both split into words here. PostgreSQL's text parser reads `order-1042` as `order`
and `-1042`, so a search for the order number would miss it.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from django.db.models import Q

from escalations.models import Escalation
from transactions.evidence import Evidence

_FEW = 500
_MOST_TERMS = 500
_LONGEST_TERM = 100
_READ_OF_EACH_TEXT = 2000
_NEWEST_RECORDS = 20
_HEAD_OF_TITLE = 200
# A NUL or a lone surrogate is stored as this escape, which must not become part of the next word.
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}")
_WORD = re.compile(r"[^\W_]+")


def terms_of(escalation: Escalation, evidence: Evidence) -> list[str]:
    return terms_of_keys(escalation) if escalation.erased_at else _terms(_texts(escalation, evidence))


def terms_of_keys(escalation: Escalation) -> list[str]:
    """Return the search terms of the escalation's key and ids, which are all that an erased one keeps."""
    return _terms([escalation.key, escalation.transaction.external_id, str(escalation.pk)])


def containing(query: str) -> Q:
    """Return a condition for escalations with every word of the query. A query with no words matches none."""
    terms = _terms([query])
    return Q(terms__contains=terms) if terms else Q(pk__in=[])


def by_ids_if_few(condition: Q) -> Q:
    """Run the condition and, if few escalations match, return an equivalent condition on their ids.

    PostgreSQL assumes that a word missing from its statistics is in thousands of rows. Asked for the newest
    fifty, it may then scan the whole table, newest first, for an order number that is in one row.
    """
    ids = list(Escalation.objects.filter(condition).values_list("pk", flat=True)[: _FEW + 1])
    return Q(pk__in=ids) if len(ids) <= _FEW else condition


def _terms(texts: Iterable[str]) -> list[str]:
    words = chain.from_iterable(map(_words, filter(None, texts)))
    terms = dict.fromkeys(word[:_LONGEST_TERM] for word in islice(words, 20 * _MOST_TERMS))
    return list(islice(terms, _MOST_TERMS))


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text[:_READ_OF_EACH_TEXT]).casefold()
    return _WORD.findall(_ESCAPE.sub(" ", plain) if "\\" in plain else plain)


def _texts(escalation: Escalation, evidence: Evidence) -> Iterator[str]:
    """Yield the texts to index. Ids and references come first, because the number of terms is limited."""
    transaction, steps = evidence.transaction, evidence.steps.values()
    yield from (escalation.key, transaction.external_id, str(escalation.pk))
    yield from (escalation.title[:_HEAD_OF_TITLE], *transaction.references.values(), escalation.title)
    for step in steps:
        yield from (step.key, *(check.reference for check in step.checks[-_NEWEST_RECORDS:]))
    yield transaction.workflow
    for step in steps:
        yield from (step.row.system, *(attempt.error for attempt in step.attempts[-_NEWEST_RECORDS:]))
    yield from (escalation.summary, transaction.intent)
