"""What a case holds, who was turned away, and what it waits for, as far as the viewer may see."""

from dataclasses import dataclass
from typing import Any

from escalations.http.page_decorator import Visit, roles
from escalations.models import TouchedName, TurnedAway
from escalations.selectors.held_names import NameWithCase, all_wait_for, holders_of, with_cases
from transactions.models import Transaction

_MOST_NAMES = 20
_MOST_TURNED_AWAY = 10


@dataclass(frozen=True)
class Awaited:
    """A name that the case's step was turned away from. `holder` is None if it is free, or hidden."""

    name: TouchedName
    is_held: bool
    holder: NameWithCase | None


def names_context(request: Visit, transaction: Transaction) -> dict[str, Any]:
    if not transaction.has_names:
        return {}
    visible = list(roles(request))
    names = list(transaction.touched_names.select_related("released_by").order_by("pk"))
    held = [name for name in names if name.held_for or name.released_at]

    refusals = TurnedAway.objects.filter(held__transaction=transaction)
    askers = with_cases(TouchedName.objects.filter(pk__in=refusals.values("asked")))
    readable = refusals.filter(asked__in=askers.filter(case_queue__in=visible).values("pk"))
    newest = list(readable.select_related("held").order_by("-last_at", "-pk")[: _MOST_TURNED_AWAY + 1])
    by_id = {each.pk: each for each in askers.filter(pk__in=[row.asked_id for row in newest])}
    return {
        "held_names": held[:_MOST_NAMES],
        "more_held": len(held[_MOST_NAMES:]),
        "turned_away": [(row, by_id[row.asked_id]) for row in newest[:_MOST_TURNED_AWAY]],
        "more_turned_away": len(newest) > _MOST_TURNED_AWAY,
        "hidden_turned_away": askers.exclude(case_queue__in=visible).exists(),
        **_waiting(transaction, [name for name in names if name.waiting_step][:_MOST_NAMES], visible),
    }


def _waiting(transaction: Transaction, names: list[TouchedName], visible: list[int]) -> dict[str, Any]:
    if not names:
        return {}
    holders = list(with_cases(holders_of(names)))
    held = {each.key for each in holders}
    shown = {each.key: each for each in reversed(holders) if each.case_queue in visible}
    return {
        "awaited": [Awaited(name, name.key in held, shown.get(name.key)) for name in names],
        "goes_first": bool(holders) and all_wait_for(transaction.pk, holders),
    }
