"""Lets one of an agent's journals claim a transaction's id, so that no other journal repeats its writes.

A claim stores no evidence, and creates no Transaction. So its lock is an advisory one, on the agent and id.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from math import ceil

from django.conf import settings
from django.db.models import F
from django.db.models.functions import Greatest
from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import OPEN, Escalation, TransactionClaim
from escalations.models.transaction_claim import Ending
from escalations.schemas.transaction_claims import TransactionClaiming, TransactionEnding
from loose_ends.core.db.fast import prepared
from loose_ends.core.refusals import Conflict
from loose_ends_client import rules
from reviewers.tokens import digest_of
from transactions.evidence import load_evidence
from transactions.models import Agent, Status, Transaction

# How long a successor has to hand over, before another caller may.
_TIME_TO_HAND_OVER = timedelta(seconds=30)


def claim_transaction(posted: TransactionClaiming, *, actor: Agent) -> tuple[TransactionClaim, bool]:
    """Grant or renew the claim, and return it with whether it is new. Raises Conflict if it is refused."""
    with _locked(posted, actor) as (claim, transaction):
        is_new = claim.pk is None
        refusal = _grant(claim, transaction, posted)
    if refusal:
        # Raised after the commit, so that a takeover is not rolled back.
        raise refusal
    return claim, is_new


def end_transaction(posted: TransactionEnding, *, actor: Agent) -> tuple[bool, bool]:
    """Record the ending. Return whether the caller held the claim, and whether another had taken over."""
    holder = digest_of(posted.holder)
    with _locked(posted, actor) as (claim, _):
        if claim.pk is None:
            # It ran while Loose Ends was out of reach, or a restore has lost its claim.
            claim.holder = holder
        is_holder = claim.holder == holder
        # A run goes on after its escalation, and a refused tool call can still be paused for approval.
        if (is_holder or claim.successor == holder) and claim.ending != Ending.COMPLETED:
            claim.ending, claim.escalation_key = posted.ending, posted.escalation_key
            claim.save()
        return is_holder, claim.successor not in ("", holder)


def revoke_open_claims(restored_at: datetime) -> None:
    """After a restore, stop the holders of unfinished transactions, and wait out any renewal that is lost."""
    renewed_until = F("seconds") * timedelta(seconds=1) + restored_at
    unfinished = TransactionClaim.objects.filter(ending="")
    unfinished.update(is_revoked=True, expires_at=Greatest("expires_at", renewed_until))


def may_be_forgotten(claim: TransactionClaim, agent: Agent) -> bool:
    """Return whether the claim was made so soon after a restore that it may replace one that was lost."""
    if agent.restored_at is None:
        return False
    return 0 <= (claim.created_at - agent.restored_at).total_seconds() < settings.CHECK_AFTER_RESTORE


def lock_id(agent_id: int, external_id: str) -> None:
    prepared.run("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))::text", f"{agent_id}/{external_id}")


@contextmanager
def _locked(
    posted: TransactionClaiming | TransactionEnding, agent: Agent
) -> Iterator[tuple[TransactionClaim, Transaction | None]]:
    """Yield the id's claim, which is unsaved if it is new, and its Transaction if there is one."""
    named = {"agent": agent, "external_id": posted.transaction_id}
    with atomic():
        # Lock in the same order as a request for a permit, and see the Transaction that it may have created.
        rows = Transaction.objects.filter(**named)
        transaction = rows.select_for_update(no_key=True).first()
        lock_id(agent.pk, posted.transaction_id)
        transaction = transaction or rows.first()
        now = timezone.now()
        claim = TransactionClaim.objects.filter(**named).first() or TransactionClaim(
            **named,
            expires_at=now,
            workflow=posted.workflow,
            step_ids=posted.step_ids,
            argument_digests=posted.argument_digests,
            created_at=now,
        )
        yield claim, transaction


