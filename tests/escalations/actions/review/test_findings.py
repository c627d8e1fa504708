"""Labels and their corrections, the checklist, and when the agent stopped."""

import pytest

from escalations.models import Escalation
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import ago, attempt, check, example, handoff, step


def test_a_split_truth_keeps_its_label_once_it_is_put_right(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("differs", 5))))
    assert "The record of “charge” does not match" in page_of(world.viewer, escalation).text(".pattern")
    assert world.agent.add_evidence(escalation, step("charge", check("present")))["patterns"] == [
        "split_truth"
    ]
    assert "Systems disagree, since put right." in page_of(world.viewer, escalation).text(".pattern")


def test_a_label_goes_when_evidence_shows_that_it_was_wrong(world):
    sent = step("email", attempt("succeeded", 100), irreversible=True)
    escalation = world.agent.hand_over(handoff(step("charge", attempt()), sent))
    assert escalation["patterns"] == ["premature_commitment"]
    assert world.agent.add_evidence(escalation, step("charge", check("present", 200)))["patterns"] == []


def test_an_agent_that_handed_over_in_time_is_not_silent(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt()), transaction={"due_at": ago(-5)}))
    world.wait(60)
    assert world.agent.add_evidence(escalation, step("charge", check("inconclusive")))["patterns"] == []


def test_a_managers_correction_is_on_record_and_outlasts_evidence(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("differs", 5))))
    assert world.manager.do(escalation, "patterns", 422, pattern="split_truth", applies=False)["errors"]
    world.manager.do(escalation, "patterns", pattern="Split truth", applies=False, reason="A rounding")
    dialog = page_of(world.manager, escalation, "/patterns")
    assert (
        dialog.browser.post(
            f"/escalations/{escalation['id']}/patterns",
            {"change": "add:duplicate_commitment", "reason": "Bank"},
        ).status_code
        == 302
    )
    assert world.agent.add_evidence(escalation, step("charge", check("differs")))["patterns"] == [
        "duplicate_commitment"
    ]
    assert Escalation.objects.get().patterns == ["duplicate_commitment"]
    assert [(e["actor"], e["summary"], e["text"]) for e in world.viewer.events(escalation)[1:3]] == [
        ("manager@example.com", "Removed the label “Systems disagree”.", "A rounding"),
        ("manager@example.com", "Added the label “Done twice”.", "Bank"),
    ]
    assert "Systems disagree removed by manager@example.com" in page_of(world.viewer, escalation).text(
        "#findings"
    )


@pytest.mark.parametrize(
    ("name", "had", "lacked"),
    [
        ("charge-timed-out", "intent input error checks key expectations", ""),
        ("minimal", "", "intent input error checks key expectations"),
        ("refund-approval", "intent input", "expectations"),
    ],
)
def test_the_checklist_names_what_a_handoff_called_for(world, name, had, lacked):
    escalation = world.agent.hand_over(example(name))
    assert escalation["checklist"] == dict.fromkeys(had.split(), True) | dict.fromkeys(lacked.split(), False)
    assert page_of(world.viewer, escalation).text("#checklist").count("Lacked") == len(lacked.split())


def test_checklists_sum_up_per_agent_over_the_readers_queues_alone(world):
    old = world.agent.hand_over(handoff())
    world.wait(31 * 86400, sweeping=False)
    world.agent.hand_over(handoff(transaction={"intent": "Pay"}))
    lacking = world.agent.hand_over(handoff())
    moved = world.agent.hand_over(handoff())
    Escalation.objects.filter(pk=moved["id"]).update(queue=world.other_queue)
    world.other_agent.hand_over(handoff())
    world.reviewer.do(lacking, "close", outcome="unknown", reason="Lost", revision=1, stopped="too late")

    (summary,) = world.viewer.get("/checklists")["items"]
    intent = summary["checklist"]["intent"]
    assert (summary["agent"], summary["handoffs"], intent["had"], intent["lacked"]) == ("checkout", 2, 1, 1)
    assert summary["stopped"] == {"too_early": 0, "rightly": 0, "too_late": 1}
    assert [(each["agent"], each["handoffs"]) for each in world.agent.get("/checklists")["items"]] == [
        ("checkout", 3)
    ]
    page = Page.open(world.viewer, "/handoffs")
    assert page.texts(".agent h2") == ["checkout"]
    for wanted in ("lacks=intent", "stopped=too_late"):
        behind = Page.open(world.viewer, "/handoffs" + page.html.select_one(f'a[href$="{wanted}"]')["href"])
        assert [row["href"] for row in behind.html.select(".row")] == [f"/escalations/{lacking['id']}"]
    assert old["id"] not in str(Page.open(world.viewer, "/handoffs?agent=checkout").html)
    assert not Page.open(world.viewer, "/handoffs?agent=helpdesk%00&before=x").html.select(".row")


def test_a_reviewer_says_when_the_agent_stopped_once_it_has_closed(world):
    escalation = world.agent.hand_over(handoff())
    assert world.reviewer.do(escalation, "stopped", 409, stopped="rightly")["code"] == "not_closed"
    world.agent.do(escalation, "withdraw")
    assert (
        world.reviewer.do(escalation, "stopped", stopped="Too early", reason="One look")["stopped"]
        == "too_early"
    )
    world.colleague.browser().post(f"/escalations/{escalation['id']}/stopped", {"stopped": "rightly"})
    assert page_of(world.reviewer, escalation).texts('#stopped [aria-pressed="true"]') == [
        "✓ At the right time"
    ]
    assert [event["data"] for event in world.viewer.events(escalation)[-2:]] == [
        {"stopped": "too_early"},
        {"stopped": "rightly"},
    ]
