from decimal import Decimal

import pytest

from loose_ends_client import exact_json
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import ago, attempt, check, example, handoff, step


def started(world, escalation):
    remediation = world.agent.read(escalation)["remediation"]
    return exact_json.loads(
        world.agent.request("POST", f"/remediations/{remediation['id']}/start", {"runner": "r"}).content
    )


def test_a_mail_scanner_opening_every_link_changes_nothing(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["approve"]}})
    escalation = world.agent.hand_over(example("refund-approval"))
    proposal = world.reviewer.decide(escalation, "approve")
    before = world.agent.read(escalation), world.agent.events(escalation)
    paths = [
        f"/escalations/{escalation['id']}/{action}"
        for action in ("decide/reject", "claim", "release", "close", "renew", "check", "notes")
    ]
    paths += [f"/remediations/{proposal['id']}/{action}" for action in ("approve", "decline", "cancel")]
    browser = world.manager.browser()
    for path in paths:
        for method in (browser.get, browser.head):
            assert method(
                path, {"revision": 2, "reason": "x", "outcome": "unknown", "text": "x"}
            ).status_code in (200, 405)
    assert (world.agent.read(escalation), world.agent.events(escalation)) == before


def test_a_post_from_another_site_is_refused(world):
    browser = world.reviewer.browser()
    browser.handler.enforce_csrf_checks = True
    assert (
        browser.post(f"/escalations/{world.agent.hand_over(example('minimal'))['id']}/claim").status_code
        == 403
    )


def test_the_preview_warns_of_an_unmet_precondition_and_a_deaf_agent(world):
    preconditions = [{"description": "The card is valid", "met": False}]
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt("rejected")), transaction={"preconditions": preconditions})
    )
    world.wait(900, sweeping=False)
    deaf, unmet = page_of(world.reviewer, escalation, "/decide/retry").texts("#plan .warn")
    assert "“The card is valid”" in unmet
    assert "The agent may not pick this up" in deaf
    world.agent.get("/remediations")
    assert page_of(world.reviewer, escalation, "/decide/retry").texts("#plan .warn") == [unmet]


def test_the_preview_says_what_stays_done_and_what_closes_as_unknown(world):
    undoing = page_of(world.reviewer, world.agent.hand_over(example("split-truth")), "/decide/compensate")
    assert undoing.texts(".plan h3") == ["Cancel the subscription", "Set the customer back to trial"]
    assert "The subscription is pending" in undoing.text(".plan .notice")
    assert "Stays done Send the welcome email: it cannot be undone" in undoing.text("#plan")
    aborting = page_of(world.reviewer, world.agent.hand_over(example("charge-timed-out")), "/decide/abort")
    assert "“Charge the card” happened, so this will close without an answer" in aborting.text("#plan")


def test_progress_shows_sent_started_and_result(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt("rejected"))))

    def tones():
        return [stage["class"][0] for stage in page_of(world.viewer, escalation).html.select(".stages li")]

    page_of(world.reviewer, escalation, "/decide/retry").submit()
    assert tones() == ["good", "warn", "plain", "plain"]
    instruction = started(world, escalation)
    assert tones() == ["good", "good", "good", "info"]
    world.agent.report(instruction, "unknown")
    assert tones() == ["good", "good", "good", "doubt"]
    assert "never declared" in page_of(world.viewer, escalation).text("#progress")


def test_a_stale_page_is_refused_with_what_changed_and_keeps_what_was_typed(world):
    escalation = world.agent.hand_over(example("credential-expired"))
    preview = page_of(world.reviewer, escalation, "/decide/retry")
    world.agent.add_evidence(escalation, step("create-account", check("absent")))
    refused = preview.submit({"Reason": "Rotated the credential", "group": "sales"}, status=409)
    assert "“Create the account”: a status check, not found." in refused.text("[role=alert]")
    assert (refused.typed()["reason"], refused.texts("ins code")) == ("Rotated the credential", ['"sales"'])
    assert world.agent.read(escalation)["remediation"] is None
    refused.submit()
    assert started(world, escalation)["run"][0]["edits"] == {"group": "sales"}


