"""What a step's own rows show: that it was done, done twice, done for another amount, or undone."""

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
    """An `inconclusive` one is not recorded. `strays` are unmatched payments that could be its charge."""

    situation: Situation
    result: CheckResult
    why: str
    reference: str = ""
    is_off_by_unit: bool = False
    has_unclear_date: bool = False
    provider_id: str = ""
    strays: Sequence[Payment] = ()
    duplicate: bool = False


def unknown(situation: Situation, why: str) -> Match:
    return Match(situation, CheckResult.INCONCLUSIVE, why)


def lines(payments: Sequence[Payment]) -> str:
    numbers = sorted(each.row.line for each in payments)
    return f"line{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)))}"


def from_payments(
    situation: Situation, ours: Sequence[Payment], *, others: Sequence[Payment], siblings: Sequence[Payment]
) -> Match:
    """None of `ours` failed. `others` share its reference, and `siblings` its transaction too."""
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
        return _undone(situation, charges, refunds)
    return _compared(situation, done[0], siblings)


def _undone(situation: Situation, charges: Sequence[Payment], refunds: Sequence[Payment]) -> Match:
    # A status of "refunded" may also stand on a charge that was refunded in part, and on a second charge.
    where, currency = lines([*charges, *refunds]), situation.transaction.amount_currency
    if len(charges) == 1 and charges[0].reading.amount is not None:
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


def _compared(situation: Situation, payment: Payment, siblings: Sequence[Payment]) -> Match:
    asked, currency = situation.transaction.amount_value, situation.transaction.amount_currency
    reading, line, provider_id = payment.reading, payment.row.line, next(iter(payment.ids), "")
    if reading.amount is None or asked is None:
        why = f"It is done, on line {line}. No amount was compared."
        return Match(situation, CheckResult.PRESENT, why, provider_id=provider_id)
    if (expected := amount_due(situation)) is None:
        return unknown(
            situation,
            f"It is done, on line {line}, but a reviewer's edit may have changed the amount. "
            "Compare the row with the edit, and record a check on the escalation.",
        )
    amount, edited = payment.amount(currency), "" if expected == asked else " as edited"
    # Once its type says what a row is, its sign only says whose books these are.
    value = amount.value if reading.type is None else amount.value.copy_sign(expected)
    other = "" if could_be(amount.unit, currency) else amount.unit.upper()
    found, wanted = format_money(value, other or currency), format_money(expected, currency)
    parts = [each.amount(currency) for each in siblings if each.status == Status.DONE]
    total = value + sum(each.value.copy_sign(expected) for each in parts if could_be(each.unit, currency))
    if expected in (value, total) and not other:
        why = f"It is done for {found}{edited}, on line {line}."
        return Match(situation, CheckResult.PRESENT, why, provider_id=provider_id)
    if siblings:
        return unknown(situation, f"Line {line} has {found}, and its share of {wanted} is not known.")
    places = minor_unit_places(currency, reading.minor_units_of)
    if reading.in_minor_units and not other:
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
