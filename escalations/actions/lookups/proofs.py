"""Records that a lookup has found a record. Until then, finding none may only mean that it is misspelt."""

from django.db.transaction import atomic
from django.utils import timezone

from escalations.actions.lookups.marking import mark_due
from escalations.models import Connection, LookupProof
from loose_ends_client.shortened import digest
from transactions.models import Transaction


@atomic
def prove(connection: Connection, step_id: str, transaction: Transaction) -> None:
    """Store the proof, and have the steps that were waiting for it looked up again."""
    unchanged = Connection.objects.filter(pk=connection.pk, version=connection.version)
    if not unchanged.select_for_update(no_key=True):
        return
    _, is_new = LookupProof.objects.get_or_create(
        connection=connection,
        fingerprint=connection.fingerprint(step_id),
        agent_id=transaction.agent_id,
        workflow_digest=digest(transaction.workflow),
        defaults={"step": step_id, "workflow": transaction.workflow, "at": timezone.now()},
    )
    if is_new:
        mark_due(
            connection.steps.filter(
                awaits_proof=True,
                step__external_id=step_id,
                transaction__agent=transaction.agent_id,
                transaction__workflow=transaction.workflow,
            )
        )
