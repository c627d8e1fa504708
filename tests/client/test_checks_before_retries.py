"""The guard looks before it repeats a step, and before it believes that a failure wrote nothing."""

import httpx
import pytest
import requests
import stripe
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from loose_ends_client import Budget, Check, NotSent, Refused, Rejected, Undo
from loose_ends_client.testing import interrupt_everywhere
from tests.client.provider import BAD_COUPON, providing
from tests.support.installation import free_port

DAY = 86400


@pytest.fixture
def provider():
    with providing() as provider:
        yield provider


@pytest.fixture
def pay(client, fake, shop, provider):
    """Reserve, charge and ship. Only the charge is the provider's."""

    def run(action=provider.post, budget=None, **options):
        @client.transaction("order")
        def order(tx):
            tx.budget = budget or Budget()
            tx.step("reserve", lambda c: shop.write("reserve", c), undo=lambda c: shop.write("release", c))
            tx.step("charge", action, **{"check": provider.find, **options})
            tx.step("ship", lambda call: shop.write("ship", call))

        began = client.now()
        outcome = order()
        run.seconds = (client.now() - began).total_seconds()
        return outcome

    return run


def charge_in(fake):
    return fake.handoffs[0]["transaction"]["steps"][1]


def state_of_charge(escalation):
    return escalation.data["transaction"]["steps"][1]["state"]


def then_cannot_connect(provider, post=requests.post):
    def action(_):
        provider.post()
        post(f"http://127.0.0.1:{free_port()}", timeout=30)

    return action


def with_retries(url):
    session = requests.Session()
    retry = Retry(total=1, status_forcelist=[500], allowed_methods=None, raise_on_status=False)
    session.mount("http://", HTTPAdapter(max_retries=retry))
    return session.post(url, timeout=30)


def stripe_at(provider):
    return stripe.StripeClient("key", base_addresses={"api": provider.url}, max_network_retries=0).v1


def refuse(provider):
    provider.post()
    raise Rejected("No such coupon")


@pytest.mark.parametrize(
    "action",
    [lambda p: p.post(), lambda p: p.post().raise_for_status(), lambda p: p.post().json(), refuse],
    ids=["returned", "raised", "its body", "Rejected"],
)
@pytest.mark.parametrize("method", ["record_read", "search"])
def test_a_refused_order_that_stays_pending_goes_to_a_person(pay, fake, shop, provider, action, method):
    provider.will_answer(400, BAD_COUPON, writes=True)
    outcome = pay(lambda _: action(provider), check=Check(provider.find, method=method))
    assert (outcome.status, provider.posts, shop.effects) == ("escalated", 1, ["reserve"])
    assert "found the record ch_1" in fake.handoffs[0]["summary"]


@pytest.mark.parametrize("post", [requests.post, httpx.post])
@pytest.mark.parametrize("method", ["record_read", "search"])
def test_a_second_request_that_cannot_connect_repeats_nothing(pay, shop, provider, post, method):
    outcome = pay(then_cannot_connect(provider, post), check=Check(provider.find, method=method))
    assert (outcome.status, len(provider.records), shop.effects) == ("escalated", 1, ["reserve"])


@pytest.mark.parametrize(("has_check", "status"), [(True, "completed"), (False, "escalated")])
def test_a_librarys_own_retry_does_not_hide_the_500_that_wrote(pay, provider, has_check, status):
    provider.will_answer(500, writes=True)
    provider.will_answer(429)
    outcome = pay(lambda _: with_retries(provider.url), check=provider.find if has_check else None)
    assert (outcome.status, len(provider.records)) == (status, 1)


@pytest.mark.parametrize(("first", "status"), [(500, "escalated"), (200, "completed")])
def test_a_success_after_a_librarys_own_retry_may_be_the_second_write(pay, provider, first, status):
    provider.will_answer(first, None, writes=True)
    assert pay(lambda _: with_retries(provider.url), check=None).status == status


def test_a_retry_that_the_guard_cannot_see_is_caught_by_the_look(pay, provider):
    provider.will_answer(500, writes=True)
    provider.will_answer(429)
    outcome = pay(lambda _: provider.post().ok or provider.post())
    assert (outcome.status, len(provider.records)) == ("escalated", 1)


@pytest.mark.parametrize(("has_check", "status"), [(True, "completed"), (False, "escalated")])
def test_stripe_refusing_to_show_the_charge_is_no_decline(pay, shop, provider, has_check, status):
    charges = stripe_at(provider).charges
    check = (lambda _: charges.list()) if has_check else None
    outcome = pay(lambda _: charges.retrieve(charges.create({"amount": 1}).id), check=check)
    assert (outcome.status, len(provider.records)) == (status, 1)
    assert "release" not in shop.effects


@pytest.mark.parametrize("key_seconds", [DAY, None])
def test_only_a_person_repeats_what_stripe_may_complete_later(pay, fake, provider, key_seconds):
    provider.will_answer(500)
    charges = stripe_at(provider).charges
    outcome = pay(lambda _: charges.create({"amount": 1}), key_seconds=key_seconds, replays_errors=True)
    assert (outcome.status, provider.posts) == ("escalated", 1)
    assert "may complete it later" in fake.handoffs[0]["summary"]
    assert "may still complete later" in outcome.escalation.data["verdict"]["explanation"]
    assert (fake.decide("retry").outcome, len(provider.records)) == ("reported", 1)


@pytest.mark.parametrize("check", ["record_read", "search", None])
def test_a_clean_decline_is_quick_and_needs_nobody(pay, fake, shop, provider, check):
    provider.will_answer(402)
    outcome = pay(check=check and Check(provider.find, method=check))
    assert (outcome.status, shop.effects, fake.handoffs) == ("compensated", ["reserve", "release"], [])
    assert pay.seconds < 100


