"""The report page for a period, and the page that defines its numbers."""

from datetime import date
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from escalations.domain.periods import DAY, Period, read_day
from escalations.domain.summary import OUTCOMES
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ANY_MANAGER, VIEWER
from escalations.models.escalation import UNPROVEN_OUTCOMES
from escalations.pages.reports.charts import backlog_chart, flow_chart
from escalations.pages.reports.query import heading_context, report_url, rows_wanted, scope_of, url_with
from escalations.reports.definitions import DEFINITIONS
from escalations.reports.flow import flow
from escalations.reports.measures import BY_PERIOD, DIMENSIONS, Measures, breakdown
from escalations.reports.results import results
from escalations.reports.scope import MANAGED, Scope
from escalations.reports.snapshot import read_in_parallel
from escalations.reports.stakes import at_stake
from escalations.selectors.filters import ENDINGS
from loose_ends.core.refusals import Invalid
from loose_ends_client.rules import Outcome

_USUAL_DAYS = 30
_OFFERED_DAYS = (7, _USUAL_DAYS, 90)
_EPOCH = date(1970, 1, 1)
# Outcomes are coloured by the strength of their evidence.
_TONES = {
    **dict.fromkeys([Outcome.VERIFIED, Outcome.COMPENSATED], "good"),
    **dict.fromkeys([Outcome.REPORTED, Outcome.COMPENSATION_REPORTED], "info"),
    **dict.fromkeys(map(Outcome, UNPROVEN_OUTCOMES), "doubt"),
}


@page("GET", ANY_MANAGER)
def report(request: Visit) -> HttpResponse:
    scope, today, asked = scope_of(request, DIMENSIONS), timezone.localdate(), request.GET.get("by", "")
    by = asked if asked in (*DIMENSIONS, BY_PERIOD) else "queue"
    offered = [Period(today - (days - 1) * DAY, today) for days in _OFFERED_DAYS]
    month_end = today.replace(day=1) - DAY
    context = heading_context(request, scope) | {
        "by": by,
        "offered": [(each, url_with(request, each.filters)) for each in offered],
        "last_month_url": url_with(request, Period(month_end.replace(day=1), month_end).filters),
        "groupings": [(name, url_with(request, {"by": name})) for name in (*DIMENSIONS, BY_PERIOD)],
    }
    try:
        period = _period(request, today)
    except Invalid as refusal:
        context |= {"problem": refusal, "dates": request.GET}
        return render(request, "reports/report.html", context, status=HTTPStatus.UNPROCESSABLE_ENTITY)
    context |= _numbers(request, scope, period, by)
    context["export_query"] = urlencode({"view": MANAGED, **scope.where, **period.filters})
    context["reconciliation_url"] = report_url("reconciliation", {**scope.where, **period.filters})
    return render(request, "reports/report.html", context | {"period": period, "dates": period.filters})


@page("GET", VIEWER)
def definitions(request: Visit) -> HttpResponse:
    context = {"definitions": DEFINITIONS, "outcomes": list(OUTCOMES.items())}
    return render(request, "reports/definitions.html", context)


def _period(request: Visit, today: date) -> Period:
    """Return the requested period, ending today at the latest so that no backlog looks like a forecast."""
    first, last = (_day(request, name) for name in ("from", "to"))
    last = min(last or today, today)
    first = first or max(last - (_USUAL_DAYS - 1) * DAY, _EPOCH)
    if first > last:
        raise Invalid("from", f"This is after {'today' if last == today else 'the last day'}.")
    return Period(first, last)


def _day(request: Visit, name: str) -> date | None:
    text = request.GET.get(name, "").strip()
    try:
        return read_day(text) if text else None
    except ValueError as error:
        raise Invalid(name, str(error)) from None


def _numbers(request: Visit, scope: Scope, period: Period, by: str) -> dict[str, Any]:
    arrived = scope.within(period.filters)
    (totals, groups), (ended, flows, stakes) = read_in_parallel(
        lambda: breakdown(scope, period, by, rows_wanted(request)),
        lambda: (results(arrived), flow(scope, period), at_stake(arrived)),
    )
    endings = [state for state in ENDINGS if any(state in each for each in ended.remediations.values())]
    return {
        "totals": totals,
        "stakes": stakes.in_all,
        "flows": flows,
        "has_flow": any(each.arrived.count or each.closed.count or each.backlog.count for each in flows),
        "flow_chart": flow_chart(flows),
        "backlog_chart": backlog_chart(flows),
        "groups": [(each, _drill_down_url(request, each, by)) for each in groups],
        "groups_cut": sum(each.figures["arrived"].count for each in groups) < totals.figures["arrived"].count,
        "longest_to_claim": max((each.to_claim.slow for each in groups if each.to_claim), default=0),
        "longest_to_close": max((each.to_close.slow for each in groups if each.to_close), default=0),
        "outcomes": [(name, _TONES.get(Outcome(name), "plain"), n) for name, n in ended.outcomes.items()],
        "most_of_an_outcome": max((figure.count for figure in ended.outcomes.values()), default=0),
        "patterns": list(ended.patterns.items()),
        "most_of_a_pattern": max((figure.count for figure in ended.patterns.values()), default=0),
        "endings": endings,
        "remediations": [
            (kind, [(state, figures.get(state)) for state in endings])
            for kind, figures in ended.remediations.items()
        ],
        "most_of_an_ending": max(
            (n.count for each in ended.remediations.values() for n in each.values()), default=0
        ),
    }


def _drill_down_url(request: Visit, group: Measures, by: str) -> str:
    """Return the URL of the same report narrowed to one row of its table."""
    where = group.figures["arrived"].where
    return url_with(request, {**where, "by": "system" if by == "workflow" else "workflow"})
