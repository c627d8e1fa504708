"""A form field for amounts of money, as people type them. It refuses any that can be read in two ways."""

import re
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from babel.numbers import is_currency
from django import forms
from django.db.models import QuerySet

from escalations.pages.settings.fields import ListField
from transactions.models import Transaction
from transactions.money import minor_unit_places

_CODE, _NUMBER = r"[A-Za-z]{3,10}|[A-Za-z][A-Za-z0-9]{2,9}(?= )|[€£$¥]", r"-?[0-9](?:[0-9.,' ]*[0-9])?"
_SYMBOLS = {"€": "EUR", "£": "GBP"}
_COMMON = ("EUR", "USD", "GBP", "CHF", "JPY", "CAD", "AUD")
_AMBIGUOUS = re.compile(r"([1-9][0-9]{0,2})[.,]([0-9]{3})")
_WELL_FORMED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<group>[.,' ])[0-9]{3}(?:(?P=group)[0-9]{3})*|[0-9]+)"
    r"(?:(?!(?P=group))[.,](?P<fraction>[0-9]+))?"
)


class AmountsField(ListField):
    """Amounts by currency, one on each line, as text for the API's schema.

    A code that is not a currency's, such as USDC, is accepted if it is in `stored` or in `reported`.
    """

    separators = "[\n;]|, +"
    stored: dict[str, str] = {}
    reported: QuerySet[Transaction] = Transaction.objects.none()

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(amount_lines(value)) if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, str]:
        amounts: dict[str, str] = {}
        for line in super().clean(value):
            text = " ".join(line.replace("\u2019", "'").split())
            found = re.fullmatch(f"(?P<code>{_CODE}) ?(?P<value>{_NUMBER})", text) or re.fullmatch(
                f"(?P<value>{_NUMBER}) ?(?P<code>{_CODE})", text
            )
            if not found:
                raise forms.ValidationError(
                    f"“{text[:60]}” is not understood. Give a currency and an amount, such as EUR 500."
                )
            code = self._currency(found["code"].upper())
            if code in amounts:
                raise forms.ValidationError(f"{code} is given twice.")
            amounts[code] = _number(found["value"], code, text[:60])
        return amounts

    def _currency(self, code: str) -> str:
        code = _SYMBOLS.get(code, code)
        if not code[0].isalpha():
            raise forms.ValidationError(f"Several currencies use {code}. Give the code, such as USD or JPY.")
        if is_currency(code) or code in self.stored or self.reported.filter(amount_currency=code).exists():
            return code
        close = get_close_matches(code, _COMMON, n=1)
        advice = f"Did you mean {close[0]}?" if close else "Give its three-letter code, such as EUR."
        raise forms.ValidationError(f"{code} is not a known currency, and no case has used it. {advice}")


def amount_lines(amounts: dict[str, str]) -> list[str]:
    """Return stored amounts as lines of text that cannot be misread. The API takes 1.000 to mean one."""
    return [f"{code} {_unambiguous(value)}" for code, value in amounts.items()]


def _unambiguous(number: str) -> str:
    if not _AMBIGUOUS.fullmatch(number):
        return number
    return number[:-1] if number.endswith("0") else f"{number}0"


def _number(typed: str, code: str, line: str) -> str:
    if typed.startswith("-"):
        raise forms.ValidationError(f"“{line}” is negative. Give zero or more: refunds count by their size.")
    if (both := _AMBIGUOUS.fullmatch(typed)) and minor_unit_places(code):
        small = _unambiguous(f"{Decimal(f'{both[1]}.{both[2]}').normalize():f}")
        raise forms.ValidationError(
            f"“{line}” is ambiguous. Write either “{code} {both[1]}{both[2]}” or “{code} {small}”."
        )
    if not (found := _WELL_FORMED.fullmatch(typed)):
        raise forms.ValidationError(f"The separators in “{line}” are unclear. Write it like {code} 1240.50.")
    whole = re.sub("[^0-9]", "", found["whole"])
    return f"{whole}.{found['fraction']}" if found["fraction"] else whole
