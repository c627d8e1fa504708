"""The page that shows how complete each agent's handoffs to the user's queues are."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from escalations.domain import checklist
from escalations.domain.checklist import ADVICE, Item
from escalations.domain.labels import label
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.models.choices import Stopped
from escalations.pages.inbox.listing import visible
from escalations.pages.recurring.views import older_page
from loose_ends_client.exact_json import storable
from transactions.agents import agents_called


@page("GET", VIEWER)
def handoffs_page(request: Visit) -> HttpResponse:
    if agent := storable(request.GET.get("agent", "")):
        return render(request, "handoffs/list.html", _list_context(request, agent))
    agents = [
        (summary, [(tally, tally.had + tally.lacked, *ADVICE[tally.item]) for tally in summary.items])
        for summary in checklist.summarise(visible(request))
    ]
    return render(request, "handoffs/summary.html", {"agents": agents, "days": checklist.DAYS})


def _list_context(request: Visit, agent: str) -> dict[str, Any]:
    """Return the context that lists the escalations counted by one number in the summary."""
    rows = checklist.recent_handoffs(visible(request)).filter(agent__in=agents_called(agent))
    lacks, stopped, which, advice = request.GET.get("lacks", ""), request.GET.get("stopped", ""), "", ""
    if lacks in list(Item):
        name, advice = ADVICE[Item(lacks)]
        rows, which = rows.filter(checklist.having(Item(lacks), False)), f"without {name.lower()}"
    elif stopped in list(Stopped):
        rows, which = (
            rows.filter(stopped=stopped),
            f"where it stopped {label(stopped, 'stopped').text.lower()}",
        )
    return {"agent": agent, "which": which, "advice": advice, "days": checklist.DAYS} | older_page(
        request, rows
    )
