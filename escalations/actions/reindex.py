"""Recomputing stored escalations' search terms and standing after an upgrade, a few in each sweep."""

import logging
from itertools import accumulate, takewhile

from django.db.transaction import atomic
from django.utils import timezone

from escalations.domain.situation import Situation, load_paused
from escalations.domain.standing import standing_of
from escalations.models import Escalation, SearchReindex
from escalations.selectors.search import failed_results, terms_of
from loose_ends.core.db.outages import is_outage
from transactions.evidence import load_all_evidence
from transactions.models import Transaction

logger = logging.getLogger(__name__)

_AT_A_TIME = 300
_MOST_BYTES = 8 * 2**20


def reindex_some() -> None:
    """Reindex the newest escalations that still need it. Only their copies for lists change."""
    if not SearchReindex.objects.exists():
        return
    with atomic():
        progress = SearchReindex.objects.select_for_update(skip_locked=True).first()
        if progress is None:
            return
        older = Escalation.objects.filter(pk__lt=progress.before).order_by("-pk")
        due = list(older.values_list("pk", "transaction", "transaction__size")[:_AT_A_TIME])
        if not due:
            progress.delete()
            return
        bytes_before = accumulate((size for _, _, size in due), initial=0)
        fitting = {row[0]: row[1] for row, used in zip(due, bytes_before, strict=False) if used < _MOST_BYTES}
        # The lock keeps an erasure from being overwritten. A transaction in use waits for the next sweep.
        free = Transaction.objects.select_for_update(no_key=True, skip_locked=True)
        locked = free.in_bulk(fitting.values())
        if ids := list(takewhile(lambda pk: fitting[pk] in locked, fitting)):
            rows = Escalation.objects.filter(pk__in=ids).select_related("queue")
            escalations = list(rows.defer("state_snapshot", "resume"))
            for each in escalations:
                each.transaction = locked[each.transaction_id]
            _reindex_or_skip(escalations)
            progress.before = ids[-1]
            progress.save()


def _reindex_or_skip(escalations: list[Escalation]) -> None:
    """Leave an escalation that fails with its old search terms, so that older ones are still reached."""
    try:
        with atomic():
            _reindex(escalations)
    except Exception as error:
        if is_outage(error):
            raise
        if len(escalations) == 1:
            logger.exception("The sweep could not handle the search terms of %s", escalations[0].pk)
            return
        for each in escalations:
            _reindex_or_skip([each])


def _reindex(escalations: list[Escalation]) -> None:
    evidence = load_all_evidence(each.transaction for each in escalations)
    paused, results = load_paused(escalations), failed_results(escalations)
    for each in escalations:
        each.terms = terms_of(each, evidence[each.transaction_id], paused[each.pk], results[each.pk])
        if not each.step_standing:
            situation = Situation(each, evidence[each.transaction_id], paused[each.pk], timezone.now())
            each.step_standing = standing_of(situation)
    Escalation.objects.bulk_update(escalations, ["terms", "step_standing"])
