"""Adding agents, and knowing whether one is listening."""

import base64
import re
import secrets
from datetime import datetime, timedelta

from django.db import transaction

from reviewers import tokens
from reviewers.audit import origin_of, record_change
from reviewers.models import Queue, Reviewer
from reviewers.refusals import Conflict, Invalid
from transactions.models import Agent, AgentToken

_NAME = re.compile(r"\w[\w .:/@-]{0,99}")
_NOTE_POLLS_EVERY = timedelta(seconds=10)
_POLLING_WITHIN = timedelta(minutes=5)


@transaction.atomic
def add_agent(
    name: str,
    *,
    queue: Queue | None = None,
    callback_url: str = "",
    push: bool = False,
    actor: Reviewer | None = None,
) -> tuple[Agent, str]:
    """Returns the agent and its token. The caller has already put the URL to the address guard."""
    name = name.strip()
    if not _NAME.fullmatch(name):
        raise Invalid(
            "name", "Use up to 100 letters, digits, spaces and . : / @ - _, such as checkout-agent."
        )
    if push and not callback_url:
        raise Invalid("callback_url", "A push agent needs a callback URL to send its instructions to.")
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    agent, created = Agent.objects.get_or_create(
        name=name,
        defaults={"queue": queue, "callback_url": callback_url, "push": push, "signing_secret": secret},
    )
    if not created:
        raise Conflict("agent_exists", f"There is already an agent called {name}. Choose another name.")
    after = {"queue": queue, "callback_url": origin_of(callback_url), "push": push}
    record_change(actor=actor, subject=f"agent {name}", before={}, after=after)
    return agent, tokens.issue(AgentToken(agent=agent))


def note_poll(agent: Agent, now: datetime) -> None:
    # Most polls find nothing and should stay reads.
    if agent.polled_at is None or agent.polled_at < now - _NOTE_POLLS_EVERY:
        Agent.objects.filter(pk=agent.pk).update(polled_at=now)


def is_polling(agent: Agent, now: datetime) -> bool:
    return agent.polled_at is not None and agent.polled_at > now - _POLLING_WITHIN
