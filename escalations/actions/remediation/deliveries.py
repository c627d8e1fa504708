"""Sending a callback: lease the row, make the call outside any transaction, record the try."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from http import HTTPStatus
from random import shuffle, uniform
from typing import Any
from uuid import UUID

from django.db import InterfaceError, OperationalError, connection
from django.db.models import Q, QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.intake.evidence import close_settled
from escalations.actions.lookups.freshness import LookNeeded, wait_for_look
from escalations.actions.remediation import push_answers
from escalations.actions.remediation.callback_signing import Message, sign
from escalations.actions.remediation.decisions import no_longer_granted
from escalations.actions.remediation.results import end_without_result, fail_unsent, report_result
from escalations.actions.remediation.start import begin, instruction
from escalations.actions.unit_of_work import Work, working_on
from escalations.domain import labels
from escalations.domain.timing.retries import LONGEST_WAIT_SECONDS, retry_delay
from escalations.models import Delivery, Remediation
from escalations.models.choices import Callback, DeliveryState, EventKind, RemediationState
from escalations.models.remediation import PUSHED
from escalations.schemas.escalations import Result
from loose_ends.core import outbound
from loose_ends.core.celery import wake
from loose_ends.core.db.outages import is_outage
from loose_ends.core.outbound.thread_limits import CallLimits
from loose_ends.core.refusals import Refusal
from loose_ends_client import exact_json
from transactions.agents import CANNOT_SIGN, can_sign
from transactions.schemas.parsing import read
from transactions.schemas.values import clean_text

# Longer than a request can take, so that a lease expires only when its worker has died.
LEASE = timedelta(seconds=15)
_BACKOFF_SECONDS = (1, 3, 8, 20, 45, 90, 180, 300)
_RETRY_CLOSED_CALLBACK_FOR = timedelta(days=3)
_NEVER_AGAIN = "The instruction may have reached the agent, so it will not be sent again."
_WAKE_AGAIN_AFTER = timedelta(seconds=4)
_AFTER_OWN_FAULT = timedelta(seconds=20)
_KEEP_ANSWER_SECONDS = 15
_WAIT_FOR_KEY = timedelta(seconds=30)

_call_limits = CallLimits()


def deliver(delivery_id: UUID) -> None:
    """Try to send one callback.

    If its agent already has the most calls allowed at once, the callback stays pending until one of them ends
    or the next sweep runs.
    """
    row = Delivery.objects.filter(pk=delivery_id)
    agent_id = row.values_list("agent", flat=True).get()
    with _call_limits.taking_slot(agent_id) as has_room:
        if not has_room:
            row.update(woken_at=None)
            return
        try:
            answer = _try_once(delivery_id)
        except Exception as error:
            # The oldest go first, so a few that always fail would hold up all of the agent's others.
            if not is_outage(error):
                now = timezone.now()
                row.filter(due_at__lte=now).update(due_at=now + _AFTER_OWN_FAULT * uniform(0.5, 1))
            raise
        if answer:
            _call_limits.record_response(agent_id, answered=answer.status is not None)
    # Only the sweep retries unresponsive agents, so that they take turns on the few threads that they share.
    if answer is None or answer.status is not None:
        _wake_next(agent_id, 1)


def wake_due_deliveries() -> None:
    """Queue a few due callbacks for each agent, so that no agent waits behind another's backlog."""
    agent_ids = list(_due().values_list("agent", flat=True).distinct())
    shuffle(agent_ids)
    for agent_id in agent_ids:
        _wake_next(agent_id, _call_limits.max_calls(agent_id))


def _due() -> QuerySet[Delivery]:
    now = timezone.now()
    not_just_woken = Q(woken_at=None) | Q(woken_at__lte=now - _WAKE_AGAIN_AFTER)
    return Delivery.objects.filter(not_just_woken, state=DeliveryState.PENDING, due_at__lte=now)


@atomic
def _wake_next(agent_id: int, count: int) -> None:
    oldest = _due().filter(agent=agent_id).order_by("due_at").select_for_update(skip_locked=True)
    if delivery_ids := list(oldest.values_list("pk", flat=True)[:count]):
        Delivery.objects.filter(pk__in=delivery_ids).update(woken_at=timezone.now())
    for delivery_id in delivery_ids:
        wake("escalations.deliver", str(delivery_id))


