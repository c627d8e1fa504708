"""Adds and finds agents, rotates their signing secrets, and tracks whether they are polling."""

import base64
import re
import secrets
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from loose_ends.core.encryption import seal
from loose_ends.core.refusals import Conflict, Invalid
from reviewers import tokens
from reviewers.audit import origin_of, record_change
from reviewers.grants import changing_access, require_administrator
from reviewers.models import Queue, Reviewer
from transactions.models import Agent, AgentToken

RETIRED = "The agent is retired, so it cannot carry out a decision. Finish the work, then close by hand."
CANNOT_SIGN = (
    "The agent's signing secret or callback URL was sealed under another secret key, so no callback is sent."
)
_NAME = re.compile(r"\w[\w .:/@-]{0,99}")
_NOTE_POLLS_EVERY = timedelta(seconds=10)
POLLING_WITHIN = timedelta(minutes=5)


def add_agent(
    name: str,
    *,
    queue: Queue | None = None,
    callback_url: str = "",
    push: bool = False,
    actor: Reviewer | None = None,
) -> tuple[Agent, str]:
    """Create an agent, and return it with its token. The caller must have checked that the URL is allowed."""
    with changing_access(actor, as_administrator=True):
        name = clean_agent_name(name)
        require_url_for_push(callback_url, push)
        agent = Agent.objects.create(
            name=name,
            queue=queue,
            sealed_callback_url=callback_url and seal(callback_url),
            push=push,
            sealed_signing_secret=seal(_new_secret()),
            # It may be an agent that the last restore forgot, along with its permits.
            restored_at=Agent.objects.aggregate(last=Max("restored_at"))["last"],
        )
        after = {"added": True, "queue": queue, "callback_url": origin_of(callback_url), "push": push}
        record_change(actor=actor, subject=f"agent {name}", after=after)
        return agent, tokens.issue(AgentToken(agent=agent))


def agents_called(name: str) -> list[Agent]:
    """Return the agents that have or once had this name, in any letter case."""
    wanted = name.strip().casefold()
    return [agent for agent in Agent.objects.order_by("pk") if wanted in map(str.casefold, agent.names)]


def clean_agent_name(name: str, *, renaming: Agent | None = None) -> str:
    """Return the trimmed name, or raise if it is invalid or taken. Call it inside `changing_access`."""
    name = name.strip()
    if not _NAME.fullmatch(name):
        raise Invalid(
            "name", "Use up to 100 letters, digits, spaces and . : / @ - _, such as checkout-agent."
        )
    for other in agents_called(name):
        if other == renaming:
            continue
        if other.name.casefold() != name.casefold():
            detail = f"{other} used to be called {name}, and rules and links still find it by that name."
        else:
            detail = f"There is already {'a retired' if other.retired_at else 'an'} agent called {other}."
        raise Conflict("agent_exists", f"{detail} Choose another name.")
    return name


def locked_active_agent(agent_id: int) -> Agent:
    agent = Agent.objects.select_for_update(no_key=True).get(pk=agent_id)
    if agent.retired_at:
        raise Conflict("agent_retired", f"{agent} is retired. Bring it back first.")
    return agent


def require_url_for_push(callback_url: str, push: bool) -> None:
    if push and not callback_url:
        raise Invalid("callback_url", "A push agent needs a callback URL to send its instructions to.")


def signing_secrets(agent: Agent, now: datetime) -> list[str]:
    """Return the secrets that now sign the agent's callbacks, newest first. A blank one is unreadable."""
    overlapping = agent.old_secret_expires_at is not None and now < agent.old_secret_expires_at
    return [agent.signing_secret, *([agent.old_signing_secret] if overlapping else [])]


def can_sign(agent: Agent) -> bool:
    """Return False if something that the agent's callbacks need was sealed under another secret key."""
    has_its_url = bool(agent.callback_url) or not agent.sealed_callback_url
    return has_its_url and all(signing_secrets(agent, timezone.now()))


def secret_version(agent: Agent) -> str:
    """Return an identifier of the current signing secret that does not reveal it."""
    return tokens.digest_of(agent.signing_secret)[:8]


@transaction.atomic
def rotate_secret(agent_id: int, *, replacing: str, overlap: timedelta, actor: Reviewer) -> str:
    """Return a new signing secret. `replacing` is the version the actor saw, so a repeat is refused."""
    require_administrator(actor)
    agent, now = Agent.objects.select_for_update(no_key=True).get(pk=agent_id), timezone.now()
    if replacing != secret_version(agent):
        raise Conflict("already_rotated", "The signing secret has been rotated since you opened this page.")
    if not agent.signing_secret:
        overlap = timedelta()
    if overlap and len(signing_secrets(agent, now)) > 1:
        raise Conflict("overlapping", "The old secret still signs. Revoke it before you rotate again.")
    agent.old_signing_secret = agent.signing_secret if overlap else ""
    agent.signing_secret = secret = _new_secret()
    agent.old_secret_expires_at = now + overlap
    agent.save(update_fields=["sealed_signing_secret", "sealed_old_signing_secret", "old_secret_expires_at"])
    after = {"signing_secret": "rotated", "old_secret_ends": tokens.moment(now + overlap)}
    record_change(actor=actor, subject=f"agent {agent}", after=after)
    return secret


@transaction.atomic
def revoke_old_secret(agent: Agent, *, actor: Reviewer) -> None:
    require_administrator(actor)
    overlapping = Agent.objects.filter(pk=agent.pk, old_secret_expires_at__gt=timezone.now())
    if overlapping.update(sealed_old_signing_secret="", old_secret_expires_at=None):
        record_change(actor=actor, subject=f"agent {agent}", after={"old_secret": "revoked"})


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def note_poll(agent: Agent, now: datetime) -> None:
    # Most polls find no work, and should not write to the database.
    if agent.polled_at is None or agent.polled_at < now - _NOTE_POLLS_EVERY:
        Agent.objects.filter(pk=agent.pk).update(polled_at=now)


def is_polling(agent: Agent, now: datetime) -> bool:
    return not agent.retired_at and agent.polled_at is not None and agent.polled_at > now - POLLING_WITHIN
