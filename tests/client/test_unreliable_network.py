"""The client's own calls, over a network that loses answers and with a clock that is wrong."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from loose_ends_client import Budget, LooseEnds, Refused, UsageError
from tests.client.servers import forward, serving
from tests.client.shop import STEPS
from tests.support.installation import free_port, wait_until


def test_every_first_answer_is_lost_and_nothing_happens_twice(
    installation, agent, reviewer, shop, order, tmp_path
):
    seen = set()

    def lose_first_answers(request):
        answer, call = forward(request, installation.url), (request.path, request.body)
        is_repeat = call in seen
        seen.add(call)
        return answer if is_repeat or request.command == "GET" else None

    with serving(lose_first_answers) as url:
        client = LooseEnds(f" {url}/api/v1/ ", agent["token"] + "\n", journal=tmp_path / "journal.db")
        key = shop.checkout(client, charge={"needs_approval": True})(order).escalation.key
        reviewer.decide("approve", key=key)
        assert client.wait(key, timeout=60).outcome == "verified"
    assert shop.effects == STEPS


def test_a_handoff_waits_on_disk_for_the_next_process(agent, live_client, reviewer, shop, order, tmp_path):
    stranded = LooseEnds(f"http://127.0.0.1:{free_port()}", agent["token"], journal=tmp_path / "journal.db")
    stranded.close()
    assert shop.checkout(stranded, charge={"needs_approval": True})(order).escalation.state == "unsent"
    assert stranded.escalate(order, "No access", reason="rejected").state == "unsent"
    stranded.withdraw(order)
    live_client.recover()
    assert (reviewer.read(f"order-{order}")["state"], reviewer.read(order)["outcome"]) == (
        "open",
        "withdrawn",
    )
    assert shop.effects == ["reserve"]


def test_a_handoff_is_resent_in_the_background(installation, agent, reviewer, order, tmp_path):
    port = free_port()
    client = LooseEnds(f"http://127.0.0.1:{port}", agent["token"], journal=tmp_path / "journal.db")
    assert client.escalate(order, "The sync stopped").state == "unsent"
    with serving(lambda request: forward(request, installation.url), port):
        wait_until(lambda: client.escalation(order).id)
        client.close()
    assert reviewer.read(order)["title"] == "The sync stopped"


def test_refusals_say_what_to_change_and_a_wrong_token_loses_nothing(
    installation, live_client, order, tmp_path
):
    wrong = LooseEnds(installation.url, "wrong", journal=tmp_path / "journal.db")
    wrong.close()
    with pytest.raises(Refused, match="Set LOOSE_ENDS_TOKEN"):
        wrong.escalate(order, "The sync stopped")
    live_client.recover()
    assert live_client.escalation(order).state == "open"
    with pytest.raises(Refused, match="severity"):
        live_client.escalate(f"{order}-2", "The sync stopped", severity="urgent")
    assert live_client.escalate(f"{order}-2", "The sync stopped").state == "open"


def test_missing_settings_are_noticed_before_any_write(shop, monkeypatch, tmp_path):
    monkeypatch.delenv("LOOSE_ENDS_URL", raising=False)
    with pytest.raises(UsageError, match="Set LOOSE_ENDS_URL"):
        shop.checkout(LooseEnds(journal=tmp_path / "journal.db"))(1)
    assert shop.calls == []


@pytest.mark.parametrize("hours", [-1, 1])
def test_times_follow_the_servers_clock(live_client, reviewer, shop, order, hours):
    shop.fail("charge", TimeoutError())
    checkout = shop.checkout(
        live_client, lambda tx: setattr(tx, "budget", Budget(seconds=0)), charge={"key_seconds": 600}
    )
    began = datetime.now(UTC)
    with time_machine.travel(began + timedelta(hours=hours)):
        escalation = checkout(order).escalation
        reviewer.decide("retry", key=escalation.key)
        assert live_client.wait(escalation.key, timeout=60).outcome == "verified"
    for step in reviewer.read(escalation.key)["transaction"]["steps"]:
        for entry in step["attempts"] + step["checks"]:
            assert abs(datetime.fromisoformat(entry["at"]) - began) < timedelta(minutes=5)


def test_no_write_begins_after_act_before(client, fake, shop):
    def slow_check(call):
        fake.advance(901 if fake.handoffs else 0)
        return True

    shop.checkout(client, reserve={"check": slow_check}, charge={"needs_approval": True})(1)
    assert fake.decide("approve").data["remediation"]["state"] == "failed"
    assert shop.effects == ["reserve"]