def _try_once(delivery_id: UUID) -> outbound.Answer | None:
    with _working_on_delivery(delivery_id) as (work, delivery):
        message = _lease(work, delivery)
    if message is None:
        return None
    answer = outbound.post(message.url, message.body, message.headers)
    # The answer exists only in memory and may hold a push agent's result, so retry through a short outage.
    give_up_at = time.monotonic() + _KEEP_ANSWER_SECONDS
    while True:
        try:
            _record_answer(delivery, answer)
        except (OperationalError, InterfaceError):
            if time.monotonic() >= give_up_at:
                raise
            connection.close()
            time.sleep(0.5)
        else:
            return answer


def _record_answer(delivery: Delivery, answer: outbound.Answer) -> None:
    is_push = delivery.type == Callback.STARTED
    result = _result_in(answer.body) if is_push else None
    with _working_on_delivery(delivery.pk) as (work, current):
        if current.tries == delivery.tries and current.state != DeliveryState.DELIVERED:
            if is_push and result is None and push_answers.has_stopped(answer):
                _record_refusal(work, current, answer)
            else:
                _record_try(work, current, answer)
    if delivery.remediation and result is not None:
        _take_result(delivery.pk, delivery.remediation, result)


@contextmanager
def _working_on_delivery(delivery_id: UUID) -> Iterator[tuple[Work, Delivery]]:
    rows = Delivery.objects.filter(pk=delivery_id)
    with working_on(rows.values_list("escalation", flat=True).get(), actor=None) as (work, escalation):
        delivery = rows.get()
        delivery.escalation = escalation
        delivery.remediation = work.remediation(delivery.remediation_id) if delivery.remediation_id else None
        yield work, delivery


def _lease(work: Work, delivery: Delivery) -> Message | None:
    if delivery.state != DeliveryState.PENDING or delivery.due_at > work.now:
        return None
    # Tested first, because building a pushed instruction starts its remediation.
    if not can_sign(delivery.escalation.agent) and _may_be_needed(work, delivery):
        _wait_for_key(work, delivery)
        return None
    try:
        data = _payload(work, delivery)
    except LookNeeded as needed:
        # No thread waits for the provider. The look wakes this callback again.
        assert delivery.remediation
        wait_for_look(work, delivery.remediation, needed)
        delivery.due_at, delivery.woken_at = work.now + timedelta(seconds=needed.extra["retry_after"]), None
        delivery.save()
        return None
    if data is None:
        delivery.state = DeliveryState.ABANDONED
        if delivery.type == Callback.STARTED and delivery.may_have_left:
            _record(
                work, delivery, EventKind.CALLBACK_FAILED, _NEVER_AGAIN, "The worker stopped while sending."
            )
    else:
        delivery.tries += 1
        delivery.may_have_left, delivery.due_at, delivery.woken_at = True, work.now + LEASE, None
    delivery.save()
    return None if data is None else sign(delivery, data, work.now)


def _may_be_needed(work: Work, delivery: Delivery) -> bool:
    if delivery.remediation:
        return delivery.remediation.in_flight
    return work.now < delivery.created_at + _RETRY_CLOSED_CALLBACK_FOR


def _wait_for_key(work: Work, delivery: Delivery) -> None:
    if delivery.last_error != CANNOT_SIGN:
        summary = f"Could not tell the agent {labels.CALLBACKS[Callback(delivery.type)]}. Trying again."
        _record(work, delivery, EventKind.CALLBACK_FAILED, summary, CANNOT_SIGN)
    delivery.last_status, delivery.last_error = None, CANNOT_SIGN
    delivery.due_at, delivery.woken_at = work.now + _WAIT_FOR_KEY, None
    delivery.save()


def _payload(work: Work, delivery: Delivery) -> Mapping[str, Any] | None:
    """Return the callback's data, or None if the callback should no longer be sent."""
    escalation, remediation = delivery.escalation, delivery.remediation
    about = {"escalation_id": str(escalation.pk), "key": escalation.key}
    if remediation is None:
        return {**about, "outcome": escalation.outcome} if _may_be_needed(work, delivery) else None
    if delivery.type == Callback.STARTED:
        return instruction(work, remediation) if _may_push(work, delivery, remediation) else None
    waiting = remediation.state == RemediationState.PENDING and work.now < remediation.expires_at
    return {"id": str(remediation.pk), **about, "expires_at": remediation.expires_at} if waiting else None


