from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loose_ends_client.exact_json import InvalidJSON, canonical, dumps, loads, storable

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.decimals(places=30) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xef\xbb\xbf[9007199254740993]", [9007199254740993]),
        ("\ufeff1240.10", Decimal("1240.10")),
        (
            "[NaN, Infinity, -Infinity, 1e5000, 1e-5000]",
            ["NaN", "Infinity", "-Infinity", "1e5000", "1e-5000"],
        ),
        ("1e" + "9" * 30, "1e" + "9" * 30),
        ("7" * 5000, "7" * 5000),
        (r'"\u0000\ud83d"', "\x00\ud83d"),
        ('"' + "[" * 100 + '"', "[" * 100),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_reads_exactly(data, expected):
    assert repr(loads(data)) == repr(expected)


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        (b'\xef\xbb\xbf"a\xff"', "invalid_text", "0xFF at position 5"),
        (b"", "invalid_json", "line 1, column 1"),
        ('{\n"a": }', "invalid_json", "line 2, column 6"),
        ('{"amount": 1, "b": 2, "amount": 9000}', "duplicate_field", '"amount"'),
        ("[" * 65 + "]" * 65, "too_deep", "64"),
        ('{"a":' * 400_000, "too_deep", "64"),
        ("[]" * 70 + '"' + '\\"' * 500_000, "invalid_json", "column 3"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals_name_the_cause(data, code, words):
    with pytest.raises(InvalidJSON, match=words) as refusal:
        loads(data)
    assert refusal.value.code == code


def test_nesting_at_the_limit_is_read():
    text = "[" * 64 + "]" * 63 + ", []]"
    assert dumps(loads(text)) == text


def test_writes_exactly():
    at = datetime(2026, 3, 2, 9, tzinfo=timezone(timedelta(hours=1)))
    written = dumps([Decimal("0.10"), 2**64, float("nan"), Decimal("-Infinity"), at])
    assert written == '[0.10, 18446744073709551616, "NaN", "-Infinity", "2026-03-02T08:00:00Z"]'


def test_storable_spells_out_what_postgresql_refuses_and_loses_no_field():
    stored = storable({"a\x00": ["\ud83d", "😀"], "a\\u0000": 2})
    assert stored == {"a\\u0000 (1)": ["\\ud83d", "😀"], "a\\u0000": 2}


def test_canonical_compares_as_json_does():
    assert canonical({"a": 0.1, "b": 100}) == canonical({"b": Decimal("1.00E2"), "a": Decimal("0.10")})
    assert canonical(-0.0) == canonical(0)
    different = [True, 1, "1", "1e0", [1], None, 10**40, 10**40 + 1, -1, False, 0, 10]
    assert len(set(map(canonical, different))) == len(different)


@settings(derandomize=True, deadline=None)
@given(values)
def test_a_round_trip_keeps_the_value(value):
    assert canonical(loads(dumps(value))) == canonical(value)


def test_the_canonical_text_never_changes_because_stored_digests_rest_on_it():
    moment = datetime(2026, 3, 2, 9, 14, 33, tzinfo=UTC)
    value = {"b": (1200, -30, 0, 10**25, Decimal("0.50"), 1.5, float("nan")), "a": [moment, None, True, "é"]}
    assert canonical(value) == (
        '{"a":["2026-03-02T09:14:33Z",null,true,"\\u00e9"],"b":[12e2,-3e1,0,1e25,5e-1,15e-1,"NaN"]}'
    )
