"""Derive a check result from a step's rows: done, done twice, done for another amount, or undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from escalations.domain.situation import Situation
from escalations.storms.provider_export.amount_due import amount_due
from escalations.storms.provider_export.amounts import could_be
from escalations.storms.provider_export.payments import Payment
from escalations.storms.provider_export.statuses import RowType, Status
from loose_ends_client.rules import CheckResult
from loose_ends_client.rules.phrases import listed
from transactions.money import OWN_MINOR_UNITS, format_money, minor_unit_places


@dataclass(frozen=True)
class Match:
    """What the export shows about one failed step. An inconclusive match is not recorded as a check.

    `unmatched` lists the payments of no known transaction that could be this step's charge.
    """

    situation: Situation
    result: CheckResult
    why: str
    reference: str = ""
    is_off_by_unit: bool = False
    has_unclear_date: bool = False
    provider_id: str = ""
    unmatched: Sequence[Payment] = ()
    duplicate: bool = False


def unknown(situation: Situation, why: str) -> Match:
    return Match(situation, CheckResult.INCONCLUSIVE, why)


def lines(payments: Sequence[Payment]) -> str:
    numbers = sorted(each.row.line for each in payments)
    return f"line{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)))}"


def from_payments(
    situation: Situation, ours: Sequence[Payment], *, others: Sequence[Payment], siblings: Sequence[Payment]
) -> Match:
    """Return the result shown by `ours`, the step's own payments, none of which failed.

    `others` are other payments with the same reference. `siblings` are those among them that belong to
    another step of the same transaction.
    """
    pending = [each for each in ours if each.kind is None or each.status == Status.PENDING]
    charges = [each for each in ours if each.kind == RowType.WRITE and each.status != Status.PENDING]
    refunds = [each for each in ours if each.kind == RowType.UNDO]
    done = [each for each in charges if each.status == Status.DONE]
    if len(done) > 1:
        return Match(
            situation, CheckResult.DIFFERS, f"It is done more than once, on {lines(done)}.", duplicate=True
        )
    if pending:
        return unknown(situation, f"It is not final, on {lines(pending)}.")
    if refunds and others:
        return unknown(
            situation, f"The refund on {lines(refunds)} could be of the payment on {lines(others)}."
        )
    currency = situation.transaction.amount_currency
    if refunds or len(charges) > len(done) or done[0].refunded(currency):
        return _compare_refunds(situation, charges, refunds)
    return _compare_amount(situation, done[0], siblings)


def _compare_refunds(situation: Situation, charges: Sequence[Payment], refunds: Sequence[Payment]) -> Match:
    # The status "refunded" may also mark a partly refunded charge, or a second charge.
    where, currency = lines([*charges, *refunds]), situation.transaction.amount_currency
    if len(charges) == 1 and charges[0].mapping.amount is not None:
        paid = charges[0].amount(currency)
        amounts = [each.amount(currency) for each in refunds]
        in_rows = sum(abs(each.value) for each in amounts if each.unit.upper() == paid.unit.upper())
        given_back = max(Decimal(in_rows), charges[0].refunded(currency))
        if given_back and given_back == abs(paid.value):
            return Match(situation, CheckResult.UNDONE, f"It is done, then undone in full, on {where}.")
        if given_back:
            unit = currency if could_be(paid.unit, currency) else paid.unit.upper()
            part, whole = (format_money(each, unit) for each in (given_back, abs(paid.value)))
            return Match(situation, CheckResult.DIFFERS, f"{part} of {whole} was refunded: see {where}.")
    return Match(situation, CheckResult.DIFFERS, f"Some or all of it was undone: see {where}.")


def _compare_amount(situation: Situation, payment: Payment, siblings: Sequence[Payment]) -> Match:
    asked, currency = situation.transaction.amount_value, situation.transaction.amount_currency
    mapping, line, provider_id = payment.mapping, payment.row.line, next(iter(payment.ids), "")
    if mapping.amount is None or asked is None:
        why = f"It is done, on line {line}. No amount was compared."
        return Match(situation, CheckResult.PRESENT, why, provider_id=provider_id)
    if (expected := amount_due(situation)) is None:
        return unknown(
            situation,
            f"It is done, on line {line}, but a reviewer's edit may have changed the amount. "
            "Compare the row with the edit, and record a check on the case.",
        )
    amount, edited = payment.amount(currency), "" if expected == asked else " as edited"
    # With a type column the sign is ignored: it only shows whose side of the books the export is from.
    value = amount.value if mapping.type is None else amount.value.copy_sign(expected)
    other = "" if could_be(amount.unit, currency) else amount.unit.upper()
    found, wanted = format_money(value, other or currency), format_money(expected, currency)
    parts = [each.amount(currency) for each in siblings if each.status == Status.DONE]
    total = value + sum(each.value.copy_sign(expected) for each in parts if could_be(each.unit, currency))
    if expected in (value, total) and not other:
        why = f"It is done for {found}{edited}, on line {line}."
        return Match(situation, CheckResult.PRESENT, why, provider_id=provider_id)
    if siblings:
        return unknown(situation, f"Line {line} has {found}, and its share of {wanted} is not known.")
    places = minor_unit_places(currency, mapping.minor_units_of)
    if mapping.in_minor_units and not other:
        for provider in ("", *OWN_MINOR_UNITS):
            if value.scaleb(places - minor_unit_places(currency, provider)) == expected:
                return unknown(
                    situation,
                    f"Line {line} has {found}, or {wanted} as {provider or 'ISO 4217'} counts cents. "
                    "Choose whose cents these are.",
                )
    return Match(
        situation,
        CheckResult.DIFFERS,
        f"Line {line} has {found}, not {wanted}{edited}.",
        is_off_by_unit=not other and expected in (value.scaleb(places), value.scaleb(-places)),
    )
