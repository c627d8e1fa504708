"""Merges posted evidence into stored evidence. Callers hold the transaction's lock.

An `Arrival` gathers one request's changes in memory, so a refusal stores nothing and saving takes a fixed
number of queries.
"""

from transactions.merging.arrival import Arrival
from transactions.merging.details import merge_amount, merge_details
from transactions.merging.expectations import merge_expectations
from transactions.merging.records import EvidenceConflict, infer_attempt, withdraw_check
from transactions.merging.steps import (
    merge_approvals,
    merge_paused,
    merge_steps,
    merge_steps_at,
    salvage_writes,
    signs_of_writes,
)

__all__ = [
    "Arrival",
    "EvidenceConflict",
    "infer_attempt",
    "merge_amount",
    "merge_approvals",
    "merge_details",
    "merge_expectations",
    "merge_paused",
    "merge_steps",
    "merge_steps_at",
    "salvage_writes",
    "signs_of_writes",
    "withdraw_check",
]
