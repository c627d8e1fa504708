import pytest
from hypothesis import given
from hypothesis import strategies as st

from client.tests.rules.building import assess, case, expectation, step_in
from loose_ends_client import rules


def edited(old, new, **fields):
    return step_in("confirmed", input=new, unedited_input=old, **fields)


@pytest.mark.parametrize(
    ("old", "new", "expected", "becomes"),
    [
        ({"amount": 90}, {"amount": 31}, 90, 31),
        ({"amount": 90}, {"amount": 31}, 31, 31),
        ({"amount": 90}, {"amount": 31}, [{"total": 90, "fee": 2}], [{"total": 31, "fee": 2}]),
        ({"line": {"sku": "a", "cents": 90}}, {"line": {"sku": "a", "cents": 31}}, 90, 31),
        ({"to": "a@example.com"}, {"to": "b@example.com"}, "a@example.com", "b@example.com"),
        ({"amount": 90}, {"amount": 31}, 1, 1),
        ({"quantity": 1}, {"quantity": 2}, {"quantity": 1, "orders": 1}, {"quantity": 2, "orders": 1}),
        ({"net": 90, "gross": 90}, {"net": 31, "gross": 40}, {"gross": 90}, {"gross": 40}),
        ({"net": 90, "gross": 90}, {"net": 31, "gross": 40}, 90, None),
        ({"quantity": 1}, {"quantity": 2}, 1, None),
        ({"amount": 9000}, {"amount": 3100}, "90.00", None),
        ({"amount": 90}, {"amount": 31}, {"left_to_refund": 0}, None),
        ({"amount": 90}, {"amount": 31}, True, None),
    ],
)
@pytest.mark.parametrize("about", ["charge", None])
def test_how_an_expectation_follows_an_edit(old, new, expected, becomes, about):
    [reading] = rules.read_expectations(
        case(edited(old, new), expectations=(expectation(expected, step=about),))
    )
    assert (None if reading.outdated else reading.expectation.expected) == becomes


def test_an_edit_leaves_another_steps_expectation_alone():
    steps = edited({"amount": 90}, {"amount": 31}), step_in("confirmed", "book")
    [reading] = rules.read_expectations(case(*steps, expectations=(expectation(90, step="book"),)))
    assert (reading.expectation.expected, reading.outdated) == (90, False)


amounts = st.integers(2, 10_000)
shapes = st.sampled_from(
    [lambda n: n, lambda n: {"cents": n}, lambda n: [n], lambda n: f"{n / 100:.2f}", lambda n: 20_001 - n]
)


@given(amounts, amounts, shapes)
def test_paying_the_amount_from_before_an_edit_never_verifies(old, new, shape):
    charge = edited({"amount": old}, {"amount": new})
    found = case(charge, expectations=(expectation(shape(old), (0, shape(old))),))
    assert (rules.reconcile(found, assess(charge)).outcome == "verified") == (old == new)
