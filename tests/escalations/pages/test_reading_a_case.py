"""What a newcomer needs before deciding is beside the verdict, on the buttons and in the preview."""

from loose_ends_client.rules import Kind
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import attempt, check, example, handoff, step


def order(world, *records):
    stock = step("stock", attempt("succeeded"), name="Reserve", compensation="Release")
    charge = step("charge", attempt(), *records, name="Charge", compensation="Refund")
    mail = {"id": "mail", "name": "Send the receipt", "irreversible": True}
    return world.agent.hand_over(handoff(stock, charge, paused_actions=[mail], remediations=list(Kind)))


def preview(world, case, kind):
    return Page.open(world.reviewer, f"/escalations/{case['id']}/decide/{kind}")


def test_the_verdict_quotes_what_does_not_match(world):
    case = order(world, check("differs", detail="Charged <b>486,000</b>, not 48,600."))
    assert "What the check found: Charged <b>486,000</b>, not 48,600." in page_of(world.viewer, case).text(
        "#verdict"
    )


def test_a_button_names_its_second_step_and_skip_does_not_rival_continue(world):
    page = page_of(world.reviewer, order(world, check("present")))
    assert page.text("#action-compensate") == "Undo: Refund, then “Release”"
    assert page.text(".other-actions #action-skip") == "Skip"


def test_a_button_says_when_it_only_proposes(world):
    case = world.agent.hand_over(example("refund-approval"))
    assert "second person" not in page_of(world.reviewer, case).text("#action-approve")
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["approve"]}})
    page = page_of(world.reviewer, case)
    assert page.text("#action-approve").endswith(". Needs a second person")
    assert "second person" not in page.text("#action-reject")


def test_skipping_a_charge_in_doubt_does_not_look_safe_or_unsent(world):
    page = preview(world, order(world), "skip")
    assert "Charge: it was tried before, and is not tried again" in page.text("#plan")
    assert page.texts("#send-decision.danger") == ["Skip and run the rest"]
    assert not preview(world, order(world, check("present")), "confirm").texts("#send-decision.danger")
