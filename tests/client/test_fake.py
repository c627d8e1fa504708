"""The fake merges evidence and closes on it as the server does."""

from datetime import timedelta

import pytest

from loose_ends_client import Refused


def hand_over(client, seconds_ago=600, **facts):
    attempt = {"id": "first", "at": client.now() - timedelta(seconds=seconds_ago), "outcome": "timeout"}
    step = {"id": "charge", "attempts": [attempt], **facts}
    expectation = {"id": "paid", "step": "charge", "expected": 1}
    client.escalate("order-7", "Timed out", transaction={"steps": [step], "expectations": [expectation]})
    return attempt


def test_later_evidence_closes_what_a_result_left_open(client, fake):
    client.on_remediation(lambda _: "succeeded")
    hand_over(client)
    fake.check("charge", "absent")
    assert fake.decide("retry").state == "open"
    assert client.add_evidence("order-7", expectations=[{"id": "paid", "observed": 1}]).outcome == "verified"


def test_a_record_that_is_sent_again_cancels_no_decision(client, fake):
    attempt = hand_over(client)
    fake.check("charge", "absent")
    assert fake.decide("retry").state == "remediating"
    assert (
        client.add_evidence("order-7", steps=[{"id": "charge", "attempts": [attempt]}]).state == "remediating"
    )


@pytest.mark.parametrize(("declared", "corrected"), [(10, 3600), (3600, 10)])
def test_the_longer_settle_time_holds(client, fake, declared, corrected):
    hand_over(client, settle_seconds=declared)
    client.add_evidence("order-7", steps=[{"id": "charge", "settle_seconds": corrected}])
    fake.check("charge", "absent")
    with pytest.raises(Refused, match="unsafe"):
        fake.decide("retry")
