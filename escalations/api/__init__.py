"""The JSON API under /api/v1."""

from escalations.api import (
    agent,
    escalations,
    findings,
    queues,
    remediations,
    reports,
    routing_rules,
    storms,
    transactions,
)
from escalations.api.decorators import api

__all__ = [
    "agent",
    "api",
    "escalations",
    "findings",
    "queues",
    "remediations",
    "reports",
    "routing_rules",
    "storms",
    "transactions",
]
