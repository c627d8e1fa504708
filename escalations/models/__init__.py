"""The models of escalations, remediations, batches, notifications and the permanent timeline."""

from escalations.models.backlog import BacklogEntry
from escalations.models.batch import Batch, BatchEvent, BatchItem
from escalations.models.connection import Connection, LookupProof, RecordMatch, StepLookup
from escalations.models.escalation import OPEN, Escalation, PausedAction
from escalations.models.event import Event
from escalations.models.guidance import LinkTemplate, Runbook, SavedView
from escalations.models.held_names import TouchedName, TurnedAway
from escalations.models.ids import new_id
from escalations.models.incident import Incident, IncidentCase
from escalations.models.monitoring import Heartbeat, Tally
from escalations.models.notification import Address, Message, Notice, Notification, Preference
from escalations.models.recurring import RecurringEntry, RecurringFailure
from escalations.models.remediation import CallbackTest, Delivery, Remediation
from escalations.models.rota import Rota
from escalations.models.rule import RoutingRule
from escalations.models.search import SearchReindex
from escalations.models.transaction_claim import TransactionClaim

__all__ = [
    "OPEN",
    "Address",
    "BacklogEntry",
    "Batch",
    "BatchEvent",
    "BatchItem",
    "CallbackTest",
    "Connection",
    "Delivery",
    "Escalation",
    "Event",
    "Heartbeat",
    "Incident",
    "IncidentCase",
    "LinkTemplate",
    "LookupProof",
    "Message",
    "Notice",
    "Notification",
    "PausedAction",
    "Preference",
    "RecordMatch",
    "RecurringEntry",
    "RecurringFailure",
    "Remediation",
    "Rota",
    "RoutingRule",
    "Runbook",
    "SavedView",
    "SearchReindex",
    "StepLookup",
    "Tally",
    "TouchedName",
    "TransactionClaim",
    "TurnedAway",
    "new_id",
]
