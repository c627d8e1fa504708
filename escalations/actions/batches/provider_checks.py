"""Record the results from a provider's export as manual checks by a reviewer."""

from collections.abc import Sequence
from datetime import datetime

from escalations.actions.intake.evidence import add_evidence
from escalations.schemas.escalations import NewEvidence
from escalations.storms.provider_export.findings import Match
from loose_ends.core.refusals import Conflict, Forbidden, NotFound
from loose_ends_client.rules import CheckMethod
from reviewers.models import Reviewer
from transactions.schemas.parsing import read

_LONGEST_ID = 200


def record_matches(matches: Sequence[Match], source: str, at: datetime, *, actor: Reviewer) -> int:
    """Record a check for each match and return the count. Escalations changed since matching are skipped."""
    recorded = 0
    for found in matches:
        escalation = found.situation.escalation
        check = {"at": at, "method": CheckMethod.MANUAL, "result": found.result, "duplicate": found.duplicate}
        check["detail"] = f"In the provider's export {source}, under “{found.reference}”. {found.why}"
        # Two manual checks that give one payment different ids would look like a duplicate charge.
        if not any(each.reference for each in found.situation.failed.step.checks):
            check["reference"] = found.provider_id[:_LONGEST_ID]
        evidence = read(NewEvidence, {"steps": [{"id": escalation.failed_step, "checks": [check]}]})
        try:
            add_evidence(escalation.pk, evidence, actor=actor, revision=escalation.revision)
        except (Conflict, Forbidden, NotFound):
            continue
        recorded += 1
    return recorded
