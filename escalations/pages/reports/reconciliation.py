"""The page of reconciliation failures, which shows what was intended and observed in each system."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from escalations.domain.labels import READINGS, Label
from escalations.domain.report_columns import expectation_status
from escalations.domain.situation import Situation, load_situations
from escalations.http.page_decorator import Visit, page
from escalations.http.paging import page as page_of
from escalations.http.permissions import ANY_MANAGER
from escalations.pages.detail.steps import ShownStep
from escalations.pages.reports.query import heading_context, scope_of, url_with
from escalations.reports.measures import DIMENSIONS
from escalations.reports.results import NOT_QUESTIONED
from escalations.reports.snapshot import read_snapshot
from escalations.selectors.access import RELATED
from loose_ends_client.rules import Reading

_PAGE_SIZE = 20
_MOST_OF_EACH = 12
_SHOWN = {"": "Open and closed", "no": "Open", "yes": "Closed"}


@dataclass
class System:
    steps: list[ShownStep] = field(default_factory=list)
    readings: list[tuple[Reading, Label]] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    situation: Situation
    systems: list[tuple[str, System]]
    left_out: int


@page("GET", ANY_MANAGER)
def reconciliation(request: Visit) -> HttpResponse:
    scope = scope_of(request, [*DIMENSIONS, "from", "to", "pattern", "closed"])
    failures, zone = scope.within({"unreconciled": "yes"} | NOT_QUESTIONED), timezone.get_current_timezone()
    with read_snapshot():
        found = failures.figure(failures.rows.count())
        comparisons, after = page_of(
            failures.rows.select_related(*RELATED).defer("resume", "terms", "state_snapshot"),
            request.GET.get("after", ""),
            _PAGE_SIZE,
            lambda rows: [_compare(situation) for situation in load_situations(rows, zone)],
            F("transaction__size"),
        )
    closed = scope.where.get("closed", "")
    context = {
        "found": found,
        "comparisons": comparisons,
        "next_url": after and url_with(request, {"after": after}),
        "closed": closed,
        "shown": [
            (label, url_with(request, {"closed": each}), each == closed) for each, label in _SHOWN.items()
        ],
    }
    return render(request, "reports/reconciliation.html", context | heading_context(request, scope))


def _compare(situation: Situation) -> Comparison:
    """Group steps and expectations by system. If there are too many, unfinished and unmet ones come first."""
    evidence, assessments = situation.evidence, situation.assessments
    kept = set(sorted(assessments, key=lambda step_id: assessments[step_id].state.done)[:_MOST_OF_EACH])
    readings = sorted(situation.readings, key=lambda reading: reading.met)[:_MOST_OF_EACH]
    systems: dict[str, System] = defaultdict(System)
    for step_id, step in evidence.steps.items():
        if step_id in kept:
            systems[step.row.system].steps.append(ShownStep(situation, step))
    for reading in readings:
        row = evidence.expectations[reading.expectation.id].row
        about = evidence.steps.get(row.step)
        system = row.system or (about.row.system if about else "")
        systems[system].readings.append((reading, READINGS[expectation_status(reading)]))
    left_out = len(assessments) - len(kept) + len(situation.readings) - len(readings)
    return Comparison(situation, list(systems.items()), left_out)
