"""The guard says which paused actions need approval, and which only wait their turn."""

from loose_ends_client import Rejected


def refuse(call):
    raise Rejected("No")


def needs(body):
    return {action["id"]: action["needs_approval"] for action in body["paused_actions"]}


def test_a_handoff_marks_only_the_steps_that_ask(client, fake):
    @client.transaction("order-{order}")
    def sell(tx, order):
        tx.step("charge", lambda call: 1 / 0)
        tx.step("email", refuse, irreversible=True)
        tx.step("payout", refuse, needs_approval=True)
        tx.step("books", refuse)

    sell("7")
    assert needs(fake.handoffs[0]) == {"email": False, "payout": True, "books": False}


def test_a_progress_record_does_too(client, fake, monkeypatch):
    transport, sent = client._runner.backend.transport, []
    request = transport.request
    monkeypatch.setattr(transport, "request", lambda *call: sent.append(call) or request(*call))

    @client.transaction("order-{order}")
    def sell(tx, order):
        tx.silence_seconds = 60
        tx.step("charge", lambda call: {"id": "ch_1"})
        tx.step("payout", refuse, needs_approval=True)
        tx.step("books", refuse)

    sell("7")
    method, _, body = sent[1]
    assert (method, needs(body)) == ("PUT", {"payout": True, "books": False})
