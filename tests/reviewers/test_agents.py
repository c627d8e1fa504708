"""Agents, their tokens and their signing secrets. The test plays the worker."""

import pytest
from standardwebhooks import WebhookVerificationError

from escalations.actions.remediation.deliveries import deliver
from escalations.actions.settings.agents import send_test
from escalations.models import CallbackTest, Delivery
from loose_ends_client.receiver import Receiver
from reviewers.models import Change
from tests.escalations.pages.reading import Page
from tests.reviewers.visiting import act, of, refusal
from tests.support.callback_listener import Listener
from tests.support.world import Caller, handoff
from transactions.models import Agent

HOUR = 3600


@pytest.fixture
def listener(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listening:
        yield listening.open()


@pytest.fixture
def agent(world, listener):
    added = world.add_agent("called", callback_url=listener.url)
    added.path = f"agents/{added.record.pk}"
    return added


def try_it(admin, agent):
    act(admin, agent.path, "test")
    for _ in range(2):
        send_test(CallbackTest.objects.latest("pk").pk)


def page_of(admin, agent):
    return Page.open(admin, f"/settings/{agent.path}")


def test_secrets_are_shown_once_and_kept_out_of_the_audit(world, admin, listener):
    url = f"{listener.url}/hunter2"
    page = act(admin, "agents", "add", 200, name="billing", queue=world.queue.pk, callback_url=url)
    token, secret = page.text("#token"), page.text("#signing-secret")
    assert Caller(token, None).post("/escalations", handoff(), 201)["queue"] == "payments"
    path = f"agents/{next(each.pk for each in Agent.objects.all() if each.signing_secret == secret)}"
    act(admin, path, "save", name="billing", queue=world.queue.pk, callback_url=f"{url}?again")
    assert list(Change.objects.latest("pk").after) == ["callback_url"]

    recorded = str(list(Change.objects.values()))
    later = str(Page.open(admin, f"/settings/{path}").html) + recorded
    assert token not in later and secret not in later and "hunter2" not in recorded


def test_a_callback_url_passes_the_address_guard(world, admin):
    url = "http://127.0.0.1:9/callback"
    for path, do in (("agents", "add"), (f"agents/{world.agent.record.pk}", "save")):
        page = act(admin, path, do, 422, name="new", callback_url=url)
        assert "LOOSE_ENDS_CALLBACK_ALLOW" in page.text("[role=alert]")
        assert page.control("Callback URL")["value"] == url
        assert "needs a callback URL" in refusal(admin, path, do, 422, name="new", push="on")


def test_push_mode_cannot_change_under_a_remediation(world, admin, agent, listener):
    remediation = world.reviewer.decide(agent.hand_over(handoff()), "verify")
    assert "under way" in refusal(
        admin, agent.path, "save", name="called", callback_url=listener.url, push="on"
    )
    agent.carry_out(remediation)
    act(admin, agent.path, "save", name="called", callback_url=listener.url, push="on")
    assert Agent.objects.get(name="called").push


@pytest.mark.parametrize("whose", ["agent", "person"])
def test_a_rotated_token_works_through_the_overlap_and_a_revoked_one_not_at_all(world, admin, agent, whose):
    old, actor, path = (
        (agent, admin, agent.path) if whose == "agent" else (world.viewer, world.viewer, "account")
    )
    rotating = {"token": old.record.tokens.get().pk, "overlap": 1}
    new = Caller(act(actor, path, "rotate_token", 200, **rotating).text("#token"), None)
    assert "already" in refusal(actor, path, "rotate_token", **rotating)
    world.wait(HOUR - 1)
    old.get("/escalations")
    world.wait(1)
    old.get("/escalations", 401)
    new.get("/escalations")
    act(actor, path, "revoke_token", token=old.record.tokens.latest("pk").pk)
    new.get("/escalations", 401)


def test_nobody_gets_another_persons_token(world, admin):
    token = world.reviewer.record.tokens.get().pk
    for do in ("rotate_token", "revoke_token"):
        refusal(world.viewer, "account", do, token=token, overlap=0)
    for do in ("rotate_token", "issue_token"):
        refusal(admin, of(world.reviewer), do, 422, token=token, overlap=0)
    world.reviewer.get("/escalations")
    act(admin, of(world.reviewer), "revoke_token", token=token)
    world.reviewer.get("/escalations", 401)


@pytest.mark.parametrize("ending", ["time", "revoked"])
def test_both_secrets_sign_until_the_old_one_ends(world, admin, agent, listener, ending):
    old = agent.record.signing_secret
    rotating = {"version": page_of(admin, agent).html.select_one("[name=version]")["value"], "overlap": 1}
    new = act(admin, agent.path, "rotate_secret", 200, **rotating).text("#signing-secret")
    assert "has been rotated" in refusal(admin, agent.path, "rotate_secret", **rotating)
    world.reviewer.decide(agent.hand_over(handoff()), "verify")
    deliver(Delivery.objects.get().pk)
    assert listener.calls[0].verify(old) == listener.calls[0].verify(new)

    world.wait(HOUR) if ending == "time" else act(admin, agent.path, "revoke_secret")
    try_it(admin, agent)
    assert listener.calls[1].verify(new)["type"] == "callback.test"
    with pytest.raises(WebhookVerificationError):
        listener.calls[1].verify(old)


def test_a_test_callback_is_sent_once_and_the_clients_receiver_accepts_it(world, admin, agent, listener):
    carried_out = []
    receiver = Receiver(lambda *arguments: carried_out.append(arguments), agent.record.signing_secret)
    listener.answers = [lambda call: int(receiver.handle(call.body, call.headers)), 500, 503]
    try_it(admin, agent)
    world.wait(1)
    try_it(admin, agent)
    world.wait(1)
    world.reviewer.decide(agent.hand_over(handoff()), "verify")
    deliver(Delivery.objects.get().pk)
    assert (len(listener.calls), carried_out) == (3, [])
    assert [row.split(" ", 1)[1] for row in page_of(admin, agent).texts("#callbacks tbody tr")] == [
        "remediation.requested Will try again HTTP 503",
        "callback.test Failed HTTP 500",
        "callback.test Delivered HTTP 200",
    ]


def test_a_test_that_no_worker_takes_says_so(world, admin, agent):
    act(admin, agent.path, "test")
    assert page_of(admin, agent).html.select_one("#callbacks").has_attr("hx-get")
    world.wait(121)
    assert "No worker finished it" in page_of(admin, agent).text("#callbacks")


def test_any_request_counts_as_being_seen(world, admin, agent):
    world.agent.get("/escalations")
    assert page_of(admin, agent).text("#seen") == "Not seen yet"
    agent.get("/escalations")
    world.wait(2 * HOUR)
    assert page_of(admin, agent).text("#seen").startswith("Last seen 2 h")
