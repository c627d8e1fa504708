"""Saving, deleting and trying connections, through the API."""

import pytest

from escalations.models import Connection
from loose_ends.core.encryption import seal, using_keys
from loose_ends.core.sealed_columns import seal_again
from loose_ends.ops.doctor.keys import examine
from loose_ends_client.lookups import Answer
from reviewers.models import Change
from tests.escalations.actions.retention.planting import columns_holding
from tests.support.connections import CHARGE


def test_a_secret_is_sealed_never_shown_and_kept_when_left_out(connected):
    secret = connected.stripe.secret
    shown = connected.save(secret=None, watch_days=5)
    assert (shown["has_secret"], shown["watch_days"], shown["lookups"]) == (True, 5, [CHARGE])
    assert (
        connected.admin.get("/connections")["items"]
        == [shown]
        == [connected.admin.get("/connections/Stripe")]
    )
    assert secret not in str(shown)
    assert columns_holding(secret) == set()
    connected.prove()
    changes = Change.objects.filter(subject="connection stripe").order_by("pk")
    assert [each.after.get("secret") for each in changes] == ["set", None]


def test_a_stored_secret_is_not_sent_to_a_new_address(connected):
    refused = connected.save(422, secret=None, url=f"{connected.url}/elsewhere")
    assert refused["errors"][0]["path"] == "secret"
    assert connected.read()["url"] == connected.url


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"kind": "strpie"}, "kind"),
        ({"url": "api.stripe.com"}, "url"),
        ({"secret": "pk_" + "live_1"}, "secret"),
        ({"queues": []}, "queues"),
        ({"queues": ["paymnets"]}, "queues[0]"),
        ({"lookup": []}, "lookup"),
        ({"per_second": 0}, "per_second"),
        ({"lookups": [CHARGE, CHARGE]}, "lookups[1].step"),
        ({"lookups": [CHARGE | {"match": {"id": "{refs.order}"}}]}, "lookups[0].match.id"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(connected, changes, path):
    before = connected.read()
    assert connected.save(422, **changes)["errors"][0]["path"] == path
    assert connected.read() == before


def test_records_at_two_paths_need_names_so_that_their_ids_are_not_confused(connected):
    common = {"paging": "none", "created": None, "match": {"order": "{references.order}"}}
    book, bill = (common | {"step": name, "path": f"/{name}s"} for name in ("booking", "invoice"))
    refused = connected.save(422, kind="http", lookups=[book, bill])
    assert refused["errors"][0]["path"] == "lookups[1].record"
    connected.save(kind="http", lookups=[book, bill | {"record": "invoice"}])


def test_a_secret_under_another_secret_key_is_reported_until_it_is_sealed_again(connected, settings):
    case = connected.hand_over(1)
    Connection.objects.update(sealed_secret=seal(connected.stripe.secret, "the old key"))
    assert (connected.try_on(case)["cause"], connected.stripe.requests) == ("denied", [])
    assert "another secret key" in str(list(examine()))
    with using_keys(settings.SECRET_KEY, "the old key"):
        seal_again()
    assert connected.try_on(case)["result"] == "absent"
    assert list(examine()) == []


def test_the_address_guard_is_applied_when_saving_and_to_each_request(connected, settings):
    case = connected.hand_over(1)
    settings.CALLBACK_ALLOW = []
    assert "private, loopback or reserved" in connected.save(422)["detail"]
    trial = connected.try_on(case)
    assert (trial["result"], trial["cause"]) == ("inconclusive", "unreachable")
    assert "private, loopback or reserved" in connected.read()["health"]["error"]
    assert connected.stripe.requests == []


def test_a_redirect_is_not_followed(connected):
    connected.stripe.faults = [Answer(302, {"Location": f"{connected.url}/v1/charges"}, b"")]
    assert connected.try_on(connected.hand_over(1))["cause"] == "bad_answer"
    assert len(connected.stripe.requests) == 1


def test_a_trial_shows_what_it_found_and_stores_no_check(connected):
    assert connected.try_on(status=409)["code"] == "no_case"
    charge = connected.stripe.add(order=1, receipt_email="ann@example.com")
    charged, other = connected.hand_over(1), connected.hand_over(2)
    assert (connected.try_on(other)["result"], connected.read()["proven"]) == ("absent", [])

    trial = connected.try_on()
    assert (trial["escalation_id"], trial["result"], trial["proven"]) == (charged["id"], "present", True)
    assert (trial["reference"], trial["fields"]) == (charge["id"], {"metadata.order": "1", "amount": 5000})
    [proof] = connected.read()["proven"]
    assert (proof["step"], proof["agent"], proof["workflow"]) == ("charge", "checkout", "checkout")
    assert connected.admin.read(charged)["transaction"]["steps"][0]["checks"] == []


@pytest.mark.parametrize(
    ("changes", "is_kept"),
    [
        ({}, True),
        ({"per_second": 50, "queues": ["payments", "support"], "secret": None}, True),
        ({"lookups": [CHARGE, CHARGE | {"step": "deposit"}]}, True),
        ({"secret": "rk_" + "test_other"}, False),
        ({"lookups": [CHARGE | {"match": {"metadata.ordre": "{references.order}"}}]}, False),
    ],
)
def test_a_proof_lasts_only_as_long_as_its_lookup_address_and_secret(connected, changes, is_kept):
    connected.prove()
    assert bool(connected.save(**changes)["proven"]) == is_kept


def test_deleting_a_connection(connected):
    connected.prove()
    assert connected.admin.call("DELETE", "/connections/stripe")["name"] == "stripe"
    connected.admin.call("DELETE", "/connections/stripe", status=404)
    assert not Connection.objects.exists()
    assert connected.save()["proven"] == []