def _may_push(work: Work, delivery: Delivery, remediation: Remediation) -> bool:
    """Return whether the instruction may be pushed now, starting or failing the remediation as needed.

    A pushed instruction lets the agent write, so it is resent only if the earlier request was certainly never
    sent.
    """
    if remediation.state == RemediationState.PENDING:
        if isinstance(refusal := begin(work, remediation, PUSHED), LookNeeded):
            raise refusal
        return refusal is None
    if (
        remediation.state != RemediationState.STARTED
        or remediation.runner != PUSHED
        or delivery.may_have_left
    ):
        return False
    if remediation.act_before and remediation.act_before <= work.now:
        fail_unsent(work, remediation, "the agent could not be reached in time")
    elif remediation.blocks_other_actions and remediation.escalation.revision != remediation.start_revision:
        fail_unsent(work, remediation, "new evidence arrived before the agent could be reached")
    elif no_longer_granted(remediation):
        fail_unsent(work, remediation, "its reviewer lost access before the agent could be reached")
    return remediation.in_flight


def _record_try(work: Work, delivery: Delivery, answer: outbound.Answer) -> None:
    problem = clean_text(answer.error) or f"The agent answered {answer.status}."
    same_as_last_error = delivery.last_error == problem
    delivered = answer.status is not None and 200 <= answer.status < 300
    delivery.last_status, delivery.last_error = answer.status, "" if delivered else problem
    delivery.may_have_left = not answer.never_left

    news = labels.CALLBACKS[Callback(delivery.type)]
    if delivered:
        delivery.state, summary = DeliveryState.DELIVERED, f"The agent was told {news}."
    elif delivery.type == Callback.STARTED and delivery.may_have_left:
        delivery.state = DeliveryState.ABANDONED
        summary = _NEVER_AGAIN
    elif answer.status == HTTPStatus.GONE:
        delivery.state = DeliveryState.ABANDONED
        summary = "The agent's address is gone, so it will not be tried again."
    else:
        delivery.due_at = work.now + _retry_delay(delivery, answer)
        if delivery.remediation and delivery.remediation.act_before:
            delivery.due_at = min(delivery.due_at, delivery.remediation.act_before)
        summary = "" if same_as_last_error else f"Could not tell the agent {news}. Trying again."
    delivery.save()
    if summary:
        kind = EventKind.CALLBACK_DELIVERED if delivered else EventKind.CALLBACK_FAILED
        _record(work, delivery, kind, summary, delivery.last_error)


def _record_refusal(work: Work, delivery: Delivery, answer: outbound.Answer) -> None:
    """End a pushed remediation at once, since no result will follow the agent's refusal."""
    remediation = delivery.remediation
    assert remediation is not None
    # A result, evidence or a permit during the call shows that something did read the instruction.
    is_waiting = remediation.state == RemediationState.STARTED
    is_unchanged = is_waiting and remediation.escalation.revision == remediation.start_revision
    is_unread = is_unchanged and push_answers.reached_nobody(delivery, answer)
    delivery.state, delivery.may_have_left = DeliveryState.ABANDONED, not is_unread
    delivery.last_status, delivery.last_error = answer.status, f"The agent answered {answer.status}."
    delivery.save()
    summary = "Nothing was waiting for the decision at the agent's address." if is_unread else _NEVER_AGAIN
    _record(work, delivery, EventKind.CALLBACK_FAILED, summary, delivery.last_error)
    if is_unread:
        fail_unsent(work, remediation, "the agent was not waiting for it")
    elif is_waiting:
        end_without_result(work, remediation, "The agent answered with an error.", has_stopped=True)
        close_settled(work, aware=None, but=remediation.escalation)


def _record(work: Work, delivery: Delivery, kind: EventKind, summary: str, text: str) -> None:
    work.record(delivery.escalation, kind, summary, actor=None, remediation=delivery.remediation, text=text)


def _retry_delay(delivery: Delivery, answer: outbound.Answer) -> timedelta:
    is_stale = delivery.type == Callback.CLOSED and delivery.tries > 2 * len(_BACKOFF_SECONDS)
    seconds = [LONGEST_WAIT_SECONDS] if is_stale else _BACKOFF_SECONDS
    return retry_delay(seconds, delivery.tries, answer.retry_after or 0)


def _result_in(body: bytes) -> dict[str, Any] | None:
    """Return the result in a push agent's response, if there is one. Any other body is an acknowledgement."""
    try:
        data = exact_json.loads(body)
    except exact_json.InvalidJSON:
        return None
    return data if isinstance(data, dict) and "outcome" in data else None


def _take_result(delivery_id: UUID, remediation: Remediation, data: dict[str, Any]) -> None:
    try:
        report_result(remediation.pk, read(Result, data), actor=remediation.escalation.agent)
    except Refusal as refusal:
        with _working_on_delivery(delivery_id) as (work, delivery):
            summary = "The agent answered with a result that could not be accepted."
            _record(work, delivery, EventKind.CALLBACK_FAILED, summary, refusal.detail)