def _grant(
    claim: TransactionClaim, transaction: Transaction | None, posted: TransactionClaiming
) -> Conflict | None:
    now, holder = timezone.now(), digest_of(posted.holder)
    if claim.holder != holder and (refusal := _other_arguments(claim, posted)):
        return refusal
    if refusal := _escalated(claim, transaction):
        return refusal
    if claim.ending in (Ending.COMPLETED, Ending.COMPENSATED):
        return _ended(Ending(claim.ending))

    if claim.holder == holder and (claim.successor or claim.is_revoked or claim.ending):
        return _lost()
    if claim.holder == holder or (claim.pk is None and not _is_recorded_by_another(transaction, posted)):
        claim.holder, claim.is_undoing = holder, claim.is_undoing or posted.undoing
        claim.expires_at = max(claim.expires_at, now + timedelta(seconds=posted.seconds))
        claim.seconds = max(claim.seconds, posted.seconds)
        claim.save()
        return None
    return _lost() if posted.resuming else _begun_by_another(claim, transaction, posted, now)


def _is_recorded_by_another(transaction: Transaction | None, posted: TransactionClaiming) -> bool:
    if transaction is None:
        return False
    if transaction.status != Status.RUNNING:
        return True
    return not posted.resuming and (transaction.due_at is not None or transaction.steps.exists())


def _other_arguments(claim: TransactionClaim, posted: TransactionClaiming) -> Conflict | None:
    given = posted.argument_digests
    changed = sorted(
        name for name, first in claim.argument_digests.items() if given.get(name, first) != first
    )
    if changed or (claim.workflow and posted.workflow not in ("", claim.workflow)):
        detail = "This id was claimed for another workflow, or with other arguments. Run nothing."
        return Conflict("transaction_differs", detail, workflow=claim.workflow, arguments=changed)
    return None


def _escalated(claim: TransactionClaim, transaction: Transaction | None) -> Conflict | None:
    if claim.escalation_key:
        found = Escalation.objects.filter(agent=claim.agent_id, key=claim.escalation_key)
    elif transaction:
        found = Escalation.objects.filter(transaction=transaction)
    else:
        return None
    newest = found.order_by("-pk").values_list("pk", flat=True)
    if escalation_id := newest.filter(OPEN).first() or newest.first():
        detail = "This transaction has been handed to a person. Run nothing, and read its escalation."
        return Conflict("transaction_escalated", detail, escalation_id=str(escalation_id))
    return None


def _begun_by_another(
    claim: TransactionClaim, transaction: Transaction | None, posted: TransactionClaiming, now: datetime
) -> Conflict:
    """Say how another caller's run stands. If its time is up, make this caller the one who hands over."""
    holder, busy_until, done = digest_of(posted.holder), [claim.expires_at], []
    if transaction:
        if transaction.status == Status.COMPLETED:
            return _ended(Ending.COMPLETED)
        evidence = load_evidence(transaction)
        found = rules.assess(evidence.step_records(), rules.Conditions(now)).values()
        is_left_over = (each.state.applied or each.state.in_doubt for each in found if not each.step.undoes)
        if transaction.status == Status.ABANDONED and not any(is_left_over):
            return _ended(Ending.COMPENSATED)
        claim.is_undoing |= any(each.step.undoes and each.step.writes for each in found)
        # The record of a refused step may be unfinished, so a person has to see it.
        done = [each.step.id for each in found if each.state.done and not each.finding.found_despite_refusal]
        busy_until += filter(None, [transaction.silent_at])
        # A runner that has reported one permit's result may be about to ask for the next.
        is_between_steps = not set(done) >= set(posted.step_ids)
        permits = (permit for step in evidence.steps.values() for permit in step.permits)
        busy_until += [each.act_before for each in permits if is_between_steps or not each.ended_at]
    if claim.successor != holder and (left := (max(busy_until) - now).total_seconds()) > 0:
        detail = "Another caller is running this transaction. Run nothing, and ask again."
        return Conflict("transaction_in_progress", detail, retry_after=ceil(left))
    # If every step is done, there is nothing left to write, and so nothing to take over.
    if claim.is_undoing or not (posted.step_ids and set(done) >= set(posted.step_ids)):
        claim.successor, claim.expires_at = holder, now + _TIME_TO_HAND_OVER
        claim.save()
    detail = "Another caller began this transaction and went quiet. Run nothing, and hand it over."
    return Conflict("transaction_interrupted", detail, done=done, undoing=claim.is_undoing)


def _ended(ending: Ending) -> Conflict:
    return Conflict("transaction_ended", f"This transaction is already {ending}. Run nothing.", ending=ending)


def _lost() -> Conflict:
    detail = "This transaction may now be in other hands. Write nothing more, and hand over what you know."
    return Conflict("transaction_taken_over", detail)
