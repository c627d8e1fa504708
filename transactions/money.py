"""Amounts as people read them."""

from decimal import Decimal
from functools import lru_cache

from babel.numbers import get_currency_precision, is_currency


@lru_cache
def _places(currency: str) -> int | None:
    return get_currency_precision(currency) if is_currency(currency) else None


def format_money(value: Decimal, currency: str) -> str:
    """With the currency's own decimals, and any further ones that are not zero: nothing is rounded."""
    whole, _, fraction = f"{value:,f}".partition(".")
    if (places := _places(currency)) is not None:
        fraction = fraction.rstrip("0").ljust(places, "0")
    return f"{currency} {whole}.{fraction}" if fraction else f"{currency} {whole}"
