"""Template tags and filters that show storms and batches."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import template
from django.db.models import QuerySet

from escalations.http.page_decorator import kinds, roles
from escalations.models import BatchItem, Escalation
from escalations.models.batch_choices import ItemState
from escalations.pages.storms.scope import Scope
from escalations.selectors.open_counts import large_causes_in
from escalations.storms.access import awaiting_approval, visible_batches
from escalations.storms.groups import SMALLEST_STORM
from escalations.storms.provider_export.references import BY_KEY
from escalations.storms.words import VERBS, name_of
from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client.rules import Kind
from transactions.money import format_money

register = template.Library()

_SMALLEST_FOR_BANNER = 10
_MOST_PROPOSALS = 50
_REFERENCE_NAMES = {BY_KEY: "Duplicate protection key", "Escalation key": "Case key"}


@register.filter
def amounts(by_currency: Mapping[str, Decimal | str]) -> list[str]:
    return [format_money(Decimal(value), currency) for currency, value in sorted(by_currency.items())]


@register.inclusion_tag("storms/above_the_list.html", takes_context=True)
def storm_banner(context: template.RequestContext, listing: Any) -> dict[str, Any]:
    """Show above the inbox's rows a link to the filtered group, proposed batches, or the largest storm."""
    request = context["request"]
    given = listing.filters.given
    if given.get("group", "").isalnum() and given["group"].isascii():
        return {"group_url": Scope(request, given["group"]).url}
    if listing.view == "approval":
        proposed = awaiting_approval(request.user, kinds(request)).select_related("decided_by").order_by("pk")
        return {"proposed": proposed[:_MOST_PROPOSALS]}
    if listing.view or given.keys() - {"queue"}:
        return {}
    large = large_causes_in(Scope(request).queue_ids, _SMALLEST_FOR_BANNER)
    return {"storms": [(size, Scope(request, cause).url) for cause, size in large[:1]]}


@register.inclusion_tag("storms/membership.html", takes_context=True)
def storm_membership(context: template.RequestContext, escalation: Escalation) -> dict[str, Any]:
    """Show the storm that an escalation belongs to, and the batches in which it is waiting."""
    if escalation.is_closed or not escalation.cause:
        return {}
    request = context["request"]
    sizes = dict(large_causes_in(list(roles(request)), SMALLEST_STORM))
    waiting = _batches_waiting_for(escalation.pk)
    return {
        "cause": escalation.cause,
        "size": sizes.get(escalation.cause, 0),
        "batches": waiting
        and visible_batches(request.user, roles(request)).filter(pk__in=waiting).order_by("pk"),
    }


@compiled
def _batches_waiting_for(escalation_id: UUID) -> QuerySet[BatchItem, UUID]:
    waiting = BatchItem.objects.filter(escalation=escalation_id, state=ItemState.WAITING)
    return waiting.values_list("batch", flat=True)


@register.filter
def cause_location(cause_text: str) -> str:
    return cause_text.partition(": ")[0]


@register.filter
def cause_error(cause_text: str) -> str:
    return cause_text.partition(": ")[2]


@register.filter
def reference_name(match_by: str) -> str:
    """Return the words for a kind of reference that an export's rows can be matched by."""
    return _REFERENCE_NAMES.get(match_by, match_by)


@register.filter
def verb(kind: Kind) -> str:
    return VERBS[kind]


register.filter("batch_name", name_of)
