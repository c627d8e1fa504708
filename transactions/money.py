"""Amounts as people read them."""

from decimal import Decimal

from babel.numbers import get_currency_precision, is_currency


def format_money(value: Decimal, currency: str) -> str:
    """With the currency's own decimals, and any further ones that are not zero: nothing is rounded."""
    whole, _, fraction = f"{value:,f}".partition(".")
    if is_currency(currency):
        fraction = fraction.rstrip("0").ljust(get_currency_precision(currency), "0")
    return f"{currency} {whole}.{fraction}" if fraction else f"{currency} {whole}"
