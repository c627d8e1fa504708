"""The JSON API under /api/v1."""

from escalations.api import (  # noqa: F401  Importing a module registers its routes.
    agent,
    connections,
    escalations,
    findings,
    held_names,
    permits,
    queues,
    remediations,
    reports,
    routing_rules,
    storms,
    transaction_claims,
    transactions,
)
from escalations.api.decorators import api

__all__ = ["api"]
