"""What a lookup finds, with a stand-in for Stripe."""

from datetime import timedelta
from decimal import Decimal

import pytest

from loose_ends_client.lookups import Answer, Cause, Question, Unread, parse_lookup
from loose_ends_client.shortened import shorten
from tests.support.providers.stripe import Stripe

from .asking import CHARGE, NOW, ago, look, outcome, question, reader

LOOKUP = parse_lookup("stripe", CHARGE)
FAILED, PENDING = {"status": "failed"}, {"status": "pending"}
REFUNDED = {"refunded": True, "amount_refunded": 5000}


@pytest.fixture
def stripe():
    return Stripe(lambda: NOW)


@pytest.mark.parametrize(
    ("charges", "result", "words"),
    [
        ([], "absent", "No new charge has metadata.order “1042”."),
        ([{}], "present", "Charge ch_000001 is as expected."),
        ([FAILED, FAILED], "absent", "ch_000001 failed"),
        ([FAILED, {}], "present", "ch_000002"),
        ([PENDING], "pending", "is still pending"),
        ([REFUNDED], "undone", "was refunded"),
        ([REFUNDED, {}], "present", "ch_000002 is as expected. Charge ch_000001 was refunded."),
        ([{"amount_refunded": 1000}], "differs", "has 1000 of 5000 refunded"),
        ([{"captured": False}], "differs", "not captured"),
        ([{"disputed": True}], "differs", "disputed"),
        ([{"amount": 4999}], "differs", "its amount is 4999, not 5000."),
        ([{"amount": 50}], "differs", "other units"),
        ([{}, {}], "differs", "2 charges match where one was meant"),
        ([{}, PENDING], "differs", "2 charges match"),
        ([{"status": "new_kind"}], "unclear", "unknown status"),
        ([{"at": ago(minutes=8)}], "present", ""),
        ([{"at": ago(minutes=8, seconds=1)}], "absent", "was made before this step began"),
        ([{"at": ago(days=7)}, {}], "present", "ch_000002"),
    ],
)
def test_the_findings(stripe, charges, result, words):
    for charge in charges:
        stripe.add(order=1042, **charge)
    stripe.add(order=10420), stripe.add()
    found = look("stripe", stripe, CHARGE)
    assert (outcome(found), found.has_matched) == (result, bool(charges))
    assert words in found.detail
    assert found.voids_absence == (result in ("pending", "unclear"))
    assert found.duplicate == (len(found.matches) == 2 and result == "differs")


def test_a_finding_keeps_only_what_was_compared(stripe):
    stripe.add(order=1042, receipt_email="ada@example.com", metadata={"order": "1042", "note": "private"})
    found = look("stripe", stripe, CHARGE)
    assert (found.reference, found.status, found.matches) == ("ch_000001", "succeeded", ("ch_000001",))
    assert found.link == "https://dashboard.stripe.com/test/payments/ch_000001"
    assert found.fields == {"metadata.order": "1042", "amount": 5000}
    assert "ada@" not in repr(found) and "private" not in repr(found)


@pytest.mark.parametrize(
    ("stored", "given", "result"),
    [
        ("1042", 1042, "present"),
        ("1042", Decimal("1042.0"), "unclear"),
        ("01042", "1042", "unclear"),
        ("#1042", 1042, "unclear"),
        ("ab-1", " AB-1", "unclear"),
        ("A &amp; B", "A & B", "unclear"),
        ("é", "e\u0301", "unclear"),
        ("0" * 31 + "a", "00000000-0000-0000-0000-00000000000A", "unclear"),
        ("2026-01-01T01:00:00+01:00", "2026-01-01T00:00:00Z", "present"),
        ("1767225600", "2026-01-01T00:00:00Z", "present"),
        ("1767225600000", "2026-01-01T00:00:00Z", "present"),
        ("2026-01-01T00:00:00Z", 1767225600, "present"),
        ("1767225600000", 1767225600, "absent"),
        ("9007199254740993", 9007199254740992, "absent"),
        ("{input.amount}", "{input.amount}", "present"),
    ],
)
def test_a_value_written_another_way_is_not_absent(stripe, stored, given, result):
    stripe.add(order=stored)
    assert outcome(look("stripe", stripe, CHARGE, question(given))) == result