def test_a_decision_that_has_become_unsafe_cannot_be_sent(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    preview = page_of(world.reviewer, escalation, "/decide/retry")
    world.agent.add_evidence(escalation, step("charge", check("present")))
    refused = preview.submit(status=409)
    assert refused.texts("footer [disabled]") == ["Retry now"]
    refused.submit(status=409)


def test_edits_are_seen_before_they_are_sent_and_keep_their_types(world):
    values = {
        "amount": Decimal("620.00"),
        "urgent": False,
        "text": "a\r\nb",
        "to": ["x"],
        "id": 9007199254740993,
        "note": "\nkept\r\n",
    }
    paused = [{"id": "refund", "input": values, "editable": list(values)}, {"id": "mail"}]
    escalation = world.agent.hand_over(handoff(reason="approval_required", paused_actions=paused))
    preview = page_of(world.reviewer, escalation, "/decide/approve")
    drop_mail = {preview.html.select("[type=checkbox]")[1]["name"]: "on"}
    shown = preview.submit(
        {"amount": "1,240.50", "urgent": "true", "text": "c\r\nd", "to": '["y"]'}, status=409, **drop_mail
    )
    assert shown.texts("ins code") == ["1240.50", "true", '"c\\nd"', '["y"]']
    assert "mail: left out" in shown.text("#plan")

    shown.submit({"amount": "9000"}, status=409)
    shown.submit()
    [run] = started(world, escalation)["run"]
    assert run["edits"] == {"amount": Decimal("1240.50"), "urgent": True, "text": "c\nd", "to": ["y"]}


@pytest.mark.parametrize(
    ("typed", "problem"), [("1,240", "A comma alone"), ("", "Give a number"), ("NaN", "finite")]
)
def test_a_number_that_cannot_be_read_is_named(world, typed, problem):
    preview = page_of(world.reviewer, world.agent.hand_over(example("refund-approval")), "/decide/approve")
    refused = preview.submit({"amount": typed}, status=422)
    assert problem in refused.text("[role=alert]")
    assert refused.control("amount")["value"] == typed


def test_a_second_approval_cannot_land_on_a_proposal_that_replaced_the_one_shown(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["approve"]}})
    escalation = world.agent.hand_over(example("refund-approval"))
    first = world.reviewer.decide(escalation, "approve", edits={"call_1": {"amount": 4000}})
    for person, count in ((world.colleague, 1), (world.reviewer, 0), (world.viewer, 0)):
        assert len(Page.open(person, "/?view=approval").texts(".row")) == count
    preview = Page.open(world.colleague, f"/remediations/{first['id']}/approve")
    assert preview.texts("ins code") == ["4000"]

    world.reviewer.post(f"/remediations/{first['id']}/cancel")
    world.reviewer.decide(escalation, "approve", edits={"call_1": {"amount": 900000}})
    assert "cancelled" in preview.submit(status=409).text("[role=alert]")
    assert world.agent.read(escalation)["remediation"]["state"] == "proposed"


def test_a_check_by_hand_unlocks_a_retry_under_the_reviewers_name(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    form = page_of(world.reviewer, escalation, "/check")
    assert "Say what you found" in form.submit(status=422).text("[role=alert]")
    assert "Say where you looked" in form.submit(status=422, result="absent").text("[role=alert]")
    assert "future" in form.submit(status=422, result="absent", detail="x", at="2026-03-02T12:04").text(
        "[role=alert]"
    )
    form.submit({"Where you looked": "The dashboard"}, result="absent")
    page = page_of(world.reviewer, escalation)
    assert page.text("#actions .primary b") == "Retry"
    assert "by hand, reviewer@example.com" in page.text(".step")


def test_an_observation_by_hand_closes_what_the_agent_finished(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    world.agent.carry_out(world.reviewer.decide(escalation, "retry"))
    assert "“Charges for this order” has not been checked." in page_of(world.reviewer, escalation).text(
        "#gaps"
    )
    page_of(world.reviewer, escalation, "/check").submit({"Charges for this order": "1"})
    assert page_of(world.reviewer, escalation).text("#verdict h2") == "Closed: completed"


def test_a_manager_is_led_to_renew_and_types_the_time_in_their_zone(world):
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt("rejected")), transaction={"authority": {"expires_at": ago(1)}})
    )
    assert page_of(world.manager, escalation).text("#actions .primary") == "Renew permission"
    assert "Renew" not in page_of(world.reviewer, escalation).text("#actions")
    form = page_of(world.manager, escalation, "/renew")
    form.browser.cookies["zone"] = "Europe/Berlin"
    form.submit({"Until": "soon", "Reason": "Agreed"}, status=422)
    form.submit({"Until": "2026-03-02T15:00", "Reason": "Agreed"})
    assert world.agent.read(escalation)["transaction"]["authority"]["expires_at"] == "2026-03-02T14:00:00Z"


def test_someone_elses_claim_is_explained(world):
    escalation = world.agent.hand_over(example("minimal"))
    world.colleague.do(escalation, "claim")
    assert "colleague@example.com has claimed this" in page_of(world.reviewer, escalation).text("#actions")
    assert world.reviewer.browser().post(f"/escalations/{escalation['id']}/claim").status_code == 409
    assert world.manager.browser().post(f"/escalations/{escalation['id']}/release").status_code == 302
    assert world.agent.read(escalation)["assignee"] is None
