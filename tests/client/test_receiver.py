import asyncio
import base64
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from standardwebhooks import Webhook

from loose_ends_client import UsageError
from tests.client.shop import STEPS

SECRET, OTHER_SECRET = ("whsec" + "_" + base64.b64encode(bytes([n]) * 24).decode() for n in (1, 2))


def signed(remediation_id, *, secret=SECRET, age=0, kind="remediation.requested"):
    body = json.dumps({"type": kind, "data": {"id": remediation_id}})
    at = datetime.now(UTC) - timedelta(seconds=age)
    headers = {
        "Webhook-Id": "m1",
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": Webhook(secret).sign("m1", at, body),
    }
    return {"content": body.encode(), "headers": headers}


def post_wsgi(receiver, **request):
    with httpx.Client(transport=httpx.WSGITransport(receiver.wsgi)) as session:
        return session.post("http://agent.test/", **request).status_code


def post_asgi(receiver, **request):
    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(receiver.asgi)) as session:
            return (await session.post("http://agent.test/", **request)).status_code

    return asyncio.run(post())


def post_to_a_view(receiver, content, headers):
    return receiver.handle(content, headers)


@pytest.mark.parametrize("post", [post_wsgi, post_asgi, post_to_a_view])
def test_only_a_signed_callback_starts_a_remediation_and_only_once(live_client, reviewer, shop, order, post):
    key = shop.checkout(live_client, charge={"needs_approval": True})(order).escalation.key
    decided = reviewer.decide("approve", key=key)["id"]
    receiver, good = live_client.receiver(SECRET), signed(decided)
    others = [
        (signed(decided, secret=OTHER_SECRET), 401),
        (signed(decided, age=600), 401),
        (good | {"content": good["content"] + b"\xff"}, 401),
        (good | {"headers": {}}, 401),
        (good | {"content": b" " * 100_000}, 413),
        (signed(decided, kind="escalation.closed"), 200),
    ]
    assert [post(receiver, **request) for request, _ in others] == [status for _, status in others]
    assert reviewer.read(key)["remediation"]["state"] == "pending"

    assert [post(receiver, **good), post(receiver, **good)] == [202, 200]
    assert reviewer.wait_for_result(key)["outcome"] == "verified"
    assert shop.effects == STEPS


def test_a_process_that_cannot_act_asks_to_be_called_again(live_client, reviewer, order):
    live_client.escalate(order, "The sync stopped")
    decided = reviewer.decide("abort", key=order, reason="Not needed")["id"]
    assert post_wsgi(live_client.receiver(SECRET), **signed(decided)) == 503
    live_client.on_remediation(lambda _: "succeeded")
    assert live_client.wait(order, timeout=60).state == "closed"


def test_a_receiver_needs_its_secret(client, monkeypatch):
    monkeypatch.delenv("LOOSE_ENDS_SIGNING_SECRET", raising=False)
    with pytest.raises(UsageError, match="LOOSE_ENDS_SIGNING_SECRET"):
        client.receiver()
