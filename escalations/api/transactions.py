"""The routes under /transactions."""

from django.db.transaction import atomic
from django.utils import timezone
from typing_extensions import TypedDict

from escalations.actions.intake import record_progress
from escalations.api.decorators import route
from escalations.domain.situation import Situation
from escalations.http.permissions import AGENT
from escalations.http.transaction_serializers import TransactionForm, show_transaction
from escalations.models import Escalation
from escalations.models.choices import Origin, State
from escalations.schemas.findings import Recording
from loose_ends.core.refusals import NotFound
from loose_ends_client.exact_json import storable
from reviewers.models import Queue
from transactions.evidence import Evidence, load_evidence
from transactions.models import Agent, Transaction
from transactions.schemas.parsing import Request, read
from transactions.schemas.values import Id

_NEWEST = 20


class _InUrl(Request):
    id: Id


class EscalationInBrief(TypedDict):
    id: str
    key: str
    origin: Origin
    state: State


class RecordedForm(TransactionForm):
    """`escalations` are newest first. Once there is one, the agent runs only what a remediation tells it."""

    escalations: list[EscalationInBrief]
    warnings: list[str]


@route("PUT", "/transactions/{path:transaction_id}", AGENT, statuses=(201, 200))
def record_transaction(actor: Agent, body: Recording, transaction_id: str) -> tuple[int, RecordedForm]:
    """Record a transaction before anything goes wrong

    Merges like evidence: 201, then 200. Loose Ends escalates it by itself if it is still `running` past its
    `due_at`, or is `completed` with a step not done or an expectation unmet. The id may hold slashes.
    """
    external_id = read(_InUrl, {"id": transaction_id}).id
    recorded = record_progress.record_transaction(external_id, body, actor=actor)
    return 201 if recorded.created else 200, _show(recorded.evidence, recorded.warnings)


@route("GET", "/transactions/{path:transaction_id}", AGENT)
def read_transaction(actor: Agent, transaction_id: str) -> RecordedForm:
    """Read a transaction

    `committed` is `yes`, `no` or `unknown`, from the state of its commit point.
    """
    rows = Transaction.objects.filter(agent=actor, external_id=storable(transaction_id))
    # Steps and attempts are read by separate queries. The lock stops a write from landing between them.
    with atomic():
        if (transaction := rows.select_for_update(no_key=True).first()) is None:
            raise NotFound
        evidence = load_evidence(transaction)
    return _show(evidence, [])


def _show(evidence: Evidence, warnings: list[str]) -> RecordedForm:
    rows = evidence.transaction.escalations.select_related("queue").defer("state_snapshot", "resume", "terms")
    escalations = list(rows.order_by("-pk")[:_NEWEST])
    # Verdicts depend on a queue's settings. With no escalation yet, permits go by the agent's queue.
    transaction = evidence.transaction
    queue = transaction.agent.queue if transaction.uses_permits and not escalations else None
    seen_by = escalations[0] if escalations else Escalation(queue=queue or Queue())
    return {
        **show_transaction(Situation(seen_by, evidence, [], timezone.now())),
        "escalations": [
            {"id": str(each.pk), "key": each.key, "origin": Origin(each.origin), "state": State(each.state)}
            for each in escalations
        ],
        "warnings": warnings,
    }
