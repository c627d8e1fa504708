"""The bulk decisions that a part of a group offers, each with the number of escalations it would take."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q

from escalations.actions.batches.screening import Candidates
from escalations.http.page_decorator import Visit, kinds
from escalations.models.batch_choices import Part
from escalations.pages.storms.scope import Scope
from escalations.schemas.batches import MOST_ITEMS, PostedItem
from loose_ends_client.rules import AttemptOutcome, CheckResult, Kind
from transactions.models import Step

# A page that is polled can afford to read this much evidence for each part.
_MOST_SCREENED = 200
_MOST_BYTES = 2 * 2**20


@dataclass(frozen=True)
class Offer:
    """Unless `is_exact`, `count` is an upper limit, and the preview has the exact number."""

    kind: Kind
    count: int
    is_exact: bool
    url: str


def offers(scope: Scope, part: Part, wanted: Sequence[Kind]) -> list[Offer]:
    """Count a small part with the rules that its preview uses, and a large one from its columns."""
    ready = scope.ready(part)
    found = list(ready.values_list("pk", "revision", "transaction__size")[: _MOST_SCREENED + 1])
    if not found:
        return []
    is_exact = len(found) <= _MOST_SCREENED and sum(size for _, _, size in found) <= _MOST_BYTES
    if is_exact:
        items = [PostedItem.model_construct(id=str(pk), revision=revision) for pk, revision, _ in found]
        candidates = Candidates(items, scope.request.user)
        counts = [len(candidates.screen(kind).taken) for kind in wanted]
    else:
        counts = [ready.filter(may_take(scope.request, kind))[:MOST_ITEMS].count() for kind in wanted]
    return [
        Offer(kind, count, is_exact, scope.link("decide_batch", kind, part=part))
        for kind, count in zip(wanted, counts, strict=True)
    ]


def may_take(request: Visit, kind: Kind) -> Q:
    """Return a condition that holds for every escalation that the user can decide so, and for few others."""
    granted = [queue for queue, allowed in kinds(request).items() if kind in allowed]
    is_free = Q(assignee=None) | Q(assignee__isnull=False, assignee=request.user)
    condition = Q(is_free, queue__in=granted or [0], offered__contains=[kind])
    if kind != Kind.COMPENSATE:
        return condition
    has_happened = Q(attempts__outcome=AttemptOutcome.SUCCEEDED) | Q(
        checks__result__in=(CheckResult.PRESENT, CheckResult.DIFFERS)
    )
    undoable = (~Q(compensation="") & has_happened) | ~Q(undoes="")
    return condition & Q(Exists(Step.objects.filter(undoable, transaction=OuterRef("transaction"))))
