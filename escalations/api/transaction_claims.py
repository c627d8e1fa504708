"""The routes under /transaction-claims. The transaction's id is in the body, because it may hold slashes."""

from datetime import datetime

from typing_extensions import TypedDict

from escalations.actions import transaction_claims
from escalations.api.decorators import route
from escalations.http.permissions import AGENT
from escalations.schemas.transaction_claims import TransactionClaiming, TransactionEnding
from transactions.models import Agent


class TransactionClaimForm(TypedDict):
    """By `act_before`, every write must have ended or been abandoned.

    With `check_first`, a recent restore may have lost an earlier claim, so look for its writes first.
    """

    transaction_id: str
    act_before: datetime
    check_first: bool


class TransactionEndingForm(TypedDict):
    """Without `is_holder`, another caller ran it too. With `was_taken_over`, send the evidence."""

    transaction_id: str
    is_holder: bool
    was_taken_over: bool


@route("POST", "/transaction-claims", AGENT, statuses=(201, 200))
def claim_transaction(actor: Agent, body: TransactionClaiming) -> tuple[int, TransactionClaimForm]:
    """Claim a transaction's id before its first write

    201 for one `holder`, which repeats the call to renew it (200). On any 409 (`transaction_differs`,
    `transaction_escalated`, `transaction_ended`, `transaction_in_progress`, `transaction_interrupted`,
    `transaction_taken_over`), write nothing.
    """
    claim, is_new = transaction_claims.claim_transaction(body, actor=actor)
    return 201 if is_new else 200, {
        "transaction_id": claim.external_id,
        "act_before": claim.expires_at,
        "check_first": transaction_claims.may_be_forgotten(claim, actor),
    }


@route("POST", "/transaction-claims/ending", AGENT)
def end_transaction(actor: Agent, body: TransactionEnding) -> TransactionEndingForm:
    """Report how a claimed transaction ended

    Later claims on its id are refused with this ending, for good.
    """
    is_holder, was_taken_over = transaction_claims.end_transaction(body, actor=actor)
    return {"transaction_id": body.transaction_id, "is_holder": is_holder, "was_taken_over": was_taken_over}
