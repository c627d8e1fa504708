"""Lookups against a stand-in that has WooCommerce's measured behaviour."""

from dataclasses import replace

import pytest

from loose_ends_client.lookups import Answer, parse_lookup
from tests.support.providers.woocommerce import WooCommerce

from .asking import NOW, URL, ago, look, outcome, question, reader

ORDER = {"record": "order", "match": {"meta_data.ref": "{references.order}"}, "expect": {"total": 100}}
REFUND = {
    "record": "refund",
    "match": {"order_id": "{input.order_id}", "meta_data.ref": "{references.order}"},
    "expect": {"amount": "{input.amount}"},
}
OURS = {"ref": "1042"}


@pytest.fixture
def shop():
    return WooCommerce(lambda: NOW)


@pytest.mark.parametrize(
    ("status", "result"),
    [
        ("processing", "present"),
        ("shipped", "present"),
        ("pending", "differs"),
        ("on-hold", "pending"),
        ("failed", "absent"),
        ("cancelled", "undone"),
        ("refunded", "undone"),
        ("trash", "undone"),
    ],
)
def test_an_order_among_others_in_each_status(shop, status, result):
    shop.add_order(meta=OURS, status=status)
    for number in range(120):
        shop.add_order(meta={"ref": f"other-{number}"})
    assert outcome(look("woocommerce", shop, ORDER)) == result
    assert outcome(look("woocommerce", shop, ORDER, question("1043"))) == "absent"
    assert outcome(look("woocommerce", shop, {**ORDER, "expect": {"status": status}})) == "present"


def test_an_order_that_is_refunded_in_two_parts(shop):
    order = shop.add_order(meta=OURS)
    assert look("woocommerce", shop, ORDER).link == f"{URL}/wp-admin/post.php?post=1&action=edit"
    shop.add_refund(order, "10.00")
    assert look("woocommerce", shop, ORDER).detail == "Order 1 has 10.00 of 100.00 refunded."
    shop.add_refund(order, "90.00")
    assert outcome(look("woocommerce", shop, ORDER)) == "undone"


def test_an_order_that_leaves_the_trash_or_enters_it_during_the_look(shop):
    for before, after in ("trash", "processing"), ("processing", "trash"):
        for moves_at in (2, 3):
            shop = WooCommerce(lambda: NOW)
            order = shop.add_order(meta=OURS, status=before)
            shop.before_get = lambda s=shop, o=order, n=moves_at, to=after: (
                len(s.requests) == n and o.update(status=to)
            )
            assert outcome(look("woocommerce", shop, ORDER)) in ("present", "undone")


def test_orders_share_their_pages_and_skip_history(shop):
    for _ in range(500):
        shop.add_order(at=ago(days=1))
    round, lookup = reader("woocommerce", shop), parse_lookup("woocommerce", {"step": "order", **ORDER})
    assert {outcome(round.look(lookup, question(n, first=ago(seconds=n)))) for n in range(200)} == {"absent"}
    assert round.requests == 3


def test_a_refund(shop):
    order = shop.add_order(total="1000.00")

    def ask(order_id=order["id"]):
        return look("woocommerce", shop, REFUND, question(order_id=order_id, amount=10))

    shop.add_refund(order, "10.00", meta=OURS, at=ago(days=7))
    shop.add_refund(order, "7.00")
    assert outcome(ask()) == "absent"
    refund = shop.add_refund(order, "10.00")
    assert (outcome(ask()), ask().voids_absence) == ("unclear", True)
    refund["meta_data"] = [{"id": 1, "key": "ref", "value": "1042"}]
    for _ in range(110):
        shop.add_refund(order, "1.00")
    assert (outcome(ask()), ask("1").reference) == ("present", str(refund["id"]))
    assert [outcome(ask(each)) for each in (999, "1/../2", "1,2", 0)] == ["value"] * 4
    shop.refunds.remove((order["id"], refund))
    assert outcome(ask()) == "unfinished"


def test_a_customer_in_any_role(shop):
    customers = {"record": "customer", "match": {"email": "{references.order}"}}
    shop.add_customer("Ada@example.com", role="editor")
    shop.add_customer("bo@example.com", at=ago(days=7))
    asked = ["ada@example.com", "bo@example.com", "cy@example.com", "ada@example.com,x&role=customer"]
    found = [outcome(look("woocommerce", shop, customers, question(each))) for each in asked]
    assert found == ["present", "absent", "absent", "absent"]


def test_a_site_without_permalinks_or_with_a_php_notice(shop):
    shop.add_order(meta=OURS)
    shop.has_wp_json = False
    assert outcome(look("woocommerce", shop, ORDER)) == "present"
    assert sum("wp-json" in each for each in shop.requests) == 1
    get = shop.get
    shop.get = lambda url: replace(
        sent := get(url), body=b"<br />\n<b>Notice</b>: in x.php<br />" + sent.body
    )
    assert outcome(look("woocommerce", shop, ORDER)) == "present"


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, {}, b"[]"),
        Answer(200, {"X-WP-Total": "0", "X-WP-TotalPages": "0"}, b'[{"id": 1, "refunds": []'),
        Answer(200, {"X-WP-Total": "0", "X-WP-TotalPages": "0"}, b'Notice: x\n[{"id": 1, "refunds": []'),
        Answer(404, {}, b'{"code": "rest_no_route"}'),
    ],
)
def test_an_answer_of_the_wrong_shape(shop, answer):
    shop.faults = [answer] * 9
    for definition in ORDER, {"record": "order", "match": {"id": "{references.order}"}}:
        assert outcome(look("woocommerce", shop, definition)) == "bad_answer"