@pytest.mark.parametrize(
    ("input", "why"),
    [
        ({}, "did not give"),
        (None, "did not give"),
        ({"id": " "}, "did not give"),
        ({"id": "None"}, "did not give"),
        ({"id": "card [redacted]"}, "was redacted"),
        ("[redacted]", "was redacted"),
        ("[erased]", "was erased"),
        ({"id": "[erased: another value]"}, "was erased"),
        ({"id": shorten("x" * 900, 100)}, "was shortened"),
        (shorten({"id": "x" * 900}, 100), "was shortened"),
        ({"id": ["1", "2"]}, "is a list"),
        ({"id": "\ud800"}, "not valid text"),
    ],
)
def test_an_unusable_value_makes_no_request_and_does_not_blame_the_connection(stripe, input, why):
    definition = {"record": "charge", "match": {"description": "Order {input.id}"}}
    found = look("stripe", stripe, definition, Question({"input": input}, NOW))
    assert (outcome(found), found.cause.is_the_connections, stripe.requests) == ("value", False, [])
    assert "input.id" in found.detail and why in found.detail


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (401, "denied"),
        (403, "denied"),
        (429, "rate_limited"),
        (503, "provider_error"),
        (TimeoutError(), "unreachable"),
        (Unread(Cause.UNREACHABLE, "The address is not allowed."), "unreachable"),
        (302, "bad_answer"),
        (404, "bad_answer"),
        (Answer(200, {}, b"<html>Sign in</html>"), "bad_answer"),
        (Answer(200, {}, b"[]"), "bad_answer"),
        (Answer(200, {}, b'{"data": []}'), "bad_answer"),
        (
            Answer(200, {}, b'{"has_more": false, "data": [{"id": "cus_1", "object": "customer"}]}'),
            "bad_answer",
        ),
    ],
)
def test_a_failure_on_a_later_page_is_the_connections_and_is_asked_once(stripe, fault, cause):
    for order in range(150):
        stripe.add(order=order)
    stripe.faults = [None, fault]
    round = reader("stripe", stripe)
    unseen, seen = (round.look(LOOKUP, question(order)) for order in (1042, 149))
    assert (outcome(unseen), outcome(seen), round.failure.cause, round.requests) == (cause, cause, cause, 2)
    assert (unseen.voids_absence, seen.voids_absence) == (False, True)
    assert round.failure.retry_after == (30 if fault == 429 else None)


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_retry_after_is_kept_whatever_else_fails_in_the_round(stripe, status):
    stripe.faults = [403, Answer(status, {"Retry-After": "90"}, b"{}")]
    round, refunds = reader("stripe", stripe), parse_lookup("stripe", {**CHARGE, "record": "refund"})
    for lookup in (LOOKUP, refunds, LOOKUP):
        round.look(lookup, question())
    assert (round.failure.retry_after, round.requests) == (90, 2)


