"""The JSON API under /api/v1."""

from escalations.api import escalations, findings, queues, remediations, reports, rules, storms, transactions
from escalations.api.routing import api

__all__ = [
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
