"""Refuses a permit for a transaction that a guard has claimed. The guard's writes leave no evidence here."""

from escalations.actions.permits.refusals import Asking, seconds_to_wait
from escalations.actions.transaction_claims import lock_id
from escalations.models import TransactionClaim
from escalations.models.transaction_claim import Ending
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Retry, StepState, VerdictReason
from loose_ends_client.rules.phrases import named
from reviewers.tokens import digest_of

_REASONS = {StepState.ACCEPTED: VerdictReason.ALREADY_APPLIED}

_claim = compiled(lambda agent, id: TransactionClaim.objects.filter(agent=agent, external_id=id))


def require_no_other_claim(asking: Asking) -> None:
    work, step = asking.standing.work, asking.assessment.step
    lock_id(work.transaction.agent_id, work.transaction.external_id)
    claim = _claim.first(work.transaction.agent_id, work.transaction.external_id)
    if claim is None or asking.remediation:
        return
    if claim.ending == Ending.COMPLETED and step.id in claim.step_ids:
        detail = f"{named(step)} is done. Do not run it again."
        extra = {"reference": None, "response": None}
        raise _refusal("already_applied", StepState.ACCEPTED, detail, **extra)
    if claim.ending in (Ending.COMPLETED, Ending.COMPENSATED):
        detail = f"This transaction was reported as {claim.ending}. New work needs a new id."
        raise _refusal("unsafe", asking.assessment.state, detail)
    is_holder = claim.holder == digest_of(asking.request.claim_holder)
    # Once it has been handed over, the rules decide on each step whose evidence is here.
    is_known = asking.step.attempts or asking.step.starts or step.id not in claim.step_ids
    if (asking.standing.has_escalated and is_known) or (
        is_holder and not (claim.successor or claim.is_revoked)
    ):
        return
    if claim.expires_at > work.now:
        detail = "Another runner has claimed this transaction. Run nothing, and ask again later."
        wait = seconds_to_wait(claim.expires_at - work.now)
        raise _refusal("in_progress", StepState.SUBMITTED, detail, retry_after=wait)
    detail = f"Another runner claimed this transaction and went quiet, so {named(step)} may have happened."
    raise _refusal("in_doubt", StepState.SUBMITTED, f"{detail} Hand it over.", settled_at=None)


def _refusal(code: str, state: StepState, detail: str, **extra: object) -> Conflict:
    """Return a refusal with its own verdict: the stored evidence would call the step safe to run."""
    retry = Retry.CHECK_FIRST if state.in_doubt else Retry.BLOCKED
    reason = _REASONS.get(state, VerdictReason.NOT_ESTABLISHED)
    verdict = {"retry": retry, "reason": reason, "explanation": detail, "until": None}
    return Conflict(code, detail, state=state, verdict=verdict, **extra)