def test_an_outage_of_400_shares_its_pages_and_is_dated_by_the_first(stripe):
    for number in range(2000):
        stripe.add(order=f"old-{number}", at=ago(hours=1, seconds=number))
    for order in range(0, 400, 2):
        stripe.add(order=order, customer=f"cus_{order}", at=ago(seconds=order // 4))
    definition = {**CHARGE, "match": {**CHARGE["match"], "customer": "cus_{references.order}"}}
    round = reader("stripe", stripe, now=lambda: NOW + timedelta(seconds=len(stripe.requests)))
    found = [round.look(parse_lookup("stripe", definition), question(order)) for order in range(400)]
    assert list(map(outcome, found)) == ["present", "absent"] * 200
    assert ({each.at for each in found}, len(stripe.requests)) == ({NOW}, 3)
    assert not any("search" in each for each in stripe.requests)


def test_an_old_step_runs_out_of_pages_unless_it_has_a_list_of_its_own(stripe):
    stripe.add(order=1042, customer="cus_1", at=ago(days=2))
    for number in range(1500):
        stripe.add(at=ago(minutes=number))
    old = question(first=ago(days=2))
    unfinished = look("stripe", stripe, CHARGE, old, max_pages=12)
    assert (outcome(unfinished), len(stripe.requests)) == ("unfinished", 12)
    by_customer = {"record": "charge", "match": {"customer": "cus_1", **CHARGE["match"]}}
    assert outcome(look("stripe", stripe, by_customer, old, max_pages=12)) == "present"
    assert outcome(look("stripe", stripe, by_customer, old, max_pages=1, is_shared=False)) == "present"


def test_a_wrong_clock_or_a_late_dated_attempt_leaves_doubt(stripe):
    stripe.add(order=1042, at=ago(hours=1))
    assert outcome(look("stripe", stripe, CHARGE)) == "absent"
    assert outcome(look("stripe", stripe, CHARGE, question(earliest=ago(hours=1)))) == "unclear"
    assert outcome(look("stripe", stripe, CHARGE, question(first=None))) == "unclear"
    stripe.now = lambda: ago(hours=1)
    assert outcome(look("stripe", stripe, CHARGE)) == "unclear"
    assert outcome(look("stripe", stripe, CHARGE, now=stripe.now)) == "unclear"


def test_a_page_from_a_cache_is_dated_by_its_age(stripe):
    stripe.faults = [Answer(200, {"Age": "600"}, b'{"has_more": false, "data": []}')]
    assert look("stripe", stripe, CHARGE).at == ago(minutes=10)


def test_a_misspelt_field_is_not_absent(stripe):
    stripe.add(description="1042", billing_details={"email": None})
    for field in ("descripton", "billing_details.emial"):
        found = look("stripe", stripe, {"record": "charge", "match": {field: "{references.order}"}})
        assert found.detail == f"No charge has a field called {field}. Check the lookup."


def test_refunds(stripe):
    refunds = {"record": "refund", "match": {"charge": "{input.charge}", "amount": "{input.amount}"}}

    def ask(amount=5000, charge="ch_1"):
        return outcome(look("stripe", stripe, refunds, question(charge=charge, amount=amount)))

    stripe.add("refund", charge="ch_1", at=ago(days=7))
    assert (ask(), ask(charge="pi_1"), ask(charge="ch_1&limit=1")) == ("absent", "value", "absent")
    refund = stripe.add("refund", charge="ch_1")
    assert [ask(), ask("5000"), ask("50.00"), ask("50,00")] == ["present", "present", "unclear", "unclear"]
    for status, result in {"pending": "pending", "failed": "absent", "canceled": "undone"}.items():
        refund["status"] = status
        assert ask() == result
    assert not any("limit=1&" in each + "&" for each in stripe.requests)


@pytest.mark.parametrize(
    ("intent", "charge", "result"),
    [
        ({}, {}, "present"),
        ({}, REFUNDED, "undone"),
        ({"status": "processing"}, {}, "pending"),
        ({"status": "canceled"}, {}, "undone"),
        ({"status": "requires_capture"}, {}, "differs"),
        ({"status": "requires_payment_method"}, {}, "differs"),
        ({"status": "requires_payment_method", "last_payment_error": {"code": "declined"}}, FAILED, "absent"),
    ],
)
def test_payment_intents(stripe, intent, charge, result):
    stripe.add("payment_intent", order=1042, latest_charge=stripe.add(**charge)["id"], **intent)
    assert outcome(look("stripe", stripe, {**CHARGE, "record": "payment intent"})) == result


def test_a_step_may_mean_to_hold_or_to_capture(stripe):
    charge = stripe.add(order=1042, captured=False)
    assert outcome(look("stripe", stripe, {**CHARGE, "expect": {"captured": False}})) == "present"
    charge["created"] -= 5 * 86400
    capture = {**CHARGE, "changes": True, "expect": {"captured": True}}
    assert outcome(look("stripe", stripe, capture)) == "differs"
    assert outcome(look("stripe", stripe, {**capture, "before": {"captured": False}})) == "absent"
    charge["captured"] = True
    assert outcome(look("stripe", stripe, capture)) == "present"
    assert outcome(look("stripe", stripe, capture, question("other"))) == "unclear"


def test_the_count_that_ends_a_shortened_list_is_not_a_value(stripe):
    input = shorten({"ids": [f"order-{number}" for number in range(90)]}, 100)
    last = len(input["ids"]) - 1
    definition = {"record": "charge", "match": {"description": f"{{input.ids.{last}}}"}}
    assert "was shortened" in look("stripe", stripe, definition, Question({"input": input}, NOW)).detail
