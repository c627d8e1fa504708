"""Renewing an agent's authority, which gives it more time to act on a transaction."""

from uuid import UUID

from escalations.actions.unit_of_work import require_open, working_on
from escalations.models.choices import EventKind
from escalations.schemas.escalations import Renewal
from loose_ends.core.refusals import Invalid
from reviewers.grants import Role
from reviewers.models import Reviewer


def renew_authority(escalation_id: UUID, renewal: Renewal, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor, role=Role.MANAGER) as (work, escalation):
        require_open(escalation)
        if renewal.expires_at <= work.now:
            raise Invalid("expires_at", "Give a time in the future.")
        transaction = work.evidence.transaction
        change = {"from": transaction.authority_expires_at, "to": renewal.expires_at}
        transaction.authority_renewed_from = transaction.authority_renewed_from or change["from"]
        transaction.authority_expires_at = renewal.expires_at
        transaction.save(update_fields=["authority_expires_at", "authority_renewed_from"])
        summary = f"Renewed the agent's permission until {renewal.expires_at:%Y-%m-%d %H:%M} UTC."
        for each in work.open_escalations:
            each.revision += 1
            work.record(
                each, EventKind.AUTHORITY_RENEWED, summary, actor=actor, text=renewal.reason, data=change
            )
