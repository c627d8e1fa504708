"""Changing, renaming and retiring an agent, and sending it test callbacks."""

from datetime import timedelta
from uuid import UUID

from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.remediation.callback_signing import signed_headers
from escalations.actions.settings.tokens import working_tokens
from escalations.models import CallbackTest, Delivery
from escalations.models.choices import IN_FLIGHT, DeliveryState
from loose_ends.core import outbound
from loose_ends.core.celery import wake
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.exact_json import dumps
from reviewers.audit import origin_of, record_change
from reviewers.grants import changing_access, require_administrator
from reviewers.models import Queue, Reviewer
from transactions.agents import (
    CANNOT_SIGN,
    can_sign,
    clean_agent_name,
    locked_active_agent,
    require_url_for_push,
)
from transactions.models import Agent
from transactions.schemas.values import clean_text

TEST_TYPE = "callback.test"
# A test callback that no worker has sent within this time is dropped.
TEST_LASTS = timedelta(minutes=2)
_LONGEST_URL = 2000


def guarded_url(url: str) -> str:
    """Return the trimmed callback URL, or raise Invalid if it may not be called.

    Do not call this inside a database transaction: resolving the host can take seconds.
    """
    url = url.strip()
    if len(url) > _LONGEST_URL or not url.isprintable():
        raise Invalid("callback_url", f"A callback URL has at most {_LONGEST_URL:,} visible characters.")
    if url and (refusal := outbound.refusal(url)):
        raise Invalid("callback_url", refusal)
    return url


def change_agent(
    agent_id: int, *, name: str, queue: Queue | None, callback_url: str, push: bool, actor: Reviewer
) -> None:
    """Change an agent's settings. The caller must have checked the URL with `guarded_url`.

    Its escalations stay where they are, and pending callbacks use the new URL.
    """
    url = callback_url
    require_url_for_push(url, push)
    with changing_access(actor, as_administrator=True):
        agent = locked_active_agent(agent_id)
        if push != agent.push and agent.remediations.filter(state__in=IN_FLIGHT).exists():
            detail = "A decision is under way for this agent. Change push mode once it has ended."
            raise Conflict("in_flight", detail)
        if not url and agent.sealed_callback_url and not agent.callback_url:
            # The form showed it as blank, so saving would remove it unnoticed.
            raise Invalid("callback_url", "The stored callback URL cannot be read. Enter it again.")
        before = _audit_fields(agent)
        if name.strip() != agent.name:
            name = clean_agent_name(name, renaming=agent)
            agent.former_names, agent.name = list(dict.fromkeys(agent.names)), name
        after = {"name": agent.name, "queue": queue, "callback_url": origin_of(url), "push": push}
        if url != agent.callback_url and before["callback_url"] == after["callback_url"]:
            after["callback_url"] = f"{origin_of(url)} (the rest changed)"
        agent.queue, agent.callback_url, agent.push = queue, url, push
        agent.save(update_fields=["name", "former_names", "queue", "sealed_callback_url", "push"])
        if not url:
            _abandon_callbacks(agent)
        record_change(actor=actor, subject=f"agent {agent}", before=before, after=after)


def retire_agent(agent_id: int, *, actor: Reviewer) -> None:
    """End the agent's tokens and callbacks. `release_orphans` then cancels its unstarted remediations.

    Its escalations stay open for people to close. A remediation that has started times out as unknown.
    """
    with changing_access(actor, as_administrator=True):
        agent, now = locked_active_agent(agent_id), timezone.now()
        before = _audit_fields(agent) | {"retired": False}
        agent.retired_at, agent.callback_url, agent.push = now, "", False
        agent.save(update_fields=["retired_at", "sealed_callback_url", "push"])
        working_tokens(agent).update(expires_at=now)
        _abandon_callbacks(agent)
        after = _audit_fields(agent) | {"retired": True}
        record_change(actor=actor, subject=f"agent {agent}", before=before, after=after)


def reinstate_agent(agent_id: int, *, actor: Reviewer) -> None:
    """Let a retired agent be given a token again. Its old tokens stay ended."""
    with changing_access(actor, as_administrator=True):
        agent = Agent.objects.select_for_update(no_key=True).get(pk=agent_id)
        if not agent.retired_at:
            raise Conflict("not_retired", f"{agent} is already in use.")
        before = _audit_fields(agent) | {"retired": True}
        agent.retired_at = None
        if agent.queue and agent.queue.deleted_at:
            agent.queue = None
        agent.save(update_fields=["retired_at", "queue"])
        after = _audit_fields(agent) | {"retired": False}
        record_change(actor=actor, subject=f"agent {agent}", before=before, after=after)


def _audit_fields(agent: Agent) -> dict[str, object]:
    url = origin_of(agent.callback_url)
    return {"name": agent.name, "queue": agent.queue, "callback_url": url, "push": agent.push}


def _abandon_callbacks(agent: Agent) -> None:
    Delivery.objects.filter(agent=agent, state=DeliveryState.PENDING).update(state=DeliveryState.ABANDONED)


@atomic
def ask_for_test(agent: Agent, *, actor: Reviewer) -> None:
    require_administrator(actor)
    if not can_sign(agent):
        raise Conflict("cannot_sign", CANNOT_SIGN)
    if not agent.callback_url:
        raise Conflict("no_callback_url", "This agent has no callback URL to test.")
    test = CallbackTest.objects.create(agent=agent, created_at=timezone.now())
    wake("escalations.send_callback_test", str(test.pk))


def wake_unsent_tests() -> None:
    unsent = CallbackTest.objects.filter(sent_at=None, created_at__gt=timezone.now() - TEST_LASTS)
    for test_id in unsent.values_list("pk", flat=True):
        wake("escalations.send_callback_test", str(test_id))


def send_test(test_id: UUID) -> None:
    now, row = timezone.now(), CallbackTest.objects.filter(pk=test_id)
    if not row.filter(sent_at=None, created_at__gt=now - TEST_LASTS).update(sent_at=now):
        return
    test = row.select_related("agent").get()
    if not can_sign(test.agent):
        row.update(error=CANNOT_SIGN)
        return
    body = dumps({"type": TEST_TYPE, "timestamp": test.created_at, "data": {"agent": test.agent.name}})
    headers = signed_headers(test.agent, test.pk, body, now)
    answer = outbound.post(test.agent.callback_url, body.encode(), headers)
    row.update(status=answer.status, error=clean_text(answer.error))
