"""What is stored as JSON reads back the same, and holds nothing that PostgreSQL refuses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loose_ends_client import exact_json

TEXTS = st.text(st.characters(exclude_categories=()), max_size=8)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.decimals() | st.floats() | st.text() | st.just(10**500)
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10
)


@given(VALUES)
def test_the_quick_reader_of_stored_json_agrees_with_the_strict_one(value):
    text = exact_json.dumps(value)
    assert repr(exact_json.loads_stored(text)) == repr(exact_json.loads(text))


@pytest.mark.parametrize(
    ("text", "stored"),
    [("a\x00b", "A\\U0000B"), ("\ud800é\udfff", "\\UD800É\\UDFFF"), ("é \\u0000 😀", "é \\u0000 😀")],
)
def test_only_a_text_that_needed_escapes_is_passed_on(text, stored):
    assert exact_json.storable(text, str.upper) == stored


@given(TEXTS)
def test_any_text_can_be_stored_and_storing_it_again_changes_nothing(text):
    stored = exact_json.storable(text)
    assert b"\x00" not in stored.encode()
    assert exact_json.storable(stored) == stored
