"""A default title says what went wrong, so it is still true after a check finds the answer."""

import pytest

from loose_ends_client import Rejected


@pytest.mark.parametrize(
    ("error", "ending"),
    [(TimeoutError(), "timed out"), (Rejected("No funds"), "was refused")],
)
def test_a_default_title_says_how_the_attempt_ended(client, fake, shop, error, ending):
    shop.fail("charge", error)
    shop.checkout(client, charge={"check": None}, reserve={"undo": None})(1)
    [handoff] = fake.handoffs
    assert handoff["title"].endswith(f"” {ending}")
