"""Formats amounts of money, and knows each currency's minor units."""

from decimal import Decimal
from functools import lru_cache

from babel.numbers import get_currency_precision, is_currency
from iso4217 import Currency

# Where a provider's own list of minor units departs from ISO 4217.
OWN_MINOR_UNITS = {
    "Stripe": {"ISK": 2, "MGA": 0, "UGX": 2},
    "Adyen": {"CLP": 2, "CVE": 0, "IDR": 0, "ISK": 2},
}
_ISO_MINOR_UNITS = {each.code: each.exponent for each in Currency if each.exponent is not None}


def minor_unit_places(currency: str, provider: str = "") -> int:
    """Return the decimal places of the currency's minor unit. HUF, IDR and others are shown with fewer."""
    return OWN_MINOR_UNITS.get(provider, {}).get(currency, _ISO_MINOR_UNITS.get(currency, 2))


@lru_cache
def _places(currency: str) -> int | None:
    return get_currency_precision(currency) if is_currency(currency) else None


def format_money(value: Decimal, currency: str) -> str:
    """Format an amount with the currency's usual decimals, or with more if needed. It is never rounded."""
    whole, _, fraction = f"{value:,f}".partition(".")
    if (places := _places(currency)) is not None:
        fraction = fraction.rstrip("0").ljust(places, "0")
    return f"{currency} {whole}.{fraction}" if fraction else f"{currency} {whole}"
