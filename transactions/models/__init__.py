"""Agents, and the transactions and evidence that they report."""

from transactions.models.agents import Agent, AgentToken, InputKey, new_public_id
from transactions.models.evidence import (
    Attempt,
    Check,
    Expectation,
    Observation,
    Permit,
    Start,
    Status,
    Step,
    Transaction,
    as_author,
    new_permit_id,
)

__all__ = [
    "Agent",
    "AgentToken",
    "Attempt",
    "Check",
    "Expectation",
    "InputKey",
    "Observation",
    "Permit",
    "Start",
    "Status",
    "Step",
    "Transaction",
    "as_author",
    "new_permit_id",
    "new_public_id",
]
