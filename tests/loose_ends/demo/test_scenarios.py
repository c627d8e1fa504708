"""Every sample, played to its end against the real demo. No test depends on another's order."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from harness import loopback
from loose_ends.demo.shop.orders import Fault
from tests.loose_ends.demo.harness import Demo
from tests.support.installation import wait_until

pytestmark = pytest.mark.full

COMPLETE = ["reservation", "charge", "email"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo")).start() as running:
        running.first_screen = running.escalations()
        yield running


def propose(demo, number, kind, *, workflow="order", **fields):
    escalation = demo.escalation(f"{workflow}-{number}")
    body = {"kind": kind, "revision": escalation["revision"], **fields}
    return demo.api("POST", f"/escalations/{escalation['id']}/remediations", body)


def ending(demo, response):
    """The escalation, once the remediation in this response has ended."""
    assert response.ok, response.text
    path = f"/remediations/{response.json()['id']}"
    wait_until(lambda: demo.api("GET", path).json()["ended_at"], "the agent's result")
    return demo.escalation(response.json()["key"])


def decide(demo, number, kind):
    return ending(demo, propose(demo, number, kind))


def is_unsafe(demo, number, kind):
    return propose(demo, number, kind).json().get("code") == "unsafe"


def signed_in(demo, email):
    session = loopback.session()
    session.get(f"{demo.url}/accounts/login/")
    assert submit(demo, session, "/accounts/login/", login=email, password=demo.password).history
    return session


def submit(demo, session, path, **fields):
    return session.post(demo.url + path, {"csrfmiddlewaretoken": session.cookies["csrftoken"], **fields})


def test_the_first_screen_is_populated_when_the_sign_in_is_printed(demo):
    assert {e["key"]: (e["queue"], e["reason"], e["verdict"]["reason"]) for e in demo.first_screen} == {
        "refund-1041": ("refunds", "approval_required", "never_applied"),
        "order-1042": ("payments", "unknown_outcome", "not_established"),
        "order-1043": ("payments", "unknown_outcome", "not_established"),
        "order-1044": ("payments", "unknown_outcome", "not_established"),
        "order-1045": ("payments", "reconciliation_failed", "differs"),
        "order-1046": ("payments", "rejected", "authority_expired"),
    }
    assert not any(each["warnings"] or "[redacted]" in str(each) for each in demo.first_screen)


def test_a_lost_request_is_proven_absent_by_the_first_look_and_retried(demo):
    number = demo.sample(Fault.LOST_REQUEST)
    handed_over = next(each for each in demo.first_screen if each["key"] == f"order-{number}")
    [attempt] = handed_over["transaction"]["steps"][1]["attempts"]
    waited = datetime.fromisoformat(handed_over["created_at"]) - datetime.fromisoformat(attempt["at"])
    assert waited >= timedelta(seconds=2 + 5), "A quick reviewer could look too early to prove anything."
    assert demo.effects(number) == ["reservation"]
    assert is_unsafe(demo, number, "retry")
    assert decide(demo, number, "verify")["verdict"]["reason"] == "proven_absent"
    assert decide(demo, number, "retry")["outcome"] == "verified"
    assert demo.effects(number) == COMPLETE


def test_a_lost_answer_is_found_and_confirmed(demo):
    number = demo.sample(Fault.LOST_ANSWER)
    assert demo.effects(number) == ["reservation", "charge"]
    assert is_unsafe(demo, number, "retry")
    assert decide(demo, number, "verify")["verdict"]["reason"] == "already_applied"
    assert is_unsafe(demo, number, "retry")
    assert decide(demo, number, "confirm")["outcome"] == "verified"
    assert demo.effects(number) == COMPLETE


def test_a_record_that_differs_is_compensated_last_step_first(demo):
    number = demo.sample(Fault.DIFFERING_RECORD)
    assert decide(demo, number, "compensate")["outcome"] == "compensated"
    assert demo.effects(number) == ["reservation", "charge", "refund", "release"]
    assert demo.ledger(number).total("refund") == demo.ledger(number).total("charge") == 4_860_000


def test_an_expired_authority_is_renewed_and_retried(demo):
    number = demo.sample(Fault.EXPIRED_AUTHORITY)
    assert is_unsafe(demo, number, "retry")
    renewal = {"expires_at": (datetime.now(UTC) + timedelta(hours=1)).isoformat(), "reason": "She agreed."}
    assert demo.api("POST", f"/escalations/{demo.escalation(f'order-{number}')['id']}/renew", renewal).ok
    assert decide(demo, number, "retry")["outcome"] == "verified"
    assert demo.effects(number) == COMPLETE


def test_the_refund_is_edited_down_and_waits_for_a_second_person(demo):
    number = demo.sample(Fault.DAMAGED_GOODS)
    edits = {"refund": {"amount": 310.5}, "apology": {"text": "Half is on its way."}}
    proposed = propose(demo, number, "approve", workflow="refund", edits=edits).json()
    assert proposed["state"] == "proposed"
    assert demo.effects(number) == COMPLETE
    approval = demo.api("POST", f"/remediations/{proposed['id']}/approve", person=demo.reviewer)
    assert ending(demo, approval)["outcome"] == "verified"
    assert demo.effects(number) == [*COMPLETE, "refund", "email"]
    assert demo.ledger(number).total("refund") == Decimal("310.50")
    assert demo.ledger(number).entries[-1].detail.endswith("Half is on its way.")


def test_a_lagging_read_never_unlocks_a_retry(demo):
    number = demo.sample(Fault.LAGGING_READ)
    charge = demo.escalation(f"order-{number}")["transaction"]["steps"][1]
    assert [check["result"] for check in charge["checks"]] == ["absent"]
    assert demo.effects(number) == ["reservation", "charge"]

    def found():
        assert is_unsafe(demo, number, "retry")
        return decide(demo, number, "verify")["verdict"]["reason"] == "already_applied"

    wait_until(found, "the wallet to list its charge")
    assert decide(demo, number, "confirm")["outcome"] == "verified"
    assert demo.effects(number) == COMPLETE


def test_the_page_shows_the_ledger_and_takes_orders_from_reviewers_only(demo):
    viewer, manager = signed_in(demo, demo.viewer), signed_in(demo, demo.email)
    row = re.search(r'id="order-1042".*?</tr>', viewer.get(f"{demo.url}/demo/").text, re.DOTALL)[0]
    assert "Charged once" in row
    assert demo.escalation("order-1042")["id"] in row
    assert submit(demo, viewer, "/demo/", fault="differing_record").status_code == 403
    assert submit(demo, manager, "/demo/", fault="flood").status_code == 422
    number = re.search(
        r"Order (\d+) is placed", submit(demo, manager, "/demo/", fault="differing_record").text
    )[1]
    assert demo.escalation(f"order-{number}")["verdict"]["reason"] == "differs"
    viewer.cookies.clear()
    assert viewer.get(f"{demo.url}/demo/", allow_redirects=False).status_code == 302


def test_the_printed_token_hands_over(demo):
    with loopback.session() as session:
        session.headers["Authorization"] = f"Bearer {demo.agent_token}"
        answer = session.post(f"{demo.url}/api/v1/escalations", json={"key": "mine", "title": "My own"})
    assert (answer.status_code, answer.json()["queue"]) == (201, "payments")


def test_an_agent_killed_after_its_charge_comes_back_and_charges_no_more(demo):
    number = demo.place(Fault.LOST_ANSWER)
    wait_until(lambda: demo.ledger(number).of("charge"), "the charge")
    demo.child("demo-agent").kill()
    demo.wait_for_agent()
    # Whether it settles the charge by itself depends on how far it had got.
    if "email" not in demo.effects(number):
        wait_until(lambda: decide(demo, number, "verify")["verdict"]["reason"] == "already_applied")
        assert decide(demo, number, "confirm")["outcome"] == "verified"
    assert demo.effects(number) == COMPLETE


def test_a_second_start_keeps_everything_and_its_agent_still_acts(demo):
    number = demo.place(Fault.DIFFERING_RECORD)
    demo.escalation(f"order-{number}")

    def everything():
        escalations = [(each["id"], each["state"]) for each in demo.escalations()]
        return demo.password, escalations, [demo.ledger(each) for each in range(1041, number + 2)]

    before = everything()
    assert demo.stop() == 0
    demo.start()
    assert everything() == before
    assert decide(demo, number, "compensate")["outcome"] == "compensated"
    assert "Traceback" not in demo.output


def test_a_real_installation_has_no_shop(client):
    assert client.get("/demo/").status_code == 404


def test_an_agent_killed_between_charge_and_email_is_missed_and_the_order_is_finished(demo):
    demo.wait_for_agent()
    earlier = len(demo.output)
    number = demo.place(Fault.POWER_CUT)
    found = wait_until(
        lambda: [each for each in demo.escalations() if each["transaction"]["id"] == f"order-{number}"],
        "Loose Ends to miss the agent",
    )
    (escalation,), key = found, found[0]["key"]
    assert "demo-agent was killed by signal 9" in demo.output[earlier:]
    assert (escalation["origin"], escalation["patterns"]) == ("silence", ["silent_incompletion"])
    assert (escalation["failed_step"], escalation["verdict"]["retry"]) == ("email", "check_first")

    def carry_out(kind):
        body = {"kind": kind, "revision": demo.escalation(key)["revision"]}
        return ending(demo, demo.api("POST", f"/escalations/{escalation['id']}/remediations", body))

    wait_until(lambda: carry_out("verify")["verdict"]["retry"] == "safe", "proof that no email was sent")
    assert demo.effects(number) == ["reservation", "charge"]
    closed = carry_out("retry")
    assert (closed["outcome"], closed["patterns"]) == ("verified", ["silent_incompletion"])
    assert demo.effects(number) == COMPLETE
