"""The views of an escalation's page, of its live updates, and of the fragments that load on demand."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django_htmx.http import trigger_client_event

from escalations.domain import headlines
from escalations.domain.situation import Situation, in_flight_on, load_situations
from escalations.domain.standing import Standing, heading, needs_attention, standing_of
from escalations.domain.standing_order import is_candidate
from escalations.domain.summary import answers, explain_outcome
from escalations.domain.timing.expiry import upcoming_expiries
from escalations.http.page_decorator import Visit, kinds, page, roles
from escalations.http.permissions import VIEWER
from escalations.models import Event
from escalations.pages.detail.agent_presence import expected_until, why_agent_is_away
from escalations.pages.detail.background import background
from escalations.pages.detail.choices import choices, why_cannot_decide
from escalations.pages.detail.expectations import ShownExpectation, current_readings
from escalations.pages.detail.findings import findings_context
from escalations.pages.detail.held_names import names_context
from escalations.pages.detail.lookups import shown_lookups
from escalations.pages.detail.progress import stages, why_not_started
from escalations.pages.detail.related import provider_links, runbook_of
from escalations.pages.detail.steps import ShownStep, shown_steps
from escalations.pages.detail.timeline import timeline
from escalations.pages.forms import int_or_zero
from escalations.pages.inbox.listing import Listing
from escalations.pages.inbox.views import list_context
from escalations.selectors.access import get_escalation
from escalations.selectors.standing_order import why_left_to_people
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import NotFound
from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from loose_ends_client.redaction import has_redaction
from loose_ends_client.shortened import is_whole
from reviewers.decision_rights import not_granted
from reviewers.grants import Role

_MOST_EXPECTATIONS = 50
_LONGEST_IN_A_CELL = 300
_MOST_STEPS_LOADED = 12
_MOST_TROUBLED = 4
_LOOK_FOR_AGENT_EVERY = timedelta(seconds=30)
_LOOK_AT_NAMES_EVERY = timedelta(seconds=15)


def situation_of(request: Visit, escalation_id: UUID) -> Situation:
    escalation = get_escalation(escalation_id, actor=request.user)
    return load_situations([escalation], timezone.get_current_timezone())[0]


@page("GET", VIEWER)
def escalation_page(request: Visit, escalation_id: UUID) -> HttpResponse:
    context = _context(request, escalation_id)
    if request.htmx.target == "detail":
        return render(request, "escalation/detail_fragment.html", context | {"listing": Listing.of(request)})
    return render(request, "inbox/page.html", context | list_context(request))


@page("GET", VIEWER)
def escalation_changes(request: Visit, escalation_id: UUID) -> HttpResponse:
    """Answer a poll with 204, or with fresh sections if there is a new event or `fresh_until` has passed."""
    fresh_until = int_or_zero(request.GET.get("fresh_until"))
    is_stale = 0 < fresh_until <= timezone.now().timestamp()
    if int_or_zero(request.GET.get("seen")) == _last_event(escalation_id) and not is_stale:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    response = render(request, "escalation/changes.html", _context(request, escalation_id))
    return trigger_client_event(response, "changed")


@page("GET", VIEWER)
def step_fragment(request: Visit, escalation_id: UUID, step_id: int) -> HttpResponse:
    situation = situation_of(request, escalation_id)
    evidence = next((step for step in situation.evidence.steps.values() if step.row.pk == step_id), None)
    if evidence is None:
        raise NotFound
    shown = ShownStep(situation, evidence, skip=int_or_zero(request.GET.get("skip")))
    template = "escalation/records.html" if shown.skip else "escalation/step_body.html"
    context = {"shown": shown, "escalation": situation.escalation}
    return render(request, template, context | _rights(_role(request, situation)))


@page("GET", VIEWER)
def timeline_fragment(request: Visit, escalation_id: UUID) -> HttpResponse:
    older = timeline(escalation_id, int_or_zero(request.GET.get("before")))
    return render(request, "escalation/events.html", {"timeline": older})


@compiled
def _newest_event(escalation_id: UUID) -> QuerySet[Event, int]:
    return Event.objects.filter(escalation=escalation_id).order_by("-pk").values_list("pk", flat=True)[:1]


def _last_event(escalation_id: UUID) -> int:
    return _newest_event(escalation_id)[0]


def _context(request: Visit, escalation_id: UUID) -> dict[str, Any]:
    # Read this first, so that an event added while the rest loads triggers a refresh at the next poll.
    seen = _last_event(escalation_id)
    situation = situation_of(request, escalation_id)
    escalation, transaction, latest = situation.escalation, situation.transaction, situation.remediation
    role = _role(request, situation)
    steps = shown_steps(situation)
    readings = current_readings(situation)
    if len(readings) > _MOST_EXPECTATIONS:
        readings = sorted(readings, key=lambda reading: reading.met)[:_MOST_EXPECTATIONS]
    lookups = shown_lookups(situation)
    refresh_times = (*_refresh_times(situation), *(each.changes_at for each in lookups))
    changes_at = min((at for at in refresh_times if at and at > situation.now), default=None)
    posted = list(_posted(situation))
    standing = standing_of(situation)
    found = answers(situation)
    context = {
        "situation": situation,
        "escalation": escalation,
        "transaction": transaction,
        "seen": seen,
        "fresh_until": int(changes_at.timestamp()) + 1 if changes_at else 0,
        **_rights(role),
        "heading": heading(escalation, standing),
        "failed_name": situation.failed.step.name or situation.failed.step.id,
        "background": background(escalation.state_snapshot),
        "answers": found,
        "not_run": [*found.waiting, *found.left_out] if escalation.is_closed else found.waiting,
        "steps": steps,
        "lookups": lookups,
        "many_steps": len(steps) > _MOST_STEPS_LOADED,
        "paused": [each for each in steps if each.paused_action],
        "expectations": [ShownExpectation(situation, reading) for reading in readings],
        "expectations_cut": len(readings) < len(situation.readings) or any(map(_is_long, readings)),
        "references": list(transaction.references.items())[:20],
        "unmet": unmet_preconditions(situation),
        **findings_context(request, escalation),
        **names_context(request, transaction),
        "had_secrets": has_redaction(posted),
        "was_shortened": not is_whole(posted),
        "runbook": runbook_of(situation),
        "provider_links": provider_links(situation),
        "remediation": latest,
        "stages": stages(latest, situation.now) if latest else [],
        "not_started": why_not_started(latest) if latest else None,
        "timeline": timeline(escalation.pk),
    }
    if escalation.is_closed:
        return context | {
            "headline": headlines.status_label(escalation),
            "outcome": explain_outcome(situation),
        }
    reason = situation.verdict.reason
    troubled = [each for each in steps if each.refusal or needs_attention(each.assessment)]
    return context | {
        "headline": headlines.caution(standing, reason) or headlines.headline(escalation, reason),
        "asks_for_approval": standing == Standing.NOT_RUN and headlines.asks_for_approval(escalation, reason),
        "troubled": troubled[:_MOST_TROUBLED],
        "gaps": _gaps(situation),
        "left_to_people": why_left_to_people(situation) if is_candidate(escalation) else "",
        "expiries": [each for each in upcoming_expiries(situation) if each.warn_at <= situation.now][:3],
        **_actions_context(request, situation),
    }


def _actions_context(request: Visit, situation: Situation) -> dict[str, Any]:
    escalation, latest, role = situation.escalation, situation.remediation, _role(request, situation)
    granted = kinds(request).get(escalation.queue_id, frozenset())
    agent_away = why_agent_is_away(situation)
    actions = choices(situation, role, granted, agent_is_away=bool(agent_away))
    in_flight = in_flight_on.first(escalation.transaction_id)
    lacking = [kind for kind in latest.kinds if kind not in granted] if latest else []
    return {
        "agent_away": agent_away,
        "cannot_decide": why_cannot_decide(situation, request.user, role, in_flight),
        "choices": actions,
        "cannot_approve": not_granted(escalation.queue) if lacking else "",
        "blocked": [action for action in actions if action.obstacle],
    }


def _role(request: Visit, situation: Situation) -> Role:
    return roles(request).get(situation.escalation.queue_id, Role.VIEWER)


def _rights(role: Role) -> dict[str, bool]:
    return {"can_review": role >= Role.REVIEWER, "can_manage": role >= Role.MANAGER}


def unmet_preconditions(situation: Situation) -> list[str]:
    return [each["description"] for each in situation.transaction.preconditions if each["met"] is False]


def _is_long(reading: rules.Reading) -> bool:
    seen = reading.observation.value if reading.observation else None
    return len(dumps([reading.expectation.expected, seen])) > _LONGEST_IN_A_CELL


def _gaps(situation: Situation) -> tuple[str, ...]:
    """Return what the evidence still has to show before the last remediation can close the escalation."""
    if not situation.escalation.retest:
        return ()
    kind = rules.Kind(situation.escalation.retest)
    return situation.closing_test(kind).gaps


def _refresh_times(situation: Situation) -> Iterator[datetime | None]:
    """Yield the times at which the page becomes stale even without a new event."""
    yield situation.transaction.authority_expires_at
    yield from (situation.escalation.claim_due_at, situation.escalation.close_due_at)
    if not situation.escalation.is_closed:
        yield (
            situation.now + _LOOK_FOR_AGENT_EVERY
            if why_agent_is_away(situation)
            else expected_until(situation)
        )
    if situation.transaction.has_names:
        # Other transactions take and ask for names without adding to this timeline.
        yield situation.now + _LOOK_AT_NAMES_EVERY
    for each in situation.assessments.values():
        yield each.verdict.until
        yield each.settled_at() if each.state.in_doubt else None


def _posted(situation: Situation) -> Iterator[Any]:
    """Yield the submitted values that may have been redacted or shortened."""
    escalation, evidence = situation.escalation, situation.evidence
    yield from (escalation.title, escalation.summary, escalation.state_snapshot, situation.transaction.intent)
    yield from ([action.destination, action.consequence] for action in situation.paused_rows)
    for step in evidence.steps.values():
        yield step.row.input
        yield from ([attempt.input, attempt.error, attempt.response] for attempt in step.attempts)
        yield from (check.detail for check in step.checks)
    for expectation in evidence.expectations.values():
        yield [expectation.row.expected, *(seen.value for seen in expectation.observations)]
