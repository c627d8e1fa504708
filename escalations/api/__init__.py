"""The JSON API under /api/v1."""

from escalations.api import escalations, queues, remediations, rules
from escalations.api.routing import api

__all__ = ["api", "escalations", "queues", "remediations", "rules"]
