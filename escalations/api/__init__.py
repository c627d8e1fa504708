"""The JSON API under /api/v1."""

from escalations.api import (
    agent,
    escalations,
    findings,
    queues,
    remediations,
    reports,
    rules,
    storms,
    transactions,
)
from escalations.api.routing import api

__all__ = [
    "agent",
    "api",
    "escalations",
    "findings",
    "queues",
    "remediations",
    "reports",
    "rules",
    "storms",
    "transactions",
]
