"""What the gateway relies on from Loose Ends itself: claims, permits, and how a case closed."""

from contextlib import ExitStack, closing
from itertools import count

import pytest

from loose_ends_client import LooseEnds
from tests.client.gateway.desk import AMOUNT, CHECK, Desk, about, text

IDENTITY = f'[tools.refund]\nidentity = "order"\nrefusals = "funds"\n{AMOUNT}'


@pytest.fixture
def replica(installation, agent, shop, order):
    """Return a function that starts one more gateway, with an empty journal."""
    with ExitStack() as stack:
        numbers = count()

        def start(policy):
            journal = shop.folder / f"journal-{next(numbers)}.db"
            client = stack.enter_context(
                closing(LooseEnds(installation.url, agent["token"], journal=journal))
            )
            return stack.enter_context(Desk(client, shop, policy, name=f"shop-{order}"))

        yield start


def key_of(result, reviewer):
    cases = reviewer.request("GET", "/escalations")["items"]
    return next(each["key"] for each in cases if each["url"] == about(result)["escalation"])


def test_replicas_agree_on_a_refusal_a_success_and_another_amount(replica, shop, reviewer):
    first, second = replica(IDENTITY), replica(IDENTITY)
    assert ["funds" in text(each.refund(cents=2_000_000)) for each in (first, second)] == [True, True]
    assert first.refund(order="7").structured_content["id"] == "re_1"
    assert about(second.refund(order="7", note="Reworded"))["status"] == "done"
    key = key_of(second.refund(order="7", cents=1), reviewer)
    assert key_of(first.refund(order="7", cents=1), reviewer) == key
    reviewer.decide("reject", key=key, reason="Once is enough")
    second.loose_ends.poll()
    assert all("Once is enough" in text(each.refund(order="7", cents=1)) for each in (first, second))
    assert len(shop.ledger) == 1


def test_a_closing_as_unknown_makes_a_repeat_need_approval(replica, shop, reviewer):
    desk = replica("")
    shop.fail("die", "after")
    reviewer.close("unknown", key=key_of(desk.refund(), reviewer))
    key = key_of(desk.refund(), reviewer)
    assert reviewer.read(key)["reason"] == "approval_required" and len(shop.ledger) == 1
    reviewer.decide("approve", key=key)
    desk.loose_ends.poll()
    assert desk.refund().structured_content["id"] == "re_2"


@pytest.mark.parametrize("check", ["", CHECK])
def test_a_call_that_touches_a_name_is_settled_by_a_check_or_a_person(replica, shop, reviewer, order, check):
    desk = replica(f'[tools.refund]\ntouches = "order:{{input.order}}"\nwait_seconds = 0\n{check}')
    shop.fail("die", "after")
    result = desk.refund(order=order)
    if not check:
        reviewer.check("refund", "present", key=(key := key_of(result, reviewer)))
        reviewer.decide("confirm", key=key)
        desk.loose_ends.poll()
    assert about(desk.refund(order=order))["status"] == "done"
    desk.refund(order=order, cents=1)  # The name is free again.
    assert len(shop.ledger) == 2