@pytest.mark.parametrize(("writes", "status"), [(True, "escalated"), (False, "compensated")])
def test_a_refusal_waits_for_the_checks_lag_and_no_longer(pay, client, provider, writes, status):
    provider.will_answer(400, BAD_COUPON, writes=writes)
    began = client.now()
    lagging = Check(lambda _: (client.now() - began).seconds >= 30 and provider.find(), lag_seconds=30)
    assert pay(check=lagging).status == status
    assert 30 <= pay.seconds < 125


@pytest.mark.parametrize("status", [402, 429])
@pytest.mark.parametrize("why", ["down", "lags past the budget"])
def test_a_refusal_that_no_look_bears_out_is_in_doubt(pay, fake, shop, provider, status, why):
    provider.will_answer(status, writes=True)
    provider.read_status = 401
    outcome = pay(check=provider.find if why == "down" else Check(lambda _: None, lag_seconds=600))
    assert (state_of_charge(outcome.escalation), provider.posts) == ("unresolved", 1)
    assert (shop.effects, charge_in(fake)["attempts"][0]["status_code"]) == (["reserve"], status)
    with pytest.raises(Refused, match="unsafe"):
        fake.decide("retry")


def test_after_a_short_outage_it_looks_and_then_goes_on(pay, client, provider):
    began = client.now()

    def once_up(function):
        def attempt(call):
            if (client.now() - began).seconds < 20:
                raise NotSent("Connection refused")
            return function(call)

        return attempt

    assert pay(once_up(provider.post), check=once_up(provider.find))
    assert (len(provider.records), pay.seconds < 125) == (1, True)


def test_a_key_lets_it_go_on_while_the_check_is_down(pay, shop):
    shop.fail("charge", Rejected(retry_after=1))
    options = {"check": lambda _: 1 / 0, "key_seconds": DAY, "replays_errors": True}
    assert pay(lambda call: shop.write("charge", call), **options)
    assert len({call.idempotency_key for call in shop.calls if call.step == "charge"}) == 1


def test_it_looks_again_after_the_pause_before_a_retry(pay, client, shop):
    shop.fail("charge", Rejected(retry_after=40), applied=True)
    began = client.now()
    outcome = pay(
        lambda call: shop.write("charge", call), check=lambda _: (client.now() - began).seconds > 30
    )
    assert (outcome.status, shop.effects) == ("escalated", ["reserve", "charge"])


def test_a_record_of_an_earlier_timeout_is_no_surprise_after_a_429(pay, shop):
    shop.fail("charge", TimeoutError(), applied=True)
    shop.fail("charge", Rejected(retry_after=1))
    assert pay(lambda call: shop.write("charge", call), check=lambda _: len(shop.calls) > 2, key_seconds=DAY)
    assert shop.effects == ["reserve", "charge", "ship"]


@pytest.mark.parametrize("error", [NotSent(), Rejected(retry_after=1), Rejected()], ids=repr)
@pytest.mark.parametrize("own_check", [True, False])
def test_an_undo_that_failed_after_writing_is_not_repeated(client, fake, shop, error, own_check):
    def release(call):
        return shop.write("release", call)

    reserve = {"undo": Undo(release), "check": lambda _: "release" not in shop.effects}
    shop.fail("charge", Rejected())
    shop.fail("release", error, applied=True)
    outcome = shop.checkout(client, reserve={} if own_check else reserve)(1)
    assert (outcome.status, shop.effects) == ("escalated", ["reserve", "release"])
    assert fake.handoffs[0]["reason"] == "compensation_failed"


def test_an_undo_that_was_only_throttled_is_tried_again(client, fake, shop):
    shop.fail("charge", Rejected())
    shop.fail("release", Rejected(retry_after=1))
    outcome = shop.checkout(client, reserve={"undo": lambda call: shop.write("release", call)})(1)
    assert (outcome.status, shop.effects) == ("compensated", ["reserve", "release"])


@pytest.mark.parametrize(("read_status", "state"), [(200, "confirmed"), (401, "unresolved")])
def test_a_refusal_during_a_remediation_is_checked_too(pay, fake, shop, provider, read_status, state):
    pay(needs_approval=True)
    provider.will_answer(400, BAD_COUPON, writes=True)
    provider.read_status = read_status
    returned = fake.decide("approve")
    assert (returned.state, state_of_charge(returned), shop.effects) == ("open", state, ["reserve"])


@pytest.mark.parametrize("method", ["record_read", "search"])
def test_a_persons_retry_of_a_refused_step_looks_first(pay, fake, provider, method):
    provider.will_answer(429)
    pay(budget=Budget(tries=1), check=Check(provider.find, method=method))
    provider.records.append({"id": "ch_late"})
    assert (fake.decide("retry").state, provider.posts) == ("open", 1)


def test_a_step_that_was_refused_once_can_succeed_in_a_remediation(client, fake, shop):
    shop.fail("charge", Rejected())
    shop.checkout(client, lambda tx: setattr(tx, "compensates", False))(1)
    assert fake.decide("retry").outcome == "verified"


def test_a_crash_around_a_refusal_repeats_nothing(client, shop):
    def reset():
        shop.effects.clear()
        shop.faults.clear()
        shop.fail("charge", NotSent(), applied=True)

    checkout = shop.checkout(client)
    found = interrupt_everywhere(client, lambda: checkout(1), reset=reset, effects=lambda: shop.effects)
    assert [each.where for each in found] == ["after charge"]
    assert "charge" not in found[0].duplicates
