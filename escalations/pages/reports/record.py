"""The printable record of an escalation: what each person saw, what they decided and what followed."""

from dataclasses import dataclass, field
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from escalations.domain.labels import READINGS
from escalations.domain.patterns import labels_of
from escalations.domain.report_columns import expectation_status
from escalations.domain.summary import explain_outcome
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import VIEWER
from escalations.models import Escalation, Event
from escalations.models.choices import EventKind
from escalations.pages.detail.steps import ShownStep
from escalations.pages.detail.views import situation_of
from escalations.pages.reports.exhibits import Exhibit, StateAtDecision, exhibits_of, states_at
from escalations.pages.reports.sign_off import follow_up_of
from escalations.reports.snapshot import read_snapshot
from transactions.evidence import Evidence


@dataclass(frozen=True)
class Decision:
    event: Event
    states: list[StateAtDecision]
    followed: list[Event] = field(default_factory=list)

    @property
    def was_in_bulk(self) -> bool:
        return hasattr(self.event.remediation, "batch_item")


@page("GET", VIEWER)
def printed_record(request: Visit, escalation_id: UUID) -> HttpResponse:
    with read_snapshot():
        situation = situation_of(request, escalation_id)
        related = Escalation.objects.filter(transaction=situation.transaction, queue__in=list(roles(request)))
        keys = dict(related.order_by("pk").values_list("pk", "key"))
        found = Event.objects.filter(escalation__in=keys).select_related(
            "reviewer", "agent", "remediation__batch_item"
        )
        events = list(found.order_by("pk"))
        follow_up = follow_up_of(request, situation.escalation)
    escalation, evidence = situation.escalation, situation.evidence
    exhibits = exhibits_of(evidence)
    own_events = [each for each in events if each.escalation_id == escalation.pk]
    context = {
        "situation": situation,
        "escalation": escalation,
        "transaction": situation.transaction,
        "outcome": explain_outcome(situation) if escalation.is_closed else "",
        "follow_up": follow_up,
        "erasures": [each for each in own_events if each.kind == EventKind.ERASED],
        "patterns": [each for each in labels_of(escalation) if each.in_force],
        "references": list(situation.transaction.references.items()),
        "decisions": _decisions(evidence, own_events, exhibits),
        "steps": [ShownStep(situation, step) for step in evidence.steps.values()],
        "readings": [
            (evidence.expectations[each.expectation.id].row, each, READINGS[expectation_status(each)])
            for each in situation.readings
        ],
        "exhibits": exhibits,
        "others": [(pk, key) for pk, key in keys.items() if pk != escalation.pk],
        "history": [(event, keys[event.escalation_id]) for event in events],
    }
    return render(request, "record/page.html", context)


def _decisions(evidence: Evidence, events: list[Event], exhibits: list[Exhibit]) -> list[Decision]:
    decisions: list[Decision] = []
    for event in events:
        if event.seen:
            decisions.append(Decision(event, states_at(event.seen, evidence, exhibits)))
        elif decisions:
            decisions[-1].followed.append(event)
    return decisions
