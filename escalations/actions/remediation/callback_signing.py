"""Building a callback's URL, body and Standard Webhooks signature."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from standardwebhooks import Webhook

from escalations.models import Delivery
from loose_ends.core.outbound.addresses import Blocked, normalised
from loose_ends_client.exact_json import dumps
from transactions.agents import CANNOT_SIGN, can_sign, signing_secrets
from transactions.models import Agent

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Message:
    url: str
    body: bytes
    headers: dict[str, str]


def same_origin(url: str, registered: str) -> bool:
    """Compare two URLs' scheme, host and port as they will be requested, so parsers cannot disagree."""
    try:
        first, second = (
            (parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme])
            for parts in map(urlsplit, map(normalised, (url, registered)))
        )
    except Blocked:
        return False
    return first == second


def sign(delivery: Delivery, data: Mapping[str, Any], now: datetime) -> Message:
    """Build the signed request. Every try has the same id and body, and a fresh timestamp and signature."""
    escalation = delivery.escalation
    agent = escalation.agent
    body = dumps({"type": delivery.type, "timestamp": delivery.created_at, "data": data})
    own_url = escalation.callback_url and same_origin(escalation.callback_url, agent.callback_url)
    url = escalation.callback_url if own_url else agent.callback_url
    return Message(url, body.encode(), signed_headers(agent, delivery.pk, body, now))


def signed_headers(agent: Agent, row_id: UUID, body: str, now: datetime) -> dict[str, str]:
    """Return the webhook headers. During a secret's rotation both secrets sign, so either one verifies."""
    if not can_sign(agent):
        raise ValueError(CANNOT_SIGN)
    message_id = f"msg_{row_id.hex}"
    signatures = (Webhook(secret).sign(message_id, now, body) for secret in signing_secrets(agent, now))
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
