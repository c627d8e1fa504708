"""Queries about connections: which exist, which lookups are proven, and which cases to try them on."""

from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Lower, Trim

from escalations.models import Connection, Escalation, LookupProof
from escalations.models.connection import connection_name
from loose_ends.core.refusals import NotFound
from loose_ends_client.shortened import digest
from reviewers.grants import require_administrator
from reviewers.models import Reviewer
from transactions.models import Step, Transaction

# How many of the newest cases in a connection's queues are searched for one to try a lookup on.
_RECENT = 2000


def list_connections(*, actor: Reviewer) -> QuerySet[Connection]:
    require_administrator(actor)
    return Connection.objects.order_by("name").prefetch_related("queues", "proofs__agent")


def get_connection(name: str, *, actor: Reviewer) -> Connection:
    connections = list_connections(actor=actor)
    if not name.isprintable() or not (found := connections.filter(name=connection_name(name)).first()):
        raise NotFound
    return found


def is_proven(connection: Connection, step_id: str, transaction: Transaction) -> bool:
    return LookupProof.objects.filter(
        connection=connection,
        fingerprint=connection.fingerprint(step_id),
        agent=transaction.agent_id,
        workflow_digest=digest(transaction.workflow),
    ).exists()


def steps_of(connection: Connection) -> QuerySet[Step]:
    """Return the steps that the connection has a lookup for, in any queue."""
    steps = Step.objects.alias(connection_name=Lower(Trim("system")))
    return steps.filter(connection_name=connection.name, external_id__in=connection.definitions, erased=False)


def recent_cases(connection: Connection, step_id: str) -> QuerySet[Escalation]:
    """Return recent cases in the connection's queues that have this step, newest first."""
    newest = Escalation.objects.filter(queue__connections=connection).order_by("-pk").values("pk")[:_RECENT]
    has_step = steps_of(connection).filter(external_id=step_id, transaction=OuterRef("transaction"))
    cases = Escalation.objects.filter(Exists(has_step), pk__in=newest).select_related("agent", "transaction")
    return cases.defer("state_snapshot", "resume", "terms").order_by("-pk")
