from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transactions.edited_amounts import amount_after

ASKED = Decimal("620.00")


@pytest.mark.parametrize(
    ("declared", "edits", "after"),
    [
        ({"amount": "620.00"}, {"amount": "310"}, "310"),
        ({"amount": -620}, {"amount": -310}, "310"),
        ({"amount": 620}, {"amount": 0}, "0"),
        ({"refund": {"total": 62000}}, {"refund": {"total": 31050}}, "310.50"),
        ({"amount": "620"}, {"amount": "620.0"}, None),
        ({"amount": "620"}, {"amount": "half"}, None),
        ({"amount": 100}, {"amount": 50}, None),
        ({"order": 620}, {"order": 621}, None),
        ({"amount": 620, "currency": "EUR"}, {"amount": 310, "currency": "USD"}, None),
        ({"amount": 620, "total": 620}, {"amount": 310, "total": 300}, None),
    ],
)
def test_only_a_clear_edit_of_the_amount_changes_it(declared, edits, after):
    assert amount_after([(declared, declared | edits)], ASKED, "EUR") == (after and Decimal(after))


@given(st.integers(1, 10**12), st.integers(0, 10**12), st.sampled_from([("EUR", 2), ("JPY", 0), ("KWD", 3)]))
def test_minor_units_follow_the_currency(old, new, unit):
    currency, places = unit
    found = amount_after([({"amount": old}, {"amount": new})], Decimal(old).scaleb(-places), currency)
    assert found == (None if old == new else Decimal(new).scaleb(-places))
