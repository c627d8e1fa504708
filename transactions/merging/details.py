"""Merges a transaction's own fields."""

from loose_ends_client.rules.phrases import quoted
from transactions.merging.arrival import Arrival
from transactions.money import format_money
from transactions.schemas.evidence import PostedAmount, PostedTransaction


def merge_details(arrival: Arrival, posted: PostedTransaction) -> None:
    transaction = arrival.evidence.transaction
    declared = {"workflow": posted.workflow, "authority_expires_at": posted.authority.expires_at}
    renewed_from, expires_at = transaction.authority_renewed_from, posted.authority.expires_at
    if renewed_from and expires_at and expires_at >= renewed_from:
        # The agent is repeating the date that a manager has replaced.
        del declared["authority_expires_at"]
    elif renewed_from and expires_at:
        arrival.change(transaction, "authority_renewed_from", expires_at)
    arrival.fill(transaction, declared, "transaction")
    for name, value in (("status", posted.status), ("due_at", posted.due_at)):
        if value is not None and value != getattr(transaction, name):
            arrival.change(transaction, name, value)
    merge_amount(arrival, posted.amount)
    if transaction.erased_at:
        return
    described = {
        "intent": posted.intent,
        "authority_granted_by": posted.authority.granted_by,
        "authority_scope": posted.authority.scope,
    }
    arrival.fill(transaction, described, "transaction")
    _merge_references(arrival, posted)
    _merge_preconditions(arrival, posted)


def merge_amount(arrival: Arrival, amount: PostedAmount | None) -> None:
    """Keep the largest absolute amount in each currency, so that thresholds see all that may be paid."""
    if amount is None:
        return
    transaction = arrival.evidence.transaction
    amounts = transaction.amounts
    stored = amounts.pop(amount.currency, None)
    if stored is not None and amount.value.copy_abs() <= stored.copy_abs():
        if amount.value != stored:
            arrival.warn_of_difference("transaction.amount")
        return
    if transaction.amount_value is not None:
        was = format_money(transaction.amount_value, transaction.amount_currency)
        now = format_money(amount.value, amount.currency)
        arrival.warn(f"transaction.amount was {was}, and the agent now asks for {now}.")
    others = {currency: f"{value:f}" for currency, value in amounts.items()}
    arrival.change(transaction, "other_amounts", others or None)
    arrival.change(transaction, "amount_value", amount.value)
    arrival.change(transaction, "amount_currency", amount.currency)
    # A reviewer's edit was of the smaller amount.
    arrival.change(transaction, "edited_amount", None)


def _merge_references(arrival: Arrival, posted: PostedTransaction) -> None:
    transaction = arrival.evidence.transaction
    references = dict(transaction.references)
    for name, value in posted.references.items():
        if value is not None and references.setdefault(name, value) != value:
            arrival.warn_of_difference(f"transaction.references.{name[:80]}")
    if references != transaction.references:
        arrival.change(transaction, "references", references)


def _merge_preconditions(arrival: Arrival, posted: PostedTransaction) -> None:
    transaction = arrival.evidence.transaction
    stored = {precondition["description"]: precondition for precondition in transaction.preconditions}
    added = []
    for index, precondition in enumerate(posted.preconditions):
        if precondition.at:
            arrival.warn_if_ahead(f"transaction.preconditions[{index}].at", precondition.at)
        earlier = stored.get(precondition.description)
        if earlier is None:
            added.append(precondition.model_dump(mode="json"))
        elif precondition.met is None or precondition.met == earlier["met"]:
            continue
        elif precondition.met is False or earlier["met"] is None:
            # Keeping only the stored "met" would hide from the reviewer that it has stopped being true.
            earlier.update(precondition.model_dump(mode="json"))
            arrival.change(transaction, "preconditions", transaction.preconditions)
            if precondition.met is False:
                arrival.warn(
                    f"transaction.preconditions[{index}]: {quoted(earlier['description'])} is no longer met."
                )
        else:
            arrival.warn_of_difference(f"transaction.preconditions[{index}].met")
    if added:
        arrival.change(transaction, "preconditions", [*transaction.preconditions, *added])
