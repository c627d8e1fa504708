import pytest

from escalations.domain.causes import generalised
from escalations.models import Escalation
from tests.support.world import attempt, check, handoff, step


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        (["Timed out after 30s (order-1042)", "Timed out  after 29.95s (order-7)"], "Timed out after … (…)"),
        (["No answer to req_KxWqPzLm", "No answer to req_8fA2x", "No answer to deadbeef"], "No answer to …"),
        (
            ["Lost 0f8fad5b-d9cb-469f-a165-70867728950e.", "Lost abcdefab-abcd-abcd-abcd-abcdefabcdef."],
            "Lost ….",
        ),
        (["Down at 2026-03-02T11:50:00.1+01:00", "Down at Mon, 2 Mar 2026 9:05 pm"], "Down at …"),
        (
            ["POST /charges/ch_1?key=abc failed", "POST /charges/ch_22?key=xyz failed"],
            "POST /charges/… failed",
        ),
        (["Declined $1,240.00 for ann@example.com", "Declined €5 for bo@example.org"], "Declined … for …"),
        (["card_declined: insufficient_funds"], "card_declined: insufficient_funds"),
    ],
)
def test_what_varies_is_taken_out(errors, expected):
    assert {generalised(error) for error in errors} == {expected}


def cause(world, workflow="checkout", id="charge", system="stripe", error="Timeout after 30s", **fields):
    body = handoff(
        step(id, attempt(error=error), system=system, **fields), transaction={"workflow": workflow}
    )
    return Escalation.objects.values_list("cause", "cause_text").get(pk=world.agent.hand_over(body)["id"])


def test_workflow_step_system_and_error_each_make_another_cause(world):
    first = cause(world)
    assert first[1] == "checkout › charge › stripe: Timeout after …"
    assert cause(world, error="Timeout after 12s") == first
    others = [cause(world, **{name: "other"}) for name in ("workflow", "id", "system", "error")]
    assert len({digest for digest, _ in [first, *others]}) == 5


def test_steps_with_random_ids_go_by_their_name(world):
    assert cause(world, id="call_9xY1", name="Refund") == cause(world, id="call_77aB", name="Refund")


def test_a_handoff_without_an_error_has_a_cause(world):
    world.agent.hand_over(handoff())
    assert Escalation.objects.get().cause_text == "main: no clear answer"


def test_a_bare_status_is_told_by_its_class_and_its_message(world):
    for status in (502, 504):
        failed = attempt(
            error=f"HTTP {status}", response={"error": {"message": f"No answer to req_{status}x"}}
        )
        world.agent.hand_over(handoff(step("charge", failed)))
    assert {each.cause_text for each in Escalation.objects.all()} == {"charge: HTTP 5xx, No answer to …"}


def test_a_success_is_never_named_as_the_cause(world):
    for records in ([check("differs")], []):
        posted = handoff(step("charge", attempt("succeeded"), *records), reason="reconciliation_failed")
        world.agent.hand_over(posted)
    assert list(Escalation.objects.order_by("pk").values_list("cause_text", flat=True)) == [
        "charge: its record did not match",
        "charge: result not as expected",
    ]
